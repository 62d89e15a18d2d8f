"""Tests the /metrics endpoint, directly and through a real Prometheus server."""

import json
import re
import socket
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection
from urllib.parse import urlencode

import numpy as np
import pytest

from harness import ROOT, make_rows, pb, train_model, wait_until
from support import (
    FEATURES,
    NORMAL_EVENT,
    OUTLIER_ROW,
    assert_rpc_error,
    find_bmu,
    make_events,
    make_grid,
    make_sensor_rows,
    score_events,
    score_rows,
    train_event_model,
)

HTTP_FLAGS = ("--http", "127.0.0.1:0")
ALERT_RULES_PATH = ROOT / "deploy/prometheus/alerts.yml"
MONITORING_DOC_PATH = ROOT / "docs/monitoring.md"
TOKEN = "reader-0123456789abcdef"


class MetricsSnapshot:
    """The parsed samples of one scrape of /metrics."""

    def __init__(self, server):
        response = server.send_http_request("GET", "/metrics")
        assert response.status == 200
        # Prometheus 3 and later reject a scrape without a valid Content-Type.
        assert response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
        self.text = response.body.decode()
        self.samples = [
            (name, dict(re.findall(r'(\w+)="([^"]*)"', labels)), float(value))
            for name, labels, value in re.findall(r"^(\w+)(.*) (\S+)$", self.text, re.MULTILINE)
        ]

    def get_values(self, metric, **labels):
        """Returns the values of all samples of `metric` whose labels include `labels`."""
        return [
            value
            for name, sample_labels, value in self.samples
            if name == metric and labels.items() <= sample_labels.items()
        ]

    def get_value(self, metric, **labels):
        (value,) = self.get_values(metric, **labels)
        return value


def train_pump_model(server, width=8, height=8):
    train_model(server.stub, "pump", make_sensor_rows(500), FEATURES, grid=make_grid(width, height))


@pytest.fixture
def server(start_server):
    server = start_server(*HTTP_FLAGS)
    train_pump_model(server)
    return server


def test_grpc_and_http_calls_are_counted_by_method_and_status(server):
    start_time = time.monotonic()
    score_rows(server, "pump", make_sensor_rows(3))
    server.send_http_request(
        "POST", "/v1/models/pump/score", {"rows": make_sensor_rows(3).tolist()}
    )
    with assert_rpc_error("NOT_FOUND"):
        score_rows(server, "valve", make_sensor_rows(3))

    # The counter may be incremented after the response is sent.
    wait_until(
        lambda: sum(MetricsSnapshot(server).get_values("somd_calls_total", method="Score")) == 3
    )
    metrics = MetricsSnapshot(server)
    assert metrics.get_value("somd_calls_total", method="Score", code="OK") == 2
    assert metrics.get_value("somd_calls_total", method="Score", code="NOT_FOUND") == 1
    assert metrics.get_value("somd_calls_total", method="Score", code="INTERNAL") == 0
    buckets = metrics.get_values("somd_call_duration_seconds_bucket", method="Score")
    assert buckets == sorted(buckets)
    call_count = metrics.get_value("somd_call_duration_seconds_count", method="Score")
    assert buckets[-1] == call_count == 3
    total_seconds = metrics.get_value("somd_call_duration_seconds_sum", method="Score")
    assert 0 < total_seconds < 3 * (time.monotonic() - start_time)


def test_row_and_alarm_counters_match_responses_across_versions(server):
    live_rows = np.vstack([make_sensor_rows(97, seed=1), OUTLIER_ROW, OUTLIER_ROW, [np.inf, 0, 0]])
    first_response = score_rows(server, "pump", live_rows, false_alarm_rate=0.1)
    score_rows(server, "pump", [OUTLIER_ROW] * 5, uncounted=True)
    find_bmu(server, "pump", live_rows)
    train_pump_model(server)
    pinned_response = score_rows(server, "pump", live_rows, version=1)

    metrics = MetricsSnapshot(server)
    assert metrics.get_value("somd_served_version", model="pump") == 2
    assert metrics.get_value("somd_rows_total", lookup="score") == 205
    assert metrics.get_value("somd_rows_total", lookup="bmu") == 100
    assert metrics.get_value("somd_failed_rows_total") == 3
    assert metrics.get_value("somd_live_rows_total") == 198
    alarm_count = sum(first_response.is_anomaly[:99]) + sum(pinned_response.is_anomaly[:99])
    assert metrics.get_value("somd_alarms_total") == alarm_count
    assert metrics.get_value("somd_expected_alarms_total") == pytest.approx(99 * 0.1 + 99 * 0.01)


def test_json_rows_with_absent_key_or_invalid_number_are_counted_as_failed(server):
    valid_row = {"temp": 20, "load": None, "flow": -3}
    rows = [valid_row, {"temp": 20, "flow": -3}, valid_row | {"flow": "-"}]
    assert server.send_http_request("POST", "/v1/models/pump/score", {"rows": rows}).status == 200
    metrics = MetricsSnapshot(server)
    assert metrics.get_value("somd_rows_total", lookup="score") == 3
    assert metrics.get_value("somd_failed_rows_total") == 2
    assert metrics.get_value("somd_live_rows_total") == 1


def test_category_text_reaches_no_log_line_or_metric(start_server):
    server = start_server(*HTTP_FLAGS, "--log-level", "debug")
    events = [event | {"country": f"private-{event['country']}"} for event in make_events(2000)]
    train_event_model(server, events)
    invalid_event = NORMAL_EVENT | {"latency": "private-text"}
    with assert_rpc_error("INVALID_ARGUMENT"):
        train_event_model(server, [*events, invalid_event])
    live_events = [*events[:1500], *[NORMAL_EVENT | {"country": "private-new"}] * 1500]
    score_events(server, [*live_events, invalid_event], explain=2)
    body = {"rows": [*live_events, invalid_event, {"country": "private-new"}]}
    assert server.send_http_request("POST", "/v1/models/events/score", body).status == 200

    metrics = MetricsSnapshot(server)
    assert metrics.get_value("somd_drift_size") > 1
    assert "private" not in metrics.text
    assert "stored version 1" in server.log
    assert "private" not in server.log
    server.restart()
    assert "private" not in server.log


def test_live_rows_are_counted_for_every_protocol(server):
    table = make_sensor_rows(7)
    tensor = {"name": "rows", "datatype": "FP64", "shape": table.shape, "data": table.tolist()}
    server.send_http_request("POST", "/v2/models/pump/infer", {"inputs": [tensor]})
    server.send_http_request("POST", "/v1/models/pump/score", {"rows": table.tolist()})
    list(server.stub.ScoreStream(iter([pb.ScoreRequest(model="pump", rows=make_rows(table))] * 2)))
    assert MetricsSnapshot(server).get_value("somd_live_rows_total") == 4 * 7


def test_region_hits_are_cumulative_and_drift_metrics_match_get_drift(server):
    bmus = score_rows(server, "pump", make_sensor_rows(4000, seed=1) + np.array([3, 0, 0])).cells
    (codebook,) = server.stub.GetCells(pb.GetCellsRequest(model="pump"))
    drift = server.stub.GetDrift(pb.GetDriftRequest(model="pump"))

    def sum_by_region(cell_values):
        return np.reshape(cell_values, (4, 2, 4, 2)).sum((1, 3)).ravel()

    metrics = MetricsSnapshot(server)
    region_hits = sum_by_region(np.bincount(bmus, minlength=64))
    assert metrics.get_values("somd_live_hits_total", map="1") == region_hits.tolist()
    assert metrics.get_value("somd_live_hits_total", x="3", y="1") == region_hits[7]
    assert metrics.get_values("somd_training_hits_ratio") == pytest.approx(
        sum_by_region(codebook.hits) / 500
    )
    assert drift.size > 1
    # The metric is printed with 16 significant digits.
    assert metrics.get_value("somd_drift_size") == pytest.approx(drift.size, rel=1e-15)
    assert metrics.get_value("somd_drift_window_rows") == drift.rows < 4000


def test_hits_are_per_cell_when_metrics_regions_covers_grid(start_server):
    server = start_server(*HTTP_FLAGS, "--metrics-regions", 16)
    train_pump_model(server, 7, 5)
    bmus = score_rows(server, "pump", make_sensor_rows(300, seed=1)).cells
    expected_hits = np.bincount(bmus, minlength=35).tolist()
    assert MetricsSnapshot(server).get_values("somd_live_hits_total") == expected_hits


def test_labels_exclude_unknown_names_and_deleted_models(server):
    score_rows(server, "pump", make_sensor_rows(10))
    with assert_rpc_error("NOT_FOUND"):
        score_rows(server, "nonexistent", make_sensor_rows(1))
    with assert_rpc_error("UNIMPLEMENTED"):
        server.channel.unary_unary("/nonexistent.Service/nonexistent")(b"")
    for prefix in ("", "/v1/rpc", "/v2/models", "/dashboard"):
        assert server.send_http_request("GET", f"{prefix}/nonexistent").status >= 400
    assert "nonexistent" not in MetricsSnapshot(server).text

    server.stub.DeleteModel(pb.DeleteModelRequest(model="pump"))
    assert "pump" not in MetricsSnapshot(server).text
    train_pump_model(server)
    assert MetricsSnapshot(server).get_value("somd_rows_total", model="pump", lookup="score") == 0


def test_job_and_memory_metrics_track_running_job(server):
    idle_metrics = MetricsSnapshot(server)
    long_running_settings = {"algorithm": pb.ALGORITHM_ONLINE, "steps": 10**12}
    events = server.stub.Train(
        pb.TrainRequest(
            model="long", settings=long_running_settings, rows=make_rows(make_sensor_rows(50))
        )
    )
    job_id = next(event for event in events if event.state == pb.JOB_STATE_RUNNING).job

    busy_metrics = MetricsSnapshot(server)
    assert idle_metrics.get_value("somd_jobs", state="running") == 0
    assert busy_metrics.get_value("somd_jobs", state="running") == 1
    reserved_bytes = busy_metrics.get_value("somd_memory_reserved_bytes")
    assert 0 < reserved_bytes < busy_metrics.get_value("somd_memory_limit_bytes")
    resident_bytes = busy_metrics.get_value("process_resident_memory_bytes")
    assert resident_bytes == pytest.approx(server.get_memory_bytes(), rel=0.2)
    server.stub.CancelJob(pb.CancelJobRequest(job=job_id))
    wait_until(lambda: MetricsSnapshot(server).get_values("somd_jobs_ended_total") == [1, 0, 1])
    assert MetricsSnapshot(server).get_value("somd_jobs_ended_total", state="failed") == 0


def test_docs_and_alert_rules_match_exported_metrics(server):
    score_rows(server, "pump", make_sensor_rows(10))
    metrics = MetricsSnapshot(server)
    families = set(re.findall(r"^# TYPE (\w+)", metrics.text, re.MULTILINE))
    documentation, rules = MONITORING_DOC_PATH.read_text(), ALERT_RULES_PATH.read_text()
    assert set(re.findall(r"`((?:somd|process)_\w+)`", documentation)) == families
    assert set(re.findall(r"Somd\w+", documentation)) == set(re.findall(r"alert: (\w+)", rules))
    assert set(re.findall(r"somd_\w+", rules)) <= {name for name, *_ in metrics.samples}


@pytest.mark.external_tool
def test_promtool_validates_metrics_rules_and_alert_tests(server):
    score_rows(server, "pump", make_sensor_rows(10))
    subprocess.run(
        ["promtool", "check", "metrics"], input=MetricsSnapshot(server).text, text=True, check=True
    )
    subprocess.run(["promtool", "check", "rules", ALERT_RULES_PATH], check=True)
    subprocess.run(
        ["promtool", "test", "rules", ALERT_RULES_PATH.with_name("alerts_test.yml")], check=True
    )


@contextmanager
def run_prometheus(directory, servers):
    """Runs Prometheus with the shipped rules, and yields a function that evaluates PromQL."""
    scrape_config = {
        "job_name": "somd",
        "authorization": {"credentials": TOKEN},
        "static_configs": [{"targets": [server.http_address for server in servers]}],
    }
    config = {
        "global": {"scrape_interval": "250ms", "evaluation_interval": "250ms"},
        "rule_files": [str(ALERT_RULES_PATH)],
        "scrape_configs": [scrape_config],
    }
    (directory / "prometheus.yml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"

    def run_query(expression):
        with closing(HTTPConnection(address)) as connection, suppress(ConnectionRefusedError):
            connection.request("GET", "/api/v1/query?" + urlencode({"query": expression}))
            if (response := connection.getresponse()).status != 503:  # 503 during startup.
                return [
                    float(sample["value"][1]) for sample in json.load(response)["data"]["result"]
                ]
        return []

    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=series"]
    command = ["prometheus", *flags, f"--web.listen-address={address}"]
    with subprocess.Popen(command, cwd=directory) as process:
        try:
            yield run_query
        finally:
            process.kill()


@pytest.mark.external_tool
def test_prometheus_scrapes_with_token_and_aggregates_replicas(server, start_server, tmp_path):
    (tmp_path / "tokens").write_text(f"read {TOKEN}\n")
    flags = (*HTTP_FLAGS, "--read-only", "--token-file", tmp_path / "tokens")
    replicas = [start_server(*flags, data_dir=server.data_dir) for _ in range(2)]
    assert replicas[0].send_http_request("GET", "/metrics").status == 401

    def score_on_all_replicas(values):
        request = pb.ScoreRequest(model="pump", rows=make_rows(values))
        metadata = [("authorization", f"Bearer {TOKEN}")]
        return [replica.stub.Score(request, metadata=metadata) for replica in replicas]

    with run_prometheus(tmp_path, replicas) as run_query:
        responses = score_on_all_replicas(make_sensor_rows(10))
        wait_until(lambda: run_query("sum(somd_live_rows_total)") == [20])
        responses += score_on_all_replicas(make_sensor_rows(3000, seed=1) + np.array([6, 0, 0]))
        wait_until(lambda: run_query("sum(somd_live_hits_total)") == [6020])

        alarm_count = sum(sum(response.is_anomaly) for response in responses)
        assert run_query("sum(somd_alarms_total)") == [alarm_count]
        bmus = np.concatenate([response.cells for response in responses])
        corner_hit_count = np.isin(bmus, [0, 1, 8, 9]).sum()
        assert run_query('sum(somd_live_hits_total{x="0", y="0"})') == [corner_hit_count]
        wait_until(lambda: run_query('ALERTS{alertname="SomdDrift", model="pump"}'))
        examples = re.findall(r"```promql\n(.*?)```", MONITORING_DOC_PATH.read_text(), re.DOTALL)
        assert examples
        for example in examples:
            assert max(run_query(example)) > 0, example

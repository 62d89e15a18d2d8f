"""Tests the som CLI against a real server."""

import csv
import io
import json
import os
import pty
import re
import resource
import signal
import subprocess
from contextlib import contextmanager, suppress

import numpy as np
import pytest

from harness import find_binary, get_cells, make_rows, pb, run_binary

SCORE_COLUMNS = ["score", "p_value", "is_anomaly", "cell", "hits", "rarity", "distance", "error"]
CENTERS = {"low": (0, 0, 0), "high": (10, 10, 0), "wide": (0, 10, 10)}
LONG_TRAINING_FLAGS = ["--algorithm", "online", "--steps", 10**11, "--epochs", 100_000]


def make_blobs(row_count=300, seed=0):
    labels = np.resize(list(CENTERS), row_count)
    noise = np.random.default_rng(seed).normal(size=(row_count, 3))
    return np.array([CENTERS[label] for label in labels]) + noise, labels


def format_csv(header, *columns):
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows([header, *zip(*columns, strict=True)])
    return buffer.getvalue()


def parse_records(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


def get_column(result, column_name):
    return [record[column_name] for record in parse_records(result)]


@pytest.fixture(scope="module")
def table_path(tmp_path_factory):
    values, labels = make_blobs()
    path = tmp_path_factory.mktemp("tables") / "blobs.csv"
    path.write_text(format_csv(["a", "b", "c", "kind"], *values.T, labels))
    return path


@pytest.fixture
def run_cli(shared_server):
    return shared_server.run_cli


@pytest.fixture
def model_name(request):
    """A model name unique to the current test."""
    return re.sub(r"\W", "_", request.node.name)[:100]


@pytest.fixture
def model(run_cli, model_name, table_path):
    run_cli("train", model_name, table_path, "--label", "kind", "--grid", "5x4")
    return model_name


@pytest.fixture
def spawn_cli(shared_server):
    """A context manager factory that runs som in the background and kills it on exit."""

    @contextmanager
    def spawn_process(*args, **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = map(str, [find_binary("som"), "--server", shared_server.address, *args])
        with subprocess.Popen(
            ["env", "--default-signal=INT", *command], text=True, **{**pipes, **options}
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    return spawn_process


def describe_model(run_cli, model):
    return json.loads(run_cli("describe", model, "--json").stdout)


def get_job_states(run_cli, model):
    jobs = json.loads(run_cli("jobs", "--json").stdout)["jobs"]
    return [job["state"] for job in jobs if job["model"] == model]


def test_train_prints_one_json_object_per_event(run_cli, model_name, table_path):
    result = run_cli("train", model_name, table_path, "--epochs", 4, "--json")
    events = [json.loads(line) for line in result.stdout.splitlines()]
    assert [int(event["index"]) for event in events] == list(range(len(events)))
    assert {1, 2, 3, 4} <= {event["epoch"] for event in events}
    assert (
        events[-1]["quantization_error"]
        == describe_model(run_cli, model_name)["quantization_error"]
    )
    assert 0 <= events[-1]["topographic_error"] <= 1
    assert events[-1]["train_seconds"] > 0
    assert describe_model(run_cli, model_name)["features"] == ["a", "b", "c", "kind"]


def test_train_sends_every_option_to_server(run_cli, shared_server, model_name, table_path):
    options = """--grid 4x6 --lattice hex --wrap y --algorithm online --metric manhattan
        --scale robust --epochs 3 --steps 900 --neighbourhood bubble --sigma 2:0.75
        --sigma-decay inverse --learning-rate 0.4:0.1 --learning-rate-decay exponential
        --row-order sequential --start sampled-rows --seed 010 --min-improvement 0.001
        --feature-weight b=2 --method distance --false-alarm-rate 0.05 --contamination 0.02
        --ignore c,kind --staged"""
    run_cli("train", model_name, table_path, *options.split())
    expected = pb.TrainingSettings(
        grid={"width": 4, "height": 6, "lattice": pb.LATTICE_HEX, "wrap_y": True},
        algorithm=pb.ALGORITHM_ONLINE,
        metric=pb.METRIC_MANHATTAN,
        scaling=pb.SCALING_ROBUST,
        epochs=3,
        steps=900,
        neighbourhood=pb.NEIGHBOURHOOD_BUBBLE,
        sigma={"start": 2, "end": 0.75, "decay": pb.DECAY_INVERSE},
        learning_rate={"start": 0.4, "end": 0.1, "decay": pb.DECAY_EXPONENTIAL},
        row_order=pb.ROW_ORDER_SEQUENTIAL,
        start=pb.START_SAMPLED_ROWS,
        seed=10,
        min_improvement=0.001,
        feature_weights={"a": 1, "b": 2},
        scoring={
            "method": pb.SCORE_METHOD_DISTANCE,
            "false_alarm_rate": 0.05,
            "contamination": 0.02,
        },
    )
    info = shared_server.stub.GetModel(pb.GetModelRequest(model=model_name, version=1))
    assert (info.settings, info.features, info.served) == (expected, ["a", "b"], False)
    run_cli("train", model_name, table_path, "--all-rows", "--ignore", "c,kind")
    assert describe_model(run_cli, model_name)["settings"]["all_rows"]


def test_row_weights_count_as_hits(run_cli, model_name):
    run_cli("train", model_name, "-", "--grid", "1x1", "--weights", "w", stdin="a,w\n0,3\n4,1\n")
    assert run_cli("cells", model_name).stdout == "cell,x,y,hits,a\n0,0,0,4,1\n"


def test_cells_output_initializes_another_map(run_cli, shared_server, model_name, tmp_path):
    points_csv = format_csv(["x", "y"], *make_blobs()[0].T[:2])
    run_cli("train", model_name, "-", "--grid", "3x2", stdin=points_csv)
    cells_csv = run_cli("cells", model_name).stdout
    assert cells_csv.startswith("cell,x,y,hits,feature_x,feature_y\n0,0,0,")
    expected_cells = get_cells(shared_server.stub, model_name)
    assert (
        np.loadtxt(io.StringIO(cells_csv), delimiter=",", skiprows=1)[:, 4:] == expected_cells
    ).all()

    (tmp_path / "cells.csv").write_text(cells_csv)
    for start_flags in (
        ["--start-cells", tmp_path / "cells.csv", "--grid", "3x2"],
        ["--start-model", model_name],
    ):
        run_cli("train", model_name, "-", "--epochs", 0, *start_flags, stdin=points_csv)
        np.testing.assert_allclose(
            get_cells(shared_server.stub, model_name), expected_cells, atol=1e-5
        )


def test_bmu_and_score_output_equals_api_response(run_cli, shared_server, model, table_path):
    request = {"model": model, "rows": make_rows(make_blobs()[0])}
    bmu_response = shared_server.stub.FindBmu(pb.FindBmuRequest(**request))
    assert [
        (
            int(record["cell"]),
            int(record["x"]),
            int(record["y"]),
            float(record["distance"]),
            record["error"],
        )
        for record in parse_records(run_cli("bmu", model, table_path))
    ] == [
        (cell, cell % 5, cell // 5, distance, "")
        for cell, distance in zip(bmu_response.cells, bmu_response.distances, strict=True)
    ]

    score_response = shared_server.stub.Score(pb.ScoreRequest(**request, false_alarm_rate=0.2))
    result = run_cli("score", model, table_path, "--rate", 0.2)
    assert list(parse_records(result)[0]) == SCORE_COLUMNS
    fields = ["scores", "p_values", "is_anomaly", "cells", "hits", "rarities", "distances"]
    for column_name, field in zip(SCORE_COLUMNS, fields, strict=False):
        expected_values = list(getattr(score_response, field))
        assert list(map(json.loads, get_column(result, column_name))) == expected_values


def test_bmu_outputs_top_k_label_cluster_and_passthrough_columns(run_cli, model):
    csv_text = "id,a,b,c\n007,10,10,0\nfar,99,0,0\n"
    options = ["-k", 2, "--classify", "--clusters", "--max-distance", 5, "--pass", "id"]
    near_row, far_row = parse_records(run_cli("bmu", model, "-", *options, stdin=csv_text))
    assert (near_row["id"], near_row["label"], near_row["label_share"]) == ("007", "high", "1")
    assert float(near_row["distance"]) <= float(near_row["distance_2"])
    clusters = json.loads(run_cli("clusters", model, "--json").stdout)["cell_clusters"]
    assert int(near_row["cluster"]) == clusters[int(near_row["cell"])]
    assert (far_row["cell"], far_row["x"], far_row["label"], far_row["error"]) == ("-1", "", "", "")
    assert float(far_row["distance"]) > 5


def test_score_explain_reports_deviating_feature(run_cli, model):
    (row,) = parse_records(run_cli("score", model, "-", "--explain", 5, stdin="0,0,-30\n"))
    assert (row["is_anomaly"], row["feature_1"], row["seen_1"]) == ("true", "c", "-30")
    assert (row["feature_4"], row["error"]) == ("", "")


@pytest.mark.parametrize("command", ["bmu", "score"])
def test_invalid_row_does_not_affect_other_rows(run_cli, model, command):
    csv_text = "a,b,c\n1,2,3\n,,\n1,inf,3\n1,2.x,3\n1,2\n1,NA,3\n1,2,3\n"
    result = run_cli(command, model, "-", stdin=csv_text)
    first_row, *invalid_rows, missing_value_row, last_row = parse_records(result)
    assert first_row == last_row
    assert first_row["error"] == missing_value_row["error"] == ""
    assert [[key for key, value in row.items() if value] for row in invalid_rows] == [["error"]] * 4
    assert 'line 5, column "b"' in invalid_rows[2]["error"]
    assert "4 of 7 rows failed" in result.stderr
    assert run_cli(command, model, "-", "--strict", stdin=csv_text, check=False).returncode == 1


def test_columns_are_matched_by_name(run_cli, model):
    expected = run_cli("bmu", model, "-", stdin="a,b,c\n1,9,8\n").stdout
    assert run_cli("bmu", model, "-", stdin="C,note,a,b\n8,hello,1,9\n").stdout == expected
    assert run_cli("bmu", model, "-", stdin="1,9,8\n").stdout == expected
    missing_column_result = run_cli("bmu", model, "-", stdin="a,c\n1,8\n", check=False)
    assert (missing_column_result.returncode, missing_column_result.stdout) == (1, "")
    assert 'no column "b"' in missing_column_result.stderr


def test_headerless_rows_report_assumed_column_order(run_cli, model):
    a, b, c = make_blobs()[0].T
    run_cli("train", model, "-", stdin=format_csv("cab", c, a, b))
    named_result = run_cli("score", model, "-", stdin="c,a,b\n0,10,10\n")
    assert (get_column(named_result, "is_anomaly"), named_result.stderr) == (["false"], "")

    result = run_cli("score", model, "-", stdin="0,10,10\n")
    assert 'order is ambiguous; assuming "a", "b", "c" (specify --columns' in result.stderr
    result = run_cli("score", model, "-", "--columns", "c,a,b", stdin="0,10,10\n")
    assert (result.stdout, result.stderr) == (named_result.stdout, "")


@pytest.mark.parametrize("first_header", ["a,b,c", None])
def test_header_in_mid_stream_sets_column_order(spawn_cli, model, first_header):
    with spawn_cli("score", model, "-", "--strict") as process:
        print(*filter(None, [first_header, "10,10,0"]), sep="\n", file=process.stdin, flush=True)
        _, expected_line = process.stdout.readline(), process.stdout.readline()
        for lines in ("a,b,c\n10,10,0", "c,note,a,b\n0,x,10,10"):
            print(lines, file=process.stdin, flush=True)
            assert process.stdout.readline() == expected_line
        process.stdin.close()
        assert process.wait() == 0


def test_counters_and_timestamps_are_excluded_unless_kept(run_cli, model_name):
    size = np.sort(np.random.default_rng(0).normal(size=30))
    csv_text = format_csv(
        ["row", "time", "size"], range(30), 1_700_000_000 + np.arange(30) ** 2, size
    )
    result = run_cli("train", model_name, "-", stdin=csv_text)
    assert describe_model(run_cli, model_name)["features"] == ["size"]
    assert '"row"' in result.stderr
    assert '"time"' in result.stderr
    run_cli("train", model_name, "-", "--keep", "TIME", "--allow-new-features", stdin=csv_text)
    assert describe_model(run_cli, model_name)["features"] == ["time", "size"]


def test_file_input_uses_one_version_for_all_rows(run_cli, spawn_cli, model, table_path, tmp_path):
    np.save(tmp_path / "same.npy", np.ones((200_000, 3), np.float32))
    with spawn_cli("bmu", model, tmp_path / "same.npy") as process:
        process.stdout.readline()  # The process then blocks on the full stdout pipe.
        run_cli("train", model, table_path, "--grid", "2x2")
        output_lines = process.stdout.readlines()
        assert process.wait() == 0
    assert (len(output_lines), len(set(output_lines))) == (200_000, 1)


def test_piped_input_is_scored_per_line_by_served_version(run_cli, spawn_cli, model, table_path):
    with spawn_cli("score", model, "-") as process:

        def score_line(line):
            print(line, file=process.stdin, flush=True)
            return next(csv.DictReader(process.stdout, SCORE_COLUMNS))

        assert list(score_line("a,b,c").values()) == SCORE_COLUMNS
        assert score_line("0,0,0")["is_anomaly"] == "false"
        assert "quote" in score_line('"0,0,0')["error"]
        assert score_line("0,0,-50")["is_anomaly"] == "true"
        run_cli("train", model, table_path, "--grid", "1x1")
        assert score_line("0,0,0")["hits"] == "300"
        process.stdin.close()
        assert process.wait() == 0


def test_drift_counts_only_piped_rows_by_default(run_cli, model, table_path):
    def get_drift_row_count():
        return int(json.loads(run_cli("drift", model, "--json").stdout)["rows"])

    run_cli("score", model, table_path)
    run_cli("score", model, "-", "--no-count", stdin="0,0,0\n")
    assert get_drift_row_count() == 0
    run_cli("score", model, table_path, "--count")
    assert get_drift_row_count() == 300
    run_cli("score", model, "-", stdin=format_csv("abc", *(make_blobs(3000)[0] + [0, 0, 40]).T))
    report = run_cli("drift", model).stdout
    assert re.search(r"verdict +drifted", report)
    assert re.search(r"FEATURE.*\nc ", report)


def test_evaluate_reports_quality_metrics(run_cli, model, table_path):
    metrics = json.loads(run_cli("evaluate", model, table_path, "--label", "kind", "--json").stdout)
    training_error = describe_model(run_cli, model)["quantization_error"]
    assert metrics["quantization_error"] == pytest.approx(training_error, rel=1e-5)
    assert metrics["accuracy"] == 1
    result = run_cli("evaluate", model, "-", stdin="a,b,c\n1,2,3\n1,x,3\n")
    assert 'line 3, column "b"' in result.stderr


def test_learn_and_recalibrate_publish_versions(run_cli, model):
    new_rows_csv = format_csv("abc", *make_blobs(500, seed=1)[0].T)
    result = run_cli(
        "learn", model, "-", "--accept-flagged", "--half-life", 1000, "--json", stdin=new_rows_csv
    )
    assert json.loads(result.stdout.splitlines()[-1])["learned_rows"] == "500"
    assert describe_model(run_cli, model)["origin"] == "ORIGIN_LEARNED"
    run_cli("recalibrate", model, "-", "--rate", 0.1, stdin=new_rows_csv)
    assert describe_model(run_cli, model)["settings"]["scoring"]["false_alarm_rate"] == 0.1
    assert sum(map(float, get_column(run_cli("cells", model), "hits"))) == 500


def test_versions_are_staged_promoted_rolled_back_and_deleted(run_cli, model, table_path):
    def get_served_column():
        return [line.split()[2] for line in run_cli("versions", model).stdout.splitlines()[1:]]

    run_cli("train", model, table_path, "--grid", "1x1", "--staged")
    assert get_served_column() == ["yes", "no"]
    assert set(get_column(run_cli("bmu", model, table_path, "--version", 2), "cell")) == {"0"}
    run_cli("promote", model, 2)
    assert get_served_column() == ["no", "yes"]
    run_cli("rollback", model)
    assert get_served_column() == ["yes", "no"]
    assert model in run_cli("list").stdout
    run_cli("delete", model)
    assert model not in run_cli("list").stdout


def test_plot_and_report_write_output_files(run_cli, model, tmp_path):
    run_cli("plot", model, "plane", "--feature", "b", "-o", tmp_path / "b.svg")
    assert "<svg" in (tmp_path / "b.svg").read_text()
    assert "\x1b[" in run_cli("plot", model, "--format", "terminal").stdout
    hits = get_column(run_cli("plot", model, "hits", "--format", "csv"), "value")
    assert hits == get_column(run_cli("cells", model), "hits")
    run_cli("report", model, "-o", tmp_path / "report.html")
    assert "</html>" in (tmp_path / "report.html").read_text()


def test_exported_model_gives_same_scores_on_another_server(
    run_cli, server, model, table_path, tmp_path
):
    expected = run_cli("score", model, table_path, "--explain", 2).stdout
    run_cli("export", model, tmp_path / "model.som")
    server.run_cli("import", "copy", "-", stdin=(tmp_path / "model.som").read_bytes())
    server.restart()
    assert server.run_cli("score", "copy", table_path, "--explain", 2).stdout == expected

    run_cli("export", model, tmp_path / "model.cod")
    assert (tmp_path / "model.cod").read_text().startswith("3 rect 5 4")
    server.run_cli("import", "codebook", tmp_path / "model.cod")
    assert len(parse_records(server.run_cli("cells", "codebook"))) == 20


def test_failed_export_preserves_existing_file(run_cli, spawn_cli, model, tmp_path):
    target = tmp_path / "model.som"
    target.write_text("original")
    assert run_cli("export", "absent", target, check=False).returncode == 1
    with spawn_cli(
        "export",
        model,
        target,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9)),
    ) as process:
        assert process.wait() == 1
        assert "too large" in process.stderr.read()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["original"]


@pytest.mark.parametrize("command", ["score", "cells", "describe", "export", "plot"])
def test_stdout_write_error_fails_command(spawn_cli, model, table_path, command):
    args = [command, model, *([table_path] if command == "score" else [])]
    with open("/dev/full", "w") as full_device, spawn_cli(*args, stdout=full_device) as process:  # noqa: PTH123
        assert process.wait() == 1
        assert "No space left" in process.stderr.read()
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    with spawn_cli(*args, stdout=write_fd) as process:
        assert process.wait() == -signal.SIGPIPE
    os.close(write_fd)


def test_special_characters_in_names_and_labels_are_escaped(run_cli, model_name):
    unsafe_names = ["<script>", "=1+1", 'a,"b"', "\x1b[2J"]
    csv_text = format_csv([*unsafe_names, "kind"], *np.eye(4), unsafe_names)
    run_cli("train", model_name, "-", "--label", "kind", "--grid", "4x4", stdin=csv_text)
    escaped_names = ["<script>", "'=1+1", 'a,"b"', "\\x1b[2J"]
    assert list(parse_records(run_cli("cells", model_name))[0])[4:] == escaped_names
    bmu_result = run_cli("bmu", model_name, "-", "--classify", "--pass", "kind", stdin=csv_text)
    assert get_column(bmu_result, "label") == get_column(bmu_result, "kind") == escaped_names
    for args in (
        ["describe", model_name],
        ["clusters", model_name],
        ["describe", "\x1b[2J"],
        ["\x1b[2J"],
    ):
        result = run_cli(*args, check=False)
        assert "\x1b" not in result.stdout + result.stderr


def test_parse_error_in_last_row_creates_no_job(run_cli, model_name):
    result = run_cli(
        "train", model_name, "-", stdin="a,b\n" + "1,2\n" * 200_000 + "1,2x\n", check=False
    )
    assert result.returncode == 1
    assert 'line 200002, column "b"' in result.stderr
    assert get_job_states(run_cli, model_name) == []


def test_progress_bar_is_drawn_and_erased_on_terminal(spawn_cli, model_name, table_path):
    master_fd, slave_fd = pty.openpty()
    env = {**os.environ, "TERM": "xterm"}
    with spawn_cli(
        "train", model_name, table_path, "--epochs", 4, stderr=slave_fd, env=env
    ) as process:
        os.close(slave_fd)
        terminal_output = ""
        with suppress(OSError):  # os.read raises EIO once the slave side is closed.
            while chunk := os.read(master_fd, 4096):
                terminal_output += chunk.decode()
        assert process.stdout.read().startswith(f"trained {model_name} version 1")
    os.close(master_fd)
    assert re.search(r"\r\x1b\[K\[#{15} {15}\] epoch 2/4  QE \d", terminal_output)
    assert terminal_output.endswith("\r\x1b[K")


def test_detached_job_can_be_watched_and_cancelled(run_cli, spawn_cli, model_name, table_path):
    job = run_cli("train", model_name, table_path, "--detach", *LONG_TRAINING_FLAGS).stdout.strip()
    with spawn_cli("watch", job, "--json") as watcher:
        assert json.loads(watcher.stdout.readline())["job"] == job
        watcher.send_signal(signal.SIGINT)
        assert watcher.wait() == -signal.SIGINT
    assert get_job_states(run_cli, model_name) in (["JOB_STATE_QUEUED"], ["JOB_STATE_RUNNING"])
    assert "cancelled" in run_cli("cancel", job).stdout
    assert run_cli("watch", job, check=False).returncode == 1


def test_sigint_cancels_training(run_cli, spawn_cli, model_name, table_path):
    with spawn_cli("train", model_name, table_path, "--json", *LONG_TRAINING_FLAGS) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
    assert get_job_states(run_cli, model_name) == ["JOB_STATE_CANCELLED"]


def test_sigint_during_upload_creates_no_job(run_cli, spawn_cli, model_name):
    with spawn_cli("train", model_name, "-") as process:
        print("a,b\n" + "1,2\n" * 300_000, file=process.stdin, flush=True)
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
    assert get_job_states(run_cli, model_name) == []


@pytest.mark.parametrize(
    ("args", "expected_exit_code", "expected_substring"),
    [
        ("train m absent.csv", 1, "absent.csv: cannot open file: No such file"),
        ("train m /", 1, "Is a directory"),
        ("train m - --grid 0x5", 1, "0x5"),
        ("train ../m -", 1, "../m"),
        ("train m - --label c", 1, 'no column "c"'),
        ("train m - --epochs -1", 2, "--epochs"),
        ("train m - --scale log", 2, "zscore, none, minmax, robust"),
        ("train m - --transform a=sqrt", 2, "expected COL=none or COL=log"),
        ("train m - --categorical c", 1, 'no column "c" for --categorical'),
        ("score absent -", 1, "absent"),
        ("import m /", 1, "cannot read"),
    ],
)
def test_error_sets_exit_code_and_reports_cause(
    run_cli, args, expected_exit_code, expected_substring
):
    result = run_cli(*args.split(), stdin="a,b\n1,2\n3,5\n", check=False)
    assert (result.returncode, result.stdout) == (expected_exit_code, "")
    assert expected_substring in result.stderr


def test_every_command_has_help():
    commands = re.findall(r"^  ([a-z]+)  ", run_binary("som", "--help").stdout, re.MULTILINE)
    assert {"train", "bmu", "score", "cells", "list"} <= set(commands)
    for command in commands:
        assert f"Usage: som {command} " in run_binary("som", command, "--help").stdout

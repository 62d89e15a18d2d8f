"""Tests the JSON API and behavior common to all HTTP routes: limits, origin checks and shutdown."""

import json
import re
import shutil
import signal
import socket
import subprocess
import time
from contextlib import closing
from http.client import HTTPConnection, HTTPResponse

import numpy as np
import pytest

from harness import ROOT, Server, find_binary, get_cells, make_rows, pb, train_model, wait_until
from support import FEATURES, MEAN, OUTLIER_ROW, find_bmu, make_grid, make_sensor_rows, score_rows

HTTP_FLAGS = ("--http", "127.0.0.1:0")
SCORE_PATH, BMU_PATH = "/v1/models/m/score", "/v1/models/m/bmu"
SINGLE_ROW_BODY = {"rows": [MEAN.tolist()]}
SPECIAL_CHARACTER_LABEL = '<b>"é\\\x01'
PROTO_FIELD_BY_JSON_KEY = {
    "score": "scores",
    "p_value": "p_values",
    "is_anomaly": "is_anomaly",
    "cell": "cells",
    "hits": "hits",
    "rarity": "rarities",
    "distance": "distances",
}


def train_two_versions(server):
    """Trains two versions of model `m` and returns `server`. The served version has labels."""
    table = make_sensor_rows(200)
    train_model(server.stub, "m", table, FEATURES, grid=make_grid(3, 2))
    labeled_rows = make_rows(table, FEATURES, labels=[SPECIAL_CHARACTER_LABEL] * len(table))
    settings = {"grid": make_grid(4, 3), "feature_weights": {"load": 2}}
    list(server.stub.Train(pb.TrainRequest(model="m", rows=labeled_rows, settings=settings)))
    return server


@pytest.fixture(scope="module")
def http_server():
    with Server(*HTTP_FLAGS) as server:
        yield train_two_versions(server)


def request_json(server, path, body=None):
    response = server.send_http_request("GET" if body is None else "POST", path, body)
    assert response.status == 200, response.body
    return response.json()


def get_column(response_json, name):
    return np.array([row[name] for row in response_json["rows"]], dtype=float)


def assert_http_error(response, expected_status, *expected_substrings):
    assert response.status == expected_status, response.body
    for substring in expected_substrings:
        assert substring in response.json()["error"]


def open_connection(server, initial_data=b""):
    host, _, port = server.http_address.partition(":")
    connection = socket.create_connection((host, int(port)), timeout=30)
    connection.sendall(initial_data)
    return connection


def make_request_head(content_length, *header_lines, path=SCORE_PATH):
    return "\r\n".join(
        [f"POST {path} HTTP/1.1", f"Content-Length: {content_length}", *header_lines, "\r\n"]
    ).encode()


def start_upload(server, content_length):
    """Returns a connection whose call was admitted and awaits `content_length` body bytes."""
    connection = open_connection(server, make_request_head(content_length, "Expect: 100-continue"))
    assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    return connection


def read_response(connection):
    with closing(HTTPResponse(connection)) as response:
        response.begin()
        return response.status, response.read()


def test_http_is_disabled_by_default(server, start_server):
    assert "HTTP" not in server.log
    enabled_server = start_server(env={"SOMD_HTTP": "127.0.0.1:0"})
    assert request_json(enabled_server, "/v2/health/live") == {"live": True}


def test_get_routes_list_models_and_versions(http_server):
    [model] = request_json(http_server, "/v1/models")["models"]
    assert (
        model
        == request_json(http_server, "/v1/models/m")
        == request_json(http_server, "/v1/rpc/GetModel", {"model": "m"})
    )
    assert model == request_json(http_server, "/v1/models/m/")
    info = http_server.stub.GetModel(pb.GetModelRequest(model="m"))
    assert (model["version"], model["origin"]) == (2, "ORIGIN_TRAINED")
    assert (model["features"], model["labels"]) == (FEATURES, [SPECIAL_CHARACTER_LABEL])
    assert model["quantization_error"] == info.quantization_error
    assert model["create_time"] == info.create_time.ToJsonString()
    assert model["settings"]["feature_weights"]["load"] == 2
    versions = request_json(http_server, "/v1/models/m/versions")["versions"]
    assert versions == [request_json(http_server, "/v1/models/m/versions/1"), model]


@pytest.mark.parametrize("row_count", [0, 1, 3000])
def test_http_scores_equal_grpc_scores(http_server, row_count):
    table = make_sensor_rows(row_count, seed=1)
    table[1:2], table[2:3, 1], table[3:4] = OUTLIER_ROW, np.nan, np.nan
    arrays = [[None if np.isnan(x) else x for x in row] for row in table.tolist()]
    objects = [
        {"id": {"of": [i]}, "FLOW": flow, "temp": temp, "load": load}
        for i, (temp, load, flow) in enumerate(arrays)
    ]
    objects[5:6] = [dict(reversed(row.items())) for row in objects[5:6]]
    expected = score_rows(http_server, "m", table)
    for body in (
        {"rows": arrays},
        {"rows": table.tolist()},  # json.dumps emits the non-standard NaN literal.
        {"rows": [row[::-1] for row in arrays], "features": FEATURES[::-1]},
        {"rows": objects},
    ):
        response_json = request_json(http_server, SCORE_PATH, body)
        assert response_json["version"] == 2
        for name, field in PROTO_FIELD_BY_JSON_KEY.items():
            np.testing.assert_array_equal(get_column(response_json, name), getattr(expected, field))
        errors = {i: row["error"] for i, row in enumerate(response_json["rows"]) if "error" in row}
        assert errors == {error.row: error.message for error in expected.errors}
        assert list(errors) == ([3] if row_count > 3 else [])


def test_score_applies_options_and_pinned_version(http_server):
    body = {
        "method": "distance",
        "explain": 1,
        "falseAlarmRate": 1e-6,
        "rows": [OUTLIER_ROW.tolist()],
    }
    response_json = request_json(http_server, "/v1/models/m/versions/1/score", body)
    expected = score_rows(
        http_server, "m", OUTLIER_ROW, version=1, explain=1, method=pb.SCORE_METHOD_DISTANCE
    )
    [row] = response_json["rows"]
    assert (response_json["version"], row["score"]) == (1, expected.distances[0])
    [top_feature] = row["explanation"]["features"]
    assert top_feature["feature"] == expected.explanations[0].features[0].feature


def test_http_bmus_equal_grpc_bmus(http_server):
    table = np.vstack([make_sensor_rows(5), [np.nan] * 3])
    options = {"k": 2, "classify": True, "clusters": 2}
    response_json = request_json(http_server, BMU_PATH, {"rows": table.tolist(), **options})
    expected = find_bmu(http_server, "m", table, **options)
    matches = [match for row in response_json["rows"] for match in (row, *row["next"])]
    assert [match["cell"] for match in matches] == expected.cells
    assert [match["distance"] for match in matches[:-2]] == expected.distances[:-2]
    assert all(match["cell"] == 4 * match["y"] + match["x"] for match in matches[:-2])
    assert [row["label"] for row in response_json["rows"]] == expected.labels
    assert [row["cluster"] for row in response_json["rows"]] == expected.clusters
    assert (matches[-2]["x"], matches[-2]["error"]) == (None, expected.errors[0].message)


@pytest.mark.parametrize(
    ("body", "expected_substring"),
    [
        (
            '{"rows": [[1, 2, 3], [1, "2,5", 3]]}',
            'row 1, column 1: expected a number or null, got "2,5"',
        ),
        ('{"rows": [[1, 2, 3], [1, 2], [1, 2, 3, 4]]}', "row 1 has 2 value(s), but row 0 has 3"),
        ('{"rows": [[1, 2, 3], {}]}', "row 1: expected an array, like row 0, got an object"),
        ('{"rows": [{"temp": 1, "load": [], "flow": 3}]}', 'row 0, column "load": expected a'),
        ('{"rows": [{"temp": 1, "lode": 2, "flow": 3}]}', 'row 0: the rows have no column "load"'),
        ('{"rows": [{"temp": 1, "load": 2, "flow": 3, "load": 4}]}', '"load" appears twice'),
        ('{"rows": [[1, 2, 3e999]]}', "row 0, column 2"),
        ('{"rows": [1, 2, 3]}', "row 0: expected an array or an object, got 1"),
        ('{"rows": [[]]}', "row 0 is empty"),
        ('{"rows": [[1, 2]]}', "3 features"),
        ('{"row": [[1, 2, 3]]}', 'no field "row"'),
        ('{"rows": [], "explain": -1}', "explain: expected a non-negative integer, got -1"),
        ('{"rows": [], "method": "best"}', "SCORE_METHOD_RARITY"),
        ('{"rows": [], "version": 1}', "must be set in the URL path"),
        ('{"rows": [[1, 2 3]]}', "near byte 1"),
        ('{"rows": []} {"rows": []}', "near byte 13"),
        ('{"rows": [[1, 2, 3]', "not a JSON object"),
        ("[[1, 2, 3]]", "must be a JSON object"),
        ("{}", "rows is required"),
        ("", "not a JSON object"),
        (b'{"\xff": 1}', "UTF-8"),
    ],
)
def test_invalid_body_error_reports_cause_and_position(http_server, body, expected_substring):
    response = http_server.send_http_request("POST", SCORE_PATH, body)
    assert_http_error(response, 400, expected_substring)


def test_invalid_requests_return_specific_status_codes(http_server):
    response = http_server.send_http_request("POST", "/v1/models/other/score", SINGLE_ROW_BODY)
    assert_http_error(response, 404, "other")
    response = http_server.send_http_request("GET", "/v1/models/m/versions/x")
    assert_http_error(response, 400, "non-negative integer")
    response = http_server.send_http_request("POST", f"{SCORE_PATH}?explain=1", SINGLE_ROW_BODY)
    assert_http_error(response, 400, "does not accept a query string")
    assert_http_error(http_server.send_http_request("GET", SCORE_PATH), 405, "POST")
    response = http_server.send_http_request("POST", "/v1/rpc/DeleteModel", {"model": "m"})
    assert_http_error(response, 404)
    response = http_server.send_http_request(
        "POST", SCORE_PATH, SINGLE_ROW_BODY, headers={"Content-Encoding": "gzip"}
    )
    assert_http_error(response, 415)
    for malformed_request in (
        b"\x16\x03\x01 hello\r\n\r\n",
        b"GET / HTTP/1.1\r\nX: " + b"x" * 100_000,
        make_request_head(1, "Content-Length: 2"),
        make_request_head(1, "Transfer-Encoding: chunked"),
        make_request_head(1, "Transfer-Encoding: gzip"),
    ):
        with open_connection(http_server, malformed_request) as connection:
            assert read_response(connection)[0] == 400
            assert connection.recv(1) == b""


def test_streaming_rpcs_return_json_lines_or_raw_bytes(http_server):
    [job, _] = request_json(http_server, "/v1/rpc/ListJobs", {})["jobs"]
    events = http_server.send_http_request(
        "POST", "/v1/rpc/WatchJob", {"job": job["job"]}
    ).body.splitlines()
    assert len(events) == job["index"] + 1
    assert json.loads(events[-1]) == job
    cells_json = request_json(
        http_server, "/v1/rpc/GetCells", {"model": "m", "first_cell": 5, "count": 2}
    )
    assert cells_json["values"] == get_cells(http_server.stub, "m")[5:7].ravel().tolist()
    out_of_range_response = http_server.send_http_request(
        "POST", "/v1/rpc/GetCells", {"model": "m", "first_cell": 12}
    )
    assert_http_error(out_of_range_response, 400, "first_cell must be < 12")
    request = {"view": {"model": "m", "view": "VIEW_HITS"}}
    expected_svg = b"".join(
        chunk.data for chunk in http_server.stub.Plot(pb.PlotRequest(**request))
    )
    assert http_server.send_http_request("POST", "/v1/rpc/Plot", request).body == expected_svg


def test_connection_supports_keep_alive_and_pipelining(http_server):
    body = json.dumps(SINGLE_ROW_BODY).encode()
    expected = http_server.send_http_request("POST", SCORE_PATH, body).body
    with closing(HTTPConnection(http_server.http_address)) as client:
        client.connect()
        initial_socket = client.sock
        for method, path, request_body, expected_body in [
            ("POST", SCORE_PATH, iter([body[:5], body[5:]]), expected),
            ("HEAD", "/v1/models", None, b""),
            ("POST", SCORE_PATH, body, expected),
        ]:
            client.request(method, path, request_body)
            assert client.getresponse().read() == expected_body
            assert client.sock is initial_socket
    pipelined_requests = (
        make_request_head(len(body))
        + body
        + make_request_head(len(body), "Connection: close")
        + body
    )
    with (
        open_connection(http_server, pipelined_requests) as connection,
        connection.makefile("rb") as response_stream,
    ):
        assert response_stream.read().count(expected) == 2


@pytest.mark.parametrize("version", ["--http1.0", "--http1.1"])
def test_curl_scores_large_table(http_server, version):
    table = make_sensor_rows(20_000)
    url = http_server.url + SCORE_PATH
    command = ["curl", "-sS", "--noproxy", "*", version, "--json", "@-", url]
    request_body = json.dumps({"rows": table.tolist()}).encode()
    result = subprocess.run(command, input=request_body, capture_output=True, check=True)
    assert (
        get_column(json.loads(result.stdout), "score").tolist()
        == score_rows(http_server, "m", table).scores
    )


def test_documentation_examples_succeed(start_server, tmp_path):
    server = start_server(*HTTP_FLAGS)
    documentation = (
        (ROOT / "docs/http.md").read_text().replace("localhost:8080", server.http_address)
    )
    shell_script, python_script = (
        "".join(re.findall(f"```{language}\n(.*?)```", documentation, re.DOTALL))
        for language in ("sh", "python")
    )
    shutil.copy(ROOT / "docs/tutorial/iris.csv", tmp_path)
    prelude = f"""
        som() {{ '{find_binary("som")}' --server {server.address} "$@"; }}
        curl() {{ command curl --silent --fail-with-body --noproxy '*' "$@"; }}
    """
    subprocess.run(["bash", "-exc", prelude + shell_script], cwd=tmp_path, check=True)
    assert "<svg" in (tmp_path / "hits.svg").read_text()
    exec(python_script, {})


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "rebound.example"},
        {"Host": "127.0.0.1.example:80", "Sec-Fetch-Site": "same-origin"},
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_cross_origin_request_is_rejected(http_server, headers):
    for method, path in [("GET", "/v1/models"), ("GET", "/metrics"), ("OPTIONS", SCORE_PATH)]:
        response = http_server.send_http_request(method, path, headers=headers)
        assert_http_error(response, 403)
        assert not any(name.lower().startswith("access-control") for name in response.headers)
    response = http_server.send_http_request("POST", SCORE_PATH, SINGLE_ROW_BODY, headers=headers)
    assert_http_error(response, 403)


def test_same_origin_request_and_navigation_are_allowed_but_forms_are_rejected(http_server):
    same_origin_headers = {"Host": "localhost:9", "Origin": "http://localhost:9"}
    response = http_server.send_http_request(
        "POST", SCORE_PATH, SINGLE_ROW_BODY, headers=same_origin_headers
    )
    assert response.status == 200
    page = http_server.send_http_request(
        "GET", "/", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    )
    assert page.status == 200
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    assert page.headers["X-Content-Type-Options"] == "nosniff"
    for content_type in ("text/plain", "application/x-www-form-urlencoded", "multipart/form-data"):
        response = http_server.send_http_request(
            "POST", SCORE_PATH, SINGLE_ROW_BODY, headers={"Content-Type": content_type}
        )
        assert_http_error(response, 415)


def test_oversized_body_is_rejected_before_reading(start_server):
    server = train_two_versions(start_server(*HTTP_FLAGS, "--max-message-size", "64KiB"))
    max_size_body = json.dumps(SINGLE_ROW_BODY).encode().ljust(64 << 10)
    assert server.send_http_request("POST", SCORE_PATH, max_size_body).status == 200
    for body in (max_size_body + b" ", iter([max_size_body, b" "]), max_size_body * 100):
        response = server.send_http_request("POST", SCORE_PATH, body)
        assert_http_error(response, 413, "--max-message-size")
    with open_connection(server, make_request_head(1 << 60)) as connection:
        assert read_response(connection)[0] == 413
    assert_http_error(server.send_http_request("GET", "/v2/health/live", max_size_body), 413)


def test_json_parsing_counts_against_memory_limit(start_server):
    server = train_two_versions(start_server(*HTTP_FLAGS, "--max-memory", "16MiB"))
    table = {"rows": [[0] * 3] * 300_000}
    tensor = {"inputs": [{"name": "rows", "data": [0] * 1_000_000}]}
    for path, body in [(SCORE_PATH, table), ("/v2/models/m/infer", tensor)]:
        response = server.send_http_request("POST", path, body)
        assert_http_error(response, 429, "the request", "--max-memory")
    assert len(request_json(server, SCORE_PATH, {"rows": table["rows"][:50_000]})["rows"]) == 50_000


def test_max_calls_covers_both_ports_and_stalled_call_times_out(start_server):
    server = train_two_versions(start_server(*HTTP_FLAGS, "--max-calls", 1, "--idle-timeout", 2))
    with (
        open_connection(server, b"GET /") as idle_connection,
        start_upload(server, 100) as stalled_upload,
    ):
        response = server.send_http_request("POST", SCORE_PATH, SINGLE_ROW_BODY)
        assert_http_error(response, 429, "--max-calls")
        with pytest.raises(Exception, match="--max-calls"):
            score_rows(server, "m", MEAN)
        status, body = read_response(stalled_upload)
        assert (status, b"--idle-timeout" in body) == (408, True)
        assert idle_connection.recv(1) == b""

    def try_score():  # The server releases a call's slot just after it has sent the response.
        response = server.send_http_request("POST", SCORE_PATH, SINGLE_ROW_BODY)
        return response.status != 429 and response

    assert json.loads(wait_until(try_score).body)["version"] == 2


def start_long_job(server):
    request = pb.TrainRequest(
        model="long",
        rows=make_rows(make_sensor_rows(2000)),
        settings={"epochs": 100_000, "all_rows": True, "grid": make_grid(30, 30)},
    )
    return next(server.stub.Train(request)).job


def watch_job(server, job):
    body = json.dumps({"job": job}).encode()
    connection = open_connection(
        server, make_request_head(len(body), path="/v1/rpc/WatchJob") + body
    )
    with closing(connection):
        response = HTTPResponse(connection)
        response.begin()
        return response


def test_client_disconnect_ends_streaming_call(start_server):
    server = start_server(*HTTP_FLAGS, "--max-streams", 2, "--max-jobs", 1, "--shutdown-timeout", 0)
    start_long_job(server)
    # A queued job emits no further events, so only disconnect detection can end the call.
    queued_job = start_long_job(server)
    for _ in range(3):
        deadline = time.monotonic() + 30
        while (stream := watch_job(server, queued_job)).status == 429:
            stream.close()
            assert time.monotonic() < deadline
        assert json.loads(stream.readline())["state"] == "JOB_STATE_QUEUED"
        stream.close()


def test_shutdown_fails_readiness_then_drains_calls(start_server):
    server = train_two_versions(
        start_server(*HTTP_FLAGS, "--shutdown-delay", 1, "--shutdown-timeout", 1)
    )
    body = json.dumps(SINGLE_ROW_BODY).encode()
    assert request_json(server, "/v2/health/ready") == {"ready": True}
    with (
        open_connection(server) as idle_connection,
        start_upload(server, len(body)) as slow_upload,
        start_upload(server, len(body)) as stalled_upload,
    ):
        server.process.send_signal(signal.SIGTERM)
        while (readiness := server.send_http_request("GET", "/v2/health/ready")).status == 200:
            pass
        assert (readiness.status, readiness.json()) == (503, {"ready": False})
        assert request_json(server, SCORE_PATH, SINGLE_ROW_BODY)["version"] == 2
        assert idle_connection.recv(1) == b""
        slow_upload.sendall(body)
        assert read_response(slow_upload)[0] == 200
        status, error_body = read_response(stalled_upload)
        assert (status, json.loads(error_body)["code"]) == (503, "UNAVAILABLE")
    server.wait_for_exit()

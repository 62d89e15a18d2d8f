"""Compares HTTP with gRPC from Python. Requests are pre-encoded, and responses are not decoded."""

import json
from collections.abc import Callable
from contextlib import closing
from functools import partial
from http import HTTPStatus
from http.client import HTTPConnection
from statistics import median

from bench.context import BenchmarkContext, train_with_cli
from bench.datasets import Float32Array
from bench.report import Table
from bench.timing import measure_median_seconds
from harness import Server, pb

_CALL_COUNT_BY_ROW_COUNT = {1: 1000, 100: 200, 20_000: 5}
_ROUND_COUNT = 3
_SCORE_PATH = "/v1/models/bench/score"
_INFER_PATH = "/v2/models/bench/infer"

type PreparedCall = Callable[[], object]


def benchmark_http_latency(context: BenchmarkContext) -> None:
    """HTTP latency by request size and encoding, compared with Score over gRPC."""
    workload = context.get_workload("letter")
    table = Table(
        "Request latency on letter, p50 in microseconds",
        *("rows", "gRPC", "binary tensor", "JSON tensor", "JSON arrays", "JSON objects"),
    )
    with (
        Server("--http", "127.0.0.1:0") as server,
        closing(HTTPConnection(server.http_address)) as connection,
    ):
        train_with_cli(server, "bench", workload.rows_path, workload.map_width)
        for row_count, call_count in _CALL_COUNT_BY_ROW_COUNT.items():
            rows = workload.rows[:row_count]
            calls = [_prepare_grpc_call(server, rows), *_prepare_http_calls(connection, rows)]
            # Interleaving the encodings cancels drift in machine load.
            seconds_by_round = [
                [measure_median_seconds(call, call_count) for call in calls]
                for _ in range(_ROUND_COUNT)
            ]
            seconds_by_call = zip(*seconds_by_round, strict=True)
            table.add_row(f"{row_count:,}", *(1e6 * median(seconds) for seconds in seconds_by_call))


def _prepare_grpc_call(server: Server, rows: Float32Array) -> PreparedCall:
    fields = {"width": rows.shape[1], "floats": rows.ravel().tolist()}
    request = pb.ScoreRequest(model="bench", rows=fields).SerializeToString()
    return partial(server.channel.unary_unary("/som.v1.SomService/Score"), request)


def _prepare_http_calls(connection: HTTPConnection, rows: Float32Array) -> list[PreparedCall]:
    def prepare_post(path: str, message: object, binary_data: bytes = b"") -> PreparedCall:
        json_bytes = json.dumps(message).encode()
        headers = {"Inference-Header-Content-Length": str(len(json_bytes))} if binary_data else {}
        return partial(_send_post, connection, path, json_bytes + binary_data, headers)

    tensor = {"name": "rows", "datatype": "FP32", "shape": rows.shape}
    binary_request = {
        "inputs": [tensor | {"parameters": {"binary_data_size": rows.nbytes}}],
        "parameters": {"binary_data_output": True},
    }
    row_arrays = rows.tolist()
    row_objects = [{f"f{i}": value for i, value in enumerate(row)} for row in row_arrays]
    return [
        prepare_post(_INFER_PATH, binary_request, rows.tobytes()),
        prepare_post(_INFER_PATH, {"inputs": [tensor | {"data": rows.ravel().tolist()}]}),
        prepare_post(_SCORE_PATH, {"rows": row_arrays}),
        prepare_post(_SCORE_PATH, {"rows": row_objects}),
    ]


def _send_post(connection: HTTPConnection, path: str, body: bytes, headers: dict[str, str]) -> None:
    connection.request("POST", path, body, headers)
    response = connection.getresponse()
    response_body = response.read()
    if response.status != HTTPStatus.OK:
        raise RuntimeError(f"POST {path} returned {response.status}: {response_body.decode()}")

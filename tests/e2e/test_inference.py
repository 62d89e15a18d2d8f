"""Tests the Open Inference Protocol with NVIDIA's tritonclient and with raw requests."""

import csv
import io
import json
import struct

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException

from harness import Server, train_model
from support import (
    EVENT_FEATURES,
    FEATURES,
    MEAN,
    OUTLIER_ROW,
    assert_rpc_error,
    make_events,
    make_grid,
    make_sensor_rows,
    score_events,
    score_rows,
    train_event_model,
)

INFER_PATH = "/v2/models/m/infer"
TRANSPORTS = ["grpc", "binary", "json"]
FAILED_ROW_INDICES = [3, 4]


@pytest.fixture(scope="module")
def inference_server():
    with Server("--http", "127.0.0.1:0") as server:
        for side_length in (3, 5):
            train_model(
                server.stub,
                "m",
                make_sensor_rows(200),
                FEATURES,
                grid=make_grid(side_length, side_length),
            )
        train_event_model(server)
        yield server


class TritonClient:
    """A common interface to tritonclient's gRPC and HTTP clients."""

    def __init__(self, server, transport):
        self.transport = transport
        if transport == "grpc":
            options = [("grpc.enable_http_proxy", 0)]
            self.api = tritonclient.grpc
            self.triton = self.api.InferenceServerClient(server.address, channel_args=options)
        else:
            self.api = tritonclient.http
            self.triton = self.api.InferenceServerClient(server.http_address)

    def infer(self, table, outputs=(), model="m", name="rows", **options):
        return self.infer_tensors({name: table}, outputs, model, **options)

    def infer_tensors(self, arrays, outputs=(), model="events", **options):
        encoding_options = (
            {} if self.transport == "grpc" else {"binary_data": self.transport == "binary"}
        )
        inputs = [
            self.api.InferInput(
                name, list(array.shape), tritonclient.utils.np_to_triton_dtype(array.dtype)
            ).set_data_from_numpy(array, **encoding_options)
            for name, array in arrays.items()
        ]
        requested_outputs = [
            self.api.InferRequestedOutput(output_name, **encoding_options)
            for output_name in outputs
        ]
        return self.triton.infer(model, inputs, outputs=requested_outputs or None, **options)

    def get_metadata(self, method_name, *args):
        options = {"as_json": True} if self.transport == "grpc" else {}
        return getattr(self.triton, method_name)(*args, **options)


@pytest.fixture(params=TRANSPORTS)
def client(request, inference_server):
    triton_client = TritonClient(inference_server, request.param)
    yield triton_client
    triton_client.triton.close()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tritonclient_outputs_equal_cli_score_output(inference_server, client, dtype, tmp_path):
    table = make_sensor_rows(2000, seed=1).astype(dtype)
    table[1], table[2, 0], table[3], table[4, 1] = OUTLIER_ROW, np.nan, np.nan, np.inf
    np.save(tmp_path / "rows.npy", table)
    cli_output = inference_server.run_cli("score", "m", tmp_path / "rows.npy", check=False).stdout
    expected = list(csv.DictReader(io.StringIO(cli_output)))
    assert len(expected) == len(table)

    result = client.infer(table, outputs=list(expected[0]))
    for name in ("score", "p_value", "hits", "rarity", "distance"):
        values = [float(row[name] or "nan") for row in expected]
        np.testing.assert_array_equal(result.as_numpy(name), values, strict=True)
    assert result.as_numpy("cell").tolist() == [int(row["cell"] or -1) for row in expected]
    expected_anomalies = [row["is_anomaly"] != "false" for row in expected]
    assert result.as_numpy("is_anomaly").tolist() == expected_anomalies
    errors = [
        error if isinstance(error, str) else error.decode() for error in result.as_numpy("error")
    ]
    assert errors == [row["error"] for row in expected]
    assert [i for i, error in enumerate(errors) if error] == FAILED_ROW_INDICES
    assert result.as_numpy("is_anomaly")[[1, *FAILED_ROW_INDICES]].all()


def test_health_and_metadata_describe_server_and_model(client):
    assert client.triton.is_server_live()
    assert client.triton.is_server_ready()
    assert client.triton.is_model_ready("m")
    assert client.triton.is_model_ready("m", "1")
    assert not client.triton.is_model_ready("m", "3")
    assert not client.triton.is_model_ready("other")
    assert client.get_metadata("get_server_metadata")["extensions"] == ["binary_tensor_data"]

    model = client.get_metadata("get_model_metadata", "m")
    assert (model["name"], model["versions"]) == ("m", ["1", "2"])
    [tensor] = model["inputs"]
    shape = ["-1", "3"] if client.transport == "grpc" else [-1, 3]
    assert tensor == {"name": "rows", "datatype": "FP64", "shape": shape}
    result = client.infer(np.zeros((2, 3)))
    for output in model["outputs"]:
        values = result.as_numpy(output["name"])
        assert values.shape == (2,)
        assert tritonclient.utils.np_to_triton_dtype(values.dtype) == output["datatype"]


def test_request_selects_version_and_outputs(inference_server, client):
    result = client.infer(make_sensor_rows(4), ["distance"], model_version="1", request_id="é 7")
    assert (
        result.as_numpy("distance").tolist()
        == score_rows(inference_server, "m", make_sensor_rows(4), version=1).distances
    )
    assert result.as_numpy("score") is None
    response = (
        result.get_response(as_json=True) if client.transport == "grpc" else result.get_response()
    )
    assert (response["model_name"], response["model_version"], response["id"]) == ("m", "1", "é 7")


def test_tritonclient_error_reports_cause(client):
    table = make_sensor_rows(2)
    for expected_pattern, input_rows, options in [
        ("other", table, {"model": "other"}),
        ("non-negative integer", table, {"model_version": "v1"}),
        ('named "rows"', table, {"name": "input"}),
        ('unknown output "scores"', table, {"outputs": ["scores"]}),
        ("duplicate output", table, {"outputs": ["cell", "cell"]}),
        ("FP32 or FP64", table.astype(np.int64), {}),
        (r"\[n, features\]", table[0], {}),
        ("3 features", table[:, :2], {}),
    ]:
        with pytest.raises(InferenceServerException, match=expected_pattern):
            client.infer(input_rows, **options)


def make_columns(events):
    """Returns one array per feature, each with another datatype."""
    dtypes = {"status": np.int16, "bytes": np.float64, "country": object, "latency": np.float32}
    return {
        name: np.array([event[name] for event in events], dtype) for name, dtype in dtypes.items()
    }


def test_text_table_equals_grpc_text_columns(inference_server, client):
    events = make_events(300, seed=1)
    events[1] |= {"country": "KP"}
    events[2] |= {"bytes": ""}
    events[3] |= {"latency": "-"}
    table = np.array([[str(value) for value in event.values()] for event in events], object)
    result = client.infer(table, ["score", "cell"], model="events")
    expected = score_events(inference_server, events)
    np.testing.assert_array_equal(result.as_numpy("score"), expected.scores)
    assert np.flatnonzero(result.as_numpy("cell") < 0).tolist() == [3]


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_column_tensors_are_matched_by_name(inference_server, client, shape):
    events = [event | {"latency": round(event["latency"])} for event in make_events(300, seed=1)]
    columns = make_columns(events) | {"unused": np.ones(len(events), bool)}
    result = client.infer_tensors({name: array.reshape(shape) for name, array in columns.items()})
    assert result.as_numpy("score").tolist() == score_events(inference_server, events).scores


def test_metadata_of_mixed_model_lists_one_input_per_feature(client):
    inputs = client.get_metadata("get_model_metadata", "events")["inputs"]
    assert [tensor["name"] for tensor in inputs] == EVENT_FEATURES
    assert [tensor["datatype"] for tensor in inputs] == ["FP64", "BYTES", "FP64", "BYTES"]
    assert all(list(map(int, tensor["shape"])) == [-1, 1] for tensor in inputs)


def test_invalid_column_tensors_are_rejected(client):
    columns = make_columns(make_events(2))
    for expected_pattern, arrays in [
        ('no column "latency"', {"country": columns["country"]}),
        ("input bytes has 3 rows, but input status has 2", columns | {"bytes": np.ones(3)}),
        (r"shape \[n\] or \[n, 1\]", columns | {"bytes": np.ones((2, 2))}),
        ('got "FP16"', columns | {"bytes": np.ones(2, np.float16)}),
    ]:
        with pytest.raises(InferenceServerException, match=expected_pattern):
            client.infer_tensors(arrays)


def test_typed_column_contents_are_scored(inference_server):
    infer = service_pb2_grpc.GRPCInferenceServiceStub(inference_server.channel).ModelInfer
    event = {"latency": 20.5, "country": "FR", "bytes": 3000, "status": 404}
    inputs = [
        {"name": name, "datatype": datatype, "shape": [1], "contents": {field: [value]}}
        for name, datatype, field, value in [
            ("latency", "FP32", "fp32_contents", 20.5),
            ("country", "BYTES", "bytes_contents", b"FR"),
            ("bytes", "UINT64", "uint64_contents", 3000),
            ("status", "INT64", "int64_contents", 404),
        ]
    ]
    response = infer(service_pb2.ModelInferRequest(model_name="events", inputs=inputs))
    expected = score_events(inference_server, [event])
    assert response.outputs[0].contents.fp64_contents == expected.scores


def test_json_text_table_may_contain_numbers_and_null(inference_server):
    events = make_events(2)
    events[1] |= {"bytes": None}
    data = [list(event.values()) for event in events]
    body = {"inputs": [{"data": data, "name": "rows", "datatype": "BYTES", "shape": [2, 4]}]}
    response = inference_server.send_http_request("POST", "/v2/models/events/infer", body)
    assert response.json()["outputs"][0]["data"] == score_events(inference_server, events).scores


def test_typed_request_contents_return_typed_response_contents(inference_server):
    infer = service_pb2_grpc.GRPCInferenceServiceStub(inference_server.channel).ModelInfer
    values = [*MEAN, *[np.nan] * 3]
    tensor = {
        "name": "rows",
        "datatype": "FP64",
        "shape": [2, 3],
        "contents": {"fp64_contents": values},
    }
    response = infer(service_pb2.ModelInferRequest(model_name="m", inputs=[tensor]))
    expected = score_rows(inference_server, "m", np.reshape(values, (2, 3)))
    contents = {output.name: output.contents for output in response.outputs}
    assert not response.raw_output_contents
    np.testing.assert_array_equal(contents["score"].fp64_contents, expected.scores)
    assert contents["cell"].int_contents == expected.cells
    assert contents["is_anomaly"].bool_contents == [False, True]
    assert contents["error"].bytes_contents == [b"", expected.errors[0].message.encode()]

    for shape in ([1, 3], [3, 3], [-2, 3], [1 << 62, 4], [2, 0]):
        with assert_rpc_error("INVALID_ARGUMENT", "shape"):
            infer(
                service_pb2.ModelInferRequest(model_name="m", inputs=[{**tensor, "shape": shape}])
            )


def make_request_body(**tensor):
    return {"inputs": [{"name": "rows", "datatype": "FP64", "shape": [2, 3], **tensor}]}


def test_json_accepts_nested_data_and_returns_null_for_failed_row(inference_server):
    body = {
        **make_request_body(data=[MEAN.tolist(), [None] * 3]),
        "parameters": {"false_alarm_rate": 0.9999, "priority": "high"},
        "id": None,
    }
    outputs = {
        output["name"]: output["data"]
        for output in inference_server.send_http_request("POST", INFER_PATH, body).json()["outputs"]
    }
    expected = score_rows(inference_server, "m", MEAN, false_alarm_rate=0.9999)
    assert outputs["score"] == [expected.scores[0], None]
    assert outputs["is_anomaly"] == [expected.is_anomaly[0], True] == [True, True]


def test_outputs_can_mix_json_and_binary(inference_server):
    outputs = [{"name": "cell", "parameters": {"binary_data": False}}, {"name": "score"}]
    table = make_sensor_rows(2)
    body = {
        **make_request_body(data=table.tolist()),
        "outputs": outputs,
        "parameters": {"binary_data_output": True},
    }
    response = inference_server.send_http_request("POST", INFER_PATH, body)
    json_length = int(response.headers["Inference-Header-Content-Length"])
    cell_output, score_output = json.loads(response.body[:json_length])["outputs"]
    expected = score_rows(inference_server, "m", table)
    assert (cell_output["data"], score_output["parameters"]) == (
        expected.cells,
        {"binary_data_size": 16},
    )
    assert list(struct.unpack("<2d", response.body[json_length:])) == expected.scores


def test_body_without_json_header_is_parsed_as_raw_tensor(inference_server):
    table = make_sensor_rows(5)
    headers = {"Inference-Header-Content-Length": "0"}
    response = inference_server.send_http_request(
        "POST", INFER_PATH, table.tobytes(), headers=headers
    )
    json_length = int(response.headers["Inference-Header-Content-Length"])
    first_output = json.loads(response.body[:json_length])["outputs"][0]
    assert (first_output["name"], first_output["shape"]) == ("score", [5])
    assert (
        list(struct.unpack_from("<5d", response.body, json_length))
        == score_rows(inference_server, "m", table).scores
    )
    for removed_byte_count in (1, 8):
        response = inference_server.send_http_request(
            "POST", INFER_PATH, table.tobytes()[:-removed_byte_count], headers=headers
        )
        assert response.status == 400


@pytest.mark.parametrize(
    ("tensor", "binary_data", "expected_substring"),
    [
        ({"data": [[1, 2], [3, 4, 5, 6]]}, b"", "starting at index 2 has 4"),
        ({"data": [[1, 2], [3, 4], [5, 6]]}, b"", "rows of 2"),
        ({"data": [1, 2, 3, [4, 5, 6]]}, b"", "value 3: expected a number"),
        ({"data": [1, 2, "3", 4, 5, 6]}, b"", 'value 2: expected a number or null, got "3"'),
        ({"datatype": "BYTES", "data": ["1"] * 5}, b"", "does not match the 5 BYTES values"),
        ({"datatype": "BYTES", "parameters": {"binary_data_size": 6}}, bytes(6), "element 1 is"),
        ({"datatype": "BYTES", "parameters": {"binary_data_size": 5}}, b"\2\0\0\0a", "truncated"),
        ({"data": [1, 2, 3, 4, 5]}, b"", "does not match the 5 FP64 values"),
        ({"data": [0] * 6}, b"extra", "5 bytes follow"),
        ({"parameters": {"binary_data_size": 48}}, bytes(40), "40 bytes follow"),
        ({"parameters": {"binary_data_size": 47}}, bytes(47), "47 bytes"),
        ({"shape": [1] * 100}, b"", "shape must have fewer than"),
    ],
)
def test_tensor_not_matching_shape_is_rejected(
    inference_server, tensor, binary_data, expected_substring
):
    json_header = json.dumps(make_request_body(**tensor)).encode()
    headers = {"Inference-Header-Content-Length": str(len(json_header))}
    response = inference_server.send_http_request(
        "POST", INFER_PATH, json_header + binary_data, headers=headers
    )
    assert response.status == 400
    assert expected_substring in response.json()["error"]

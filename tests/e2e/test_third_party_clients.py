"""Tests training, lookup and scoring from clients that share no code with the project."""

import json
import subprocess

import numpy as np
import pytest

from harness import get_cells, make_rows, pb, train_model
from support import (
    FEATURES,
    MEAN,
    OUTLIER_ROW,
    assert_rpc_error,
    find_bmu,
    make_grid,
    make_sensor_rows,
    score_rows,
)


def run_grpcurl(server, *args, request=None):
    data_flags = ["-d", json.dumps(request)] if request else []
    command = ["grpcurl", "-plaintext", "-emit-defaults", *data_flags, server.address, *args]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def call_with_grpcurl(server, method, **request):
    """Calls `method` and returns its responses, which grpcurl prints as concatenated JSON."""
    output = run_grpcurl(server, f"som.v1.SomService/{method}", request=request)
    return json.loads("[" + output.replace("}\n{", "},{") + "]")


def test_grpcurl_trains_finds_bmus_and_scores_using_reflection(server):
    table = {"features": FEATURES, "doubles": make_sensor_rows(300).ravel().tolist()}
    events = call_with_grpcurl(server, "Train", model="pump", rows=table)
    assert events[-1]["state"] == "JOB_STATE_SUCCEEDED"
    assert events[-1]["quantizationError"] > 0

    [bmu_response] = call_with_grpcurl(server, "FindBmu", model="pump", rows={"doubles": [*MEAN]})
    assert bmu_response["cells"] == find_bmu(server, "pump", MEAN).cells

    normal_and_outlier_rows = {"width": 3, "doubles": [*MEAN, *OUTLIER_ROW]}
    [score_response] = call_with_grpcurl(
        server, "Score", model="pump", rows=normal_and_outlier_rows
    )
    assert score_response["isAnomaly"] == [False, True]


def test_reflection_lists_services_and_all_methods(server):
    services = run_grpcurl(server, "list").split()
    assert {"som.v1.SomService", "grpc.health.v1.Health"} <= set(services)
    methods = run_grpcurl(server, "list", "som.v1.SomService").split()
    assert set(methods) == {method.full_name for method in pb.SERVICE.methods}


def test_health_check_reports_server_and_som_service_only(server):
    assert json.loads(run_grpcurl(server, "grpc.health.v1.Health/Check"))["status"] == "SERVING"
    assert server.check_health("som.v1.SomService") == "SERVING"
    with assert_rpc_error("NOT_FOUND"):
        server.check_health("other.Service")


def test_generated_python_stub_trains_finds_bmus_and_scores(server):
    table = make_sensor_rows(300)
    request = pb.TrainRequest(
        model="pump", settings={"grid": make_grid(6, 4)}, rows=make_rows(table, FEATURES)
    )
    final_event = list(server.stub.Train(request))[-1]

    scaled_differences = (table[:, None] - get_cells(server.stub, "pump")) / table.std(0)
    distances = np.linalg.norm(scaled_differences, axis=2)
    bmu_response = find_bmu(server, "pump", table)
    assert bmu_response.grid_width == 6
    assert bmu_response.cells == distances.argmin(1).tolist()
    assert bmu_response.distances == pytest.approx(distances.min(1), abs=1e-5)
    assert final_event.quantization_error == pytest.approx(distances.min(1).mean(), rel=1e-5)

    score_response = score_rows(server, "pump", [MEAN, OUTLIER_ROW])
    assert score_response.is_anomaly == [False, True]
    assert score_response.hits == [
        bmu_response.cells[:].count(cell) for cell in score_response.cells
    ]


def test_table_above_default_grpc_message_limit_trains_in_chunks(server):
    # About 5 MiB; gRPC's default message limit is 4 MiB.
    table = np.random.default_rng(0).normal(size=(10_000, 64))
    train_model(server.stub, "wide", table, grid=make_grid(3, 3), epochs=1)
    assert server.stub.GetModel(pb.GetModelRequest(model="wide")).rows == len(table)

"""Tests that invalid input returns the expected status code and message, and modifies no state."""

import numpy as np
import pytest

from harness import make_rows, pb, train_model
from support import (
    FEATURES,
    MEAN,
    assert_rpc_error,
    find_bmu,
    list_models,
    make_grid,
    make_sensor_rows,
    score_rows,
)


@pytest.fixture(scope="module")
def trained_server(shared_server):
    train_model(shared_server.stub, "pump", make_sensor_rows(100), FEATURES, grid=make_grid(4, 4))
    return shared_server


@pytest.fixture
def server(trained_server):
    """The trained server. Asserts after the test that its models are unchanged."""

    def snapshot_state():
        model_paths = sorted(path for path in trained_server.data_dir.rglob("*pump*"))
        return (
            model_paths,
            list_models(trained_server),
            score_rows(trained_server, "pump", make_sensor_rows(5)),
        )

    initial_state = snapshot_state()
    yield trained_server
    assert snapshot_state() == initial_state


def train_unary(server, table, **fields):
    return list(server.stub.Train(pb.TrainRequest(model="pump", rows=table, **fields)))


@pytest.mark.parametrize(
    "name",
    ["", "..", "../pump", "a/b", "/tmp/pump", ".hidden", "-x", "a b", "a\0b", "é", "a" * 129],
)
def test_train_rejects_unsafe_model_name(server, name):
    with assert_rpc_error("INVALID_ARGUMENT", "name"):
        train_model(server.stub, name, make_sensor_rows(20))


@pytest.mark.parametrize(
    ("settings", "expected_substring"),
    [
        ({"grid": make_grid(0, 5)}, "0"),
        ({"grid": make_grid(4, 5, lattice="LATTICE_HEX", wrap_y=True)}, "even"),
        ({"sigma": {"start": 0}}, "sigma"),
        ({"sigma": {"end": np.nan}}, "sigma"),
        ({"algorithm": "ALGORITHM_ONLINE", "learning_rate": {"start": 5}}, "rate"),
        ({"algorithm": 99}, "algorithm"),
        ({"epochs": 100_001}, "epochs"),
        ({"min_improvement": -1}, "improvement"),
        ({"feature_weights": {"lode": 2}}, "lode"),
        ({"feature_weights": {"load": 0}}, "load"),
        ({"scoring": {"false_alarm_rate": 1}}, "alarm"),
        ({"scoring": {"contamination": 0.5}}, "contamination"),
        ({"grid": make_grid(2, 2), "start_cells": make_rows(make_sensor_rows(3))}, "cells"),
    ],
)
def test_train_rejects_invalid_setting(server, settings, expected_substring):
    with assert_rpc_error("INVALID_ARGUMENT", expected_substring):
        train_model(server.stub, "pump", make_sensor_rows(20), FEATURES, **settings)


@pytest.mark.parametrize(
    ("table", "expected_substring"),
    [
        ({"features": FEATURES}, "row"),
        ({"features": FEATURES, "doubles": [1, 2, 3, 4]}, "4"),
        ({"features": FEATURES, "width": 2, "doubles": [1] * 6}, "width"),
        ({"features": FEATURES, "doubles": [1, 2, 3], "floats": [1, 2, 3]}, "floats"),
        ({"features": ["temp", "load", "temp"], "doubles": [1, 2, 3]}, "temp"),
        ({"features": FEATURES, "doubles": [1, np.nan, 3, 2, np.nan, 4]}, "load"),
        ({"features": FEATURES, "doubles": [1, 2, 3], "weights": [-1]}, "weight"),
        ({"features": FEATURES, "doubles": [1, 2, 3], "weights": [1, 1]}, "weight"),
        ({"features": FEATURES, "doubles": [1, 2, 3], "labels": ["a", "b"]}, "label"),
    ],
)
def test_train_rejects_malformed_table(server, table, expected_substring):
    with assert_rpc_error("INVALID_ARGUMENT", expected_substring):
        train_unary(server, table)


def test_train_rejects_cell_count_overflowing_32_bits(server):
    with assert_rpc_error("RESOURCE_EXHAUSTED", "4294967296", "--max-cells"):
        train_model(
            server.stub, "pump", make_sensor_rows(20), FEATURES, grid=make_grid(2**16, 2**16)
        )


def test_train_stream_rejects_chunk_width_mismatch(server):
    first_request = pb.TrainRequest(model="pump", rows=make_rows(make_sensor_rows(20), FEATURES))
    second_request = pb.TrainRequest(rows=make_rows(np.ones((6, 2))))
    with assert_rpc_error("INVALID_ARGUMENT", "2", "3"):
        list(server.stub.TrainStream(iter([first_request, second_request])))


def test_train_stream_rejects_empty_stream(server):
    with assert_rpc_error("INVALID_ARGUMENT"):
        list(server.stub.TrainStream(iter([])))


@pytest.mark.parametrize("call", [find_bmu, score_rows])
def test_width_mismatch_error_reports_both_widths(server, call):
    with assert_rpc_error("INVALID_ARGUMENT", "5", "3"):
        call(server, "pump", np.ones((6, 5)))


@pytest.mark.parametrize("call", [find_bmu, score_rows])
def test_missing_feature_error_names_feature(server, call):
    with assert_rpc_error("INVALID_ARGUMENT", "load"):
        call(server, "pump", MEAN, ["temp", "lode", "flow"])


@pytest.mark.parametrize(
    ("call", "option", "expected_code", "expected_substring"),
    [
        (find_bmu, {"k": 17}, "INVALID_ARGUMENT", "16"),
        (find_bmu, {"max_distance": -1}, "INVALID_ARGUMENT", "distance"),
        (find_bmu, {"classify": True}, "FAILED_PRECONDITION", "label"),
        (score_rows, {"false_alarm_rate": 0}, "INVALID_ARGUMENT", "alarm"),
        (score_rows, {"false_alarm_rate": np.nan}, "INVALID_ARGUMENT", "alarm"),
        (score_rows, {"explain": 65}, "INVALID_ARGUMENT", "64"),
        (score_rows, {"method": 99}, "INVALID_ARGUMENT", "method"),
        (score_rows, {"version": 7}, "NOT_FOUND", "7"),
    ],
)
def test_inference_rejects_invalid_option(server, call, option, expected_code, expected_substring):
    with assert_rpc_error(expected_code, expected_substring):
        call(server, "pump", MEAN, **option)


MODEL_CREATING_METHODS = {"Train", "TrainStream", "ImportModel"}


@pytest.mark.parametrize(
    "method",
    [
        method
        for method in pb.SERVICE.methods
        if method.name not in MODEL_CREATING_METHODS
        and {"model", "job"} & {*method.input_type.fields_by_name}
    ],
    ids=lambda method: method.name,
)
def test_not_found_error_names_unknown_model_or_job(server, method):
    fields = {"model": "pomp", "job": "pomp", "rows": make_rows(MEAN)}
    request_type = getattr(pb, method.input_type.name)
    request = request_type(
        **{name: fields[name] for name in fields.keys() & method.input_type.fields_by_name.keys()}
    )
    call = getattr(server.stub, method.name)
    with assert_rpc_error("NOT_FOUND", "pomp"):
        response = call(iter([request]) if method.client_streaming else request)
        list(response if method.server_streaming else [])


def test_score_rejects_unparsable_request(server):
    with assert_rpc_error("INVALID_ARGUMENT", "ScoreRequest"):
        server.channel.unary_unary("/som.v1.SomService/Score")(b"\xff" * 16)


def test_import_rejects_corrupt_model_file(server):
    exported = server.stub.ExportModel(pb.ExportModelRequest(model="pump"))
    data = bytearray(b"".join(chunk.data for chunk in exported))
    data[len(data) // 2] ^= 1
    with assert_rpc_error("INVALID_ARGUMENT", "checksum"):
        server.stub.ImportModel(iter([pb.ImportModelRequest(model="pump", data=bytes(data))]))

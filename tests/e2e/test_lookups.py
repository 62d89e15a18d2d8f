"""Tests FindBmu and Score: unary and streaming calls, column matching, and per-row errors."""

import numpy as np
import pytest

from harness import make_rows, pb, train_model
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

INVALID_ROWS_BY_INDEX = {1: [np.nan] * 3, 3: [20, np.inf, -3]}


@pytest.fixture(scope="module")
def server(shared_server):
    train_model(shared_server.stub, "pump", make_sensor_rows(1000), FEATURES, grid=make_grid(8, 6))
    train_model(
        shared_server.stub, "valve", make_sensor_rows(200, seed=1), FEATURES, grid=make_grid(3, 3)
    )
    return shared_server


def insert_invalid_rows(table):
    mixed_rows = table.tolist()
    for index, row in INVALID_ROWS_BY_INDEX.items():
        mixed_rows.insert(index, row)
    return mixed_rows


def select_valid_entries(row_results):
    return np.delete(row_results, list(INVALID_ROWS_BY_INDEX)).tolist()


def test_single_row_result_matches_batch_result(server):
    table = make_sensor_rows(40, seed=2)
    batch_response = score_rows(server, "pump", table)
    single_row_responses = [score_rows(server, "pump", row) for row in table]
    assert [response.cells[0] for response in single_row_responses] == batch_response.cells
    assert [response.scores[0] for response in single_row_responses] == batch_response.scores


def test_float_and_double_rows_give_equal_results(server):
    table = make_sensor_rows(40, seed=2).astype(np.float32)
    assert score_rows(server, "pump", table) == score_rows(server, "pump", table.astype(np.float64))


def test_named_columns_ignore_order_case_and_extra_columns(server):
    table = make_sensor_rows(40, seed=2)
    reordered_table = np.column_stack([table[:, 2], np.arange(40), table[:, 0], table[:, 1]])
    column_names = ["FLOW", "id", "Temp", "load"]
    expected = score_rows(server, "pump", table)
    assert score_rows(server, "pump", reordered_table, column_names) == expected


def test_top_k_cells_are_sorted_by_distance(server):
    response = find_bmu(server, "pump", MEAN, k=48)
    assert sorted(response.cells) == list(range(48))
    assert response.distances == sorted(response.distances)
    assert response.cells[0] == find_bmu(server, "pump", MEAN).cells[0]


def test_row_beyond_max_distance_has_no_cell_and_no_error(server):
    response = find_bmu(server, "pump", [MEAN, OUTLIER_ROW], max_distance=5)
    assert response.cells[0] >= 0
    assert response.cells[1] == -1
    assert response.distances[1] > 5
    assert not response.errors


@pytest.mark.parametrize("call", [find_bmu, score_rows])
def test_invalid_row_does_not_affect_other_rows(server, call):
    table = make_sensor_rows(4, seed=2)
    valid_response = call(server, "pump", table)
    mixed_response = call(server, "pump", insert_invalid_rows(table))
    assert [error.row for error in mixed_response.errors] == list(INVALID_ROWS_BY_INDEX)
    assert "load" in mixed_response.errors[1].message
    assert select_valid_entries(mixed_response.cells) == valid_response.cells
    assert select_valid_entries(mixed_response.distances) == valid_response.distances
    for row_index in INVALID_ROWS_BY_INDEX:
        assert mixed_response.cells[row_index] == -1
        assert np.isnan(mixed_response.distances[row_index])


def test_invalid_row_is_flagged_as_anomaly(server):
    response = score_rows(server, "pump", insert_invalid_rows(make_sensor_rows(4)))
    for row_index in INVALID_ROWS_BY_INDEX:
        assert response.is_anomaly[row_index]
        assert np.isnan([response.scores[row_index], response.p_values[row_index]]).all()


@pytest.mark.parametrize("value", [1.8e19, -1.8e19, 1e300, np.finfo(float).max])
def test_extreme_value_is_flagged_without_nan_results(server, value):
    response = score_rows(server, "pump", [20, value, -3])
    assert response.is_anomaly == [True]
    assert not np.isnan([*response.scores, *response.p_values, *response.distances]).any()


def test_row_with_missing_value_is_scored(server):
    response = score_rows(server, "pump", [[20, np.nan, -3], [80, np.nan, -3]])
    assert not response.errors
    assert response.is_anomaly == [False, True]


@pytest.mark.parametrize(
    ("method", "request_type"), [("FindBmu", pb.FindBmuRequest), ("Score", pb.ScoreRequest)]
)
def test_stream_responses_match_unary_responses(server, method, request_type):
    requests = [
        request_type(model=model, rows=make_rows(make_sensor_rows(row_count, seed=row_count)))
        for model, row_count in [("pump", 1), ("valve", 700), ("pump", 3)]
    ]
    stream_responses = getattr(server.stub, f"{method}Stream")(iter(requests))
    assert list(stream_responses) == [getattr(server.stub, method)(request) for request in requests]


def test_stream_inherits_model_columns_and_options_from_previous_message(server):
    table = make_sensor_rows(10, seed=2)
    first_request = pb.ScoreRequest(
        model="pump", false_alarm_rate=0.5, rows=make_rows(table[:, ::-1], FEATURES[::-1])
    )
    second_request = pb.ScoreRequest(rows={"doubles": first_request.rows.doubles})
    expected = score_rows(server, "pump", table, false_alarm_rate=0.5)
    responses = server.stub.ScoreStream(iter([first_request, second_request]))
    assert list(responses) == [expected, expected]


def test_stream_continues_after_invalid_row(server):
    requests = [
        pb.ScoreRequest(model="pump", rows=make_rows(row))
        for row in (INVALID_ROWS_BY_INDEX[3], MEAN)
    ]
    assert [len(response.errors) for response in server.stub.ScoreStream(iter(requests))] == [1, 0]


def test_stream_fails_at_invalid_message_after_earlier_responses(server):
    requests = [pb.ScoreRequest(model=model, rows=make_rows(MEAN)) for model in ("pump", "pump2")]
    responses = server.stub.ScoreStream(iter(requests))
    assert next(responses).is_anomaly == [False]
    with assert_rpc_error("NOT_FOUND", "pump2"):
        next(responses)

"""An invalid row in a list of dicts fails alone."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import somd

RNG = np.random.default_rng(0)
TRAINING_ROWS = {
    "a": RNG.normal(size=500),
    "b": RNG.normal(size=500),
    "kind": RNG.choice(["x", "y", None], 500),
}
ROW = {"a": 0.5, "b": -1, "kind": "x"}
ABSENT_KEY_ERROR = 'column "b": the row has no such key; use None for a missing value'


@pytest.fixture(scope="module")
def model(client):
    return client.train("records", TRAINING_ROWS)


def remove_key(key):
    return {name: value for name, value in ROW.items() if name != key}


@pytest.mark.parametrize(
    ("invalid_row", "column"),
    [
        (remove_key("b"), "b"),
        (remove_key("kind"), "kind"),
        ({}, "a"),
        (ROW | {"b": "-"}, "b"),
        (ROW | {"b": [1]}, "b"),
        (ROW | {"kind": {"x": 1}}, "kind"),
    ],
)
def test_invalid_row_fails_alone_and_names_column(model, invalid_row, column):
    rows = [ROW, invalid_row, ROW | {"b": None}]
    scores = model.score(rows)
    expected = [model.score(ROW).score[0], np.nan, model.score(ROW | {"b": np.nan}).score[0]]
    assert_array_equal(scores.score, expected)
    assert list(scores.error != "") == [False, True, False]
    assert f'"{column}"' in scores.error[1]
    assert scores.is_anomaly[1]
    assert_array_equal(model.bmu(rows).error, scores.error)
    assert model.score([invalid_row]).error[0] == scores.error[1]


def test_server_counts_failed_rows(start_server):
    server = start_server("--http", "127.0.0.1:0")
    with somd.Client(server.address) as client:
        client.train("m", TRAINING_ROWS)
        client.model("m").score([ROW, remove_key("b"), ROW | {"b": "-"}])
    metrics = server.send_http_request("GET", "/metrics").body.decode()
    assert 'somd_failed_rows_total{model="m"} 2' in metrics.splitlines()


def test_uploads_report_absent_key_with_row_index(client):
    model = client.train("uploads", TRAINING_ROWS)
    batches = [[ROW] * 200, [ROW, remove_key("b"), remove_key("a")]]
    expected_error = f"row 201: {ABSENT_KEY_ERROR}"
    for result in (model.evaluate(iter(batches)), client.learn("uploads", iter(batches))):
        assert (result.failed_rows, result.first_error) == (2, expected_error)
    with pytest.warns(somd.SomWarning) as warning_records:
        model.recalibrate(iter(batches))
    assert any(expected_error in str(record.message) for record in warning_records)


def test_earlier_server_error_is_not_replaced(model):
    result = model.evaluate([ROW, ROW | {"a": np.inf}, remove_key("b")])
    assert result.first_error.startswith("row 1: ")
    assert '"a"' in result.first_error


def test_key_of_removed_feature_is_not_required(client):
    served = client.model("shrinking")
    client.train("shrinking", TRAINING_ROWS)
    assert served.score([remove_key("b")]).error[0] == ABSENT_KEY_ERROR
    columns = {name: TRAINING_ROWS[name] for name in ("a", "kind")}
    client.train("shrinking", columns, allow_new_features=True)
    assert served.score([remove_key("b")]).error[0] == ""


def test_absent_key_is_missing_value_in_training(client):
    rows = [{"a": a, "b": b} for a, b in RNG.normal(size=(100, 2))]
    assert client.train("sparse", [*rows, {"a": 0.0}]).info().rows == 101

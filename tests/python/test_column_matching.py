"""The rule that matches a name to a column, and the client's uses of it."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import somd
from harness import ROOT
from somd._column_matching import ColumnIndex
from somd._table import read_table

CASES = json.loads((ROOT / "tests/testdata/column_matching.json").read_text())
VALUES = np.random.default_rng(0).normal(size=(60, 3))
FRAME = pd.DataFrame(VALUES, columns=["a", "b", "=c"])
RENAMED_FRAME = FRAME.set_axis([" A\t", "b\u00a0", "'=C"], axis=1).iloc[:, ::-1]


@pytest.fixture(params=CASES, ids=lambda case: case["case"])
def case(request):
    return request.param


def make_index_frame(column_names):
    """Returns one row in which each value is its column's index."""
    return pd.DataFrame([range(len(column_names))], columns=column_names)


def test_column_index_returns_expected_matches(case):
    assert ColumnIndex(case["columns"]).find_matches(case["name"]) == case["matches"]


def test_read_table_selects_columns_matching_feature(case):
    frame, features = make_index_frame(case["columns"]), [case["name"]]
    if not case["matches"]:
        with pytest.raises(somd.InvalidArgumentError, match="no column that matches a feature"):
            read_table(frame, features)
    elif case["columns"].count(case["name"]) > 1:
        with pytest.raises(somd.InvalidArgumentError, match=r"appears \d+ times"):
            read_table(frame, features)
    else:
        assert read_table(frame, features).values.tolist() == [case["matches"]]


@pytest.mark.parametrize("parameter_name", ["labels", "weights"])
def test_labels_and_weights_require_exactly_one_match(case, parameter_name):
    frame, options = make_index_frame(case["columns"]), {parameter_name: case["name"]}
    if len(case["matches"]) == 1:
        table = read_table(frame, **options)
        assert [int(value) for value in getattr(table, parameter_name)] == case["matches"]
        assert case["matches"][0] not in table.values
    else:
        expected_error = "is ambiguous" if case["matches"] else "not found"
        with pytest.raises(somd.InvalidArgumentError, match=expected_error):
            read_table(frame, **options)


def test_align_columns_reorders_and_renames_matching_columns():
    table = read_table(RENAMED_FRAME).align_columns(list(FRAME))
    assert table.column_names == list(FRAME)
    assert_array_equal(table.values, VALUES)


@pytest.mark.parametrize("names", [["a", "b"], ["a", "b", "d"], ["a", "A", "b"]])
def test_align_columns_is_no_op_without_one_to_one_match(names):
    table = read_table(FRAME)
    assert table.align_columns(names) is table


def test_server_matches_data_frame_columns_by_normalized_name(client):
    frame = FRAME.assign(kind=["x", "y"] * 30, weight=[1, 2, 3] * 20)
    renamed_frame = RENAMED_FRAME.assign(**{"KIND ": frame.kind, "'Weight": frame.weight})
    options = {"labels": "kind", "weights": "weight"}
    model = client.train("matching", frame, grid=(4, 3), **options)
    pd.testing.assert_frame_equal(model.score(renamed_frame), model.score(frame))
    assert model.evaluate(renamed_frame, **options) == model.evaluate(frame, **options)

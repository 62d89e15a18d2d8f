"""Conversion of each supported input type, and the errors for invalid input."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import somd

VALUES = np.random.default_rng(0).integers(0, 90, size=(60, 3)).astype(float)
FRAME = pd.DataFrame(VALUES, columns=["a", "b", "c"])


class ThirdPartyTable:
    """Mimics an Arrow or Polars table: it has named columns and also converts to an array."""

    columns = ("c", "b", "a")

    def __getitem__(self, name):
        return FRAME[name].tolist()

    def __array__(self, dtype=None, copy=None):
        return VALUES[:, ::-1]


@pytest.fixture(scope="module")
def named_model(client):
    return client.train("named", FRAME, grid=(4, 3))


@pytest.fixture(scope="module")
def unnamed_model(client):
    return client.train("unnamed", VALUES, grid=(4, 3))


EQUIVALENT_INPUTS = {
    "float32": VALUES.astype(np.float32),
    "float16": VALUES.astype(np.float16),
    "int8": VALUES.astype(np.int8),
    "uint64": VALUES.astype(np.uint64),
    "big-endian": VALUES.astype(">f8"),
    "Fortran order": np.asfortranarray(VALUES),
    "strided": np.repeat(VALUES, 2, axis=1)[:, ::2],
    "negative strides": VALUES[::-1].copy()[::-1],
    "objects": VALUES.astype(object),
    "lists": VALUES.tolist(),
    "structured": FRAME[["c", "a", "b"]].to_records(index=False),
    "dict of columns": FRAME[["c", "a", "b"]].to_dict("list"),
    "list of dicts": FRAME[["c", "a", "b"]].assign(note="text").to_dict("records"),
    "third-party table": ThirdPartyTable(),
    "reordered": FRAME[["c", "a", "b"]],
    "upper case": FRAME[["c", "a", "b"]].rename(columns=str.upper),
    "extra columns": FRAME.assign(A="text", when=pd.Timestamp(0), count=1),
    "duplicate extra columns": pd.concat([FRAME, *[FRAME.a.rename("z")] * 2], axis=1),
    "mixed": FRAME.astype({"a": "int16", "b": "float32"}),
    "nullable": FRAME.astype({"a": "Int64", "b": "Float32", "c": "UInt8"}),
    "sparse": FRAME.astype(pd.SparseDtype(float, 0)),
    "decimals": FRAME.map(Decimal),
    "numbers as text": FRAME.astype({"b": str}),
    "numbers as categories": FRAME.astype({"b": "category"}),
    "default column numbers": pd.DataFrame(VALUES),
}


@pytest.mark.parametrize("rows", EQUIVALENT_INPUTS.values(), ids=EQUIVALENT_INPUTS)
def test_equivalent_inputs_have_equal_scores(named_model, rows):
    assert_array_equal(named_model.score(rows).score, named_model.score(VALUES).score)


@pytest.mark.parametrize(
    "rows",
    [
        [1, None, 3],
        {"c": 3, "b": None, "a": 1},
        pd.Series({"c": 3, "b": pd.NA, "a": 1, "note": "text"}),
        pd.DataFrame({"a": [1], "b": pd.array([None], "Int64"), "c": [3]}),
        pd.DataFrame({"a": pd.array([True], "boolean"), "b": [pd.NA], "c": [3]}),
        np.ma.array([[1, 2, 3]], mask=[[False, True, False]]),
    ],
)
def test_missing_value_representations_score_as_nan(named_model, rows):
    assert_array_equal(named_model.score(rows).score, named_model.score([1, np.nan, 3]).score)


@pytest.mark.parametrize(
    ("rows", "expected_error"),
    [
        (FRAME[["a", "b"]], '"c"'),
        (FRAME.add_prefix("z"), 'no column that matches a feature, such as "a"'),
        (FRAME[["a", "b", "c", "a"]], 'column "a" appears 2 times'),
        (pd.DataFrame(VALUES)[[2, 0, 1]], "no column that matches a feature"),
        ({"a": [1, 2], "b": ["x", [1]], "c": [1, 2]}, 'column "b": expected numbers or text'),
        ({"a": [1, 2], "b": ["x"], "c": [1, 2]}, 'column "b" has shape'),
        (FRAME.assign(b=pd.Timestamp(0)), 'column "b": expected numbers, got datetime64'),
        (FRAME.assign(b=pd.Timestamp(0, tz="UTC")), 'column "b": expected numbers'),
        (FRAME.assign(b=1j), 'column "b": expected numbers, got complex'),
        ({"a": [1, 2], "b": [1], "c": [1, 2]}, 'column "b" has shape'),
        (VALUES.astype(str), "expected numbers, got text"),
        (VALUES[:, :2], "width 2"),
        (VALUES[None], r"got \(1, 60, 3\)"),
        ([[1, 2, 3], [1, 2]], "rows: "),
        ([], r"got \(0,\)"),
    ],
)
def test_score_rejects_invalid_rows(named_model, rows, expected_error):
    with pytest.raises(somd.InvalidArgumentError, match=expected_error):
        named_model.score(rows)


def test_result_preserves_data_frame_index(named_model):
    index = pd.MultiIndex.from_arrays([np.arange(60) // 7, ["same"] * 60], names=["day", "site"])
    for method in (named_model.score, named_model.bmu):
        result = method(FRAME.set_axis(index))
        pd.testing.assert_index_equal(result.index, index)
        assert result.attrs["version"] == named_model.version
        assert list(method(FRAME[:0])) == list(result)


def test_integer_column_keys_match_default_feature_names(client, unnamed_model):
    expected = unnamed_model.score(VALUES).score
    shuffled = pd.DataFrame(VALUES)[[2, 0, 1]]
    assert_array_equal(unnamed_model.score(shuffled).score, expected)
    model = client.train("shuffled", shuffled)
    assert_array_equal(model.score(pd.DataFrame(VALUES)).score, model.score(shuffled).score)


def test_unnamed_model_matches_data_frame_by_position(unnamed_model):
    assert_array_equal(unnamed_model.score(FRAME).score, unnamed_model.score(VALUES).score)


def test_unversioned_model_refreshes_changed_features(client):
    served = client.model("changing")
    for columns in (["f0", "f1", "f2"], ["c", "b", "a"], ["a", "b"], ["a", "b", "c"]):
        rows = FRAME[columns] if "a" in columns else FRAME.set_axis(columns, axis=1)
        model = client.train("changing", rows, allow_new_features=True)
        assert_array_equal(served.score(FRAME).score, model.score(rows).score)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (pd.Series(pd.Categorical(["b", None, "a"] * 20)), ("a", "b")),
        (pd.Series([1, None, 2] * 20), ("1", "2")),
        (pd.Series([1, None, 2] * 20, dtype="Int64"), ("1", "2")),
        (np.array(["é", "", "a"] * 20), ("a", "é")),
        ([0.5, None, 2] * 20, ("0.5", "2")),
    ],
)
def test_labels_become_strings_and_exclude_missing_values(client, labels, expected):
    assert client.train("labeled", FRAME, labels=labels).info().labels == expected


def test_batched_training_matches_single_table(client):
    rows = pd.DataFrame(np.random.default_rng(1).normal(size=(50_000, 3)), columns=list("abc"))
    rows = rows.assign(weight=1 + rows.index % 3, kind=np.where(rows.a > 0, "high", "low"))
    options = {"labels": "kind", "weights": "weight", "grid": (3, 3), "epochs": 2}
    single_table_cells = client.train("single_table", rows, **options).cells()
    batches = iter([rows[:0], rows[:30_000], rows[30_000:].iloc[:, ::-1]])
    batched_cells = client.train("batched", batches, **options).cells()
    assert_array_equal(batched_cells.values, single_table_cells.values)
    assert single_table_cells.hits.sum() == rows.weight.sum()
    votes = (
        rows.groupby([client.model("single_table").bmu(rows).cell, "kind"]).weight.sum().unstack()
    )
    assert list(batched_cells.label) == list(single_table_cells.label) == list(votes.idxmax(axis=1))


@pytest.mark.parametrize(
    ("rows", "options", "expected_error"),
    [
        (FRAME.assign(note=1j), {}, 'column "note": expected numbers'),
        (FRAME.assign(note="text"), {"numeric": ["note"]}, '"note"'),
        (FRAME, {"categorical": ["kind"]}, '"kind"'),
        (FRAME[["a", "a"]], {}, 'column "a" appears 2 times'),
        (VALUES[:, 0], {}, "must be 2-D"),
        (FRAME.a, {}, "must be 2-D"),
        (VALUES[:0], {}, "no row"),
        (VALUES, {"features": ["a", "b"]}, "sequence of 3 column names"),
        (VALUES, {"labels": "kind"}, "requires rows with column names"),
        (FRAME, {"labels": "kind"}, 'column "kind" not found'),
        (FRAME, {"weights": [1, 2]}, r"weights must have shape \(60,\), got \(2,\)"),
        (FRAME, {"labels": FRAME.a[::-1]}, r"labels\.index differs from rows\.index"),
    ],
)
def test_train_rejects_invalid_or_ambiguous_input(client, rows, options, expected_error):
    with pytest.raises(somd.InvalidArgumentError, match=expected_error):
        client.train("invalid", rows, **options)


def test_iterator_exception_creates_no_job(client):
    def generate_batches():
        yield VALUES
        raise OSError("simulated read error")

    with pytest.raises(OSError, match="simulated read error"):
        client.train("aborted", generate_batches())
    client.train("after", VALUES)
    assert "aborted" not in [job.model for job in client.jobs()]

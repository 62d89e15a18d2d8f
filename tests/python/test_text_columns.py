"""Text columns: their encoding on the wire, and categorical features through a server."""

import datetime
import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import somd
from harness import pb
from somd._proto import make_message
from somd._table import read_table


def make_orders(row_count, seed):
    rng = np.random.default_rng(seed)
    country = rng.choice(["DE", "FR", "JP"], row_count)
    return pd.DataFrame(
        {
            "amount": rng.normal(100 + 50 * (country == "JP"), 5),
            "country": country,
            "status": rng.choice([200, 404], row_count),
            "is_gift": rng.random(row_count) < 0.5,
        }
    )


ORDERS = make_orders(3000, seed=0)
NEW_ORDERS = make_orders(200, seed=1)
ORDER = {"amount": 100.0, "country": "DE", "status": 200, "is_gift": False}
OPTIONS = {"categorical": ["status"], "grid": (6, 6)}


@pytest.fixture(scope="module")
def model(client):
    return client.train("orders", ORDERS, **OPTIONS)


def encode_chunks(rows):
    """Returns the Rows messages of `rows`, parsed with the generated message class."""
    table, messages = read_table(rows), []
    for chunk in table.split_into_chunks():
        message = make_message("Rows")
        table.write_chunk(chunk, message)
        messages.append(pb.Rows.FromString(message.SerializeToString()))
    return messages


def get_feature_types(model):
    return {feature.name: feature.type for feature in model.info().feature_infos}


@pytest.mark.parametrize(("distinct_count", "prefix"), [(3, ""), (200, ""), (50_000, "x" * 200)])
def test_each_chunk_has_only_the_values_that_it_uses(distinct_count, prefix):
    texts = [f"{prefix}{index * distinct_count // 200_000}" for index in range(200_000)]
    decoded_texts = []
    for message in encode_chunks({"text": texts}):
        [column] = message.text_columns
        assert set(column.indices) == set(range(len(column.values)))
        assert message.ByteSize() < 1.1 * 2**20
        decoded_texts += [column.values[index] for index in column.indices]
    assert decoded_texts == texts


def test_text_does_not_widen_float32_and_numbers_have_no_text_columns():
    [message] = encode_chunks({"a": np.float32([1, 2]), "b": ["x", "y"]})
    assert_array_equal(message.floats, [1, np.nan, 2, np.nan])
    [message] = encode_chunks(ORDERS.drop(columns="country"))
    assert not message.text_columns


def test_mixed_column_keeps_numbers_and_text_apart():
    values = ["a", 1.5, None, np.nan, pd.NA, True, b"\xff", "\udc80", "a\0b", "é" * 999]
    [message] = encode_chunks({"mixed": values})
    [column] = message.text_columns
    expected_texts = ["a", "", "", "", "", "", r"\xff", r"\udc80", "a\0b", "é" * 256]
    assert [column.values[index] for index in column.indices] == expected_texts
    assert_array_equal(message.doubles, [np.nan, 1.5, *[np.nan] * 3, 1, *[np.nan] * 4])


def test_info_lists_types_transforms_and_categories(client, model):
    info = model.info()
    assert info.feature_infos == (
        somd.FeatureInfo("amount", "numeric", "none"),
        somd.FeatureInfo("country", "categorical", categories=("DE", "FR", "JP")),
        somd.FeatureInfo("status", "categorical", categories=("200", "404")),
        somd.FeatureInfo("is_gift", "numeric", "none"),
    )
    assert info.settings["method"] == "local"
    retrained = client.train("retrained", ORDERS, **info.settings)
    pd.testing.assert_frame_equal(retrained.score(NEW_ORDERS), model.score(NEW_ORDERS))


def test_transforms_override_the_automatic_choice(client):
    rng = np.random.default_rng(0)
    rows = {"bytes": rng.lognormal(8, 2, 2000), "load": rng.normal(50, 5, 2000)}
    for transforms, expected in [
        (None, ["log", "none"]),
        ({"bytes": "none", "load": "log"}, ["none", "log"]),
    ]:
        info = client.train("transformed", rows, transforms=transforms).info()
        assert [feature.transform for feature in info.feature_infos] == expected
    assert info.settings["transforms"] == {"load": "log"}


def test_numeric_setting_parses_text(client):
    model = client.train("parsed", ORDERS.astype({"amount": str}), numeric="amount")
    assert get_feature_types(model)["amount"] == "numeric"


def test_categorical_dtype_makes_numbers_categories(client, model):
    from_dtype = client.train("dtype", ORDERS.astype({"status": "category"}), grid=(6, 6))
    assert from_dtype.info().feature_infos == model.info().feature_infos


EQUIVALENT_INPUTS = {
    "object": NEW_ORDERS.astype(object),
    "string": NEW_ORDERS.astype({"country": "string", "status": "string"}),
    "categorical": NEW_ORDERS.astype("category"),
    "unused categories": NEW_ORDERS.astype(
        {"country": pd.CategoricalDtype(["JP", "X", "FR", "DE"])}
    ),
    "float codes": NEW_ORDERS.astype({"status": float}),
    "bytes": NEW_ORDERS.assign(country=NEW_ORDERS.country.str.encode("utf-8")),
    "reordered": NEW_ORDERS.iloc[:, ::-1],
    "structured": NEW_ORDERS.to_records(index=False, column_dtypes={"country": "U2"}),
    "dict of columns": NEW_ORDERS.to_dict("list"),
    "list of dicts": NEW_ORDERS.to_dict("records"),
}


@pytest.mark.parametrize("rows", EQUIVALENT_INPUTS.values(), ids=EQUIVALENT_INPUTS)
def test_equivalent_inputs_have_equal_results(model, rows):
    assert_array_equal(model.score(rows).score, model.score(NEW_ORDERS).score)
    assert_array_equal(model.bmu(rows).cell, model.bmu(NEW_ORDERS).cell)
    assert model.evaluate(rows) == model.evaluate(NEW_ORDERS)


def test_single_rows_and_empty_frames_accept_text(model):
    expected = model.score(NEW_ORDERS)
    assert model.score(NEW_ORDERS.iloc[0]).score.item() == expected.score[0]
    assert model.score(NEW_ORDERS.iloc[0].to_dict()).score.item() == expected.score[0]
    assert list(model.score(NEW_ORDERS[:0])) == list(expected)


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_missing_text_representations_have_equal_scores(model, dtype):
    rows = pd.DataFrame([ORDER] * 3).assign(country=pd.Series(["", None, pd.NA], dtype=dtype))
    expected = model.score(ORDER | {"country": np.nan}).score.item()
    assert list(model.score(rows).score) == [expected] * 3


def test_scores_are_equal_across_chunks(model):
    rows = pd.concat([NEW_ORDERS] * 300).sort_values("country")
    assert_array_equal(model.score(rows).score, model.score(NEW_ORDERS).score[rows.index])


def test_batches_with_reordered_columns_match_single_table(client, model):
    batches = iter([ORDERS[:1000].to_dict("records"), ORDERS[1000:].iloc[:, ::-1]])
    batched = client.train("batched", batches, **OPTIONS)
    pd.testing.assert_frame_equal(batched.cells().to_frame(), model.cells().to_frame())


def test_identifiers_are_excluded_with_warning(client):
    rows = ORDERS.assign(order_id=[f"order-{index}" for index in ORDERS.index])
    with pytest.warns(somd.SomWarning, match="order_id"):
        assert client.train("identified", rows).info().features == tuple(ORDERS)


@pytest.mark.parametrize(
    "value",
    [
        pd.Timestamp(0),
        pd.Timestamp(0, tz="UTC"),
        datetime.date(2024, 1, 31),
        datetime.time(12),
        "2024-01-31",
        "2024-01-31T12:00:00.5+01:00",
        "1/31/2024 9:05 PM",
        "12:00:00",
    ],
    ids=repr,
)
def test_dates_and_times_are_excluded_with_warning(value):
    for rows in (pd.DataFrame({"when": [None, value], "a": 1}), [{"when": value, "a": 1}]):
        with pytest.warns(somd.SomWarning, match='"when", which contains dates or times'):
            assert read_table(rows).column_names == ["a"]


def test_addresses_versions_and_categorical_dates_are_kept(client):
    rows = ORDERS.assign(address="10.0.0.1", release="1.2.3", day="2024-01-31")
    assert client.train("kept", rows, categorical=["day"]).info().features == tuple(rows)


def test_explanation_names_new_category(model):
    scores = model.score([ORDER, ORDER | {"country": "KP"}], explain=1)
    assert list(scores.is_anomaly) == [False, True]
    [difference] = scores.explanation[1].features
    assert (difference.feature, difference.seen) == ("country", "KP")
    assert difference.expected in ("DE", "FR")
    assert scores.to_frame().seen_1[1] == "KP"


def test_cells_match_cli(shared_server, model):
    cells = model.cells()
    assert list(cells.categories) == ["country", "status"]
    assert np.isnan(cells.values[:, 1:3]).all()
    text = io.StringIO(shared_server.run_cli("cells", "orders").stdout)
    expected = pd.read_csv(text, dtype={"status": str}, float_precision="round_trip")
    pd.testing.assert_frame_equal(
        cells.to_frame()[list(ORDERS)].reset_index(drop=True), expected[list(ORDERS)]
    )


def test_cells_join_categories_of_all_responses(client):
    model = client.train("large", ORDERS, grid=(250, 200), epochs=0, start="sampled_rows")
    cells = model.cells().to_frame()
    assert_array_equal(cells.country == "JP", cells.amount > 125)


def test_clusters_name_categories(client):
    model = client.train("clustered", ORDERS[["amount", "country"]], grid=(6, 6))
    seen_countries = {
        difference.seen
        for cluster in model.clusters(3).clusters
        for difference in cluster.features
        if difference.feature == "country"
    }
    assert seen_countries == {"DE", "FR"}  # The most frequent category, JP, is omitted.


def test_drift_names_category(client):
    client.train("drifting", ORDERS, **OPTIONS).score(ORDERS.assign(status=404))
    drift = client.drift("drifting")
    assert (drift.verdict, drift.features[0].feature) == ("drifted", "status")
    assert drift.features[0].category in ("200", "404")


def test_learn_and_recalibrate_accept_text(client):
    model = client.train("updated", ORDERS, **OPTIONS)
    report = client.learn("updated", NEW_ORDERS, accept_flagged=True)
    assert (report.learned_rows, report.failed_rows) == (len(NEW_ORDERS), 0)
    rows = make_orders(2000, seed=2)
    recalibrated = model.recalibrate(rows, false_alarm_rate=0.2)
    assert recalibrated.score(rows).is_anomaly.mean() == pytest.approx(0.2, abs=0.03)

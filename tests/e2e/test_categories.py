"""Tests a table of numbers and categories through each gRPC method."""

import math

import numpy as np
import pytest

from harness import get_cells, make_rows, pb, train_model
from support import (
    COUNTRIES,
    EVENT_FEATURES,
    FEATURES,
    NORMAL_EVENT,
    assert_rpc_error,
    make_event_rows,
    make_events,
    make_grid,
    make_sensor_rows,
    score_events,
    train_event_model,
)

NEW_COUNTRY_EVENT = NORMAL_EVENT | {"country": "KP"}


@pytest.fixture
def server(server):
    train_event_model(server)
    return server


def get_model(server, name="events"):
    return server.stub.GetModel(pb.GetModelRequest(model=name))


def measure_alarm_rate(server, events):
    return np.mean(score_events(server, events, uncounted=True).is_anomaly)


def export_model(server, name):
    chunks = server.stub.ExportModel(pb.ExportModelRequest(model=name))
    return b"".join(chunk.data for chunk in chunks)


def import_model(server, name, data):
    return server.stub.ImportModel(iter([pb.ImportModelRequest(model=name, data=data)]))


def test_model_info_lists_types_transforms_and_vocabularies(server):
    model = get_model(server)
    assert model.features == EVENT_FEATURES
    assert [(info.type, info.transform, info.categories) for info in model.feature_infos] == [
        (pb.FEATURE_TYPE_NUMERIC, pb.TRANSFORM_NONE, []),
        (pb.FEATURE_TYPE_CATEGORICAL, pb.TRANSFORM_NONE, COUNTRIES),
        (pb.FEATURE_TYPE_NUMERIC, pb.TRANSFORM_LOG, []),
        (pb.FEATURE_TYPE_CATEGORICAL, pb.TRANSFORM_NONE, ["200", "404"]),
    ]


def test_new_name_uses_local_method_and_existing_name_keeps_its_method(server):
    def train_and_get_method(**settings):
        train_model(server.stub, "pump", make_sensor_rows(200), FEATURES, **settings)
        return get_model(server, "pump").settings.scoring.method

    assert train_and_get_method() == pb.SCORE_METHOD_LOCAL
    assert train_and_get_method(scoring={"method": "SCORE_METHOD_COMBINED"}) == (
        pb.SCORE_METHOD_COMBINED
    )
    assert train_and_get_method() == pb.SCORE_METHOD_COMBINED


def test_retraining_keeps_column_types(server):
    train_event_model(server, categorical_columns=[])
    model = get_model(server)
    assert (model.version, model.feature_infos[3].categories) == (2, ["200", "404"])


def test_unseen_category_is_flagged_and_explained(server):
    assert measure_alarm_rate(server, make_events(5000, seed=1)) < 0.02
    response = score_events(server, [NORMAL_EVENT, NEW_COUNTRY_EVENT], explain=1)
    assert response.is_anomaly == [False, True]
    [difference] = response.explanations[1].features
    assert (difference.feature, difference.seen_category) == ("country", "KP")
    assert difference.expected_category in COUNTRIES
    assert math.isnan(difference.seen)


def test_numeric_difference_has_original_units_and_no_category(server):
    response = score_events(server, [NORMAL_EVENT | {"bytes": 1e12}], explain=1)
    [difference] = response.explanations[0].features
    assert (difference.feature, difference.seen) == ("bytes", pytest.approx(1e12, rel=1e-4))
    assert not difference.HasField("seen_category")


def test_numbers_may_be_sent_as_text_and_invalid_text_fails_its_row(server):
    as_text = {name: str(value) for name, value in NORMAL_EVENT.items()}
    response = score_events(server, [NORMAL_EVENT, as_text, NORMAL_EVENT | {"latency": "-"}])
    assert response.scores[0] == response.scores[1]
    [error] = response.errors
    assert (error.row, error.message) == (2, 'column "latency": the value is not a number')


def test_large_message_gives_same_results_as_its_parts(server):
    events = make_events(40_000, seed=1)
    assert score_events(server, events).scores[-50:] == score_events(server, events[-50:]).scores


def test_empty_request_returns_no_rows(server):
    assert not server.stub.Score(pb.ScoreRequest(model="events")).scores


def test_cells_have_one_value_per_feature_and_the_categories_of_their_rows(server):
    [cells] = server.stub.GetCells(pb.GetCellsRequest(model="events"))
    values = get_cells(server.stub, "events")
    assert values.shape == (len(cells.hits), len(EVENT_FEATURES))
    assert (np.isnan(values) == [False, True, False, True]).all()
    countries, statuses = cells.text_columns
    assert (countries.column, statuses.column) == (1, 3)

    events = make_events(500, seed=1)
    bmus = server.stub.FindBmu(pb.FindBmuRequest(model="events", rows=make_event_rows(events)))
    assert bmus.cells == score_events(server, events).cells
    bmu_countries = np.array(countries.values)[bmus.cells]
    assert np.mean(bmu_countries == [event["country"] for event in events]) > 0.9

    request = pb.GetCellsRequest(model="events", first_cell=7, count=2)
    [subset] = server.stub.GetCells(request)
    assert subset.text_columns[0].values == countries.values[7:9]


def test_evaluation_of_training_rows_matches_model(server):
    rows = make_event_rows([*make_events(2000), NORMAL_EVENT | {"bytes": "n/a"}])
    response = server.stub.Evaluate(iter([pb.EvaluateRequest(model="events", rows=rows)]))
    assert (response.rows, response.failed_rows) == (2000, 1)
    assert '"bytes"' in response.first_error
    expected_error = get_model(server).quantization_error
    assert response.quantization_error == pytest.approx(expected_error, rel=1e-4)


def test_learning_holds_back_unseen_category(server):
    events = make_events(2000, seed=1) + [NEW_COUNTRY_EVENT] * 100
    request = pb.LearnRequest(model="events", rows=make_event_rows(events))
    [response] = server.stub.Learn(iter([request]))
    assert response.version == 2
    assert 100 <= response.held_back_rows < 170
    assert measure_alarm_rate(server, make_events(5000, seed=2)) < 0.025
    assert measure_alarm_rate(server, [NEW_COUNTRY_EVENT]) == 1


def test_recalibration_sets_false_alarm_rate(server):
    request = pb.RecalibrateRequest(
        model="events",
        rows=make_event_rows(make_events(4000, seed=1)),
        scoring={"false_alarm_rate": 0.05},
    )
    model = server.stub.Recalibrate(iter([request]))
    assert (model.version, model.settings.scoring.method) == (2, pb.SCORE_METHOD_LOCAL)
    assert 0.035 < measure_alarm_rate(server, make_events(5000, seed=2)) < 0.065


def test_drift_names_category_whose_frequency_changed(server):
    request = pb.GetDriftRequest(model="events")
    score_events(server, make_events(3000, seed=1))
    assert server.stub.GetDrift(request).verdict == pb.DRIFT_VERDICT_STABLE

    events = make_events(3000, seed=2)
    events[::2] = [event | {"country": "KP"} for event in events[::2]]
    score_events(server, events)
    drift = server.stub.GetDrift(request)
    shift = drift.features[0]
    assert drift.verdict == pb.DRIFT_VERDICT_DRIFTED
    assert (shift.feature, shift.category) == ("country", "(other)")
    assert (shift.training_mean, shift.live_mean) == pytest.approx((0, 0.5), abs=0.02)


def test_clusters_are_described_by_categories(server):
    response = server.stub.GetClusters(pb.GetClustersRequest(model="events", count=3))
    differences = [difference for cluster in response.clusters for difference in cluster.features]
    countries = {item.seen_category for item in differences if item.feature == "country"}
    assert countries
    assert countries <= set(COUNTRIES)


def test_import_and_restart_preserve_results(server):
    events = [*make_events(200, seed=1), NEW_COUNTRY_EVENT]
    expected = score_events(server, events, explain=2).SerializeToString()
    model_file = export_model(server, "events")
    copy = import_model(server, "copy", model_file)
    assert copy.feature_infos == get_model(server).feature_infos
    server.restart()
    for name in ("events", "copy"):
        assert score_events(server, events, name, explain=2).SerializeToString() == expected
        assert export_model(server, name) == model_file


def test_max_features_counts_columns_and_not_dimensions(server, start_server):
    limited_server = start_server("--max-features", len(EVENT_FEATURES))
    train_event_model(limited_server)
    import_model(limited_server, "copy", export_model(server, "events"))
    assert score_events(limited_server, [NORMAL_EVENT], "copy").is_anomaly == [False]


def test_max_memory_covers_indicator_dimensions(start_server):
    server = start_server("--max-memory", "32MiB")
    codes = np.random.default_rng(0).integers(100, size=(100_000, 1)).astype(np.float32)
    settings = {"grid": make_grid(4, 4), "epochs": 1}
    train_model(server.stub, "numbers", codes, ["code"], **settings)
    with assert_rpc_error("RESOURCE_EXHAUSTED", "training", "--max-memory"):
        train_model(server.stub, "codes", codes, ["code"], categorical_columns=["code"], **settings)


@pytest.mark.parametrize(
    ("text_column", "expected_substring"),
    [
        ({"column": 4, "values": ["DE", "FR"]}, "below the width 4"),
        ({"column": 1, "values": ["DE"]}, "1 entries for 2 rows"),
        ({"column": 1, "values": ["DE"], "indices": [0, 1]}, "the index 1"),
    ],
)
def test_malformed_text_column_is_rejected(server, text_column, expected_substring):
    rows = make_rows(np.zeros((2, 4)), text_columns=[text_column])
    with assert_rpc_error("INVALID_ARGUMENT", expected_substring):
        server.stub.Score(pb.ScoreRequest(model="events", rows=rows))

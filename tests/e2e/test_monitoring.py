"""Tests false alarm rates, explanations, drift detection, incremental learning, recalibration."""

import numpy as np
import pytest

from harness import get_cells, make_rows, pb, train_model
from support import FEATURES, MEAN, OUTLIER_ROW, STANDARD_DEVIATION, make_sensor_rows, score_rows

LOAD_SHIFT = np.array([0, 1, 0]) * STANDARD_DEVIATION  # One standard deviation in "load" only.


@pytest.fixture
def server(server):
    train_model(server.stub, "pump", make_sensor_rows(4000), FEATURES)
    return server


def measure_alarm_rate(server, values, **fields):
    return np.mean(score_rows(server, "pump", values, uncounted=True, **fields).is_anomaly)


def get_drift(server):
    return server.stub.GetDrift(pb.GetDriftRequest(model="pump"))


def learn_batches(server, batches, **fields):
    requests = (pb.LearnRequest(model="pump", rows=make_rows(table), **fields) for table in batches)
    return list(server.stub.Learn(requests))


def recalibrate_model(server, table, **fields):
    request = pb.RecalibrateRequest(model="pump", rows=make_rows(table), **fields)
    return server.stub.Recalibrate(iter([request]))


@pytest.mark.parametrize("method", ["SCORE_METHOD_COMBINED", "SCORE_METHOD_DISTANCE"])
def test_unseen_normal_rows_are_flagged_at_false_alarm_rate(server, method):
    test_rows = make_sensor_rows(10_000, seed=1)
    assert 0.005 < measure_alarm_rate(server, test_rows, method=method) < 0.015
    assert 0.04 < measure_alarm_rate(server, test_rows, method=method, false_alarm_rate=0.05) < 0.06


def test_score_defaults_to_model_method_and_false_alarm_rate(server):
    scoring = {"method": "SCORE_METHOD_DISTANCE", "false_alarm_rate": 0.2}
    train_model(server.stub, "pump", make_sensor_rows(4000), FEATURES, scoring=scoring)
    response = score_rows(server, "pump", make_sensor_rows(100, seed=1))
    assert response.scores == response.distances
    assert response.is_anomaly == [p_value <= 0.2 for p_value in response.p_values]


def test_contamination_excludes_training_outliers_from_threshold(server):
    def make_outliers(row_count, seed):
        directions = np.random.default_rng(seed).normal(size=(row_count, 3))
        norms = np.linalg.norm(directions, axis=1)[:, None]
        return MEAN + 10 * STANDARD_DEVIATION * directions / norms

    contaminated_rows = np.vstack([make_sensor_rows(3880), make_outliers(120, seed=1)])
    train_model(server.stub, "pump", contaminated_rows, FEATURES, scoring={"contamination": 0.03})
    assert measure_alarm_rate(server, make_outliers(500, seed=2)) >= 0.95
    assert measure_alarm_rate(server, make_sensor_rows(5000, seed=3)) < 0.02


def test_explanation_reports_anomalous_feature_in_original_units(server):
    row = MEAN + 8 * LOAD_SHIFT
    response = score_rows(server, "pump", row, explain=2)
    first_feature, second_feature = response.explanations[0].features
    assert (first_feature.feature, first_feature.seen) == ("load", pytest.approx(row[1]))
    bmu_values = get_cells(server.stub, "pump")[response.cells[0]]
    assert first_feature.expected == pytest.approx(bmu_values[1])
    assert first_feature.share > 0.8 > second_feature.share


def test_explanation_reports_isolated_cell(server):
    # Without noise, the repeated value of "load" would be a sentinel.
    noise = 0.1 * (make_sensor_rows(20, seed=5) - MEAN)
    outlier_cluster = MEAN + 40 * LOAD_SHIFT + noise
    train_model(server.stub, "pump", np.vstack([make_sensor_rows(4000), outlier_cluster]), FEATURES)
    response = score_rows(server, "pump", outlier_cluster[0], explain=1)
    assert response.is_anomaly == [True]
    assert response.explanations[0].isolated_cell
    assert response.explanations[0].cell_features[0].feature == "load"


def test_live_hits_exclude_uncounted_rows(server):
    score_rows(server, "pump", make_sensor_rows(50, seed=1), uncounted=True)
    counted_response = score_rows(server, "pump", make_sensor_rows(10, seed=2))
    report = get_drift(server)
    assert (report.rows, report.verdict) == (10, pb.DRIFT_VERDICT_TOO_FEW_ROWS)
    expected_hits = np.bincount(counted_response.cells, minlength=len(report.live_hits))
    assert report.live_hits == expected_hits.tolist()


def test_drift_verdict_is_stable_for_unchanged_distribution(server):
    score_rows(server, "pump", make_sensor_rows(20_000, seed=1))
    assert get_drift(server).verdict == pb.DRIFT_VERDICT_STABLE


def test_drift_reports_shifted_feature(server):
    score_rows(server, "pump", make_sensor_rows(2000, seed=1) + LOAD_SHIFT)
    report = get_drift(server)
    assert report.verdict == pb.DRIFT_VERDICT_DRIFTED
    assert [shift.feature for shift in report.features] == ["load"]
    assert report.features[0].shift == pytest.approx(1, abs=0.15)


def test_learned_version_tracks_gradual_drift_unlike_trained_version(server):
    shifts = np.linspace(0, 3, 40)
    drifting_batches = [
        make_sensor_rows(1000, seed) + shift * LOAD_SHIFT for seed, shift in enumerate(shifts, 1)
    ]
    reports = learn_batches(server, drifting_batches, half_life_rows=2000, publish_every_rows=2000)
    assert reports[-1].learned_rows + reports[-1].held_back_rows == 40_000

    current_rows = make_sensor_rows(5000, seed=99) + 3 * LOAD_SHIFT
    assert score_rows(server, "pump", MEAN).version == reports[-1].version > 2
    assert measure_alarm_rate(server, current_rows) < 0.02
    assert measure_alarm_rate(server, current_rows, version=1) > 0.1  # Version 1 is retained.


def test_learn_skips_outliers_unless_accept_flagged(server):
    outlier_batches = [np.tile(OUTLIER_ROW, (100, 1))] * 5
    assert learn_batches(server, outlier_batches, publish_every_rows=100)[-1].held_back_rows == 500
    assert measure_alarm_rate(server, OUTLIER_ROW) == 1
    assert learn_batches(server, outlier_batches, accept_flagged=True)[-1].learned_rows == 500


def test_learn_reports_invalid_row_and_continues(server):
    [report] = learn_batches(server, [[MEAN, [20, np.inf, -3], MEAN]])
    assert (report.learned_rows, report.failed_rows) == (2, 1)
    assert "load" in report.first_error


def test_drift_window_persists_across_learned_versions(server):
    score_rows(server, "pump", make_sensor_rows(300, seed=1))
    learn_batches(server, [make_sensor_rows(100, seed=2)])
    report = get_drift(server)
    assert (report.version, report.rows) == (2, 300)


def test_recalibration_restores_alarm_rate_and_preserves_codebook(server):
    def make_high_variance_rows(seed):
        return MEAN + 1.5 * (make_sensor_rows(5000, seed) - MEAN)

    assert measure_alarm_rate(server, make_high_variance_rows(seed=1)) > 0.1
    info = recalibrate_model(server, make_high_variance_rows(seed=2))
    assert (info.version, info.origin) == (2, pb.ORIGIN_RECALIBRATED)
    assert 0.005 < measure_alarm_rate(server, make_high_variance_rows(seed=1)) < 0.015
    np.testing.assert_array_equal(get_cells(server.stub, "pump"), get_cells(server.stub, "pump", 1))

"""The scikit-learn estimator, and the lifetime of its temporary models."""

import copy
import gc
import pickle

import numpy as np
import pandas as pd
import pytest
from joblib.externals.loky import get_reusable_executor
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import somd
from harness.package import install_package
from somd.sklearn import SelfOrganizingMap

RNG = np.random.default_rng(0)
TRAINING_ROWS, TEST_ROWS = RNG.normal(size=(2, 1500, 3))
OUTLIER_ROWS = 8 + RNG.normal(size=(20, 3))

CONTAMINATION_REASON = "expects `contamination` to be the exact fraction of training rows flagged"
EXPECTED_FAILED_CHECKS = {
    "check_outliers_train": CONTAMINATION_REASON,
    "check_outliers_fit_predict": CONTAMINATION_REASON,
    "check_sample_weight_equivalence_on_dense_data": "calibration counts each row once",
    "check_all_zero_sample_weights_error": "expects 'zero' in the error message, which has '0'",
}


@pytest.fixture(autouse=True)
def _model_leak_check(client):
    yield
    gc.collect()
    assert client.models() == []


@pytest.mark.filterwarnings("ignore::somd.SomWarning")
def test_estimator_passes_sklearn_checks(client):
    estimator = SelfOrganizingMap(client=client)
    results = check_estimator(
        estimator, expected_failed_checks=EXPECTED_FAILED_CHECKS, on_skip=None
    )
    assert {result["check_name"] for result in results if result["status"] == "xfail"} == set(
        EXPECTED_FAILED_CHECKS
    )


def test_outputs_follow_sklearn_sign_conventions(client):
    estimator = SelfOrganizingMap(false_alarm_rate=0.05, client=client).fit(TRAINING_ROWS)
    rows = np.vstack([TEST_ROWS, OUTLIER_ROWS, [np.nan] * 3])
    predicted = estimator.predict(rows)
    assert_array_equal(predicted == -1, estimator.model_.score(rows).is_anomaly)
    assert_array_equal(predicted[len(TEST_ROWS) :], -1)
    assert (predicted[: len(TEST_ROWS)] == -1).mean() == pytest.approx(0.05, abs=0.02)
    assert roc_auc_score(np.arange(len(rows)) < len(TEST_ROWS), estimator.score_samples(rows)) == 1
    assert_array_equal(
        estimator.decision_function(rows), estimator.score_samples(rows) - estimator.offset_
    )


def test_feature_names_propagate_to_server_and_transform(client):
    frame = pd.DataFrame(
        TRAINING_ROWS, columns=list("abc"), index=np.arange(len(TRAINING_ROWS))[::-1]
    )
    estimator = SelfOrganizingMap((5, 4), client=client).set_output(transform="pandas").fit(frame)
    assert estimator.model_.info().features == ("a", "b", "c")
    expected = estimator.model_.bmu(frame)[["x", "y"]].astype(float)
    pd.testing.assert_frame_equal(estimator.transform(frame), expected)
    with pytest.raises(ValueError, match="same order"):
        estimator.predict(frame[["c", "b", "a"]])


def test_estimator_accepts_mixed_frame(client):
    frame = pd.DataFrame(TRAINING_ROWS, columns=list("abc"))
    frame = frame.assign(method=np.where(frame.a > 0, "GET", "PUT"), status=[200, 404, 500] * 500)
    estimator = SelfOrganizingMap(categorical=["status"], transforms={"b": "log"}, client=client)
    estimator = pickle.loads(pickle.dumps(clone(estimator).fit(frame)))
    features = estimator.model_.info().feature_infos
    assert [feature.type for feature in features] == ["numeric"] * 3 + ["categorical"] * 2
    assert features[1].transform == "log"
    assert_array_equal(estimator.score_samples(frame), estimator.model_.score(frame).p_value)
    assert_array_equal(estimator.transform(frame), estimator.model_.bmu(frame)[["x", "y"]])
    assert estimator.score(frame) == pytest.approx(-estimator.quantization_error_)
    assert_array_equal(estimator.predict(frame[:20].assign(method="TRACE")), -1)
    with pytest.raises(ValueError, match="same order"):
        estimator.predict(frame.iloc[:, ::-1])


def test_estimator_pickled_without_newer_parameters_can_be_cloned(client):
    estimator = SelfOrganizingMap(client=client)
    del estimator.categorical, estimator.numeric, estimator.transforms
    assert clone(pickle.loads(pickle.dumps(estimator))).categorical is None


def test_parallel_grid_search_deletes_temporary_models(client, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(install_package()))
    pipeline = make_pipeline(SimpleImputer(), SelfOrganizingMap(client=client))
    param_grid = {"selforganizingmap__grid": [(2, 2), (8, 8), (3, 3)]}
    search = GridSearchCV(pipeline, param_grid, cv=2, n_jobs=2, error_score="raise").fit(
        TRAINING_ROWS
    )
    get_reusable_executor().shutdown()
    assert search.best_params_ == {"selforganizingmap__grid": (8, 8)}
    assert_array_equal(search.predict(OUTLIER_ROWS), -1)
    assert [info.name for info in client.models()] == [search.best_estimator_[-1].model_.name]


@pytest.mark.parametrize(
    "make_copy", [copy.copy, copy.deepcopy, lambda estimator: pickle.loads(pickle.dumps(estimator))]
)
def test_copies_are_independent(client, make_copy):
    rows = np.column_stack([TRAINING_ROWS, np.arange(len(TRAINING_ROWS))])
    with pytest.warns(somd.SomWarning, match="f3"):  # Training excludes the row counter.
        original = SelfOrganizingMap(client=client).fit(rows)
    expected = original.score_samples(rows)
    assert_array_equal(make_copy(original).score_samples(rows), expected)
    assert original.model_.name in [info.name for info in client.models()]
    estimator_copy = make_copy(original)
    original.fit(TEST_ROWS)
    del original
    assert_array_equal(estimator_copy.score_samples(rows), expected)


def test_estimator_uses_fitted_version_after_retrain_or_delete(client):
    estimator = SelfOrganizingMap(client=client).fit(TRAINING_ROWS)
    expected, name = estimator.score_samples(TEST_ROWS), estimator.model_.name
    assert clone(estimator).fit(TRAINING_ROWS).model_.name != name
    client.train(name, OUTLIER_ROWS)
    assert_array_equal(estimator.score_samples(TEST_ROWS), expected)
    client.delete(name)
    assert_array_equal(estimator.score_samples(TEST_ROWS), expected)


def test_temporary_model_is_deleted_with_last_reference(client):
    estimator = SelfOrganizingMap(client=client).fit(TRAINING_ROWS).fit(TEST_ROWS)
    assert len(client.models()) == 1
    model = estimator.model_
    estimator.release()
    assert model.info().rows == len(TEST_ROWS)
    del model
    assert client.models() == []
    assert_array_equal(estimator.predict(OUTLIER_ROWS), -1)

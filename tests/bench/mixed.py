"""Compares somd with one-hot encoding and Isolation Forest, on data frames with text columns."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from joblib import parallel_config
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import IsolationForest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from bench.context import BenchmarkContext
from bench.datasets import MixedDataset, load_mixed_datasets
from bench.detection import DetectionMetrics, Predictions, compute_metrics, flag_outliers
from bench.report import Table, TargetResult, check_min_ratio, check_min_value, check_range
from bench.timing import measure_min_seconds, time_call
from harness import Server
from harness.package import install_package

if TYPE_CHECKING:
    import somd

_INTRUSION_DATASET = "nsl-kdd"  # Every other data set is purely categorical.
_CATEGORICAL_MEAN = "categorical mean"
_TRAINING_ROW_COUNT = 20_000
_SCORED_ROW_COUNT = 1_000_000
_RUN_COUNT = 3
_VOCABULARY_SIZES = {"country": 40, "endpoint": 20, "status": 8, "method": 4}


def _fit_one_hot_forest(training_rows: pd.DataFrame) -> Any:
    """Returns a fitted pipeline. Its columns are dense, on which the forest is faster."""
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False, dtype=np.float32)
    transformer = make_column_transformer(
        (encoder, make_column_selector(dtype_exclude="number")), remainder="passthrough"
    )
    return make_pipeline(transformer, IsolationForest(random_state=0)).fit(training_rows)


def _predict_with_forest(dataset: MixedDataset) -> Predictions:
    forest = _fit_one_hot_forest(dataset.training_rows)
    seconds, scores = time_call(lambda: -forest.score_samples(dataset.test_rows))
    training_scores = -forest.score_samples(dataset.training_rows)
    return Predictions(scores, flag_outliers(scores, training_scores), seconds)


def _predict_with_somd(client: "somd.Client", dataset: MixedDataset) -> Predictions:
    model = client.train(dataset.name, dataset.training_rows, progress=False)
    seconds, result = time_call(lambda: model.score(dataset.test_rows))
    return Predictions(np.asarray(result.score), np.asarray(result.is_anomaly), seconds)


def _measure_detector(
    detector: str, predict: Callable[[MixedDataset], Predictions], datasets: list[MixedDataset]
) -> dict[str, DetectionMetrics]:
    """Prints and returns the metrics by data set, and their mean over the categorical ones."""
    metrics_by_name = {
        dataset.name: compute_metrics(predict(dataset), dataset.is_anomaly) for dataset in datasets
    }
    categorical_metrics = [
        metrics for name, metrics in metrics_by_name.items() if name != _INTRUSION_DATASET
    ]
    if categorical_metrics:
        metrics_by_name[_CATEGORICAL_MEAN] = DetectionMetrics(*np.mean(categorical_metrics, axis=0))
    table = Table(
        f"{detector}, on tables with text columns",
        *("data set", "ROC AUC", "average precision", "recall %", "false alarms %"),
        first_column_width=16,
    )
    for name, (*percentages, _) in metrics_by_name.items():
        table.add_row(name, *(f"{value:.2f}" for value in percentages))
    return metrics_by_name


def benchmark_mixed_detection(context: BenchmarkContext) -> Iterator[TargetResult]:
    """Detection quality on NSL-KDD and categorical data sets. Requires --data-dir."""
    datasets = load_mixed_datasets(context.data_directory)
    install_package()
    import somd

    with Server() as server, somd.Client(server.address) as client:
        metrics_by_name = _measure_detector("somd", partial(_predict_with_somd, client), datasets)
    if context.include_peers:
        _measure_detector("One-hot encoding and Isolation Forest", _predict_with_forest, datasets)
    if metrics := metrics_by_name.get(_INTRUSION_DATASET):
        yield check_min_value("ROC AUC, NSL-KDD", metrics.roc_auc, 96.5)
        yield check_min_value("Recall %, NSL-KDD", metrics.recall, 62)
        yield check_range("False alarms %, NSL-KDD", metrics.false_alarm_rate, 0, 1.3)
    if metrics := metrics_by_name.get(_CATEGORICAL_MEAN):
        yield check_min_value("Mean ROC AUC, categorical data sets", metrics.roc_auc, 79)


def _generate_requests(row_count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Returns a request log: 4 text columns with Zipf frequencies, and 8 numeric columns."""
    columns, indices = {}, {}
    for name, size in _VOCABULARY_SIZES.items():
        weights = 1 / np.arange(1, size + 1)
        indices[name] = rng.choice(size, row_count, p=weights / weights.sum())
        vocabulary = np.array([f"{name}-{index}" for index in range(size)], object)
        columns[name] = vocabulary[indices[name]]
    log_size = rng.normal(6 + indices["endpoint"] % 5)
    load = rng.normal(50, 10, row_count)
    return pd.DataFrame(columns).assign(
        request_bytes=np.round(rng.lognormal(5 + indices["method"])),
        response_bytes=np.round(np.exp(log_size)),
        latency=rng.lognormal(log_size / 4 + load / 50, 0.5),
        load=load,
        memory=rng.normal(2 * load, 15),
        queue_length=rng.poisson(abs(load) / 10),
        retry_count=rng.poisson(0.1 * (1 + indices["status"])),
        cache_hit_rate=rng.beta(8, 2, row_count),
    )


def benchmark_mixed_scoring(_: BenchmarkContext) -> Iterator[TargetResult]:
    """Scoring a million mixed rows from pandas, compared with Isolation Forest."""
    install_package()
    import somd

    rng = np.random.default_rng(0)
    training_rows = _generate_requests(_TRAINING_ROW_COUNT, rng)
    rows = _generate_requests(_SCORED_ROW_COUNT, rng)
    with Server() as server, somd.Client(server.address) as client:
        model = client.train("requests", training_rows, progress=False)
        somd_seconds = measure_min_seconds(lambda: model.score(rows), _RUN_COUNT)
    forest = _fit_one_hot_forest(training_rows)
    core_count = len(os.sched_getaffinity(0))
    with parallel_config("threading", n_jobs=core_count):  # Scoring ignores the forest's n_jobs.
        forest_seconds = measure_min_seconds(lambda: forest.score_samples(rows), _RUN_COUNT)
    speedup = forest_seconds / somd_seconds
    table = Table(
        f"Scoring a data frame of a million mixed rows on {core_count} cores, in seconds",
        *("workload", "somd", "one-hot and Isolation Forest", "speedup"),
    )
    table.add_row("requests", somd_seconds, forest_seconds, speedup)
    yield check_min_ratio("Mixed rows, speedup over one-hot and Isolation Forest", speedup, 5)

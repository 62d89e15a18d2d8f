"""Compares somd's default anomaly detection with scikit-learn's detectors, on one thread."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from bench.anomaly_splits import Split, SplitProtocol, split_dataset
from bench.context import BenchmarkContext
from bench.datasets import Float64Array, load_anomaly_datasets
from bench.detection import DetectionMetrics, Predictions, compute_metrics, flag_outliers
from bench.report import Table, TargetResult, check_min_value, check_range
from bench.timing import time_call
from harness import Server, make_rows, pb, train_model
from harness.mpi import run_som_mpi

type ScoreFunction = Callable[[Float64Array], Float64Array]
# Fits a reference detector, and returns its score function and the scores of the training rows.
type FitFunction = Callable[[Float64Array], tuple[ScoreFunction, Float64Array]]

# The target range of the measured rate in %, by nominal rate.
_FALSE_ALARM_RANGES = {0.01: (0.7, 1.3), 0.05: (4, 6)}
_MPI_RANK_COUNT = 2
_MODEL = "bench"
_MIN_CALIBRATION_ROW_COUNT = 500
_PERTURBATION_STANDARD_DEVIATIONS = 8
_PERTURBED_ROW_COUNT = 5000
_ALGORITHMS = {
    "batch": pb.ALGORITHM_BATCH,
    "online": pb.ALGORITHM_ONLINE,
    "competitive": pb.ALGORITHM_COMPETITIVE,
}


def _train_with_mpi(server: Server, rows: Float64Array) -> None:
    """Trains with one shard per rank, and imports the model."""
    with tempfile.TemporaryDirectory() as directory:
        for rank, shard in enumerate(np.array_split(rows, _MPI_RANK_COUNT)):
            np.save(Path(directory, f"{rank}.npy"), shard)
        model_path = Path(directory, "model.som")
        run_som_mpi(_MPI_RANK_COUNT, Path(directory, "{rank}.npy"), "-o", model_path)
        server.run_cli("import", _MODEL, model_path)


def _score_and_delete_model(stub: Any, rows: Float64Array, explain: int = 0) -> tuple[float, Any]:
    """Returns the duration and the response of one Score call.

    Deleting the model keeps the next data set from inheriting its features and settings.
    """
    request = pb.ScoreRequest(model=_MODEL, rows=make_rows(rows), explain=explain)
    seconds, response = time_call(lambda: stub.Score(request))
    stub.DeleteModel(pb.DeleteModelRequest(model=_MODEL))
    return seconds, response


def _predict_with_somd(stub: Any, split: Split) -> Predictions:
    train_model(stub, _MODEL, split.training_rows)
    seconds, response = _score_and_delete_model(stub, split.test_rows)
    return Predictions(np.array(response.scores), np.array(response.is_anomaly), seconds)


def _fit_isolation_forest(training_rows: Float64Array) -> tuple[ScoreFunction, Float64Array]:
    forest = IsolationForest(random_state=0).fit(training_rows)
    return lambda rows: -forest.score_samples(rows), -forest.score_samples(training_rows)


def _fit_nearest_neighbours(training_rows: Float64Array) -> tuple[ScoreFunction, Float64Array]:
    index = NearestNeighbors(n_neighbors=5).fit(training_rows)
    return lambda rows: index.kneighbors(rows)[0][:, -1], index.kneighbors()[0][:, -1]


def _fit_local_outlier_factor(training_rows: Float64Array) -> tuple[ScoreFunction, Float64Array]:
    detector = LocalOutlierFactor(n_neighbors=20, novelty=True).fit(training_rows)
    return lambda rows: -detector.score_samples(rows), -detector.negative_outlier_factor_


def _predict_with_reference(fit_detector: FitFunction, split: Split) -> Predictions:
    """Fits on z-scores, and flags test rows above the 99th percentile of the training scores."""
    scaler = StandardScaler().fit(split.training_rows)
    score_rows, training_scores = fit_detector(scaler.transform(split.training_rows))
    test_rows = scaler.transform(split.test_rows)
    seconds, scores = time_call(lambda: score_rows(test_rows))
    return Predictions(scores, flag_outliers(scores, training_scores), seconds)


def _compare_detectors(
    stub: Any, protocol_name: str, splits: dict[str, Split], include_peers: bool
) -> DetectionMetrics:
    """Returns somd's means over `splits`."""
    detectors: dict[str, Callable[[Split], Predictions]] = {
        "somd": partial(_predict_with_somd, stub)
    }
    if include_peers:
        detectors |= {
            "Isolation Forest": partial(_predict_with_reference, _fit_isolation_forest),
            "5th neighbour": partial(_predict_with_reference, _fit_nearest_neighbours),
            "outlier factor": partial(_predict_with_reference, _fit_local_outlier_factor),
        }
    metrics_by_detector = defaultdict(list)
    auc_table = Table(
        f"ROC AUC x 100, {protocol_name} splits", "data set", *detectors, first_column_width=16
    )
    for name, split in splits.items():
        for detector, predict in detectors.items():
            metrics_by_detector[detector].append(compute_metrics(predict(split), split.is_anomaly))
        auc_table.add_row(
            name, *(f"{metrics[-1].roc_auc:.1f}" for metrics in metrics_by_detector.values())
        )

    mean_table = Table(
        f"Means over {len(splits)} {protocol_name} splits",
        *("detector", "ROC AUC", "average precision", "recall %", "false alarms %", "us per row"),
        first_column_width=16,
    )
    mean_row_count = np.mean([len(split.test_rows) for split in splits.values()])
    for detector, metrics in metrics_by_detector.items():
        *percentages, seconds = np.mean(metrics, axis=0)
        mean_table.add_row(
            detector, *(f"{value:.2f}" for value in percentages), 1e6 * seconds / mean_row_count
        )
    return DetectionMetrics(*np.mean(metrics_by_detector["somd"], axis=0))


def _measure_false_alarm_rates(
    server: Server, clean_splits: dict[str, Split]
) -> Iterator[TargetResult]:
    splits = [
        split
        for split in clean_splits.values()
        if len(split.training_rows) >= _MIN_CALIBRATION_ROW_COUNT
    ]
    table = Table(
        f"Mean false-alarm rate in %, over {len(splits)} clean splits with "
        f">= {_MIN_CALIBRATION_ROW_COUNT} training rows",
        *("algorithm", *(f"nominal {rate:.0%}" for rate in _FALSE_ALARM_RANGES)),
        first_column_width=16,
    )
    trainers: dict[str, Callable[[Float64Array], object]] = {
        name: partial(train_model, server.stub, _MODEL, algorithm=algorithm)
        for name, algorithm in _ALGORITHMS.items()
    }
    trainers[f"som-mpi, {_MPI_RANK_COUNT} ranks"] = partial(_train_with_mpi, server)
    for name, train in trainers.items():
        rates_by_split = []
        for split in splits:
            train(split.training_rows)
            _, response = _score_and_delete_model(server.stub, split.test_rows[~split.is_anomaly])
            p_values = np.array(response.p_values)
            rates_by_split.append([100 * np.mean(p_values <= rate) for rate in _FALSE_ALARM_RANGES])
        rates = np.mean(rates_by_split, axis=0)
        table.add_row(name, *(f"{rate:.2f}" for rate in rates))
        for rate, (nominal_rate, bounds) in zip(rates, _FALSE_ALARM_RANGES.items(), strict=True):
            yield check_range(f"Mean false alarms % at {nominal_rate:.0%}, {name}", rate, *bounds)


def _measure_explanation_accuracy(stub: Any, splits: dict[str, Split]) -> None:
    """Perturbs one feature per normal row, and counts the explanations that rank it first."""
    table = Table(
        "Explanations of normal rows with one feature shifted by "
        f"{_PERTURBATION_STANDARD_DEVIATIONS} standard deviations",
        *("data set", "top-1 accuracy %"),
        first_column_width=16,
    )
    rng = np.random.default_rng(0)
    for name, split in splits.items():
        shifts = _PERTURBATION_STANDARD_DEVIATIONS * split.training_rows.std(axis=0)
        features = [f"x{i}" for i in range(len(shifts))]
        rows = rng.choice(split.test_rows[~split.is_anomaly], _PERTURBED_ROW_COUNT)
        nonconstant_indices = np.flatnonzero(np.ptp(split.training_rows, axis=0))
        feature_indices = rng.choice(nonconstant_indices, _PERTURBED_ROW_COUNT)
        rows[np.arange(_PERTURBED_ROW_COUNT), feature_indices] += shifts[feature_indices]
        train_model(stub, _MODEL, split.training_rows, features)
        _, response = _score_and_delete_model(stub, rows, explain=1)
        top_features = np.array(
            [explanation.features[0].feature for explanation in response.explanations]
        )
        expected_features = np.array(features)[feature_indices]
        table.add_row(name, f"{100 * np.mean(top_features == expected_features):.1f}")


def benchmark_anomaly_detection(context: BenchmarkContext) -> Iterator[TargetResult]:
    """Detection quality on ADBench, compared with scikit-learn. Requires --data-dir."""
    datasets = load_anomaly_datasets(context.data_directory)
    clean_splits, contaminated_splits = (
        {dataset.name: split_dataset(dataset, protocol) for dataset in datasets}
        for protocol in (SplitProtocol.CLEAN, SplitProtocol.CONTAMINATED)
    )
    with Server("--threads", 1) as server, threadpool_limits(1):
        stub, include_peers = server.stub, context.include_peers
        clean = _compare_detectors(stub, "clean", clean_splits, include_peers)
        contaminated = _compare_detectors(stub, "contaminated", contaminated_splits, include_peers)
        yield check_min_value("Mean ROC AUC, clean splits", clean.roc_auc, 86.8)
        yield check_min_value("Mean ROC AUC, contaminated splits", contaminated.roc_auc, 79.2)
        yield check_min_value("Mean average precision, clean splits", clean.average_precision, 65)
        yield from _measure_false_alarm_rates(server, clean_splits)
        _measure_explanation_accuracy(stub, clean_splits)

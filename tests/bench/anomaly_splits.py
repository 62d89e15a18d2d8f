"""Deterministic train/test splits of the labeled anomaly data sets. Values are not scaled."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from bench.datasets import BoolArray, Float64Array, LabeledDataset

_MAX_ROW_COUNT = 10_000  # Applies to the training rows and to the test rows.
_MIN_TEST_ANOMALY_COUNT = 30
_CONTAMINATED_TRAINING_FRACTION = 0.7


class SplitProtocol(IntEnum):
    """The values are part of the random seed."""

    CLEAN = 0  # Trains on half of the normal rows; tests on the rest and on all anomalies.
    CONTAMINATED = 1  # Trains on 70% of all rows, without labels; tests on the other 30%.


@dataclass(frozen=True)
class Split:
    training_rows: Float64Array
    test_rows: Float64Array
    is_anomaly: BoolArray  # One label per test row.


def split_dataset(dataset: LabeledDataset, protocol: SplitProtocol) -> Split:
    is_anomaly = dataset.is_anomaly
    dataset_number = int(dataset.name.partition("_")[0])
    rng = np.random.default_rng([0, dataset_number, protocol.value])
    normal_indices = rng.permutation(np.flatnonzero(~is_anomaly))
    anomaly_indices = rng.permutation(np.flatnonzero(is_anomaly))
    if protocol is SplitProtocol.CLEAN:
        normal_count, anomaly_count = len(normal_indices) // 2, 0
    else:
        normal_count = int(_CONTAMINATED_TRAINING_FRACTION * len(normal_indices))
        anomaly_count = int(_CONTAMINATED_TRAINING_FRACTION * len(anomaly_indices))

    training_indices = np.r_[normal_indices[:normal_count], anomaly_indices[:anomaly_count]]
    training_indices = rng.permutation(training_indices)[:_MAX_ROW_COUNT]
    test_indices = np.r_[normal_indices[normal_count:], anomaly_indices[anomaly_count:]]
    test_indices = rng.permutation(test_indices)[:_MAX_ROW_COUNT]

    is_truncated = len(test_indices) == _MAX_ROW_COUNT
    if is_truncated and is_anomaly[test_indices].sum() < _MIN_TEST_ANOMALY_COUNT:
        # Truncation left too few anomalies, so they replace some of the normal rows.
        test_anomalies = anomaly_indices[anomaly_count:][:_MIN_TEST_ANOMALY_COUNT]
        test_normals = test_indices[~is_anomaly[test_indices]]
        test_indices = rng.permutation(np.r_[test_anomalies, test_normals][:_MAX_ROW_COUNT])
    return Split(
        dataset.rows[training_indices], dataset.rows[test_indices], is_anomaly[test_indices]
    )

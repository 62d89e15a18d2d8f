"""The quality metrics of an anomaly detector."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

from bench.datasets import BoolArray, Float64Array

_DEFAULT_FALSE_ALARM_RATE = 0.01


class Predictions(NamedTuple):
    scores: Float64Array
    is_flagged: BoolArray
    scoring_seconds: float


class DetectionMetrics(NamedTuple):
    """All fields except `scoring_seconds` are percentages."""

    roc_auc: float
    average_precision: float
    recall: float
    false_alarm_rate: float
    scoring_seconds: float


def flag_outliers(scores: Float64Array, training_scores: Float64Array) -> BoolArray:
    """Applies somd's default false-alarm rate to a detector that has no calibration."""
    return np.asarray(scores > np.quantile(training_scores, 1 - _DEFAULT_FALSE_ALARM_RATE))


def compute_metrics(predictions: Predictions, is_anomaly: BoolArray) -> DetectionMetrics:
    return DetectionMetrics(
        roc_auc=100 * roc_auc_score(is_anomaly, predictions.scores),
        average_precision=100 * average_precision_score(is_anomaly, predictions.scores),
        recall=100 * predictions.is_flagged[is_anomaly].mean(),
        false_alarm_rate=100 * predictions.is_flagged[~is_anomaly].mean(),
        scoring_seconds=predictions.scoring_seconds,
    )

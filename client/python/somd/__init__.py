"""The client of somd, a service for self-organizing maps.

    client = somd.Client()
    model = client.train("orders", last_week)
    scores = model.score(today, explain=3)

The scikit-learn estimator is in `somd.sklearn`.
"""

from somd._client import Client, TrainOptions
from somd._errors import (
    AbortedError,
    CancelledError,
    DeadlineExceededError,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    ResourceExhaustedError,
    SomError,
    SomWarning,
    UnauthenticatedError,
    UnavailableError,
)
from somd._job import Job, JobEvent
from somd._model import Model
from somd._options import ClientOptions
from somd._results import (
    Cells,
    CellShift,
    Cluster,
    Clusters,
    Difference,
    Drift,
    Evaluation,
    FeatureInfo,
    FeatureShift,
    Learning,
    ModelInfo,
    Picture,
)
from somd._scoring import Bmus, Explanation, Scores
from somd._settings import Settings
from somd._table import Rows

__all__ = [
    "AbortedError",
    "Bmus",
    "CancelledError",
    "CellShift",
    "Cells",
    "Client",
    "ClientOptions",
    "Cluster",
    "Clusters",
    "DeadlineExceededError",
    "Difference",
    "Drift",
    "Evaluation",
    "Explanation",
    "FailedPreconditionError",
    "FeatureInfo",
    "FeatureShift",
    "InvalidArgumentError",
    "Job",
    "JobEvent",
    "Learning",
    "Model",
    "ModelInfo",
    "NotFoundError",
    "PermissionDeniedError",
    "Picture",
    "ResourceExhaustedError",
    "Rows",
    "Scores",
    "Settings",
    "SomError",
    "SomWarning",
    "TrainOptions",
    "UnauthenticatedError",
    "UnavailableError",
]

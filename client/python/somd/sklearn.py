"""A scikit-learn estimator that trains and scores on a somd server."""

import os
import uuid
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, OutlierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from somd._client import Client
from somd._columns import is_numeric_dtype, is_pandas_instance
from somd._errors import NotFoundError, SomError
from somd._model import Model
from somd._progress import emit_warnings
from somd._settings import (
    Algorithm,
    Lattice,
    Metric,
    Neighbourhood,
    Scaling,
    Schedule,
    ScoreMethod,
    Start,
    Transform,
)
from somd._table import Rows

__all__ = ["SelfOrganizingMap"]

_Result = TypeVar("_Result")
_DELETE_TIMEOUT_SECONDS = 5


class _TemporaryModel(Model):
    """A uniquely named model, deleted when this object is finalized or the interpreter exits."""

    def __init__(self, client: Client) -> None:
        super().__init__(client._calls, f"sklearn-{uuid.uuid4().hex}")
        self._delete_model = weakref.finalize(self, _delete_model, client, self.name, os.getpid())


def _delete_model(client: Client, name: str, owner_pid: int) -> None:
    if os.getpid() != owner_pid:  # A forked child must not delete its parent's model.
        return
    try:
        client.with_timeout(_DELETE_TIMEOUT_SECONDS).delete(name)
    except NotFoundError:
        pass
    except SomError as error:
        emit_warnings([f"failed to delete temporary model {name} from the server: {error}"])


def _verify_model_exists(model: Model) -> Model:
    model.info()
    return model


class _FittedMap:
    """A model's export, and the temporary model on the server that serves its RPCs.

    A pickle or deep copy contains only the export, and imports it under a new name on first use, so
    copies are independent.
    """

    def __init__(self, export: bytes, server_model: Model | None = None) -> None:
        self._export = export
        self._server_model = server_model

    def __reduce__(self) -> tuple[Any, ...]:
        return _FittedMap, (self._export,)

    def call_with_model(
        self, client: Client | None, function: Callable[[Model], _Result]
    ) -> _Result:
        # The local reference keeps the model alive during the call.
        if server_model := self._server_model:
            with suppress(NotFoundError):  # If the model was deleted, import it again.
                return function(server_model)
        client = client or Client()
        model = _TemporaryModel(client)
        model.version = client.import_model(model.name, self._export).version
        self._server_model = model
        return function(model)

    def release(self) -> None:
        self._server_model = None


class SelfOrganizingMap(OutlierMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """An outlier detector, and a transformer from rows to grid coordinates.

    `X` is a numeric array, or a data frame that may also have text and categorical columns.
    Parameters not listed below are settings of `Client.train`; None means the server's default.

    Args:
        random_state: The seed, as an integer or a NumPy RandomState. Default: 0.
        client: Default: `Client()`, which reads the environment.

    Attributes:
        model_: The fitted version. It stays on the server while any reference to it exists.
        offset_: The minimum `score_samples` value of an inlier.
        quantization_error_: On the training rows.
        topographic_error_: On the training rows.
    """

    # Defaults for estimators that were pickled before these parameters existed.
    categorical: Sequence[str] | None = None
    numeric: Sequence[str] | None = None
    transforms: Mapping[str, Transform] | None = None

    def __init__(
        self,
        grid: tuple[int, int] | None = None,
        *,
        lattice: Lattice | None = None,
        algorithm: Algorithm | None = None,
        metric: Metric | None = None,
        scaling: Scaling | None = None,
        epochs: int | None = None,
        neighbourhood: Neighbourhood | None = None,
        sigma: Schedule | None = None,
        learning_rate: Schedule | None = None,
        start: Start | None = None,
        feature_weights: Mapping[str, float] | None = None,
        keep_columns: Sequence[str] | None = None,
        categorical: Sequence[str] | None = None,
        numeric: Sequence[str] | None = None,
        transforms: Mapping[str, Transform] | None = None,
        method: ScoreMethod | None = None,
        false_alarm_rate: float | None = None,
        contamination: float | None = None,
        random_state: int | np.random.RandomState | None = None,
        client: Client | None = None,
    ) -> None:
        self.grid = grid
        self.lattice = lattice
        self.algorithm = algorithm
        self.metric = metric
        self.scaling = scaling
        self.epochs = epochs
        self.neighbourhood = neighbourhood
        self.sigma = sigma
        self.learning_rate = learning_rate
        self.start = start
        self.feature_weights = feature_weights
        self.keep_columns = keep_columns
        self.categorical = categorical
        self.numeric = numeric
        self.transforms = transforms
        self.method = method
        self.false_alarm_rate = false_alarm_rate
        self.contamination = contamination
        self.random_state = random_state
        self.client = client

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Trains under a new temporary name. `y` is ignored."""
        self.__dict__.pop("_fitted", None)
        rows = self._validate_rows(X, reset=True)
        column_names = getattr(self, "feature_names_in_", None)
        settings = self.get_params(deep=False)
        client = settings.pop("client") or Client()
        seed = settings.pop("random_state")
        model = _TemporaryModel(client)
        try:
            trained = client.train(
                model.name,
                rows,
                features=column_names if isinstance(rows, np.ndarray) else None,
                weights=None if sample_weight is None else np.asarray(sample_weight),
                seed=seed.randint(2**31 - 1) if isinstance(seed, np.random.RandomState) else seed,
                progress=False,
                **settings,
            )
            model.version = trained.version
            info, export = model.info(), model.export()
        except BaseException:
            model._delete_model()
            raise
        self._fitted = _FittedMap(export, model)
        # A row is an outlier if its p-value is at most false_alarm_rate.
        self.offset_ = float(np.nextafter(info.settings["false_alarm_rate"] or 0, 1))
        self.quantization_error_ = info.quantization_error
        self.topographic_error_ = info.topographic_error
        return self

    def score_samples(self, X: ArrayLike) -> NDArray[np.float64]:
        """Returns each row's p-value: higher is more normal, and 0 if the row cannot be scored."""
        scores = self._query_model(X, lambda model, rows: model.score(rows, count=False))
        return np.asarray(np.nan_to_num(scores.p_value, nan=0))

    def decision_function(self, X: ArrayLike) -> NDArray[np.float64]:
        """Returns `score_samples` minus `offset_`, which is negative for an outlier."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: ArrayLike) -> NDArray[np.int64]:
        """Returns -1 for an outlier and 1 for an inlier."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        """Returns the (x, y) of each row's BMU, or NaN if the row has no BMU."""
        bmus = self._query_model(X, lambda model, rows: model.bmu(rows))
        coordinates = np.column_stack([bmus.x, bmus.y])
        return np.where(coordinates < 0, np.nan, coordinates)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Returns the negated quantization error, so higher is better. `y` is ignored."""
        return -self._query_model(X, Model.evaluate).quantization_error

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        check_is_fitted(self)
        return np.array(["x", "y"], object)

    @property
    def model_(self) -> Model:
        check_is_fitted(self)
        return self._fitted.call_with_model(self.client, _verify_model_exists)

    def release(self) -> None:
        """Drops the reference to the model on the server. The next use imports it again."""
        if self.__sklearn_is_fitted__():
            self._fitted.release()

    def _validate_rows(self, X: Any, reset: bool) -> Rows:
        """Returns a numeric array, or a mixed data frame with the column names of `fit`."""
        if is_pandas_instance(X, "DataFrame") and not all(map(is_numeric_dtype, X.dtypes)):
            validate_data(self, X, reset=reset, skip_check_array=True)
            names = getattr(self, "feature_names_in_", range(self.n_features_in_))
            frame: Rows = X.set_axis(names, axis="columns")
            return frame
        check_params = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}
        return np.asarray(validate_data(self, X, reset=reset, **check_params))

    def _query_model(self, X: ArrayLike, function: Callable[[Model, Rows], _Result]) -> _Result:
        check_is_fitted(self)
        rows = self._validate_rows(X, reset=False)
        return self._fitted.call_with_model(self.client, lambda model: function(model, rows))

"""The `Model` class: scoring, evaluation, views and export."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from somd._calls import Calls
from somd._columns import is_pandas_instance
from somd._errors import InvalidArgumentError
from somd._options import FilePath
from somd._progress import emit_warnings
from somd._proto import Message, make_message, to_dataclass, unpack_array
from somd._results import Cells, Clusters, Evaluation, ModelInfo, Picture
from somd._scoring import Bmus, Scores, find_bmus, score_table
from somd._settings import ScoreMethod
from somd._table import Batches, Column, Frame, Rows, Table, has_column_names, read_table
from somd._upload import Upload

if TYPE_CHECKING:
    import pandas as pd

View: TypeAlias = Literal[
    "umatrix", "hits", "plane", "errors", "labels", "clusters", "training_curve", "live_hits"
]


class Model:
    """A handle to one model version or, if `version` is None, to the currently served version.

    Thread-safe, and holds no codebook. Obtain one from a `Client`.
    """

    def __init__(self, calls: Calls, name: str, version: int | None = None) -> None:
        self.name = name
        self.version = version or None
        self._calls = calls
        self._known_features: Sequence[str] = ()

    def __repr__(self) -> str:
        version = f"version {self.version}" if self.version else "served version"
        return f"<somd.Model {self.name!r}, {version}, at {self._calls.channel.options.server}>"

    def _repr_svg_(self) -> str:
        return self.plot().svg

    def info(self) -> ModelInfo:
        """Returns the model's features with their types, its settings and its quality metrics."""
        return ModelInfo._from_proto(
            self._calls.call_unary("GetModel", self._make_request("GetModelRequest"))
        )

    @overload
    def score(  # type: ignore[overload-overlap,unused-ignore]
        self, rows: Frame, *, explain: int = ..., method: ScoreMethod | None = ...,
        false_alarm_rate: float | None = ..., count: bool = ...,
    ) -> "pd.DataFrame": ...  # fmt: skip

    @overload
    def score(
        self, rows: Rows, *, explain: int = ..., method: ScoreMethod | None = ...,
        false_alarm_rate: float | None = ..., count: bool = ...,
    ) -> Scores: ...  # fmt: skip

    def score(
        self,
        rows: Rows,
        *,
        explain: int = 0,
        method: ScoreMethod | None = None,
        false_alarm_rate: float | None = None,
        count: bool = True,
    ) -> Any:
        """Returns each row's anomaly score. A data frame yields a data frame with the same index.

        Args:
            explain: The number of contributing features to report per row, at most 64.
            method: Overrides the model's scoring method.
            false_alarm_rate: Overrides the model's false-alarm rate.
            count: Whether to include the rows in drift monitoring.
        """
        request = self._make_request(
            "ScoreRequest",
            explain=explain or None,
            method=method,
            false_alarm_rate=false_alarm_rate,
            uncounted=None if count else True,
        )
        return self._query_rows(rows, lambda table: score_table(self._calls, request, table))

    @overload
    def bmu(  # type: ignore[overload-overlap,unused-ignore]
        self, rows: Frame, *, k: int = ..., classify: bool = ..., clusters: bool | int = ...,
        max_distance: float | None = ..., max_angle: float | None = ...,
    ) -> "pd.DataFrame": ...  # fmt: skip

    @overload
    def bmu(
        self, rows: Rows, *, k: int = ..., classify: bool = ..., clusters: bool | int = ...,
        max_distance: float | None = ..., max_angle: float | None = ...,
    ) -> Bmus: ...  # fmt: skip

    def bmu(
        self,
        rows: Rows,
        *,
        k: int = 1,
        classify: bool = False,
        clusters: bool | int = False,
        max_distance: float | None = None,
        max_angle: float | None = None,
    ) -> Any:
        """Finds each row's BMU. A data frame yields a data frame with the same index.

        Args:
            k: The number of nearest cells to return.
            classify: Add the cell's label. The model must have been trained with labels.
            clusters: Add the cell's cluster. An int sets the cluster count; True detects it.
            max_distance: A row farther than this from its BMU, in scaled units, gets cell -1.
            max_angle: Like `max_distance`, in degrees, for a cosine model.
        """
        if max_distance is not None and max_angle is not None:
            raise InvalidArgumentError("max_distance and max_angle are mutually exclusive")
        request = self._make_request(
            "FindBmuRequest",
            k=k,
            classify=classify,
            clusters=0 if clusters is True else clusters or None,
            max_distance=max_distance,
            max_angle=max_angle,
        )
        return self._query_rows(rows, lambda table: find_bmus(self._calls, request, table))

    def evaluate(
        self, rows: Batches, *, labels: Column | None = None, weights: Column | None = None
    ) -> Evaluation:
        """Computes the model's quality metrics on `rows`."""
        upload = Upload(
            self._make_request("EvaluateRequest"), rows, self._make_table_reader(labels, weights)
        )
        response = upload.send_with_retries(self._calls, "Evaluate")
        first_error = upload.restore_row_error(response.first_error)
        return to_dataclass(Evaluation, response, first_error=first_error)

    def recalibrate(
        self,
        rows: Batches,
        *,
        weights: Column | None = None,
        method: ScoreMethod | None = None,
        false_alarm_rate: float | None = None,
        contamination: float | None = None,
        staged: bool = False,
    ) -> "Model":
        """Publishes and returns a version with this codebook, calibrated on new normal `rows`."""
        scoring = make_message(
            "ScoringSettings",
            method=method,
            false_alarm_rate=false_alarm_rate,
            contamination=contamination,
        )
        request = self._make_request("RecalibrateRequest", scoring=scoring, staged=staged)
        upload = Upload(request, rows, self._make_table_reader(weights=weights))
        info = self._calls.call_client_stream_once("Recalibrate", upload.generate_requests())
        emit_warnings(map(upload.restore_row_error, info.warnings))
        return Model(self._calls, self.name, info.version)

    def cells(self) -> Cells:
        return Cells._from_proto(
            self._calls.call_server_stream("GetCells", self._make_request("GetCellsRequest"))
        )

    def clusters(self, count: int | None = None) -> Clusters:
        """Groups the cells into `count` clusters. By default the count is detected."""
        request = self._make_request("GetClustersRequest", count=count)
        return Clusters._from_proto(self._calls.call_unary("GetClusters", request))

    def view(
        self, view: View = "umatrix", *, feature: str | None = None, clusters: int | None = None
    ) -> NDArray[np.float64]:
        """Returns a view's values, indexed by [y, x], or by epoch for "training_curve"."""
        request = self._make_request(
            "GetViewRequest", view=view, feature=feature, clusters=clusters
        )
        response = self._calls.call_unary("GetView", request)
        if view == "training_curve":
            return unpack_array(response.values)
        width, height = Model(self._calls, self.name, response.version).info().grid
        return unpack_array(response.values).reshape(height, width)

    def plot(
        self, view: View = "umatrix", *, feature: str | None = None, clusters: int | None = None
    ) -> Picture:
        """Renders a view as SVG. The "plane" view requires `feature`."""
        request = self._make_request(
            "GetViewRequest", view=view, feature=feature, clusters=clusters
        )
        return Picture(
            self._download_bytes("Plot", make_message("PlotRequest", view=request)).decode()
        )

    def report(self, *, clusters: int | None = None) -> str:
        """Returns a self-contained HTML page with the quality metrics and every view."""
        request = self._make_request("GetReportRequest", clusters=clusters)
        return self._download_bytes("GetReport", request).decode()

    def export(self, format: Literal["somd", "cod"] = "somd") -> bytes:  # noqa: A002
        """Serializes the full model, or a SOM_PAK codebook for "cod", for `Client.import_model`."""
        return self._download_bytes(
            "ExportModel", self._make_request("ExportModelRequest", format=format)
        )

    def save(self, path: FilePath) -> None:
        """Atomically writes an export to `path`, as a SOM_PAK codebook if it ends in .cod."""
        target_path = Path(path).resolve()
        data = self.export("cod" if target_path.suffix.lower() == ".cod" else "somd")
        with tempfile.TemporaryDirectory(prefix=".", dir=target_path.parent) as temp_directory:
            temp_path = Path(temp_directory, target_path.name)
            with temp_path.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if target_path.exists():
                temp_path.chmod(target_path.stat().st_mode)
            temp_path.replace(target_path)

    def _make_request(self, type_name: str, **fields: Any) -> Message:
        return make_message(type_name, model=self.name, version=self.version, **fields)

    def _download_bytes(self, method: str, request: Message) -> bytes:
        responses = self._calls.call_server_stream(method, request)
        emit_warnings(warning for response in responses for warning in response.warnings)
        return b"".join(response.data for response in responses)

    def _make_table_reader(
        self, labels: Column | None = None, weights: Column | None = None
    ) -> Callable[[Rows], Table]:
        features = self.info().features
        return lambda rows: read_table(rows, features, labels=labels, weights=weights)

    def _query_rows(self, rows: Any, send_table: Callable[[Table], Scores | Bmus]) -> Any:
        if isinstance(rows, Iterator):
            raise InvalidArgumentError(
                "rows must not be an iterator; call score() or bmu() once per batch"
            )
        result = (
            self._query_named_columns(rows, send_table)
            if has_column_names(rows)
            else send_table(read_table(rows))
        )
        if is_pandas_instance(rows, "DataFrame"):
            return result.to_frame(rows.index)
        return result.to_frame([rows.name]) if is_pandas_instance(rows, "Series") else result

    def _query_named_columns(
        self, rows: Rows, send_table: Callable[[Table], Scores | Bmus]
    ) -> Scores | Bmus:
        """Caches the model's features to save a GetModel RPC, and refreshes them on a mismatch."""
        known_features = self._known_features = self._known_features or self.info().features
        try:
            table = read_table(rows, known_features)
            # The server detects stale features only if the columns are sent with names. A row
            # error may be about a feature that the served version no longer has.
            if self.version or (table.column_names and not table.row_errors):
                return send_table(table)
        except InvalidArgumentError:
            if self.version or self.info().features == known_features:
                raise
        self._known_features = self.info().features
        return send_table(read_table(rows, self._known_features))

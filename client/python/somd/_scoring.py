"""Chunked Score and FindBmu RPCs, and their columnar results."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from somd._calls import Calls
from somd._proto import Message, unpack_array, unpack_sint32_array
from somd._results import Difference, convert_differences
from somd._table import Table

if TYPE_CHECKING:
    import pandas as pd

_Columns: TypeAlias = dict[str, NDArray[Any]]
_MAX_CONCURRENT_RPCS = 4
_MISSING_DIFFERENCE = Difference("", math.nan, math.nan, math.nan)


@dataclass(frozen=True)
class Explanation:
    """The feature contributions to a row's score."""

    features: tuple[Difference, ...]
    """The row's differences from the expected values, in descending order of `share`."""
    isolated_cell: bool
    """Whether the score is mainly due to the BMU's distance from most training rows."""
    cell_features: tuple[Difference, ...]
    """If `isolated_cell` is true, the BMU's differences from those training rows."""


@dataclass(frozen=True, eq=False)
class Scores:
    """One entry per row. A failed row has NaN values, `cell` -1 and `is_anomaly` true."""

    version: int
    score: NDArray[np.float64]
    """Higher is more anomalous."""
    p_value: NDArray[np.float64]
    """The estimated fraction of normal rows that score at least as high."""
    is_anomaly: NDArray[np.bool_]
    cell: NDArray[np.int64]
    hits: NDArray[np.float64]
    rarity: NDArray[np.float64]
    distance: NDArray[np.float64]
    error: NDArray[np.object_]
    """The row's error message, or an empty string."""
    explanation: Sequence[Explanation] | None = None

    def to_frame(self, index: Any = None) -> "pd.DataFrame":
        """Returns a data frame with the same columns as `som score`."""
        names = ("score", "p_value", "is_anomaly", "cell", "hits", "rarity", "distance")
        columns = {name: getattr(self, name) for name in names}
        if self.explanation is not None:
            columns |= _flatten_explanations(self.explanation)
        return _make_data_frame(columns, self, index)


@dataclass(frozen=True, eq=False)
class Bmus:
    """One entry per row. If k > 1, `cell`, `x`, `y` and `distance` have k per row, nearest first.

    A failed row has -1 and NaN. A row beyond `max_distance` or `max_angle` keeps its `distance`.
    """

    version: int
    cell: NDArray[np.int64]
    x: NDArray[np.int64]
    y: NDArray[np.int64]
    distance: NDArray[np.float64]
    error: NDArray[np.object_]
    """The row's error message, or an empty string."""
    label: NDArray[np.object_] | None = None
    label_share: NDArray[np.float64] | None = None
    cluster: NDArray[np.int64] | None = None

    def to_frame(self, index: Any = None) -> "pd.DataFrame":
        """Returns a data frame with the same columns as `som bmu`."""
        ranked = {name: np.atleast_2d(getattr(self, name).T) for name in _RANKED_FIELDS}
        columns = {
            f"{name}_{rank + 1}" if rank else name: values[rank]
            for rank in range(len(ranked["cell"]))
            for name, values in ranked.items()
        }
        for name in ("label", "label_share", "cluster"):
            if getattr(self, name) is not None:
                columns[name] = getattr(self, name)
        return _make_data_frame(columns, self, index)


_RANKED_FIELDS = ("cell", "x", "y", "distance")


def score_table(calls: Calls, request: Message, table: Table) -> Scores:
    def decode_response(response: Message) -> _Columns:
        columns = {
            "score": unpack_array(response.scores),
            "p_value": unpack_array(response.p_values),
            "is_anomaly": unpack_array(response.is_anomaly, np.bool_),
            "cell": unpack_sint32_array(response.cells),
            "hits": unpack_array(response.hits),
            "rarity": unpack_array(response.rarities),
            "distance": unpack_array(response.distances),
        }
        if request.explain:
            columns["explanation"] = np.fromiter(
                map(_convert_explanation, response.explanations), object
            )
        return columns

    return Scores(
        **_call_in_chunks(
            calls, "Score", request, table, decode_response, 48 * (1 + request.explain)
        )
    )


def find_bmus(calls: Calls, request: Message, table: Table) -> Bmus:
    shape = (-1, request.k) if request.k > 1 else (-1,)

    def decode_response(response: Message) -> _Columns:
        cell = unpack_sint32_array(response.cells).reshape(shape)
        y, x = np.divmod(cell, response.grid_width)
        x[cell < 0] = -1
        distance = unpack_array(response.distances).reshape(shape)
        columns: _Columns = {"cell": cell, "x": x, "y": y, "distance": distance}
        if request.classify:
            columns["label"] = np.fromiter(response.labels, object)
            columns["label_share"] = unpack_array(response.label_shares)
        if request.HasField("clusters"):
            columns["cluster"] = unpack_sint32_array(response.clusters)
        return columns

    return Bmus(
        **_call_in_chunks(calls, "FindBmu", request, table, decode_response, 12 * request.k)
    )


def _call_in_chunks(
    calls: Calls,
    method: str,
    request: Message,
    table: Table,
    decode_response: Callable[[Message], _Columns],
    response_bytes_per_row: int,
) -> dict[str, Any]:
    """Sends the first chunk alone, then pins the remaining chunks to the version that served it."""
    errors = np.empty(len(table), object)
    errors.fill("")

    def send_chunk(chunk: slice, version: int) -> Message:
        chunk_request = type(request)()
        chunk_request.CopyFrom(request)
        chunk_request.version = version
        table.write_chunk(chunk, chunk_request.rows)
        response = calls.call_unary(method, chunk_request)
        for error in response.errors:
            errors[chunk.start + error.row] = error.message
        return response

    def store_chunk(chunk: slice, columns: _Columns) -> None:
        for name, values in columns.items():
            all_columns[name][chunk] = values

    def process_chunk(chunk: slice) -> None:
        store_chunk(chunk, decode_response(send_chunk(chunk, response.version)))

    first_chunk, *remaining_chunks = table.split_into_chunks(response_bytes_per_row)
    response = send_chunk(first_chunk, request.version)
    all_columns = first_columns = decode_response(response)
    if remaining_chunks:
        all_columns = {
            name: np.empty((len(table), *values.shape[1:]), values.dtype)
            for name, values in first_columns.items()
        }
        store_chunk(first_chunk, first_columns)
        with ThreadPoolExecutor(_MAX_CONCURRENT_RPCS) as pool:
            list(pool.map(process_chunk, remaining_chunks))
    for row, message in table.row_errors.items():
        errors[row] = message
    return {"version": response.version, "error": errors, **all_columns}


def _convert_explanation(message: Message) -> Explanation:
    features, cell_features = map(convert_differences, (message.features, message.cell_features))
    return Explanation(features, message.isolated_cell, cell_features)


def _flatten_explanations(explanations: Sequence[Explanation]) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for rank in range(max((len(explanation.features) for explanation in explanations), default=0)):
        ranked = [
            explanation.features[rank] if rank < len(explanation.features) else _MISSING_DIFFERENCE
            for explanation in explanations
        ]
        for name in ("feature", "seen", "expected", "share"):
            columns[f"{name}_{rank + 1}"] = [getattr(difference, name) for difference in ranked]
    columns["isolated_cell"] = [explanation.isolated_cell for explanation in explanations]
    columns["cell_features"] = [explanation.cell_features for explanation in explanations]
    return columns


def _make_data_frame(columns: dict[str, Any], result: Scores | Bmus, index: Any) -> "pd.DataFrame":
    import pandas as pd

    frame = pd.DataFrame({**columns, "error": result.error}, index=index, copy=False)
    frame.attrs["version"] = result.version
    return frame

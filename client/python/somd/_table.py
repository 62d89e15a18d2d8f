"""Converts arrays, data frames and mappings to Rows messages."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from somd._column_matching import ColumnIndex
from somd._columns import (
    is_date_or_time_column,
    is_numeric_dtype,
    is_pandas_instance,
    is_scalar,
    to_labels,
    to_numeric_array,
)
from somd._errors import InvalidArgumentError
from somd._progress import emit_warnings
from somd._proto import Message
from somd._text_column import TextColumn, encode_text_column, is_text_column

CHUNK_BYTES = 1 << 20


class Frame(Protocol):
    """A pandas DataFrame or Series, declared structurally so that type checks need no pandas."""

    @property
    def iloc(self) -> Any: ...


Rows: TypeAlias = Frame | ArrayLike | Mapping[str, Any] | Sequence[Mapping[str, Any]]
"""A table or a single row: a data frame, an array, or a mapping from name to column or scalar."""
Column: TypeAlias = str | ArrayLike | Sequence[Any]
"""One value per row, or the name of the column that contains them."""


@dataclass(frozen=True)
class Table:
    """Validated rows. If `column_names` is empty, columns are matched to features by position."""

    values: NDArray[Any]
    column_names: Sequence[str] = ()
    weights: NDArray[Any] | None = None
    labels: list[str] | None = None
    is_one_dimensional: bool = False
    """Whether the input was 1-D, and so could be either one row or one column."""
    text_columns: Mapping[int, TextColumn] = field(default_factory=dict)
    """Keyed by column index, in ascending order."""
    row_errors: Mapping[int, str] = field(default_factory=dict)
    """Keyed by row index. These rows have no values, so the server fails and counts them too."""

    def __len__(self) -> int:
        return len(self.values)

    def align_columns(self, names: Sequence[str]) -> "Table":
        """Reorders and renames the columns to `names`. A no-op unless they match one-to-one."""
        if list(self.column_names) == list(names):
            return self
        column_index = ColumnIndex(self.column_names)
        matches = [column_index.find_matches(name) for name in names]
        if sorted(matches, key=tuple) != [[index] for index in range(len(self.column_names))]:
            return self
        old_indices = [index for [index] in matches]
        text_columns = {
            new_index: self.text_columns[old_index]
            for new_index, old_index in enumerate(old_indices)
            if old_index in self.text_columns
        }
        return replace(
            self, values=self.values[:, old_indices], column_names=names, text_columns=text_columns
        )

    def split_into_chunks(self, response_bytes_per_row: int = 0) -> list[slice]:
        """Returns one or more row ranges, limiting each request and response to about 1 MiB."""
        row_bytes = self.values.shape[1] * (4 if self._uses_float32() else 8)
        row_bytes += 0 if self.weights is None else 8
        row_bytes += 2 + max(map(len, self.labels)) if self.labels else 0
        row_bytes += sum(column.bytes_per_row for column in self.text_columns.values())
        step = max(CHUNK_BYTES // max(row_bytes, response_bytes_per_row), 1)
        return [slice(start, start + step) for start in range(0, max(len(self), 1), step)]

    def write_chunk(self, chunk: slice, rows: Message) -> None:
        buffers, dtype = (rows.floats, "<f4") if self._uses_float32() else (rows.doubles, "<f8")
        buffers.append(np.ascontiguousarray(self.values[chunk], dtype).tobytes())
        rows.width = self.values.shape[1]
        rows.features.extend(self.column_names)
        if self.weights is not None:
            rows.weights.append(self.weights[chunk].astype("<f8").tobytes())
        if self.labels is not None:
            rows.labels.extend(self.labels[chunk])
        for index, column in self.text_columns.items():
            column.write_chunk(chunk, rows.text_columns.add(column=index))

    def _uses_float32(self) -> bool:
        return _fits_float32(self.values.dtype)


def has_column_names(rows: object) -> bool:
    return _get_named_columns(rows) is not None


def read_table(
    rows: Any,
    model_features: Sequence[str] | None = None,
    *,
    labels: Column | None = None,
    weights: Column | None = None,
    categorical: Sequence[str] = (),
) -> Table:
    """Converts the columns that match `model_features`.

    If that is None, converts all columns except dates and times that are not in `categorical`.
    """
    columns = _get_named_columns(rows)
    if columns is None:
        table = _convert_array(to_numeric_array(rows, "rows"))
    else:
        indices = columns.get_indices_except(
            [name for name in (labels, weights) if isinstance(name, str)]
        )
        if model_features is None:
            indices = columns.exclude_dates_and_times(indices, categorical)
        table = columns.to_table(indices, model_features)
    if labels is not None:
        table = replace(table, labels=to_labels(_resolve_column(labels, "labels", columns, table)))
    if weights is not None:
        column = _resolve_column(weights, "weights", columns, table)
        table = replace(table, weights=to_numeric_array(column, "weights"))
    return table


def _fits_float32(dtype: np.dtype[Any]) -> bool:
    return dtype.itemsize <= (4 if dtype.kind == "f" else 2)


def _convert_array(values: NDArray[Any]) -> Table:
    if values.ndim not in (1, 2) or values.shape[-1] == 0:
        raise InvalidArgumentError(
            f"rows: expected shape (row_count, column_count) or (column_count,), got {values.shape}"
        )
    return Table(np.atleast_2d(values), is_one_dimensional=values.ndim == 1)


def _to_column_name(key: object) -> str:
    """Maps the integer key 2 to "f2", the default name of column 2 of an array."""
    return f"f{key}" if not isinstance(key, str) and isinstance(key, Integral) else str(key)


class _NamedColumns:
    """Named columns, each an array or a scalar."""

    def __init__(
        self, keys: Sequence[object], source: Any, is_one_dimensional: bool = False
    ) -> None:
        self.keys = keys
        self.names = [_to_column_name(key) for key in keys]
        self.source = source
        self.is_one_dimensional = is_one_dimensional

    @cached_property
    def _column_index(self) -> ColumnIndex:
        return ColumnIndex(self.names)

    def get_column(self, index: int) -> Any:
        return self.source[index]

    def convert_columns(self, indices: Sequence[int]) -> tuple[NDArray[Any], dict[int, TextColumn]]:
        """Returns a table's `values` and `text_columns`."""
        columns: list[NDArray[Any]] = []
        text_columns = {}
        for output_index, index in enumerate(indices):
            values, display_name = self.get_column(index), f'column "{self.names[index]}"'
            if is_text_column(values):
                column, text_columns[output_index] = encode_text_column(values, display_name)
            else:
                column = to_numeric_array(values, display_name)
            columns.append(column)
            if column.ndim > 1 or column.shape != columns[0].shape:
                raise InvalidArgumentError(
                    f"{display_name} has shape {column.shape}; "
                    "columns must be all scalars or all 1-D with equal length"
                )
        return np.array(columns).T.reshape(-1, len(columns)), text_columns

    def find_column(self, name: str) -> int:
        """Returns the index of the only column that matches `name`, or raises."""
        indices = self._column_index.find_matches(name)
        if not indices:
            raise InvalidArgumentError(f'column "{name}" not found')
        if len(indices) > 1:
            matches = ", ".join(f'"{self.names[index]}"' for index in indices)
            raise InvalidArgumentError(f'column "{name}" is ambiguous: it matches {matches}')
        return indices[0]

    def get_indices_except(self, excluded_names: Sequence[str]) -> list[int]:
        excluded_indices = {self.find_column(name) for name in excluded_names}
        return [index for index in range(len(self.names)) if index not in excluded_indices]

    def exclude_dates_and_times(
        self, indices: Sequence[int], kept_names: Sequence[str]
    ) -> list[int]:
        """Warns about each such column. As a feature, it would make every later row an anomaly."""
        kept_indices = self._find_all_matches(kept_names)
        excluded_indices = [
            index
            for index in indices
            if index not in kept_indices and is_date_or_time_column(self.get_column(index))
        ]
        emit_warnings(
            f'excluded column "{self.names[index]}", which contains dates or times'
            for index in excluded_indices
        )
        return [index for index in indices if index not in excluded_indices]

    def to_table(self, indices: Sequence[int], features: Sequence[str] | None) -> Table:
        """Converts the columns at `indices` that match `features`, or all of them if it is None."""
        match_by_name = True
        if features is not None:
            indices, match_by_name = self._select_feature_columns(indices, features)
        if not indices:
            detail = (
                f'that matches a feature, such as "{features[0]}"' if features else "to train on"
            )
            raise InvalidArgumentError(f"rows has no column {detail}")
        names = [self.names[index] for index in indices] if match_by_name else []
        if len(set(names)) < len(names):
            [(name, count)] = Counter(names).most_common(1)
            raise InvalidArgumentError(f'column "{name}" appears {count} times')
        values, text_columns = self.convert_columns(indices)
        return Table(
            values, names, is_one_dimensional=self.is_one_dimensional, text_columns=text_columns
        )

    def _find_all_matches(self, names: Sequence[str]) -> set[int]:
        return {index for name in names for index in self._column_index.find_matches(name)}

    def _select_feature_columns(
        self, indices: Sequence[int], features: Sequence[str]
    ) -> tuple[Sequence[int], bool]:
        """Returns the indices of the columns to send, and whether they are matched by name.

        Drops the columns that match no feature, since they may have any type. The server assigns
        the remaining columns to features, and reports ambiguous matches.
        """
        matches = self._find_all_matches(features)
        matching_indices = [index for index in indices if index in matches]
        if not matching_indices and indices and self._can_match_by_position(features, indices):
            return indices, False
        return matching_indices, True

    def _can_match_by_position(self, features: Sequence[str], indices: Sequence[int]) -> bool:
        """Integer keys must be 0, 1, 2, ...; other keys require default names in `features`."""
        keys = [self.keys[index] for index in indices]
        if any(isinstance(key, Integral) for key in keys):
            return keys == list(range(len(keys)))
        return all(re.fullmatch(r"f\d+", name) for name in features)


class _DataFrameColumns(_NamedColumns):
    def get_column(self, index: int) -> Any:
        return self.source.iloc[:, index]

    def convert_columns(self, indices: Sequence[int]) -> tuple[NDArray[Any], dict[int, TextColumn]]:
        """Avoids a copy if all columns have the same NumPy dtype."""
        frame = self.source if len(indices) == len(self.names) else self.source.iloc[:, indices]
        dtypes = set(frame.dtypes.tolist())
        if all(isinstance(dtype, np.dtype) and is_numeric_dtype(dtype) for dtype in dtypes):
            return np.asarray(frame.to_numpy(dtype=np.result_type(*dtypes))), {}
        return super().convert_columns(indices)


class _RecordColumns(_NamedColumns):
    """The columns of a sequence of mappings, each of which is one row."""

    def get_column(self, index: int) -> Any:
        key = self.keys[index]
        return [record.get(key) for record in self.source]

    def to_table(self, indices: Sequence[int], features: Sequence[str] | None) -> Table:
        """Fails each row that lacks a valid value for one of `features`."""
        if features is None:
            return super().to_table(indices, features)
        indices, match_by_name = self._select_feature_columns(indices, features)
        keys = [self.keys[index] for index in indices]
        if match_by_name:
            keys += [name for name in features if not self._column_index.find_matches(name)]
        errors = [_find_record_error(record, keys) for record in self.source]
        columns = [
            [
                None if error else record[key]
                for record, error in zip(self.source, errors, strict=True)
            ]
            for key in keys
        ]
        table = _NamedColumns(keys, columns).to_table(range(len(keys)), features)
        return replace(table, row_errors={row: error for row, error in enumerate(errors) if error})


def _find_record_error(record: Mapping[object, object], keys: Sequence[object]) -> str | None:
    for key in keys:
        if key not in record:  # It may be misspelled, so it is not a missing value.
            return f'column "{key}": the row has no such key; use None for a missing value'
        if not is_scalar(record[key]):
            return f'column "{key}": expected a number or text, got {type(record[key]).__name__}'
    return None


def _get_named_columns(rows: Any) -> _NamedColumns | None:
    if isinstance(rows, np.ndarray):
        fields = rows.dtype.names
        return _NamedColumns(fields, [rows[name] for name in fields]) if fields else None
    if is_pandas_instance(rows, "DataFrame"):
        return _DataFrameColumns(rows.columns.tolist(), rows)
    if is_pandas_instance(rows, "Series"):
        return _NamedColumns(rows.index.tolist(), rows.tolist(), is_one_dimensional=True)
    if isinstance(rows, Mapping):
        return _NamedColumns(list(rows), list(rows.values()))
    if isinstance(rows, Sequence) and rows and all(isinstance(row, Mapping) for row in rows):
        return _RecordColumns(list(dict.fromkeys(key for row in rows for key in row)), rows)
    # Arrow and Polars tables also convert to arrays, which would discard the column names.
    names = getattr(rows, "column_names", None) or getattr(rows, "columns", None)
    return None if names is None else _NamedColumns(list(names), [rows[name] for name in names])


def _resolve_column(
    argument: Any, parameter_name: str, columns: _NamedColumns | None, table: Table
) -> Any:
    """Returns the values of a `Column` argument, one per row of `table`."""
    if isinstance(argument, str):
        if columns is None:
            raise InvalidArgumentError(
                f'{parameter_name}="{argument}" requires rows with column names'
            )
        column = columns.get_column(columns.find_column(argument))
        return column if np.ndim(column) else [column]
    if np.shape(argument) != (len(table),):
        raise InvalidArgumentError(
            f"{parameter_name} must have shape ({len(table)},), got {np.shape(argument)}"
        )
    both_indexed = isinstance(columns, _DataFrameColumns) and is_pandas_instance(argument, "Series")
    if columns and both_indexed and not argument.index.equals(columns.source.index):
        raise InvalidArgumentError(
            f"{parameter_name}.index differs from rows.index; "
            f"align them, or pass {parameter_name}.to_numpy()"
        )
    return argument


Batches: TypeAlias = Rows | Iterator[Rows]
"""Rows, or an iterator over batches of rows for data that does not fit in memory."""

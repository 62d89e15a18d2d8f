"""Dictionary-encodes the columns that contain text. Never imports pandas."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import count, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from somd._columns import NUMBER_TYPES, is_pandas_instance, to_text
from somd._errors import InvalidArgumentError
from somd._proto import Message, pack_uint32_array

_MAX_TEXT_LENGTH = 256  # The server reads only this many bytes of a category.
_MAX_INDEX_BYTES = 3
_SMALL_DICTIONARY_LENGTH = 1 << 16


@dataclass(frozen=True)
class TextColumn:
    """The text of row i is `values[indices[i]]`. If that is empty, the row's number applies."""

    values: NDArray[np.object_]
    indices: NDArray[np.intp]

    @cached_property
    def bytes_per_row(self) -> int:
        """An estimate for sizing chunks. In a large dictionary, each row may add a value."""
        lengths = list(map(len, self.values))
        return _MAX_INDEX_BYTES + (max(lengths) if sum(lengths) > _SMALL_DICTIONARY_LENGTH else 0)

    def write_chunk(self, chunk: slice, message: Message) -> None:
        """Fills a TextColumn message with the rows in `chunk`, and only the values they use."""
        indices = self.indices[chunk]
        is_used = np.zeros(len(self.values), np.bool_)
        is_used[indices] = True
        used_indices = np.flatnonzero(is_used)
        chunk_indices = np.empty(len(self.values), np.uint32)
        chunk_indices[used_indices] = np.arange(len(used_indices))
        message.values.extend(self.values[used_indices].tolist())
        message.indices.append(pack_uint32_array(chunk_indices[indices]))


def is_text_column(values: Any) -> bool:
    """Whether a column or scalar has a string or categorical dtype, or contains a string."""
    if isinstance(values, NUMBER_TYPES):
        return False
    if is_pandas_instance(values, "Series") and not isinstance(values.dtype, np.dtype):
        return values.dtype == "category" or values.dtype.type is str
    if not isinstance(values, list | tuple):
        array = np.asarray(values)
        if array.dtype.kind != "O":
            return array.dtype.kind in "SUT"
        values = array.flat
    return any(map(isinstance, values, repeat((str, bytes))))


def encode_text_column(values: Any, display_name: str) -> tuple[NDArray[Any], TextColumn]:
    """Returns the column's numbers, in the shape of `values` with NaN for text, and its text.

    Numbers stay numbers, so that only the server decides how they are spelled as categories.
    """
    indices, distinct_values = _factorize(values, display_name)
    numbers = np.full(len(distinct_values), np.nan)
    texts = np.full(len(distinct_values), "", object)
    for index, value in enumerate(distinct_values):
        if isinstance(value, str) or not isinstance(value, NUMBER_TYPES):
            texts[index] = to_text(value)[:_MAX_TEXT_LENGTH]
        else:
            numbers[index] = value
    text_column = TextColumn(texts, indices.ravel())
    if np.isnan(numbers).all():  # Does not widen a float32 table, and allocates nothing.
        return np.broadcast_to(np.float32(np.nan), indices.shape), text_column
    return numbers[indices], text_column


def _factorize(values: Any, display_name: str) -> tuple[NDArray[np.intp], list[Any]]:
    """Returns each element's index into a list of the distinct values, and that list."""
    if is_pandas_instance(values, "Series") and (
        values.dtype == "category" or getattr(values.dtype, "storage", None) == "pyarrow"
    ):  # Avoids creating a Python object per row.
        indices, distinct_values = values.factorize(use_na_sentinel=False)
        return indices, distinct_values.tolist()
    array = np.asarray(values, object)
    if np.ma.is_masked(values):
        array = np.where(values.mask, np.array(None), array)
    index_by_value: dict[Any, int] = defaultdict(count().__next__)
    try:
        indices = np.fromiter(map(index_by_value.__getitem__, array.flat), np.intp, array.size)
    except TypeError as error:
        raise InvalidArgumentError(f"{display_name}: expected numbers or text: {error}") from None
    return indices.reshape(array.shape), list(index_by_value)

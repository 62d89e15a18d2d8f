"""Classifies input columns, and converts them to numbers or labels. Never imports pandas."""

import math
import re
import sys
from datetime import date, time
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from somd._errors import InvalidArgumentError

NUMBER_TYPES = (float, int, Real, Decimal, np.bool_)  # The built-in types are the fastest to test.

_NUMERIC_DTYPE_KINDS = "biuf"
_DATE_PATTERN = r"(\d{4}[-/]\d\d[-/]\d\d|\d\d?[-/.]\d\d?[-/.]\d{4})"
_TIME_PATTERN = r"\d\d?:\d\d[\d:.,+\- AMPUTCZ]*"
_DATE_OR_TIME_PATTERN = re.compile(f"{_DATE_PATTERN}([ T]{_TIME_PATTERN})?|{_TIME_PATTERN}")


def is_pandas_instance(value: object, class_name: str) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, getattr(pandas, class_name))


def is_numeric_dtype(dtype: Any) -> bool:
    return dtype.kind in _NUMERIC_DTYPE_KINDS


def is_scalar(value: object) -> bool:
    """Whether `value` is a number, text or a missing value."""
    return isinstance(value, (str, NUMBER_TYPES, bytes)) or _is_missing(value)


def is_date_or_time_column(values: Any) -> bool:
    """Whether the first non-missing value is a date or a time, as an object or as text."""
    if getattr(getattr(values, "dtype", None), "kind", None) == "M":
        return True
    elements = values if np.iterable(values) and not is_scalar(values) else [values]
    first_value = next((value for value in elements if to_text(value)), None)
    if isinstance(first_value, str):
        return bool(_DATE_OR_TIME_PATTERN.fullmatch(first_value))
    return isinstance(first_value, date | time | np.datetime64)


def to_numeric_array(values: Any, display_name: str) -> NDArray[Any]:
    """Returns a real-valued array with NaN for missing values, copying only if necessary.

    Rejects text, dates and categories, although NumPy could cast them. Errors name `display_name`.
    """
    if is_pandas_instance(values, "Series"):
        if is_numeric_dtype(values.dtype) and not isinstance(values.dtype, np.dtype):
            return np.asarray(values.to_numpy(dtype=np.float64, na_value=np.nan))
        if values.dtype == "category":
            raise InvalidArgumentError(f"{display_name}: expected numbers, got categories")
    elif hasattr(values, "toarray"):
        raise InvalidArgumentError(f"{display_name}: expected a dense array; call .toarray()")
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InvalidArgumentError(f"{display_name}: {error}") from None
    if array.dtype.kind == "O":
        numbers = (_to_float(value, display_name) for value in array.flat)
        array = np.fromiter(numbers, np.float64, array.size).reshape(array.shape)
    if not is_numeric_dtype(array.dtype):
        actual_type = "text" if array.dtype.kind in "SUT" else array.dtype
        raise InvalidArgumentError(f"{display_name}: expected numbers, got {actual_type}")
    if type(values) is not np.ndarray and np.ma.is_masked(values):
        return np.where(values.mask, np.nan, array)
    return array


def to_labels(values: Any) -> list[str]:
    """Returns each label as a string. A missing label becomes the empty string."""
    if np.ndim(values) != 1:
        raise InvalidArgumentError(f"labels must be 1-D, got {np.ndim(values)} dimensions")
    return [to_text(value) for value in values]


def to_text(value: Any) -> str:
    """Returns a string that UTF-8 can encode. A missing value becomes the empty string."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if _is_missing(value):
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    # pandas casts an integer column to float if any value is missing.
    is_integer = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value) if is_integer else value)


def _is_missing(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    if pandas is not None and (value is pandas.NA or value is pandas.NaT):
        return True
    is_nan = isinstance(value, float | np.floating) and math.isnan(value)
    return is_nan or value is None or value is np.ma.masked


def _to_float(value: Any, display_name: str) -> float:
    if isinstance(value, NUMBER_TYPES):
        return float(value)
    if _is_missing(value):
        return math.nan
    raise InvalidArgumentError(f"{display_name}: expected numbers, got {value!r:.60}")

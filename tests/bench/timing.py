"""Wall-clock timing of function calls."""

import time
from collections.abc import Callable
from statistics import median


def time_call[T](function: Callable[[], T]) -> tuple[float, T]:
    """Calls `function` once, and returns the elapsed seconds and its result."""
    start_time = time.perf_counter()
    result = function()
    return time.perf_counter() - start_time, result


def measure_seconds(function: Callable[[], object]) -> float:
    return time_call(function)[0]


def measure_min_seconds(function: Callable[[], object], run_count: int) -> float:
    return min(measure_seconds(function) for _ in range(run_count))


def measure_median_seconds(function: Callable[[], object], run_count: int) -> float:
    return median(measure_seconds(function) for _ in range(run_count))

"""Prints measurements as tables, and compares them with performance targets."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import geometric_mean

BYTES_PER_MB = 1e6


class Table:
    """A Markdown table that prints each row when it is added."""

    def __init__(self, title: str, *headers: str, first_column_width: int = 10) -> None:
        self._column_widths = [first_column_width, *(max(len(name), 8) for name in headers[1:])]
        print(f"\n{title}\n")
        self.add_row(*headers)
        self.add_row(*("-" * width for width in self._column_widths))

    def add_row(self, label: str, *values: str | float) -> None:
        texts = [value if isinstance(value, str) else format_number(value) for value in values]
        label_width, *value_widths = self._column_widths
        fields = [label.ljust(label_width), *map(str.rjust, texts, value_widths)]
        print("|", " | ".join(fields), "|", flush=True)


@dataclass(frozen=True)
class TargetResult:
    """A measurement compared with its target. Both values are formatted for display."""

    metric: str
    target: str
    measured: str
    passed: bool


def check_min_ratio(metric: str, ratio: float, min_ratio: float) -> TargetResult:
    return TargetResult(
        metric, f">= {min_ratio:g}x", f"{format_number(ratio)}x", ratio >= min_ratio
    )


def check_max_ratio(metric: str, ratio: float, max_ratio: float) -> TargetResult:
    return TargetResult(
        metric, f"<= {max_ratio:g}x", f"{format_number(ratio)}x", ratio <= max_ratio
    )


def check_min_value(metric: str, value: float, min_value: float) -> TargetResult:
    return TargetResult(metric, f">= {min_value:g}", f"{value:.2f}", value >= min_value)


def check_range(metric: str, value: float, min_value: float, max_value: float) -> TargetResult:
    return TargetResult(
        metric, f"{min_value:g} to {max_value:g}", f"{value:.2f}", min_value <= value <= max_value
    )


def check_condition(metric: str, condition: bool) -> TargetResult:
    return TargetResult(metric, "yes", "yes" if condition else "no", condition)


def check_speedups(
    metric: str,
    speedups: dict[str, float],
    min_mean: float | None = None,
    min_speedup: float | None = None,
) -> Iterator[TargetResult]:
    """Checks the geometric mean and the minimum of `speedups`, which is keyed by workload."""
    if not speedups:  # Every workload was skipped.
        return
    if min_mean:
        yield check_min_ratio(f"{metric}, mean", geometric_mean(speedups.values()), min_mean)
    if min_speedup:
        name = min(speedups, key=speedups.__getitem__)
        yield check_min_ratio(f"{metric}, min ({name})", speedups[name], min_speedup)


def print_target_results(results: Iterable[TargetResult]) -> None:
    table = Table("Targets", "metric", "target", "measured", "status", first_column_width=68)
    for result in results:
        status = "pass" if result.passed else "FAIL"
        table.add_row(result.metric, result.target, result.measured, status)


def print_skipped(subject: str, reason: Exception) -> None:
    print(f"\nSkipped {subject}: {reason}", flush=True)


def format_number(value: float) -> str:
    """Formats `value` in fixed-point notation, with at least three significant digits."""
    decimal_count = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{max(decimal_count, 0)}f}"

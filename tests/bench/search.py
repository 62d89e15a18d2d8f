"""Measures bulk BMU search in process, without a server."""

import json
import tempfile
from collections.abc import Iterator

import numpy as np

from bench.context import BenchmarkContext, Workload
from bench.report import Table, TargetResult, check_max_ratio, check_min_ratio, check_speedups
from harness import run_binary

_VARIANTS = ("cosine", "manhattan", "missing")


def _run_search_benchmark(workload: Workload) -> dict[str, float]:
    """Returns the seconds that each search variant takes on all rows, and "peak_gflops"."""
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        np.save(file.name, workload.single_thread_run.codebook)
        process = run_binary("search_benchmark", workload.rows_path, file.name, "--threads", 1)
    return dict(json.loads(process.stdout))


def benchmark_search(context: BenchmarkContext) -> Iterator[TargetResult]:
    """BMU search time for each metric, compared with the baseline."""
    workloads = context.get_available_workloads()
    table = Table(
        "Bulk BMU search on one thread, in microseconds per row",
        *("workload", "baseline", "somd", "speedup", "unpruned", *_VARIANTS),
        "unpruned / peak FLOP rate",
    )
    speedups, peak_fractions, slowdowns = {}, {}, []
    for name, workload in workloads.items():
        baseline_seconds = workload.baseline.search_seconds
        results = _run_search_benchmark(workload)
        speedups[name] = baseline_seconds / results["euclidean"]
        flop_count = 2 * workload.rows.size * workload.map_width**2
        seconds_at_peak = flop_count / (results["peak_gflops"] * 1e9)
        peak_fractions[name] = seconds_at_peak / results["euclidean"]
        slowdowns += [
            (results[variant] / results["unpruned"], f"{name}, {variant}") for variant in _VARIANTS
        ]
        unit_scale = 1e6 / len(workload.rows)  # From total seconds to microseconds per row.
        table.add_row(
            *(name, baseline_seconds * unit_scale, results["euclidean"] * unit_scale),
            speedups[name],
            *(results[variant] * unit_scale for variant in ("unpruned", *_VARIANTS)),
            f"{seconds_at_peak / results['unpruned']:.0%}",
        )

    metric = "Search speedup over the baseline"
    yield from check_speedups(metric, speedups, min_mean=3)
    # Pruning is ineffective on noise, so a search near the peak FLOP rate also passes there.
    if speedups["noise"] < 2:
        yield check_min_ratio("Search FLOP rate on noise / peak", peak_fractions["noise"], 0.8)
        del speedups["noise"]
    yield from check_speedups(metric, speedups, min_speedup=2)
    max_slowdown, case_name = max(slowdowns)
    yield check_max_ratio(f"Search time / unpruned Euclidean, max ({case_name})", max_slowdown, 4)

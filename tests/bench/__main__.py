"""Runs benchmark suites and prints their results as Markdown tables."""

import argparse
import inspect
import os
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from threadpoolctl import threadpool_info

from bench import (
    anomaly,
    csv_reading,
    http_latency,
    mixed,
    mpi_scaling,
    online,
    python_client,
    search,
    serving,
    sweep,
    training,
)
from bench.context import BenchmarkContext
from bench.datasets import MissingDataError
from bench.report import TargetResult, print_skipped, print_target_results

_SUITES: dict[str, Callable[[BenchmarkContext], Iterable[TargetResult] | None]] = {
    "training": training.benchmark_batch_training,
    "search": search.benchmark_search,
    "bulk": serving.benchmark_bulk_scoring,
    "online": online.benchmark_online_training,
    "latency": serving.benchmark_latency,
    "interference": serving.benchmark_latency_during_training,
    "threads": training.benchmark_thread_scaling,
    "memory": training.benchmark_peak_memory,
    "tenfold": training.benchmark_row_count_scaling,
    "restart": training.benchmark_restart,
    "python": python_client.benchmark_python_client,
    "http": http_latency.benchmark_http_latency,
    "mpi": mpi_scaling.benchmark_mpi_scaling,
    "sizes": sweep.benchmark_input_sizes,
    "methods": sweep.benchmark_training_methods,
    "csv": csv_reading.benchmark_csv_reading,
    "anomaly": anomaly.benchmark_anomaly_detection,
    "mixed": mixed.benchmark_mixed_detection,
    "mixed_speed": mixed.benchmark_mixed_scoring,
}


def _describe_machine() -> str:
    cpu = Path("/proc/cpuinfo").read_text().partition("model name\t: ")[2].partition("\n")[0]
    [blas] = (pool for pool in threadpool_info() if pool["user_api"] == "blas")
    return (
        f"{cpu}, {len(os.sched_getaffinity(0))} cores. "
        f"somd's instruction set: {os.environ.get('SOMD_MAX_ISA', 'auto-detected')}. "
        f"BLAS: {blas['internal_api']} {blas['version']} for {blas.get('architecture')}."
    )


def _parse_arguments() -> argparse.Namespace:
    descriptions = (f"  {name:14}{inspect.getdoc(suite)}" for name, suite in _SUITES.items())
    parser = argparse.ArgumentParser(
        prog="scripts/bench [--avx2]",
        description=__doc__,
        epilog="\n".join(["suites:", *descriptions]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--data-dir",
        type=Path,
        metavar="DIR",
        help="directory of public data sets; docs/performance.md describes its layout",
    )
    parser.add_argument(
        "--no-peers",
        action="store_true",
        help="measure only somd in the anomaly and mixed suites, without scikit-learn's detectors",
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help="suites to run (default: all)")
    args = parser.parse_intermixed_args()
    if unknown_names := [name for name in args.suites if name not in _SUITES]:
        parser.error(f"SUITE must be one of {', '.join(_SUITES)}, got {', '.join(unknown_names)}")
    if args.data_dir and not args.data_dir.is_dir():
        parser.error(f"--data-dir must be a directory, got {args.data_dir}")
    return args


def main() -> int:
    """Returns 1 if a suite named on the command line was skipped for missing data."""
    args = _parse_arguments()
    print(_describe_machine())
    results: list[TargetResult] = []
    exit_status = 0
    with tempfile.TemporaryDirectory() as temporary_directory:
        context = BenchmarkContext(
            args.data_dir, Path(temporary_directory), include_peers=not args.no_peers
        )
        for name in args.suites or _SUITES:
            try:
                results += _SUITES[name](context) or ()
            except MissingDataError as error:
                print_skipped(f"suite {name}", error)
                exit_status = 1 if args.suites else 0
    if results:
        print_target_results(results)
    return exit_status


if __name__ == "__main__":
    sys.exit(main())

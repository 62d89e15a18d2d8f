"""Compares the Python client with the C++ client library, on the same server and rows."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

import numpy as np
import pandas as pd

from bench.context import BenchmarkContext, Workload, train_with_cli
from bench.report import Table, TargetResult, check_max_ratio
from bench.timing import measure_median_seconds, measure_min_seconds
from harness import Server, pb, run_binary
from harness.package import install_package

_BULK_ROW_COUNT = 1_000_000
_ROUND_COUNT = 3
_RUNS_PER_ROUND = 3  # Matches client_bulk.cc.
_SINGLE_ROW_CALL_COUNT = 2000


def benchmark_python_client(context: BenchmarkContext) -> Iterator[TargetResult]:
    """Bulk scoring from Python compared with C++, and single-row latency from Python."""
    install_package()
    # Excludes fashion, of which a million rows take 3 GB.
    workloads = context.get_available_workloads("satellite", "letter", "shuttle", "noise")
    table = Table(
        "Score on a million float32 rows, in seconds",
        *("workload", "C++", "NumPy", "pandas", "NumPy / C++", "pandas / C++"),
    )
    time_ratios = {}
    for name, workload in workloads.items():
        cpp_seconds, *python_seconds = _measure_bulk_seconds(workload)
        ratios = [seconds / cpp_seconds for seconds in python_seconds]
        table.add_row(name, cpp_seconds, *python_seconds, *ratios)
        time_ratios[name] = max(ratios)
    slowest_name = max(time_ratios, key=time_ratios.__getitem__)
    yield check_max_ratio(
        f"Bulk Score time, Python / C++, max ({slowest_name})", time_ratios[slowest_name], 1.3
    )
    _measure_single_row_latency(context.get_workload("letter"))


def _measure_bulk_seconds(workload: Workload) -> list[float]:
    """Returns the C++, NumPy and pandas times. Interleaving them cancels drift in machine load."""
    import somd

    feature_count = workload.rows.shape[1]
    rows = np.resize(workload.rows, (_BULK_ROW_COUNT, feature_count))
    frame = pd.DataFrame(rows).add_prefix("f")
    with (
        Server() as server,
        somd.Client(server.address) as client,
        tempfile.NamedTemporaryFile() as file,
    ):
        train_with_cli(server, "bench", workload.rows_path, workload.map_width)
        rows.tofile(file.name)
        model = client.model("bench")
        cpp_arguments = (server.address, "bench", file.name, feature_count)
        seconds_by_round = [
            (
                float(run_binary("client_bulk", *cpp_arguments).stdout),
                measure_min_seconds(lambda: model.score(rows), _RUNS_PER_ROUND),
                measure_min_seconds(lambda: model.score(frame), _RUNS_PER_ROUND),
            )
            for _ in range(_ROUND_COUNT)
        ]
    return [median(seconds) for seconds in zip(*seconds_by_round, strict=True)]


def _measure_single_row_latency(workload: Workload) -> None:
    import somd

    table = Table(
        "Single-row Score from Python, in microseconds", "input", "p50", first_column_width=26
    )
    frame = pd.DataFrame(workload.rows[:1]).add_prefix("f")
    with Server() as server, somd.Client(server.address) as client:
        train_with_cli(server, "bench", workload.rows_path, workload.map_width)
        model = client.model("bench")
        request = pb.ScoreRequest(model="bench", rows={"floats": workload.rows[0].tolist()})
        calls: dict[str, Callable[[], object]] = {
            "message, generated stub": partial(server.stub.Score, request),
            "NumPy array": partial(model.score, workload.rows[0]),
            "dict": partial(model.score, frame.iloc[0].to_dict()),
            "DataFrame": partial(model.score, frame),
        }
        for name, call in calls.items():
            table.add_row(name, 1e6 * measure_median_seconds(call, _SINGLE_ROW_CALL_COUNT))

"""Compares `som train` on a large CSV file with numpy.loadtxt on the same file."""

import math
import tempfile
from pathlib import Path

import numpy as np

from bench.context import BenchmarkContext
from bench.report import Table
from bench.timing import measure_min_seconds
from harness import Server, pb

_MIN_FILE_BYTES = 500_000_000
_FEATURE_COUNT = 32
_BLOCK_ROW_COUNT = 20_000
_RUN_COUNT = 2
_NUMBER_FORMATS = ("%.6f", "%.17g")


def _write_csv(path: Path, number_format: str) -> int:
    """Repeats one block of Gaussian rows up to `_MIN_FILE_BYTES`, and returns the row count."""
    values = np.random.default_rng(0).standard_normal((_BLOCK_ROW_COUNT, _FEATURE_COUNT))
    np.savetxt(path, values, fmt=number_format, delimiter=",")
    block = path.read_bytes()
    block_count = math.ceil(_MIN_FILE_BYTES / len(block))
    with path.open("wb") as file:
        file.write(",".join(f"x{i}" for i in range(_FEATURE_COUNT)).encode() + b"\n")
        file.writelines([block] * block_count)
    return block_count * _BLOCK_ROW_COUNT


def _measure_training_seconds(server: Server, path: Path, expected_row_count: int) -> float:
    """Times the command end to end. With a 2x2 map and one epoch, parsing dominates."""
    seconds = measure_min_seconds(
        lambda: server.run_cli("train", "csv", path, "--grid", "2x2", "--epochs", 1), _RUN_COUNT
    )
    row_count = server.stub.GetModel(pb.GetModelRequest(model="csv")).rows
    if row_count != expected_row_count:
        raise AssertionError(f"expected {expected_row_count} training rows, got {row_count}")
    return seconds


def benchmark_csv_reading(_: BenchmarkContext) -> None:
    """Time to read a 500 MB CSV file, compared with NumPy."""
    table = Table(
        "Reading a 500 MB CSV file, in seconds",
        *("format", "rows", "som train", "numpy.loadtxt", "speedup"),
    )
    with tempfile.TemporaryDirectory() as directory, Server("--threads", 1) as server:
        path = Path(directory, "table.csv")
        for number_format in _NUMBER_FORMATS:
            row_count = _write_csv(path, number_format)
            som_seconds = _measure_training_seconds(server, path, row_count)
            numpy_seconds = measure_min_seconds(
                lambda: np.loadtxt(path, delimiter=",", skiprows=1), _RUN_COUNT
            )
            speedup = numpy_seconds / som_seconds
            table.add_row(number_format, row_count, som_seconds, numpy_seconds, speedup)

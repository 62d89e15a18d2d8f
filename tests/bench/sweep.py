"""Times every operation over a range of inputs and settings, to detect superlinear scaling."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.context import BenchmarkContext
from bench.datasets import Float32Array
from bench.report import Table
from bench.timing import measure_seconds
from harness import Server, make_rows, pb

_QUERY_ROW_COUNT = 1000
_CLUSTER_COUNT = 8
_LATENT_DIMENSION_COUNT = 6


@dataclass(frozen=True)
class SweepCase:
    """The defaults describe the reference case."""

    name: str
    row_count: int = 20_000
    feature_count: int = 16
    map_width: int = 32
    train_flags: tuple[str, ...] = ()
    missing_fraction: float = 0
    is_csv: bool = False


_SIZE_CASES = [
    SweepCase("20,000 x 16, 32x32"),
    SweepCase("1 feature", feature_count=1),
    SweepCase("256 features", feature_count=256),
    SweepCase("4,096 features", row_count=5000, feature_count=4096),
    SweepCase("4 cells", map_width=2),
    SweepCase("16,384 cells", map_width=128),
    SweepCase("65,536 cells", map_width=256),
    SweepCase("10 rows", row_count=10),
    SweepCase("500,000 rows", row_count=500_000),
    SweepCase("5 million rows", row_count=5_000_000),
    SweepCase("500,000 rows of CSV", row_count=500_000, is_csv=True),
]
_METHOD_CASES = [
    SweepCase("hexagonal", train_flags=("--lattice", "hex")),
    SweepCase("wrapped", train_flags=("--wrap", "both")),
    SweepCase(
        "hex, wrapped, 65,536", map_width=256, train_flags=("--lattice", "hex", "--wrap", "both")
    ),
    SweepCase("bubble, 16,384", map_width=128, train_flags=("--neighbourhood", "bubble")),
    SweepCase(
        "cut Gaussian, 16,384", map_width=128, train_flags=("--neighbourhood", "cut-gaussian")
    ),
    SweepCase("cosine", train_flags=("--metric", "cosine")),
    SweepCase("Manhattan", train_flags=("--metric", "manhattan")),
    SweepCase("10% missing", missing_fraction=0.1),
    SweepCase("robust scaling", train_flags=("--scale", "robust")),
    SweepCase("online", train_flags=("--algorithm", "online")),
    SweepCase("competitive", train_flags=("--algorithm", "competitive")),
]


def _generate_rows(case: SweepCase) -> Float32Array:
    """Samples Gaussian clusters in a latent space, projects them to the features and adds noise."""
    rng = np.random.default_rng(0)
    centers = 4 * rng.standard_normal((_CLUSTER_COUNT, _LATENT_DIMENSION_COUNT), np.float32)
    latent_rows = rng.choice(centers, case.row_count)
    latent_rows += rng.standard_normal(latent_rows.shape, np.float32)
    projection = rng.standard_normal((_LATENT_DIMENSION_COUNT, case.feature_count), np.float32)
    rows = latent_rows @ projection
    rows += rng.standard_normal(rows.shape, np.float32)
    if case.missing_fraction:
        rows[rng.random(rows.shape) < case.missing_fraction] = np.nan
    return np.asarray(rows, np.float32)


def _write_rows(case: SweepCase, rows: Float32Array, directory: str) -> Path:
    path = Path(directory, "rows.csv" if case.is_csv else "rows.npy")
    if case.is_csv:
        np.savetxt(path, rows, "%.6g", ",")
    else:
        np.save(path, rows)
    return path


def _make_operations(
    case: SweepCase, server: Server, rows_path: Path, query_rows: Any
) -> dict[str, Callable[[], object]]:
    """Returns the operations by name, in the order in which they must run."""
    model, grid = "sweep", f"{case.map_width}x{case.map_width}"

    def make_cli_call(command: str, *args: object) -> Callable[[], object]:
        return lambda: server.run_cli(command, model, *args)

    def call_learn() -> object:
        return list(server.stub.Learn(iter([pb.LearnRequest(model=model, rows=query_rows)])))

    return {
        "train": make_cli_call("train", rows_path, "--grid", grid, *case.train_flags),
        "score": make_cli_call("score", rows_path),
        "evaluate": make_cli_call("evaluate", rows_path),
        "cells": make_cli_call("cells"),
        "plot": lambda: list(server.stub.Plot(pb.PlotRequest(view={"model": model}))),
        "clusters": lambda: server.stub.GetClusters(pb.GetClustersRequest(model=model)),
        "report": lambda: list(server.stub.GetReport(pb.GetReportRequest(model=model))),
        "10 BMUs": lambda: server.stub.FindBmu(
            pb.FindBmuRequest(model=model, rows=query_rows, k=min(10, case.map_width**2))
        ),
        "explain": lambda: server.stub.Score(
            pb.ScoreRequest(model=model, rows=query_rows, explain=3)
        ),
        "drift": lambda: server.stub.GetDrift(pb.GetDriftRequest(model=model)),
        "learn": call_learn,
        "restart": server.restart,
    }


def _measure_milliseconds(case: SweepCase) -> dict[str, float]:
    rows = _generate_rows(case)
    with tempfile.TemporaryDirectory() as directory, Server() as server:
        rows_path = _write_rows(case, rows, directory)
        operations = _make_operations(case, server, rows_path, make_rows(rows[:_QUERY_ROW_COUNT]))
        return {name: 1e3 * measure_seconds(operation) for name, operation in operations.items()}


def _run_sweep(cases: list[SweepCase]) -> None:
    title = (
        "Milliseconds, on all cores. train, score, evaluate and cells are `som` commands on all "
        f"rows; API calls that take rows use {_QUERY_ROW_COUNT:,}."
    )
    table = None
    for case in cases:
        milliseconds = _measure_milliseconds(case)
        table = table or Table(title, "case", *milliseconds, first_column_width=20)
        table.add_row(case.name, *milliseconds.values())


def benchmark_input_sizes(_: BenchmarkContext) -> None:
    """Every operation, for 1 to 4,096 features, 4 to 65,536 cells and 10 to 5 million rows."""
    _run_sweep(_SIZE_CASES)


def benchmark_training_methods(_: BenchmarkContext) -> None:
    """Every operation, by lattice, neighbourhood, metric and algorithm, and with missing values."""
    _run_sweep(_METHOD_CASES)

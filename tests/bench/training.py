"""Measures the speed, map quality and scaling of batch training with `som train`."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench.baseline import compute_quality
from bench.context import BenchmarkContext, Workload, train_on_new_server, train_with_cli
from bench.report import (
    BYTES_PER_MB,
    Table,
    TargetResult,
    check_condition,
    check_max_ratio,
    check_speedups,
    format_number,
)
from bench.timing import measure_seconds
from harness import Server

_ROW_COUNT_MULTIPLIER = 10


def benchmark_batch_training(context: BenchmarkContext) -> Iterator[TargetResult]:
    """Batch training time and map quality, compared with the baseline."""
    workloads = context.get_available_workloads()
    table = Table(
        "Batch training on one thread, in seconds",
        *("workload", "baseline", "train_seconds", "speedup", "som train", "speedup"),
        *("QE", "baseline QE", "TE", "baseline TE"),
    )
    training_speedups, command_speedups, qe_ratios, te_differences = {}, {}, [], []
    for name, workload in workloads.items():
        baseline, run = workload.baseline, workload.single_thread_run
        quality = compute_quality(workload.rows, run.codebook, workload.map_width)
        training_speedups[name] = baseline.train_seconds / run.train_seconds
        command_speedups[name] = baseline.train_seconds / run.command_seconds
        qe_ratios.append(quality.quantization_error / baseline.quantization_error)
        te_differences.append(quality.topographic_error - baseline.topographic_error)
        table.add_row(
            *(name, baseline.train_seconds, run.train_seconds, training_speedups[name]),
            *(run.command_seconds, command_speedups[name]),
            *(f"{result.quantization_error:.4f}" for result in (quality, baseline)),
            *(f"{result.topographic_error:.4f}" for result in (quality, baseline)),
        )
    yield from check_speedups(
        "train_seconds speedup over the baseline", training_speedups, min_mean=6, min_speedup=2.5
    )
    yield from check_speedups("`som train` speedup over the baseline", command_speedups, min_mean=3)
    qe_ratio, te_difference = max(qe_ratios), max(te_differences)
    yield TargetResult("QE / baseline QE, max", "<= 1.01x", f"{qe_ratio:.4f}x", qe_ratio <= 1.01)
    yield TargetResult(
        "TE - baseline TE, max", "<= 0.02", f"{te_difference:+.4f}", te_difference <= 0.02
    )


def benchmark_thread_scaling(context: BenchmarkContext) -> Iterator[TargetResult]:
    """Training time on 1 and 2 threads, for the three largest workloads."""
    workloads = context.get_available_workloads("shuttle", "noise", "fashion")
    table = Table("train_seconds by thread count", "workload", "1 thread", "2 threads", "speedup")
    speedups, are_codebooks_equal = {}, True
    for name, workload in workloads.items():
        serial_run = workload.single_thread_run
        parallel_run = workload.measure_training(thread_count=2)
        speedups[name] = serial_run.train_seconds / parallel_run.train_seconds
        are_codebooks_equal &= np.array_equal(serial_run.codebook, parallel_run.codebook)
        table.add_row(name, serial_run.train_seconds, parallel_run.train_seconds, speedups[name])
    yield from check_speedups("Speedup of 2 threads over 1", speedups, min_speedup=1.7)
    yield check_condition("Identical codebooks on 1 and 2 threads", are_codebooks_equal)


def compute_memory_bound(data_bytes: int) -> float:
    """Returns the maximum expected peak memory, in bytes, for training on `data_bytes` of rows."""
    return 1.3 * data_bytes + 100 * BYTES_PER_MB


def benchmark_peak_memory(context: BenchmarkContext) -> Iterator[TargetResult]:
    """Peak server memory during training."""
    workloads = context.get_available_workloads()
    table = Table("Peak server memory, in MB", "workload", "data", "peak", "1.3 x data + 100")
    memory_ratios = []
    for name, workload in workloads.items():
        data_bytes, peak_bytes = workload.rows.nbytes, workload.single_thread_run.peak_memory_bytes
        max_bytes = compute_memory_bound(data_bytes)
        memory_ratios.append(peak_bytes / max_bytes)
        table.add_row(name, *(size / BYTES_PER_MB for size in (data_bytes, peak_bytes, max_bytes)))
    yield check_max_ratio("Peak memory / (1.3 x data + 100 MB), max", max(memory_ratios), 1)


def _write_replicated_rows(workload: Workload, path: Path) -> None:
    """Writes `_ROW_COUNT_MULTIPLIER` copies, each with a random offset to avoid duplicate rows."""
    row_count, feature_count = workload.rows.shape
    output_shape = (_ROW_COUNT_MULTIPLIER * row_count, feature_count)
    output = np.lib.format.open_memmap(path, "w+", np.float32, output_shape)
    offsets = np.random.default_rng(0).normal(0, 0.01, (_ROW_COUNT_MULTIPLIER, feature_count))
    for copy, offset in zip(np.split(output, _ROW_COUNT_MULTIPLIER), offsets, strict=True):
        np.add(workload.rows, offset.astype(np.float32), out=copy)
    output.flush()


def benchmark_row_count_scaling(context: BenchmarkContext) -> Iterator[TargetResult]:
    """Training time and peak memory with 10x the rows."""
    workloads = context.get_available_workloads()
    table = Table(
        "Training with 10x the rows, on the same grid",
        *("workload", "train_seconds", "time ratio", "peak MB", "memory ratio"),
    )
    time_ratios, memory_ratios = [], []
    for name, workload in workloads.items():
        with tempfile.TemporaryDirectory() as directory:
            rows_path = Path(directory, "rows.npy")
            _write_replicated_rows(workload, rows_path)
            run = train_on_new_server(rows_path, workload.map_width)
        time_ratios.append(run.train_seconds / workload.single_thread_run.train_seconds)
        memory_ratios.append(run.peak_memory_bytes / workload.single_thread_run.peak_memory_bytes)
        peak_mb = run.peak_memory_bytes / BYTES_PER_MB
        table.add_row(name, run.train_seconds, time_ratios[-1], peak_mb, memory_ratios[-1])
    yield check_max_ratio("Time ratio with 10x the rows, max", max(time_ratios), 12)
    yield check_max_ratio("Memory ratio with 10x the rows, max", max(memory_ratios), 12)


def benchmark_restart(_: BenchmarkContext) -> Iterator[TargetResult]:
    """Training on 200 MB of rows, and score reproducibility across a server restart."""
    rows = np.random.default_rng(0).standard_normal((800_000, 64), np.float32)
    query_rows = rows[::100]
    with tempfile.TemporaryDirectory() as directory, Server() as server:
        rows_path, query_path = Path(directory, "rows.npy"), Path(directory, "query.npy")
        np.save(rows_path, rows)
        np.save(query_path, query_rows)
        train_seconds = measure_seconds(
            lambda: train_with_cli(server, "large", rows_path, map_width=32)
        )
        output_before = server.run_cli("score", "large", query_path).stdout
        restart_seconds = measure_seconds(server.restart)
        output_after = server.run_cli("score", "large", query_path).stdout
    table = Table("Training and restart, in seconds", "data", "som train", "restart")
    table.add_row(f"{format_number(rows.nbytes / BYTES_PER_MB)} MB", train_seconds, restart_seconds)
    has_all_rows = len(output_before.splitlines()) == 1 + len(query_rows)
    yield check_condition(
        "Identical scores after a restart, 200 MB of training rows",
        has_all_rows and output_before == output_after,
    )

"""Measures scoring over loopback gRPC, with the load generator in load.cc."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from statistics import median

from bench.context import BenchmarkContext, Workload, train_with_cli
from bench.report import Table, TargetResult, check_max_ratio, check_speedups
from harness import Server, make_row_chunks, pb, run_binary

_CALLS_PER_SECOND = 2000  # Total over all clients.
_ROUND_COUNT = 5


@dataclass(frozen=True)
class LoadGenerator:
    """Sends the raw float32 rows in `rows_path` to the model "bench" on `server`."""

    server: Server
    rows_path: str
    feature_count: int

    def run_load(self, call_type: str, **extra_flags: float) -> dict[str, float]:
        flags = {
            "server": self.server.address,
            "model": "bench",
            "rows": self.rows_path,
            "width": self.feature_count,
            "call": call_type,
            **extra_flags,
        }
        process = run_binary("load", *(f"--{name}={value}" for name, value in flags.items()))
        return dict(json.loads(process.stdout))


@contextmanager
def _serve_workload(workload: Workload, *server_flags: object) -> Iterator[LoadGenerator]:
    """Trains on a second server, because --call=empty needs a server whose job list is empty."""
    with (
        Server() as training_server,
        Server(*server_flags) as server,
        tempfile.NamedTemporaryFile() as file,
    ):
        train_with_cli(training_server, "bench", workload.rows_path, workload.map_width)
        chunks = training_server.stub.ExportModel(pb.ExportModelRequest(model="bench"))
        server.stub.ImportModel(
            pb.ImportModelRequest(model="bench", data=chunk.data) for chunk in chunks
        )
        training_server.stop()
        workload.rows.tofile(file.name)
        yield LoadGenerator(server, file.name, workload.rows.shape[1])


def benchmark_bulk_scoring(context: BenchmarkContext) -> Iterator[TargetResult]:
    """ScoreStream on all rows, compared with the baseline's in-process search."""
    workloads = context.get_available_workloads()
    table = Table(
        "Bulk Score with one server thread, in microseconds per row",
        *("workload", "baseline search", "Score", "speedup"),
    )
    speedups = {}
    for name, workload in workloads.items():
        baseline_seconds = workload.baseline.search_seconds
        with _serve_workload(workload, "--threads", 1) as generator:
            somd_seconds = generator.run_load("bulk")["seconds"]
        speedups[name] = baseline_seconds / somd_seconds
        unit_scale = 1e6 / len(workload.rows)  # From total seconds to microseconds per row.
        table.add_row(
            name, baseline_seconds * unit_scale, somd_seconds * unit_scale, speedups[name]
        )
    yield from check_speedups("Bulk Score speedup over the baseline search", speedups, min_mean=1.5)


def benchmark_latency(context: BenchmarkContext) -> Iterator[TargetResult]:
    """Single-row latency and throughput with 1, 16 and 256 clients."""
    table = Table(
        f"Single-row calls: latency in microseconds at {_CALLS_PER_SECOND:,} calls/s, "
        "and maximum throughput",
        *("call", "clients", "p50", "p99", "max calls/s"),
    )
    with _serve_workload(context.get_workload("noise")) as generator:
        for call_type, client_count in product(("empty", "unary", "stream"), (1, 16, 256)):
            fixed_rate = generator.run_load(
                call_type, clients=client_count, rate=_CALLS_PER_SECOND, seconds=2
            )
            max_rate = generator.run_load(call_type, clients=client_count, seconds=1)
            table.add_row(
                *(call_type, str(client_count), fixed_rate["p50"] * 1e6, fixed_rate["p99"] * 1e6),
                max_rate["calls_per_second"],
            )
        # Interleaving the two call types cancels drift in machine load.
        latency_ratios = [
            generator.run_load("unary", rate=_CALLS_PER_SECOND)["p50"]
            / generator.run_load("empty", rate=_CALLS_PER_SECOND)["p50"]
            for _ in range(_ROUND_COUNT)
        ]
    yield check_max_ratio(
        "p50 latency, single-row Score / empty call", median(latency_ratios), 1.15
    )


@contextmanager
def _run_background_training(server: Server, workload: Workload) -> Iterator[None]:
    """Trains a 64x64 map until the `with` block exits."""
    settings = {"grid": {"width": 64, "height": 64}, "epochs": 100_000, "all_rows": True}
    events = server.stub.TrainStream(
        pb.TrainRequest(model="large", settings=settings, rows=chunk)
        for chunk in make_row_chunks(workload.rows)
    )
    job_id = next(event.job for event in events if event.epoch > 0)
    yield
    last_event = server.stub.CancelJob(pb.CancelJobRequest(job=job_id))
    if last_event.state != pb.JOB_STATE_CANCELLED:
        raise AssertionError(f"job {job_id} ended during the measurement: {last_event}")


def benchmark_latency_during_training(context: BenchmarkContext) -> Iterator[TargetResult]:
    """Single-row latency while a large model trains on all cores."""
    workload = context.get_workload("noise")
    table = Table(
        f"Single-row Score at {_CALLS_PER_SECOND:,} calls/s, in microseconds",
        *("round", "idle p50", "training p50", "idle p99", "training p99"),
    )
    latency_ratios = []
    with _serve_workload(workload) as generator:
        for round_number in range(1, _ROUND_COUNT + 1):
            idle_result = generator.run_load("unary", rate=_CALLS_PER_SECOND, seconds=2)
            with _run_background_training(generator.server, workload):
                training_result = generator.run_load("unary", rate=_CALLS_PER_SECOND, seconds=2)
            latency_ratios.append(training_result["p99"] / idle_result["p99"])
            latencies = (
                1e6 * result[percentile]
                for percentile in ("p50", "p99")
                for result in (idle_result, training_result)
            )
            table.add_row(str(round_number), *latencies)
    yield check_max_ratio("p99 latency, during training / idle", median(latency_ratios), 2)

"""Measures the training time, memory use and network traffic of som-mpi."""

import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.context import BenchmarkContext, Workload
from bench.report import BYTES_PER_MB, Table, TargetResult, check_max_ratio, check_min_ratio
from bench.training import compute_memory_bound
from harness.mpi import run_som_mpi


@dataclass(frozen=True)
class MpiRun:
    train_seconds: float
    quantization_error: float
    peak_bytes_by_rank: list[int]


class ShardedWorkload:
    """Writes a workload to `directory` as one file per rank, sized by `proportions`."""

    def __init__(self, workload: Workload, proportions: Sequence[int], directory: Path) -> None:
        split_indices = np.cumsum(proportions)[:-1] * len(workload.rows) // sum(proportions)
        shards = np.split(workload.rows, split_indices)
        for rank, shard in enumerate(shards):
            np.save(directory / f"{rank}.npy", shard)
        self.shard_bytes_by_rank = [shard.nbytes for shard in shards]
        self._rank_count = len(shards)
        self._directory = directory
        self._grid = f"{workload.map_width}x{workload.map_width}"

    def _run_job(self, mpirun_args: Sequence[object], *flags: object) -> str:
        files = (self._directory / "{rank}.npy", "-o", self._directory / "model.som")
        settings = ("--scale", "none", "--grid", self._grid, "--threads", 1, "--json", *flags)
        return run_som_mpi(self._rank_count, *files, *settings, mpirun_args=mpirun_args).stdout

    def measure_training(self) -> MpiRun:
        # GNU time writes each rank's peak resident set size, in KiB.
        wrapper = f'exec time -f %M -o {self._directory}/peak$OMPI_COMM_WORLD_RANK "$@"'
        last_event = json.loads(self._run_job(["sh", "-c", wrapper, "sh"]).splitlines()[-1])
        peak_bytes_by_rank = [
            1024 * int((self._directory / f"peak{rank}").read_text())
            for rank in range(self._rank_count)
        ]
        return MpiRun(
            last_event["train_seconds"], last_event["quantization_error"], peak_bytes_by_rank
        )

    def measure_bytes_sent(self, epoch_count: int) -> int:
        """Returns the total for one job over all ranks, from Open MPI's monitoring component."""
        mca_parameters = {
            "pml": "ob1,monitoring",
            "pml_monitoring_enable": 1,
            "pml_monitoring_enable_output": 3,
            "pml_monitoring_filename": self._directory / "sent",
        }
        mpirun_args = [arg for item in mca_parameters.items() for arg in ("--mca", *item)]
        self._run_job(mpirun_args, "--epochs", epoch_count)
        profiles = "".join(path.read_text() for path in self._directory.glob("sent.*.prof"))
        return sum(map(int, re.findall(r"^E\t\d+\t\d+\t(\d+) bytes", profiles, re.MULTILINE)))


def _format_megabytes(byte_counts: Sequence[int]) -> str:
    return " ".join(f"{byte_count / BYTES_PER_MB:.0f}" for byte_count in byte_counts)


def benchmark_mpi_scaling(context: BenchmarkContext) -> Iterator[TargetResult]:
    """Time, memory and bytes sent by som-mpi on 1, 2 and 4 ranks."""
    workload = context.get_workload("fashion")
    table = Table(
        "som-mpi on fashion, with one thread per rank",
        *("shards", "train_seconds", "QE", "data MB per rank", "peak MB per rank"),
        *("MB sent per epoch", "MB sent outside epochs"),
    )
    seconds_by_proportions, memory_ratios = {}, []
    for proportions in ((1,), (1, 1), (1, 9), (1, 1, 1, 1)):
        with tempfile.TemporaryDirectory() as directory:
            shards = ShardedWorkload(workload, proportions, Path(directory))
            runs = [shards.measure_training() for _ in range(3)]
            bytes_in_2_epochs = shards.measure_bytes_sent(epoch_count=2)
            bytes_in_12_epochs = shards.measure_bytes_sent(epoch_count=12)
        fastest_run = min(runs, key=lambda run: run.train_seconds)
        bytes_per_epoch = (bytes_in_12_epochs - bytes_in_2_epochs) / 10
        seconds_by_proportions[proportions] = fastest_run.train_seconds
        memory_ratios += [
            peak_bytes / compute_memory_bound(shard_bytes)
            for peak_bytes, shard_bytes in zip(
                fastest_run.peak_bytes_by_rank, shards.shard_bytes_by_rank, strict=True
            )
        ]
        table.add_row(
            ":".join(map(str, proportions)),
            fastest_run.train_seconds,
            f"{fastest_run.quantization_error:.4f}",
            _format_megabytes(shards.shard_bytes_by_rank),
            _format_megabytes(fastest_run.peak_bytes_by_rank),
            bytes_per_epoch / BYTES_PER_MB,
            (bytes_in_12_epochs - 12 * bytes_per_epoch) / BYTES_PER_MB,
        )
    speedup = seconds_by_proportions[1,] / seconds_by_proportions[1, 1]
    yield check_min_ratio("Speedup of 2 ranks over 1", speedup, 1.6)
    yield check_max_ratio("Rank peak memory / (1.3 x shard + 100 MB), max", max(memory_ratios), 1)

"""Workloads and measurements that are shared by the suites of one benchmark run."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from bench.baseline import BaselineResult
from bench.datasets import Float32Array, MissingDataError
from bench.report import print_skipped
from bench.timing import time_call
from bench.workloads import WORKLOAD_SPECS
from harness import Server, get_cells


@dataclass(frozen=True)
class TrainingRun:
    """The measurements of one `som train` command."""

    train_seconds: float  # As reported by the server.
    command_seconds: float
    peak_memory_bytes: int
    codebook: Float32Array


def train_with_cli(server: Server, model: str, rows_path: Path, map_width: int) -> Any:
    """Trains a square map without scaling, and returns the job's last event."""
    flags = ("--scale", "none", "--grid", f"{map_width}x{map_width}", "--json")
    process = server.run_cli("train", model, rows_path, *flags)
    return json.loads(process.stdout.splitlines()[-1])


def train_on_new_server(rows_path: Path, map_width: int, thread_count: int = 1) -> TrainingRun:
    """Trains on a new server process, so that its peak memory reflects only this job."""
    with Server("--threads", thread_count) as server:
        seconds, event = time_call(lambda: train_with_cli(server, "bench", rows_path, map_width))
        peak_memory_bytes = server.get_memory_bytes("VmHWM")
        codebook = get_cells(server.stub, "bench").astype(np.float32)
        return TrainingRun(event["train_seconds"], seconds, peak_memory_bytes, codebook)


@dataclass
class Workload:
    """A .npy file of rows and the width of their map. Caches measurements that suites share."""

    name: str
    rows_path: Path
    map_width: int

    @cached_property
    def rows(self) -> Float32Array:
        return np.asarray(np.load(self.rows_path), np.float32)

    @cached_property
    def baseline(self) -> BaselineResult:
        """Measured in a separate process."""
        arguments = ["-m", "bench.baseline", str(self.rows_path), str(self.map_width)]
        return BaselineResult(**json.loads(subprocess.check_output([sys.executable, *arguments])))

    @cached_property
    def single_thread_run(self) -> TrainingRun:
        return self.measure_training(thread_count=1)

    def measure_training(self, thread_count: int) -> TrainingRun:
        """Returns the faster of two runs, matching how the baseline is timed."""
        runs = [train_on_new_server(self.rows_path, self.map_width, thread_count) for _ in range(2)]
        return min(runs, key=lambda run: run.train_seconds)


class BenchmarkContext:
    """Writes each workload to `output_directory` on first use. `data_directory` is --data-dir."""

    def __init__(
        self, data_directory: Path | None, output_directory: Path, *, include_peers: bool
    ) -> None:
        self.data_directory = data_directory
        self.include_peers = include_peers  # Whether to also measure scikit-learn's detectors.
        self._output_directory = output_directory
        self._workloads: dict[str, Workload] = {}

    def get_workload(self, name: str) -> Workload:
        """Raises MissingDataError if the workload's data set is absent."""
        if name not in self._workloads:
            spec = WORKLOAD_SPECS[name]
            rows_path = self._output_directory / f"{name}.npy"
            with rows_path.open("wb") as file:
                np.save(file, spec.load_rows(self.data_directory).astype(np.float32))
                os.fsync(file.fileno())  # Keeps disk writeback out of the measurements.
            self._workloads[name] = Workload(name, rows_path, spec.map_width)
        return self._workloads[name]

    def get_available_workloads(self, *names: str) -> dict[str, Workload]:
        """Returns the workloads in `names` (default: all), and reports those without data."""
        workloads = {}
        for name in names or WORKLOAD_SPECS:
            try:
                workloads[name] = self.get_workload(name)
            except MissingDataError as error:
                print_skipped(f"workload {name}", error)
        return workloads

"""Compares online training with MiniSom and R's kohonen.

All three use the same rows and initial codebook. The learning rate decays from 0.5, and the radius
from half the map width. Each uses its default neighbourhood, and its entire training call is timed.
"""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from minisom import MiniSom

from bench.context import BenchmarkContext
from bench.datasets import Float32Array
from bench.report import Table, TargetResult, check_speedups
from bench.timing import measure_seconds
from harness import Server, make_rows, pb, train_model

_SAMPLE_ROW_COUNT = 2000
_MIN_RUN_SECONDS = 0.5

_KOHONEN_SCRIPT = """
library(kohonen)
args <- commandArgs(TRUE)
row_count <- as.integer(args[2])
feature_count <- as.integer(args[3])
map_width <- as.integer(args[4])
epoch_count <- as.integer(args[5])
values <- readBin(args[1], "double", row_count * feature_count, size = 4)
rows <- matrix(values, row_count, byrow = TRUE)
cat(system.time(som(
  rows, somgrid(map_width, map_width), rlen = epoch_count, alpha = c(0.5, 0.01),
  radius = c(map_width / 2, 0.5), init = rows[seq_len(map_width^2), ],
  keep.data = FALSE))[["elapsed"]])
"""


def _time_somd(sample: Float32Array, map_width: int, epoch_count: int) -> float:
    with Server("--threads", 1) as server:
        last_event = train_model(
            *(server.stub, "online", sample),
            algorithm=pb.ALGORITHM_ONLINE,
            scaling=pb.SCALING_NONE,
            grid={"width": map_width, "height": map_width},
            start_cells=make_rows(sample[: map_width**2]),
            steps=epoch_count * len(sample),
        )
    return float(last_event.train_seconds)


def _time_minisom(sample: Float32Array, map_width: int, epoch_count: int) -> float:
    som = MiniSom(
        *(map_width, map_width, sample.shape[1]),
        sigma=map_width / 2,
        decay_function="linear_decay_to_zero",
        sigma_decay_function="linear_decay_to_one",
    )
    som.get_weights()[:] = sample[: map_width**2].reshape(map_width, map_width, -1)
    return measure_seconds(lambda: som.train(sample, epoch_count * len(sample), random_order=True))


def _time_kohonen(sample: Float32Array, map_width: int, epoch_count: int) -> float:
    with tempfile.NamedTemporaryFile() as file:
        sample.tofile(file.name)
        command = ["Rscript", "-", *map(str, (file.name, *sample.shape, map_width, epoch_count))]
        return float(subprocess.check_output(command, input=_KOHONEN_SCRIPT, text=True))


def _measure_seconds_per_step(time_epochs: Callable[[int], float]) -> float:
    """Increases the epoch count until a run takes `_MIN_RUN_SECONDS`, to amortize setup time."""
    epoch_count = 1
    while (seconds := time_epochs(epoch_count)) < _MIN_RUN_SECONDS:
        epoch_count *= 4
    return seconds / (epoch_count * _SAMPLE_ROW_COUNT)


def benchmark_online_training(context: BenchmarkContext) -> Iterator[TargetResult]:
    """Time per online training step, compared with MiniSom and kohonen."""
    workloads = context.get_available_workloads()
    table = Table(
        "Online training on one thread, in microseconds per step",
        *("workload", "somd", "MiniSom", "speedup", "kohonen", "speedup"),
    )
    minisom_speedups, kohonen_speedups = {}, {}
    for name, workload in workloads.items():
        sample = np.random.default_rng(0).choice(workload.rows, _SAMPLE_ROW_COUNT, replace=False)
        somd_us, minisom_us, kohonen_us = (
            1e6 * _measure_seconds_per_step(partial(time_training, sample, workload.map_width))
            for time_training in (_time_somd, _time_minisom, _time_kohonen)
        )
        minisom_speedups[name], kohonen_speedups[name] = minisom_us / somd_us, kohonen_us / somd_us
        table.add_row(
            name, somd_us, minisom_us, minisom_speedups[name], kohonen_us, kohonen_speedups[name]
        )
    yield from check_speedups("Online step speedup over MiniSom", minisom_speedups, min_mean=20)
    yield from check_speedups("Online step speedup over kohonen", kohonen_speedups, min_mean=3)

"""The rows and map sizes of the speed benchmarks.

The rows are already scaled, so every implementation trains on them without preprocessing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from bench.datasets import Float64Array, load_fashion_mnist, load_mlbench


@dataclass(frozen=True)
class WorkloadSpec:
    """A source of rows, and a `map_width` x `map_width` map with a rectangular lattice."""

    map_width: int
    load_rows: Callable[[Path | None], Float64Array]  # Takes the value of --data-dir.


def _generate_noise(_data_directory: Path | None) -> Float64Array:
    return np.random.default_rng(0).standard_normal((50_000, 64))


WORKLOAD_SPECS = {
    "satellite": WorkloadSpec(20, partial(load_mlbench, "Satellite")),
    "letter": WorkloadSpec(26, partial(load_mlbench, "LetterRecognition")),
    "shuttle": WorkloadSpec(32, partial(load_mlbench, "Shuttle")),
    "noise": WorkloadSpec(32, _generate_noise),
    "fashion": WorkloadSpec(32, load_fashion_mnist),
}

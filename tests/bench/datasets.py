"""Locates and loads the public data sets, which are not stored in the repository.

Each loader takes `data_directory`, the value of --data-dir or None, and raises MissingDataError if
its files are absent.
"""

import gzip
import io
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

type Float32Array = NDArray[np.float32]
type Float64Array = NDArray[np.float64]
type BoolArray = NDArray[np.bool_]

_MLBENCH_TO_CSV_SCRIPT = """
name <- load(commandArgs(TRUE)[1])
write.csv(Filter(is.numeric, get(name)), row.names = FALSE)
"""
_IDX_HEADER_BYTES = 16
_PIXELS_PER_IMAGE = 28 * 28


class MissingDataError(Exception):
    """A public data set is absent. The message says how to provide it."""


@dataclass(frozen=True)
class _PackagedSource:
    """Data files that are in `subdirectory` of --data-dir, or installed by a Debian package."""

    subdirectory: str
    package: str
    package_directory: Path

    def find_file(self, name: str, data_directory: Path | None) -> Path:
        if data_directory and (path := data_directory / self.subdirectory / name).is_file():
            return path
        if (path := self.package_directory / name).is_file():
            return path
        raise MissingDataError(
            f"{name} not found: install the Debian package {self.package}, "
            f"or pass --data-dir DIR with the file at DIR/{self.subdirectory}/{name}"
        )


_MLBENCH = _PackagedSource(
    "mlbench", "r-cran-mlbench", Path("/usr/lib/R/site-library/mlbench/data")
)
_FASHION_MNIST = _PackagedSource(
    "fashion-mnist", "dataset-fashion-mnist", Path("/usr/share/datasets/fashion-mnist")
)


@dataclass(frozen=True)
class LabeledDataset:
    """An ADBench data set. `name` starts with its ADBench number, as in "6_cardio"."""

    name: str
    rows: Float64Array
    is_anomaly: BoolArray


@dataclass(frozen=True)
class MixedDataset:
    """A data set with text columns, which is already split. The training rows are all normal."""

    name: str
    training_rows: pd.DataFrame
    test_rows: pd.DataFrame
    is_anomaly: BoolArray  # One label per test row.


def load_mlbench(name: str, data_directory: Path | None) -> Float64Array:
    """Returns the numeric columns of the mlbench data set `name`, as z-scores."""
    path = _MLBENCH.find_file(f"{name}.rda", data_directory)
    csv_text = subprocess.check_output(
        ["Rscript", "-", path.resolve()], input=_MLBENCH_TO_CSV_SCRIPT, text=True
    )
    rows = np.loadtxt(io.StringIO(csv_text), delimiter=",", skiprows=1)
    return np.asarray((rows - rows.mean(0)) / rows.std(0))


def load_fashion_mnist(data_directory: Path | None) -> Float64Array:
    """Returns the training images, one per row, with pixel values in [0, 1]."""
    path = _FASHION_MNIST.find_file("train-images-idx3-ubyte.gz", data_directory)
    pixels = np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=_IDX_HEADER_BYTES)
    return pixels.reshape(-1, _PIXELS_PER_IMAGE) / 255


def load_anomaly_datasets(data_directory: Path | None) -> list[LabeledDataset]:
    """Returns every ADBench data set in `data_directory`, sorted by file name."""
    paths = _find_files("ADBench", "anomaly/sets/*.npz", data_directory)
    return [_load_adbench_file(path) for path in paths]


def load_mixed_datasets(data_directory: Path | None) -> list[MixedDataset]:
    """Returns every pair NAME.train.csv.gz and NAME.test.csv.gz, sorted by name."""
    paths = _find_files("mixed", "mixed/sets/*.train.csv.gz", data_directory)
    return [_load_mixed_files(path) for path in paths]


def _find_files(collection: str, pattern: str, data_directory: Path | None) -> list[Path]:
    paths = sorted(data_directory.glob(pattern)) if data_directory else []
    if not paths:
        raise MissingDataError(
            f"{collection} data sets not found: pass --data-dir DIR with the files at "
            f"DIR/{pattern}; docs/performance.md lists them"
        )
    return paths


def _load_mixed_files(training_path: Path) -> MixedDataset:
    name = training_path.name.removesuffix(".train.csv.gz")
    test_path = training_path.with_name(f"{name}.test.csv.gz")
    if not test_path.is_file():
        raise MissingDataError(f"{test_path} not found: {training_path.name} requires it")
    test_rows = pd.read_csv(test_path)
    is_anomaly = test_rows.pop("truth").to_numpy(bool)
    return MixedDataset(name, pd.read_csv(training_path), test_rows, is_anomaly)


def _load_adbench_file(path: Path) -> LabeledDataset:
    with np.load(path) as arrays:
        return LabeledDataset(path.stem, arrays["X"].astype(np.float64), arrays["y"].ravel() == 1)

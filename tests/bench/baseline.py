"""The speed baseline: a batch SOM that uses Faiss or BLAS, whichever searches faster.

    python -m bench.baseline ROWS.npy MAP_WIDTH      prints one JSON object

A fair comparison needs conda-forge's faiss-cpu and NumPy, which use a current OpenBLAS. Leave
OPENBLAS_CORETYPE and OPENBLAS_L2_SIZE unset, and set OMP_NUM_THREADS and OPENBLAS_NUM_THREADS to
the thread count under test. scripts/bench sets up this environment.
"""

import argparse
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import faiss
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from bench.datasets import Float32Array
from bench.timing import measure_min_seconds

# Takes the rows and the codebook, and returns each row's BMU index.
type BmuSearch = Callable[[Float32Array, Float32Array], NDArray[np.int64]]

_EPOCH_COUNT = 10
_PCA_SAMPLE_ROW_COUNT = 5000
_SEARCH_SELECTION_ROW_COUNT = 8000


@dataclass(frozen=True)
class MapQuality:
    quantization_error: float
    topographic_error: float


@dataclass(frozen=True)
class BaselineResult(MapQuality):
    search_function: str
    train_seconds: float
    search_seconds: float  # For all rows, on the trained codebook.


def find_bmus_with_faiss(rows: Float32Array, codebook: Float32Array) -> NDArray[np.int64]:
    return np.asarray(faiss.knn(rows, codebook, 1)[1][:, 0])


def find_bmus_with_blas(rows: Float32Array, codebook: Float32Array) -> NDArray[np.int64]:
    """Maximizes row . cell - |cell|^2 / 2, which minimizes the Euclidean distance."""
    half_squared_norms = (codebook * codebook).sum(1) / 2
    block_row_count = 256 if rows.shape[1] < 128 else 2048
    bmus = np.empty(len(rows), np.int64)
    for start in range(0, len(rows), block_row_count):
        similarities = rows[start : start + block_row_count] @ codebook.T
        similarities -= half_squared_norms
        bmus[start : start + block_row_count] = similarities.argmax(1)
    return bmus


def initialize_codebook(rows: Float32Array, map_width: int) -> Float32Array:
    """Spaces the cells evenly on the plane of the first two principal components."""
    sample = rows[:: max(1, len(rows) // _PCA_SAMPLE_ROW_COUNT)]
    mean = sample.mean(0)
    eigenvalues, eigenvectors = np.linalg.eigh((sample - mean).T @ (sample - mean) / len(sample))
    first_axis, second_axis = (eigenvectors[:, -k] * np.sqrt(eigenvalues[-k]) for k in (1, 2))
    offsets = np.linspace(-1, 1, map_width)
    plane = mean + offsets[None, :, None] * first_axis + offsets[:, None, None] * second_axis
    return np.asarray(plane.reshape(map_width * map_width, -1), np.float32)


def train_codebook(rows: Float32Array, map_width: int, find_bmus: BmuSearch) -> Float32Array:
    """Returns the cells in row-major order. Sigma decays from `map_width` / 4 to 0.5."""
    codebook = initialize_codebook(rows, map_width)
    cell_count = map_width * map_width
    squared_offsets = np.subtract.outer(np.arange(map_width), np.arange(map_width)) ** 2
    ones, row_indices = np.ones(len(rows), np.float32), np.arange(len(rows))
    for sigma in np.geomspace(map_width / 4, 0.5, _EPOCH_COUNT):
        bmus = find_bmus(rows, codebook)
        assignments = csr_array((ones, (bmus, row_indices)), (cell_count, len(rows)))
        # The last column is each cell's total weight.
        sums = np.column_stack([assignments @ rows, assignments @ ones]).astype(np.float64)
        # The Gaussian neighbourhood is separable, so it is applied along each map axis in turn.
        kernel = np.exp(-squared_offsets / (2 * sigma**2))
        sums = (kernel @ sums.reshape(map_width, -1)).reshape(map_width, map_width, -1)
        sums = (kernel @ sums).reshape(cell_count, -1)
        has_weight = sums[:, -1] > 1e-30
        codebook[has_weight] = sums[has_weight, :-1] / sums[has_weight, -1:]
    return codebook


def compute_quality(rows: Float32Array, codebook: Float32Array, map_width: int) -> MapQuality:
    """Computes both errors. For the topographic error, a cell has 8 neighbours."""
    bmus, second_bmus = faiss.knn(rows, codebook, 2)[1].T
    x_distances = abs(bmus % map_width - second_bmus % map_width)
    y_distances = abs(bmus // map_width - second_bmus // map_width)
    distances = np.linalg.norm(rows - codebook[bmus], axis=1)
    return MapQuality(
        quantization_error=float(distances.mean(dtype=np.float64)),
        topographic_error=float((np.maximum(x_distances, y_distances) > 1).mean()),
    )


def _select_fastest_search(rows: Float32Array, map_width: int) -> BmuSearch:
    sample, codebook = rows[:_SEARCH_SELECTION_ROW_COUNT], initialize_codebook(rows, map_width)
    return min(
        (find_bmus_with_faiss, find_bmus_with_blas),
        key=lambda find_bmus: measure_min_seconds(partial(find_bmus, sample, codebook), 3),
    )


def measure_baseline(rows: Float32Array, map_width: int) -> BaselineResult:
    find_bmus = _select_fastest_search(rows, map_width)
    codebook = train_codebook(rows, map_width, find_bmus)
    return BaselineResult(
        search_function=find_bmus.__name__,
        train_seconds=measure_min_seconds(lambda: train_codebook(rows, map_width, find_bmus), 2),
        search_seconds=measure_min_seconds(lambda: find_bmus(rows, codebook), 3),
        **asdict(compute_quality(rows, codebook, map_width)),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures the speed baseline on one workload.")
    parser.add_argument("rows_path", type=Path, help="a .npy file of scaled float32 rows")
    parser.add_argument("map_width", type=int, help="width and height of the map, in cells")
    args = parser.parse_args()
    print(json.dumps(asdict(measure_baseline(np.load(args.rows_path), args.map_width))))


if __name__ == "__main__":
    main()

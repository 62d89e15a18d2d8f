"""Compares somd with MiniSom, scikit-learn and R's kohonen on the same initial cells and rows."""

import subprocess

import numpy as np
import pytest
from minisom import MiniSom
from sklearn.cluster import KMeans
from sklearn.datasets import load_wine
from sklearn.preprocessing import scale

from harness import get_cells, make_rows, pb, train_model
from support import find_bmu, make_grid

WINE_ROWS = scale(load_wine().data)
SEQUENTIAL_UNSCALED_SETTINGS = {
    "algorithm": pb.ALGORITHM_ONLINE,
    "row_order": pb.ROW_ORDER_SEQUENTIAL,
    "neighbourhood": pb.NEIGHBOURHOOD_GAUSSIAN,
    "scaling": pb.SCALING_NONE,
}


def sample_wine_rows(row_count):
    return WINE_ROWS[np.random.default_rng(0).choice(len(WINE_ROWS), row_count, replace=False)]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("topology", ["rectangular", "hexagonal"])
def test_online_training_matches_minisom(shared_server, topology, metric):
    # MiniSom shifts alternate rows left, starting at the last. For an odd `height`, that is
    # equivalent to shifting the odd rows right.
    width, height, step_count = 6, 5, 3 * len(WINE_ROWS)
    initial_cells = sample_wine_rows(width * height)
    reference = MiniSom(
        width,
        height,
        WINE_ROWS.shape[1],
        sigma=3,
        learning_rate=0.5,
        decay_function="linear_decay_to_zero",
        sigma_decay_function="linear_decay_to_one",
        topology=topology,
        activation_distance=metric,
    )
    reference_cells = reference.get_weights().transpose(1, 0, 2)  # A view, indexed [y, x].
    reference_cells[:] = initial_cells.reshape(reference_cells.shape)
    reference.train(WINE_ROWS, step_count)

    # MiniSom's decay schedules stop one step before their final values.
    final_event = train_model(
        shared_server.stub,
        "wine",
        WINE_ROWS,
        **SEQUENTIAL_UNSCALED_SETTINGS,
        grid=make_grid(width, height, lattice=pb.LATTICE_HEX if topology == "hexagonal" else 0),
        metric=f"METRIC_{metric.upper()}",
        start_cells=make_rows(initial_cells),
        steps=step_count,
        sigma={"start": 3, "end": 1 + 2 / step_count},
        learning_rate={"start": 0.5, "end": 0.5 / step_count},
    )

    expected_cells = reference_cells.reshape(initial_cells.shape)
    np.testing.assert_allclose(get_cells(shared_server.stub, "wine"), expected_cells, atol=1e-5)
    expected_bmus = [y * width + x for x, y in map(reference.winner, WINE_ROWS)]
    assert find_bmu(shared_server, "wine", WINE_ROWS).cells == expected_bmus
    expected_error = np.mean([reference.activate(row).min() for row in WINE_ROWS])
    assert final_event.quantization_error == pytest.approx(expected_error, rel=1e-5)


@pytest.mark.parametrize("epoch_count", [1, 3, 20])
def test_batch_training_without_neighbourhood_matches_k_means(shared_server, epoch_count):
    initial_cells = sample_wine_rows(6)
    reference = KMeans(
        len(initial_cells), init=initial_cells, n_init=1, max_iter=epoch_count, tol=0
    ).fit(WINE_ROWS)
    train_model(
        shared_server.stub,
        "wine",
        WINE_ROWS,
        scaling=pb.SCALING_NONE,
        start_cells=make_rows(initial_cells),
        epochs=epoch_count,
        neighbourhood=pb.NEIGHBOURHOOD_BUBBLE,
        sigma={"start": 0.5, "end": 0.5},
    )
    np.testing.assert_allclose(
        get_cells(shared_server.stub, "wine"), reference.cluster_centers_, atol=1e-5
    )
    assert find_bmu(shared_server, "wine", WINE_ROWS).cells == reference.labels_.tolist()


def compute_kohonen_distances(width, height, is_toroidal):
    grid_call = f"somgrid({width}, {height}, 'hexagonal', toroidal={str(is_toroidal).upper()})"
    script = f"library(kohonen); cat(format(unit.distances({grid_call}), digits=15))"
    output = subprocess.check_output(["Rscript", "-e", script], text=True)
    distances = np.array(output.split(), float).reshape(height, width, height, width)
    # kohonen shifts the even rows, so the x axis is reversed to match somd's grid.
    return distances[:, ::-1, :, ::-1].reshape(width * height, -1)


def measure_grid_distances(server, grid, cell):
    """Returns each cell's grid distance to `cell`, derived from one online step with that BMU."""
    sigma, initial_cells = 4, np.zeros((grid.width * grid.height, 1))
    initial_cells[cell] = 1
    train_model(
        server.stub,
        "lattice",
        [[1.0]],
        **SEQUENTIAL_UNSCALED_SETTINGS,
        grid=grid,
        start_cells=make_rows(initial_cells),
        steps=1,
        sigma={"start": sigma},
        learning_rate={"start": 1},
    )
    update_weights = get_cells(server.stub, "lattice")[:, 0]
    return sigma * np.sqrt(-2 * np.log(update_weights))


@pytest.mark.parametrize(
    ("width", "height", "is_toroidal"), [(5, 3, False), (3, 6, False), (5, 4, True), (4, 6, True)]
)
def test_hexagonal_grid_distances_match_kohonen(shared_server, width, height, is_toroidal):
    grid = make_grid(width, height, lattice=pb.LATTICE_HEX, wrap_x=is_toroidal, wrap_y=is_toroidal)
    distances = [
        measure_grid_distances(shared_server, grid, cell) for cell in range(width * height)
    ]
    np.testing.assert_allclose(
        distances, compute_kohonen_distances(width, height, is_toroidal), atol=1e-4
    )

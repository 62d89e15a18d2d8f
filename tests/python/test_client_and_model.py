"""`Client` and `Model` results, compared with the `som` CLI or a raw gRPC stub."""

import io
import pickle
from typing import get_args
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import somd
from harness import ROOT, get_cells, make_rows, pb
from somd._model import View

IRIS_CSV = ROOT / "docs/tutorial/iris.csv"
NORMAL_ROWS = np.random.default_rng(0).normal(size=(4000, 3))


def read_cli_csv(server, *args):
    text = io.StringIO(server.run_cli(*args).stdout)
    return pd.read_csv(text, float_precision="round_trip", keep_default_na=False)


def assert_frames_equal(actual, expected):
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, check_exact=True)


def test_score_matches_cli(shared_server, model, iris):
    expected = read_cli_csv(shared_server, "score", "iris", IRIS_CSV, "--explain", 2)
    actual = model.score(iris, explain=2)
    assert list(actual) == list(expected)
    assert_frames_equal(
        actual.drop(columns="cell_features"), expected.drop(columns="cell_features")
    )


def test_bmu_matches_cli(shared_server, model, iris):
    flags = ("-k", 2, "--classify", "--clusters", 3)
    expected = read_cli_csv(shared_server, "bmu", "iris", IRIS_CSV, *flags)
    assert_frames_equal(model.bmu(iris, k=2, classify=True, clusters=3), expected)


def test_cells_match_cli(shared_server, model):
    expected = read_cli_csv(shared_server, "cells", "iris", "--labels").set_index("cell")
    actual = model.cells().to_frame()
    common_columns = ["x", "y", "hits", "label", *model.info().features]
    assert_frames_equal(actual[common_columns], expected[common_columns])


def test_bmu_decodes_multi_byte_cell_indices(shared_server, client):
    width, height = 250, 160
    coordinates = np.column_stack(np.divmod(np.arange(width * height), width)[::-1]).astype(float)
    settings = {"grid": (width, height), "epochs": 0, "scaling": "none", "keep_columns": ["f1"]}
    model = client.train("large", coordinates[::997], start_cells=coordinates, **settings)
    query_rows = np.vstack([coordinates[::7], [np.nan, np.nan], coordinates[-1]])
    bmus = model.bmu(query_rows)
    assert_array_equal(bmus.cell, [*range(0, len(coordinates), 7), -1, len(coordinates) - 1])
    assert_array_equal(np.column_stack([bmus.x, bmus.y]), np.nan_to_num(query_rows, nan=-1))
    assert_array_equal(model.cells().values, get_cells(shared_server.stub, "large"))


def test_score_reports_invalid_rows_individually_across_chunks(shared_server, client):
    model = client.train("chunks", NORMAL_ROWS, grid=(4, 4))
    table = np.random.default_rng(1).normal(size=(70_000, 3))
    table[[5, 69_000], 1] = np.inf
    scores = model.score(table)
    expected = shared_server.stub.Score(pb.ScoreRequest(model="chunks", rows=make_rows(table)))
    assert_array_equal(scores.score, list(expected.scores))
    assert_array_equal(scores.cell, list(expected.cells))
    assert_array_equal(np.flatnonzero(scores.error != ""), [5, 69_000])
    assert "f1" in scores.error[69_000]
    assert scores.is_anomaly[69_000]


def test_bmu_beyond_max_distance_returns_no_cell(model):
    bmus = model.bmu([[5.1, 3.5, 1.4, 0.2], [50, 3.5, 1.4, 0.2]], max_distance=2)
    assert bmus.cell[0] >= 0
    assert (bmus.cell[1], bmus.x[1], bmus.y[1], bmus.error[1]) == (-1, -1, -1, "")
    assert bmus.distance[1] > 2


def test_score_rejects_iterator(model, iris):
    with pytest.raises(somd.InvalidArgumentError, match="once per batch"):
        model.score(iter([iris]))


def test_view_type_matches_proto_enum():
    names = {name.removeprefix("VIEW_").lower() for name in pb.View.keys()}  # noqa: SIM118
    assert set(get_args(View)) == names - {"unspecified"}


def test_view_is_indexed_by_y_and_x(model):
    cells = model.cells()
    assert_array_equal(model.view("hits")[cells.y, cells.x], cells.hits)
    assert_allclose(model.view("plane", feature="petal_width").ravel(), cells.values[:, 3])
    assert_array_equal(model.view("clusters", clusters=3).ravel(), model.clusters(3).cell_clusters)
    assert model.view("training_curve")[-1] == pytest.approx(model.info().quantization_error)


def test_plot_and_report_match_cli(shared_server, model):
    assert model._repr_svg_() == shared_server.run_cli("plot", "iris", "umatrix").stdout
    assert "setosa" in "".join(ElementTree.fromstring(model.plot("labels")._repr_svg_()).itertext())
    assert model.report() == shared_server.run_cli("report", "iris").stdout


def test_evaluate_on_training_rows_matches_model_metrics(model, iris):
    result = model.evaluate(iris, labels="species")
    assert result.quantization_error == pytest.approx(model.info().quantization_error)
    assert result.accuracy == (model.bmu(iris, classify=True).label == iris.species).mean()
    assert model.evaluate(iris).accuracy is None


def test_settings_round_trip_through_server(client):
    settings = {
        "grid": (5, 4),
        "lattice": "hex",
        "wrap_x": True,
        "wrap_y": True,
        "seed": np.int64(7),
        "algorithm": "online",
        "metric": "manhattan",
        "scaling": "robust",
        "epochs": 3,
        "steps": 900,
        "neighbourhood": "bubble",
        "row_order": "sequential",
        "sigma": (3, 1),
        "sigma_decay": "inverse",
        "start": "sampled_rows",
        "learning_rate": (0.4, 0.0),
        "learning_rate_decay": "linear",
        "feature_weights": {"f0": 1, "f1": 2, "f2": 1},
        "method": "distance",
        "false_alarm_rate": 0.05,
        "contamination": 0.02,
    }
    effective_settings = client.train("settings", NORMAL_ROWS, **settings).info().settings
    assert {name: effective_settings[name] for name in settings} == settings
    assert client.train("batch", NORMAL_ROWS, all_rows=True).info().settings["all_rows"]


def test_row_counter_is_excluded_unless_in_keep_columns(client):
    table = {"id": np.arange(len(NORMAL_ROWS)), "value": NORMAL_ROWS[:, 0]}
    with pytest.warns(somd.SomWarning, match="row counter"):
        assert client.train("counter_excluded", table).info().features == ("value",)
    assert client.train("counter_kept", table, keep_columns=["id"]).info().features == (
        "id",
        "value",
    )


def test_effective_settings_reproduce_codebook(client, model, iris):
    retrained = client.train("retrained", iris, labels="species", **model.info().settings)
    assert_array_equal(retrained.cells().values, model.cells().values)


@pytest.mark.parametrize(
    ("settings", "expected_error"),
    [
        ({"lattice": "round"}, "invalid lattice 'round': expected one of rect, hex"),
        ({"transforms": {"f0": "sqrt"}}, "invalid transforms .*: expected one of none, log"),
        ({"transforms": "log"}, "invalid transforms 'log'"),
        ({"grid": 8}, r"expected \(width, height\)"),
        ({"grid": (0, 4)}, "grid 0x4: width and height must be >= 1"),
        ({"epochs": -1}, "invalid epochs -1"),
        ({"epochs": 1.5}, "invalid epochs 1.5"),
        ({"sigma": "wide"}, "invalid sigma 'wide'"),
    ],
)
def test_invalid_setting_error_names_setting(client, settings, expected_error):
    with pytest.raises(somd.InvalidArgumentError, match=expected_error):
        client.train("invalid", NORMAL_ROWS, **settings)


def test_train_rejects_unknown_setting(client):
    with pytest.raises(TypeError, match="unknown setting 'epoch'"):
        client.train("invalid", NORMAL_ROWS, epoch=None)


def test_progress_bar_is_drawn_only_when_enabled(client, capsys):
    client.train("bar", NORMAL_ROWS)
    assert capsys.readouterr().err == ""
    client.train("bar", NORMAL_ROWS, epochs=5, progress=True)
    assert capsys.readouterr().err.rpartition("\r")[2].startswith(f"bar [{'#' * 30}] epoch 5/5  QE")


def test_server_warning_is_attributed_to_caller(client):
    with pytest.warns(somd.SomWarning, match="f3") as warning_records:
        client.train("warned", np.column_stack([NORMAL_ROWS, np.arange(len(NORMAL_ROWS))]))
    assert warning_records[0].filename == __file__


def test_trained_model_is_pinned_and_unversioned_model_tracks_served_version(client):
    first_version = client.train("pump", NORMAL_ROWS)
    served = client.model("pump")
    staged = client.train("pump", NORMAL_ROWS + 1, staged=True)
    assert served.score(NORMAL_ROWS[0]).version == 1
    assert client.promote("pump").version == staged.version == 2
    assert (first_version.score(NORMAL_ROWS[0]).version, served.score(NORMAL_ROWS[0]).version) == (
        1,
        2,
    )
    assert client.rollback("pump").version == 1
    assert [(item.version, item.served) for item in client.versions("pump")] == [
        (1, True),
        (2, False),
    ]
    client.delete("pump")
    assert "pump" not in [info.name for info in client.models()]
    with pytest.raises(somd.NotFoundError, match="pump"):
        served.score(NORMAL_ROWS[0])


def test_save_and_import_preserve_scores(client, model, iris, tmp_path):
    model.save(tmp_path / "iris.som")
    assert_frames_equal(
        client.import_model("copy", tmp_path / "iris.som").score(iris), model.score(iris)
    )
    with pytest.raises(somd.NotFoundError):
        client.model("absent").save(tmp_path / "iris.som")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [model.export()]
    with pytest.warns(somd.SomWarning):
        model.save(tmp_path / "iris.cod")
    assert (tmp_path / "iris.cod").read_text().startswith("4 rect 8 6")


def test_drift_excludes_uncounted_rows(client):
    model = client.train("drift", NORMAL_ROWS, grid=(6, 6))
    shifted = NORMAL_ROWS + np.array([0, 3, 0])
    model.score(shifted, count=False)
    assert client.drift("drift").verdict == "too_few_rows"
    model.score(shifted)
    drift = client.drift("drift")
    assert (drift.verdict, drift.features[0].feature) == ("drifted", "f1")
    assert drift.live_hits.sum() == drift.rows


def test_learn_reports_each_version_and_applies_options_to_all_batches(client):
    client.train("learner", NORMAL_ROWS, grid=(6, 6))
    reports = []
    batches = iter(np.split(NORMAL_ROWS + 9, 4))
    options = {"publish_every_rows": 2000, "accept_flagged": True, "on_publish": reports.append}
    last_report = client.learn("learner", batches, **options)
    assert [(item.version, item.learned_rows) for item in reports[:2]] == [(2, 2000), (3, 4000)]
    assert last_report == reports[-1]


def test_recalibrate_preserves_codebook(client):
    model = client.train("threshold", NORMAL_ROWS[:2000], grid=(6, 6))
    recalibrated = model.recalibrate(NORMAL_ROWS[2000:], false_alarm_rate=0.2)
    assert_array_equal(recalibrated.cells().values, model.cells().values)
    assert recalibrated.score(NORMAL_ROWS[2000:]).is_anomaly.mean() == pytest.approx(0.2, abs=0.01)


def test_job_can_be_watched_and_cancelled(client):
    job = client.start_training("long_running", NORMAL_ROWS, grid=(40, 40), epochs=100_000)
    assert next(event for event in client.job(job.id).events() if event.epoch).state == "running"
    assert job.cancel().state == "cancelled"
    assert client.jobs()[-1].job == job.id
    with pytest.raises(somd.CancelledError):
        job.wait()


def test_keyboard_interrupt_cancels_training(client, monkeypatch):
    class InterruptingStream(io.StringIO):
        def write(self, text):
            raise KeyboardInterrupt

    monkeypatch.setattr("sys.stderr", InterruptingStream())
    with pytest.raises(KeyboardInterrupt):
        client.train("interrupted", NORMAL_ROWS, grid=(40, 40), epochs=100_000, progress=True)
    assert client.jobs()[-1].state == "cancelled"


def test_unpickled_model_returns_same_scores(model, iris):
    assert_frames_equal(pickle.loads(pickle.dumps(model)).score(iris), model.score(iris))


def test_released_pickle_of_client_and_model_loads(shared_server, model, iris, monkeypatch):
    # Written at commit 65df58b, so the private names in it are a file format.
    monkeypatch.setenv("SOM_SERVER", shared_server.address)
    pickled = (ROOT / "tests/testdata/client_and_model.pickle").read_bytes()
    unpickled_client, unpickled_model = pickle.loads(pickled)
    assert unpickled_client.model("iris").info() == model.info()
    assert_frames_equal(unpickled_model.score(iris), model.score(iris))

"""Runs som-mpi under mpirun and compares its model with one that somd trains on the same rows."""

import io
import json

import numpy as np
import pandas as pd
import pytest

from harness import ROOT, get_cells, pb
from harness.mpi import run_som_mpi
from support import FEATURES, MEAN, make_sensor_rows, score_rows

EXISTING_MODEL_PATH = ROOT / "tests/server/storage/testdata/format1/models/pump/1.som"


def write_csv(path, columns):
    """Writes `columns`, a mapping from column name to values, and returns `path`."""
    lines = (",".join(map(str, row)) for row in zip(*columns.values(), strict=True))
    path.write_text("\n".join([",".join(columns), *lines]) + "\n")
    return path


def to_named_columns(values):
    return dict(zip(FEATURES, values.T, strict=True))


def write_shards(directory, columns, split_indices):
    """Splits `columns` at `split_indices`. Shards that start after row 0 reverse the columns."""
    paths = []
    row_ranges = zip([0, *split_indices], [*split_indices, None], strict=True)
    for index, (start, end) in enumerate(row_ranges):
        names = list(columns)[:: -1 if start else 1]
        shard = {name: columns[name][start:end] for name in names}
        paths.append(write_csv(directory / f"part{index}.csv", shard))
    return paths


class MpiServerComparison:
    """Trains model "mpi" with som-mpi and model "server" with somd, and compares them."""

    def __init__(self, server, directory):
        self.server = server
        self.directory = directory
        self.output_path = directory / "model.som"

    def train_on_files(self, rank_count, combined_path, shards, *flags):
        for name in ("server", "mpi"):
            self.server.run_cli("delete", name, check=False)
        self.server.run_cli("train", "server", combined_path, *flags)
        result = run_som_mpi(rank_count, *shards, "-o", self.output_path, *flags)
        self.server.run_cli("import", "mpi", self.output_path)
        return result

    def train_on_table(self, rank_count, columns, split_indices, *flags):
        combined_path = write_csv(self.directory / "all.csv", columns)
        shards = write_shards(self.directory, columns, split_indices)
        return self.train_on_files(rank_count, combined_path, shards, *flags)

    def get_model_info(self, name):
        return self.server.stub.GetModel(pb.GetModelRequest(model=name))

    def measure_alarm_rate(self, name, test_rows):
        return np.mean(score_rows(self.server, name, test_rows).is_anomaly)

    def assert_models_match(self, test_rows):
        mpi_model, server_model = self.get_model_info("mpi"), self.get_model_info("server")
        assert mpi_model.features == server_model.features
        assert mpi_model.settings == server_model.settings
        assert mpi_model.rows == server_model.rows
        expected_quantization_error = pytest.approx(server_model.quantization_error, rel=0.01)
        assert mpi_model.quantization_error == expected_quantization_error
        expected_topographic_error = pytest.approx(server_model.topographic_error, abs=0.02)
        assert mpi_model.topographic_error == expected_topographic_error
        expected_alarm_rate = pytest.approx(self.measure_alarm_rate("server", test_rows), rel=0.15)
        assert self.measure_alarm_rate("mpi", test_rows) == expected_alarm_rate


@pytest.fixture
def comparison(shared_server, tmp_path):
    return MpiServerComparison(shared_server, tmp_path)


@pytest.mark.parametrize("rank_count", [1, 2, 4])
def test_sorted_uneven_and_empty_shards_match_server_model(comparison, rank_count):
    values = make_sensor_rows(12_000)
    values = values[np.argsort(np.digitize(values[:, 0], [17, 22]), kind="stable")]
    comparison.train_on_table(rank_count, to_named_columns(values), [0, 40, 9_000])

    test_rows = make_sensor_rows(40_000, seed=1)
    comparison.assert_models_match(test_rows)
    assert comparison.measure_alarm_rate("mpi", test_rows) == pytest.approx(0.01, abs=0.003)


def test_missing_values_weights_labels_and_robust_scaling_match_server(comparison):
    rng = np.random.default_rng(0)
    values = make_sensor_rows(4_000)
    labels = np.where(values[:, 1] > 500, "busy", "idle").astype(object)
    values[-200:, 0] += 10
    labels[-200:] = "hot"  # This label occurs only in the last rank's shard.
    values[:700, 2] = values[700:1_000, 2] = values[2_500:2_800, 2] = np.nan
    weights = rng.integers(0, 4, 4_000)
    weights[2_000:2_500] = 0
    columns = to_named_columns(values) | {"weight": weights, "state": labels}
    flags = ("--weights", "weight", "--label", "state", "--scale", "robust", "--grid", "9x7")
    flags += ("--method", "combined")
    comparison.train_on_table(4, columns, [700, 2_000, 2_500], *flags, "--start", "sampled-rows")

    comparison.assert_models_match(make_sensor_rows(20_000, seed=1))
    results = [comparison.server.run_cli("cells", name, "--labels") for name in ("mpi", "server")]
    mpi_cells, server_cells = (
        np.genfromtxt(io.StringIO(result.stdout), delimiter=",", names=True, dtype=None)
        for result in results
    )
    assert set(mpi_cells["label"]) == set(server_cells["label"]) == {"busy", "idle", "hot"}
    assert np.mean(mpi_cells["label"] == server_cells["label"]) > 0.9
    assert mpi_cells["hits"].sum() == weights.sum()


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_categorical_features_match_server(comparison, tmp_path, suffix):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(to_named_columns(make_sensor_rows(3_000)))
    frame["site"] = rng.choice(["DE", "NA"], 3_000)
    frame["code"] = rng.choice(["007", "7"], 3_000)
    frame["user"] = [f"user-{index:x}" for index in rng.permutation(3_000)]
    frame.loc[1_000:1_499, "site"] = None  # The second shard has no text in this column.
    frame.loc[2_700:, "site"] = "FR"  # This category occurs only in the last shard.
    parts = {"all": frame, "0": frame[:1_000], "1": frame[1_000:1_500], "2": frame[1_500:]}
    for name, part in parts.items():
        is_csv = suffix == ".csv"
        text = part.to_csv(index=False) if is_csv else part.to_json(orient="records", lines=True)
        (tmp_path / f"{name}{suffix}").write_text(text)
    combined_path, *shards = (tmp_path / f"{name}{suffix}" for name in parts)
    comparison.train_on_files(4, combined_path, shards, "--categorical", "code")

    mpi_model, server_model = (comparison.get_model_info(name) for name in ("mpi", "server"))
    assert mpi_model.features == server_model.features == [*FEATURES, "site", "code"]
    assert mpi_model.feature_infos == server_model.feature_infos
    assert mpi_model.feature_infos[3].categories == ["", "DE", "FR", "NA"]
    assert mpi_model.feature_infos[4].categories == ["007", "7"]
    assert mpi_model.quantization_error == pytest.approx(server_model.quantization_error, rel=0.01)

    output_path = comparison.output_path
    run_som_mpi(2, *shards, "--start-model", output_path, "-o", output_path)
    comparison.server.run_cli("import", "mpi", output_path)
    assert comparison.get_model_info("mpi").feature_infos == server_model.feature_infos


def test_categorical_column_of_array_matches_server(comparison, tmp_path):
    values = make_sensor_rows(1_000)
    values[:, 1] = np.resize([200, 404], 1_000)
    for name, part in {"all": values, "0": values[:400], "1": values[400:]}.items():
        np.save(tmp_path / f"{name}.npy", part)
    shards = [tmp_path / "{rank}.npy"]
    comparison.train_on_files(2, tmp_path / "all.npy", shards, "--categorical", "f1")
    for name in ("mpi", "server"):
        assert comparison.get_model_info(name).feature_infos[1].categories == ["200", "404"]


def test_column_that_is_text_only_in_first_shard_fails(tmp_path):
    shards = [tmp_path / "first.csv", tmp_path / "second.csv"]
    shards[0].write_text("a,b\n1,?\n2,?\n")
    shards[1].write_text("a,b\n3,4\n5,6\n")
    assert 'second.csv: column "b": expected text' in run_failing_job(tmp_path, 2, *shards)


def test_cosine_early_stopping_and_contamination_match_server(comparison):
    values = make_sensor_rows(4_000) - MEAN / 2
    values[-80:, 0] += 300
    flags = ("--metric", "cosine", "--min-improvement", 0.01, "--contamination", 0.02)
    comparison.train_on_table(
        2, to_named_columns(values), [2_900], *flags, "--start", "random-values"
    )
    comparison.assert_models_match(make_sensor_rows(20_000, seed=1) - MEAN / 2)


def test_block_leave_out_calibration_of_time_series_matches_server(comparison):
    def make_time_series(row_count, seed):
        values = np.random.default_rng(seed).normal(size=(row_count, 3))
        for row_index in range(1, row_count):
            values[row_index] += 0.97 * values[row_index - 1]
        return values

    comparison.train_on_table(4, to_named_columns(make_time_series(3_000, 0)), [5, 5, 1_200])
    comparison.assert_models_match(make_time_series(20_000, 1))


def test_high_dimensional_arrays_match_server_codebook_and_drift_baseline(comparison, tmp_path):
    rng = np.random.default_rng(0)
    mixing_matrix = rng.normal(size=(2, 70)) * [[3], [2]]

    def sample_rows(row_count):
        signal = rng.normal(size=(row_count, 2)) @ mixing_matrix
        noise = rng.standard_t(5, (row_count, 70))
        return (signal + noise).astype(np.float32)

    values = sample_rows(17_000)
    values[-300::3, 5] = 9999
    np.save(tmp_path / "all.npy", values)
    for rank, shard in enumerate(np.split(values, [0, 3, 11_000])):
        np.save(tmp_path / f"part{rank}.npy", shard)
    comparison.train_on_files(
        4, tmp_path / "all.npy", [tmp_path / "part{rank}.npy"], "--grid", "8x6"
    )

    test_rows = sample_rows(6_000)
    test_rows[:, 5] += 8
    comparison.assert_models_match(test_rows)
    stub = comparison.server.stub
    assert np.median(np.abs(get_cells(stub, "mpi") - get_cells(stub, "server"))) < 0.05
    mpi_drift, server_drift = (
        stub.GetDrift(pb.GetDriftRequest(model=name)) for name in ("mpi", "server")
    )
    assert mpi_drift.features[0].feature == "f5"
    assert mpi_drift.features[0].shift == pytest.approx(server_drift.features[0].shift, rel=1e-3)
    assert comparison.get_model_info("mpi").warnings == comparison.get_model_info("server").warnings


def test_skipped_columns_and_rows_are_detected_across_shards_and_reported_once(tmp_path):
    paths = []
    for index in range(6):
        columns = {"n": range(12), "time": 1.7e9 + 500 * index + 7.5 * np.arange(12)}
        values = make_sensor_rows(12, seed=index)
        values[4, 1] = np.inf if index == 3 else values[4, 1]
        paths.append(write_csv(tmp_path / f"part{index}.csv", columns | to_named_columns(values)))
    (tmp_path / "empty.csv").touch()

    result = run_som_mpi(2, *paths, tmp_path / "empty.csv", "-o", tmp_path / "model.som", "--json")

    events = [json.loads(line) for line in result.stdout.splitlines()]
    assert events[-1]["state"] == "JOB_STATE_SUCCEEDED"
    assert result.stderr.count('"n" looks like a row counter') == 1
    assert result.stderr.count('"time" looks like a Unix timestamp') == 1
    assert result.stderr.count(f'{paths[3]}: row 4, column "load": inf') == 1


def test_unread_shard_produces_warning(tmp_path):
    shards = write_shards(tmp_path, to_named_columns(make_sensor_rows(300)), [100, 200])
    result = run_som_mpi(2, tmp_path / "part{rank}.csv", "-o", tmp_path / "model.som")
    assert "on 200 rows" in result.stdout
    assert result.stderr.count(f"{shards[2]} is not read") == 1


def test_start_model_refinement_matches_server(comparison, tmp_path):
    comparison.train_on_table(2, to_named_columns(make_sensor_rows(1_000)), [300])
    columns = to_named_columns(make_sensor_rows(2_000, seed=1) + 1)
    shards = write_shards(tmp_path, columns, [0, 0, 900])
    run_som_mpi(4, *shards, "--start-model", comparison.output_path, "-o", comparison.output_path)
    comparison.server.run_cli("import", "mpi", comparison.output_path)
    combined_path = write_csv(tmp_path / "all.csv", columns)
    comparison.server.run_cli("train", "server", combined_path, "--start-model", "server")
    comparison.assert_models_match(make_sensor_rows(20_000, seed=2) + 1)


def run_failing_job(tmp_path, rank_count, *args):
    """Expects som-mpi to fail without modifying its output file. Returns its one error message."""
    output_path = tmp_path / "model.som"
    original_bytes = EXISTING_MODEL_PATH.read_bytes()
    output_path.write_bytes(original_bytes)
    result = run_som_mpi(rank_count, "-o", output_path, *args, check=False)
    assert result.returncode == 1
    assert output_path.read_bytes() == original_bytes
    [message] = [line for line in result.stderr.splitlines() if line.startswith("som")]
    return message


def test_shard_is_not_overwritten_when_output_path_is_omitted(tmp_path):
    shards = write_shards(tmp_path, to_named_columns(make_sensor_rows(100)), [50])
    original_text = shards[0].read_text()
    assert "is not a model file" in run_failing_job(tmp_path, 1, "-o", *shards)
    assert shards[0].read_text() == original_text


@pytest.mark.parametrize("failing_ranks", [[0], [2], [1, 2, 3]])
def test_malformed_line_aborts_job_with_one_message(tmp_path, failing_ranks):
    shards = write_shards(tmp_path, to_named_columns(make_sensor_rows(2_000)), [500, 1_000, 1_500])
    for rank in failing_ranks:
        with shards[rank].open("a") as file:
            file.write("1,text,3\n")
    message = run_failing_job(tmp_path, 4, *shards)
    assert any(f'{shards[rank]}: line 502, column "load"' in message for rank in failing_ranks)


@pytest.mark.parametrize(
    ("second_shard_text", "flags", "expected_substring"),
    [
        (None, (), "second.csv: No such file"),
        ("a\n1\n", (), 'second.csv: no column "b"'),
        ("a,b,c\n1,2,3\n", (), 'second.csv: column "c" has no numeric values in the first shard'),
        ("a,b\n5,\n", (), 'column "b" has no values'),
        ("a,b\n5,6\n", ("--algorithm", "online"), "use the batch algorithm"),
        ("a,b\n5,6\n", ("-o", "no/such/model.som"), "cannot write no/such/model.som"),
    ],
)
def test_invalid_job_reports_cause(tmp_path, second_shard_text, flags, expected_substring):
    shards = [tmp_path / "first.csv", tmp_path / "second.csv"]
    shards[0].write_text("a,b\n1,\n2,\n")
    if second_shard_text:
        shards[1].write_text(second_shard_text)
    assert expected_substring in run_failing_job(tmp_path, 2, *shards, *flags)

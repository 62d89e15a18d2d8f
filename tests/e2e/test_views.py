"""Tests clusters, labels, plots and SOM_PAK codebooks against a real server."""

import csv
import io
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn.datasets import load_iris, make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import StratifiedKFold

from harness import make_rows, pb
from support import assert_rpc_error, find_bmu, score_rows

UNSAFE_NAMES = ["<script>", "=1+1", 'a,"b"', "</svg>&amp;", "\x1b[2J\x07", "w" * 256]
# The rendered form of each name, or its prefix if the name is truncated.
RENDERED_NAMES = [*UNSAFE_NAMES[:4], r"\u{1b}[2J\u{7}", "w" * 20]
ANSI_COLOR_PATTERN = re.compile(r"\x1b\[[0-9;]*m")


def train_unary(server, model, values, features=(), labels=()):
    request = pb.TrainRequest(model=model, rows=make_rows(values, features, labels=labels))
    list(server.stub.Train(request))


def get_clusters(server, model):
    return server.stub.GetClusters(pb.GetClustersRequest(model=model)).clusters


def test_four_blobs_give_four_clusters(shared_server):
    values, true_clusters = make_blobs(300, centers=4, cluster_std=0.6, random_state=42)
    train_unary(shared_server, "blobs", values)
    assert len(get_clusters(shared_server, "blobs")) == 4
    predicted_clusters = find_bmu(shared_server, "blobs", values, clusters=0).clusters
    assert adjusted_rand_score(true_clusters, predicted_clusters) >= 0.95


def test_one_blob_gives_one_cluster(shared_server):
    train_unary(
        shared_server, "blob", make_blobs(300, centers=1, cluster_std=0.6, random_state=42)[0]
    )
    assert len(get_clusters(shared_server, "blob")) == 1


@pytest.mark.parametrize("shuffle_seed", range(3))
def test_iris_five_fold_accuracy_is_at_least_92_percent(shared_server, shuffle_seed):
    values, class_indices = load_iris(return_X_y=True)
    species = class_indices.astype(str)
    correct_count = 0
    folds = StratifiedKFold(5, shuffle=True, random_state=shuffle_seed)
    for train_indices, test_indices in folds.split(values, species):
        train_unary(
            shared_server, "iris", values[train_indices], labels=species[train_indices].tolist()
        )
        response = find_bmu(shared_server, "iris", values[test_indices], classify=True)
        correct_count += np.sum(np.array(response.labels) == species[test_indices])
    assert correct_count / len(values) >= 0.92


@pytest.fixture(scope="module")
def get_cli_output(shared_server):
    """Trains model "unsafe" on UNSAFE_NAMES and provides a function that returns som's stdout."""
    values, blob_indices = make_blobs(
        120, n_features=len(UNSAFE_NAMES), centers=len(UNSAFE_NAMES), random_state=0
    )
    train_unary(
        shared_server,
        "unsafe",
        values,
        UNSAFE_NAMES,
        [UNSAFE_NAMES[blob_index] for blob_index in blob_indices],
    )
    return lambda *args: shared_server.run_cli(*args).stdout


def render_plots(get_cli_output, output_format):
    """Yields (plot, expected names) for every plot that contains a feature name or label."""
    yield get_cli_output("plot", "unsafe", "labels", "--format", output_format), RENDERED_NAMES
    for name, rendered_name in zip(UNSAFE_NAMES, RENDERED_NAMES, strict=True):
        yield (
            get_cli_output("plot", "unsafe", "plane", "--feature", name, "--format", output_format),
            [rendered_name],
        )


def test_names_are_escaped_in_svg(get_cli_output):
    for plot, expected_names in render_plots(get_cli_output, "svg"):
        elements = list(ElementTree.fromstring(plot).iter())
        tags = {element.tag.partition("}")[2] for element in elements}
        assert tags <= {"svg", "title", "rect", "g", "polygon", "path", "text"}
        texts = [element.text for element in elements if element.tag.endswith("}text")]
        for name in expected_names:
            assert any(text.startswith(name) for text in texts)


def test_names_are_escaped_in_terminal_output(get_cli_output):
    for plot, expected_names in render_plots(get_cli_output, "terminal"):
        lines = ANSI_COLOR_PATTERN.sub("", plot).split("\n")
        assert all(line.isprintable() and len(line) <= 80 for line in lines)
        for name in expected_names:
            assert any(name in line for line in lines)
    assert all(line.isprintable() for line in get_cli_output("clusters", "unsafe").split("\n"))


class ParsedHtml(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.text += data


def test_report_escapes_names_and_has_no_external_resources(get_cli_output):
    page = ParsedHtml(get_cli_output("report", "unsafe"))
    assert {"svg", "table"} <= page.tags
    assert not page.tags & {"script", "link"}
    assert not page.attributes & {"src", "href"}
    assert "\x1b" not in page.text
    for name in RENDERED_NAMES:
        assert name in page.text


@pytest.fixture(scope="module")
def mixed_server(shared_server):
    """Trains model "mixed" on blobs that "kind" explains, with an unrelated "method" column."""
    values, blob_indices = make_blobs(900, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    rows = make_rows(
        np.column_stack([values, np.full((len(values), 2), np.nan)]),
        ["x", "y", "kind", "method"],
        text_columns=[
            {"column": 2, "values": UNSAFE_NAMES[3:], "indices": blob_indices.tolist()},
            {"column": 3, "values": ["GET", "PUT"] * 450},
        ],
    )
    list(shared_server.stub.Train(pb.TrainRequest(model="mixed", rows=rows)))
    return shared_server


def test_categorical_plane_has_category_indices(mixed_server):
    request = pb.GetViewRequest(model="mixed", view=pb.VIEW_PLANE, feature="kind")
    plane = mixed_server.stub.GetView(request).values
    centers = np.array([[0, 0, np.nan, np.nan], [9, 0, np.nan, np.nan], [0, 9, np.nan, np.nan]])
    categories = sorted(UNSAFE_NAMES[3:])
    cells = find_bmu(mixed_server, "mixed", centers).cells
    assert [categories[int(plane[cell])] for cell in cells] == UNSAFE_NAMES[3:]


def test_categories_are_escaped_in_plots_and_report(mixed_server):
    def plot_plane(output_format):
        arguments = ["plane", "--feature", "kind", "--format", output_format]
        return mixed_server.run_cli("plot", "mixed", *arguments).stdout

    for text in (
        "".join(ElementTree.fromstring(plot_plane("svg")).itertext()),
        ANSI_COLOR_PATTERN.sub("", plot_plane("terminal")),
        ParsedHtml(mixed_server.run_cli("report", "mixed").stdout).text,
    ):
        assert "\x1b" not in text
        for name in RENDERED_NAMES[3:]:
            assert name in text


def test_mixed_model_has_one_cluster_per_blob(mixed_server):
    assert [cluster.hits for cluster in get_clusters(mixed_server, "mixed")] == [300] * 3


def test_codebook_export_rejects_categorical_feature(mixed_server):
    request = pb.ExportModelRequest(model="mixed", format=pb.MODEL_FORMAT_COD)
    with assert_rpc_error("FAILED_PRECONDITION", '"kind"', "native format"):
        list(mixed_server.stub.ExportModel(request))


def test_imported_codebook_preserves_log_transforms(shared_server, tmp_path):
    values = np.random.default_rng(0).lognormal(sigma=[0.1, 2, 0], size=(500, 3))
    codebook_path, table_path = tmp_path / "map.cod", tmp_path / "rows.npy"
    np.save(table_path, values)
    train_unary(shared_server, "log", values)
    assert 'logarithm of "f1", "f2"' in shared_server.run_cli("export", "log", codebook_path).stderr
    shared_server.run_cli("import", "log-copy", codebook_path)
    expected_cells = find_bmu(shared_server, "log", values).cells
    assert find_bmu(shared_server, "log-copy", values).cells == expected_cells

    shared_server.run_cli("recalibrate", "log-copy", table_path)
    is_anomaly = score_rows(shared_server, "log-copy", [[1, 1, 1], [1, 1, 1.01]]).is_anomaly
    assert is_anomaly == [False, True]


def test_imported_codebook_preserves_bmus_and_scores_after_recalibration(shared_server, tmp_path):
    values = load_iris().data * [1, 1000, 1, 0.001]
    codebook_path, table_path = tmp_path / "map.cod", tmp_path / "rows.npy"
    np.save(table_path, values)
    train_unary(shared_server, "original", values)
    assert "different BMUs" in shared_server.run_cli("export", "original", codebook_path).stderr
    shared_server.run_cli("import", "copy", codebook_path)

    def get_bmu_cells(model):
        records = csv.DictReader(
            io.StringIO(shared_server.run_cli("bmu", model, table_path).stdout)
        )
        return [record["cell"] for record in records]

    assert len(get_bmu_cells("copy")) == len(values)
    assert get_bmu_cells("copy") == get_bmu_cells("original")
    with assert_rpc_error("FAILED_PRECONDITION", "recalibrate"):
        score_rows(shared_server, "copy", values)
    shared_server.run_cli("recalibrate", "copy", table_path)
    assert score_rows(shared_server, "copy", values[:1] * 10).is_anomaly[0]
    cluster_hits = [
        [cluster.hits for cluster in get_clusters(shared_server, model)]
        for model in ("copy", "original")
    ]
    assert cluster_hits == [[100, 50]] * 2

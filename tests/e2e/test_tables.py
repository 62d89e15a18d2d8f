"""Tests that the som CLI reads tables written by NumPy and pandas."""

import io

import numpy as np
import pandas as pd
import pytest

from harness import get_cells, pb, run_binary

VALUES = np.random.default_rng(0).normal(size=(40, 3)).round(4) * 10
FRAME = pd.DataFrame(VALUES, columns=["größe", "b", "c"])
DTYPES = ["?", "i1", "u1", "<i2", ">u2", ">i4", "<u4", "<i8", ">u8", "<f2", ">f4", "<f4", ">f8"]


def serialize_npy(array, version=None):
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, array, version)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def run_cli(shared_server):
    shared_server.run_cli("train", "reference", "-", stdin=FRAME.to_csv(index=False))
    return shared_server.run_cli


@pytest.fixture(scope="module")
def get_expected_bmus(run_cli):
    """A function that returns the reference model's `som bmu` output for an array, sent as CSV."""

    def get_bmus(array):
        csv_text = pd.DataFrame(array.astype(float)).to_csv(index=False, header=False)
        return run_cli("bmu", "reference", "-", stdin=csv_text).stdout

    return get_bmus


@pytest.mark.parametrize(
    "content",
    [
        FRAME.to_csv().encode(),
        FRAME.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n").encode("utf-8-sig"),
        FRAME.to_csv(sep="\t", quoting=1).encode("utf-16"),
        FRAME.set_index(pd.date_range("2024-01-01", periods=40, name="day")).to_csv().encode(),
        ("Measurements\n\n" + FRAME.assign(note="a, b\nc").to_csv(index=False)).encode(),
    ],
    ids=["index", "german", "utf-16", "dates", "title"],
)
def test_csv_dialects_give_same_result_as_plain_csv(run_cli, get_expected_bmus, content):
    run_cli("train", "variant", "-", stdin=content)
    assert run_cli("cells", "variant").stdout == run_cli("cells", "reference").stdout
    assert run_cli("bmu", "reference", "-", stdin=content).stdout == get_expected_bmus(VALUES)


def test_savetxt_and_pandas_default_headers_are_not_parsed_as_rows(run_cli, get_expected_bmus):
    buffer = io.StringIO()
    np.savetxt(buffer, VALUES, header="größe b c")
    result = run_cli("bmu", "reference", "-", stdin=buffer.getvalue())
    assert result.stdout == get_expected_bmus(VALUES)
    run_cli("train", "numbered", "-", stdin=pd.DataFrame(VALUES).to_csv(index=False))
    assert run_cli("cells", "numbered").stdout.startswith("cell,x,y,hits,0,1,2\n")


def test_accuracy_is_equal_for_integer_and_float_labels(run_cli):
    table = FRAME.assign(kind=(FRAME.b > 0) * 1)
    run_cli("train", "classes", "-", "--label", "kind", stdin=table.to_csv())
    integer_output, float_output = (
        run_cli("evaluate", "classes", "-", "--label", "kind", stdin=frame.to_csv()).stdout
        for frame in (table, table.astype(float))
    )
    assert "accuracy" in integer_output
    assert float_output == integer_output


@pytest.mark.parametrize("name", ["map.png", "map.pdf"])
def test_plot_rejects_non_svg_image_extension(run_cli, tmp_path, name):
    result = run_cli("plot", "reference", "-o", tmp_path / name, check=False)
    assert "image output must be SVG" in result.stderr
    assert not (tmp_path / name).exists()


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_is_read_in_both_memory_orders(run_cli, get_expected_bmus, dtype):
    array = (abs(VALUES) if "u" in dtype else VALUES).astype(dtype)
    expected = get_expected_bmus(array)
    for ordered_array in (array, np.asfortranarray(array)):
        result = run_cli("bmu", "reference", "-", stdin=serialize_npy(ordered_array))
        assert result.stdout == expected


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_npy_version_is_read(run_cli, get_expected_bmus, version):
    result = run_cli("bmu", "reference", "-", stdin=serialize_npy(VALUES, version))
    assert result.stdout == get_expected_bmus(VALUES)


def test_multi_block_column_major_array_preserves_rows(run_cli, shared_server, tmp_path):
    array = np.random.default_rng(0).normal(size=(9000, 256))
    for name, ordered_array in {"by_row": array, "by_column": np.asfortranarray(array)}.items():
        np.save(tmp_path / "wide.npy", ordered_array)
        options = ["--grid", "2x1", "--epochs", 1, "--start", "sampled-rows"]
        run_cli("train", name, tmp_path / "wide.npy", *options)
    assert (
        get_cells(shared_server.stub, "by_row") == get_cells(shared_server.stub, "by_column")
    ).all()


@pytest.mark.parametrize("order", "CF")
def test_truncated_npy_on_pipe_creates_no_job(run_cli, order):
    content = serialize_npy(np.ones((200_000, 3), np.float32, order))[:-5]
    result = run_cli("train", "truncated", "-", stdin=content, check=False)
    assert result.returncode == 1
    assert "file is truncated" in result.stderr
    assert "truncated" not in run_cli("jobs").stdout


def test_exact_column_match_wins_in_training_and_lookup(server, tmp_path):
    path = tmp_path / "rows.csv"
    lines = "".join(f"{row},{row},{row % 7},{row % 5}\n" for row in range(50))
    path.write_text("id,ID,Size,size\n" + lines)
    run_binary("som", "--server", server.address, "train", "m", path, "--keep", "id")
    assert server.stub.GetModel(pb.GetModelRequest(model="m")).features == ["id", "Size", "size"]
    expected = run_binary("som", "--server", server.address, "bmu", "m", path).stdout
    path.write_text("id,ID,SIZE,size\n" + lines)
    assert run_binary("som", "--server", server.address, "bmu", "m", path).stdout == expected

"""Tests the som CLI on tables with text columns, as CSV and as JSON Lines."""

import io
import json
import re
import subprocess

import numpy as np
import pandas as pd
import pytest

from harness import find_binary, make_rows, pb

FEATURES = ["latency", "geo.country", "status", "bytes"]
TRAINING_FLAGS = ["--categorical", "status", "--grid", "6x6"]


def make_events(row_count=1_000, seed=0):
    rng = np.random.default_rng(seed)
    country = rng.choice(["DE", "NA", "-"], row_count)
    return pd.DataFrame(
        {
            "latency": rng.normal(np.where(country == "DE", 20, 80), 3).round(2),
            "geo.country": country,
            "status": rng.choice(["007", "7"], row_count),
            "bytes": rng.lognormal(8, 2.5, row_count).round(),
            "request": [f"r{value:x}" for value in rng.integers(2**60, size=row_count)],
        }
    )


def format_csv(frame):
    return frame.to_csv(index=False)


def format_json_lines(frame):
    def nest_country(record):
        return {
            key.partition(".")[0]: {"country": value} if key == "geo.country" else value
            for key, value in record.items()
        }

    return "".join(json.dumps(nest_country(record)) + "\n" for record in frame.to_dict("records"))


def parse_output(result):
    return pd.read_csv(io.StringIO(result.stdout), dtype=str, keep_default_na=False)


def get_feature_infos(server, name):
    model = server.stub.GetModel(pb.GetModelRequest(model=name))
    return dict(zip(model.features, model.feature_infos, strict=True))


@pytest.fixture
def run_cli(server):
    """Runs som against a server with the model "events"."""
    server.run_cli("train", "events", "-", *TRAINING_FLAGS, stdin=format_csv(make_events()))
    return server.run_cli


def test_text_columns_are_categorical_and_identifiers_are_reported(server):
    result = server.run_cli("train", "m", "-", *TRAINING_FLAGS, stdin=format_csv(make_events()))
    assert '"request"' in result.stderr
    infos = get_feature_infos(server, "m")
    assert list(infos) == FEATURES
    assert infos["geo.country"].categories == ["-", "DE", "NA"]
    assert infos["status"].categories == ["007", "7"]
    description = server.run_cli("describe", "m").stdout
    for pattern in (
        "score +local",
        "latency +numeric +none",
        "geo.country +categorical +none +3 categories",
        "bytes +numeric +log",
    ):
        assert re.search(f"^{pattern}", description, re.MULTILINE), description


def test_flags_override_types_and_transforms(server):
    flags = ["--transform", "bytes=none", "--transform", "latency=log", "--missing", "-"]
    server.run_cli("train", "m", "-", *flags, stdin=format_csv(make_events()))
    infos = get_feature_infos(server, "m")
    assert infos["bytes"].transform == pb.TRANSFORM_NONE
    assert infos["latency"].transform == pb.TRANSFORM_LOG
    assert infos["status"].type == pb.FEATURE_TYPE_NUMERIC
    assert infos["geo.country"].categories == ["", "DE", "NA"]
    result = server.run_cli(
        "train", "n", "-", "--numeric", "b", stdin="a,b\n1,x\n2,y\n", check=False
    )
    assert 'line 2, column "b": expected a number, got "x"' in result.stderr


def test_describe_lists_sentinels(server):
    frame = make_events()[["latency"]]
    frame.loc[::50, "latency"] = 9999
    server.run_cli("train", "m", "-", stdin=format_csv(frame))
    assert "sentinels: 9999" in server.run_cli("describe", "m").stdout


def test_retraining_keeps_types_without_flags(run_cli, server):
    run_cli("train", "events", "-", stdin=format_csv(make_events(seed=1).assign(note="new")))
    infos = get_feature_infos(server, "events")
    assert list(infos) == FEATURES
    assert infos["status"].categories == ["007", "7"]
    run_cli("train", "copy", "-", "--start-model", "events", stdin=format_csv(make_events()))
    assert get_feature_infos(server, "copy") == infos


def test_scores_equal_those_of_grpc_caller(run_cli, server):
    frame = make_events(50, seed=1)[FEATURES]
    frame.loc[:2, "geo.country"] = ["", "null", "N/A"]
    text_columns = [{"column": index, "values": frame[FEATURES[index]]} for index in (1, 2)]
    numbers = frame.assign(**dict.fromkeys(FEATURES[1:3], np.nan)).to_numpy()
    rows = make_rows(numbers, FEATURES, text_columns=text_columns)
    expected = server.stub.Score(pb.ScoreRequest(model="events", rows=rows)).scores
    for text in (
        format_csv(frame),
        format_json_lines(frame),
        frame.to_csv(index=False, header=False),
    ):
        output = parse_output(run_cli("score", "events", "-", stdin=text))
        assert list(map(float, output["score"])) == expected


def test_explanation_cells_clusters_and_drift_show_categories(run_cli):
    frame = make_events(3_000, seed=1).assign(**{"geo.country": "=KP\x1b[2J", "latency": 20})
    result = run_cli("score", "events", "-", "--explain", 1, stdin=format_csv(frame))
    row = parse_output(result).iloc[0]
    assert (row["is_anomaly"], row["feature_1"]) == ("true", "geo.country")
    assert (row["seen_1"], row["expected_1"]) == ("'=KP\\x1b[2J", "DE")
    assert set(parse_output(run_cli("cells", "events"))["geo.country"]) == {"'-", "DE", "NA"}
    assert re.search(
        r'(country|status): seen ".+", expected "', run_cli("clusters", "events").stdout
    )
    drift_report = run_cli("drift", "events").stdout
    assert re.search(r'^geo.country = "\(other\)" +0% +100%', drift_report, re.MULTILINE)


@pytest.mark.parametrize("format_table", [format_csv, format_json_lines])
def test_every_command_sends_text_columns(run_cli, format_table):
    text = format_table(make_events())
    training_error = json.loads(run_cli("describe", "events", "--json").stdout)[
        "quantization_error"
    ]
    metrics = json.loads(run_cli("evaluate", "events", "-", "--json", stdin=text).stdout)
    assert metrics["quantization_error"] == pytest.approx(training_error, rel=1e-4)
    distances = parse_output(run_cli("bmu", "events", "-", stdin=text))["distance"]
    assert distances.astype(float).mean() == pytest.approx(training_error, rel=1e-4)

    run_cli("recalibrate", "events", "-", stdin=text)
    result = run_cli("learn", "events", "-", "--json", stdin=text + "malformed\n")
    response = json.loads(result.stdout.splitlines()[-1])
    assert int(response["learned_rows"]) > 950
    assert response["failed_rows"] == "1"
    verdicts = parse_output(run_cli("score", "events", "-", stdin=text))["is_anomaly"]
    assert (verdicts == "true").mean() < 0.03


def test_json_lines_train_same_model_as_csv(run_cli, tmp_path):
    text = format_json_lines(make_events())
    (tmp_path / "events.jsonl").write_text(text)
    run_cli("train", "file", tmp_path / "events.jsonl", *TRAINING_FLAGS)
    run_cli("train", "pipe", "-", *TRAINING_FLAGS, stdin=text.encode("utf-16"))
    expected = run_cli("cells", "events").stdout
    assert run_cli("cells", "file").stdout == run_cli("cells", "pipe").stdout == expected


@pytest.mark.usefixtures("run_cli")
def test_piped_json_lines_are_scored_as_they_arrive(server):
    command = [find_binary("som"), "--server", server.address, "score", "events", "-"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([*command, "--pass", "id"], text=True, **pipes) as process:

        def score_line(line):
            print(line, file=process.stdin, flush=True)
            return process.stdout.readline()

        assert score_line('{"latency": 20, "geo": {"country": "DE"}, "status": 7}').startswith(
            "id,"
        )
        assert ",false," in process.stdout.readline()
        assert "line 2: expected one JSON object" in score_line('{"latency": 20')
        line = score_line('{"id": "x", "latency": 20, "geo": {"country": "KP"}, "bytes": 3000}')
        assert line.startswith("x,")
        assert ",true," in line
        _, stderr = process.communicate()
    assert 'the first lines have no key "bytes", "id"' in stderr
    assert "1 of 3 rows failed" in stderr

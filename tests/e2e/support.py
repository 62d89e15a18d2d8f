"""Test data and assertions shared by the end-to-end tests."""

from contextlib import contextmanager

import grpc
import numpy as np
import pytest

from harness import make_rows, pb

FEATURES = ["temp", "load", "flow"]
MEAN = np.array([20.0, 500.0, -3.0])
STANDARD_DEVIATION = np.array([2.0, 80.0, 0.5])
OUTLIER_ROW = MEAN + 30 * STANDARD_DEVIATION

COUNTRIES = ["DE", "FR", "Österreich"]
NORMAL_EVENT = {"latency": 20.0, "country": "DE", "bytes": 3000.0, "status": 200}
EVENT_FEATURES = list(NORMAL_EVENT)


def make_sensor_rows(row_count, seed=0):
    """Returns Gaussian rows of FEATURES. Each feature has a different scale."""
    return np.random.default_rng(seed).normal(MEAN, STANDARD_DEVIATION, (row_count, len(FEATURES)))


def make_events(row_count, seed=0):
    """Returns dicts like NORMAL_EVENT. `latency` depends on `country`; `bytes` is heavy-tailed."""
    random = np.random.default_rng(seed)
    return [
        {
            "latency": float(random.normal(20 + 10 * country_index, 2)),
            "country": COUNTRIES[country_index],
            "bytes": float(random.lognormal(8, 2)),
            "status": 200 if random.random() < 0.9 else 404,
        }
        for country_index in random.choice(3, row_count, p=[0.5, 0.3, 0.2])
    ]


def make_event_rows(events):
    """Converts dicts with the same keys to a Rows message, with strings in `text_columns`."""
    table = [list(event.values()) for event in events]
    numbers = [[np.nan if isinstance(value, str) else value for value in row] for row in table]
    text_columns = [
        {"column": index, "values": [value if isinstance(value, str) else "" for value in column]}
        for index, column in enumerate(zip(*table, strict=True))
        if any(isinstance(value, str) for value in column)
    ]
    return make_rows(np.array(numbers, float), list(events[0]), text_columns=text_columns)


def train_event_model(server, events=None, categorical_columns=("status",)):
    request = pb.TrainRequest(
        model="events",
        rows=make_event_rows(events or make_events(2000)),
        settings={"categorical_columns": categorical_columns},
    )
    list(server.stub.Train(request))


def score_events(server, events, model="events", **fields):
    return server.stub.Score(pb.ScoreRequest(model=model, rows=make_event_rows(events), **fields))


def make_grid(width, height, **fields):
    return pb.Grid(width=width, height=height, **fields)


def find_bmu(server, model, values, features=(), **fields):
    request = pb.FindBmuRequest(model=model, rows=make_rows(values, features), **fields)
    return server.stub.FindBmu(request)


def score_rows(server, model, values, features=(), **fields):
    return server.stub.Score(
        pb.ScoreRequest(model=model, rows=make_rows(values, features), **fields)
    )


def list_models(server):
    return server.stub.ListModels(pb.ListModelsRequest())


@contextmanager
def assert_rpc_error(expected_code, *expected_substrings):
    """Asserts that an RPC fails with `expected_code` and all of `expected_substrings`."""
    with pytest.raises(grpc.RpcError) as exc_info:
        yield
    message = exc_info.value.details()
    assert exc_info.value.code().name == expected_code, message
    for substring in expected_substrings:
        assert substring in message

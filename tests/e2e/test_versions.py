"""Tests model versions: retraining, pinning, staging, promotion and rollback."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import make_rows, pb, train_model
from support import (
    FEATURES,
    MEAN,
    assert_rpc_error,
    list_models,
    make_grid,
    make_sensor_rows,
    score_rows,
)

PROBE_ROWS = make_sensor_rows(20, seed=99)


def publish_version(server, seed, **fields):
    """Trains the next version of "pump", and returns its number."""
    fields.setdefault("rows", make_rows(make_sensor_rows(100, seed), FEATURES))
    request = pb.TrainRequest(model="pump", settings={"grid": make_grid(4, 4)}, **fields)
    return list(server.stub.Train(request))[-1].version


def get_served_version(server):
    return score_rows(server, "pump", MEAN).version


def list_versions(server):
    return server.stub.ListVersions(pb.ListVersionsRequest(model="pump")).versions


def promote_version(server, version=0):
    return server.stub.Promote(pb.PromoteRequest(model="pump", version=version))


def roll_back_version(server):
    return server.stub.RollBack(pb.RollBackRequest(model="pump"))


def test_pinned_version_results_are_unchanged_by_retraining(server):
    publish_version(server, seed=1)
    first_response = score_rows(server, "pump", PROBE_ROWS)
    assert publish_version(server, seed=2) == 2
    assert score_rows(server, "pump", PROBE_ROWS).scores != first_response.scores
    assert score_rows(server, "pump", PROBE_ROWS, version=1) == first_response


def test_retraining_switches_versions_atomically(server):
    expected_by_version = {publish_version(server, seed=0): score_rows(server, "pump", PROBE_ROWS)}
    stop_event = threading.Event()

    def score_until_stopped():
        responses = [score_rows(server, "pump", PROBE_ROWS)]
        while not stop_event.is_set():
            responses.append(score_rows(server, "pump", PROBE_ROWS))
        return responses

    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(score_until_stopped) for _ in range(3)]
        try:
            for seed in range(1, 10):
                version = publish_version(server, seed)
                expected_by_version[version] = score_rows(server, "pump", PROBE_ROWS)
                assert expected_by_version[version].version == version
        finally:
            stop_event.set()

    for responses in (future.result() for future in futures):
        assert responses == [expected_by_version[response.version] for response in responses]
        assert responses == sorted(responses, key=lambda response: response.version)


def test_staged_version_is_served_only_after_promotion(server):
    publish_version(server, seed=1)
    publish_version(server, seed=2, staged=True)
    versions = list_versions(server)
    assert [(info.version, info.served) for info in versions] == [(1, True), (2, False)]
    assert get_served_version(server) == 1
    assert score_rows(server, "pump", MEAN, version=2).version == 2
    assert promote_version(server).version == get_served_version(server) == 2


def test_rollback_skips_versions_that_were_never_served(server):
    publish_version(server, seed=1)
    publish_version(server, seed=2, staged=True)
    publish_version(server, seed=3)
    assert roll_back_version(server).version == get_served_version(server) == 1
    with assert_rpc_error("FAILED_PRECONDITION", "pump"):
        roll_back_version(server)


def test_served_version_is_never_pruned(start_server):
    server = start_server("--keep-versions", 3)
    publish_version(server, seed=0)
    for seed in range(1, 7):
        publish_version(server, seed, staged=True)
    retained_versions = [info.version for info in list_versions(server)]
    assert (retained_versions[0], retained_versions[-1]) == (1, 7)
    assert 2 not in retained_versions
    assert get_served_version(server) == 1


@pytest.mark.parametrize(("pinned_version", "expected_versions"), [(0, [1, 2, 1]), (1, [1, 1, 1])])
def test_stream_follows_served_version_unless_pinned(server, pinned_version, expected_versions):
    publish_version(server, seed=1)
    requests = queue.SimpleQueue()
    responses = server.stub.ScoreStream(iter(requests.get, None))

    def request_version(**fields):
        requests.put(pb.ScoreRequest(rows=make_rows(MEAN), **fields))
        return next(responses).version

    actual_versions = [request_version(model="pump", version=pinned_version)]
    publish_version(server, seed=2)
    actual_versions.append(request_version())
    roll_back_version(server)
    actual_versions.append(request_version())
    requests.put(None)
    assert not list(responses)
    assert actual_versions == expected_versions


def test_version_number_is_not_reused_after_delete_and_restart(server):
    publish_version(server, seed=1)
    server.stub.DeleteModel(pb.DeleteModelRequest(model="pump"))
    server.restart()
    assert not list_models(server).models
    assert publish_version(server, seed=2) == 2


def test_retraining_with_reordered_columns_preserves_feature_order(server):
    publish_version(server, seed=1)
    first_response = score_rows(server, "pump", PROBE_ROWS)
    publish_version(
        server, seed=1, rows=make_rows(make_sensor_rows(100, seed=1)[:, ::-1], FEATURES[::-1])
    )
    second_response = score_rows(server, "pump", PROBE_ROWS)
    assert list_versions(server)[-1].features == FEATURES
    assert second_response.version == 2
    assert second_response.scores == pytest.approx(first_response.scores, rel=1e-4)


def test_changed_features_require_allow_new_features(server):
    train_model(server.stub, "pump", make_sensor_rows(100), FEATURES)
    renamed_rows = make_rows(make_sensor_rows(100), ["temp", "load", "noise"])
    with assert_rpc_error("FAILED_PRECONDITION", "flow"):
        publish_version(server, seed=1, rows=renamed_rows)
    assert get_served_version(server) == 1
    publish_version(server, seed=1, rows=renamed_rows, allow_new_features=True)
    assert list_models(server).models[0].features == renamed_rows.features

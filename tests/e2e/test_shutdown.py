"""Tests the effect of SIGTERM on health status, in-flight calls and jobs."""

import signal
from queue import SimpleQueue

import grpc
import numpy as np
import pytest
from google.protobuf.wrappers_pb2 import Int32Value

from harness import make_rows, pb, train_model

SERVING, NOT_SERVING = 1, 2
TABLE = np.random.default_rng(0).normal(size=(50, 2))
SINGLE_ROW_REQUEST = pb.ScoreRequest(model="m", rows=make_rows(TABLE[0]))


def begin_shutdown(server):
    """Sends SIGTERM, waits until a health watch reports NOT_SERVING, and returns the watch."""
    watch = server.channel.unary_stream("/grpc.health.v1.Health/Watch", None, Int32Value.FromString)
    health_updates = watch(b"", timeout=30)
    assert next(health_updates).value == SERVING
    server.process.terminate()
    assert next(health_updates).value == NOT_SERVING
    return health_updates


def test_shutdown_delay_reports_not_serving_but_accepts_calls(start_server):
    server = start_server("--shutdown-delay", 600)
    train_model(server.stub, "m", TABLE)
    health_updates = begin_shutdown(server)
    assert server.check_health() == server.check_health("som.v1.SomService") == "NOT_SERVING"
    assert server.stub.Score(SINGLE_ROW_REQUEST).version == 1
    # Clients restart a closed watch without backoff, so it must stay open.
    assert health_updates.is_active()
    server.kill()


def test_in_flight_learn_call_completes_and_version_persists(server):
    train_model(server.stub, "m", TABLE)
    requests = SimpleQueue()
    learn_responses = server.stub.Learn(iter(requests.get, None))
    requests.put(pb.LearnRequest(model="m", rows=make_rows(TABLE), publish_every_rows=1))
    assert next(learn_responses).version == 2
    begin_shutdown(server)
    requests.put(pb.LearnRequest(rows=make_rows(TABLE)))
    requests.put(None)
    assert list(learn_responses)[-1].version == 3
    server.wait_for_exit()
    server.start()
    assert server.stub.Score(SINGLE_ROW_REQUEST).version == 3


def test_job_exceeding_shutdown_timeout_fails(start_server):
    server = start_server("--shutdown-timeout", 0.3)
    long_running_settings = {"algorithm": pb.ALGORITHM_ONLINE, "steps": 10**12}
    events = server.stub.Train(
        pb.TrainRequest(model="m", settings=long_running_settings, rows=make_rows(TABLE))
    )
    job_id = next(events).job
    begin_shutdown(server)
    with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
        list(events)
    server.wait_for_exit()
    server.start()
    [last_event] = server.stub.ListJobs(pb.ListJobsRequest()).jobs
    assert (last_event.job, last_event.state) == (job_id, pb.JOB_STATE_FAILED)


def test_sighup_does_not_stop_server_and_sigint_exits_cleanly(server):
    server.process.send_signal(signal.SIGHUP)
    assert server.check_health() == "SERVING"
    server.process.send_signal(signal.SIGINT)
    server.wait_for_exit()

"""Tests training jobs, which outlive the Train call and can be watched again or cancelled."""

import grpc
import numpy as np
import pytest

from harness import get_cells, make_row_chunks, make_rows, pb, train_model
from support import FEATURES, assert_rpc_error, list_models, make_grid, make_sensor_rows, score_rows


def make_train_request(model="pump", request_id="", **settings):
    table = make_rows(make_sensor_rows(300), FEATURES)
    return pb.TrainRequest(model=model, request_id=request_id, settings=settings, rows=table)


def make_long_train_request(model="pump"):
    return make_train_request(model, algorithm=pb.ALGORITHM_ONLINE, steps=10**12)


def watch_job(server, job, from_event=0):
    return server.stub.WatchJob(pb.WatchJobRequest(job=job, from_event=from_event))


def cancel_job(server, job):
    return server.stub.CancelJob(pb.CancelJobRequest(job=job))


def get_latest_event(server, job):
    [event] = (
        event for event in server.stub.ListJobs(pb.ListJobsRequest()).jobs if event.job == job
    )
    return event


def start_job(server, train_request):
    """Submits `train_request` and returns (call, job ID) once the job is no longer queued."""
    call = server.stub.Train(train_request)
    job = next(call).job
    while get_latest_event(server, job).state == pb.JOB_STATE_QUEUED:
        pass
    return call, job


def test_progress_reports_every_epoch_and_final_metrics(server):
    events = list(server.stub.Train(make_train_request(epochs=5, sigma={"start": 2, "end": 0.5})))
    assert [event.index for event in events] == list(range(len(events)))

    epoch_events = [
        event for event in events if event.state == pb.JOB_STATE_RUNNING and event.epoch
    ]
    assert [(event.epoch, event.epochs) for event in epoch_events] == [
        (epoch, 5) for epoch in range(1, 6)
    ]
    assert [event.sigma for event in epoch_events] == pytest.approx(np.geomspace(2, 0.5, 5))

    model = server.stub.GetModel(pb.GetModelRequest(model="pump"))
    final_event = events[-1]
    assert (final_event.state, final_event.version) == (pb.JOB_STATE_SUCCEEDED, 1)
    assert (
        final_event.quantization_error
        == epoch_events[-1].quantization_error
        == model.quantization_error
    )
    assert final_event.topographic_error == model.topographic_error
    assert final_event.train_seconds > 0


def test_oversized_sigma_trains_with_warning(server):
    events = list(
        server.stub.Train(make_train_request(grid=make_grid(10, 10), sigma={"start": 100}))
    )
    assert events[-1].state == pb.JOB_STATE_SUCCEEDED
    assert any("sigma" in warning.lower() for event in events for warning in event.warnings)


def test_watch_job_resumes_from_any_event(server):
    events = list(server.stub.Train(make_train_request()))
    for from_event in range(len(events)):
        assert list(watch_job(server, events[0].job, from_event)) == events[from_event:]


def test_job_succeeds_after_client_disconnects(server):
    with server.connect() as channel:
        long_request = make_train_request(algorithm=pb.ALGORITHM_ONLINE, steps=100_000)
        job = next(pb.SomServiceStub(channel).Train(long_request)).job
    assert list(watch_job(server, job))[-1].state == pb.JOB_STATE_SUCCEEDED
    assert score_rows(server, "pump", make_sensor_rows(1)).version == 1


def test_cancelling_call_does_not_cancel_job(server):
    call, job = start_job(server, make_long_train_request())
    call.cancel()
    with assert_rpc_error("DEADLINE_EXCEEDED"):
        list(server.stub.WatchJob(pb.WatchJobRequest(job=job), timeout=0.2))
    assert get_latest_event(server, job).state == pb.JOB_STATE_RUNNING
    assert cancel_job(server, job).state == pb.JOB_STATE_CANCELLED


def test_cancel_job_notifies_watchers_and_keeps_served_version(server):
    train_model(server.stub, "pump", make_sensor_rows(100), FEATURES)
    initial_models = list_models(server)
    call, job = start_job(server, make_long_train_request())

    final_event = cancel_job(server, job)
    assert final_event.state == pb.JOB_STATE_CANCELLED
    for watcher in (call, watch_job(server, job)):
        received_events = []
        with assert_rpc_error("CANCELLED", final_event.error):
            received_events.extend(watcher)
        assert received_events[-1] == final_event
    assert list_models(server) == initial_models


def test_cancelling_finished_job_has_no_effect(server):
    final_event = train_model(server.stub, "pump", make_sensor_rows(100))
    assert cancel_job(server, final_event.job) == final_event


def test_other_models_score_while_job_runs(server):
    train_model(server.stub, "valve", make_sensor_rows(100))
    expected = score_rows(server, "valve", make_sensor_rows(20))
    _, job = start_job(server, make_long_train_request())
    assert score_rows(server, "valve", make_sensor_rows(20)) == expected
    cancel_job(server, job)


def test_duplicate_request_id_trains_once(server):
    first_events, second_events = (
        list(server.stub.Train(make_train_request(request_id="a1"))) for _ in range(2)
    )
    assert first_events == second_events
    assert [model.version for model in list_models(server).models] == [1]


def test_chunked_upload_gives_same_cells_as_single_message(server):
    list(server.stub.Train(make_train_request("single")))
    first_chunk, *other_chunks = np.array_split(make_sensor_rows(300), [1, 8, 200])
    requests = [pb.TrainRequest(model="chunked", rows=make_rows(first_chunk, FEATURES))]
    requests += [pb.TrainRequest(rows={"doubles": chunk.ravel()}) for chunk in other_chunks]
    list(server.stub.TrainStream(iter(requests)))
    np.testing.assert_allclose(
        get_cells(server.stub, "chunked"), get_cells(server.stub, "single"), rtol=1e-4
    )


def test_interrupted_upload_creates_no_model(server):
    def generate_failing_upload():
        yield pb.TrainRequest(model="pump", rows=next(make_row_chunks(make_sensor_rows(100))))
        server.check_health()  # A round trip, so that the server has received the rows.
        raise OSError("simulated read error")

    with pytest.raises(grpc.RpcError):
        list(server.stub.TrainStream(generate_failing_upload()))
    server.restart()  # Shutdown waits for the call to finish.
    assert not list_models(server).models


def test_job_interrupted_by_sigkill_is_reported_as_failed(server):
    _, job = start_job(server, make_long_train_request())
    server.kill()
    server.start()
    assert get_latest_event(server, job).state == pb.JOB_STATE_FAILED
    assert not list_models(server).models


@pytest.mark.parametrize("algorithm", ["ALGORITHM_BATCH", "ALGORITHM_ONLINE"])
def test_cells_are_independent_of_thread_count(start_server, algorithm):
    codebooks = []
    for thread_count in (1, 4):
        stub = start_server("--threads", thread_count).stub
        train_model(
            stub,
            "pump",
            make_sensor_rows(20_000),
            grid=make_grid(6, 6),
            algorithm=algorithm,
            epochs=3,
        )
        codebooks.append(get_cells(stub, "pump"))
    np.testing.assert_array_equal(*codebooks)

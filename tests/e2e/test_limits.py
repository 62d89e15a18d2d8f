"""Tests each server limit at and just above its value, under RLIMIT_DATA and RLIMIT_CPU."""

import itertools
import json
import math
import os
import re
import resource
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from queue import SimpleQueue

import grpc
import numpy as np
import pytest

from harness import make_rows, pb, run_binary, train_model

MIB = 1 << 20
SMALL_MESSAGE_BYTES = 16 << 10
TABLE = np.random.default_rng(0).normal(size=(50, 2))
LONG_RUNNING_SETTINGS = {"algorithm": pb.ALGORITHM_ONLINE, "steps": 10**12}
SINGLE_ROW_REQUEST = pb.ScoreRequest(model="m", rows=make_rows(TABLE[0]))


@pytest.fixture(autouse=True)
def small_asan_quarantine(monkeypatch):
    """Shrinks AddressSanitizer's quarantine of freed memory, which counts toward the RSS."""
    monkeypatch.setenv("ASAN_OPTIONS", "quarantine_size_mb=2")


def is_asan_enabled(server):
    return "libasan" in Path(f"/proc/{server.process.pid}/maps").read_text()


def get_cpu_seconds(server):
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@contextmanager
def limit_resources(server, headroom_bytes=128 * MIB):
    """Limits the server to `headroom_bytes` more memory and 5 s more CPU time, using prlimit.

    RLIMIT_DATA counts every writable mapping, resident or not, including new thread stacks.
    """
    soft_limits = {
        resource.RLIMIT_DATA: server.get_memory_bytes("VmData") + headroom_bytes,
        resource.RLIMIT_CPU: math.ceil(get_cpu_seconds(server)) + 5,
    }
    with ExitStack() as cleanup:
        for resource_id, soft_limit in soft_limits.items():
            original_limits = resource.prlimit(server.process.pid, resource_id)
            resource.prlimit(server.process.pid, resource_id, (soft_limit, original_limits[1]))
            cleanup.callback(resource.prlimit, server.process.pid, resource_id, original_limits)
        yield


@contextmanager
def assert_rejected(server, expected_substring, expected_code=grpc.StatusCode.RESOURCE_EXHAUSTED):
    """Expects `expected_code` and `expected_substring`, with under 32 MiB of peak RSS growth."""
    initial_peak_bytes = server.get_memory_bytes("VmHWM")
    with limit_resources(server), pytest.raises(grpc.RpcError) as exc_info:
        yield
    error = exc_info.value
    assert (error.code(), expected_substring in error.details()) == (expected_code, True), error
    assert "ran out of memory" not in error.details(), "RLIMIT_DATA was reached first"
    assert server.get_memory_bytes("VmHWM") - initial_peak_bytes < 32 * MIB
    assert server.check_health() == "SERVING"


def assert_idle_timeout(server):
    return assert_rejected(server, "--idle-timeout", grpc.StatusCode.DEADLINE_EXCEEDED)


@pytest.fixture
def open_stream():
    """A factory that starts a streaming call, sends `requests` and does not half-close it."""
    queues = []

    def start_stream(method, *requests, **options):
        queues.append(queue := SimpleQueue())
        for request in requests:
            queue.put(request)
        return method(iter(queue.get, None), **{"timeout": 30, **options})

    yield start_stream
    for queue in queues:
        queue.put(None)


def make_zero_rows(row_count, width):
    return make_rows(np.zeros((row_count, width), np.float32))


def retry_until_admitted(call):
    """Retries `call` for up to 30 s while it fails with RESOURCE_EXHAUSTED."""
    deadline = time.monotonic() + 30
    while True:
        try:
            return call()
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.RESOURCE_EXHAUSTED or time.monotonic() > deadline:
                raise
        time.sleep(0.02)


def test_allocation_failure_is_reported_and_server_keeps_serving(server):
    if is_asan_enabled(server):
        pytest.skip("AddressSanitizer aborts the process on allocation failure")
    train_model(server.stub, "m", TABLE)
    with limit_resources(server), pytest.raises(grpc.RpcError, match="ran out of memory"):
        train_model(server.stub, "n", np.eye(64), grid={"width": 1024, "height": 1024}, epochs=0)
    assert server.stub.Score(SINGLE_ROW_REQUEST).version == 1


@pytest.mark.parametrize(("flags", "limit"), [((), 65_536), (("--max-features", 3), 3)])
def test_max_features_applies_to_training_and_scoring(start_server, flags, limit):
    server = start_server(*flags)
    train_model(server.stub, "m", np.eye(2, limit), grid={"width": 2, "height": 1})
    with assert_rejected(server, "--max-features"):
        train_model(server.stub, "n", np.eye(2, limit + 1))
    with assert_rejected(server, "--max-features"):
        server.stub.Score(pb.ScoreRequest(model="m", rows=make_zero_rows(1, limit + 1)))


def test_max_cells_applies_to_explicit_default_and_imported_grids(server, start_server):
    with assert_rejected(server, "--max-cells"):
        train_model(server.stub, "m", TABLE, grid={"width": 1_048_577, "height": 1})
    train_model(server.stub, "m", TABLE, grid={"width": 13, "height": 1})
    chunks = server.stub.ExportModel(pb.ExportModelRequest(model="m"))
    import_requests = [pb.ImportModelRequest(model="m", data=chunk.data) for chunk in chunks]

    limited_server = start_server("--max-cells", 12)
    train_model(limited_server.stub, "m", TABLE, grid={"width": 4, "height": 3})
    with assert_rejected(limited_server, "--max-cells"):
        train_model(limited_server.stub, "m", TABLE, grid={"width": 13, "height": 1})
    with assert_rejected(limited_server, "--max-cells"):
        train_model(limited_server.stub, "m", TABLE)
    with assert_rejected(limited_server, "--max-cells"):
        limited_server.stub.ImportModel(iter(import_requests))


def test_oversized_codebook_is_rejected(server):
    with assert_rejected(server, "268435456", grpc.StatusCode.INVALID_ARGUMENT):
        train_model(server.stub, "m", np.eye(2, 257), grid={"width": 1024, "height": 1021})


def test_label_count_and_length_are_limited(server):
    def train_with_labels(labels):
        labeled_rows = make_rows(np.zeros((len(labels), 1)), labels=labels)
        settings = {"grid": {"width": 2, "height": 1}}
        list(server.stub.Train(pb.TrainRequest(model="m", rows=labeled_rows, settings=settings)))

    labels = [str(number) for number in range(65_537)]
    for labels_at_limit, labels_over_limit, limit in [
        (labels[1:], labels, "65536"),
        (["a" * 256], ["a" * 257], "256"),
    ]:
        train_with_labels(labels_at_limit)
        with assert_rejected(server, limit, grpc.StatusCode.INVALID_ARGUMENT):
            train_with_labels(labels_over_limit)


def test_max_rows_is_enforced_before_upload_completes(start_server, open_stream):
    server = start_server("--max-rows", len(TABLE))
    train_model(server.stub, "m", TABLE)
    chunks = make_rows(TABLE), make_rows(TABLE[0])
    with assert_rejected(server, "--max-rows"):
        requests = [pb.TrainRequest(model="m", rows=chunk) for chunk in chunks]
        next(open_stream(server.stub.TrainStream, *requests))
    with assert_rejected(server, "--max-rows"):
        requests = [pb.RecalibrateRequest(model="m", rows=chunk) for chunk in chunks]
        open_stream(server.stub.Recalibrate, *requests)


def test_max_message_size_is_inclusive(start_server):
    request = pb.ScoreRequest(model="m", rows=make_zero_rows(20_000, 2))
    server = start_server("--max-message-size", request.ByteSize())
    train_model(server.stub, "m", TABLE)
    assert len(server.stub.Score(request).scores) == 20_000
    request.model = "mm"
    with assert_rejected(server, "--max-message-size"):
        server.stub.Score(request)


def test_max_message_size_defaults_to_64_mib(server):
    request = pb.ImportModelRequest(model="bad name", data=bytes(64 * MIB - 15))
    assert request.ByteSize() == 64 * MIB
    with pytest.raises(grpc.RpcError, match="bad name"):
        server.stub.ImportModel(iter([request]))
    request.model += "!"
    with (
        limit_resources(server, 192 * MIB),
        pytest.raises(grpc.RpcError, match="--max-message-size"),
    ):
        server.stub.ImportModel(iter([request]))


def test_health_check_rejects_oversized_request(server):
    with assert_rejected(server, "--max-message-size"):
        # One byte over the limit, including the field's tag and length prefix.
        server.check_health("a" * (SMALL_MESSAGE_BYTES - 2))


def test_http_enforces_feature_message_and_memory_limits(start_server):
    flags = "--max-features", 2, "--max-message-size", "4MiB", "--max-memory", "16MiB"
    server = start_server("--http", "127.0.0.1:0", *flags)
    train_model(server.stub, "m", TABLE)
    score_path, infer_path = "/v1/models/m/score", "/v2/models/m/infer"
    max_size_body = json.dumps({"rows": [[0, 0]]}).encode().ljust(4 * MIB)
    oversized_tensor = {"name": "rows", "datatype": "FP64", "shape": [1, 3], "data": [0, 0, 0]}
    with limit_resources(server):
        for path, body, expected_status, flag in [
            (score_path, max_size_body + b" ", 413, "--max-message-size"),
            (infer_path, max_size_body + b" ", 413, "--max-message-size"),
            (score_path, {"rows": [[0, 0, 0]]}, 429, "--max-features"),
            (infer_path, {"inputs": [oversized_tensor]}, 429, "--max-features"),
            (score_path, {"rows": [[0, 0]] * 450_000}, 429, "--max-memory"),
        ]:
            response = server.send_http_request("POST", path, body)
            message = response.json()["error"]
            assert (response.status, flag in message) == (expected_status, True), flag
        assert server.send_http_request("POST", score_path, {"rows": [[0, 0]]}).status == 200


def test_message_far_above_limit_is_rejected_without_buffering(start_server):
    server = start_server("--max-message-size", "1MiB", "--max-memory", "16MiB")
    with assert_rejected(server, ""):
        server.stub.ImportModel(iter([pb.ImportModelRequest(model="m", data=bytes(160 * MIB))]))


def test_compressed_message_is_rejected_without_decompression(server):
    request = pb.ImportModelRequest(model="m", data=bytes(100 * MIB))
    with assert_rejected(server, "gzip", grpc.StatusCode.UNIMPLEMENTED):
        server.stub.ImportModel(iter([request]), compression=grpc.Compression.Gzip)


def test_oversized_lookup_and_explanation_responses_are_rejected(server):
    train_model(server.stub, "m", TABLE, grid={"width": 64, "height": 64}, epochs=1)
    with assert_rejected(server, "16777216"):
        server.stub.FindBmu(pb.FindBmuRequest(model="m", k=4096, rows=make_zero_rows(4097, 2)))
    with assert_rejected(server, "1048576"):
        server.stub.Score(pb.ScoreRequest(model="m", explain=64, rows=make_zero_rows(16_385, 2)))


def test_max_models_counts_names_not_versions(start_server):
    server = start_server(env={"SOMD_MAX_MODELS": "2"})
    for name in "aba":
        train_model(server.stub, name, TABLE)
    with assert_rejected(server, "--max-models"):
        train_model(server.stub, "c", TABLE)


def test_jobs_queue_up_to_max_queued_jobs(start_server):
    server = start_server("--max-jobs", 1, "--max-queued-jobs", 1)
    long_job_events = server.stub.Train(
        pb.TrainRequest(model="a", settings=LONG_RUNNING_SETTINGS, rows=make_rows(TABLE))
    )
    running_event = next(event for event in long_job_events if event.state == pb.JOB_STATE_RUNNING)
    queued_job_events = server.stub.Train(pb.TrainRequest(model="b", rows=make_rows(TABLE)))
    assert next(queued_job_events).state == pb.JOB_STATE_QUEUED
    with assert_rejected(server, "--max-queued-jobs"):
        train_model(server.stub, "c", TABLE)
    server.stub.CancelJob(pb.CancelJobRequest(job=running_event.job))
    assert list(queued_job_events)[-1].state == pb.JOB_STATE_SUCCEEDED


def test_max_streams_does_not_block_unary_calls(start_server, open_stream):
    server = start_server("--max-streams", 2)
    train_model(server.stub, "m", TABLE)

    def open_score_stream():
        next(stream := open_stream(server.stub.ScoreStream, SINGLE_ROW_REQUEST))
        return stream

    streams = [retry_until_admitted(open_score_stream) for _ in range(2)]
    with assert_rejected(server, "--max-streams"):
        open_score_stream()
    assert len(server.stub.Score(SINGLE_ROW_REQUEST).scores) == 1
    streams[0].cancel()
    retry_until_admitted(open_score_stream)


def test_inference_calls_have_separate_concurrency_limits(start_server, open_stream):
    server = start_server("--max-streams", 1, "--max-calls", 1)
    train_model(server.stub, "m", TABLE)
    for method, flag in ("Evaluate", "--max-streams"), ("ListModels", "--max-calls"):
        idle_method = server.channel.stream_stream(f"/som.v1.SomService/{method}")
        finished_calls = SimpleQueue()
        with limit_resources(server):
            for _ in range(2):
                open_stream(idle_method).add_done_callback(finished_calls.put)
            assert flag in finished_calls.get(timeout=30).details()
    assert next(open_stream(server.stub.ScoreStream, SINGLE_ROW_REQUEST)).version == 1
    assert server.stub.Score(SINGLE_ROW_REQUEST).version == 1


def test_idle_calls_count_toward_max_calls_and_time_out(start_server, open_stream):
    server = start_server("--max-calls", 1, "--idle-timeout", 1)
    idle_method = server.channel.stream_stream("/som.v1.SomService/ListModels")
    with limit_resources(server):
        calls = [open_stream(idle_method) for _ in range(2)]
        messages = " ".join(call.details() for call in calls)
    assert "--max-calls" in messages
    assert "--idle-timeout" in messages
    retry_until_admitted(lambda: server.stub.ListModels(pb.ListModelsRequest()))


def test_connection_limit_reserves_file_descriptors_for_storage(server):
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (80, 80))
    host, port = server.address.split(":")
    with ExitStack() as stack:
        connections = [
            stack.enter_context(socket.create_connection((host, port), 30)) for _ in range(99)
        ]
        assert connections[-1].recv(1) == b""
        assert train_model(server.stub, "m", TABLE).version == 1
    with server.connect() as channel:
        stub = pb.SomServiceStub(channel)
        assert stub.Score(SINGLE_ROW_REQUEST, timeout=30, wait_for_ready=True).scores


def test_max_memory_rejects_requests_and_releases_reservations(start_server):
    server = start_server("--max-memory", "8MiB")
    train_model(server.stub, "m", TABLE)
    infinite_train_requests = itertools.repeat(
        pb.TrainRequest(model="n", rows=make_zero_rows(1000, 64))
    )
    with assert_rejected(server, "--max-memory"):
        next(server.stub.TrainStream(infinite_train_requests, timeout=30))
    infinite_import_requests = itertools.repeat(
        pb.ImportModelRequest(model="n", data=bytes(MIB // 4))
    )
    with assert_rejected(server, "--max-memory"):
        server.stub.ImportModel(infinite_import_requests, timeout=30)
    with assert_rejected(server, "--max-memory"):
        train_model(server.stub, "n", TABLE, grid={"width": 1024, "height": 1024})
    with assert_rejected(server, "--max-memory"):
        server.stub.Score(pb.ScoreRequest(model="m", rows=make_zero_rows(200_000, 2)))
    with assert_rejected(server, "--max-memory"):
        server.stub.Score(pb.ScoreRequest(model="m", rows={"labels": [""] * 2_000_000}))
    response = server.stub.Score(pb.ScoreRequest(model="m", rows=make_zero_rows(60_000, 2)))
    assert response.version == 1


def test_job_near_max_memory_keeps_rss_within_limit(start_server):
    def train_large_model(server):
        table = np.random.default_rng(0).normal(size=(200, 128))
        return train_model(server.stub, "m", table, grid={"width": 128, "height": 64}, epochs=2)

    with pytest.raises(grpc.RpcError) as exc_info:
        train_large_model(start_server("--max-memory", "8MiB"))
    required_mib = float(re.search(r"training needs (\S+) MiB", exc_info.value.details())[1])
    limit_bytes = round(required_mib * MIB * 8 / 7) + 1  # 1/8 is reserved for inference.

    undersized_server = start_server("--max-memory", limit_bytes - MIB // 4)
    with assert_rejected(undersized_server, "--max-memory"):
        train_large_model(undersized_server)
    server = start_server("--max-memory", limit_bytes, "--threads", 2)
    if is_asan_enabled(server):
        return  # AddressSanitizer's overhead inflates the RSS.
    idle_rss_bytes = server.get_memory_bytes()
    with limit_resources(server):
        assert train_large_model(server).version == 1
    assert server.get_memory_bytes("VmHWM") - idle_rss_bytes < limit_bytes


def test_model_reservation_covers_resident_memory(start_server):
    server = start_server("--http", "127.0.0.1:0")
    if is_asan_enabled(server):
        pytest.skip("AddressSanitizer's overhead inflates the RSS")
    noise = np.random.default_rng(0).normal(size=(500, 256))
    settings = {"grid": {"width": 128, "height": 128}, "start": pb.START_RANDOM_VALUES}

    def measure_unreserved_bytes(new_version_count):
        for _ in range(new_version_count):
            train_model(server.stub, "m", noise, **settings, epochs=0)
        server.restart()
        metrics = server.send_http_request("GET", "/metrics").body.decode()
        reserved_bytes = float(re.search(r"(?m)^somd_memory_reserved_bytes (.+)", metrics)[1])
        return server.get_memory_bytes() - reserved_bytes

    # The baseline (executable and allocator caches) is independent of the version count.
    baseline_bytes = measure_unreserved_bytes(1)
    # The codebooks of two more versions occupy 32 MiB.
    assert measure_unreserved_bytes(2) < baseline_bytes + 6 * MIB


def test_large_import_does_not_block_lookups(server):
    train_model(server.stub, "m", TABLE)
    train_model(server.stub, "large", np.eye(2, 256), grid={"width": 128, "height": 128}, epochs=0)
    chunks = server.stub.ExportModel(pb.ExportModelRequest(model="large"))
    import_requests = [pb.ImportModelRequest(model="large", data=chunk.data) for chunk in chunks]
    latencies = []
    with server.connect() as channel, ThreadPoolExecutor(1) as pool:
        import_stub = pb.SomServiceStub(channel)
        import_future = pool.submit(
            lambda: [import_stub.ImportModel(iter(import_requests)) for _ in range(3)]
        )
        while not import_future.done():
            start_time = time.monotonic()
            server.stub.Score(SINGLE_ROW_REQUEST)
            latencies.append(time.monotonic() - start_time)
            time.sleep(0.002)
        assert import_future.result()[-1].version == 4
    print(f"{len(latencies)} lookups; p50, p99 in ms: {1e3 * np.percentile(latencies, [50, 99])}")
    assert len(latencies) > 20  # If imports blocked lookups, only a few would complete.


def test_open_uploads_do_not_exhaust_memory_for_scoring(start_server, open_stream):
    server = start_server("--max-memory", "8MiB")
    train_model(server.stub, "m", TABLE)
    # Below the message size that requires a per-request memory reservation.
    request = pb.TrainRequest(model="n", rows=make_zero_rows(50, 64))
    finished_calls = SimpleQueue()
    uploads = [open_stream(server.stub.TrainStream, *[request] * 10) for _ in range(80)]
    for upload in uploads:
        upload.add_done_callback(finished_calls.put)
    for _ in range(10):
        assert "--max-memory" in finished_calls.get(timeout=30).details()
    assert server.stub.Score(pb.ScoreRequest(model="m", rows=make_zero_rows(8000, 2))).version == 1
    for upload in uploads:
        upload.cancel()


def test_som_pak_import_reserves_memory_for_parsed_size(start_server):
    server = start_server("--max-memory", "16MiB")
    codebook_text = b"1 rect 1000 1000\n" + b"0\n" * 1_000_000
    with assert_rejected(server, "--max-memory"):
        server.stub.ImportModel(iter([pb.ImportModelRequest(model="m", data=codebook_text)]))


def test_som_pak_export_reserves_memory_for_worst_case_size(start_server):
    server = start_server("--max-memory", "22MiB")
    settings = {"grid": {"width": 64, "height": 64}, "scoring": {"method": "SCORE_METHOD_COMBINED"}}
    train_model(server.stub, "m", np.eye(100), epochs=0, **settings)
    assert list(server.stub.ExportModel(pb.ExportModelRequest(model="m")))
    with assert_rejected(server, "--max-memory"):
        next(server.stub.ExportModel(pb.ExportModelRequest(model="m", format=pb.MODEL_FORMAT_COD)))


def test_idle_upload_times_out_without_creating_job(start_server, open_stream):
    server = start_server("--idle-timeout", 0.5)
    request = pb.TrainRequest(model="m", rows=make_rows(TABLE))
    with assert_idle_timeout(server):
        next(open_stream(server.stub.TrainStream, request))
    server.restart()  # Guarantees that the upload's handler has returned.
    assert not server.stub.ListJobs(pb.ListJobsRequest()).jobs


def test_cancelled_upload_creates_no_job_or_version(server, open_stream):
    train_model(server.stub, "m", TABLE)
    uploads = [
        (server.stub.TrainStream, pb.TrainRequest),
        (server.stub.Learn, pb.LearnRequest),
        (server.stub.Recalibrate.future, pb.RecalibrateRequest),
    ]
    for (method, request_type), delay in itertools.product(uploads, np.linspace(0, 0.005, 20)):
        call = open_stream(method, *[request_type(model="m", rows=make_rows(TABLE))] * 20)
        time.sleep(delay)
        call.cancel()
    server.restart()
    assert len(server.stub.ListJobs(pb.ListJobsRequest()).jobs) == 1
    assert len(server.stub.ListVersions(pb.ListVersionsRequest(model="m")).versions) == 1


def test_stalled_reader_times_out_and_releases_stream_slot(start_server, open_stream):
    server = start_server("--idle-timeout", 0.5, "--max-streams", 1)
    train_model(server.stub, "m", TABLE, grid={"width": 16, "height": 16})
    request = pb.FindBmuRequest(model="m", k=256, rows=make_zero_rows(500, 2))

    def open_stalled_stream():
        next(stream := server.stub.FindBmuStream(itertools.repeat(request), timeout=60))
        return stream

    stalled_stream = retry_until_admitted(open_stalled_stream)
    retry_until_admitted(lambda: next(open_stream(server.stub.ScoreStream, SINGLE_ROW_REQUEST)))
    with pytest.raises(grpc.RpcError, match="--idle-timeout"):
        list(stalled_stream)


def test_lookup_is_cancelled_at_deadline(start_server):
    server = start_server("--max-calls", 1, "--threads", 1)
    train_model(server.stub, "m", TABLE, grid={"width": 512, "height": 256}, epochs=0)
    # Takes minutes unless it is cancelled.
    slow_request = pb.FindBmuRequest(model="m", k=2, rows=make_zero_rows(4_000_000, 2))
    with pytest.raises(grpc.RpcError, match="DEADLINE_EXCEEDED"):
        server.stub.FindBmu(slow_request, timeout=1)
    retry_until_admitted(lambda: server.stub.Score(SINGLE_ROW_REQUEST))


@pytest.mark.parametrize(
    ("flag", "value"),
    [("threads", "0"), ("max-rows", "-1"), ("max-memory", "invalid"), ("idle-timeout", "nan")],
)
def test_invalid_limit_fails_startup_and_names_flag(tmp_path, flag, value):
    environment_variable = "SOMD_" + flag.upper().replace("-", "_")
    flags = "--listen", "127.0.0.1:0", "--data-dir", tmp_path
    result = run_binary("somd", *flags, env={environment_variable: value}, check=False, timeout=30)
    assert result.returncode != 0
    assert flag in result.stderr

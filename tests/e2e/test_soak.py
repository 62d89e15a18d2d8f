"""Soak test: concurrent workloads get correct results and leak no server resources.

SOM_SOAK_SECONDS sets the duration. Random choices are seeded; thread timing is nondeterministic.
"""

import os
import threading
import time
from collections import Counter
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue

import grpc
import numpy as np
import pytest

from harness import make_rows, pb, train_model
from support import FEATURES, make_grid, score_rows

DURATION_SECONDS = float(os.environ.get("SOM_SOAK_SECONDS", "4"))
MIN_ROUND_COUNT = int(np.clip(DURATION_SECONDS / 2, 2, 10))
TIMEOUT_SECONDS = 60
PROBE_ROWS = np.random.default_rng(0).normal(0, 2, (256, len(FEATURES)))
RESULT_FIELDS = ["cells", "distances", "hits", "scores", "p_values", "is_anomaly", "rarities"]
# Allows for the allocator's free lists, the job history and gRPC's idle thread pool.
MAX_GROWTH = {"rss_mib": 16, "threads": 8, "file_descriptors": 2}


def to_result_table(response):
    assert not response.errors
    return np.column_stack([list(getattr(response, field)) for field in RESULT_FIELDS])


def make_random_rows(rng, row_count=200):
    """Samples rows around a random mean, so that each version gives distinct results."""
    return rng.normal(rng.normal(size=len(FEATURES)), 1, (row_count, len(FEATURES)))


@contextmanager
def open_stream(method):
    """Yields a streaming call and its send function. Sending None half-closes the stream."""
    requests = SimpleQueue()
    call = getattr(method, "future", method)(iter(requests.get, None), timeout=TIMEOUT_SECONDS)
    try:
        yield call, requests.put
    finally:
        call.cancel()
        requests.put(None)


class ModelWriter:
    """The only writer of model `name`. Records the expected results of every version."""

    def __init__(self, server, name):
        self.server, self.stub, self.name = server, server.stub, name
        self.latest_version = 0
        self.expected_by_version = {}  # The results for PROBE_ROWS.
        self.served_history = [None]  # Served versions in order; None while there is no model.
        self.history_changed = threading.Condition()

    def apply_random_operation(self, rng):
        operations = [self.train_version] * 3 + [self.learn_versions] * 2
        operations += [self.promote_version, self.delete_model]
        operation = rng.choice(operations) if self.served_history[-1] else self.train_version
        operation(rng)
        return {operation.__name__: 1}

    def train_version(self, rng):
        random_grid = make_grid(*rng.integers(3, 9, 2))
        settings = {"grid": random_grid, "scaling": pb.SCALING_NONE, "epochs": 3}
        event = train_model(self.stub, self.name, make_random_rows(rng), FEATURES, **settings)
        self.record_new_version(event.version)

    def learn_versions(self, rng):
        request = pb.LearnRequest(model=self.name, publish_every_rows=1, accept_flagged=True)
        with open_stream(self.stub.Learn) as (call, send_request):
            for _ in range(2):
                request.rows.CopyFrom(make_rows(make_random_rows(rng)))
                send_request(request)
                self.record_new_version(next(call).version)
            send_request(None)
            assert [response.version for response in call] == [self.latest_version]

    def promote_version(self, rng):
        versions = self.stub.ListVersions(pb.ListVersionsRequest(model=self.name)).versions
        version = versions[rng.integers(len(versions))].version
        self.stub.Promote(pb.PromoteRequest(model=self.name, version=version))
        self.record_served_version(version)

    def delete_model(self, _):
        self.stub.DeleteModel(pb.DeleteModelRequest(model=self.name))
        self.record_served_version(None)

    def record_new_version(self, version):
        """Checks the results of `version` against a brute-force search, and records them."""
        assert version == self.latest_version + 1, "an aborted stream published a version"
        self.latest_version = version
        (chunk,) = self.stub.GetCells(pb.GetCellsRequest(model=self.name, version=version))
        codebook = np.reshape(chunk.values, (-1, len(FEATURES)))
        distances = np.linalg.norm(PROBE_ROWS[:, None] - codebook, axis=2)
        response = score_rows(self.server, self.name, PROBE_ROWS, version=version, uncounted=True)
        bmus = np.array(response.cells)
        for actual_distances in (response.distances, distances[np.arange(len(PROBE_ROWS)), bmus]):
            np.testing.assert_allclose(actual_distances, distances.min(axis=1), atol=1e-4)
        assert np.array_equal(response.hits, np.array(chunk.hits)[bmus])
        self.expected_by_version[version] = to_result_table(response)
        self.record_served_version(version)

    def record_served_version(self, version):
        with self.history_changed:
            self.served_history.append(version)
            self.history_changed.notify_all()

    def verify_scores(self, rng, call_score):
        """Scores random PROBE_ROWS with `call_score`. Returns whether the model existed."""
        row_indices = rng.integers(len(PROBE_ROWS), size=rng.choice([1, 1, 20, 1000]))
        history_start = len(self.served_history) - 1
        try:
            response = call_score(
                pb.ScoreRequest(model=self.name, rows=make_rows(PROBE_ROWS[row_indices]))
            )
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.NOT_FOUND:
                raise
            response = None
        version = response and response.version
        # A reader may observe a version before the writer's call returns.
        with self.history_changed:
            was_served = self.history_changed.wait_for(
                lambda: version in self.served_history[history_start:], TIMEOUT_SECONDS
            )
        assert was_served, (
            f"{self.name}: got version {version}, "
            f"expected one of {self.served_history[history_start:][:9]}"
        )
        if response:
            np.testing.assert_array_equal(
                to_result_table(response), self.expected_by_version[version][row_indices]
            )
        return response is not None


class Workloads:
    """Each workload method runs one iteration and returns its operation counts by name."""

    def __init__(self, server):
        self.server = server
        self.models = [ModelWriter(server, name) for name in ("pump", "fan")]

    def get_all(self):
        writers = [model.apply_random_operation for model in self.models]
        return [*writers, self.score_unary, self.score_unary, self.score_stream, self.abort_stream]

    def score_unary(self, rng):
        model = rng.choice(self.models)
        return {"score_unary": int(model.verify_scores(rng, self.server.stub.Score))}

    def score_stream(self, rng):
        with open_stream(self.server.stub.ScoreStream) as (call, send_request):

            def call_score(request):
                send_request(request)
                return next(call)

            response_count = 0
            while response_count < 50 and rng.choice(self.models).verify_scores(rng, call_score):
                response_count += 1
        return {"score_stream": response_count}

    def abort_stream(self, rng):
        """Aborts an open stream by cancelling the call or closing the connection."""
        name = rng.choice(self.models).name
        method = rng.choice(["TrainStream", "Learn", "Recalibrate", "ScoreStream", "Evaluate"])
        request_type = getattr(pb, pb.SERVICE.methods_by_name[method].input_type.name)
        with self.server.connect() as channel:
            grpc.channel_ready_future(channel).result(TIMEOUT_SECONDS)
            with open_stream(getattr(pb.SomServiceStub(channel), method)) as (_, send_request):
                for _ in range(3):
                    chunk = make_rows(make_random_rows(rng, 1000))
                    send_request(request_type(model=name, rows=chunk))
                time.sleep(rng.uniform(0, 0.02))
                if rng.integers(2):
                    channel.close()
        return {"abort_stream": 1}


def run_concurrently(workloads, rngs, duration_seconds):
    """Loops each of `workloads` on its own thread, and returns the summed operation counts."""
    stop_event = threading.Event()

    def run_until_stopped(workload, rng):
        counts = Counter()
        while not stop_event.is_set():
            counts.update(workload(rng))
        return counts

    with ThreadPoolExecutor(len(workloads)) as pool:
        futures = [
            pool.submit(run_until_stopped, *pair) for pair in zip(workloads, rngs, strict=True)
        ]
        wait(futures, duration_seconds, FIRST_EXCEPTION)
        stop_event.set()
        return sum((future.result() for future in futures), Counter())


def measure_idle_usage(server):
    """Returns the minimum resource usage over 5 samples, while aborted calls finish."""
    proc_directory = Path(f"/proc/{server.process.pid}")
    samples = []
    for _ in range(5):
        time.sleep(0.05)
        thread_count, descriptor_count = (
            len(list((proc_directory / name).iterdir())) for name in ("task", "fd")
        )
        samples.append([server.get_memory_bytes() >> 20, thread_count, descriptor_count])
    usage = dict(zip(MAX_GROWTH, np.min(samples, axis=0).tolist(), strict=True))
    # AddressSanitizer quarantines freed memory, and has its own leak check.
    if "libasan" in (proc_directory / "maps").read_text():
        del usage["rss_mib"]
    return usage


@pytest.mark.timeout(DURATION_SECONDS + 300)
def test_concurrent_workloads_get_correct_results_without_resource_leaks(start_server):
    # With this small --max-memory, leaked reservations cause RESOURCE_EXHAUSTED errors.
    server = start_server("--max-memory", "32MiB", "--threads", 2)
    workloads = Workloads(server)
    rngs = np.random.default_rng(1).spawn(len(workloads.get_all()))
    counts, usages = Counter(), []
    # A slow machine needs extra rounds until all 7 operation types have succeeded.
    while len(usages) < MIN_ROUND_COUNT or len(counts) < 7:
        counts += run_concurrently(workloads.get_all(), rngs, DURATION_SECONDS / MIN_ROUND_COUNT)
        usages.append(measure_idle_usage(server))
        print(f"\nafter round {len(usages)}: {usages[-1]}", end="")
    print(f"\noperation counts: {dict(counts)}")

    for model in workloads.models:
        # The version number detects any version that an aborted stream published late.
        model.train_version(rngs[0])
    for resource, initial_usage in usages[0].items():
        assert usages[-1][resource] - initial_usage <= MAX_GROWTH[resource], resource
    assert " error " not in server.log

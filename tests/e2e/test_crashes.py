"""Tests that acknowledged writes survive SIGKILL and that unacknowledged writes are atomic.

The server is killed at random times; SOM_KILLS sets the number of kills.
"""

import os
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import grpc

from harness import make_rows, pb, train_model
from support import FEATURES, list_models, make_sensor_rows, score_rows

KILL_COUNT = int(os.environ.get("SOM_KILLS", "12"))
RETAINED_VERSION_COUNT = 3
SEEDS = range(4)
PROBE_ROWS = make_sensor_rows(20, seed=99)


@dataclass(frozen=True)
class ExpectedState:
    """The expected state of model "m". A version is identified by the seed of its training rows."""

    seeds: tuple[tuple[int, int], ...] = ()  # (version, seed), oldest first.
    history: tuple[int, ...] = ()  # Versions in serving order; the last is currently served.
    next_version: int = 1

    def serve_version(self, version):
        return replace(self, history=(*(v for v in self.history if v != version), version))

    def add_version(self, seed, staged):
        version = self.next_version
        new_state = replace(self, seeds=(*self.seeds, (version, seed)), next_version=version + 1)
        return new_state if staged else new_state.serve_version(version)

    def retain_versions(self, retained_versions):
        seeds = tuple(pair for pair in self.seeds if pair[0] in retained_versions)
        return replace(
            self, seeds=seeds, history=tuple(v for v in self.history if v in retained_versions)
        )

    def is_consistent_with(self, stored_seeds, served_versions):
        """Returns whether the server's versions match this state, allowing for version pruning."""
        return (
            set(stored_seeds) <= set(self.seeds)
            and stored_seeds[-1:] == self.seeds[-1:]
            and len(stored_seeds) >= min(len(self.seeds), RETAINED_VERSION_COUNT)
            and served_versions == self.history[-1:]
        )


def list_versions(stub):
    try:
        return stub.ListVersions(pb.ListVersionsRequest(model="m")).versions
    except grpc.RpcError as error:
        if error.code() != grpc.StatusCode.NOT_FOUND:
            raise
        return []


def score_probe_rows(server, model, version=0):
    return tuple(score_rows(server, model, PROBE_ROWS, version=version).scores)


def choose_mutation(stub, state, model_files, rng):
    """Returns a random mutation as (name, function that applies it, resulting state)."""
    seed, staged = rng.choice(SEEDS), rng.random() < 0.3
    train_request = pb.TrainRequest(
        model="m", staged=staged, rows=make_rows(make_sensor_rows(100, seed), FEATURES)
    )
    import_request = pb.ImportModelRequest(model="m", staged=staged, data=model_files[seed])
    mutations = [
        ("train", lambda: list(stub.Train(train_request)), state.add_version(seed, staged)),
        (
            "import",
            lambda: stub.ImportModel(iter([import_request])),
            state.add_version(seed, staged),
        ),
    ]
    if state.seeds:
        promote_request = pb.PromoteRequest(model="m", version=rng.choice(state.seeds)[0])
        mutations.append(
            (
                "promote",
                lambda: stub.Promote(promote_request),
                state.serve_version(promote_request.version),
            )
        )
    if len(state.history) > 1:
        previous_state = replace(state, history=state.history[:-1])
        mutations.append(
            ("roll back", lambda: stub.RollBack(pb.RollBackRequest(model="m")), previous_state)
        )
    if state.seeds and rng.random() < 0.5:
        delete_request = pb.DeleteModelRequest(model="m")
        mutations.append(
            ("delete", lambda: stub.DeleteModel(delete_request), state.retain_versions(()))
        )
    return rng.choice(mutations)


def mutate_until_killed(stub, state, model_files, rng):
    """Returns the last mutation's name and the possible states, with the applied state last."""
    try:
        while True:
            mutation_name, call, next_state = choose_mutation(stub, state, model_files, rng)
            possible_states = [state, next_state]
            call()
            mutation_name, possible_states = "acknowledged", [next_state]
            state = next_state.retain_versions({info.version for info in list_versions(stub)})
            assert next_state.is_consistent_with(state.seeds, state.history[-1:])
    except grpc.RpcError as error:
        if error.code() != grpc.StatusCode.UNAVAILABLE:
            raise
        return mutation_name, possible_states


def kill_during_mutations(server, state, model_files, rng):
    delay_seconds = rng.uniform(0.01, 0.1)
    with server.connect() as channel, ThreadPoolExecutor() as pool:
        future = pool.submit(
            mutate_until_killed, pb.SomServiceStub(channel), state, model_files, rng
        )
        time.sleep(delay_seconds)
        server.kill()
        return future.result()


def test_sigkill_preserves_durability_and_atomicity(start_server):
    server = start_server("--keep-versions", RETAINED_VERSION_COUNT)
    model_files, seed_by_scores = {}, {}
    for seed in SEEDS:
        train_model(server.stub, f"seed{seed}", make_sensor_rows(100, seed), FEATURES)
        chunks = server.stub.ExportModel(pb.ExportModelRequest(model=f"seed{seed}"))
        model_files[seed] = b"".join(chunk.data for chunk in chunks)
        seed_by_scores[score_probe_rows(server, f"seed{seed}")] = seed

    state, outcome_counts = ExpectedState(), Counter()
    for kill_index in range(KILL_COUNT):
        mutation_name, possible_states = kill_during_mutations(
            server, state, model_files, random.Random(kill_index)
        )
        server.start()

        version_infos = list_versions(server.stub)
        stored_seeds = tuple(
            (info.version, seed_by_scores[score_probe_rows(server, "m", info.version)])
            for info in version_infos
        )
        served_versions = tuple(info.version for info in version_infos if info.served)
        matches = [
            outcome
            for outcome in possible_states
            if outcome.is_consistent_with(stored_seeds, served_versions)
        ]
        assert matches, (
            f"kill {kill_index} during {mutation_name}: unexpected (version, seed) pairs "
            f"{stored_seeds}, served {served_versions}"
        )
        state = matches[0].retain_versions({info.version for info in version_infos})
        is_applied = matches[0] is possible_states[-1]
        outcome_counts[f"{mutation_name}, {'applied' if is_applied else 'not applied'}"] += 1

        assert not list_models(server).problems
        assert {path.name for path in server.data_dir.glob("models/m/*")} <= {
            "manifest",
            *(f"{info.version}.som" for info in version_infos),
        }
        for job in server.stub.ListJobs(pb.ListJobsRequest()).jobs:
            assert job.state == pb.JOB_STATE_SUCCEEDED or "restart" in job.error

    assert all(seed_by_scores[score_probe_rows(server, f"seed{seed}")] == seed for seed in SEEDS)
    print("Outcome of the last mutation before each kill:", dict(sorted(outcome_counts.items())))

"""Tests durability across restarts, and mutual exclusion of servers on a port or data directory."""

import numpy as np
import pytest

from harness import Server, get_cells, pb, run_binary, train_model
from support import FEATURES, assert_rpc_error, find_bmu, list_models, make_sensor_rows, score_rows

PROBE_ROWS = np.vstack([make_sensor_rows(50, seed=9), 3 * make_sensor_rows(5, seed=9)])


def query_model(server, model="pump"):
    return (
        score_rows(server, model, PROBE_ROWS, explain=2),
        find_bmu(server, model, PROBE_ROWS, k=3),
        get_cells(server.stub, model).tolist(),
    )


def run_failing_server(*flags):
    """Expects somd to fail at startup with `flags`, and returns its stderr."""
    result = run_binary("somd", *flags, check=False, timeout=30)
    assert result.returncode != 0
    return result.stderr


@pytest.mark.parametrize("stop_server", [Server.stop, Server.kill])
def test_restart_preserves_results_exactly(server, stop_server):
    train_model(server.stub, "pump", make_sensor_rows(500), FEATURES)
    expected = query_model(server), list_models(server)
    stop_server(server)
    server.start()
    assert (query_model(server), list_models(server)) == expected


def test_exported_model_gives_same_results_on_another_server(start_server):
    source, target = start_server(), start_server()
    train_model(source.stub, "pump", make_sensor_rows(500), FEATURES)
    chunks = source.stub.ExportModel(pb.ExportModelRequest(model="pump"))
    target.stub.ImportModel(
        pb.ImportModelRequest(model="copy", data=chunk.data) for chunk in chunks
    )
    target.restart()
    assert query_model(target, "copy") == query_model(source)


def test_rollback_persists_after_sigkill(server):
    for seed in (1, 2):
        train_model(server.stub, "pump", make_sensor_rows(100, seed))
    server.stub.RollBack(pb.RollBackRequest(model="pump"))
    server.kill()
    server.start()
    assert score_rows(server, "pump", PROBE_ROWS).version == 1


def test_corrupt_file_is_reported_and_preserved_while_other_models_are_served(server):
    for model in ("pump", "valve"):
        train_model(server.stub, model, make_sensor_rows(100))
    expected = query_model(server)
    server.stop()
    path = max(server.data_dir.glob("**/valve/*"), key=lambda path: path.stat().st_size)
    truncated_bytes = path.read_bytes()[:-9]
    path.write_bytes(truncated_bytes)

    server.start()
    assert query_model(server) == expected
    assert "valve" in " ".join(list_models(server).problems)
    assert "valve" in server.log
    assert path.read_bytes() == truncated_bytes


def test_startup_fails_when_port_is_in_use(server, tmp_path):
    assert server.address in run_failing_server("--listen", server.address, "--data-dir", tmp_path)


def test_startup_fails_when_data_directory_has_another_writer(server):
    message = run_failing_server("--listen", "127.0.0.1:0", "--data-dir", server.data_dir)
    assert str(server.data_dir) in message


def test_read_only_server_shares_data_directory_and_rejects_writes(server, start_server):
    train_model(server.stub, "pump", make_sensor_rows(100))
    replica = start_server("--read-only", data_dir=server.data_dir)
    with assert_rpc_error("FAILED_PRECONDITION", "read-only"):
        train_model(replica.stub, "pump", make_sensor_rows(100, seed=1))
    with assert_rpc_error("FAILED_PRECONDITION", "read-only"):
        replica.stub.DeleteModel(pb.DeleteModelRequest(model="pump"))
    assert query_model(replica) == query_model(server)

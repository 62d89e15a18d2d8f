"""Tests the C++ client library with connection failures and authentication."""

import json
import os
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import numpy as np
import pytest

from harness import (
    find_binary,
    make_self_signed_certificate,
    pb,
    run_binary,
    train_model,
    wait_until,
)

CSV_TEXT = "a,b\n1,2\n3,5\n8,1\n"
TOKEN = "0123456789abcdef0123456789abcdef"


class FaultInjectingProxy:
    """A TCP proxy for `server` that closes the first connection to transmit `marker`.

    The data that contains `marker` is dropped, in either direction.
    """

    def __init__(self, server, marker):
        self.fault_injected = False
        self._marker = marker
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._server_address = ("127.0.0.1", int(server.address.rpartition(":")[2]))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"

    def __enter__(self):
        threading.Thread(target=self._accept_connections, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def run_cli(self, *args, **options):
        return run_binary("som", "--server", self.address, *args, **options)

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                sockets = (
                    self._listener.accept()[0],
                    socket.create_connection(self._server_address),
                )
                for pair in (sockets, sockets[::-1]):
                    threading.Thread(target=self._forward_data, args=pair, daemon=True).start()

    def _forward_data(self, source, destination):
        with suppress(OSError), source:
            while data := source.recv(1 << 20):
                if not self.fault_injected and self._marker in data:
                    self.fault_injected = True
                    break
                destination.sendall(data)
        with suppress(OSError):
            destination.shutdown(socket.SHUT_RDWR)


def make_event_marker(model, state):
    """Returns a byte sequence that occurs only in a JobEvent with this `model` and `state`."""
    return pb.JobEvent(state=state, model=model).SerializeToString()


def count_versions(server, model):
    return len(server.stub.ListVersions(pb.ListVersionsRequest(model=model)).versions)


def test_cpp_client_library_suite_passes(server):
    run_binary("client_test", env={"SOM_SERVER": server.address})


@pytest.mark.parametrize("state", [pb.JOB_STATE_QUEUED, pb.JOB_STATE_SUCCEEDED])
def test_train_is_not_repeated_after_lost_response(server, tmp_path, state):
    (tmp_path / "table.csv").write_text(CSV_TEXT)
    with FaultInjectingProxy(server, make_event_marker("m", state)) as proxy:
        result = proxy.run_cli("train", "m", tmp_path / "table.csv", "--json")
    assert proxy.fault_injected
    indices = [int(json.loads(line)["index"]) for line in result.stdout.splitlines()]
    assert indices == list(range(len(indices)))
    assert len(server.stub.ListJobs(pb.ListJobsRequest()).jobs) == count_versions(server, "m") == 1


def test_interrupted_upload_is_retried_from_file_but_not_from_pipe(server, tmp_path):
    table = np.zeros((100_000, 4), np.float32)
    table[70_000:71_000] = 1234.5
    np.save(tmp_path / "table.npy", table)
    with FaultInjectingProxy(server, table[70_000].tobytes()) as proxy:
        result = proxy.run_cli(
            "train", "m", "-", stdin=(tmp_path / "table.npy").read_bytes(), check=False
        )
    assert (result.returncode, proxy.fault_injected) == (1, True)
    with FaultInjectingProxy(server, table[70_000].tobytes()) as proxy:
        proxy.run_cli("train", "m", tmp_path / "table.npy", "--grid", "2x2")
    assert proxy.fault_injected
    info = server.stub.GetModel(pb.GetModelRequest(model="m"))
    assert (info.version, info.rows) == (1, 100_000)


def test_score_is_retried_after_connection_loss(server):
    server.run_cli("train", "m", "-", stdin=CSV_TEXT)
    with FaultInjectingProxy(server, np.float64(8).tobytes()) as proxy:
        output = proxy.run_cli("score", "m", "-", stdin=CSV_TEXT).stdout
    assert proxy.fault_injected
    assert output == server.run_cli("score", "m", "-", stdin=CSV_TEXT).stdout


def test_rollback_is_not_repeated_after_lost_response(server):
    for _ in range(3):
        train_model(server.stub, "m", [[1.0], [2.0]], ["response_marker"])
    with FaultInjectingProxy(server, b"response_marker") as proxy:
        assert proxy.run_cli("rollback", "m", check=False).returncode == 1
    assert server.stub.GetModel(pb.GetModelRequest(model="m")).version == 2


def test_timeout_and_unavailable_errors_name_server_address(server):
    with server.suspend():
        timeout_result = server.run_cli("--timeout", 0.2, "list", check=False)
    assert f"{server.address} did not respond before the deadline" in timeout_result.stderr
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{non_listening_socket.getsockname()[1]}"
        unavailable_result = run_binary(
            "som", "--server", address, "--retries", 1, "list", check=False
        )
    assert f"{address} is unavailable" in unavailable_result.stderr
    assert timeout_result.returncode == unavailable_result.returncode == 1


def test_proxy_environment_is_ignored_for_loopback(server):
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        proxy_url = f"http://127.0.0.1:{non_listening_socket.getsockname()[1]}"
        env = {"http_proxy": proxy_url, "https_proxy": proxy_url, "no_proxy": ""}
        assert server.run_cli("list", env=env).stdout.startswith("NAME")


def test_token_is_read_from_file_or_environment(start_server, tmp_path):
    (tmp_path / "tokens").write_text(f"write {TOKEN}\n")
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    server = start_server("--token-file", tmp_path / "tokens")
    server.run_cli("--token-file", tmp_path / "token", "train", "m", "-", stdin=CSV_TEXT)
    server.run_cli("describe", "m", env={"SOM_TOKEN": TOKEN})
    for token in ("", "wrong", "two\nlines"):
        result = server.run_cli("list", env={"SOM_TOKEN": token}, check=False)
        assert result.returncode == 1
        assert "token" in result.stderr


def test_plaintext_token_is_rejected_for_non_loopback_address(server):
    def run_list(target, *flags):
        env = {"SOM_TOKEN": TOKEN, "grpc_proxy": "", "no_proxy": "*"}
        return run_binary("som", "--server", target, *flags, "list", env=env, check=False)

    # 0.0.0.0 connects to the local server but is classified as non-loopback; no other host is used.
    non_loopback_address = server.address.replace("127.0.0.1", "0.0.0.0")
    for target in (
        non_loopback_address,
        f"dns:///{non_loopback_address}",
        f"{server.address},{non_loopback_address}",
    ):
        assert "unencrypted" in run_list(target).stderr
    assert run_list(non_loopback_address, "--allow-plaintext-token").returncode == 0
    assert run_list(f"{server.address},{server.address}").returncode == 0


def test_health_requires_no_token_and_fails_while_draining(start_server, tmp_path):
    (tmp_path / "tokens").write_text(f"write {TOKEN}\n")
    server = start_server("--token-file", tmp_path / "tokens", "--shutdown-delay", 60)
    assert server.run_cli("health").stdout == "serving\n"
    server.process.terminate()
    wait_until(lambda: server.check_health() == "NOT_SERVING")
    draining_result = server.run_cli("health", check=False)
    assert "not serving" in draining_result.stderr
    server.kill()
    assert (
        draining_result.returncode
        == server.run_cli("--retries=0", "health", check=False).returncode
        == 1
    )


def test_mutual_tls_requires_matching_ca_certificate_and_server_name(start_server, tmp_path):
    cert, key = make_self_signed_certificate(tmp_path, "server")
    client_cert, client_key = make_self_signed_certificate(tmp_path, "client")
    credentials = grpc.ssl_channel_credentials(
        *(path.read_bytes() for path in (cert, client_key, client_cert))
    )
    flags = ["--tls-cert", cert, "--tls-key", key, "--tls-client-ca", client_cert]
    server = start_server(*flags, credentials=credentials)
    client_flags = ["--tls-cert", client_cert, "--tls-key", client_key]
    server.run_cli("--tls-ca", cert, *client_flags, "train", "m", "-", stdin=CSV_TEXT)
    for invalid_flags in (
        [],
        ["--tls-ca", cert],
        ["--tls-ca", client_cert, *client_flags],
        ["--tls-ca", cert, *client_flags, "--tls-server-name", "other"],
    ):
        assert server.run_cli(*invalid_flags, "--retries", 0, "list", check=False).returncode == 1


def test_checkout_example_scores_orders_and_tolerates_server_outage(server):
    orders = np.random.default_rng(0).normal([50, 3, 120], [10, 1, 30], size=(500, 3))
    train_model(server.stub, "orders", orders, ["amount", "items", "seconds_on_page"])
    env = {**os.environ, "SOM_SERVER": server.address}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([find_binary("checkout")], text=True, env=env, **pipes) as service:

        def submit_order(order):
            print(order, file=service.stdin, flush=True)
            return service.stdout.readline().strip()

        def submit_until_scored(order):
            # Under CPU load, the Score call may exceed the service's deadline.
            decisions = (submit_order(order) for _ in range(100))
            return next(decision for decision in decisions if "unscored" not in decision)

        assert submit_until_scored("50 3 120") == "accept"
        assert submit_until_scored("5000 3 120") == "review (unusual amount)"
        with server.suspend():
            suspended_decision = submit_order("5000 3 120")
        server.kill()
        assert suspended_decision == submit_order("5000 3 120") == "accept (unscored)"
        server.start()
        assert submit_until_scored("5000 3 120") == "review (unusual amount)"
    assert service.returncode == 0


class MalformedResponseHandler(grpc.GenericRpcHandler):
    """Answers every call with a truncated varint and status OK."""

    def service(self, details):
        return grpc.stream_stream_rpc_method_handler(lambda requests, context: iter([b"\x08"]))


@pytest.mark.parametrize("command", [["list"], ["export", "m"]], ids=["unary", "streaming"])
def test_malformed_response_is_an_error(command):
    mock_server = grpc.server(ThreadPoolExecutor(2), [MalformedResponseHandler()])
    port = mock_server.add_insecure_port("127.0.0.1:0")
    mock_server.start()
    try:
        result = run_binary("som", "--server", f"127.0.0.1:{port}", *command, check=False)
    finally:
        mock_server.stop(None)
    assert result.returncode == 1
    assert "cannot parse the server's response" in result.stderr

"""Retries, deadlines, tokens, TLS, proxies and load balancing."""

import os
import pickle
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import somd
from harness import train_model, wait_until

ROWS = np.random.default_rng(0).normal(size=(200, 2))
READ_TOKEN, WRITE_TOKEN = "reader-0123456789abcdef", "writer-0123456789abcdef"


def test_retried_train_creates_one_job(proxy):
    proxy.drop_response("TrainStream")
    assert proxy.client.train("once", ROWS).version == 1
    assert proxy.called_methods.count("TrainStream") == 2
    assert [job.model for job in proxy.client.jobs()].count("once") == 1


def test_train_does_not_retry_iterator_upload(proxy):
    proxy.drop_response("TrainStream")
    with pytest.raises(somd.UnavailableError):
        proxy.client.train("iterator", iter([ROWS]))
    assert proxy.called_methods.count("TrainStream") == 1


def test_resumed_watch_yields_each_event_once(proxy):
    proxy.drop_response("WatchJob", response_number=4)
    events = list(proxy.client.start_training("watched", ROWS).events())
    assert [event.index for event in events] == list(range(len(events)))
    assert (events[-1].state, proxy.called_methods.count("WatchJob")) == ("succeeded", 2)


def test_job_wait_exceeds_timeout_while_server_is_responsive(start_server):
    client = somd.Client(start_server("--max-jobs", 1).address)
    blocking_job = client.start_training("blocker", ROWS, grid=(200, 200), epochs=100_000)
    queued_job = client.start_training("queued", ROWS)
    threading.Timer(1.2, blocking_job.cancel).start()
    assert client.with_timeout(1).job(queued_job.id).wait().version == 1


def test_rollback_is_not_retried(client, proxy):
    for _ in range(3):
        client.train("rollback", ROWS)
    proxy.drop_response("RollBack")
    with pytest.raises(somd.UnavailableError, match=r"somd at 127\.0\.0\.1:\d+ is unavailable"):
        proxy.client.rollback("rollback")
    assert client.model("rollback").info().version == 2


def test_chunked_score_uses_one_version_across_promotion(client, proxy):
    first_version = client.train("promoted", ROWS)
    client.train("promoted", ROWS + 5, staged=True)
    proxy.on_response = lambda method, context: client.promote("promoted", 2)
    table = np.tile(ROWS, (300, 1))
    scores = proxy.client.model("promoted").score(table)
    assert (scores.version, proxy.called_methods.count("Score")) == (1, 3)
    assert_array_equal(scores.score, first_version.score(table).score)


def test_client_retries_across_server_restart(server):
    client = somd.Client(server.address, retries=50)
    model = client.train("m", ROWS)
    expected_scores = model.score(ROWS).score
    server.stop()
    with ThreadPoolExecutor() as pool:
        score_future, promote_future = (
            pool.submit(model.score, ROWS),
            pool.submit(client.promote, "m", 1),
        )
        server.start()
    assert_array_equal(score_future.result().score, expected_scores)
    assert promote_future.result().version == 1


def test_unary_and_streaming_rpcs_time_out_on_suspended_server(server):
    client = somd.Client(server.address)
    job = client.start_training("m", ROWS)
    job.wait()
    short_timeout_client = client.with_timeout(0.1)
    calls = [
        short_timeout_client.models,
        short_timeout_client.model("m").cells,
        short_timeout_client.job(job.id).wait,
    ]
    calls.append(lambda: short_timeout_client.train("m", np.zeros((2_000_000, 2))))
    server.process.send_signal(signal.SIGSTOP)
    os.waitpid(server.process.pid, os.WUNTRACED)
    try:
        for call in calls:
            with pytest.raises(somd.DeadlineExceededError, match="timed out"):
                call()
    finally:
        server.process.send_signal(signal.SIGCONT)


def test_token_is_read_from_argument_environment_or_rotated_file(
    start_server, tmp_path, monkeypatch
):
    (tmp_path / "tokens").write_text(f"read {READ_TOKEN}\nwrite {WRITE_TOKEN}\n")
    monkeypatch.setenv("SOM_SERVER", start_server("--token-file", tmp_path / "tokens").address)
    with pytest.raises(somd.UnauthenticatedError):
        somd.Client().models()

    token_file = tmp_path / "client_token"
    token_file.write_text(f"{READ_TOKEN}\n")
    monkeypatch.setenv("SOM_TOKEN_FILE", str(token_file))
    client = somd.Client()
    with pytest.raises(somd.PermissionDeniedError):
        client.train("m", ROWS)
    assert somd.Client(token=WRITE_TOKEN).train("m", ROWS).version == 1
    token_file.write_text(WRITE_TOKEN)
    time.sleep(1)
    assert client.train("m", ROWS).version == 2


def test_pickle_never_contains_token(monkeypatch):
    with pytest.raises(TypeError, match="token_file or SOM_TOKEN"):
        pickle.dumps(somd.Client(token=WRITE_TOKEN))
    monkeypatch.setenv("SOM_TOKEN", WRITE_TOKEN)
    assert WRITE_TOKEN.encode() not in pickle.dumps(somd.Client())


@pytest.mark.parametrize(
    ("server", "options", "expected_error"),
    [
        ("somd.invalid:1", {"token": WRITE_TOKEN}, "unencrypted"),
        ("127.0.0.1.invalid:1", {"token": WRITE_TOKEN}, "unencrypted"),
        ("127.0.0.1:1,192.0.2.1:1", {"token": WRITE_TOKEN}, "unencrypted"),
        ("127.0.0.1:1", {"token": "two words"}, "^token must be non-empty printable ASCII"),
        ("127.0.0.1:1", {"tls_cert_file": __file__}, "both tls_cert_file and tls_key_file"),
        ("127.0.0.1:1", {"tls_ca_file": os.devnull}, "not a PEM"),
        ("127.0.0.1:1,127.0.0.1:2", {"tls": True}, "requires tls_server_name"),
        ("127.0.0.1:1,localhost:2", {}, 'server list entry "localhost:2"'),
        ("127.0.0.1:1,[::1]:2", {}, "not an IPv4 address"),
        ("127.0.0.1:1,127.0.0.1:65536", {}, "with a port"),
        ("", {}, "server must not be empty"),
        ("127.0.0.1:1", {"timeout": 0}, "timeout must be > 0"),
    ],
)
def test_client_rejects_invalid_options_before_connecting(server, options, expected_error):
    with pytest.raises(somd.InvalidArgumentError, match=expected_error):
        somd.Client(server, **options)


def make_certificate(directory, name):
    certificate, key = directory / f"{name}.pem", directory / f"{name}.key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1"
    subject_args = [
        "-subj",
        f"/CN={name}",
        "-addext",
        f"subjectAltName=IP:127.0.0.1,DNS:{name}.test",
    ]
    output_args = ["-out", certificate, "-keyout", key]
    subprocess.run([*command.split(), *subject_args, *output_args], check=True, capture_output=True)
    return certificate, key


def test_mutual_tls_verifies_server_and_client(start_server, tmp_path):
    (server_cert, server_key), (client_cert, client_key) = (
        make_certificate(tmp_path, "somd"),
        make_certificate(tmp_path, "app"),
    )
    server = start_server(
        *("--tls-cert", server_cert, "--tls-key", server_key, "--tls-client-ca", client_cert),
        credentials=grpc.ssl_channel_credentials(
            *(path.read_bytes() for path in (server_cert, client_key, client_cert))
        ),
    )
    valid_options = {
        "tls_ca_file": server_cert,
        "tls_cert_file": client_cert,
        "tls_key_file": client_key,
        "retries": 0,
    }
    assert somd.Client(server.address, **valid_options).train("m", ROWS).version == 1
    assert somd.Client(server.address, **valid_options, tls_server_name="somd.test").models()
    for override in (
        {"tls_ca_file": client_cert},
        {"tls_server_name": "other.test"},
        {"tls_cert_file": None, "tls_key_file": None},
    ):
        with pytest.raises(somd.UnavailableError):
            somd.Client(server.address, **valid_options | override).models()


def test_http_proxy_is_ignored_for_loopback(shared_server, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy_socket:
        for name in ("grpc_proxy", "https_proxy", "http_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy_socket.getsockname()[1]}")
        for name in ("no_grpc_proxy", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        port = shared_server.address.rpartition(":")[2]
        for host in ("127.0.0.1", "localhost"):
            assert somd.Client(f"{host}:{port}", timeout=10).train("direct", ROWS).version


def test_address_list_uses_round_robin_and_fails_over(start_server):
    first_server, second_server = start_server(), start_server()
    for server in (
        first_server,
        second_server,
        second_server,
    ):  # The version number identifies the server.
        train_model(server.stub, "m", ROWS)
    model = somd.Client(f"{first_server.address}, {second_server.address}").model("m")
    wait_until(
        lambda: sorted(model.score(ROWS[0]).version for _ in range(4)) == [1, 1, 2, 2], timeout=30
    )
    first_server.kill()
    assert {model.score(ROWS[0]).version for _ in range(10)} == {2}

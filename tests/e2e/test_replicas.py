"""Tests a writer and two replicas under load, with HAProxy or client-side round robin."""

import os
import re
import socket
import subprocess
import time
from contextlib import contextmanager
from types import SimpleNamespace

import grpc
import numpy as np
import pytest

from harness import (
    ROOT,
    find_binary,
    make_self_signed_certificate,
    pb,
    run_binary,
    train_model,
    wait_until,
)
from harness.package import install_package
from support import FEATURES, assert_rpc_error, make_sensor_rows, score_rows

TOKEN = "replica-test-token-0123"


def get_served_version(server):
    return server.stub.GetModel(pb.GetModelRequest(model="pump")).version


class LoadGenerator:
    """Runs load_client, which calls Score continuously, for the duration of a `with` block."""

    def __init__(self, cluster, retries):
        self.output_path = cluster.directory / "calls"
        with self.output_path.open("w") as output:
            self.process = subprocess.Popen(
                [find_binary("load_client"), "pump", str(len(FEATURES)), str(retries)],
                stdin=subprocess.PIPE,
                stdout=output,
                env={**os.environ, **cluster.env},
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate()
        assert self.process.returncode == 0

    def read_calls(self):
        """Returns (start time, model version or error message) for each completed call."""
        lines = (line.split(" ", 1) for line in self.output_path.read_text().split("\n")[:-1])
        return [(float(start_time), result) for start_time, result in lines]

    def wait_for_calls(self, call_count=300):
        target_count = len(self.read_calls()) + call_count
        wait_until(lambda: len(self.read_calls()) >= target_count)

    def read_errors(self):
        return [result for _, result in self.read_calls() if not result.isdigit()]


@contextmanager
def run_haproxy(servers, directory):
    """Runs HAProxy with the shipped config for `servers`, and yields its address.

    `directory` contains the certificates and receives the rewritten config.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener:
        config = (ROOT / "deploy/haproxy/haproxy.cfg").read_text()
        config = config.replace("/etc/somd", str(directory))
        config, bind_count = re.subn(r"bind :50051", f"bind fd@{listener.fileno()}", config)
        backends = (
            f"{server.address} port {server.http_address.split(':')[1]}" for server in servers
        )
        config = re.sub(
            r"(?m)^( +server \w+) .*", lambda match: f"{match[1]} {next(backends)}", config
        )
        assert bind_count == 1
        (directory / "haproxy.cfg").write_text(config)
        command = ["/usr/sbin/haproxy", "-db", "-f", directory / "haproxy.cfg"]
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as process:
            try:
                yield f"127.0.0.1:{listener.getsockname()[1]}"
            finally:
                process.terminate()


@pytest.fixture(params=["haproxy", "round robin"])
def cluster(request, start_server, tmp_path):
    """A writer and two replicas with TLS and tokens, and the client's environment variables."""
    certificate_path, key_path = make_self_signed_certificate(tmp_path, "ca")
    token_path = tmp_path / "tokens"
    (tmp_path / "proxy.pem").write_text(certificate_path.read_text() + key_path.read_text())
    token_path.write_text(f"write {TOKEN}\n")
    credentials = grpc.composite_channel_credentials(
        grpc.ssl_channel_credentials(certificate_path.read_bytes()),
        grpc.access_token_call_credentials(TOKEN),
    )

    def start_member(*flags):
        tls_flags = ["--tls-cert", certificate_path, "--tls-key", key_path]
        flags = [*flags, *tls_flags, "--token-file", token_path, "--http", "127.0.0.1:0"]
        return start_server(*flags, data_dir=tmp_path / "data", credentials=credentials)

    writer = start_member()
    train_model(writer.stub, "pump", make_sensor_rows(500), FEATURES)
    replicas = [start_member("--read-only", "--shutdown-delay", 2) for _ in range(2)]
    env = {"SOM_TOKEN": TOKEN, "SOM_TLS_CA": str(certificate_path), "SOM_TLS_SERVER_NAME": "somd"}
    cluster = SimpleNamespace(writer=writer, replicas=replicas, env=env, directory=tmp_path)
    if request.param == "haproxy":
        with run_haproxy([writer, *replicas], tmp_path) as env["SOM_SERVER"]:
            yield cluster
    else:
        env["SOM_SERVER"] = ",".join(replica.address for replica in replicas)
        yield cluster
    for replica in replicas:
        replica.kill()  # Skips the --shutdown-delay of a graceful stop.


def wait_for_served_version(cluster, version):
    wait_until(lambda: all(get_served_version(replica) == version for replica in cluster.replicas))


def wait_for_replica_traffic(cluster):
    request = pb.GetDriftRequest(model="pump")
    wait_until(lambda: all(replica.stub.GetDrift(request).rows for replica in cluster.replicas))


@pytest.mark.external_tool
def test_no_call_fails_during_version_updates_and_replica_restarts(cluster):
    with LoadGenerator(cluster, retries=4) as load:
        wait_for_replica_traffic(cluster)
        delays = []
        for seed in range(1, 1 + int(os.environ.get("SOM_VERSIONS", "2"))):
            table = make_sensor_rows(500, seed)
            version = train_model(cluster.writer.stub, "pump", table, FEATURES).version
            publish_time = time.monotonic()
            wait_for_served_version(cluster, version)
            propagation_time = time.monotonic()
            delays.append(propagation_time - publish_time)
            load.wait_for_calls(100 + 37 * seed % 100)
            results = {
                result for start_time, result in load.read_calls() if start_time > propagation_time
            }
            assert results == {str(version)}
        print(f"propagation delay: median {np.median(delays):.2f} s, max {max(delays):.2f} s")
        assert max(delays) < 2

        # Repeated, because only some SIGKILLs interrupt a response in flight.
        for kill_index in range(int(os.environ.get("SOM_REPLICA_KILLS", "6"))):
            cluster.replicas[kill_index % 2].kill()
            load.wait_for_calls(100)
            cluster.replicas[kill_index % 2].start()
            wait_for_replica_traffic(cluster)
    assert load.read_errors() == []

    with LoadGenerator(cluster, retries=0) as load:
        load.wait_for_calls()
        cluster.replicas[1].stop()
        load.wait_for_calls()
    assert load.read_errors() == []


@pytest.mark.external_tool
@pytest.mark.parametrize("cluster", ["haproxy"], indirect=True)
def test_haproxy_routes_writes_and_jobs_to_writer(cluster):
    def run_cli(*args, **options):
        return run_binary("som", *args, env=cluster.env, **options)

    table_path = cluster.directory / "rows.csv"
    np.savetxt(
        table_path, make_sensor_rows(60_000), "%.3f", ",", header=",".join(FEATURES), comments=""
    )
    export_path = cluster.directory / "pump.som"
    run_cli("train", "pump", table_path, "--grid", "4x4")
    run_cli("learn", "pump", table_path)
    run_cli("export", "pump", export_path)
    run_cli("import", "pump", export_path)
    run_cli("rollback", "pump")
    run_cli("promote", "pump")
    run_cli("recalibrate", "pump", table_path, "--version", get_served_version(cluster.writer))
    assert "pump" in run_cli("jobs").stdout
    run_cli("delete", "pump")
    assert 'model "pump" not found' in run_cli("learn", "pump", table_path, check=False).stderr
    for _ in range(5):  # The error status arrives mid-upload and races with a stream reset.
        assert 'model name "né %41"' in run_cli("train", "né %41", table_path, check=False).stderr
    cluster.writer.kill()
    [message] = run_cli("--retries", 0, "jobs", check=False).stderr.splitlines()
    assert "HAProxy has no server" in message


@pytest.mark.external_tool
@pytest.mark.parametrize("cluster", ["haproxy"], indirect=True)
def test_python_client_receives_upload_error_through_haproxy(cluster, monkeypatch):
    install_package()
    import somd

    for name, value in cluster.env.items():
        monkeypatch.setenv(name, value)
    table = make_sensor_rows(600_000)
    with somd.Client() as client:
        for _ in range(5):
            with pytest.raises(somd.InvalidArgumentError, match='model name "né %41"'):
                client.train("né %41", table)


def test_health_watch_above_max_streams_does_not_block_balancing_client(start_server):
    server = start_server("--max-streams", 1)
    watch = server.channel.unary_stream("/grpc.health.v1.Health/Watch")
    open_watch = watch(b"")
    next(open_watch)
    with assert_rpc_error("UNIMPLEMENTED", "--max-streams"):
        next(watch(b""))
    assert "NAME" in run_binary("som", "--server", f"dns:///{server.address}", "list").stdout
    open_watch.cancel()


def test_replica_keeps_serving_without_writer_and_data_directory(server, start_server, tmp_path):
    train_model(server.stub, "pump", make_sensor_rows(100))
    replica = start_server("--read-only", data_dir=server.data_dir)
    with assert_rpc_error("UNAVAILABLE", "has not been synced to this replica"):
        score_rows(replica, "pump", make_sensor_rows(1), version=2)
    train_model(server.stub, "pump", make_sensor_rows(100, seed=1))
    wait_until(lambda: "serving pump, version 2" in replica.log)
    expected = score_rows(server, "pump", make_sensor_rows(5))
    server.stop()
    server.data_dir.rename(tmp_path / "unmounted")
    wait_until(lambda: "is the volume mounted?" in replica.log)
    assert score_rows(replica, "pump", make_sensor_rows(5)) == expected
    assert not server.data_dir.exists()


@pytest.mark.parametrize(
    ("servers", "flags", "expected_substring"),
    [
        ("127.0.0.1:1,localhost:1", [], "dns:///NAME:PORT"),
        ("127.0.0.1:1,127.0.0.1", [], "with a port"),
        ("127.0.0.1:1,127.0.0.1:65536", [], "with a port"),
        ("[::1]:1,127.0.0.1:1", [], "not an IPv6 address"),
        ("127.0.0.1:1,", [], '"" in the server list'),
        ("127.0.0.1:1,127.0.0.1:2", ["--tls"], "requires tls_server_name"),
    ],
)
def test_invalid_server_list_is_rejected(servers, flags, expected_substring):
    result = run_binary("som", "--server", servers, *flags, "list", check=False)
    assert expected_substring in result.stderr


def test_dns_target_excludes_unhealthy_addresses(start_server):
    server = start_server("--shutdown-delay", 60)
    target = f"dns:///{server.address}"
    run_binary("som", "--server", target, "list")
    server.process.terminate()
    wait_until(lambda: server.check_health() == "NOT_SERVING")
    server.run_cli("list")
    result = run_binary("som", "--server", target, "--retries", 0, "list", check=False)
    assert "unavailable" in result.stderr
    server.kill()

"""Tests bearer tokens, TLS, read-only mode and the exclusion of sensitive data from the log."""

import json
import re
import shutil
from queue import SimpleQueue

import grpc
import numpy as np
import pytest
from grpc import StatusCode

from harness import (
    ROOT,
    make_rows,
    make_self_signed_certificate,
    pb,
    run_binary,
    train_model,
    wait_until,
)

READ_TOKEN, WRITE_TOKEN = "reader-0123456789abcdef", "writer-0123456789abcdef"
WRITE_METHODS = {
    *("Train", "TrainStream", "CancelJob", "DeleteModel", "Promote", "RollBack"),
    *("ImportModel", "Learn", "Recalibrate"),
}
INVALID_TOKENS = (None, "wrong-0123456789abcdef", READ_TOKEN[:-1])
# Parsed as text because the descriptors would conflict with tritonclient's identically named ones.
INFERENCE_METHODS = re.findall(
    r"rpc (\w+)\(", (ROOT / "proto/inference/inference.proto").read_text()
)
PUBLIC_METHODS = {"ServerLive", "ServerReady"}
PUBLIC_ROUTES = {"/v2/health/live", "/v2/health/ready", "/", "/dashboard/FILE"}
METHOD_PATHS = [
    *(f"/{pb.SERVICE.full_name}/{method.name}" for method in pb.SERVICE.methods),
    *(f"/inference.GRPCInferenceService/{name}" for name in INFERENCE_METHODS),
    "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
]
LIST_MODELS_PATH = "/som.v1.SomService/ListModels"
TABLE = np.random.default_rng(0).normal(size=(50, 2))


def make_auth_metadata(token):
    return [("authorization", f"Bearer {token}")] if token else []


def get_status_code(channel, method, token=None):
    """Calls `method` with one empty request and returns the gRPC status code."""
    call = channel.stream_stream(method)(
        iter([b""]), metadata=make_auth_metadata(token), timeout=30
    )
    try:
        list(call)
    except grpc.RpcError as error:
        return error.code()
    return call.code()


def get_startup_error(tmp_path, *flags, **options):
    """Returns stderr of a failed somd startup. --data-dir is a file, so somd never listens."""
    (tmp_path / "file").touch()
    result = run_binary(
        "somd", "--data-dir", tmp_path / "file", *flags, check=False, timeout=30, **options
    )
    assert result.returncode != 0
    return result.stderr


@pytest.fixture
def token_file(tmp_path):
    path = tmp_path / "tokens"
    path.write_text(f"read {READ_TOKEN}\nwrite {WRITE_TOKEN}\n")
    return path


def test_every_grpc_method_enforces_token_role(start_server, token_file):
    server = start_server("--token-file", token_file, "--log-level", "debug")
    authorized_codes = {StatusCode.OK, StatusCode.INVALID_ARGUMENT, StatusCode.NOT_FOUND}
    assert {*PUBLIC_METHODS, "ModelInfer"} < set(INFERENCE_METHODS)
    for method in METHOD_PATHS:
        name = method.rpartition("/")[2]
        invalid_token_code = StatusCode.OK if name in PUBLIC_METHODS else StatusCode.UNAUTHENTICATED
        for token in INVALID_TOKENS:
            assert get_status_code(server.channel, method, token) == invalid_token_code, method
        read_token_codes = (
            {StatusCode.PERMISSION_DENIED} if name in WRITE_METHODS else authorized_codes
        )
        assert get_status_code(server.channel, method, READ_TOKEN) in read_token_codes, method
        assert get_status_code(server.channel, method, WRITE_TOKEN) in authorized_codes, method
    assert server.check_health() == "SERVING"
    assert "0123456789" not in server.log


def test_http_routes_require_token_and_expose_no_write_method(start_server, token_file):
    server = start_server(
        "--token-file", token_file, "--log-level", "debug", "--http", "127.0.0.1:0"
    )
    request = pb.TrainRequest(model="m", rows=make_rows(TABLE))
    list(server.stub.Train(request, metadata=make_auth_metadata(WRITE_TOKEN)))

    def get_http_statuses(http_method, pattern, *tokens):
        path = pattern.replace("NAME", "m").replace("FILE", "main.js")
        body = {} if http_method == "POST" else None
        return {
            server.send_http_request(
                http_method, path, body, headers=dict(make_auth_metadata(token))
            ).status
            for token in tokens
        }

    # Parse the server's route table so that new routes are covered automatically.
    routes_source = (ROOT / "server/http/routes.cc").read_text()
    routes = re.findall(r'\{"(GET|POST)", "(/[^"]*)"', routes_source)
    assert {*PUBLIC_ROUTES, "/metrics", "/v2/models/NAME/infer"} < {path for _, path in routes}
    routes += [
        (http_method, path.replace("NAME", "NAME/versions/1")) for http_method, path in routes
    ]
    routes += [("HEAD", path) for http_method, path in routes if http_method == "GET"]
    for http_method, path in set(routes):
        expected_status = 200 if path in PUBLIC_ROUTES else 401
        assert get_http_statuses(http_method, path, *INVALID_TOKENS) == {expected_status}, path
        assert get_http_statuses(http_method, path, READ_TOKEN, WRITE_TOKEN) in ({200}, {400}), path
    for method in pb.SERVICE.methods:
        path = f"/v1/rpc/{method.name}"
        has_route = f'"{method.name}"' in routes_source.partition("for (const")[2]
        assert get_http_statuses("POST", path, *INVALID_TOKENS) == {401 if has_route else 404}, path
        assert get_http_statuses("POST", path, READ_TOKEN, WRITE_TOKEN) <= {200, 400, 404}, path
        assert not (has_route and method.name in WRITE_METHODS)
    assert "0123456789" not in server.log


def test_token_file_reloads_without_restart(start_server, token_file):
    server = start_server("--token-file", token_file)
    request = pb.TrainRequest(model="m", rows=make_rows(TABLE))
    list(server.stub.Train(request, metadata=make_auth_metadata(WRITE_TOKEN)))
    requests = SimpleQueue()
    stream = server.stub.ScoreStream(
        iter(requests.get, None), metadata=make_auth_metadata(READ_TOKEN)
    )
    requests.put(pb.ScoreRequest(model="m", rows=make_rows(TABLE[0])))
    assert len(next(stream).scores) == 1

    token_file.write_text("read rotated-0123456789\n")
    wait_until(
        lambda: (
            get_status_code(server.channel, LIST_MODELS_PATH, "rotated-0123456789") == StatusCode.OK
        )
    )
    assert (
        get_status_code(server.channel, LIST_MODELS_PATH, WRITE_TOKEN) == StatusCode.UNAUTHENTICATED
    )
    requests.put(pb.ScoreRequest(rows=make_rows(TABLE[0])))
    requests.put(None)
    with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
        next(stream)


def test_invalid_token_file_keeps_previous_tokens(start_server, token_file):
    server = start_server("--token-file", token_file)
    with token_file.open("a") as file:
        file.write("typo secret-0123456789\n")
    wait_until(lambda: "line 3" in server.log)
    assert get_status_code(server.channel, LIST_MODELS_PATH, READ_TOKEN) == StatusCode.OK
    assert get_status_code(server.channel, LIST_MODELS_PATH) == StatusCode.UNAUTHENTICATED
    assert "secret" not in server.log


def test_startup_rejects_unauthenticated_non_loopback_address(tmp_path):
    override_flag = "--allow-unauthenticated"
    assert override_flag in get_startup_error(tmp_path, "--listen", "0.0.0.0:0")
    assert override_flag in get_startup_error(
        tmp_path, env={"SOMD_LISTEN": "0.0.0.0:0", "SOMD_ALLOW_UNAUTHENTICATED": "false"}
    )
    assert override_flag not in get_startup_error(tmp_path, "--listen", "0.0.0.0:0", override_flag)


def test_read_only_server_scores_rows_and_rejects_writes(server, start_server):
    train_model(server.stub, "m", TABLE)
    replica = start_server(data_dir=server.data_dir, env={"SOMD_READ_ONLY": "1"})
    request = pb.ScoreRequest(model="m", rows=make_rows(TABLE))
    assert replica.stub.Score(request) == server.stub.Score(request)
    for name in WRITE_METHODS:
        method = f"/som.v1.SomService/{name}"
        assert get_status_code(replica.channel, method) == StatusCode.FAILED_PRECONDITION, name


def test_json_log_is_valid_json_and_omits_row_values(start_server, tmp_path):
    server = start_server(
        *("--log-format", "json", "--log-level", "debug"), data_dir=tmp_path / 'a"\\\nb'
    )
    train_model(server.stub, "m", np.vstack([TABLE, [7.654321e300, 0]]))
    with pytest.raises(grpc.RpcError, match="INVALID_ARGUMENT"):
        train_model(server.stub, "n", [[7.654321e300, np.inf]])
    server.stop()
    messages = [json.loads(line)["message"] for line in server.log.splitlines()]
    assert any('a"\\' in message for message in messages)
    assert any("stored version 1" in message for message in messages)
    assert not any("7.65" in message for message in messages)


def make_tls_credentials(certificate, client_files=()):
    key_and_certificate = [path.read_bytes() for path in reversed(client_files)]
    return grpc.ssl_channel_credentials(certificate.read_bytes(), *key_and_certificate)


def can_connect(server, credentials=None):
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    with (
        grpc.secure_channel(server.address, credentials, options)
        if credentials
        else grpc.insecure_channel(server.address, options)
    ) as channel:
        return get_status_code(channel, LIST_MODELS_PATH) == StatusCode.OK


def test_tls_certificate_reloads_without_restart(start_server, tmp_path):
    old_files = make_self_signed_certificate(tmp_path, "old")
    new_files = make_self_signed_certificate(tmp_path, "new")
    old_credentials = make_tls_credentials(old_files[0])
    new_credentials = make_tls_credentials(new_files[0])
    server = start_server(
        "--tls-cert", old_files[0], "--tls-key", old_files[1], credentials=old_credentials
    )
    assert can_connect(server, old_credentials)
    assert not can_connect(server, new_credentials)
    assert not can_connect(server)

    for source, target in zip(new_files, old_files, strict=True):
        shutil.copy(source, target)
    wait_until(lambda: can_connect(server, new_credentials))
    assert not can_connect(server, old_credentials)
    assert server.check_health() == "SERVING"


def test_mutual_tls_accepts_only_trusted_clients(start_server, tmp_path):
    certificate, key = make_self_signed_certificate(tmp_path, "server")
    trusted_client = make_self_signed_certificate(tmp_path, "trusted")
    server = start_server(
        *("--tls-cert", certificate, "--tls-key", key, "--tls-client-ca", trusted_client[0]),
        credentials=make_tls_credentials(certificate, trusted_client),
    )
    assert can_connect(server, make_tls_credentials(certificate, trusted_client))
    assert not can_connect(server, make_tls_credentials(certificate))
    untrusted_client = make_self_signed_certificate(tmp_path, "untrusted")
    assert not can_connect(server, make_tls_credentials(certificate, untrusted_client))


def test_startup_rejects_invalid_tls_and_token_files(tmp_path):
    certificate, key = make_self_signed_certificate(tmp_path, "a")
    other_files = make_self_signed_certificate(tmp_path, "b")
    assert "--tls-key" in get_startup_error(tmp_path, "--tls-cert", certificate)
    assert "--tls-cert" in get_startup_error(tmp_path, "--tls-client-ca", certificate)
    assert "--tls-cert" in get_startup_error(tmp_path, "--tls-cert", key, "--tls-key", key)
    assert "--tls-key" in get_startup_error(
        tmp_path, "--tls-cert", certificate, "--tls-key", other_files[1]
    )
    assert "line 1" in get_startup_error(tmp_path, "--token-file", key)
    assert "missing" in get_startup_error(
        tmp_path, env={"SOMD_TOKEN_FILE": str(tmp_path / "missing")}
    )

"""Tests TLS on the HTTP port. test_auth.py covers gRPC TLS and the tokens of both ports."""

import shutil
import ssl
from http.client import HTTPException

from harness import make_self_signed_certificate, wait_until
from test_auth import get_startup_error, make_tls_credentials

HTTP_FLAGS = ("--http", "127.0.0.1:0")


def test_startup_rejects_unauthenticated_non_loopback_http_address(tmp_path):
    stderr = get_startup_error(tmp_path, "--listen", "127.0.0.1:0", "--http", "0.0.0.0:0")
    assert "--allow-unauthenticated" in stderr


def can_connect(server, ca_pem=None, client_files=()):
    ssl_context = ca_pem and ssl.create_default_context(cadata=ca_pem)
    if client_files:
        ssl_context.load_cert_chain(*client_files)
    try:
        return server.send_http_request("GET", "/v1/models", ssl_context=ssl_context).status == 200
    except (OSError, HTTPException):
        return False


def test_https_certificate_reloads_without_restart(start_server, tmp_path):
    old_files = make_self_signed_certificate(tmp_path, "old")
    new_files = make_self_signed_certificate(tmp_path, "new")
    old_pem, new_pem = old_files[0].read_text(), new_files[0].read_text()
    flags = ("--tls-cert", old_files[0], "--tls-key", old_files[1])
    server = start_server(*HTTP_FLAGS, *flags, credentials=make_tls_credentials(old_files[0]))
    assert server.url.startswith("https://")
    assert [can_connect(server, pem) for pem in (old_pem, new_pem, None)] == [True, False, False]

    for source, target in zip(new_files, old_files, strict=True):
        shutil.copy(source, target)
    wait_until(lambda: can_connect(server, new_pem))
    assert not can_connect(server, old_pem)


def test_https_mutual_tls_accepts_only_trusted_clients(start_server, tmp_path):
    certificate, key = make_self_signed_certificate(tmp_path, "server")
    trusted_client = make_self_signed_certificate(tmp_path, "trusted")
    flags = ("--tls-cert", certificate, "--tls-key", key, "--tls-client-ca", trusted_client[0])
    server = start_server(
        *HTTP_FLAGS, *flags, credentials=make_tls_credentials(certificate, trusted_client)
    )
    clients = (trusted_client, (), make_self_signed_certificate(tmp_path, "untrusted"))
    connected = [
        can_connect(server, certificate.read_text(), client_files) for client_files in clients
    ]
    assert connected == [True, False, False]

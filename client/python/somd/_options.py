"""Connection options, TLS credentials and bearer tokens."""

import os
import re
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias, TypedDict

import grpc

from somd._errors import InvalidArgumentError

FilePath: TypeAlias = str | os.PathLike[str]

_MAX_FILE_BYTES = 1 << 20
_ENVIRONMENT_VARIABLES = {
    "server": "SOM_SERVER",
    "token": "SOM_TOKEN",
    "token_file": "SOM_TOKEN_FILE",
    "tls_ca_file": "SOM_TLS_CA",
    "tls_cert_file": "SOM_TLS_CERT",
    "tls_key_file": "SOM_TLS_KEY",
    "tls_server_name": "SOM_TLS_SERVER_NAME",
}


class ClientOptions(TypedDict, total=False):
    """The keyword arguments of `Client`. None falls back to the environment variable."""

    retries: int
    """The maximum number of retries while the server is unavailable. Default: 4."""
    tls: bool
    """Enables TLS. Implied by any `tls_*` option."""
    tls_ca_file: FilePath | None
    """PEM certificates to trust. Default: gRPC's root certificates."""
    tls_cert_file: FilePath | None
    """This client's PEM certificate, for mutual TLS."""
    tls_key_file: FilePath | None
    """The private key for `tls_cert_file`."""
    tls_server_name: str | None
    """The name in the server's certificate. Default: the address's host."""
    token: str | None
    """A bearer token."""
    token_file: FilePath | None
    """A file containing a bearer token. Overrides `token`, and may be replaced at any time."""
    allow_plaintext_token: bool
    """Allows sending a token to a non-loopback address without TLS."""


@dataclass(frozen=True)
class ResolvedOptions:
    """`ClientOptions` merged with environment variables and defaults."""

    server: str = "127.0.0.1:50051"
    retries: int = 4
    tls: bool = False
    tls_ca_file: FilePath = ""
    tls_cert_file: FilePath = ""
    tls_key_file: FilePath = ""
    tls_server_name: str = ""
    token: str = field(default="", repr=False)
    token_file: FilePath = ""
    allow_plaintext_token: bool = False


def resolve_options(server: str | None, options: ClientOptions) -> ResolvedOptions:
    environment_options = {
        name: value
        for name, variable in _ENVIRONMENT_VARIABLES.items()
        if (value := os.environ.get(variable))
    }
    explicit_options = {
        name: value for name, value in {"server": server, **options}.items() if value is not None
    }
    if "token" in explicit_options:
        environment_options.pop("token_file", None)
    return ResolvedOptions(**environment_options | explicit_options)  # type: ignore[arg-type]


def make_tls_credentials(options: ResolvedOptions) -> grpc.ChannelCredentials | None:
    """Returns None if `options` does not enable TLS."""
    paths = (options.tls_ca_file, options.tls_key_file, options.tls_cert_file)
    if not (options.tls or options.tls_server_name or any(paths)):
        return None
    if bool(options.tls_cert_file) != bool(options.tls_key_file):
        raise InvalidArgumentError("mutual TLS requires both tls_cert_file and tls_key_file")
    return grpc.ssl_channel_credentials(*(_read_pem(path) if path else None for path in paths))


class TokenProvider:
    """Provides the authorization metadata. Rereads `token_file` at most once per second."""

    def __init__(self, options: ResolvedOptions) -> None:
        self._file = options.token_file
        self._expiry_time = 0.0
        self._metadata = _make_bearer_metadata(options.token, "token") if options.token else ()

    def get_metadata(self) -> tuple[tuple[str, str], ...]:
        if self._file and time.monotonic() >= self._expiry_time:
            token = _read_small_file(self._file).strip().decode("latin-1")
            self._metadata = _make_bearer_metadata(token, f"the token in {self._file}")
            self._expiry_time = time.monotonic() + 1
        return self._metadata


def _make_bearer_metadata(token: str, display_name: str) -> tuple[tuple[str, str], ...]:
    if not re.fullmatch(r"[!-~]+", token):  # gRPC's error message would leak the token.
        raise InvalidArgumentError(
            f"{display_name} must be non-empty printable ASCII without spaces"
        )
    return (("authorization", f"Bearer {token}"),)


def _read_small_file(path: FilePath) -> bytes:
    with Path(path).open("rb") as file:
        data = file.read(_MAX_FILE_BYTES)
    if len(data) == _MAX_FILE_BYTES:
        raise InvalidArgumentError(
            f"{path}: a token, key or certificate file must be < {_MAX_FILE_BYTES} bytes"
        )
    return data


def _read_pem(path: FilePath) -> bytes:
    data = _read_small_file(path)
    if b"-----BEGIN " not in data:
        raise InvalidArgumentError(f"{path} is not a PEM certificate or key")
    return data

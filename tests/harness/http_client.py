"""A minimal HTTP client: one connection per request, and no extra default headers."""

import json
import ssl
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from email.message import Message
from http.client import HTTPConnection, HTTPSConnection
from typing import Any

from harness.polling import TIMEOUT_SECONDS


@dataclass(frozen=True)
class Response:
    status: int
    headers: Message
    body: bytes

    def json(self) -> Any:
        """Parses the body as strict JSON, rejecting the NaN and Infinity that `json` accepts."""

        def reject_constant(constant: str) -> None:
            raise AssertionError(f"{constant} is not valid JSON")

        return json.loads(self.body, parse_constant=reject_constant)


def send_http_request(
    address: str,
    method: str,
    path: str,
    body: Any = None,
    headers: Mapping[str, str] | None = None,
    ssl_context: ssl.SSLContext | None = None,
) -> Response:
    """A dict `body` is sent as JSON, and an iterator of bytes with chunked transfer encoding."""
    headers = dict(headers or {})
    if isinstance(body, dict):
        body = json.dumps(body)
        headers.setdefault("Content-Type", "application/json")
    connection = (
        HTTPSConnection(address, timeout=TIMEOUT_SECONDS, context=ssl_context)
        if ssl_context
        else HTTPConnection(address, timeout=TIMEOUT_SECONDS)
    )
    with closing(connection):
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return Response(response.status, response.headers, response.read())

"""A gRPC channel to somd: unary and streaming RPCs, without retries."""

import json
import threading
from collections.abc import Generator, Iterable, Iterator
from queue import Empty, SimpleQueue
from typing import Any, Self

import grpc

from somd._address import Address, parse_address
from somd._errors import ERROR_CLASS_BY_STATUS, InvalidArgumentError, SomError
from somd._options import (
    ClientOptions,
    ResolvedOptions,
    TokenProvider,
    make_tls_credentials,
    resolve_options,
)
from somd._proto import SERVICE, Message, get_message_class

_CHANNEL_ARGUMENTS = {
    "grpc.max_receive_message_length": -1,
    "grpc.enable_retries": 0,  # Only the caller knows which RPCs are idempotent.
    # gRPC's default reconnect backoff grows to two minutes.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
}
_LOAD_BALANCING_ARGUMENTS = {
    "grpc.service_config": json.dumps(
        {"loadBalancingConfig": [{"round_robin": {}}], "healthCheckConfig": {"serviceName": ""}}
    ),
    "grpc.dns_min_time_between_resolutions_ms": 1000,
    # Keepalive pings detect a host that went down without closing its connection.
    "grpc.keepalive_time_ms": 10_000,
    "grpc.keepalive_timeout_ms": 5000,
    "grpc.http2.max_pings_without_data": 0,
}
_REQUEST_WRITTEN, _STREAM_ENDED = object(), object()


def _get_channel_arguments(address: Address, options: ResolvedOptions) -> list[tuple[str, object]]:
    arguments: dict[str, object] = {
        **_CHANNEL_ARGUMENTS,
        **(_LOAD_BALANCING_ARGUMENTS if address.is_balanced else {}),
    }
    if address.is_loopback:
        arguments["grpc.enable_http_proxy"] = 0
    if options.tls_server_name:
        arguments["grpc.ssl_target_name_override"] = options.tls_server_name
    return list(arguments.items())


class Channel:
    """Thread-safe. Opens lazily, so the process may fork before the first RPC."""

    def __init__(self, server: str | None, explicit_options: ClientOptions) -> None:
        self._server, self._explicit_options = server, explicit_options
        self.options = options = resolve_options(server, explicit_options)
        self._address = parse_address(options.server)
        self._credentials = make_tls_credentials(options)
        self._token_provider = TokenProvider(options)
        self._lock = threading.RLock()  # Reentrant: a finalizer may start an RPC during another.
        self._grpc_channel: grpc.Channel | None = None
        self._callables: dict[str, Any] = {}
        is_remote_plaintext = not (self._credentials or self._address.is_loopback)
        has_token = bool(self._token_provider.get_metadata())
        if has_token and is_remote_plaintext and not options.allow_plaintext_token:
            raise InvalidArgumentError(
                f"the token would be sent to {options.server} unencrypted; "
                "use TLS, or set allow_plaintext_token"
            )
        if self._credentials and self._address.is_list and not options.tls_server_name:
            raise InvalidArgumentError("TLS with a list of addresses requires tls_server_name")

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the constructor arguments, never a secret. Unpickling rereads the environment."""
        if self._explicit_options.get("token"):
            raise TypeError(
                "cannot pickle a client created with token=; use token_file or SOM_TOKEN"
            )
        return Channel, (self._server, self._explicit_options)

    def close(self) -> None:
        """Cancels in-flight RPCs. A later RPC reopens the channel."""
        with self._lock:
            grpc_channel, self._grpc_channel, self._callables = self._grpc_channel, None, {}
        if grpc_channel:
            grpc_channel.close()

    def connect(self, timeout: float) -> bool:
        """Waits up to `timeout` seconds for a connection. Returns whether it is connected."""
        health_check = self._get_grpc_channel().unary_unary("/grpc.health.v1.Health/Check")
        try:
            health_check(b"", timeout=timeout, wait_for_ready=True)
        except grpc.RpcError as error:
            return error.code().name not in ("UNAVAILABLE", "DEADLINE_EXCEEDED")
        return True

    def call_unary(self, method: str, request: Message, timeout: float) -> Message:
        call = self._get_callable(method, "unary_unary")
        try:
            return call(request, timeout=timeout, metadata=self._token_provider.get_metadata())
        except grpc.RpcError as error:
            raise self._make_error(*_recover_status_after_proxy_reset(error)) from None

    def call_stream(
        self, method: str, requests: Iterable[Message], timeout: float
    ) -> Generator[Message, None, None]:
        """Sends `requests` and yields the responses. `timeout` applies to each message.

        If `requests` raises, the RPC is cancelled, so the server never sees a completed upload.
        """
        request_queue: SimpleQueue[Message] = SimpleQueue()
        events: SimpleQueue[Any] = SimpleQueue()
        start_call = self._get_callable(method, "stream_stream")
        call = start_call(
            _generate_requests(request_queue, events), metadata=self._token_provider.get_metadata()
        )
        try:
            threading.Thread(target=_read_responses, args=(call, events), daemon=True).start()
            for request in requests:
                request_queue.put(request)
                while (event := self._wait_for_event(events, timeout)) is not _REQUEST_WRITTEN:
                    if event is _STREAM_ENDED:
                        return
                    yield event
            request_queue.put(None)
            while (event := self._wait_for_event(events, timeout)) is not _STREAM_ENDED:
                yield event
        finally:
            call.cancel()
            request_queue.put(None)

    def _wait_for_event(self, events: SimpleQueue[Any], timeout: float) -> Any:
        try:
            event = events.get(timeout=timeout)
        except Empty:
            raise self._make_error(
                "DEADLINE_EXCEEDED", f"no progress within timeout={timeout:g} s"
            ) from None
        if isinstance(event, grpc.RpcError):
            raise self._make_error(*_recover_status_after_proxy_reset(event))
        return event

    def _get_grpc_channel(self) -> grpc.Channel:
        with self._lock:
            if self._grpc_channel is None:
                target = self._address.target
                arguments = _get_channel_arguments(self._address, self.options)
                self._grpc_channel = (
                    grpc.secure_channel(target, self._credentials, arguments)
                    if self._credentials
                    else grpc.insecure_channel(target, arguments)
                )
            return self._grpc_channel

    def _get_callable(self, name: str, rpc_type: str) -> Any:
        with self._lock:
            if name not in self._callables:
                method = SERVICE.methods_by_name[name]
                self._callables[name] = getattr(self._get_grpc_channel(), rpc_type)(
                    f"/{SERVICE.full_name}/{name}",
                    get_message_class(method.input_type).SerializeToString,
                    get_message_class(method.output_type).FromString,
                )
            return self._callables[name]

    def _make_error(self, status: str, details: str) -> SomError:
        """Prefixes the server address to gRPC's transport errors, which do not include it."""
        prefix_by_status = {
            "UNAVAILABLE": f"somd at {self.options.server} is unavailable: ",
            "DEADLINE_EXCEEDED": f"somd at {self.options.server} timed out: ",
        }
        if status not in ERROR_CLASS_BY_STATUS:
            return SomError(f"{status}: {details}")
        return ERROR_CLASS_BY_STATUS[status](f"{prefix_by_status.get(status, '')}{details}")


def _recover_status_after_proxy_reset(error: grpc.RpcError) -> tuple[str, str]:
    """Returns the status code name and message of `error`.

    A proxy that loses its backend mid-response resets the stream without a status, and gRPC
    synthesizes one. HAProxy also resets a rejected upload, leaving its status only in the headers.
    """
    status, details = error.code().name, error.details()
    may_be_synthesized = status in ("CANCELLED", "INTERNAL", "UNKNOWN")
    if not (may_be_synthesized and details.startswith(("Received RST_STREAM", "Stream removed"))):
        return status, details
    headers = dict(error.initial_metadata() or ())
    for code in grpc.StatusCode:
        if headers.get("somd-status") == str(code.value[0]):
            return code.name, headers["somd-message-bin"].decode()
    return "UNAVAILABLE", f"the stream was reset in transit ({details})"


# gRPC has no per-message timeout, so these two functions block on background threads.


def _generate_requests(
    request_queue: SimpleQueue[Message], events: SimpleQueue[Any]
) -> Iterator[Message]:
    while (request := request_queue.get()) is not None:
        yield request
        events.put(_REQUEST_WRITTEN)


def _read_responses(call: Iterator[Message], events: SimpleQueue[Any]) -> None:
    try:
        for response in call:
            events.put(response)
        events.put(_STREAM_ENDED)
    except grpc.RpcError as error:
        events.put(error)

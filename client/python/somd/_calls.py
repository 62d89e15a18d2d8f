"""Retry policy: idempotent RPCs are retried with backoff, and all others are sent once."""

import math
import random
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

from somd._channel import Channel
from somd._errors import SomError, UnavailableError
from somd._proto import Message

_Result = TypeVar("_Result")
_INITIAL_DELAY_SECONDS = 0.1
_MAX_DELAY_SECONDS = 2.0
_JITTER_RNG = random.SystemRandom()  # Does not advance the global seeded generator.


class Backoff:
    """Exponential backoff with jitter between the attempts of one RPC."""

    def __init__(self, channel: Channel, deadline: float = math.inf) -> None:
        self._channel = channel
        self._deadline = deadline
        self._retry_count = 0

    def wait_for_retry(self) -> bool:
        """Sleeps until the next attempt. Returns False if the retries or the deadline ran out."""
        if (delay := self._compute_next_delay()) is None:
            return False
        retry_time = time.monotonic() + delay
        self._channel.connect(delay)
        time.sleep(max(retry_time - time.monotonic(), 0))
        return True

    def wait_for_connection(self) -> None:
        while (delay := self._compute_next_delay()) is not None:
            if self._channel.connect(delay):
                return

    def _compute_next_delay(self) -> float | None:
        if self._retry_count >= self._channel.options.retries:
            return None
        exponential_delay = math.ldexp(_INITIAL_DELAY_SECONDS, min(self._retry_count, 32))
        # Jitter prevents clients from reconnecting simultaneously after a server restart.
        delay = min(exponential_delay, _MAX_DELAY_SECONDS) * _JITTER_RNG.uniform(0.8, 1.2)
        self._retry_count += 1
        return delay if time.monotonic() + delay < self._deadline else None


@dataclass(frozen=True)
class Calls:
    """Calls RPCs on `channel`.

    `timeout` covers a unary RPC including its retries, or each message of a stream.
    """

    channel: Channel
    timeout: float

    def call_unary(self, method: str, request: Message) -> Message:
        deadline = time.monotonic() + self.timeout
        return self._call_with_retries(
            lambda: self.channel.call_unary(method, request, deadline - time.monotonic()), deadline
        )

    def call_unary_once(self, method: str, request: Message) -> Message:
        """For non-idempotent RPCs: waits for a connection, then makes a single attempt."""
        deadline = time.monotonic() + self.timeout
        Backoff(self.channel, deadline).wait_for_connection()
        return self.channel.call_unary(method, request, deadline - time.monotonic())

    def call_server_stream(self, method: str, request: Message) -> list[Message]:
        return self._call_with_retries(
            lambda: list(self.channel.call_stream(method, [request], self.timeout))
        )

    def call_client_stream(
        self, method: str, make_requests: Callable[[], Iterable[Message]]
    ) -> Message:
        """Returns the first response. Calls `make_requests` once per attempt."""
        return self._call_with_retries(
            lambda: _get_first_response(
                self.channel.call_stream(method, make_requests(), self.timeout)
            )
        )

    def call_client_stream_once(self, method: str, requests: Iterable[Message]) -> Message:
        return _get_first_response(self.call_stream_once(method, requests))

    def call_stream_once(
        self, method: str, requests: Iterable[Message]
    ) -> Generator[Message, None, None]:
        Backoff(self.channel, time.monotonic() + self.timeout).wait_for_connection()
        return self.channel.call_stream(method, requests, self.timeout)

    def _call_with_retries(
        self, make_attempt: Callable[[], _Result], deadline: float = math.inf
    ) -> _Result:
        backoff = Backoff(self.channel, deadline)
        while True:
            try:
                return make_attempt()
            except UnavailableError:
                if not backoff.wait_for_retry():
                    raise


def _get_first_response(responses: Generator[Message, None, None]) -> Message:
    with closing(responses):
        for response in responses:
            return response
    raise SomError("the server closed the stream without a response")

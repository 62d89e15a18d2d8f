"""Polls for state changes in another process."""

import time
from collections.abc import Callable

TIMEOUT_SECONDS = 60


def wait_until[T](
    condition: Callable[[], T | None], poll_interval: float = 0.01, timeout: float = TIMEOUT_SECONDS
) -> T:
    """Returns the first truthy result of `condition`. Both durations are in seconds."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"condition was not met within {timeout} s")
        time.sleep(poll_interval)
    return result

"""User-facing output during an RPC: the progress bar and server warnings."""

import math
import sys
import time
import warnings
from collections.abc import Iterable
from types import FrameType
from typing import Self

from somd._errors import SomWarning

_BAR_LENGTH = 30
_REDRAW_INTERVAL_SECONDS = 0.1


def emit_warnings(messages: Iterable[str]) -> None:
    """Emits each message as a SomWarning, attributed to the first caller outside this package."""
    frame: FrameType | None = sys._getframe()
    stack_level = 1
    while frame and frame.f_globals.get("__package__") == "somd":
        frame, stack_level = frame.f_back, stack_level + 1
    for message in messages:
        warnings.warn(message, SomWarning, stacklevel=stack_level)


class ProgressBar:
    """A one-line bar on stderr. If `enabled` is None, it appears only in a terminal or notebook."""

    def __init__(self, enabled: bool | None) -> None:
        is_interactive = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self._enabled = is_interactive if enabled is None else enabled
        self._line = ""
        self._last_draw_time = -math.inf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._line:
            self._draw_line(end="\n")

    def update(self, title: str, fraction: float, text: str) -> None:
        bar = "#" * min(int(fraction * _BAR_LENGTH), _BAR_LENGTH)
        self._line = f"{title} [{bar:<{_BAR_LENGTH}}] {text}".ljust(len(self._line))
        if time.monotonic() >= self._last_draw_time + _REDRAW_INTERVAL_SECONDS:
            self._draw_line(end="")

    def _draw_line(self, end: str) -> None:
        self._last_draw_time = time.monotonic()
        if self._enabled:
            print(f"\r{self._line}", end=end, file=sys.stderr, flush=True)

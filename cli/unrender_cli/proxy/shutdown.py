"""Ends the proxy on Ctrl-C or SIGTERM, even if no program reads its output."""

import io
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_TICK_SECONDS = 0.25
_MOST_BLOCKED_TICKS = 8
_HAS_TIMER = hasattr(signal, "setitimer")  # Windows has none.


class _Output(io.FileIO):
    """A standard stream that can be abandoned in the middle of a blocked write."""

    is_abandoned = False
    _blocked_ticks: int | None = None  # None between writes.

    def write(self, data: Any) -> int:
        self._blocked_ticks = 0  # A signal makes a write return if it has written anything, so progress resets this.
        try:
            return super().write(data)
        finally:
            self._blocked_ticks = None

    def tick(self) -> None:
        if self._blocked_ticks is None:
            return
        self._blocked_ticks += 1
        if self._blocked_ticks > _MOST_BLOCKED_TICKS:
            self.is_abandoned = True
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self.fileno())  # Python repeats the interrupted write, which now succeeds.


class Shutdown:
    """Calls `stop` on the first signal. From then on, an output that takes no byte for 2 s is abandoned."""

    def __init__(self, stop: Callable[[], None]) -> None:
        self._stop = stop
        self.status = 0
        self._stdout = _Output(sys.stdout.fileno(), "w", closefd=False)
        self._stderr = _Output(sys.stderr.fileno(), "w", closefd=False)

    @property
    def has_abandoned_stdout(self) -> bool:
        return self._stdout.is_abandoned

    def __enter__(self) -> Self:
        sys.stdout, sys.stderr = _text_stream(self._stdout, sys.stdout), _text_stream(self._stderr, sys.stderr)
        for number in _SIGNALS:
            signal.signal(number, self._begin)
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            sys.stdout.flush()
        if _HAS_TIMER:
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _begin(self, number: int, _: object) -> None:
        for each in _SIGNALS:
            signal.signal(each, signal.SIG_DFL)  # A second signal ends the process at once.
        self.status = 128 + number
        self._stop()
        if _HAS_TIMER:
            signal.signal(signal.SIGALRM, self._tick)
            signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS, _TICK_SECONDS)

    def _tick(self, *_: object) -> None:
        self._stdout.tick()
        self._stderr.tick()


def _text_stream(output: _Output, original: Any) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BufferedWriter(output), original.encoding, original.errors, line_buffering=True)

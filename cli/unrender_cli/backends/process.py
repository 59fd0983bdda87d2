"""A child process that reads and writes lines. Each wait for a line has a time limit."""

import os
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import IO


class Ended(Exception):
    """The process ended without an answer. The text holds its status and the end of its standard error."""


class Process:
    """Threads serve the three pipes, so that a child that neither reads nor writes blocks nothing."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str] | None = None) -> None:
        pipe = subprocess.PIPE
        environment = environment or {**os.environ, "PYTHONUNBUFFERED": "1"}
        self._child = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment, start_new_session=True
        )
        self._requests: SimpleQueue[bytes] = SimpleQueue()
        self._replies: SimpleQueue[bytes] = SimpleQueue()
        self._stderr_tail: deque[bytes] = deque(maxlen=2)
        _start(self._write, self._child.stdin)
        _start(_read, self._child.stdout, self._replies.put)
        self._stderr_reader = _start(_read, self._child.stderr, self._stderr_tail.append)

    def send(self, line: bytes) -> None:
        self._requests.put(line + b"\n")

    def end_input(self) -> None:
        self._requests.put(b"")

    def receive(self, seconds: float) -> bytes:
        """Return the next line that is not blank. Raises TimeoutError or Ended."""
        try:
            line = self._replies.get(timeout=seconds)
        except Empty:
            raise TimeoutError from None
        if line:
            return line
        self._stderr_reader.join(1)
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(1)
        ending = f"the process ended with status {self._child.returncode} and no answer"
        stderr = b"".join(self._stderr_tail).decode(errors="replace").strip()
        raise Ended(f"{ending}: {stderr}" if stderr else ending)

    def stop(self) -> None:
        """End the process and whatever it started."""
        self.end_input()
        if hasattr(os, "killpg"):
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, signal.SIGKILL)
        self._child.kill()
        self._child.wait()

    def _write(self, pipe: IO[bytes]) -> None:
        with suppress(OSError), pipe:
            while line := self._requests.get():
                pipe.write(line)
                pipe.flush()


def _read(pipe: IO[bytes], take: Callable[[bytes], None]) -> None:
    with pipe:
        for line in pipe:
            if line.strip():
                take(line)
    take(b"")


def _start(work: Callable[..., None], *args: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=args, daemon=True)
    thread.start()
    return thread

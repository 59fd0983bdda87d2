"""Temporary folders for builds. A running build locks its folder, so a folder with no lock can be removed."""

import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

UNFINISHED = ".unfinished-"  # Part of the name of each such folder.


@contextmanager
def build_folder(cache: Path, name: str) -> Iterator[Path]:
    """Make a folder for one build, and remove it afterwards. Also remove the folders of builds that were killed."""
    cache.mkdir(parents=True, exist_ok=True)
    with _exit_on_signals(), ExitStack() as stack:
        with locked(cache, wait=True):  # So that no other build sees the new folder before it is locked.
            for leftover in cache.glob(f"*{UNFINISHED}*"):
                with locked(leftover) as is_unused:
                    if is_unused:
                        shutil.rmtree(leftover, ignore_errors=True)
            folder = Path(tempfile.mkdtemp(prefix=name + UNFINISHED, dir=cache))
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            stack.enter_context(locked(folder))
        yield folder


@contextmanager
def locked(folder: Path, *, wait: bool = False) -> Iterator[bool]:
    """Try to lock a folder, and yield whether that worked. The system releases the lock however the process ends."""
    with ExitStack() as stack:
        is_locked = False
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                is_locked = True
        yield is_locked


@contextmanager
def _exit_on_signals() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into SystemExit, so that clean-up code runs. An ignored signal (nohup) stays ignored."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    known = (getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if is_main_thread and hasattr(signal, name))
    numbers = [number for number in known if signal.getsignal(number) == signal.SIG_DFL]

    def leave(number: int, _: object) -> None:
        for each in numbers:
            signal.signal(each, signal.SIG_IGN)  # A closing terminal may send SIGHUP twice.
        sys.exit(128 + number)

    for number in numbers:
        signal.signal(number, leave)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)

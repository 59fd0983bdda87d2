"""Runs an installer so that it cannot outlive unrender.

This file is also the script that supervises the installer. Its standard input is a pipe from unrender. The pipe closes
however unrender ends, even by SIGKILL, and the script then kills the installer. It imports only the standard library.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path


def run_installer(
    command: Sequence[str],
    *,
    input_line: str = "",
    cwd: str | None = None,
    temporary_folder: Path | None = None,
    needs_terminal: bool = False,
) -> subprocess.CompletedProcess[str]:
    """Run the command and capture its output. On any exception, the command has ended before this returns.

    A command that may ask for a password needs the terminal. It stays in our process group, so only the command itself
    can be killed, and not its children.
    """
    variables = os.environ | ({"TMPDIR": str(temporary_folder)} if temporary_folder else {})
    read_end, write_end = os.pipe()
    with open(read_end, "rb") as stdin, open(write_end, "wb", buffering=0) as pipe:
        supervisor = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, "process" if needs_terminal else "group", *command],
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            cwd=cwd,
            env=variables,
            start_new_session=not needs_terminal,
        )
        with supervisor:
            try:
                pipe.write(os.fsencode(input_line) + b"\n")
                stdout, stderr = supervisor.communicate()
            finally:
                pipe.close()
                supervisor.wait()
    return subprocess.CompletedProcess(command, supervisor.returncode, stdout, stderr)


def _supervise(scope: str, *command: str) -> int:
    kills_group = scope == "group" and hasattr(os, "killpg")
    with open(0, "rb", buffering=0, closefd=False) as pipe:
        input_line = pipe.readline()
    installer = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=kills_group)

    def kill_when_pipe_closes() -> None:
        while os.read(0, 1):
            pass
        if kills_group:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(installer.pid, signal.SIGKILL)
        installer.kill()

    threading.Thread(target=kill_when_pipe_closes, daemon=True).start()
    installer.communicate(input_line)
    return installer.returncode if installer.returncode >= 0 else 128 - installer.returncode


if __name__ == "__main__":
    sys.exit(_supervise(*sys.argv[1:]))

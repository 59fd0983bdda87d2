import contextlib
import functools
import json
import os
import pty
import signal
import subprocess
import sys
from dataclasses import dataclass

import pytest

COMMAND = [sys.executable, "-m", "unrender_cli"]


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line, parse_constant=pytest.fail) for line in self.out.split("\n") if line]

    @property
    def only(self):
        [line] = self.lines
        return line


def as_bytes(given):
    """Text and bytes as they are, and a record or a list of records as JSON Lines."""
    if isinstance(given, dict | list):
        given = "".join(json.dumps(record) + "\n" for record in (given if isinstance(given, list) else [given]))
    return given.encode() if isinstance(given, str) else given


def environment(columns):
    inherited = {
        name: value for name, value in os.environ.items() if "COLOR" not in name and name != "PYTHONUNBUFFERED"
    }
    return inherited | {"COLUMNS": str(columns), "TERM": "xterm-256color", "PYTHONUTF8": "1", "HF_HUB_OFFLINE": "1"}


@pytest.fixture
def run():
    """Run the command with its output in pipes. The output must be valid UTF-8."""

    def run(*args, stdin=b"", columns=80):
        done = subprocess.run([*COMMAND, *args], input=as_bytes(stdin), capture_output=True, env=environment(columns))
        assert b"Traceback" not in done.stderr, done.stderr.decode()
        return Run(done.returncode, done.stdout.decode(), done.stderr.decode())

    return run


@pytest.fixture
def start():
    """Start the command, to talk to it through its pipes."""
    started = []

    def start(*args):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        # A shell's background job ignores Ctrl-C, and its children would inherit that.
        obey = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        started.append(subprocess.Popen([*COMMAND, *args], **pipes, bufsize=0, env=environment(80), preexec_fn=obey))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def screen(tmp_path):
    """What the command sends to a terminal that has both of its output streams."""

    def screen(*args, stdin, columns=80, colour=False):
        (tmp_path / "input").write_bytes(as_bytes(stdin))
        ours, theirs = pty.openpty()
        env = environment(columns) | ({} if colour else {"TERM": "unknown", "LINES": "50"})
        with (
            open(tmp_path / "input") as source,
            subprocess.Popen([*COMMAND, *args], stdin=source, stdout=theirs, stderr=theirs, env=env),
            open(ours, "rb", buffering=0) as terminal,
        ):
            os.close(theirs)
            shown = b""
            with contextlib.suppress(OSError):  # Linux reports a closed terminal as an error.
                while data := terminal.read(65536):
                    shown += data
        assert b"Traceback" not in shown, shown.decode()
        return shown.decode().replace("\r\n", "\n")

    return screen

import contextlib
import functools
import json
import os
import pickle
import pty
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

COMMAND = [sys.executable, "-m", "unrender_cli"]


@dataclass
class Finished:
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


def finished(status, out, err):
    assert b"Traceback" not in err, err.decode()
    return Finished(status, out.decode(), err.decode())


@pytest.fixture(scope="session")
def fork_server():
    script = [sys.executable, "-P", str(Path(__file__).with_name("fork_server.py"))]
    with subprocess.Popen(script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment(80)) as server:
        yield server


@pytest.fixture
def run(fork_server, tmp_path_factory):
    """Run the command in a fork of a process that has already imported it. The output must be valid UTF-8."""
    outputs = [tmp_path_factory.getbasetemp() / name for name in ("stdout", "stderr")]

    def run(*args, stdin=b"", columns=80):
        job = {"args": list(map(os.fsdecode, args)), "stdin": as_bytes(stdin), "outputs": outputs}
        pickle.dump(job | {"env": environment(columns), "cwd": os.getcwd()}, fork_server.stdin)
        fork_server.stdin.flush()
        status = int(fork_server.stdout.readline())
        return finished(status, *(path.read_bytes() for path in outputs))

    return run


@pytest.fixture
def run_process():
    """Like `run`, in a new Python process: for tests of the locale, of imports, or of the hash seed's effect."""

    def run_process(*args, stdin=b"", columns=80):
        done = subprocess.run([*COMMAND, *args], input=as_bytes(stdin), capture_output=True, env=environment(columns))
        return finished(done.returncode, done.stdout, done.stderr)

    return run_process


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

"""Whole programs, timed from start to exit with their output in a pipe."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from unrender.comparison import compare
from unrender.message import Message

from .report import Timing, peak_bytes
from .texts import JsonObject

UNRENDER = str(Path(sys.executable).with_name("unrender"))
TIMED = Path(__file__).with_name("timed")

Check = Callable[[str], bool]


@dataclass
class Program:
    command: Sequence[str | Path]
    is_right: Check
    status: int = 0
    limit: int = 120
    packages: Path | None = None  # A folder from which the program imports first.
    is_checked: bool = False

    def run(self) -> Timing:
        launch = [sys.executable, "-I", "-S", TIMED / "launcher.py", str(self.limit), *self.command]
        folders = filter(None, [self.packages, os.environ.get("PYTHONPATH")])
        env = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))}
        done = subprocess.run(
            launch, capture_output=True, stdin=subprocess.DEVNULL, encoding="utf-8", env=env, check=True
        )
        said, _, figures = done.stderr.rstrip().rpartition("\n")
        status, seconds, peak = figures.split()
        if int(status) in (-signal.SIGXCPU, -signal.SIGKILL):
            return Timing(self.limit, out_of_time=True)
        if int(status) != self.status or not (self.is_checked or self.is_right(done.stdout)):
            print(f"{self.command} ended with {status}: {done.stdout[:300]}{said[-300:]}", file=sys.stderr)
            return Timing(fault="wrong output")
        self.is_checked = True
        return Timing(float(seconds), memory=peak_bytes(int(peak)))


def prints(messages: Callable[[], Iterable[JsonObject]], pick: Callable[[JsonObject], JsonObject] = dict) -> Check:
    """Make a check that the output has a line for each message. `pick` takes the message out of a line."""

    def check(output: str) -> bool:
        found, expected = [pick(json.loads(line)) for line in output.split("\n") if line], list(messages())
        return len(found) == len(expected) and not any(
            map(compare, map(Message.read, expected), map(Message.read, found))
        )

    return check

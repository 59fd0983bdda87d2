"""The worker process. It reads one job per line from standard input, and writes each reply to standard output."""

import json
import os
import shutil
import subprocess
import sys
from functools import partial
from importlib import import_module
from importlib.metadata import version
from typing import Any

from . import run_job, stubs


def load(engine: str) -> Any:
    """Import an engine's adapter module, with stubs for the packages that its environment lacks."""
    stubs.install(engine)
    return import_module(f"{__package__}.{engine}")


def _revision(checkout: str) -> str:
    command = ["git", "-C", checkout, "describe", "--tags", "--always", "--dirty"]
    described = shutil.which("git") and subprocess.run(command, capture_output=True, text=True).stdout.strip()
    return described or "a source checkout"


def main(engine: str, source: str = "") -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Engines log to standard output.

    def send(reply: run_job.JobResult) -> None:
        print(json.dumps(reply), file=replies, flush=True)

    installed = _revision(source) if source else version(engine)
    if source:
        sys.path.insert(0, source)
    adapter = load(engine)
    answer = getattr(adapter, "answer", None) or partial(run_job.answer, adapter.Adapter)
    run_job.watch_logged_errors()
    send({"version": installed})
    for line in sys.stdin:
        send(answer(json.loads(line), lambda names: send({"parsers": names})))

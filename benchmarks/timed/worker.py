"""The worker process. A job gets its message and its time, and is kept in its slot; a bare slot is timed again."""

import builtins
import json
import os
import sys
import time
from importlib import import_module
from typing import Any
from unittest.mock import patch

from . import BaseSubject, adapters
from .limits import OutOfTime, limited_to

_SHORTEST_SAMPLE = 0.02  # Seconds. Quick work is repeated until it has taken this long.
_PLAIN_IMPORT = builtins.__import__  # The adapters replace it with a slower one.


class Work:
    def __init__(self, subject: BaseSubject, text: str, chunks: list[str]) -> None:
        self.subject, self.is_streamed = subject, bool(chunks)
        self.steps = subject.steps(chunks or [text])

    def first_run(self, limit: float) -> dict[str, Any]:
        """Run once and keep the output, so that it can be checked."""
        start = time.thread_time()
        with limited_to(limit):
            output = self._outputs() if self.is_streamed else self.subject.whole(self.steps[0])
        seconds = time.thread_time() - start
        to_message = self.subject.streamed_message if self.is_streamed else self.subject.whole_message
        return {"seconds": seconds, "message": to_message(output)}

    @patch("builtins.__import__", _PLAIN_IMPORT)
    def seconds(self) -> float:
        run, runs, start = self._stream if self.is_streamed else self._whole, 0, time.thread_time()
        while (spent := time.thread_time() - start) < _SHORTEST_SAMPLE:
            for _ in range(runs + 1):
                run()
            runs += runs + 1
        return spent / runs

    def _outputs(self) -> Any:
        feed, finish = self.subject.start()
        return [*map(feed, self.steps), finish()]

    def _whole(self) -> None:
        self.subject.whole(self.steps[0])

    def _stream(self) -> None:
        feed, finish = self.subject.start()
        for step in self.steps:
            feed(step)
        finish()


def main(name: str) -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Engines log to standard output.
    subject = import_module(f"{__package__}.{name}").Subject
    slots: dict[int, Work] = {}
    for job in map(json.loads, sys.stdin):
        try:
            if "text" in job:
                slots[job["slot"]] = work = Work(
                    subject(adapters("base").Setup(**job["setup"])), job["text"], job["chunks"]
                )
                reply = work.first_run(job["limit"])
            else:
                reply = {"seconds": slots[job["slot"]].seconds()}
        except OutOfTime:
            reply = {"out_of_time": True}
        except Exception as error:
            reply = {"error": adapters("run_job").describe(error)}
        print(json.dumps(reply), file=replies, flush=True)

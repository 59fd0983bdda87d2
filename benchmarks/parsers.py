"""Our parser and its peers, each in a process of its own, timed in turns on the same text."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import unrender
from unrender_cli import engines
from unrender_cli.compare import compare
from unrender_cli.engines import environments
from unrender_cli.engines.process import Process

from . import texts
from .report import Timing
from .texts import Message

PEERS = {"transformers": "5.27.1", "vllm": "0.36.0", "sglang": "1.0.1"}

_LAUNCH = "import sys; sys.path += sys.argv[2:]; from timed.worker import main; main(sys.argv[1])"
_PATIENCE = 300  # Seconds. The worker keeps the time limit itself.
_ENOUGH = 2  # Work that has been timed for this many seconds is not repeated.


@dataclass
class Sample:
    """A message in a format: whole, or streamed in token-sized chunks."""

    format: str
    message: Message
    streamed: bool = False

    def __post_init__(self) -> None:
        self.text = texts.generation(self.format, self.message)
        self.chunks = texts.tokens(self.format, self.text) if self.streamed else None


class Worker:
    def __init__(self, name: str, *, detects: bool = False) -> None:
        self.name, self.detects = name, detects
        is_installed = name in ("unrender", "transformers")
        python = sys.executable if is_installed else environments.release(name, PEERS[name]).python
        folders = [Path(__file__).parent, Path(engines.__file__).parent]
        self._process = Process([str(python), "-I", "-c", _LAUNCH, name, *map(str, folders)])

    def check(self, sample: Sample, limit: float) -> Timing:
        """Run the sample once, and see that the message is right."""
        setup = {"tools": texts.TOOLS, "thinking": True, **self._parser_names(sample.format)}
        setup["markers"] = unrender.get_format(sample.format).markers
        reply = self._ask({"setup": setup, "text": sample.text, "chunks": sample.chunks, "limit": limit})
        if "out_of_time" in reply:
            return Timing(limit, out_of_time=True)
        if "error" in reply:
            print(f"{self.name}, {sample.format}: {reply['error']:.300}", file=sys.stderr)
            return Timing(fault="raises")
        message = reply["message"] if self.name == "unrender" else _trimmed(reply["message"])
        if differences := compare(sample.message, message):
            print(f"{self.name}, {sample.format}: {differences[0]!s:.300}", file=sys.stderr)
            return Timing(fault="wrong output")
        return Timing(reply["seconds"])

    def repeat(self) -> float:
        return float(self._ask(None)["seconds"])

    def close(self) -> None:
        self._process.stop()

    def _ask(self, job: object) -> Any:
        self._process.send(json.dumps(job).encode())
        return json.loads(self._process.receive(_PATIENCE))

    def _parser_names(self, format: str) -> dict[str, Any]:
        if self.detects:
            return {}
        tool_parsers, reasoning_parsers = unrender.get_format(format).engine_names(self.name)
        # An engine with no reasoning parser of the format's own reads its think tags as Qwen's.
        return {"tool_parser": [*tool_parsers, format][0], "reasoning_parser": [*reasoning_parsers, "qwen3"][0]}


def _trimmed(message: Message) -> Message:
    """Peers are let off the whitespace around content and reasoning."""
    return message | {key: (message.get(key) or "").strip() for key in ("content", "reasoning_content")}


def race(entries: Sequence[tuple[Worker, Sample]], repeats: int, limit: float) -> list[Timing]:
    """Each entry's best time. They take turns, so that a slow spell of the machine falls on all alike."""
    timings = [worker.check(sample, limit) for worker, sample in entries]
    for done in range(repeats):
        for (worker, _), timing in zip(entries, timings, strict=True):
            is_wanted = worker.name == "unrender" and done < 2 or timing.seconds * (done + 1) < _ENOUGH
            if is_wanted and not (timing.fault or timing.out_of_time):
                timing.seconds = min(timing.seconds, worker.repeat())
    return timings

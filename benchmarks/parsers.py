"""Our parser and its peers, each in a process of its own, timed in turns on the same text."""

import json
import sys
from collections.abc import Iterator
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

    def timings(self, sample: Sample, limit: float) -> Iterator[Timing]:
        yield self._check(sample, limit)
        while True:
            yield Timing(self._ask(None)["seconds"])

    def _check(self, sample: Sample, limit: float) -> Timing:
        """Run the sample once, and see that the message is right."""
        names = {} if self.detects else parser_names(self.name, sample.format)
        setup = {"tools": texts.TOOLS, "thinking": True, "markers": unrender.get_format(sample.format).markers, **names}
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

    def close(self) -> None:
        self._process.stop()

    def _ask(self, job: object) -> Any:
        self._process.send(json.dumps(job).encode())
        return json.loads(self._process.receive(_PATIENCE))


def parser_names(engine: str, format: str) -> dict[str, str]:
    """An engine with no reasoning parser for the format reads its think tags as Qwen's."""
    tool_parsers, reasoning_parsers = unrender.get_format(format).engine_names(engine)
    return {"tool_parser": (tool_parsers or [format])[0], "reasoning_parser": (reasoning_parsers or ["qwen3"])[0]}


def _trimmed(message: Message) -> Message:
    """Peers are let off the whitespace around content and reasoning."""
    return message | {key: (message.get(key) or "").strip() for key in ("content", "reasoning_content")}

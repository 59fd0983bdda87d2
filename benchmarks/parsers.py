"""Times our parser and other parsers in turns on the same text, each in its own process."""

import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import unrender
from unrender.comparison import compare
from unrender.message import Message
from unrender.templates.turns import THINKING
from unrender_cli import backends
from unrender_cli.backends import environments
from unrender_cli.backends.process import Process
from unrender_cli.core.message_builder import client_message

from . import texts
from .report import Timing
from .texts import JsonObject

PEERS = ("transformers", "vllm", "sglang")

# The others are installed beside the benchmarks.
_RELEASES = {"vllm": ("vllm", "0.36.0"), "sglang": ("sglang", "1.0.1"), "vllm_rust": ("vllm", "0.30.0")}
_LAUNCH = (
    "import sys; sys.path = sys.argv[4:] + sys.path + sys.argv[2:4]; from timed.worker import main; main(sys.argv[1])"
)
_WAIT_SECONDS = 300  # The worker enforces the real time limit.


@dataclass
class Sample:
    """A message in a format: whole, or streamed in token-sized chunks."""

    format: str
    message: JsonObject
    streamed: bool = False
    detected: bool = False  # The parser is not told the format.

    def __post_init__(self) -> None:
        if self.streamed and self.format == "openai":  # SGLang streams commentary twice, and would get no time.
            prose = f"{self.message['reasoning_content']} {self.message['content']}"
            self.message = self.message | {"reasoning_content": prose, "content": ""}
        self.text = texts.generation(self.format, self.message)
        self.chunks = texts.tokens(self.format, self.text) if self.streamed else []


class Worker:
    def __init__(self, name: str, library: Path | None = None) -> None:
        """`library` is the folder from which the worker imports unrender."""
        self.name = name
        python = environments.release(*_RELEASES[name]).python if name in _RELEASES else sys.executable
        folders = [Path(__file__).parent, Path(backends.__file__).parent, *filter(None, [library])]
        self._process = Process([str(python), "-I", "-c", _LAUNCH, name, *map(str, folders)])

    def timer(self, sample: Sample, slot: int, limit: float) -> Callable[[], Timing]:
        """Return a function that times the sample, and checks the message on its first call. Reuses the `slot`."""

        def timings() -> Iterator[Timing]:
            yield self._check(sample, slot, limit)
            while True:
                yield Timing(self._ask({"slot": slot})["seconds"])

        return timings().__next__

    def _check(self, sample: Sample, slot: int, limit: float) -> Timing:
        """Run the sample once, and see that the message is right."""
        names = {} if sample.detected else parser_names(self.name.removesuffix("_loaded"), sample.format)
        setup = {"tools": texts.TOOLS, "thinking": True, "markers": unrender.get_format(sample.format).markers, **names}
        setup["template_switches"] = THINKING["on"]
        reply = self._ask({"slot": slot, "setup": setup, "text": sample.text, "chunks": sample.chunks, "limit": limit})
        if "out_of_time" in reply:
            return Timing(limit, out_of_time=True)
        if "error" in reply:
            print(f"{self.name}, {sample.format}: {reply['error']:.300}", file=sys.stderr)
            return Timing(fault="raises")
        output = reply["message"]
        message = client_message(output) if isinstance(output, list) else Message.read(output)
        message = message if self.name == "unrender" else _trimmed(message)
        if differences := compare(Message.read(sample.message), message):
            print(f"{self.name}, {sample.format}: {differences[0]!s:.300}", file=sys.stderr)
            return Timing(fault="wrong output")
        return Timing(reply["seconds"])

    def close(self) -> None:
        self._process.stop()

    def _ask(self, job: object) -> Any:
        self._process.send(json.dumps(job).encode())
        return json.loads(self._process.receive(_WAIT_SECONDS))


def release_of(name: str) -> str:
    return " ".join(_RELEASES.get(name) or (name, version(name)))


def parser_names(engine: str, format: str) -> dict[str, str]:
    """Choose an engine's parsers. Qwen's reasoning parser is used if the format has none."""
    tool_parsers, reasoning_parsers = unrender.get_format(format).engine_names(engine)
    return {"tool_parser": (tool_parsers or [format])[0], "reasoning_parser": (reasoning_parsers or ["qwen3"])[0]}


def _trimmed(message: Message) -> Message:
    """Strip the whitespace around content and reasoning, which other parsers are allowed to keep."""
    return message._replace(content=(message.content or "").strip(), reasoning=message.reasoning.strip())

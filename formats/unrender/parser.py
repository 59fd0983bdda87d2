"""The two entry points: `Parser` for a stream, and `parse` for a complete text."""

from collections.abc import Sequence
from typing import Any, Final

from unrender.catalog.registry import get_format
from unrender.detection import detect
from unrender.engine.emitter import Emitter
from unrender.engine.scan.scanner import MAX_GENERATION, TOO_LONG, Reader, Scanner
from unrender.engine.values.strings import DRIVE
from unrender.errors import LimitError, UnrenderError
from unrender.events import FINISHES, Arguments, Content, Event, Finish, Reasoning
from unrender.format import Format
from unrender.result import Result
from unrender.tools import Tools, as_tools

_MAX_PASSED_CHARS: Final = 512  # After this many, the scanner and the emitter are updated.


class Parser:
    """Turns the chunks of one generation into events. It never sees the complete text, so it guesses nothing."""

    __slots__ = ("_emitter", "_passed", "_reader", "_room", "_scanner", "format")

    def __init__(
        self,
        format: Format | str,
        *,
        tools: Tools | Sequence[Any] | None = None,
        prompt: str | None = None,
        in_reasoning: bool | None = None,
        seed: str | int | None = None,
    ) -> None:
        self.format = format = get_format(format)
        self._scanner = Scanner(format.endings)
        self._emitter = Emitter(self._scanner, as_tools(tools), format.spec.newlines, seed)
        self._reader: Reader[None] = format.reader(self._emitter, prompt, in_reasoning)
        self._passed: list[str] = []  # Text that was emitted without running the readers.
        self._room = 0

    def feed(self, chunk: str) -> list[Event]:
        emitter = self._emitter
        passthrough = emitter.passthrough
        if passthrough is None:
            return self._wake(chunk)
        scanner, text = self._scanner, chunk
        if scanner.ending or not passthrough.is_plain(chunk):
            text = scanner.ending + chunk
            split = passthrough.split(text)
            if split is None or (split.has_escape and self._may_follow_a_drive(text)):
                return self._wake(chunk)
            chunk, text, scanner.ending = split.passed, split.text, split.rest
        if not text:
            return []
        self._passed.append(chunk)
        self._room = room = self._room - len(chunk)
        if room < 0:
            self._catch_up()
        if scanner.kept is not None:
            return [Arguments(emitter.index, text)]
        return [Content(text) if emitter.field is Content else Reasoning(text)]

    def _may_follow_a_drive(self, text: str) -> bool:
        if ":" not in text and self._passed and self._passed[-1][-1] != ":":
            return False
        self._catch_up()
        return DRIVE.search(self._scanner.behind() + text) is not None

    def _catch_up(self) -> None:
        scanner, text = self._scanner, "".join(self._passed)
        self._passed.clear()
        scanner.base += len(text)
        if scanner.base > MAX_GENERATION:
            raise LimitError(TOO_LONG)
        self._room = _MAX_PASSED_CHARS if scanner.base + _MAX_PASSED_CHARS <= MAX_GENERATION else 0
        if scanner.kept is None:
            self._emitter.prose.add(text)
        else:
            scanner.kept.write(text)

    def _wake(self, chunk: str) -> list[Event]:
        emitter, scanner = self._emitter, self._scanner
        if self._passed:
            self._catch_up()
        emitter.passthrough = None
        if not scanner.push(chunk):
            return []
        next(self._reader)
        if scanner.release():
            emitter.passthrough = None
        return emitter.take_events()

    def finish(self, reason: str | None = None) -> list[Event]:
        """End the stream. `reason`, if known, is "stop", "length", or any API's word for either."""
        return self._finish("", reason)

    def _finish(self, last_chunk: str, reason: str | None) -> list[Event]:
        emitter, scanner = self._emitter, self._scanner
        if reason and reason not in FINISHES:
            raise UnrenderError(f'the finish reason {reason!r:.40} is unknown; use "stop" or "length"')
        if self._passed:
            self._catch_up()
        emitter.passthrough = None
        scanner.close(last_chunk, FINISHES.get(reason or ""))
        next(self._reader, None)
        emitter.events.append(Finish(emitter.finish_reason()))
        return emitter.events

    @property
    def held(self) -> int:
        """How many characters have been fed and are neither released nor known to be markup."""
        return 0 if self._scanner.done else self._scanner.held + self._emitter.held

    @property
    def call_spans(self) -> list[tuple[int, int]]:
        """The offsets at which each complete call starts and ends. A closer of its section is not included."""
        return list(self._emitter.call_spans)


def parse(
    text: str,
    format: Format | str | None = None,
    *,
    tools: Tools | Sequence[Any] | None = None,
    prompt: str | None = None,
    finish: str | None = None,
    seed: str | int | None = None,
    hint: str | None = None,
) -> Result:
    """Parse a complete generation. Without `format` it is detected, and without `prompt` so is the start."""
    if len(text) > MAX_GENERATION:
        raise LimitError(TOO_LONG)
    tools = as_tools(tools)
    if format is None:
        found = detect(text, tools=tools, prompt=prompt, hint=hint)
        format, in_reasoning = found.format, found.in_reasoning
    else:
        format = get_format(format)
        in_reasoning = prompt is None and format.guess_start(text)
    parser = Parser(format, tools=tools, prompt=prompt, in_reasoning=in_reasoning or None, seed=seed)
    return Result.from_events(parser._finish(text, finish), format)


def call_id(format: Format | str, seed: str | int | None, index: int, name: str = "") -> str:
    """Return the id that a parse gives a call for which the model wrote none."""
    return get_format(format).call_id(seed, index, name)

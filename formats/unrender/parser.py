"""The two ways in: a `Parser` for a stream, and `parse` for a whole text."""

from collections.abc import Sequence
from typing import Any

from unrender.catalog.detection import detect, starts_in_reasoning
from unrender.catalog.registry import get_format
from unrender.engine.draft import Draft
from unrender.engine.scanner import Scanner
from unrender.errors import LimitError, UnrenderError
from unrender.events import Arguments, Event, Finish
from unrender.format import Format
from unrender.message import Result
from unrender.tools import Tools, as_tools

MAX_GENERATION = 64 * 1024 * 1024
_TOO_LONG = "the generation is longer than the limit of 64 MiB"


class Parser:
    """Turns the chunks of one generation into events. It sees no whole text, so it guesses nothing."""

    __slots__ = ("_draft", "_reader", "_scanner", "_size", "format")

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
        self._draft = Draft(self._scanner, as_tools(tools), format.spec.newlines, "" if seed is None else str(seed))
        self._reader = format.reader(self._draft, prompt, in_reasoning)
        self._size = 0

    def feed(self, chunk: str) -> list[Event]:
        draft, scanner = self._draft, self._scanner
        self._size += len(chunk)
        if self._size > MAX_GENERATION:
            raise LimitError(_TOO_LONG)
        stops = draft.stops
        if stops is not None and stops.isdisjoint(chunk) and chunk:
            scanner.base += len(chunk)
            if scanner.kept is None:
                return [draft.field(chunk)]
            scanner.kept.write(chunk)
            return [Arguments(draft.index, chunk) if draft.index >= 0 else draft.field(chunk)]
        if scanner.done:
            raise UnrenderError("the parser has finished; make a new one for each generation")
        draft.stops = None
        if scanner.push(chunk):
            next(self._reader)
            scanner.release()
            if scanner.text or scanner.ending:
                draft.stops = None
        return draft.take_events()

    def finish(self, reason: str | None = None, last_chunk: str = "") -> list[Event]:
        """`reason` is why generation ended, "stop" or "length", if that is known."""
        draft, scanner = self._draft, self._scanner
        if scanner.done:
            raise UnrenderError("the parser has finished; make a new one for each generation")
        if self._size + len(last_chunk) > MAX_GENERATION:
            raise LimitError(_TOO_LONG)
        draft.stops = None
        scanner.close(last_chunk, reason)
        next(self._reader, None)
        draft.events.append(Finish(draft.finish_reason()))
        return draft.take_events()

    @property
    def held(self) -> int:
        """How many characters have been fed and are neither released nor known to be markup."""
        return 0 if self._scanner.done else self._scanner.held + self._draft.held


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
    """Parse a whole generation. The format is detected if it is not given, and so is the start if no prompt is."""
    if len(text) > MAX_GENERATION:
        raise LimitError(_TOO_LONG)
    tools = as_tools(tools)
    if format is None:
        found = detect(text, tools=tools, prompt=prompt, hint=hint)
        format, in_reasoning = found.format, found.in_reasoning
    else:
        format = get_format(format)
        in_reasoning = prompt is None and starts_in_reasoning(format, text)
    parser = Parser(format, tools=tools, prompt=prompt, in_reasoning=in_reasoning or None, seed=seed)
    return Result.from_events(parser.finish(finish, text), format)


def call_id(format: Format | str, seed: str | None, index: int, name: str = "") -> str:
    """The id that a parse gives a call for which the model wrote none."""
    return get_format(format).call_id(seed, index, name)

"""A generation fed to a parser chunk by chunk."""

import time
from collections.abc import Iterator
from dataclasses import replace

from unrender import DeltaStream, Detection, Parser, Result, to_delta
from unrender.deltas import Delta
from unrender.diagnostics import Diagnostic
from unrender.events import Arguments, CallEnd, CallStart, Content, Event, Finish, Reasoning
from unrender.message import Message
from unrender_cli.core import stdio
from unrender_cli.core.generation import Generation
from unrender_cli.parsing.call_ids import server_ids
from unrender_cli.parsing.chunking import Chunker
from unrender_cli.parsing.pipeline import Pipeline, explain

# A chunk, the number of characters held back after it, and what it released. The last step has no chunk.
Step = tuple[str | None, int, list[Event]]


class Replay:
    """Go once through `steps` or `deltas`. After that `diagnostics` and `finish_reason` are complete."""

    def __init__(self, pipeline: Pipeline, generation: Generation, chunker: Chunker, delay: float = 0) -> None:
        self.generation = generation
        self.delay = delay
        self.diagnostics: list[Diagnostic] = []
        self.finish_reason: str | None = None
        self._pipeline, self._chunker = pipeline, chunker
        # With no text to feed, the whole message comes at once.
        is_one_step = generation.text is None or generation.text.quoted_part
        self._found = pipeline.parse(generation) if is_one_step else pipeline.detect(generation)
        self.format = self._found.format
        self._ids = server_ids(generation, Message.read(pipeline.parse(generation).message)) if generation.reply else {}

    def steps(self) -> Iterator[Step]:
        found = self._found
        for step in [(None, 0, list(_events_of(found)))] if isinstance(found, Result) else self._feed(found):
            for place, event in enumerate(step[2]):
                if self._ids and isinstance(event, CallStart | CallEnd) and event.id in self._ids:
                    step[2][place] = replace(event, id=self._ids[event.id])
                elif type(event) is Diagnostic:
                    self.diagnostics.append(event)
                elif type(event) is Finish:
                    self.finish_reason = event.reason
            yield step

    def deltas(self, *, eager: bool) -> Iterator[Delta]:
        """As a client would get them. With `eager`, a call goes out before it is known to stand."""
        generation, found = self.generation, self._found
        if eager or isinstance(found, Result):
            yield {"role": "assistant"}
            yield from (delta for _, _, events in self.steps() for event in events if (delta := to_delta(event)))
            return
        stream = self._pipeline.parser(DeltaStream, generation, found)
        for chunk in self._chunks():
            yield from self._with_server_ids(stream.feed(chunk))
        yield from self._with_server_ids(stream.finish(generation.finish))
        self.diagnostics = [*(explain(each, generation) for each in stream.diagnostics), *generation.input_warnings]
        self.finish_reason = stream.finish_reason

    def _with_server_ids(self, deltas: list[Delta]) -> list[Delta]:
        for delta in deltas if self._ids else ():
            for call in delta.get("tool_calls", ()):
                if call.get("id") in self._ids:
                    call["id"] = self._ids[call["id"]]
        return deltas

    def _chunks(self) -> Iterator[str]:
        for chunk in self._chunker(self.generation, self.format):
            yield chunk
            if self.delay:
                stdio.flush()
                time.sleep(self.delay)

    def _feed(self, found: Detection) -> Iterator[Step]:
        generation = self.generation
        parser = self._pipeline.parser(Parser, generation, found)
        for chunk in self._chunks():
            events = parser.feed(chunk)
            yield chunk, parser.held, events
        *events, finish = parser.finish(generation.finish)
        events = [explain(event, generation) if isinstance(event, Diagnostic) else event for event in events]
        yield None, 0, [*events, *generation.input_warnings, finish]


def _events_of(result: Result) -> Iterator[Event]:
    message = Message.read(result.message)
    if message.reasoning:
        yield Reasoning(message.reasoning)
    if message.content:
        yield Content(message.content)
    for index, call in enumerate(message.calls):
        yield CallStart(index, call.name, call.id)
        yield Arguments(index, call.arguments)
        yield CallEnd(index)
    yield from result.diagnostics
    yield Finish(result.finish_reason)

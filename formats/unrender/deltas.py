"""Turns events into OpenAI's deltas."""

from collections.abc import Sequence
from typing import Any

from unrender.diagnostics import Diagnostic
from unrender.events import (
    Arguments,
    CallDropped,
    CallEnd,
    CallStart,
    Content,
    Event,
    Extra,
    Finish,
    FinishReason,
    Reasoning,
)
from unrender.format import Format
from unrender.parser import Parser
from unrender.result import Result
from unrender.tools import Tools

Delta = dict[str, Any]

_MAX_PIECES = 4096  # A call with more pieces is joined, since each delta takes a kilobyte.


class DeltaStream:
    """Turns the chunks of one generation into the deltas that a server sends.

    The protocol cannot take a call back, and clients index a list with a call's number. So a call is sent once it
    is final, and the calls are numbered without gaps. `finish_reason` is set by `finish`.
    """

    def __init__(
        self,
        format: Format | str,
        *,
        tools: Tools | Sequence[Any] | None = None,
        prompt: str | None = None,
        in_reasoning: bool | None = None,
        seed: str | int | None = None,
    ) -> None:
        self._parser = Parser(format, tools=tools, prompt=prompt, in_reasoning=in_reasoning, seed=seed)
        self.format = self._parser.format
        self.diagnostics: list[Diagnostic] = []
        self.finish_reason: FinishReason | None = None
        self._open_calls: dict[int, list[CallStart | Arguments | CallEnd]] = {}
        self._calls_sent = 0
        self._extras: dict[str, list[Extra]] = {}  # Clients can only join text, so other values wait for the end.
        self._has_begun = False

    def feed(self, chunk: str) -> list[Delta]:
        return self._deltas(self._parser.feed(chunk))

    def finish(self, reason: str | None = None) -> list[Delta]:
        return self._deltas(self._parser.finish(reason))

    def _deltas(self, events: list[Event]) -> list[Delta]:
        deltas = [delta for event in events for sent in self._sendable(event) if (delta := to_delta(sent))]
        if not self._has_begun and (deltas or self.finish_reason):
            self._has_begun = True
            deltas.insert(0, {"role": "assistant"})
        return deltas

    def _sendable(self, event: Event) -> Sequence[Event]:
        """Take in an event, and return the events that can be sent now."""
        if isinstance(event, (Content, Reasoning)):
            return (event,)
        if isinstance(event, (CallStart, Arguments)):
            self._open_calls.setdefault(event.index, []).append(event)
        elif isinstance(event, CallEnd):
            parts: list[CallStart | Arguments | CallEnd] = [*self._open_calls.pop(event.index), event]
            if len(parts) > _MAX_PIECES:
                text = "".join([part.text for part in parts if isinstance(part, Arguments)])
                parts = [parts[0], Arguments(event.index, text), event]
            for part in parts:
                part.index = self._calls_sent
            self._calls_sent += 1
            return parts
        elif isinstance(event, CallDropped):
            del self._open_calls[event.index]
        elif isinstance(event, Diagnostic):
            self.diagnostics.append(event)
        elif isinstance(event, Finish):
            self.finish_reason = event.reason
            waiting = (extra for extras in self._extras.values() for extra in extras)
            message = Result.from_events(waiting, self.format).message
            return [Extra(name, message[name]) for name in self._extras]
        elif event.extends and isinstance(event.value, str) and event.name not in self._extras:
            return (event,)
        else:
            self._extras.setdefault(event.name, []).append(event)
        return ()


def to_delta(event: Event) -> Delta | None:
    """Return the `delta` of a `chat.completion.chunk`, or None if the protocol has no such event."""
    if type(event) is Content:
        return {"content": event.text}
    if type(event) is Reasoning:
        return {"reasoning_content": event.text}
    if type(event) is Arguments:
        return {"tool_calls": [{"index": event.index, "function": {"arguments": event.text}}]}
    if type(event) is CallStart:
        known_id = {"id": event.id} if event.id else {}
        function = {"name": event.name, "arguments": ""}
        return {"tool_calls": [{"index": event.index, **known_id, "type": "function", "function": function}]}
    if type(event) is CallEnd and event.id:
        return {"tool_calls": [{"index": event.index, "id": event.id, "function": {"arguments": ""}}]}
    if type(event) is Extra:
        return {event.name: event.value}
    return None

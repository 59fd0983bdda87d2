"""Events as OpenAI has them: joined into a message, or one by one as deltas."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from unrender.diagnostics import Diagnostic
from unrender.events import Arguments, CallEnd, CallStart, Content, Event, Finish, FinishReason, Reasoning
from unrender.format import Format


@dataclass(slots=True)
class Result:
    message: dict[str, Any]
    finish_reason: FinishReason
    diagnostics: list[Diagnostic]
    format: Format

    @classmethod
    def from_events(cls, events: Iterable[Event], format: Format) -> "Result":
        content: list[str] = []
        reasoning: list[str] = []
        begun: dict[int, tuple[CallStart, list[str]]] = {}
        calls = []
        diagnostics = []
        reason: FinishReason = "stop"
        for event in events:
            if type(event) is Arguments:
                begun[event.index][1].append(event.text)
            elif type(event) is Content:
                content.append(event.text)
            elif type(event) is Reasoning:
                reasoning.append(event.text)
            elif type(event) is CallStart:
                begun[event.index] = (event, [])
            elif type(event) is CallEnd:
                start, fragments = begun.pop(event.index)
                function = {"name": start.name, "arguments": "".join(fragments)}
                calls.append({"id": start.id or event.id, "type": "function", "function": function})
            elif type(event) is Finish:
                reason = event.reason
            elif type(event) is Diagnostic:
                diagnostics.append(event)
        message: dict[str, Any] = {"role": "assistant", "content": "".join(content) or None}
        if reasoning:
            message["reasoning_content"] = "".join(reasoning)
        if calls:
            message["tool_calls"] = calls
        return cls(message, reason, diagnostics, format)


def to_delta(event: Event) -> dict[str, Any] | None:
    """The `delta` of a `chat.completion.chunk`, or None for an event that the wire has no word for."""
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
        return {"tool_calls": [{"index": event.index, "id": event.id}]}
    return None

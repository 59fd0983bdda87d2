"""Joins events into an OpenAI message."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from unrender.diagnostics import Diagnostic
from unrender.events import (
    Arguments,
    CallEnd,
    CallStart,
    Content,
    Event,
    Extra,
    Finish,
    FinishReason,
    Reasoning,
    reduce_fields,
)
from unrender.format import Format


@dataclass(slots=True, init=False)
class Result:
    message: dict[str, Any]
    finish_reason: FinishReason
    diagnostics: list[Diagnostic]
    format: Format

    def __init__(
        self, message: dict[str, Any], finish_reason: FinishReason, diagnostics: list[Diagnostic], format: Format
    ) -> None:
        self.message = message
        self.finish_reason = finish_reason
        self.diagnostics = diagnostics
        self.format = format

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_fields(self)

    @classmethod
    def from_events(cls, events: Iterable[Event], format: Format) -> "Result":
        content: list[str] = []
        reasoning: list[str] = []
        begun: dict[int, tuple[CallStart, list[str]]] = {}
        calls = []
        extras: dict[str, list[Any]] = {}
        diagnostics = []
        reason: FinishReason = "stop"
        for event in events:  # Comparing classes is faster than isinstance, and there is an event per token.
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
            elif type(event) is Extra:
                if not event.extends:
                    extras[event.name] = []
                extras.setdefault(event.name, []).append(event.value)
        message: dict[str, Any] = {"role": "assistant", "content": "".join(content) or None}
        if reasoning:
            message["reasoning_content"] = "".join(reasoning)
        if calls:
            message["tool_calls"] = calls
        for name, parts in extras.items():
            message[name] = _joined(parts)
        return cls(message, reason, diagnostics, format)


def _joined(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    return "".join(parts) if isinstance(parts[0], str) else [item for part in parts for item in part]

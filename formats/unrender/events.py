"""What a parser emits.

A call begins with `CallStart`, grows by `Arguments`, and ends with either `CallEnd` or `CallDropped`. Several
calls can wait for their end at once, and they are committed in the order in which they began. The index of a
dropped call is not used again.

The classes are not frozen, because that doubles the cost of making one, and there is one per token. Each has its
own `__init__`, because the one that `dataclass` writes is never compiled.
"""

from dataclasses import dataclass, fields
from typing import Any, Final, Literal

from unrender.diagnostics import Diagnostic

FinishReason = Literal["stop", "length", "tool_calls"]

# Each API's words for why a generation ended: the model stopped, or it reached a limit.
FINISHES: Final = {
    **dict.fromkeys(("stop", "tool_calls", "function_call", "end_turn", "tool_use", "stop_sequence"), "stop"),
    **dict.fromkeys(("eos", "word", "completed", "eosFound", "stopStringFound", "toolCalls"), "stop"),
    **dict.fromkeys(("length", "limit", "max_tokens", "max_output_tokens", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("maxPredictedTokensReached", "contextLengthReached"), "length"),
}


def reduce_fields(instance: Any) -> tuple[Any, ...]:
    """Implement `__reduce__` for a dataclass, since a compiled class cannot be made without arguments."""
    return type(instance), tuple(getattr(instance, field.name) for field in fields(instance))


class _Picklable:
    __slots__ = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return reduce_fields(self)


@dataclass(slots=True, init=False)
class Content(_Picklable):
    """More of the answer."""

    text: str

    def __init__(self, text: str) -> None:
        self.text = text


@dataclass(slots=True, init=False)
class Reasoning(_Picklable):
    """More of the reasoning."""

    text: str

    def __init__(self, text: str) -> None:
        self.text = text


@dataclass(slots=True, init=False)
class CallStart(_Picklable):
    """A call's name is complete. `id` is None where the model may still write one."""

    index: int
    name: str
    id: str | None

    def __init__(self, index: int, name: str, id: str | None) -> None:
        self.index = index
        self.name = name
        self.id = id


@dataclass(slots=True, init=False)
class Arguments(_Picklable):
    """The next fragment of the JSON object that holds a call's arguments."""

    index: int
    text: str

    def __init__(self, index: int, text: str) -> None:
        self.index = index
        self.text = text


@dataclass(slots=True, init=False)
class CallEnd(_Picklable):
    """The call is complete and final. `id` is set only if `CallStart` had none."""

    index: int
    id: str | None = None

    def __init__(self, index: int, id: str | None = None) -> None:
        self.index = index
        self.id = id


@dataclass(slots=True, init=False)
class CallDropped(_Picklable):
    """The call is withdrawn: it was cut off, broken beyond repair, or no call after all."""

    index: int

    def __init__(self, index: int) -> None:
        self.index = index


@dataclass(slots=True, init=False)
class Extra(_Picklable):
    """A field that OpenAI's messages do not have. With `extends`, the value is more of a text or of a list."""

    name: str
    value: Any
    extends: bool = False

    def __init__(self, name: str, value: Any, extends: bool = False) -> None:
        self.name = name
        self.value = value
        self.extends = extends


@dataclass(slots=True, init=False)
class Finish(_Picklable):
    """The last event of every generation."""

    reason: FinishReason

    def __init__(self, reason: FinishReason) -> None:
        self.reason = reason


Event = Content | Reasoning | CallStart | Arguments | CallEnd | CallDropped | Extra | Diagnostic | Finish

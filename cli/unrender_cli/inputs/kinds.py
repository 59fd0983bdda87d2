"""The table of input kinds. To add a kind, write a module with a `Reader` class and give it a row here.

A row says how the kind is recognized, so that its module is imported only for an input that needs it.
"""

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any, NamedTuple

from unrender_cli.generation import Item, Source

TEXT_KEYS = (
    *("raw_output", "raw_text", "raw_response", "model_output", "generated_text", "output_text", "generation"),
    *("completion", "output", "response", "prediction", "text", "content"),
)


class JsonKind(NamedTuple):
    """JSON values, one after another or in an array. The module's `Reader` is a `ValueReader`.

    An array is offered as a list of its first item. If no kind claims that, its items are offered one by one.
    """

    module: str
    claims: Callable[[Any], object]


class LineKind(NamedTuple):
    """Lines that a program wrote. The module's `Reader` is a `logs.base.LineReader`.

    Both patterns match at the start of a line. `sign` is any line of that program, `proof` one that holds a reply.
    """

    module: str
    sign: str
    proof: str


class TextKind(NamedTuple):
    """A whole text in which `sign` is found. The module has a function `read(text, source) -> Iterable[Item]`."""

    module: str
    sign: str


class ValueReader:
    """Reads the JSON values of one file. `take` raises ValueError for a bad value, and the next is read."""

    def __init__(self, field: str | None = None) -> None:
        self.field = field

    def take(self, value: Any, source: Source) -> Iterable[Item]:
        raise NotImplementedError

    def finish(self) -> Iterable[Item]:
        return ()


def _has(*keys: str) -> Callable[[Any], bool]:
    wanted = frozenset(keys)
    return lambda value: isinstance(value, dict) and not wanted.isdisjoint(value)


def _is_message(value: Any) -> bool:
    return (
        isinstance(value, dict) and value.get("role") == "assistant" and ("content" in value or "tool_calls" in value)
    )


def _is_row(value: Any) -> bool:
    """A call may have a key such as `text` too, and a call is a generation."""
    return _has(*TEXT_KEYS)(value) and not _has("arguments", "parameters", "tool_call", "tool_calls")(value)


# Within each sort of kind, the first row that fits wins.
KINDS: dict[str, JsonKind | LineKind | TextKind] = {
    "records": JsonKind("records", _has("raw", "chunks")),
    "messages": JsonKind("messages", _is_message),
    "dataset": JsonKind("dataset", _is_row),
    "snippet": TextKind("snippet", r"""\A\s*(?:["']|```|~~~)"""),
    "text": TextKind("text", ""),
}


def load(kind: str) -> Any:
    return import_module(f"{__package__}.{KINDS[kind].module}")

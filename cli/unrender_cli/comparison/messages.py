"""`unrender.comparison` for messages that are still dictionaries."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from unrender import comparison
from unrender.comparison import ALL_FIELDS, Difference, Kind
from unrender.message import Message

__all__ = ["Difference", "Kind", "SentCall", "calls_of", "compare"]


@dataclass(frozen=True, slots=True)
class SentCall:
    """A call's name, and its arguments as they were sent."""

    index: int
    name: str
    arguments: str

    def __str__(self) -> str:
        return f"{self.name}({self.arguments})"


def compare(
    left: Mapping[str, Any],
    right: Mapping[str, Any],
    *,
    fields: Collection[str] = ALL_FIELDS,
    markers: Collection[str] = (),
) -> list[Difference]:
    return comparison.compare(Message.read(left), Message.read(right), fields=fields, markers=markers)


def calls_of(message: Mapping[str, Any], *, with_arguments: bool = True) -> list[SentCall]:
    calls = enumerate(Message.read(message).calls)
    return [SentCall(index, call.name, call.arguments_json if with_arguments else "") for index, call in calls]

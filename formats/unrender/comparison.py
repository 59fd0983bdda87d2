"""Compare two messages by meaning.

Call ids do not count, an empty text equals none, and arguments are JSON values: `1` equals `1.0`, but neither
equals `true` or `"1"`. Kinds read from left to right, so a lost call is one that only the left message has.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from enum import StrEnum
from itertools import repeat
from typing import Literal, TypeVar

from unrender.message import Call, Message
from unrender.text.json_text import Spelled, canonical, dumps, loads

ALL_FIELDS = ("content", "reasoning_content", "tool_calls", "arguments")

_ABSENT = object()

T = TypeVar("T")
Keys = Iterable[Callable[[T], Hashable | None]]
Side = Literal["left", "right"]


class Kind(StrEnum):
    """How two results differ, most serious first."""

    CALL_LOST = "call-lost"
    CALL_INVENTED = "call-invented"
    CALL_RECOVERED = "call-recovered"  # The right has a call that the left lost or left in its text.
    NAME_CHANGED = "name-changed"
    ORDER_CHANGED = "order-changed"
    INVALID_JSON = "invalid-json"
    TYPE_CHANGED = "type-changed"
    VALUE_CHANGED = "value-changed"
    MARKUP_LEAKED = "markup-leaked"
    REASONING_MOVED = "reasoning-moved"
    TEXT_CHANGED = "text-changed"
    # Flaws of a server's reply that its message does not show. `compare` never returns these three.
    BAD_INDEX = "bad-index"
    BAD_ID = "bad-id"
    BAD_FINISH = "bad-finish"
    WHITESPACE = "whitespace"  # In content or reasoning. In an argument, whitespace is a changed value.


@dataclass(frozen=True, slots=True)
class Difference:
    """What each message has at `path`: a text, a call or a JSON value, or None for nothing."""

    kind: Kind
    path: str
    left: str | None
    right: str | None
    side: Side | None = None  # Which message holds the leaked markup or the invalid JSON.


def compare(
    left: Message,
    right: Message,
    *,
    fields: Collection[str] = ALL_FIELDS,
    markers: Collection[str] = (),
    same_digits: bool = False,
) -> list[Difference]:
    """List the differences in `fields`. A text with more `markers` than the other text has leaked markup.

    With `same_digits`, `1.50` differs from `1.5`.
    """
    texts = list(_compare_texts(left, right, fields, markers))
    if "tool_calls" not in fields:
        return texts
    old, new = left.calls, right.calls
    if "arguments" not in fields:
        old, new = (tuple(Call(call.name) for call in calls) for calls in (old, new))
    return [*_compare_calls(old, new, texts, same_digits), *texts]


def match_calls(left: Sequence[T], right: Sequence[T], keys: Keys[T]) -> dict[int, int]:
    """Map the index of each left item that has a partner to the index of that partner, in the left's order.

    Items are paired by each key in turn. A key of None matches nothing.
    """
    partners: dict[int, int] = {}
    free = dict(enumerate(right))
    for key in keys:
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        for index, item in free.items():
            waiting[key(item)].append(index)
        waiting.pop(None, None)
        for index, item in enumerate(left):
            if index not in partners and (alike := waiting.get(key(item))):
                partners[index] = alike.popleft()
                del free[partners[index]]
    return dict(sorted(partners.items()))


def match_up(left: list[T], right: list[T], keys: Keys[T]) -> tuple[list[tuple[T, T]], list[T], list[T]]:
    """Pair items as `match_calls` does. Return the pairs, and the items of each side that have no partner."""
    partners = match_calls(left, right, keys)
    matched = set(partners.values())
    only_left = [item for index, item in enumerate(left) if index not in partners]
    only_right = [item for index, item in enumerate(right) if index not in matched]
    return [(left[old], right[new]) for old, new in partners.items()], only_left, only_right


def by_name(call: Call) -> Hashable:
    return call.name


def by_arguments(call: Call) -> Hashable:
    return canonical(call.arguments_json)


def by_name_and_arguments(call: Call) -> Hashable:
    return call.name, by_arguments(call)


def _squeeze(text: str) -> str:
    return "".join(text.split())


def _compare_texts(
    left: Message, right: Message, fields: Collection[str], markers: Collection[str]
) -> Iterator[Difference]:
    texts = {
        "reasoning_content": (left.reasoning, right.reasoning),
        "content": (left.content or "", right.content or ""),
    }
    pairs = {name: pair for name, pair in texts.items() if name in fields}
    changed = {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}
    if not changed:
        return
    left_words, right_words = ("".join(_squeeze(pair[side]) for pair in pairs.values()) for side in (0, 1))
    for marker in filter(None, map(_squeeze, markers)):
        left_words, right_words = left_words.replace(marker, ""), right_words.replace(marker, "")
    moved = left_words == right_words and sum(_squeeze(old) != _squeeze(new) for old, new in changed.values()) == 2
    for name, (old, new) in changed.items():
        side: Side | None = None
        if _squeeze(old) == _squeeze(new):
            kind = Kind.WHITESPACE
        elif moved:
            kind = Kind.REASONING_MOVED
        elif surplus := sum(new.count(marker) - old.count(marker) for marker in markers if marker.strip()):
            kind, side = Kind.MARKUP_LEAKED, "right" if surplus > 0 else "left"
        else:
            kind = Kind.TEXT_CHANGED
        yield Difference(kind, name, old or None, new or None, side)


def _compare_calls(
    left: Sequence[Call], right: Sequence[Call], texts: list[Difference], same_digits: bool
) -> Iterator[Difference]:
    if len(left) == len(right) and not any(map(_compare_call, left, right, repeat(same_digits))):
        return
    partners = match_calls(left, right, (by_name_and_arguments, by_name, by_arguments))
    for index, call in enumerate(left):
        if index not in partners:
            yield Difference(Kind.CALL_LOST, f"tool_calls[{index}]", str(call), None)
    matched = set(partners.values())
    surplus = {index: call for index, call in enumerate(right) if index not in matched}
    leaked = {
        name
        for name in {call.name for call in surplus.values()}
        if any((text.left or "").count(name) > (text.right or "").count(name) for text in texts)
    }
    for index, call in surplus.items():
        if call.name not in leaked:
            kind = Kind.CALL_INVENTED
        else:  # A call that no client can use is not recovered.
            kind = Kind.INVALID_JSON if _load(call.arguments_json) is _ABSENT else Kind.CALL_RECOVERED
        yield Difference(kind, f"tool_calls[{index}]", None, str(call))
    for old, new in partners.items():
        yield from _compare_call(left[old], right[new], same_digits, old)
    if (order := list(partners.values())) != sorted(order):
        expected, actual = ("\n".join(str(right[index]) for index in indexes) for indexes in (order, sorted(order)))
        yield Difference(Kind.ORDER_CHANGED, "tool_calls", expected, actual)


def _compare_call(old: Call, new: Call, same_digits: bool, index: int = 0) -> list[Difference]:
    found = []
    if old.name != new.name:
        found.append(Difference(Kind.NAME_CHANGED, f"tool_calls[{index}].name", old.name, new.name))
    if old.arguments_json != new.arguments_json:
        path = f"tool_calls[{index}].arguments"
        found += _compare_arguments(old.arguments_json, new.arguments_json, path, same_digits)
    return found


def _load(text: str) -> object:
    try:
        return loads(text)
    except (ValueError, RecursionError):
        return _ABSENT


def _json_type(value: object) -> type:
    return float if type(value) in (int, Spelled) else type(value)


def _exact(value: object, same_digits: bool) -> object:
    """Convert a number to its digits or a Decimal, since a float would hide that a parser rounded it."""
    if _json_type(value) is not float:
        return value
    try:
        return dumps(value) if same_digits else Decimal(dumps(value))
    except InvalidOperation:  # The exponent is too large for a Decimal.
        return dumps(value)


def _compare_arguments(left: str, right: str, path: str, same_digits: bool) -> Iterator[Difference]:
    old, new = _load(left), _load(right)
    if old is _ABSENT or new is _ABSENT:
        yield Difference(Kind.INVALID_JSON, path, left, right, "right" if new is _ABSENT else "left")
        return
    pending = [(path, old, new)]
    while pending:
        path, old, new = pending.pop()
        if isinstance(old, dict) and isinstance(new, dict):
            keys = reversed(old | new)
            pending += [(f"{path}.{key}", old.get(key, _ABSENT), new.get(key, _ABSENT)) for key in keys]
        elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            pending += [(f"{path}[{index}]", old[index], new[index]) for index in reversed(range(len(old)))]
        elif old is _ABSENT or new is _ABSENT:
            was, now = (None if value is _ABSENT else dumps(value) for value in (old, new))
            yield Difference(Kind.VALUE_CHANGED, path, was, now)
        elif _json_type(old) is not _json_type(new):
            yield Difference(Kind.TYPE_CHANGED, path, dumps(old), dumps(new))
        elif _exact(old, same_digits) != _exact(new, same_digits):
            yield Difference(Kind.VALUE_CHANGED, path, dumps(old), dumps(new))

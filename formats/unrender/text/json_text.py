"""JSON text, read and written so that every number keeps its digits."""

import json
import math
import re
from collections.abc import Iterator
from itertools import repeat
from json.encoder import encode_basestring
from typing import Any, Final, NoReturn

JSON_NUMBER: Final = r"-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++)?"
CONSTANTS: Final = {"true": "true", "false": "false", "null": "null", "True": "true", "False": "false", "None": "null"}

_JSON_NUMBER: Final = re.compile(JSON_NUMBER)
_DECIMAL: Final = re.compile(r"([-+]?)([0-9]*+)(?:(\.)([0-9]*+))?([eE][-+]?[0-9]++)?")
_OTHER_BASE: Final = re.compile(r"[-+]?0(?:[xX][0-9a-fA-F]{1,256}|[oO][0-7]{1,256}|[bB][01]{1,256})")
_DIGIT_GROUPS: Final = re.compile(r"(?<=[0-9])_(?=[0-9])")

_MAX_DIGITS: Final = 4000  # Python refuses to convert much longer integers.

quoted = encode_basestring


def escaped(text: str) -> str:
    """Escape `text` for the inside of a JSON string."""
    return encode_basestring(text)[1:-1]


def number(word: str, zero_padded: bool = True) -> str | None:
    """Convert a JSON or Python number to JSON, or return None. `07` is neither, but models write it."""
    if _JSON_NUMBER.fullmatch(word):
        return word
    if _OTHER_BASE.fullmatch(word):
        return str(int(word, 0))
    found = _DECIMAL.fullmatch(_DIGIT_GROUPS.sub("", word))
    if found is None:
        return None
    sign, whole, point, fraction, exponent = found.groups("")
    if not (whole or fraction) or (not zero_padded and len(whole) > 1 and whole[0] == "0"):
        return None
    return sign.strip("+") + (whole.lstrip("0") or "0") + (point and f".{fraction or 0}") + exponent


class Spelled(float):
    """A number that Python would write with other digits, such as `1.50`."""

    digits: str


def _spelled(digits: str) -> Spelled:
    spelled = Spelled(digits)
    spelled.digits = digits
    return spelled


def read_float(digits: str) -> float:
    return value if repr(value := float(digits)) == digits else _spelled(digits)


def _read_int(digits: str) -> float:
    return int(digits) if len(digits) <= _MAX_DIGITS and digits != "-0" else _spelled(digits)


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


def decoder(**hooks: Any) -> json.JSONDecoder:
    """Make a decoder of strict JSON, whose values `dumps` writes back with the same digits."""
    return json.JSONDecoder(parse_int=_read_int, parse_float=read_float, parse_constant=_refuse, **hooks)


class RepeatedKeyError(Exception):
    """An object has the same key twice."""


def _unique_members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise RepeatedKeyError
    return members


loads = decoder().decode
loads_unique = decoder(object_pairs_hook=_unique_members).decode


def dumps(value: Any, *, compact: bool = False, max_depth: float = math.inf) -> str:
    """Write a value as JSON, with null for NaN. Raises RecursionError beyond `max_depth`."""
    comma, colon = (",", ":") if compact else (", ", ": ")
    parts: list[str] = []  # A comma follows every value, until a closer takes its place.
    outer: list[tuple[Iterator[tuple[Any, Any]], str]] = []
    members: Iterator[tuple[Any, Any]] = iter([(..., value)])
    while True:
        for key, item in members:
            if key is not ...:
                parts.append(quoted(str(key)) + colon)
            if isinstance(item, str):
                parts += quoted(item), comma
            elif not isinstance(item, (dict, list, tuple)):
                parts += _scalar(item), comma
            elif len(outer) > max_depth:
                raise RecursionError("the value is nested too deeply")
            else:
                opener, closer = ("{", "}") if isinstance(item, dict) else ("[", "]")
                parts += opener, ""
                outer.append((members, closer))
                members = iter(item.items()) if isinstance(item, dict) else zip(repeat(...), item)
                break
        else:
            if not outer:
                return "".join(parts[:-1])
            members, parts[-1] = outer.pop()
            parts.append(comma)


def _scalar(value: object) -> str:
    if type(value) is int:
        return str(value)
    if isinstance(value, Spelled):
        return value.digits
    return "null" if isinstance(value, float) and not math.isfinite(value) else json.dumps(value)


def canonical(text: str) -> str:
    """Normalize a JSON text: its spacing, its escapes, the order of keys and a number's last digits."""
    try:
        return json.dumps(loads(text), sort_keys=True)
    except (ValueError, RecursionError):
        return text

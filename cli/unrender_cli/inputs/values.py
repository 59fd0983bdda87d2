"""JSON and Python literals as inputs hold them, read without changing a number or a lone surrogate."""

import json
import re
import warnings
from typing import Any

Object = dict[str, Any]


class _Spelled(float):
    """A number that a float would write with other digits."""

    digits: str


def _number(digits: str) -> float:
    if repr(number := float(digits)) == digits:
        return number
    spelled = _Spelled(digits)
    spelled.digits = digits
    return spelled


decode_at = json.JSONDecoder(parse_float=_number).raw_decode


def json_object(text: str) -> Object:
    """The object that `text` starts with, or an empty one: logs cut and garble what they quote."""
    try:
        value = decode_at(text.lstrip())[0]
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def json_text(value: Any) -> str:
    """A value that was read here, as JSON again."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json_text(key)}: {json_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(json_text, value)) + "]"
    return value.digits if isinstance(value, _Spelled) else json.dumps(value, ensure_ascii=False)


PYTHON_STRING = r"""(?:'[^'\\\n]*+(?:\\.[^'\\\n]*+)*+'|"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+")"""


def python_value(literal: str) -> Any:
    """The value of a Python literal, or None if it is none."""
    if re.fullmatch(r"'[^'\\\n]*'", literal):
        return literal[1:-1]
    import ast

    try:
        with warnings.catch_warnings(action="ignore"):  # An unknown escape warns, and stays as written.
            return ast.literal_eval(literal)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None


def text_at(value: Any, *path: str | int) -> str | None:
    return found if isinstance(found := dig(value, *path), str) else None


def list_at(value: Any, *path: str | int) -> list[Any]:
    return found if isinstance(found := dig(value, *path), list) else []


def dig(value: Any, *path: str | int) -> Any:
    """`value[a][b]…`, or None where the path leads nowhere."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and -len(value) <= step < len(value):
            value = value[step]
        else:
            return None
    return value

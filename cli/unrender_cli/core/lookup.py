"""JSON and Python literals as inputs hold them, and look-ups in values of unknown shape."""

import json
import os
import re
import warnings
from collections.abc import Collection, Iterator
from typing import Any

import tomli

from unrender.text.json_text import read_float

Object = dict[str, Any]


# Logs are full of integers, which the decoder reads several times as fast when it has no hook for them.
_DECODER = json.JSONDecoder(parse_float=read_float)
decode, decode_at = _DECODER.decode, _DECODER.raw_decode


def load_table(module_file: str, name: str) -> Object:
    """Read the TOML file `name` from the folder of a module."""
    with open(os.path.join(os.path.dirname(module_file), name), "rb") as file:
        return tomli.load(file)


def json_object(text: str) -> Object:
    """The object that `text` starts with, or an empty one: logs cut and garble what they quote."""
    try:
        value = decode_at(text.lstrip())[0]
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


PYTHON_STRING = r"""(?:'[^'\\\n]*+(?:\\.[^'\\\n]*+)*+'|"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+")"""
_USUAL_STRING = r"""'(?:[^'\\\n]++|\\[\\'"nrt])*+'"""
_MOST_SYNTAX = 150_000  # Characters outside strings. Python's parser takes 250 bytes for each.


def python_value(literal: str) -> Any:
    """The value of a Python literal, or None if it is none that JSON can hold."""
    if re.fullmatch(_USUAL_STRING, literal):  # Python's parser is slow to start.
        return literal[1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape")
    if re.fullmatch(r"[1-9][0-9]{0,17}", literal):
        return int(literal)
    if len(literal) > _MOST_SYNTAX and len(re.sub(PYTHON_STRING, "", literal)) > _MOST_SYNTAX and literal[0] in "{[":
        return None
    import ast

    try:
        with warnings.catch_warnings(action="ignore"):  # An unknown escape warns, and stays as written.
            value = ast.literal_eval(literal)
        return value if isinstance(value, str) else json.loads(json.dumps(value))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None


def text_at(value: Any, *path: str | int) -> str | None:
    return found if isinstance(found := dig(value, *path), str) else None


def list_at(value: Any, *path: str | int) -> list[Any]:
    return found if isinstance(found := dig(value, *path), list) else []


def strings_in(value: Any, skipped_keys: Collection[str]) -> Iterator[str]:
    """Yield the strings in a JSON value in order, except for those under the skipped keys."""
    waiting = [value]
    while waiting:
        if isinstance(value := waiting.pop(), str):
            yield value
        elif isinstance(value, dict):
            waiting += [item for key, item in reversed(value.items()) if key not in skipped_keys]
        elif isinstance(value, list):
            waiting += reversed(value)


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

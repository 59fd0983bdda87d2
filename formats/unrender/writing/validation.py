"""Checks a message that a caller wants written, and names what is wrong with it."""

import math
from collections.abc import Mapping
from typing import Any

from unrender.engine.faults import MAX_DEPTH
from unrender.errors import RenderError
from unrender.message import Call, Message
from unrender.text.json_text import RepeatedKeyError, Spelled, dumps, loads_unique

_TOO_DEEP = f"are nested more than {MAX_DEPTH} levels deep"


def validate_message(message: Mapping[str, Any]) -> Message:
    """Read a message as `Message.read` does, but raise RenderError if it is malformed."""
    if not isinstance(message, Mapping) or message.get("role", "assistant") != "assistant":
        raise RenderError("this is not an assistant's message")
    calls = message.get("tool_calls") or ()
    if not isinstance(calls, list | tuple):
        raise RenderError("`tool_calls` must be a list")
    reasoning = _text(message.get("reasoning_content") or message.get("reasoning"), "`reasoning_content`")
    content = _text(message.get("content"), "`content`")
    return Message(content, reasoning, tuple(_call(call, number) for number, call in enumerate(calls, 1)))


def _text(given: object, what: str) -> str:
    if not isinstance(given, str | None):
        raise RenderError(f"{what} must be a string")
    return given or ""


def _call(call: Any, number: int) -> Call:
    function = call.get("function", call) if isinstance(call, Mapping) else None
    if not isinstance(function, Mapping) or not (name := _text(function.get("name"), f"the name of call {number}")):
        raise RenderError(f"call {number} has no name")
    try:
        arguments = _arguments(function.get("arguments"))
    except RenderError as error:
        raise RenderError(f"the arguments of {name} {error}") from None
    return Call(name, arguments, _text(call.get("id"), f"the id of call {number}"))


def _arguments(given: object) -> str:
    if given is None or (isinstance(given, str) and not given.strip()):
        return "{}"
    try:
        value = loads_unique(given) if isinstance(given, str) else given
    except RepeatedKeyError:
        raise RenderError("have the same key twice") from None
    except RecursionError:
        raise RenderError(_TOO_DEEP) from None
    except ValueError as error:
        raise RenderError(f"are not JSON: {error}") from None
    if not isinstance(value, dict):
        raise RenderError("are not a JSON object")
    _check_value(value, 0)
    return given if isinstance(given, str) else dumps(value)


def _check_value(value: object, depth: int) -> None:
    if isinstance(value, dict | list):
        if depth > MAX_DEPTH:
            raise RenderError(_TOO_DEEP)
        if isinstance(value, dict) and not all(isinstance(key, str) for key in value):
            raise RenderError("have a key that is not a string")
        for item in value.values() if isinstance(value, dict) else value:
            _check_value(item, depth + 1)
    elif not (isinstance(value, str | int | Spelled | None) or (isinstance(value, float) and math.isfinite(value))):
        raise RenderError(f"hold {value!r:.40}, which is not a JSON value")

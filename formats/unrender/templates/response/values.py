"""The values of fields: the transforms that reshape them, and the tool calls that they hold."""

import math
import re
from json import JSONEncoder
from typing import Any, Final

from unrender.engine.emitter import Emitter
from unrender.engine.faults import MAX_DEPTH, Broken, too_deep
from unrender.engine.values.bare import typed
from unrender.engine.values.nested import read_complete
from unrender.errors import SpecError
from unrender.message import Call
from unrender.text.json_text import Spelled, dumps, loads
from unrender.tools import STRING, Types, argument_types

_PLACEHOLDER: Final = re.compile(r"\{(\w+(?:\.\w+)*)\}")
_PLAIN_TYPES: Final = frozenset((str, int, bool, type(None)))
_encode = JSONEncoder(ensure_ascii=False, check_circular=False).encode
CALLS: Final = "tool_calls"


def to_json(value: Any) -> str:
    if type(value) is dict and _PLAIN_TYPES.issuperset(map(type, value.values())):
        return _encode(value)  # A flat object without floats needs no special care.
    try:
        return dumps(value, max_depth=MAX_DEPTH)
    except RecursionError:
        raise too_deep() from None


def to_python(value: Any) -> Any:
    """Convert to Python's own numbers. A number that fits neither int nor float becomes a string."""
    if isinstance(value, dict):
        return {key: to_python(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(to_python, value))
    if isinstance(value, Spelled):
        return value.digits if not math.isfinite(value) else 0 if value.digits == "-0" else float(value)
    return value


class Transform:
    """A transform, or a part of a transform, parsed once. `path` is its place in the template, for errors."""

    def __init__(self, given: Any, path: str) -> None:
        found = _PLACEHOLDER.search(given) if isinstance(given, str) else None
        if found and found[0] != given:
            raise SpecError(f"{path}: {given!r} mixes a placeholder with text; a placeholder must stand alone")
        self._given = given
        self._keys = found[1].split(".") if found else []
        self._members = [(key, Transform(given[key], path)) for key in given] if isinstance(given, dict) else None
        self._items = [Transform(part, path) for part in given] if isinstance(given, list) else None

    def filled(self, scope: dict[str, Any]) -> Any:
        """Return the transform with each placeholder replaced by its value in `scope`."""
        if self._keys:
            value: Any = scope
            for key in self._keys:
                if not isinstance(value, dict) or key not in value:
                    raise Broken(f"there is no `{key}` for the placeholder {self._given}")
                value = value[key]
            return value
        if self._members is not None:
            return {key: part.filled(scope) for key, part in self._members}
        return self._given if self._items is None else [part.filled(scope) for part in self._items]


def calls_in(value: Any) -> list[tuple[Call, str]]:
    """Read a call, with or without OpenAI's wrapper, or lists of calls. Each comes with its unknown keys as JSON."""
    if isinstance(value, list):
        return [call for item in value for call in calls_in(item)]
    keys = dict(value) if isinstance(value, dict) else {}
    if isinstance(keys.get("function"), dict):
        keys |= keys.pop("function")
    name = keys.pop("name", None)
    if not (name and isinstance(name, str)):
        raise Broken("the call has no name")
    arguments = keys.pop("arguments" if "arguments" in keys else "parameters", None) or "{}"
    text = read_complete(arguments.strip() or "{}")[0] if isinstance(arguments, str) else to_json(arguments)
    if not text.startswith("{"):
        raise Broken("the arguments are not an object")
    written_id = keys.pop("id") if isinstance(keys.get("id"), str) else ""
    keys.pop("type", None)
    return [(Call(name, text, written_id), to_json(keys) if keys else "")]


def apply_schemas(value: Any, emitter: Emitter, has_types: bool) -> None:
    """Convert string arguments to their schema's types. With `has_types`, a string stays if the schema allows it."""
    if isinstance(value, list):
        for item in value:
            apply_schemas(item, emitter, has_types)
        return
    function = value.get("function") if isinstance(value, dict) else None
    if not isinstance(function, dict) or emitter.tools is None:
        return
    name, arguments = function.get("name"), function.get("arguments")
    if not (isinstance(name, str) and isinstance(arguments, dict)):
        return
    parameters = emitter.tools.parameters(name)
    for key, argument in arguments.items():
        types = argument_types(parameters, key) if isinstance(argument, (str, list)) else None
        if not types or types == STRING or (has_types and "string" in types):
            continue
        if isinstance(argument, list) and "array" not in types:  # The values of a repeated key.
            arguments[key] = [_typed(item, key, types, emitter) for item in argument]
        else:
            arguments[key] = _typed(argument, key, types, emitter)


def _typed(value: Any, key: str, types: Types, emitter: Emitter) -> Any:
    if not isinstance(value, str):
        return value
    if "boolean" in types and {"integer", "number"}.isdisjoint(types) and value.strip() in ("0", "1"):
        return value.strip() == "1"
    return loads(typed(emitter, key, types, value, 0))

"""The tool calls in a field's value, and the types that the tools' schemas give their arguments."""

from typing import Any, Final

from unrender.engine.emitter import Emitter
from unrender.engine.faults import Broken
from unrender.engine.values.bare import typed
from unrender.engine.values.whole import read_whole
from unrender.message import Call
from unrender.templates.response.transforms import to_json
from unrender.text.json_text import loads
from unrender.tools import STRING, Types, argument_types

CALLS: Final = "tool_calls"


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
    text = read_whole(arguments.strip() or "{}")[0] if isinstance(arguments, str) else to_json(arguments)
    if not text.startswith("{"):
        raise Broken("the arguments are not an object")
    written_id = keys.pop("id") if isinstance(keys.get("id"), str) else ""
    keys.pop("type", None)
    return [(Call(name, text, written_id), to_json(keys) if keys else "")]


def apply_schemas(value: Any, remarks: Emitter, has_types: bool) -> None:
    """Type the arguments that are strings. With `has_types` they were quoted, so they stay strings where they may."""
    if isinstance(value, list):
        for item in value:
            apply_schemas(item, remarks, has_types)
        return
    function = value.get("function") if isinstance(value, dict) else None
    if not isinstance(function, dict) or remarks.tools is None:
        return
    name, arguments = function.get("name"), function.get("arguments")
    if not (isinstance(name, str) and isinstance(arguments, dict)):
        return
    parameters = remarks.tools.parameters(name)
    for key, argument in arguments.items():
        types = argument_types(parameters, key) if isinstance(argument, (str, list)) else None
        if not types or types == STRING or (has_types and "string" in types):
            continue
        if isinstance(argument, list) and "array" not in types:  # The values of a repeated key.
            arguments[key] = [_typed(item, key, types, remarks) for item in argument]
        else:
            arguments[key] = _typed(argument, key, types, remarks)


def _typed(value: Any, key: str, types: Types, remarks: Emitter) -> Any:
    if not isinstance(value, str):
        return value
    if "boolean" in types and {"integer", "number"}.isdisjoint(types) and value.strip() in ("0", "1"):
        return value.strip() == "1"
    return loads(typed(remarks, key, types, value, 0))

"""Makes schemas and tools that fit given values."""

from collections.abc import Iterable
from typing import Any

from unrender.engine.faults import MAX_DEPTH
from unrender.message import Call
from unrender.writing.literals import type_of


def tools_for(calls: Iterable[Call], levels: int = MAX_DEPTH) -> list[dict[str, Any]]:
    """Make tool definitions that the calls fit, with types down to `levels` levels of nesting."""
    arguments: dict[str, list[Any]] = {}
    for call in calls:
        arguments.setdefault(call.name, []).append(call.decode_arguments())
    return [
        {"type": "function", "function": {"name": name, "parameters": schema_of(values, levels)}}
        for name, values in arguments.items()
    ]


def schema_of(values: list[Any], levels: int = MAX_DEPTH) -> dict[str, Any]:
    """Make the narrowest schema that all the values fit."""
    types = list(dict.fromkeys("integer" if type(value) is int else type_of(value) for value in values))
    if "number" in types and "integer" in types:
        types.remove("integer")
    schema: dict[str, Any] = {"type": types[0] if len(types) == 1 else types}
    if levels and (items := [item for value in values if isinstance(value, list) for item in value]):
        schema["items"] = schema_of(items, levels - 1)
    if levels and "object" in types:
        members: dict[str, list[Any]] = {}
        for value in values:
            for key, item in value.items() if isinstance(value, dict) else ():
                members.setdefault(key, []).append(item)
        schema["properties"] = {key: schema_of(each, levels - 1) for key, each in members.items()}
    return schema

"""Writes values as templates do: as JSON, as Python prints them, or in Gemma's syntax."""

from collections.abc import Iterable
from typing import Any

from unrender.spec import Calls, Render
from unrender.text.json_text import Spelled, quoted

_JSON_WORDS = {True: "true", False: "false", None: "null"}
_TYPES = {str: "string", bool: "boolean", dict: "object", list: "array", type(None): "null"}
_ALL_TYPES = frozenset(_TYPES.values())
INDENT = "    "


def type_of(value: object) -> str:
    """Return JSON's name for the type of a value."""
    return next((name for kind, name in _TYPES.items() if isinstance(value, kind)), "number")


class Literals:
    def __init__(self, calls: Calls, render: Render) -> None:
        self._render = render
        self._delimiter = calls.string_delimiter
        usual = _ALL_TYPES if calls.body == "python" else frozenset()
        self._in_python = usual.union(render.python_types).difference(render.json_types)
        self._comma, self._colon = (",", ":") if self._delimiter or render.spacing == "compact" else (", ", ": ")

    def members(self, value: dict[str, Any]) -> Iterable[tuple[str, Any]]:
        """Return an object's members, in the order in which they are written."""
        if self._render.key_order == "given":
            return value.items()
        is_caseless = self._render.key_order == "sorted_caseless"
        return sorted(value.items(), key=lambda member: member[0].lower() if is_caseless else member[0])

    def write(self, value: Any, *, envelope: bool = False) -> str:
        """Write a value in the syntax that the format uses for its type. An `envelope` keeps its order of keys."""
        indent = "\n" if self._render.spacing == "indented" else ""
        return self._write(value, type_of(value) in self._in_python, indent, envelope)

    def _write(self, value: Any, python: bool, indent: str, keeps_order: bool = False) -> str:
        if isinstance(value, str):
            return self._string(value, python)
        if value is None or isinstance(value, bool):
            # Gemma's containers are neither JSON nor Python, so inside them the spelling depends on the value's type.
            is_python = type_of(value) in self._in_python if self._delimiter else python
            return str(value) if is_python else _JSON_WORDS[value]
        if not isinstance(value, dict | list):
            return value.digits if isinstance(value, Spelled) else repr(value)
        inner = indent and indent + INDENT
        if isinstance(value, list):
            brackets, items = "[]", [self._write(item, python, inner) for item in value]
        else:
            members = value.items() if keeps_order else self.members(value)
            brackets = "{}"
            items = [self._key(key, python) + self._colon + self._write(item, python, inner) for key, item in members]
        inside = inner + f",{inner}".join(items) + indent if indent and items else self._comma.join(items)
        return brackets[0] + inside + brackets[1]

    def _key(self, key: str, python: bool) -> str:
        return key if self._delimiter else self._string(key, python)

    def _string(self, text: str, python: bool) -> str:
        if self._delimiter:
            return self._delimiter + text + self._delimiter
        return repr(text) if python and self._render.quote == "'" else quoted(text)

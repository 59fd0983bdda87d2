"""The tools that a request offered, and the types that their schemas declare."""

from collections.abc import Iterator, Sequence
from typing import Any, Final

from unrender.errors import ToolsError

Schema = dict[str, Any]
Types = tuple[str, ...]
STRING: Final[Types] = ("string",)

_TYPE_OF: Final = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
# Data sets and hand-written tools use Python's names for types.
_TYPE_NAMES: Final = {
    **{name: name for name in (*_TYPE_OF.values(), "null")},
    **{kind.__name__: name for kind, name in _TYPE_OF.items()},
    "double": "number",
    "tuple": "array",
    "text": "string",
}
_ONE_TYPE: Final = {spelling: STRING if name == "string" else (name,) for spelling, name in _TYPE_NAMES.items()}
# Tools of the Responses API that have only a type, and that the client runs.
_CLIENT_TOOLS: Final = ("shell", "local_shell", "apply_patch", "computer", "computer_use_preview")
_SCHEMA_KEYWORDS: Final = frozenset(
    ("type", "description", "enum", "const", "$ref", "anyOf", "oneOf", "allOf", "title")
)
_OBJECT_KEYWORDS: Final = _SCHEMA_KEYWORDS.union(
    ("properties", "required", "additionalProperties", "patternProperties", "propertyOrdering", "minProperties"),
    ("maxProperties", "dependentRequired", "$schema", "$id", "$comment", "$defs", "definitions", "examples", "strict"),
)


class Tools:
    """Tool definitions in the shape of OpenAI's chat or Responses API, or Anthropic's, by name."""

    __slots__ = ("_functions",)

    def __init__(self, definitions: Sequence[Any]) -> None:
        if not isinstance(definitions, (list, tuple)):
            raise ToolsError(f"tools must be a list, not {type(definitions).__name__}")
        self._functions: dict[str, Schema] = {}
        for definition in definitions:
            try:
                function = definition["function"]
                if type(function["parameters"]) is dict and type(function["name"]) is str:
                    self._functions[function["name"]] = function
                    continue
            except (LookupError, TypeError):
                pass  # The definition has another shape.
            self._add(definition, definitions)

    def _add(self, definition: Any, definitions: Sequence[Any]) -> None:
        function = definition.get("function", definition) if isinstance(definition, dict) else None
        if not isinstance(function, dict):
            fault = "is not an object"
        elif not isinstance(name := function.get("name"), str):
            kind = definition.get("type", "function")
            fault = "has no name" if kind == "function" else ""
            if kind in _CLIENT_TOOLS:
                self._functions[kind.removesuffix("_use_preview")] = {"parameters": {}}
        elif function.get("type") == "namespace" and isinstance(function.get("tools"), list):
            self._add_namespace(name, Tools(function["tools"]))
            return
        elif isinstance(parameters := function.get("parameters") or function.get("input_schema") or {}, dict):
            self._functions[name], fault = {"parameters": parameters}, ""
        else:
            fault = f"({name}) has parameters that are not a JSON Schema object"
        if fault:
            raise ToolsError(f"tool {definitions.index(definition) + 1} {fault}")

    def _add_namespace(self, namespace: str, members: "Tools") -> None:
        """A call names the member alone. In the prompt, vLLM and SGLang put the namespace before the name."""
        for name, function in members._functions.items():
            for spelling in (name, f"{namespace}__{name}", f"{namespace}.{name}"):
                self._functions.setdefault(spelling, function)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tools, ([{**function, "name": name} for name, function in self._functions.items()],)

    def __contains__(self, name: object) -> bool:
        return name in self._functions

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def parameters(self, name: str) -> Schema:
        """Return the JSON Schema of a tool's arguments; empty for an unknown tool."""
        parameters: Schema = self._functions[name]["parameters"] if name in self._functions else {}
        return parameters


def as_tools(tools: Tools | Sequence[Any] | None) -> Tools | None:
    return tools if tools is None or isinstance(tools, Tools) else Tools(tools)


def is_parameters_schema(value: Any) -> bool:
    """Whether a value is the JSON Schema of a tool's parameters, and not arguments with names such as `type`."""
    properties = value.get("properties") if isinstance(value, dict) else None
    if not isinstance(properties, dict) or not _OBJECT_KEYWORDS.issuperset(value):
        return False
    kind = value.get("type", "object" if properties else None)
    return _TYPE_NAMES.get(str(kind).lower()) == "object" and all(
        isinstance(each, dict) and not (each and _SCHEMA_KEYWORDS.isdisjoint(each)) for each in properties.values()
    )


def argument_types(parameters: Schema, key: str) -> Types | None:
    try:
        schema = parameters["properties"][key]
        if "nullable" not in schema:
            return _ONE_TYPE[schema["type"]]
    except (LookupError, TypeError):
        pass  # The schema is not one plain type.
    return declared_types(member_schemas([parameters], key, parameters), parameters) if parameters else None


def declared_types(schemas: list[Any], root: Schema) -> Types | None:
    """List the types that any of the schemas allows, in order. Return None if none is declared.

    Beside other types, each string of an `enum` is listed too, in quotes, since it must not be read as one of those.
    """
    branches = _branches(schemas, root)
    types = _types_in(branches)
    for schema in schemas[:1] if len(schemas) == 1 and isinstance(schemas[0], dict) else ():
        for part in schema["allOf"] if isinstance(schema.get("allOf"), list) else ():
            allowed = _types_in(_branches([part], root))
            types = [kind for kind in types if kind in allowed] or types
    if "string" in types and len(types) > 1:
        types += [f'"{value}"' for schema in branches for value in _choices(schema) if isinstance(value, str)]
    return tuple(types) or None


def _types_in(branches: list[Schema]) -> list[str]:
    types: list[str | None] = []
    for schema in branches:
        if kind := schema.get("type"):
            types += [_TYPE_NAMES.get(str(name).lower()) for name in (kind if isinstance(kind, list) else [kind])]
        elif choices := _choices(schema):
            types += [next((_TYPE_OF[kind] for kind in _TYPE_OF if isinstance(c, kind)), "null") for c in choices]
        elif "properties" in schema or "items" in schema:
            types.append("object" if "properties" in schema else "array")
        if schema.get("nullable") is True:
            types.append("null")
    return list(dict.fromkeys(filter(None, types)))


def _choices(schema: Schema) -> list[Any]:
    choices = [schema["const"]] if "const" in schema else schema.get("enum")
    return choices if isinstance(choices, list) else []


def member_schemas(schemas: list[Any], key: str, root: Schema) -> list[Any]:
    """List the schemas that may describe the member `key` of an object."""
    branches = _branches(schemas, root)
    named = [b["properties"][key] for b in branches if isinstance(b.get("properties"), dict) and key in b["properties"]]
    return named or [branch["additionalProperties"] for branch in branches if "additionalProperties" in branch]


def item_schemas(schemas: list[Any], index: int, root: Schema) -> list[Any]:
    """List the schemas that may describe item `index` of an array."""
    found = []
    for branch in _branches(schemas, root):
        listed = branch.get("prefixItems", branch.get("items"))
        found.append(listed[index] if isinstance(listed, list) and index < len(listed) else branch.get("items"))
    return found


def required_arguments(parameters: Schema) -> list[str]:
    """List the arguments that every call must have."""
    lists = (branch.get("required") for branch in _branches([parameters], parameters, ("allOf",)))
    return [name for names in lists if isinstance(names, list) for name in names if isinstance(name, str)]


def _branches(schemas: list[Any], root: Schema, keywords: Sequence[str] = ("allOf", "oneOf", "anyOf")) -> list[Schema]:
    """List the schemas and all that they refer to or combine. Each is listed once, so cycles end."""
    found: dict[int, Schema] = {}
    waiting = schemas[::-1]
    while waiting:
        schema = waiting.pop()
        if isinstance(schema, dict) and id(schema) not in found:
            found[id(schema)] = schema
            for keyword in keywords:
                if isinstance(parts := schema.get(keyword), list):
                    waiting += parts[::-1]
            if isinstance(reference := schema.get("$ref"), str):
                waiting.append(_resolve(reference, root))
    return list(found.values())


def _resolve(reference: str, root: Schema) -> Any:
    anchor, *steps = reference.split("/")
    target: Any = root if anchor == "#" else None
    for step in steps:
        if isinstance(target, list):
            target = {str(index): item for index, item in enumerate(target)}
        target = target.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
    return target

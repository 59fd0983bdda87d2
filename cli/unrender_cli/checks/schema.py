"""Checks a call's arguments against its tool's JSON Schema."""

import json
import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import Any, NoReturn
from urllib.parse import unquote

import jsonschema_rs

from unrender.message import Call
from unrender_cli.checks.findings import FAULTS, Finding
from unrender_cli.core.stdio import as_text, shortened

# Tool schemas often get these keywords wrong, as in `"required": true`. The rest of such a schema still applies.
_IGNORED_IF_INVALID = ("required", "description", "title", "examples", "format")
_MAX_IGNORED_KEYWORDS = 100
_KNOWN_DRAFT = r"https?://json-schema\.org/draft(?:-0[467]|/2019-09|/2020-12)/schema#?\Z"
_TOO_SLOW = "applying the schema takes too long"
_MAX_STEPS = 100_000  # How many subschemas may be applied to one value.
# Keywords whose subschemas apply to the value itself, and keywords whose subschemas apply to its members.
_ON_THE_VALUE = ("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies")
_ON_MEMBERS = (
    *("properties", "patternProperties", "additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
)
_HOLD_NAMED_SUBSCHEMAS = ("properties", "patternProperties", "dependentSchemas", "dependencies")
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")


def violations(call: Call, schema: dict[str, Any]) -> Iterator[Finding]:
    """Yield the first way in which the call breaks the schema, or a note if the schema cannot be applied."""
    try:
        try:
            violation = _first_violation(as_text(schema), call.arguments_json)
        except UnicodeEncodeError:
            violation = _first_violation(as_text(schema), _without_surrogates(call.arguments_json))
    except RecursionError:
        yield Finding(FAULTS["unusable-schema"], f"{call.name}: the schema is nested too deeply")
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        reason = str(error).partition("\n")[0]
        yield Finding(FAULTS["unusable-schema"], f"{call.name}: {shortened(reason)}")
    else:
        if violation:
            place = _json_path(violation.instance_path)
            yield Finding(FAULTS["schema-violation"], f"{call.name}{place}: {shortened(_message(violation))}")


def _first_violation(schema_text: str, arguments: str) -> jsonschema_rs.ValidationError | None:
    """Apply the schema to the arguments. Raises ValueError if the schema cannot be applied."""
    value = json.loads(arguments)
    if _has_references(schema_text) and _steps(schema_text, _depth(value)) > _MAX_STEPS:
        raise ValueError(_TOO_SLOW)
    validator = _compile(schema_text)
    if isinstance(validator, str):
        raise ValueError(validator)
    for error in validator.iter_errors(value):
        if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.BacktrackLimitExceeded):
            raise ValueError(_TOO_SLOW)
        if not (error.instance is None and _is_nullable(schema_text, tuple(error.schema_path[:-1]))):
            return error
    return None


@lru_cache(maxsize=256)
def _has_references(schema_text: str) -> bool:
    return any(keyword in schema_text for keyword in (*_REFERENCES, "unevaluated"))


@lru_cache(maxsize=256)
def _steps(schema_text: str, depth: int) -> int:
    """Estimate how many subschemas apply to one value that is nested this deep.

    References can make that number exponential, and the validator cannot be interrupted once it runs.
    """
    parts: list[dict[str, Any]] = []

    def collect(part: dict[str, Any]) -> dict[str, Any]:
        parts.append(part)
        return part

    root = json.loads(schema_text, object_hook=collect)
    by_id = {id(part): part for part in parts}
    anchored = [part for part in parts if part.keys() & {"$id", "$anchor", "$dynamicAnchor"}]

    def most(subschemas: Sequence[Any], depth: int) -> int:
        return max((count(id(each), depth) for each in subschemas if isinstance(each, dict)), default=0)

    @cache
    def count(part_id: int, depth: int) -> int:
        part, steps = by_id[part_id], 1
        for keyword, value in part.items():
            is_named = keyword in _HOLD_NAMED_SUBSCHEMAS and isinstance(value, dict)
            subschemas = list(value.values()) if is_named else value if isinstance(value, list) else [value]
            if keyword in _ON_THE_VALUE:
                steps += sum(most([each], depth) for each in subschemas)
            elif keyword in _ON_MEMBERS and depth:
                steps += most(subschemas, depth - 1)
            elif keyword in _REFERENCES and isinstance(value, str):
                pointer = [step.replace("~1", "/").replace("~0", "~") for step in unquote(value).split("/")[1:]]
                is_pointer = value == "#" or value.startswith("#/")
                steps += most([_at(root, pointer)] if is_pointer else _named_by(value, anchored), depth)
        return 2 * steps if "unevaluatedProperties" in part or "unevaluatedItems" in part else steps

    return count(id(root), depth)


def _named_by(reference: str, anchored: list[dict[str, Any]]) -> list[Any]:
    """Give the parts of a schema whose `$id` or anchor a reference may name."""
    address, _, fragment = reference.partition("#")
    if fragment and not fragment.startswith("/"):
        return [part for part in anchored if fragment in (part.get("$anchor"), part.get("$dynamicAnchor"))]
    bases = [part for part in anchored if str(part.get("$id")).endswith(address.rpartition("/")[2])]
    return [_at(base, fragment.split("/")[1:]) for base in bases]


def _depth(value: Any) -> int:
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return max((1 + _depth(member) for member in members), default=0)


def _message(error: jsonschema_rs.ValidationError) -> str:
    """Return the validator's message, but with every allowed value of an `enum`. Its own message names only two."""
    if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Enum):
        return f"{_to_json(error.instance)} is not one of {_to_json(error.kind.options)}"
    return error.message


def _without_surrogates(json_text: str) -> str:
    """Replace each half of a surrogate pair, which JSON allows and the validator does not."""
    return _to_json(json.loads(json_text)).encode(errors="replace").decode()


def _to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


@lru_cache(maxsize=256)
def _compile(schema_text: str) -> "jsonschema_rs.Validator | str":
    """Return the validator, or a text that says why the schema is invalid."""
    schema = json.loads(schema_text)
    if not re.match(_KNOWN_DRAFT, str(schema.get("$schema"))):
        schema.pop("$schema", None)
    for _ in range(_MAX_IGNORED_KEYWORDS):
        try:
            return jsonschema_rs.validator_for(schema, retriever=_refuse_to_fetch, validate_formats=False)
        except jsonschema_rs.ValidationError as error:
            path, message = error.instance_path, error.message
        parent = _at(schema, path[:-1])
        if not (path and path[-1] in _IGNORED_IF_INVALID and isinstance(parent, dict)):
            break
        parent.pop(path[-1], None)
    return f"the schema is invalid at {_json_path(path)}: {message}" if path else message


def _refuse_to_fetch(uri: str) -> NoReturn:
    raise ValueError("unrender does not download a $ref that points to a URL")


@lru_cache(maxsize=256)
def _is_nullable(schema_text: str, path: tuple[str | int, ...]) -> bool:
    """Tell whether a part of the schema has OpenAPI's `nullable`, which tool schemas often use."""
    return _at(json.loads(schema_text), (*path, "nullable")) is True


def _at(value: Any, path: Sequence[str | int]) -> Any:
    try:
        for step in path:
            value = value[str(step) if isinstance(value, dict) else int(step)]
    except (LookupError, TypeError, ValueError):
        return None
    return value


def _json_path(path: Sequence[str | int]) -> str:
    return "".join(f".{step}" if isinstance(step, str) and step.isidentifier() else f"[{step!r}]" for step in path)

"""Applies a JSON Schema with jsonschema-rs. As a script, this file is the worker process of schema.py.

It imports nothing from unrender, so that the worker starts quickly.
"""

import json
import re
import signal
import sys
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple, NoReturn

import jsonschema_rs

_BASE_SECONDS, _SECONDS_PER_CHARACTER = 1, 1e-4
# Tool schemas often get these keywords wrong, as in `"required": true`. The rest of such a schema still applies.
_IGNORED_IF_INVALID = ("required", "description", "title", "examples", "format")
_MAX_IGNORED_KEYWORDS = 100
_KNOWN_DRAFT = r"https?://json-schema\.org/draft(?:-0[467]|/2019-09|/2020-12)/schema#?\Z"


class Verdict(NamedTuple):
    outcome: Literal["valid", "invalid", "unusable"]
    path: str = ""  # The position in the arguments, such as `.rooms[0]`.
    message: str = ""


def validate(schema_text: str, arguments: str) -> Verdict:
    """Apply the schema to the arguments. Both are JSON text."""
    try:
        compiled = _compile(schema_text)
        if isinstance(compiled, Verdict):
            return compiled
        for error in compiled.iter_errors(json.loads(arguments)):
            if isinstance(error.kind, jsonschema_rs.ValidationErrorKind.BacktrackLimitExceeded):
                return Verdict("unusable", "", "applying the schema takes too long")
            if not (error.instance is None and _is_nullable(schema_text, tuple(error.schema_path[:-1]))):
                return Verdict("invalid", _json_path(error.instance_path), _message(error))
    except UnicodeEncodeError:
        return validate(_without_surrogates(schema_text), _without_surrogates(arguments))
    except (ValueError, RecursionError, jsonschema_rs.ReferencingError) as error:
        return Verdict("unusable", "", str(error).partition("\n")[0])
    return Verdict("valid")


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
def _compile(schema_text: str) -> "jsonschema_rs.Validator | Verdict":
    """Return the validator, or the verdict that says why the schema is invalid."""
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
    return Verdict("unusable", "", f"the schema is invalid at {_json_path(path)}: {message}" if path else message)


def _refuse_to_fetch(uri: str) -> NoReturn:
    raise ValueError("a remote $ref is never fetched")


@lru_cache(maxsize=256)
def _is_nullable(schema_text: str, path: tuple[str | int, ...]) -> bool:
    """Tell whether a part of the schema has OpenAPI's `nullable`, which tool schemas often use."""
    return _at(json.loads(schema_text), (*path, "nullable")) is True


def _at(value: Any, path: Sequence[str | int]) -> Any:
    try:
        for step in path:
            value = value[str(step) if isinstance(value, dict) else step]
    except (LookupError, TypeError):
        return None
    return value


def _json_path(path: Sequence[str | int]) -> str:
    return "".join(f".{step}" if isinstance(step, str) and step.isidentifier() else f"[{step!r}]" for step in path)


def _serve() -> None:
    """Answer one request for each line of standard input. The timer's signal ends the process. Windows has no timer."""
    for line in sys.stdin:
        schema_text, arguments = json.loads(line)
        if hasattr(signal, "setitimer"):
            signal.setitimer(signal.ITIMER_PROF, _BASE_SECONDS + len(arguments) * _SECONDS_PER_CHARACTER)
        print(json.dumps(validate(schema_text, arguments)), flush=True)


if __name__ == "__main__":
    _serve()

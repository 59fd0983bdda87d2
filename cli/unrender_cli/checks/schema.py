"""Checks a call's arguments against its tool's JSON Schema."""

import json
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import regex
from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.protocols import Validator
from referencing import Registry

from unrender_cli.checks.findings import FAULTS, Finding
from unrender_cli.comparison.messages import SentCall
from unrender_cli.core.stdio import shortened

_SECONDS, _SECONDS_PER_CHARACTER = 1, 1e-4


def violations(call: SentCall, schema: dict[str, Any]) -> Iterator[Finding]:
    """Yield the first way in which the call breaks the schema, if there is one."""
    try:
        errors = _validator(json.dumps(schema)).iter_errors(json.loads(call.arguments))
        with _time_limit(_SECONDS + len(call.arguments) * _SECONDS_PER_CHARACTER):
            error = next((error for error in errors if not _is_allowed_null(error)), None)
    except Exception as failure:  # Validating with an invalid schema is undefined, and can raise anything.
        reason = str(failure).partition("\n")[0] or type(failure).__name__
        yield Finding(FAULTS["unusable-schema"], f"{call.name}: {reason}")
    else:
        if error:
            yield Finding(FAULTS["schema-violation"], f"{call.name}{error.json_path[1:]}: {shortened(error.message)}")


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Stop a pattern or a reference that takes exponential time. That needs a timer signal, which Windows lacks."""
    if not hasattr(signal, "setitimer"):
        yield
        return

    def give_up(*_: object) -> None:
        raise TimeoutError("applying the schema takes too long")

    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _is_allowed_null(error: ValidationError) -> bool:
    """Tool schemas often use OpenAPI's `nullable`."""
    return error.instance is None and isinstance(error.schema, dict) and error.schema.get("nullable") is True


@lru_cache(maxsize=256)
def _validator(schema_text: str) -> Validator:
    schema = json.loads(schema_text)
    draft = validators.validator_for(schema, default=Draft202012Validator)
    schema.pop("$schema", None)  # Or a `$ref` to the root would go back to the draft's own keywords.
    bounded = validators.extend(draft, {"pattern": _pattern, "uniqueItems": _unique_items})  # type: ignore[no-untyped-call]
    validator: Validator = bounded(schema, registry=Registry())  # An empty registry fetches nothing.
    return validator


def _pattern(_validator: Validator, pattern: str, value: object, _schema: object) -> Iterator[ValidationError]:
    """Check `pattern` with support for `\\p{…}`, which `re` lacks."""
    if isinstance(value, str) and not regex.search(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _unique_items(_validator: Validator, unique: bool, value: object, _schema: object) -> Iterator[ValidationError]:
    """Check `uniqueItems` in linear time. jsonschema's own check is quadratic for objects."""
    if unique and isinstance(value, list) and len({json.dumps(item, sort_keys=True) for item in value}) < len(value):
        yield ValidationError("the items are not unique")

"""Checks a call's arguments against its tool's JSON Schema."""

import atexit
import json
import re
import sys
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

from unrender_cli.checks import validator
from unrender_cli.checks.findings import FAULTS, Finding
from unrender_cli.comparison.messages import SentCall
from unrender_cli.core.stdio import shortened

if TYPE_CHECKING:
    from subprocess import Popen

# These keywords can take exponential time, and the validator cannot be interrupted inside this process.
_SLOW_KEYWORDS = re.compile(r'"(?:\$ref|\$dynamicRef|\$recursiveRef|unevaluated\w+|pattern|patternProperties)":')


def violations(call: SentCall, schema: dict[str, Any]) -> Iterator[Finding]:
    """Yield the first way in which the call breaks the schema, or a note if the schema cannot be applied."""
    try:
        schema_text = json.dumps(schema)
        validate = _validate_in_worker if _SLOW_KEYWORDS.search(schema_text) else validator.validate
        outcome, path, message = validate(schema_text, call.arguments)
    except RecursionError:
        outcome, path, message = "unusable", "", "the schema is nested too deeply"
    if outcome != "valid":
        fault = FAULTS["schema-violation"] if outcome == "invalid" else FAULTS["unusable-schema"]
        yield Finding(fault, f"{call.name}{path}: {shortened(message)}")


def _validate_in_worker(schema_text: str, arguments: str) -> validator.Verdict:
    worker = _worker()
    assert worker.stdin and worker.stdout
    try:
        print(json.dumps([schema_text, arguments]), file=worker.stdin, flush=True)
        return validator.Verdict(*json.loads(worker.stdout.readline()))
    except (OSError, ValueError):  # The time limit ended the worker.
        _worker.cache_clear()
        atexit.unregister(worker.communicate)
        worker.communicate()
        return validator.Verdict("unusable", "", "applying the schema takes too long")


@cache
def _worker() -> "Popen[str]":
    """Start the worker process. It has its own session, so that Ctrl-C does not end it in the middle of a call."""
    from subprocess import DEVNULL, PIPE, Popen

    command = [sys.executable, "-P", validator.__file__]
    worker = Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, text=True, start_new_session=True)
    atexit.register(worker.communicate)
    return worker

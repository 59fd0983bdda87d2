"""Another version of unrender, through its library. Its jobs are input records."""

import json
from collections.abc import Callable
from typing import Any

import unrender

from .run_job import JobResult, describe


def answer(record: dict[str, Any], begin: Callable[[list[str]], None]) -> JobResult:
    raw, finish, format = record["raw"], record.get("finish"), record.get("format")
    given = {"tools": record.get("tools"), "prompt": record.get("prompt")}
    begin([])
    try:
        if "spec" in record:
            format = _load(record["spec"])
        if record.get("chunks") is None:
            result = unrender.parse(raw, format, **given, finish=finish, hint=record.get("format_hint"))
        else:
            found = unrender.detect(raw, **given, format=format, hint=record.get("format_hint"))
            parser = unrender.Parser(found.format, **given, in_reasoning=found.in_reasoning or None)
            events = [event for chunk in record["chunks"] for event in parser.feed(chunk)]
            result = unrender.Result.from_events([*events, *parser.finish(finish)], found.format)
    except (unrender.UnknownFormatError, unrender.SpecError) as error:
        return {"failure": "unsupported", "error": str(error)}
    except Exception as error:
        return {"error": describe(error)}
    return {"message": result.message, "parsers": [result.format.name]}


def _load(source: str) -> unrender.Format:
    """Load a spec or a response template. Only the template, which is JSON, can begin with a brace."""
    if not source.startswith("{"):
        return unrender.load_format(source)
    from unrender.templates.response import load_response_template

    return load_response_template(json.loads(source))

"""Runs one job on an engine, and separates the engine's failures from the failures of this harness."""

import json
import logging
import sys
import unittest
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from . import stubs
from .base import CHAT, Adapter, Setup, Timed, delta_of
from .tokenizer import Tokenizer

JobResult = dict[str, Any]


class Unsupported(Exception):
    """The engine has no parser for the format."""


class EngineError(Exception):
    """The engine's server answers with this error, after these deltas."""

    def __init__(self, message: str, deltas: Timed) -> None:
        super().__init__(message)
        self.deltas = deltas


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, EngineError) else f"{type(error).__name__}: {error}"


def answer(engine: type[Adapter], job: dict[str, Any], begin: Callable[[list[str]], None]) -> JobResult:
    """Parse the job's text, or its chunks if it has any. `begin` gets the parsers' names before they run."""
    if "test" in job:
        begin([])
        return _run_test(job["test"])
    api, stream = job["server"]["api"], job["chunks"] is not None
    chunks = job["chunks"] if stream else [job["raw"]]
    try:
        adapter, setup = _ready(engine, json.dumps(job["server"]), stream)
    except Unsupported as error:
        return {"failure": "unsupported", "error": str(error)}
    except Exception as error:
        where = "the parser" if api == CHAT else f"{api} of this release"
        return {"failure": "not-run", "error": f"unrender cannot set up {where}: {describe(error)}"}
    adapter.setup = replace(setup, api=api, body=job["body"], finishes_with_text="finishes_with_text" in job)
    try:
        adapter.check_request()
    except Exception as error:
        return {"failure": "not-run", "error": f"the engine does not accept the request: {describe(error)}"}
    stubs.misused.clear()
    begin([name for name in (setup.tool_parser, setup.reasoning_parser) if name])
    reply: JobResult
    try:
        if api == CHAT:
            reply = {"deltas": _chat_deltas(adapter, chunks, stream=stream)}
        else:
            reply = {"api": api, "events": [event for _, event in adapter.reply(chunks, stream=stream)]}
    except Exception as error:
        _note_harness_fault(error)
        reply = {"error": describe(error), "deltas": error.deltas if isinstance(error, EngineError) else []}
    if stubs.misused:
        return {
            "failure": "harness-fault",
            "error": f"the parser needs code that unrender did not install: {stubs.misused[0]}",
        }
    return reply


def _chat_deltas(adapter: Adapter, chunks: Sequence[str], *, stream: bool) -> Timed:
    deltas: Timed = []
    for fed, event in adapter.reply(chunks, stream=stream):
        if "choices" not in event:
            raise EngineError(event.get("error", event).get("message") or "the server answered with an error", deltas)
        deltas += ((fed, delta_of(choice)) for choice in event["choices"])
    return deltas


def _run_test(source: str) -> JobResult:
    """Run the one test of a file that `shrink` wrote."""
    module: dict[str, Any] = {"__name__": "written_test"}
    try:
        exec(source, module)
        for name, value in module.items():
            if name.startswith("test_"):
                value()
            elif name.startswith("Test"):
                unittest.defaultTestLoader.loadTestsFromTestCase(value).debug()
    except Exception as error:
        return {"error": describe(error)}
    return {}


@lru_cache(maxsize=64)
def _ready(engine: type[Adapter], server: str, streamed: bool) -> tuple[Adapter, Setup]:
    """Create an adapter, and test it on a plain answer."""
    wanted = json.loads(server)
    tool_parsers, reasoning_parsers = map(set, engine.parser_names())
    setup = Setup(**wanted["setup"], tool_parser=_first_known(wanted["tool_parsers"], tool_parsers))
    known = [name for name in wanted["reasoning_parsers"] if name in reasoning_parsers]
    if wanted["probe"] is None:
        setup.reasoning_parser = _first_known(wanted["reasoning_parsers"], reasoning_parsers)
    else:
        fitting = (name for name in known if _fits(engine, replace(setup, reasoning_parser=name), wanted["probe"]))
        setup.reasoning_parser = next(fitting, known[0] if known and wanted["needs_reasoning_parser"] else None)
    if not (setup.tool_parser or setup.reasoning_parser):
        raise Unsupported(f"the engine has no parser for the format {wanted['format']}")
    adapter = engine(setup)
    for stream in (False, True) if streamed else (False,):
        _chat_deltas(adapter, [adapter.plain_answer], stream=stream)
    if wanted["api"] not in adapter.apis:
        raise NotImplementedError("unrender runs only the chat API of this engine")
    if wanted["api"] != CHAT:
        adapter.setup = replace(setup, api=wanted["api"], body=wanted["test_body"])
        reply = adapter.reply([wanted["probe"] or adapter.plain_answer], stream=streamed)
        if "Hello." not in (events := json.dumps([event for _, event in reply])):
            raise EngineError(f"a plain answer gives {events[-300:]}", [])
    return adapter, setup


def _first_known(names: Sequence[str], known: Iterable[str]) -> str | None:
    found = next((name for name in names if name in known), None)
    if names and not found:
        raise Unsupported(f"the engine has no parser named {' or '.join(names)}")
    return found


def _fits(engine: type[Adapter], setup: Setup, probe: str) -> bool:
    """Test whether a reasoning parser finds reasoning in a simple reply exactly when there is some."""
    try:
        adapter = engine(setup)
        replies = [_chat_deltas(adapter, [probe or adapter.plain_answer], stream=False)]
        if not setup.thinking:
            replies.append(_chat_deltas(adapter, [adapter.plain_answer], stream=True))
    except Exception:
        return False
    if not setup.thinking and any("<" in (delta.get("content") or "") for _, delta in replies[0]):
        return False  # This parser is for a model that always reasons, and adds a tag to the answer.
    return all(any(_has_reasoning(delta) for _, delta in deltas) == setup.thinking for deltas in replies)


def _has_reasoning(delta: dict[str, Any]) -> bool:
    return bool(delta.get("reasoning_content") or delta.get("reasoning"))


def _note_harness_fault(error: BaseException | None) -> None:
    lacks_method = isinstance(error, AttributeError) and isinstance(error.obj, Tokenizer)
    if error and (lacks_method or isinstance(error, ImportError) or "'Inert'" in str(error)):
        stubs.misused.append(describe(error))


def watch_logged_errors() -> None:
    """Watch logged exceptions. Engines catch and log most exceptions, which would hide a fault of ours."""
    make_record = logging.getLogRecordFactory()

    def watching(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        if record.levelno >= logging.ERROR:
            _note_harness_fault(sys.exc_info()[1])
        return record

    logging.setLogRecordFactory(watching)

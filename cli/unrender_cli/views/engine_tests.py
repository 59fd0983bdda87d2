"""Writes a case as a test for vLLM's or SGLang's own suite. The test does not import unrender or download anything."""

import json
from collections.abc import Sequence
from pathlib import Path
from pprint import pformat
from typing import Any

from unrender import UnrenderError
from unrender_cli.backends import engine_named
from unrender_cli.backends.adapters.tokenizer import keep_whole
from unrender_cli.backends.contract import Backend, Outcome
from unrender_cli.backends.exchange import Exchange
from unrender_cli.backends.external import Worker
from unrender_cli.backends.requests import Api
from unrender_cli.core.options import Settings
from unrender_cli.core.secrets import mask_private
from unrender_cli.diffing.discrepancies import Comparison

_TEMPLATES = Path(__file__).with_name("test_templates")
_ENGINES = ("vllm", "sglang")
_ADVICE = "use -o markdown or -o record"
_NEED_THE_TOKENIZER = ("openai", "hy_v3", "hy_v4")  # Their parsers need the real tokenizer.


def has_template(parser: str) -> bool:
    return _engine(parser) in _ENGINES


def test_file(comparison: Comparison, backends: Sequence[Backend], settings: Settings, *, strict: bool) -> str:
    """Write a test that the last faulty engine fails until it gives our message, or the expected message."""
    case = comparison.case
    if (format := case.detection.format.name) in _NEED_THE_TOKENIZER:
        raise UnrenderError(f"a test of {format} needs the model's own tokenizer; {_ADVICE}")
    faults = (discrepancy for discrepancy in comparison.discrepancies() if discrepancy.counts(strict))
    results = [(each, fault.kinds[0]) for fault in faults for each in fault.outcomes[::-1] if has_template(each.parser)]
    if not results:
        raise UnrenderError("-o test writes tests only for vLLM and SGLang, and neither of them has this fault")
    (outcome, kind), exchange = results[0], Exchange(case)
    if (request := exchange.openai_request(settings)).api is not Api.CHAT:
        raise UnrenderError(f"this fault is in {request.api}, and a test runs only the parsers; {_ADVICE}")
    engine, names = _engine(outcome.parser), list(outcome.names)
    right = case.generation.saved.expected or case.message
    texts = [right.content or "", right.reasoning]
    content, reasoning = texts if strict else (text.strip() for text in texts)
    markers = sorted(exchange.markers, key=len, reverse=True)
    # In vLLM's test each marker is one token, so no chunk may split a marker.
    chunks = keep_whole(exchange.without_end(comparison.chunks or []), markers if engine == "vllm" else ())
    constants: dict[str, Any] = {
        "TOOL_PARSER": names.pop(0) if settings.tool_parsers or exchange.parser_names(engine)[0] else None,
        "REASONING_PARSER": names[0] if names else None,
        "IN_REASONING": exchange.in_reasoning,
        "OPTIONS": request.options,
        "PROMPT": exchange.engine_prompt,
        "MARKERS": markers,
        "TOOLS": exchange.tools or None,
        "MODEL_OUTPUT": exchange.text,
        "CHUNKS": chunks,
        "STEPS": chunks if outcome.finishes_with_text else [*chunks, ""],
        "EXPECTED_CALLS": [(call.name, json.loads(call.arguments_json)) for call in right.calls],
        "EXPECTED_CONTENT": content,
        "EXPECTED_REASONING": reasoning,
    }
    fields = {
        "fault": f"{kind} in {mask_private(outcome.label)!r}",
        "name": f"{'streaming_' * outcome.streamed}{kind.replace('-', '_')}",
        "streamed": outcome.streamed,
        "strip": "" if strict else ".strip()",
    }
    source = _render(engine, fields, constants)
    for backend in backends:
        if backend.name == outcome.parser and isinstance(backend, Worker):
            _check_test(backend.run_test(source), outcome)
    return source


def _render(engine: str, fields: dict[str, Any], constants: dict[str, Any]) -> str:
    """Fill in the engine's template. Only the constants that its code uses are written."""
    from jinja2 import Template

    text = (_TEMPLATES / f"{engine}.py.jinja").read_text()
    template = Template(text, trim_blocks=True, keep_trailing_newline=True)
    code = template.render(streamed=fields["streamed"])
    lines = (f"{name} = {_literal(value, len(name) + 3)}\n" for name, value in constants.items() if name in code)
    return str(template.render(fields, constants="".join(lines)))


def _check_test(test: Outcome, fault: Outcome) -> None:
    """Refuse a test that does not fail on its release, or fails there for another reason than the fault."""
    if not test.failure:
        raise UnrenderError(
            f"the parsers alone work on {fault.parser}, so the fault is elsewhere in the server; {_ADVICE}"
        )
    is_wrong_result = test.error.startswith(("AssertionError", "JSONDecodeError"))
    is_same_error = fault.error and test.error.partition(": ")[2] in fault.error
    if not (is_wrong_result or (test.failure is fault.failure and is_same_error)):
        raise UnrenderError(
            f"the test is written for the newest API, and does not run on {fault.parser} ({test.error}); {_ADVICE}"
        )


def _engine(parser: str) -> str:
    return named.engine.name if (named := engine_named(parser)) else ""


def _literal(value: Any, column: int) -> str:
    return pformat(value, width=110 - column, sort_dicts=False).replace("\n", "\n" + " " * column)

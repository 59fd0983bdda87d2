"""Writes the report of `shrink` in Markdown. Text from the input is put in code blocks that it cannot close."""

import re
import shlex
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from unrender_cli.backends.builtin import recorded_outcome
from unrender_cli.backends.contract import Backend, Outcome
from unrender_cli.backends.exchange import chat_template_of
from unrender_cli.core.options import Settings
from unrender_cli.core.secrets import mask_private
from unrender_cli.core.stdio import to_json
from unrender_cli.diffing.discrepancies import Comparison
from unrender_cli.diffing.shrink_case import Shrunk
from unrender_cli.parsing.parsed import Parsed
from unrender_cli.views.markdown import code_block

_TEMPLATE_FILE = "chat_template.jinja"


def markdown(
    shrunk: Shrunk,
    comparison: Comparison,
    backends: Sequence[Backend],
    settings: Settings,
    *,
    strict: bool,
    code: str | None,
) -> str:
    case, record = shrunk.case, shrunk.record()
    discrepancies = [discrepancy for discrepancy in comparison.discrepancies() if discrepancy.counts(strict)]
    faults = [f"{discrepancy.subject}: {', '.join(discrepancy.kinds)}" for discrepancy in discrepancies]
    faults += [f"{found.code}: {found.message}" for found in case.result.diagnostics if found.code == code]
    if is_finding := code and code not in case.codes:
        faults.append(f"unrender check: {code}")
    given = [f"{key}: {_json(record[key])}" for key in ("prompt", "finish", "tools", "request") if key in record]
    if "tools" not in record and any(backend.needs_text for backend in backends):
        given.append("tools: not in the input, so unrender gave the engine tools that match the calls")
    faulty = [outcome for discrepancy in discrepancies for outcome in discrepancy.outcomes]
    outcomes = [each for each in comparison.outcomes if not each.finishes_with_text or each in faulty]
    if code and (case.generation.reply or case.generation.events):
        outcomes = [recorded_outcome("recorded", case.generation), *outcomes]
    needs_template = any(backend.needs_template for backend in backends)
    words = ["check"] if is_finding else ["parse"] if code and len(backends) == 1 else _diff(backends, settings, strict)
    command = " ".join(map(_quoted, ["unrender", *words, *_format_options(case, needs_template)]))
    sections = {
        "Fault": f"{code_block(*map(mask_private, faults))}\n\n{shrunk.remark}",
        "Versions": code_block(*map(mask_private, _versions(case, backends))),
        "Generated text": "raw" in record and code_block(record["raw"]),
        "Chunks": shrunk.chunks and code_block(_json(shrunk.chunks), language="json"),
        "Request": code_block(f"format: {case.detection.format.name}", *given),
        "Results": code_block(*(line for outcome in outcomes for line in _result(outcome))),
        _TEMPLATE_FILE: needs_template
        and not case.pipeline.model
        and code_block(chat_template_of(case) or "", language="jinja"),
        "To reproduce": shrunk.shows_fault and code_block(f"{command} <<'EOF'", _json(record), "EOF", language="sh"),
    }
    return "\n".join(f"### {title}\n\n{body}\n" for title, body in sections.items() if body)


def _versions(case: Parsed, backends: Sequence[Backend]) -> Iterator[str]:
    yield f"unrender {version('unrender')}"
    for backend in backends:
        if "==" in backend.name or "@" in backend.name:
            yield f"{backend.name} ({backend.version})" if "@" in backend.name and backend.version else backend.name
    origin = case.generation.origin
    if server := case.generation.server.name or (origin.kind if origin.is_server_log else None):
        yield f"{server} {case.generation.server.version or '(add its version)'}, which served the generation"


def _format_options(case: Parsed, needs_template: bool) -> list[str]:
    """Return the format options that a record cannot hold."""
    options, format = case.pipeline.options, case.detection.format
    name = (case.alias or format.name) if format.builtin else options.format
    if needs_template or not name:
        return [*(["--format", name] if name else []), "--template", options.template or _TEMPLATE_FILE]
    return [] if format.builtin else ["--format", name]


def _diff(backends: Sequence[Backend], settings: Settings, strict: bool) -> list[str]:
    names = [backend.name for backend in backends if not backend.is_default_reference or len(backends) == 1]
    options = {
        "--with": names,
        "--tool-parser": settings.tool_parsers,
        "--reasoning-parser": settings.reasoning_parsers,
        "--timeout": [f"{settings.timeout:g}"] * (settings.timeout != Settings.timeout),
    }
    words = [word for option, values in options.items() for value in values for word in (option, value)]
    return ["diff", *words, *["--strict"] * strict]


def _quoted(word: str) -> str:
    """Quote a word for a shell, and hide the home folder's name."""
    parts = re.split(rf"(?<![\w/]){re.escape(str(Path.home()))}(?=/)", word)
    return '"$HOME"'.join(part and shlex.quote(mask_private(part)) for part in parts)


def _result(outcome: Outcome) -> Iterator[str]:
    yield mask_private(outcome.title)
    if outcome.message is None:
        yield f"  {outcome.failure}: {mask_private(outcome.error)}"
        return
    if outcome.message.reasoning:
        yield f"  reasoning: {_json(outcome.message.reasoning)}"
    yield f"  content: {_json(outcome.message.content)}"
    yield from (f"  call: {call}" for call in outcome.message.calls)


def _json(value: Any) -> str:
    return to_json(value).decode()

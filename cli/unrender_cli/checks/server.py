"""Findings on what the server made of the text."""

from collections.abc import Iterator
from os.path import commonprefix

from unrender import Result
from unrender_cli.checks import findings
from unrender_cli.checks.findings import Finding
from unrender_cli.checks.model import has_answer
from unrender_cli.compare import FIELDS, Difference, Kind, calls_of, compare
from unrender_cli.generation import Generation
from unrender_cli.pipeline import Pipeline
from unrender_cli.streams import shortened

_LONGEST_STOP_STRING = 64
_CALL_CHANGES = {Kind.NAME_CHANGED, Kind.ORDER_CHANGED, Kind.INVALID_JSON, Kind.TYPE_CHANGED, Kind.VALUE_CHANGED}


def stripped_markers(_: Pipeline, generation: Generation, result: Result) -> Iterator[Finding]:
    for found in result.diagnostics:
        if found.code == "missing-markers":
            yield Finding(findings.STRIPPED_MARKERS, found.message)


def parsed_differently(_: Pipeline, generation: Generation, result: Result) -> Iterator[Finding]:
    sent = generation.server_message or (generation.recorded_message if generation.raw is None else None)
    if sent is None or "disconnect" in generation.server_notes:
        return
    if generation.tools == [] and "tool_calls" in result.message:
        return  # A server that was offered no tools is right to leave a call in the text.
    differences = compare(result.message, sent, fields=generation.server_fields, markers=result.format.markers)
    texts = "".join(found.right or "" for found in differences if not found.path.startswith("tool_calls"))
    names = {f"tool_calls[{call.index}]": call.name for call in calls_of(result.message)}
    # What to do with a cut-off or broken call is each parser's choice, and the call is a finding already.
    is_sound = not any(found.severity == "error" for found in result.diagnostics)
    has_leaked = False
    for found in differences:  # The calls come first.
        if found.kind is Kind.CALL_LOST and names[found.path] in texts:
            has_leaked = True
            yield _leaked_call(generation, f"{shortened(found.left or '')} in the {result.format.name} format")
        elif found.kind is Kind.CALL_LOST:
            yield Finding(findings.DROPPED_CALL, found.left or "")
        elif found.kind in _CALL_CHANGES:
            if generation.raw is not None:  # Or it is our own repair of the server's arguments.
                yield Finding(findings.CHANGED_CALL, _contrast(found))
        elif has_leaked or not is_sound or found.kind is Kind.WHITESPACE:
            continue
        elif found.kind in (Kind.CALL_INVENTED, Kind.CALL_RECOVERED):
            yield Finding(findings.EXTRA_CALL, found.right or "")
        elif found.side == "right":
            yield Finding(findings.LEAKED_MARKUP, _contrast(found))
        elif not _stopped_early(found, generation):
            yield Finding(findings.CHANGED_TEXT, _contrast(found))


def _leaked_call(generation: Generation, detail: str) -> Finding:
    quote = generation.server_notes.get("tool_mode")
    derives_its_parser = quote is not None or generation.kind == "llamacpp"
    return Finding(findings.LEAKED_BY_TEMPLATE if derives_its_parser else findings.LEAKED_CALL, detail, quote)


def _stopped_early(found: Difference, generation: Generation) -> bool:
    """Whether the server only left out the very end: a stop string, or half a character at the token limit."""
    ours, theirs = (found.left or "").strip(), (found.right or "").strip()
    left_out = ours.removeprefix(theirs)
    is_last = (generation.raw or "").rstrip().endswith(left_out)
    return ours.startswith(theirs) and is_last and len(left_out) <= _LONGEST_STOP_STRING


def _contrast(found: Difference) -> str:
    ours, theirs = found.left or "", found.right or ""
    start = max(len(commonprefix([ours, theirs])) - 20, 0)
    ours, theirs = (f"{'…' * bool(start)}{shortened(text[start:], 80)}" or "nothing" for text in (ours, theirs))
    return f"{found.path}: the model wrote {ours}, the server sent {theirs}"


def failed(_: Pipeline, generation: Generation, result: Result) -> Iterator[Finding]:
    if error := generation.server_notes.get("error"):
        yield Finding(findings.SERVER_ERROR, "the log has an error for this request", error)
    elif generation.raw is None and generation.finish == "stop" and generation.server_fields == FIELDS:
        if not (has_answer(result) or result.diagnostics):
            yield Finding(findings.EMPTY_REPLY, "the message has no content and no calls")


def wrong_format(pipeline: Pipeline, generation: Generation, result: Result) -> Iterator[Finding]:
    if not generation.format_hint or (generation.server_message or {}).get("tool_calls"):
        return  # A server that found the calls reads the format, whatever it is called.
    if pipeline.detect(generation).hint_overruled:
        detail = f"the log names {generation.format_hint}, and the text is {result.format.name}"
        yield Finding(findings.WRONG_FORMAT, detail)

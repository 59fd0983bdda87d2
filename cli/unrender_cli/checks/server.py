"""Findings on what the server made of the text."""

from collections.abc import Iterator
from itertools import zip_longest

from unrender import Result
from unrender_cli.checks import findings
from unrender_cli.checks.findings import Finding
from unrender_cli.checks.model import has_answer
from unrender_cli.compare import Difference, Kind, calls_of, compare
from unrender_cli.generation import ALL_FIELDS, Generation
from unrender_cli.pipeline import Pipeline
from unrender_cli.streams import shortened, to_utf8

_CALL_CHANGES = {Kind.NAME_CHANGED, Kind.ORDER_CHANGED, Kind.INVALID_JSON, Kind.TYPE_CHANGED, Kind.VALUE_CHANGED}


def stripped_markers(_: Pipeline, generation: Generation, result: Result) -> Iterator[Finding]:
    for found in result.diagnostics:
        if found.code == "missing-markers":
            yield Finding(findings.STRIPPED_MARKERS, found.message)
            return
    hidden = generation.server_notes.get("hidden_tokens")
    if hidden and generation.tools != [] and "tool_calls" in result.message and not _found_calls(generation):
        yield Finding(findings.STRIPPED_MARKERS, f"the server hid {hidden} from its own parser")


def _found_calls(generation: Generation) -> bool:
    return bool(generation.server_message and generation.server_message.get("tool_calls"))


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
    ours, theirs = (to_utf8(text or "").decode().strip().rstrip("\ufffd") for text in (found.left, found.right))
    return ours.startswith(theirs) if "stop_string" in generation.server_notes else ours.strip() == theirs.strip()


def _contrast(found: Difference) -> str:
    """Both values, from a little before the place where they part."""
    ours, theirs = found.left or "", found.right or ""
    same = next((at for at, (a, b) in enumerate(zip_longest(ours, theirs)) if a != b), 0)
    start = same - 20 if same > 40 else 0
    ours, theirs = (f"{'…' * bool(start)}{shortened(text[start:], 80)}" or "nothing" for text in (ours, theirs))
    return f"{found.path}: the model wrote {ours}, the server sent {theirs}"


def failed(_: Pipeline, generation: Generation, result: Result) -> Iterator[Finding]:
    notes = generation.server_notes
    is_whole_reply = generation.raw is None and generation.finish == "stop" and generation.server_fields == ALL_FIELDS
    if "parse_error" in notes:
        yield Finding(findings.PARSE_ERROR, shortened(generation.raw or ""), notes["parse_error"])
    elif "error" in notes:
        yield Finding(findings.SERVER_ERROR, "the client got an error", notes["error"])
    elif is_whole_reply and not has_answer(result) and not result.diagnostics:
        yield Finding(findings.EMPTY_REPLY, "the message has no content and no calls")


def wrong_format(pipeline: Pipeline, generation: Generation, result: Result) -> Iterator[Finding]:
    if not generation.format_hint or _found_calls(generation):
        return  # A server that found the calls reads the format, whatever it is called.
    if pipeline.detect(generation).hint_overruled:
        detail = f"the log names {generation.format_hint}, and the text is {result.format.name}"
        yield Finding(findings.WRONG_FORMAT, detail)

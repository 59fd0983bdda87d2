"""Findings on how the server parsed the text, and on the errors that it reported."""

from collections.abc import Iterator
from functools import cache
from itertools import chain, zip_longest
from typing import Any

import unrender
from unrender import Result
from unrender_cli.checks import troubles
from unrender_cli.checks.findings import FAULTS, Fault, Finding
from unrender_cli.checks.model import call_markers, malformed, repetition, wrong_form
from unrender_cli.checks.subject import Subject, format_of
from unrender_cli.comparison.allowed_differences import excuse
from unrender_cli.comparison.messages import Difference, Kind, calls_of, compare
from unrender_cli.core.generation import ALL_FIELDS
from unrender_cli.core.lookup import text_at
from unrender_cli.core.message_builder import has_media
from unrender_cli.core.stdio import shortened

_CALL_CHANGES = {Kind.NAME_CHANGED, Kind.ORDER_CHANGED, Kind.INVALID_JSON, Kind.TYPE_CHANGED, Kind.VALUE_CHANGED}


def stripped_markers(subject: Subject) -> Iterator[Finding]:
    hidden = subject.notes.get("hidden_tokens")
    if "missing-markers" in subject.codes:
        found = next(found for found in subject.result.diagnostics if found.code == "missing-markers")
        if not (subject.is_constrained or subject.server_found_calls):
            yield Finding(FAULTS["stripped-markers"], found.message)
    elif hidden and subject.generation.tools != [] and subject.calls and not subject.server_found_calls:
        yield Finding(FAULTS["stripped-markers"], f"the server hid {hidden} from its own parser")


def parsed_differently(subject: Subject) -> Iterator[Finding]:
    generation, result, sent = subject.generation, subject.result, subject.sent
    if sent is None or (generation.raw is None and "leaked-markup" not in subject.codes):
        return
    # With no raw text we parse the server's reply, so a field that only we fill has leaked.
    fields = ALL_FIELDS if generation.raw is None else generation.server_fields
    if "arguments" in fields and "tool_calls" not in fields:
        sent, fields = _with_our_names(sent, subject), (*fields, "tool_calls")
    differences = compare(result.message, sent, fields=fields, markers=result.format.markers)
    if not differences:
        return
    needs_call = subject.tool_choice[0] == "required" and not subject.server_found_calls
    if subject.is_constrained and subject.is_unmarked and not needs_call:
        return  # The text is the JSON that the request asked for, not a call in some format.
    texts = [each for each in differences if not each.path.startswith("tool_calls") and each.kind != Kind.WHITESPACE]
    sent_text = "".join(each.right or "" for each in texts)
    is_in_text = cache(sent_text.__contains__)
    for found in differences:
        if excuse(found, generation, result):
            continue
        if found.kind is Kind.CALL_LOST and found.left and is_in_text(found.left.partition("(")[0]):
            texts = []  # The leak explains why the texts differ.
            detail = f"{shortened(found.left)} in the {result.format.name} format"
            is_in_reasoning = "content" in fields and not (text_at(sent, "content") or "").strip()
            fault = FAULTS["leaked-call.in_reasoning"] if is_in_reasoning else _cause_of_leak(subject)
            yield Finding(fault, detail, subject.notes.get("tool_mode"))
        elif found.kind is Kind.CALL_LOST:
            yield Finding(FAULTS["dropped-call"], found.left or "")
        elif found.kind in (Kind.CALL_INVENTED, Kind.CALL_RECOVERED):
            yield Finding(FAULTS["extra-call"], found.right or "")
        elif found.kind in _CALL_CHANGES and generation.raw is not None:  # Else the change is our own repair.
            yield Finding(FAULTS["changed-value"], _contrast(found))
    changed = [each for each in texts if not excuse(each, generation, result)]
    if leaky := [each for each in changed if _count_markers(each.right, result) > _count_markers(each.left, result)]:
        yield Finding(FAULTS["leaked-markup"], _contrast(leaky[0]))
    elif changed:
        yield Finding(FAULTS["changed-text"], _contrast(changed[0]))


def leaked_in_part(subject: Subject) -> Iterator[Finding]:
    """Find markers that reached the client, in a text that was pasted with a part left out."""
    format, content = subject.result.format, text_at(subject.sent, "content") or ""
    if not content:
        return
    has_call = subject.calls or subject.codes & {"cut-off-call", "broken-call"}
    if has_call and not subject.server_found_calls and subject.generation.finish != "length":
        yield Finding(_cause_of_leak(subject), f"{shortened(content)!r} in the {format.name} format")
    elif "leaked-markup" in subject.codes and (leaked := [marker for marker in format.markers if marker in content]):
        yield Finding(FAULTS["leaked-markup"], f"the content has {leaked[0]}")


def _with_our_names(sent: dict[str, Any], subject: Subject) -> dict[str, Any]:
    """Add our names to the server's calls, for a log that shows only their non-empty arguments."""
    theirs = iter([call.arguments for call in calls_of(sent) if call.arguments != "{}"])
    calls = [(call.name, "{}" if call.arguments == "{}" else next(theirs, None)) for call in subject.calls]
    calls += [("", arguments) for arguments in theirs]
    return sent | {"tool_calls": [{"name": name, "arguments": arguments} for name, arguments in calls if arguments]}


def _count_markers(text: str | None, result: Result) -> int:
    return sum((text or "").count(marker) for marker in {*result.format.markers, *result.format.end_tokens})


def _cause_of_leak(subject: Subject) -> Fault:
    if subject.generation.server.tool_parser != "" and any(malformed(subject)) and not subject.is_elided:
        return FAULTS["leaked-call.imperfect"]
    is_own_form = subject.reads(subject.model_format)
    if subject.is_unmarked and is_own_form and "tool_mode" not in subject.notes:
        return FAULTS["leaked-call.right_parser"] if subject.reads(subject.parser_format) else FAULTS["leaked-call"]
    # llama.cpp takes from the template both its parser and the control tokens that the parser may see.
    if subject.generation.first_kind == "llamacpp" or subject.notes.keys() & {"tool_mode", "hidden_tokens"}:
        return FAULTS["leaked-call.by_template"]
    if subject.reads(subject.parser_format):
        return FAULTS["leaked-call.right_parser"]
    if not subject.is_unmarked:
        is_foreign = format_of(subject.generation.server.model) and not is_own_form and not subject.parser_format
        return FAULTS["leaked-call.other_format"] if is_foreign and subject.calls else FAULTS["leaked-call"]
    return (
        FAULTS["leaked-call.no_markers"]
        if subject.generation.raw is None
        else FAULTS["leaked-call.no_markers_in_raw_text"]
    )


def _contrast(found: Difference) -> str:
    """Show both values, starting a little before their first difference."""
    ours, theirs = found.left or "", found.right or ""
    same = next((at for at, (a, b) in enumerate(zip_longest(ours, theirs)) if a != b), 0)
    start = same - 20 if same > 40 else 0
    ours, theirs = (
        f"`{'…' * bool(start)}{shortened(text[start:], 80)}`" if text else "nothing" for text in (ours, theirs)
    )
    return f"{found.path}: expected {ours}, the server sent {theirs}"


def reported(subject: Subject) -> Iterator[Finding]:
    """Turn the server's own errors and warnings about this generation into findings."""
    for topic, words in subject.notes.items():
        if topic == "parse_error" and subject.text:
            yield Finding(_cause_of_parse_error(subject), shortened(subject.text), words)
        elif topic in troubles.TOPICS and not (topic == "error" and "parse_error" in subject.notes):
            yield troubles.explained(topic, words, subject.generation.server)


def _cause_of_parse_error(subject: Subject) -> Fault:
    if subject.is_damaged:
        return FAULTS["server-error.parse_damaged_log"]
    if subject.is_elided:
        return FAULTS["server-error.parse_partly_shown"]
    if "cut-off-call" in subject.codes and subject.generation.finish == "length":
        return FAULTS["server-error.parse_cut_off"]
    found = chain(malformed(subject), wrong_form(subject), repetition(subject))
    if "cut-off-call" in subject.codes or any(each.fault.side == "model" for each in found):
        return FAULTS["server-error.parse_malformed"]
    if "cut-log" in subject.codes and not subject.calls:  # The fault may lie before the part that the error quotes.
        return FAULTS["server-error.parse_partly_shown"]
    if not subject.calls and "{" in (subject.result.message["content"] or ""):
        return FAULTS["server-error.parse_no_call"]
    return (
        FAULTS["server-error.parse_unclosed"]
        if "missing-closer" in subject.codes
        else FAULTS["server-error.parse_valid"]
    )


def empty_reply(subject: Subject) -> Iterator[Finding]:
    generation = subject.generation
    is_complete_reply = (
        generation.raw is None and generation.finish == "stop" and generation.server_fields == ALL_FIELDS
    )
    is_explained = subject.codes or subject.notes.keys() & {"error", "parse_error"} or subject.server_found_calls
    message = subject.result.message
    if is_complete_reply and not (message["content"] or subject.calls or is_explained or has_media(message)):
        yield Finding(FAULTS["empty-reply"], "the message has no content and no calls")


def wrong_parser(subject: Subject) -> Iterator[Finding]:
    generation, written = subject.generation, subject.result.format
    if not subject.calls or subject.server_found_calls or not (generation.server.tool_parser or subject.sent):
        return
    if subject.is_unmarked or subject.is_constrained:
        return
    if subject.parser_format and not subject.reads(subject.parser_format):
        detail = f"the parser is {generation.server.tool_parser}, and {subject.calls[0]} is in the {written} format"
        fits_the_name = subject.parser_format is format_of(generation.server.model)
        yield Finding(FAULTS["wrong-parser.fits_model_name"] if fits_the_name else FAULTS["wrong-parser"], detail)
    elif subject.sent and generation.server.name == "llamacpp" and (whose := _foreign_template(subject)):
        yield Finding(
            FAULTS["wrong-parser.wrong_template"],
            f"the prompt has {whose}, and {subject.calls[0]} is in the {written} format",
        )


def _foreign_template(subject: Subject) -> str | None:
    """Describe the evidence that the template does not match the model's format, if there is any."""
    from unrender_cli.inputs.transcripts.families import family_of

    written, prompt = subject.result.format, subject.generation.prompt or ""
    template = subject.generation.server.chat_template or prompt
    if any(marker in template for marker in call_markers(written)):
        return None
    for format in unrender.all_formats():
        if any(marker in template for marker in call_markers(format)):
            return f"the markers of the {format} format"
    known = family_of(prompt) or family_of(prompt.partition(">")[2])  # Skip an unknown start token.
    return "the turns of another family" if known and set(known[0].end).isdisjoint(written.spec.end) else None


def wrong_format(subject: Subject) -> Iterator[Finding]:
    generation = subject.generation
    if not generation.format_hint or subject.server_found_calls or generation.first_kind == "transcript":
        return  # A server that found the calls reads the format, whatever it is called.
    if subject.result.format.name != str(subject.hinted_format) and subject.pipeline.detect(generation).hint_overruled:
        detail = f"the log names {generation.format_hint}, and the text is {subject.result.format.name}"
        yield Finding(FAULTS["format-mismatch"], detail)

"""Findings on what the server made of the text."""

from collections.abc import Iterator
from functools import cache
from itertools import chain, zip_longest
from typing import Any

import unrender
from unrender import Result
from unrender_cli.checks import troubles
from unrender_cli.checks.attempts import call_markers, wrong_form
from unrender_cli.checks.faults import evidence, model
from unrender_cli.checks.faults import server as faults
from unrender_cli.checks.findings import Fault, Finding
from unrender_cli.checks.model import malformed
from unrender_cli.checks.repetition import repetition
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
            yield Finding(faults.STRIPPED_MARKERS, found.message)
    elif hidden and subject.generation.tools != [] and subject.calls and not subject.server_found_calls:
        yield Finding(faults.STRIPPED_MARKERS, f"the server hid {hidden} from its own parser")


def parsed_differently(subject: Subject) -> Iterator[Finding]:
    generation, result, sent = subject.generation, subject.result, subject.sent
    if sent is None or (generation.raw is None and "leaked-markup" not in subject.codes):
        return
    # With no raw text our parse is made of what was sent, so a field that only we fill is one that leaked.
    fields = ALL_FIELDS if generation.raw is None else generation.server_fields
    if "arguments" in fields and "tool_calls" not in fields:
        sent, fields = _with_our_names(sent, subject), (*fields, "tool_calls")
    differences = compare(result.message, sent, fields=fields, markers=result.format.markers)
    if not differences:
        return
    is_due_a_call = subject.tool_choice[0] == "required" and not subject.server_found_calls
    if subject.is_constrained and subject.is_unmarked and not is_due_a_call:
        return  # The text is the JSON that the request asked for, and no format's.
    texts = [each for each in differences if not each.path.startswith("tool_calls") and each.kind != Kind.WHITESPACE]
    sent_text = "".join(each.right or "" for each in texts)
    is_in_text = cache(sent_text.__contains__)
    for found in differences:
        if excuse(found, generation, result):
            continue
        if found.kind is Kind.CALL_LOST and found.left and is_in_text(found.left.partition("(")[0]):
            texts = []  # The leak is why they differ.
            detail = f"{shortened(found.left)} in the {result.format.name} format"
            is_thought = "content" in fields and not (text_at(sent, "content") or "").strip()
            fault = faults.LEAKED_INTO_REASONING if is_thought else _cause_of_leak(subject)
            yield Finding(fault, detail, subject.notes.get("tool_mode"))
        elif found.kind is Kind.CALL_LOST:
            yield Finding(faults.DROPPED_CALL, found.left or "")
        elif found.kind in (Kind.CALL_INVENTED, Kind.CALL_RECOVERED):
            yield Finding(faults.EXTRA_CALL, found.right or "")
        elif found.kind in _CALL_CHANGES and generation.raw is not None:  # With no raw text, it is our own repair.
            yield Finding(faults.CHANGED_CALL, _contrast(found))
    changed = [each for each in texts if not excuse(each, generation, result)]
    if leaky := [each for each in changed if _markers(each.right, result) > _markers(each.left, result)]:
        yield Finding(faults.LEAKED_MARKUP, _contrast(leaky[0]))
    elif changed:
        yield Finding(faults.CHANGED_TEXT, _contrast(changed[0]))


def leaked_in_part(subject: Subject) -> Iterator[Finding]:
    """What a text with a part left out still shows: markers that the client got."""
    format, content = subject.result.format, text_at(subject.sent, "content") or ""
    if not content:
        return
    has_call = subject.calls or subject.codes & {"cut-off-call", "broken-call"}
    if has_call and not subject.server_found_calls and subject.generation.finish != "length":
        yield Finding(_cause_of_leak(subject), f"{shortened(content)!r} in the {format.name} format")
    elif "leaked-markup" in subject.codes and (leaked := [marker for marker in format.markers if marker in content]):
        yield Finding(faults.LEAKED_MARKUP, f"the content has {leaked[0]}")


def _with_our_names(sent: dict[str, Any], subject: Subject) -> dict[str, Any]:
    """For a log that has the arguments of the server's calls and not their names, nor calls without arguments."""
    theirs = iter([call.arguments for call in calls_of(sent) if call.arguments != "{}"])
    calls = [(call.name, "{}" if call.arguments == "{}" else next(theirs, None)) for call in subject.calls]
    calls += [("", arguments) for arguments in theirs]
    return sent | {"tool_calls": [{"name": name, "arguments": arguments} for name, arguments in calls if arguments]}


def _markers(text: str | None, result: Result) -> int:
    return sum((text or "").count(marker) for marker in {*result.format.markers, *result.format.end_tokens})


def _cause_of_leak(subject: Subject) -> Fault:
    if subject.generation.server.tool_parser != "" and any(malformed(subject)) and not subject.is_elided:
        return faults.LEAKED_IMPERFECT
    is_own_form = subject.reads(subject.model_format)
    if subject.is_unmarked and is_own_form and "tool_mode" not in subject.notes:
        return faults.LEAKED_BY_PARSER if subject.reads(subject.parser_format) else faults.LEAKED_CALL
    # llama.cpp takes from the template both its parser and the control tokens that the parser may see.
    if subject.generation.first_kind == "llamacpp" or subject.notes.keys() & {"tool_mode", "hidden_tokens"}:
        return faults.LEAKED_BY_TEMPLATE
    if subject.reads(subject.parser_format):
        return faults.LEAKED_BY_PARSER
    if not subject.is_unmarked:
        is_foreign = format_of(subject.generation.server.model) and not is_own_form and not subject.parser_format
        return faults.LEAKED_FOREIGN if is_foreign and subject.calls else faults.LEAKED_CALL
    return faults.LEAKED_UNMARKED if subject.generation.raw is None else faults.LEAKED_UNMARKED_IN_RAW


def _contrast(found: Difference) -> str:
    """Both values, from a little before the place where they part."""
    ours, theirs = found.left or "", found.right or ""
    same = next((at for at, (a, b) in enumerate(zip_longest(ours, theirs)) if a != b), 0)
    start = same - 20 if same > 40 else 0
    ours, theirs = (
        f"`{'…' * bool(start)}{shortened(text[start:], 80)}`" if text else "nothing" for text in (ours, theirs)
    )
    return f"{found.path}: expected {ours}, the server sent {theirs}"


def reported(subject: Subject) -> Iterator[Finding]:
    """What the server says itself about this generation."""
    for topic, words in subject.notes.items():
        if topic == "parse_error" and subject.text:
            yield Finding(_cause_of_parse_error(subject), shortened(subject.text), words)
        elif topic in troubles.TOPICS and not (topic == "error" and "parse_error" in subject.notes):
            yield troubles.explained(topic, words, subject.generation.server)


def _cause_of_parse_error(subject: Subject) -> Fault:
    if subject.is_damaged:
        return evidence.PARSE_ERROR
    if subject.is_elided:
        return faults.PARSE_ERROR_IN_PART
    if "cut-off-call" in subject.codes and subject.generation.finish == "length":
        return model.PARSE_ERROR_AT_LIMIT
    found = chain(malformed(subject), wrong_form(subject), repetition(subject))
    if "cut-off-call" in subject.codes or any(each.fault.side == "model" for each in found):
        return model.PARSE_ERROR
    if "cut-log" in subject.codes and not subject.calls:  # The fault may lie before the part that the error quotes.
        return faults.PARSE_ERROR_IN_PART
    if not subject.calls and "{" in (subject.result.message["content"] or ""):
        return model.PARSE_ERROR_NO_CALL
    return faults.PARSE_ERROR_UNCLOSED if "missing-closer" in subject.codes else faults.PARSE_ERROR


def empty_reply(subject: Subject) -> Iterator[Finding]:
    generation = subject.generation
    is_whole_reply = generation.raw is None and generation.finish == "stop" and generation.server_fields == ALL_FIELDS
    is_explained = subject.codes or subject.notes.keys() & {"error", "parse_error"} or subject.server_found_calls
    message = subject.result.message
    if is_whole_reply and not (message["content"] or subject.calls or is_explained or has_media(message)):
        yield Finding(faults.EMPTY_REPLY, "the message has no content and no calls")


def wrong_parser(subject: Subject) -> Iterator[Finding]:
    generation, written = subject.generation, subject.result.format
    if not subject.calls or subject.server_found_calls or not (generation.server.tool_parser or subject.sent):
        return
    if subject.is_unmarked or subject.is_constrained:
        return
    if subject.parser_format and not subject.reads(subject.parser_format):
        detail = f"the parser is {generation.server.tool_parser}, and {subject.calls[0]} is in the {written} format"
        fits_the_name = subject.parser_format is format_of(generation.server.model)
        yield Finding(faults.WRONG_PARSER_OR_FORM if fits_the_name else faults.WRONG_PARSER, detail)
    elif subject.sent and generation.server.name == "llamacpp" and (whose := _foreign_template(subject)):
        yield Finding(
            faults.WRONG_TEMPLATE, f"the prompt has {whose}, and {subject.calls[0]} is in the {written} format"
        )


def _foreign_template(subject: Subject) -> str | None:
    """What shows that the template is not one for the format that the model wrote."""
    from unrender_cli.inputs.transcripts.families import family_of

    written, prompt = subject.result.format, subject.generation.prompt or ""
    template = subject.generation.server.chat_template or prompt
    if any(marker in template for marker in call_markers(written)):
        return None
    for format in unrender.all_formats():
        if any(marker in template for marker in call_markers(format)):
            return f"the markers of the {format} format"
    known = family_of(prompt) or family_of(prompt.partition(">")[2])  # The start token may be any.
    return "the turns of another family" if known and set(known[0].end).isdisjoint(written.spec.end) else None


def wrong_format(subject: Subject) -> Iterator[Finding]:
    generation = subject.generation
    if not generation.format_hint or subject.server_found_calls or generation.first_kind == "transcript":
        return  # A server that found the calls reads the format, whatever it is called.
    if subject.result.format.name != str(subject.hinted_format) and subject.pipeline.detect(generation).hint_overruled:
        detail = f"the log names {generation.format_hint}, and the text is {subject.result.format.name}"
        yield Finding(faults.WRONG_FORMAT, detail)

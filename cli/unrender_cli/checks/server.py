"""Findings on how the server parsed the text, and on the errors that it reported."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import chain, zip_longest

import unrender
from unrender import Format, Result
from unrender.comparison import ALL_FIELDS, Difference, Kind, compare, match_calls
from unrender.message import Call, Message
from unrender.text.markers import any_of
from unrender_cli.checks.findings import FAULTS, Fault, Finding
from unrender_cli.checks.model import call_markers, malformed, repetition, wrong_form
from unrender_cli.core.lookup import json_object
from unrender_cli.core.message_builder import has_media
from unrender_cli.core.stdio import shortened
from unrender_cli.parsing.allowed_differences import excuse
from unrender_cli.parsing.parsed import Parsed, format_of

_CALLS_TO_INSPECT = 8
_CALL_CHANGES = {Kind.NAME_CHANGED, Kind.ORDER_CHANGED, Kind.INVALID_JSON, Kind.TYPE_CHANGED, Kind.VALUE_CHANGED}


def stripped_markers(parsed: Parsed) -> Iterator[Finding]:
    hidden = parsed.hidden_tokens
    if "missing-markers" in parsed.codes:
        found = next(found for found in parsed.result.diagnostics if found.code == "missing-markers")
        if not (parsed.is_constrained or parsed.server_found_calls):
            yield Finding(FAULTS["stripped-markers"], found.message)
    elif hidden and parsed.generation.request.tools != [] and parsed.calls and not parsed.server_found_calls:
        yield Finding(FAULTS["stripped-markers"], f"the server hid {hidden} from its own parser")


def parsed_differently(parsed: Parsed) -> Iterator[Finding]:
    generation, result, sent = parsed.generation, parsed.result, parsed.sent
    if sent is None or (generation.text is None and "leaked-markup" not in parsed.codes):
        return
    # With no raw text we parse the server's reply, so a field that only we fill has leaked.
    fields = ALL_FIELDS if generation.text is None else generation.fields_shown
    if "arguments" in fields and "tool_calls" not in fields:
        sent, fields = _with_our_names(sent, parsed), (*fields, "tool_calls")
    differences = compare(parsed.message, sent, fields=fields, markers=result.format.markers)
    if not differences:
        return
    needs_call = parsed.tool_choice[0] == "required" and not parsed.server_found_calls
    if parsed.is_constrained and parsed.is_unmarked and not needs_call:
        return  # The text is the JSON that the request asked for, not a call in some format.
    texts = [each for each in differences if not each.path.startswith("tool_calls") and each.kind != Kind.WHITESPACE]
    sent_text = "".join(each.right or "" for each in texts)
    tool_mode = parsed.events.get("tool_mode")
    is_in_text = cache(sent_text.__contains__)
    for found in differences:
        if excuse(found, generation, result):
            continue
        if found.kind is Kind.CALL_LOST and found.left and is_in_text(found.left.partition("(")[0]):
            texts = []  # The leak explains why the texts differ.
            detail = f"{shortened(found.left)} in the {result.format.name} format"
            is_in_reasoning = "content" in fields and not (sent.content or "").strip()
            fault = FAULTS["leaked-call.in_reasoning"] if is_in_reasoning else _cause_of_leak(parsed)
            yield Finding(fault, detail, tool_mode and tool_mode.words)
        elif found.kind is Kind.CALL_LOST:
            yield Finding(FAULTS["dropped-call"], found.left or "")
        elif found.kind in (Kind.CALL_INVENTED, Kind.CALL_RECOVERED):
            yield Finding(FAULTS["extra-call"], found.right or "")
        elif found.kind in _CALL_CHANGES and generation.text is not None:  # Else the change is our own repair.
            yield Finding(FAULTS["changed-value"], _contrast(found))
    changed = [each for each in texts if not excuse(each, generation, result)]
    if leaky := [each for each in changed if _count_markers(each.right, result) > _count_markers(each.left, result)]:
        yield Finding(FAULTS["leaked-markup"], _contrast(leaky[0]))
    elif changed:
        yield Finding(FAULTS["changed-text"], _contrast(changed[0]))


def leaked_in_part(parsed: Parsed) -> Iterator[Finding]:
    """Find markers that reached the client, in a text that was pasted with a part left out."""
    format, content = parsed.result.format, (parsed.sent and parsed.sent.content) or ""
    if not content:
        return
    has_call = parsed.calls or parsed.codes & {"cut-off-call", "broken-call"}
    if has_call and not parsed.server_found_calls and parsed.generation.finish != "length":
        yield Finding(_cause_of_leak(parsed), f"{shortened(content)!r} in the {format.name} format")
    elif "leaked-markup" in parsed.codes and (leaked := [marker for marker in format.markers if marker in content]):
        yield Finding(FAULTS["leaked-markup"], f"the content has {leaked[0]}")


def _with_our_names(sent: Message, parsed: Parsed) -> Message:
    """Name the server's calls by their order. Some logs have only the arguments, and no call without arguments."""
    theirs = [call for call in sent.calls if _has_arguments(call)]
    partners = match_calls(parsed.calls, theirs, [_has_arguments])
    named = [
        theirs[partners[index]]._replace(name=call.name) if index in partners else call
        for index, call in enumerate(parsed.calls)
        if index in partners or not _has_arguments(call)
    ]
    return sent._replace(calls=(*named, *theirs[len(partners) :]))


def _has_arguments(call: Call) -> bool | None:
    return call.arguments_json != "{}" or None


def _count_markers(text: str | None, result: Result) -> int:
    return len(_marker_pattern(result.format).findall(text)) if text else 0


@lru_cache(maxsize=256)
def _marker_pattern(format: Format) -> re.Pattern[str]:
    return re.compile(any_of({*format.markers, *format.end_tokens}))


@lru_cache(maxsize=1)
def _has_string_arguments(parsed: Parsed) -> bool:
    """Whether the text has a call's arguments as a JSON string, in which the quotes are escaped."""
    keys = (next(iter(json_object(call.arguments)), None) for call in parsed.calls[:_CALLS_TO_INSPECT])
    return any(key and f'\\"{key}\\"' in parsed.text and f'"{key}"' not in parsed.text for key in keys)


def _cause_of_leak(parsed: Parsed) -> Fault:
    if "no_tool_parser" in parsed.events:
        return FAULTS["leaked-call"]
    if parsed.generation.server.tool_parser != "" and _has_string_arguments(parsed):
        return FAULTS["leaked-call.string_arguments"]
    if parsed.generation.server.tool_parser != "" and any(malformed(parsed)) and not parsed.is_elided:
        return FAULTS["leaked-call.imperfect"]
    is_own_form = parsed.reads(parsed.model_format)
    if parsed.is_unmarked and is_own_form and "tool_mode" not in parsed.events:
        return FAULTS["leaked-call.right_parser"] if parsed.reads(parsed.parser_format) else FAULTS["leaked-call"]
    # llama.cpp takes from the template both its parser and the control tokens that the parser may see.
    is_derived = parsed.generation.origin.logged_by.derives_parser_from_template
    if is_derived or parsed.hidden_tokens or "tool_mode" in parsed.events:
        return FAULTS["leaked-call.by_template"]
    if parsed.reads(parsed.parser_format):
        return FAULTS["leaked-call.right_parser"]
    if not parsed.is_unmarked:
        is_foreign = format_of(parsed.generation.server.model) and not is_own_form and not parsed.parser_format
        return FAULTS["leaked-call.other_format"] if is_foreign and parsed.calls else FAULTS["leaked-call"]
    return (
        FAULTS["leaked-call.no_markers"]
        if parsed.generation.text is None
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


def reported(parsed: Parsed) -> Iterator[Finding]:
    """Turn the server's own errors and warnings about this generation into findings."""
    for topic, event in parsed.events.items():
        if topic == "parse_error" and parsed.text:
            yield Finding(_cause_of_parse_error(parsed), shortened(parsed.text), event.words)
        elif not (topic == "error" and "parse_error" in parsed.events):
            from unrender_cli.checks.server_events import explain

            yield from filter(None, [explain(event, parsed.generation.server)])


def _cause_of_parse_error(parsed: Parsed) -> Fault:
    if parsed.is_damaged:
        return FAULTS["server-error.parse_damaged_log"]
    if parsed.is_elided:
        return FAULTS["server-error.parse_partly_shown"]
    if "cut-off-call" in parsed.codes and parsed.generation.finish == "length":
        return FAULTS["server-error.parse_cut_off"]
    found = chain(malformed(parsed), wrong_form(parsed), repetition(parsed))
    if "cut-off-call" in parsed.codes or any(each.fault.side == "model" for each in found):
        return FAULTS["server-error.parse_malformed"]
    if "cut-log" in parsed.codes and not parsed.calls:  # The fault may lie before the part that the error quotes.
        return FAULTS["server-error.parse_partly_shown"]
    is_call_needed = parsed.tool_choice[0] == "required" or parsed.generation.server.known.is_hosted
    if not parsed.calls and (is_call_needed or "{" in (parsed.message.content or "")):
        return FAULTS["server-error.parse_no_call"]
    return (
        FAULTS["server-error.parse_unclosed"]
        if "missing-closer" in parsed.codes
        else FAULTS["server-error.parse_valid"]
    )


def empty_reply(parsed: Parsed, harmless_codes: Iterable[str] = ()) -> Iterator[Finding]:
    generation = parsed.generation
    is_complete_reply = (
        generation.text is None and generation.finish == "stop" and generation.fields_shown == ALL_FIELDS
    )
    is_explained = (
        parsed.codes.difference(harmless_codes)
        or parsed.events.keys() & {"error", "parse_error"}
        or parsed.server_found_calls
    )
    message = parsed.message
    if is_complete_reply and not (parsed.has_answer or is_explained or has_media(message)):
        yield Finding(FAULTS["empty-reply"], "the message has no content and no calls")


def only_reasoning(parsed: Parsed) -> Iterator[Finding]:
    """Find an empty reply whose reasoning was pasted in part. Servers print the content before the reasoning."""
    return empty_reply(parsed, {"elided"}) if parsed.message.reasoning else iter(())


def wrong_parser(parsed: Parsed) -> Iterator[Finding]:
    generation, written = parsed.generation, parsed.result.format
    if not parsed.calls or parsed.server_found_calls or not (generation.server.tool_parser or parsed.sent):
        return
    if parsed.is_unmarked or parsed.is_constrained:
        return
    if parsed.parser_format not in (None, written) and not parsed.reads(parsed.parser_format):
        detail = f"the parser is {generation.server.tool_parser}, and {parsed.calls[0]} is in the {written} format"
        fits_the_name = parsed.parser_format is format_of(generation.server.model)
        yield Finding(FAULTS["wrong-parser.fits_model_name"] if fits_the_name else FAULTS["wrong-parser"], detail)
    elif parsed.sent and generation.server.known.derives_parser_from_template and (whose := _foreign_template(parsed)):
        yield Finding(
            FAULTS["wrong-parser.wrong_template"],
            f"the prompt uses {whose}, but the model wrote {parsed.calls[0]} in the {written} format",
        )


def _foreign_template(parsed: Parsed) -> str | None:
    """Describe the evidence that the template does not match the model's format, if there is any."""
    from unrender_cli.inputs.transcripts.families import family_of

    written, prompt = parsed.result.format, parsed.generation.request.prompt or ""
    template = parsed.generation.server.chat_template or prompt
    if any(marker in template for marker in call_markers(written)):
        return None
    for format in unrender.all_formats():
        if any(marker in template for marker in call_markers(format)):
            return f"the markers of the {format} format"
    known = family_of(prompt) or family_of(prompt.partition(">")[2])  # Skip an unknown start token.
    return (
        "the role markers of another model family" if known and set(known[0].end).isdisjoint(written.spec.end) else None
    )


def wrong_format(parsed: Parsed) -> Iterator[Finding]:
    generation = parsed.generation
    if not parsed.hinted_format or parsed.server_found_calls or generation.origin.hint_is_guess:
        return  # A server that found the calls reads the format, whatever it is called.
    if parsed.result.format.name != str(parsed.hinted_format) and parsed.detection.hint_overruled:
        detail = f"the log names {generation.format_hint}, and the text is {parsed.result.format.name}"
        yield Finding(FAULTS["format-mismatch"], detail)

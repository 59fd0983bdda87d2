"""Findings on what the model wrote: malformed or cut-off output, calls in the wrong form, and repetition."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import unrender
from unrender import Format, Result, Tools
from unrender.message import Message
from unrender.text.markers import any_of
from unrender_cli.checks.findings import FAULTS, Fault, Finding
from unrender_cli.core.generation import INPUT_WARNING_CODES, Generation
from unrender_cli.core.lookup import decode_at, dig
from unrender_cli.core.stdio import shortened
from unrender_cli.parsing.parsed import Parsed, format_of, writes_no_json
from unrender_cli.parsing.pipeline import text_of

# Diagnostics that another check reports, with more evidence.
_REPORTED_ELSEWHERE = {
    "cut-off-call",
    "unknown-tool",
    "type-mismatch",
    "missing-markers",
    "leaked-markup",
    *INPUT_WARNING_CODES,
}
# Diagnostics that have a fault of their own, in place of `malformed`.
_FAULT_OF = {
    "template-misfit": FAULTS["format-mismatch.given_template"],
    "call-in-closed-reasoning": FAULTS["misformed-call.in_reasoning"],
    "fenced-call": FAULTS["misformed-call.fenced"],
}

_SHORT_ARGUMENTS = 200
_LONGEST_LINE_OF_CODE = 200
# A line up to a place inside a literal, which opened after an operator, a bracket, a keyword or an option.
_OPEN_LITERAL = (
    r"""(?:[=(\[,+~] ?|return |echo |grep | -\w++ |^ ++)"""
    r"""(?:[rRfFbu@]{0,2}#?(?:"{1,3}+(?![,)])[^"]*+|'{1,3}+(?![,)])[^']*+)|`[^`]*+|/[^/]*+)\Z"""
)

_BARE, _CODE = "as bare JSON", "as code"
_NAME = r'"(name|tool|tool_name|function|function_name|action)"\s*+:\s*+"(?:functions\.)?([\w.:/ -]{1,128})"'
_ARGUMENTS = {"arguments", "parameters", "args", "params", "input", "action_input", "tool_input"}
_ENVELOPE = r'(?:[\s\[{]|"\w{1,20}"\s*+:|"function",)*+'
_TAG = r"(?:<[^<>\n]{1,40}>|\[[A-Z_/]{3,30}\])"
_NAMING_TAG = r"(?m)^<function=([\w.-]{1,128}+)"
_WRAPPER = rf"(?:(```)[\w-]*+|({_TAG})){_ENVELOPE}\Z"
_NOTHING_BEFORE = rf"\s*+(?:(?:```[\w-]*+|{_TAG})\s*+)*+{_ENVELOPE}"
_NOTHING_AFTER = rf"(?:[\s\]}},;`]|{_TAG})*+"
# Words near a call that show whether it is an example or a real attempt.
_EXAMPLE_WORDS = r"(?i)\bexamples?\b|\be\.g\.|\bwould\b|\blooks? like\b|\bsuch as\b|\bsample\b|\bsyntax\b|示例|例如"
_INTENT_WORDS = r"(?i)\b(?:I will|I['’]ll|I need to|let me(?! know)|let['’]s|going to|calling|now)\b"
_NEARBY_CHARS = 160

_BARRED_TAG = r"</? ?[|｜][^<>\n]{1,60}"
_KIMI_ID = r'(?<![\w`])functions\.([\w.-]{1,128}+):\d{1,9}+\s*+\{\s*+["}]'

_PROBE_CHARS = 24  # Earlier copies of this much of the end suggest the length of the passage.
_MAX_TRIES = 8
_LONGEST_PERIOD = 4000
_SHORTEST_PHRASE = 8  # A shorter passage, as in a row of dashes, is a loop only if the row is very long.
# The repeats and the characters that make a loop: where the limit ended the text, and where the input does not say.
_AT_THE_LIMIT, _OTHERWISE = (4, 100), (8, 200)


def without_markers_in_code(result: Result, generation: Generation) -> Result:
    """Drop the diagnostics on markers in a string or a pattern of source code, where the model tried no call."""
    if not result.diagnostics:
        return result
    text = text_of(generation)
    kept = [found for found in result.diagnostics if found.code != "broken-call" or not _is_in_code(text, found.start)]
    return result if len(kept) == len(result.diagnostics) else replace(result, diagnostics=kept)


def _is_in_code(text: str, marker: int) -> bool:
    line = text[max(marker - _LONGEST_LINE_OF_CODE, 0) : marker].rpartition("\n")[2]
    return bool(re.search(_OPEN_LITERAL, line))


def malformed(parsed: Parsed) -> Iterator[Finding]:
    for found in parsed.result.diagnostics:
        if found.severity != "note" and found.code not in _REPORTED_ELSEWHERE:
            fault = _FAULT_OF.get(
                found.code, FAULTS["malformed"] if found.severity == "error" else FAULTS["malformed.repaired"]
            )
            if parsed.generation.text is None and fault is FAULTS["malformed.repaired"] and not parsed.is_row:
                fault = FAULTS["malformed.repaired_without_raw_text"]
            elif parsed.generation.text is None and found.code == "broken-call" and _is_two_objects(found.text or ""):
                fault = FAULTS["broken-stream.joined_arguments"]
            elif (
                found.code == "broken-call"
                and parsed.server_found_calls
                and not (parsed.generation.text or parsed.is_row)
            ):
                is_servers = writes_no_json(parsed.model_format)
                fault = FAULTS["changed-value.invalid_json"] if is_servers else FAULTS["malformed.without_raw_text"]
            yield Finding(fault, f"{found.message} [{found.code}]")


def _is_two_objects(arguments: str) -> bool:
    try:
        end = decode_at(arguments)[1]
    except (ValueError, RecursionError):
        return False
    return arguments.startswith("{") and arguments[end:].lstrip().startswith("{")


def cut_off(parsed: Parsed) -> Iterator[Finding]:
    generation, message = parsed.generation, parsed.message
    if parsed.is_elided and generation.finish != "length":
        return
    if "cut-off-call" in parsed.codes:
        found = next(found for found in parsed.result.diagnostics if found.code == "cut-off-call")
        cause = parsed.events.get("disconnect") or parsed.events.get("context_full")
        yield Finding(_cause_of_cut(parsed), found.message, cause.words if cause else generation.stop_string)
    elif parsed.calls or parsed.server_found_calls:
        return
    elif parsed.has_answer:
        if generation.finish == "length":
            yield Finding(FAULTS["cut-off.answer"], f"it ends after {len(message.content or ''):,} characters")
    elif reasoning := message.reasoning:
        detail = f"no answer after {len(reasoning):,} characters of reasoning"
        if generation.finish == "length":
            yield Finding(FAULTS["cut-off.before_answer"], detail)
        elif _ended_unexplained(parsed) and "unclosed-reasoning" in parsed.codes:
            yield Finding(FAULTS["cut-off.in_reasoning"], detail)
    elif generation.finish == "length" and generation.text is None:
        yield Finding(
            FAULTS["cut-off.empty"],
            "the model may have been writing a tool call, which a server sends only when it is complete",
        )


def _ended_unexplained(parsed: Parsed) -> bool:
    """Tell whether a server's log shows the end of the text, but not why it ended."""
    generation = parsed.generation
    shows_a_cause = generation.finish or generation.stop_string or generation.events or parsed.hidden_tokens
    return generation.origin.is_server_log and not (shows_a_cause or generation.may_be_cut)


def _cause_of_cut(parsed: Parsed) -> Fault:
    generation = parsed.generation
    if "disconnect" in parsed.events:
        return FAULTS["cut-off.by_client"]
    if "context_full" in parsed.events:
        return FAULTS["cut-off.by_full_context"]
    if generation.stop_string:
        body = generation.request.body or {}
        is_added = "messages" in body and not (body.keys() & {"stop", "stop_sequences"} or dig(body, "options", "stop"))
        return FAULTS["cut-off.by_added_stop_string"] if is_added else FAULTS["cut-off.by_stop_string"]
    if "parse_error" in parsed.events and not generation.finish:
        return FAULTS["cut-off.by_model_or_limit"]
    if generation.finish:
        return FAULTS["cut-off"] if generation.finish == "length" else FAULTS["cut-off.by_model"]
    calls = parsed.sent.calls if parsed.sent and generation.text is None else ()
    if calls and len(calls[-1].arguments) < _SHORT_ARGUMENTS:
        return FAULTS["cut-off.short_arguments"]
    return FAULTS["cut-off.by_limit_or_logger"] if generation.may_be_cut else FAULTS["cut-off.no_finish_reason"]


def no_answer(parsed: Parsed) -> Iterator[Finding]:
    generation = parsed.generation
    if parsed.has_answer or generation.text is None or generation.finish != "stop" or parsed.server_found_calls:
        return
    is_explained = any(found.severity != "note" for found in parsed.result.diagnostics)
    if generation.server.name and not (is_explained or generation.stop_string or "parse_error" in parsed.events):
        has_reasoning = parsed.message.reasoning
        yield Finding(
            FAULTS["empty-reply.by_model"],
            "the model stopped after its reasoning" if has_reasoning else "the model stopped at once",
        )


def split_turn(parsed: Parsed) -> Iterator[Finding]:
    if parsed.generation.follows and parsed.calls:
        before = Parsed(parsed.pipeline, parsed.generation.follows).message
        if before.content and before.content.strip() and not before.calls:
            detail = f"the turn ends after {before.content[-80:]!r}; the next is {parsed.calls[0]}"
            yield Finding(FAULTS["split-turn"], detail)


def tools_misused(parsed: Parsed) -> Iterator[Finding]:
    generation = parsed.generation
    if not parsed.calls or generation.request.tools == [] or (tools := parsed.tools) is None:
        return
    has_arguments = "arguments" in generation.fields_shown or generation.text is not None
    for call in parsed.calls:
        if call.name not in tools:
            if "unknown_tool" not in parsed.events:
                yield Finding(FAULTS["tool-not-offered"], str(call))
        elif has_arguments:
            from unrender_cli.checks.schema import violations

            yield from violations(call, tools.parameters(call.name))


class Attempt(NamedTuple):
    """A call that the model tried to make in a form of its own."""

    tool: str
    form: str


_Span = tuple[Attempt, int, int]


def wrong_form(parsed: Parsed) -> Iterator[Finding]:
    """Find a call that is written as bare or fenced JSON, in invented tags, or as code."""
    generation = parsed.generation
    if parsed.server_found_calls and not (parsed.calls or parsed.is_constrained or "quoted-call" in parsed.codes):
        names = [call.name for call in (parsed.sent or Message()).calls]
        if attempt := _find_attempt((parsed.message.content or "").strip(), names, True):
            yield Finding(FAULTS["misformed-call.accepted"], f"the model wrote a call to {attempt.tool} {attempt.form}")
    if parsed.server_found_calls or generation.request.tools == [] or "cut-off-call" in parsed.codes:
        return
    if (parsed.calls or "broken-call" in parsed.codes) and not parsed.is_unmarked:
        yield from _in_another_format(parsed)
        return
    text = parsed.text.rpartition("</think>")[2] if parsed.calls else parsed.message.content or ""
    attempt = _find_attempt(text.strip(), _offered(parsed), bool(parsed.sent)) if re.search(r"[{<(]", text) else None
    if not attempt or parsed.is_constrained or parsed.tool_choice[0] == "none":
        return
    named = parsed.pipeline.format_of(generation)
    if any(map(parsed.reads, (named, parsed.model_format, parsed.parser_format))):
        return  # It is the model's own form.
    asked = _asked_for(parsed)
    detail = f"the model wrote a call to {attempt.tool} {attempt.form}"
    if asked and (attempt.form != _BARE or _nothing_was_stripped(parsed, asked)):
        yield Finding(FAULTS["misformed-call"], f"{detail}, where the {asked.name} format was asked for")
    elif attempt.form != _BARE and (parsed.sent or not parsed.calls):
        yield Finding(FAULTS["misformed-call"], detail)
    elif parsed.sent and not parsed.calls:  # A call that we read is compared with the server's parse.
        yield Finding(FAULTS["leaked-call.no_markers"], f"a call to {attempt.tool} {attempt.form}")


def _offered(parsed: Parsed) -> list[str] | None:
    """Return the names of the tools. A log without the request may still have them in its prompt."""
    if (tools := parsed.tools) is None and parsed.generation.request.prompt:
        from unrender_cli.inputs.transcripts.listed_tools import listed_tools

        listed = listed_tools(parsed.generation.request.prompt)
        tools = Tools(listed) if listed else None
    return None if tools is None else list(tools)


def _in_another_format(parsed: Parsed) -> Iterator[Finding]:
    """Find a call in a format other than the one that both the model's name and its prompt show."""
    own = format_of(parsed.generation.server.model)
    if parsed.calls and own and own is not parsed.result.format and _is_in_prompt(own, parsed):
        written = parsed.result.format
        if not (parsed.reads(own) or parsed.reads(parsed.parser_format) or _is_in_prompt(written, parsed)):
            detail = f"the model wrote a call to {parsed.calls[0].name} in the {written} format"
            yield Finding(FAULTS["misformed-call"], f"{detail}, where the {own} format was asked for")


def _is_in_prompt(format: Format, parsed: Parsed) -> bool:
    """Tell whether the prompt shows a call in that format. The outermost tag is not enough: formats share it."""
    if not (format.spec.calls and (prompt := parsed.generation.request.prompt)):
        return False
    calls = format.spec.calls[0]
    layouts = [each[0].text for each in (calls.section_open, calls.open, calls.argument_open) if each]
    starts = [start for layout in layouts if (start := layout.partition("{")[0].strip())]
    return (
        bool(starts) and all(start in prompt for start in starts) and (calls.body != "object" or 'arguments"' in prompt)
    )


def _asked_for(parsed: Parsed) -> Format | None:
    """Return the format that the prompt or the server's parser shows."""
    own = parsed.model_format
    return own if own and _is_in_prompt(own, parsed) else parsed.parser_format


def call_markers(format: Format) -> list[str]:
    """Return the markers that open a call."""
    openers = "".join(layout.text for calls in format.spec.calls for layout in (*calls.section_open, *calls.open))
    return [marker for marker in format.markers if marker in openers]


def _nothing_was_stripped(parsed: Parsed, asked: Format) -> bool:
    """Tell whether stripped markers are ruled out: all tokens are shown, or stripping would not leave JSON."""
    generation = parsed.generation
    is_shown = generation.text is not None and generation.origin.logged_by.logs_every_token
    return (is_shown and not parsed.hidden_tokens) or all(each.body != "object" for each in asked.spec.calls)


def _find_attempt(text: str, offered: Collection[str] | None, is_reply: bool) -> Attempt | None:
    """Find an attempted call. With unknown tools, only a function tag or a final JSON call counts."""
    tagged = re.findall(_NAMING_TAG, text)[:1]
    if offered is None and not tagged:
        for found, start, end in _json_calls(text, None) if '"arguments"' in text else ():
            is_announced = (
                is_reply
                and re.search(_INTENT_WORDS, text[:start][-_NEARBY_CHARS:])
                and _is_intended(text, found, start, end)
            )
            if _is_between_special_tokens(text, start, end) or (
                _is_at_end(text, end) and (_is_at_start(text, start) or is_announced)
            ):
                return found
        return None
    if not (named := [name for name in (*(offered or ()), *tagged) if name in text]):
        return None
    spans = chain(_json_calls(text, named), _other_calls(text, named))
    return next((found for found, start, end in spans if _is_intended(text, found, start, end)), None)


def _is_at_start(text: str, start: int) -> bool:
    return start < _NEARBY_CHARS and bool(re.fullmatch(_NOTHING_BEFORE, text[:start]))


def _is_at_end(text: str, end: int) -> bool:
    return bool(re.fullmatch(_NOTHING_AFTER, text[end:]))


def _is_between_special_tokens(text: str, start: int, end: int) -> bool:
    before, after = text[max(start - _NEARBY_CHARS, 0) : start], text[end : end + _NEARBY_CHARS]
    return bool(re.search(r"(?m)^<\|\w++\|>\s*+\Z", before) and re.match(r"\s*+<\|\w++\|>", after)) and (
        text.count("```", 0, start) % 2 == 0
    )


def _is_intended(text: str, attempt: Attempt, start: int, end: int) -> bool:
    """Tell a real attempt from an example. A call inside prose counts only if the model announces it."""
    before, after = text[max(start - _NEARBY_CHARS, 0) : start], text[end : end + _NEARBY_CHARS]
    if re.search(_EXAMPLE_WORDS, f"{before} {after}"):
        return False
    is_set_apart = _is_at_start(text, start) or _is_at_end(text, end) or _is_between_special_tokens(text, start, end)
    if attempt.form != _CODE and is_set_apart:
        return True
    is_all = _is_at_start(text, start) and _is_at_end(text, end)
    return is_all or (len(text) - end < _NEARBY_CHARS and bool(re.search(_INTENT_WORDS, before)))


def _json_calls(text: str, offered: Collection[str] | None) -> Iterator[_Span]:
    """Yield the first and the last call that is written as JSON."""
    names = [found for found in re.finditer(_NAME, text) if (found[2] in offered if offered else " " not in found[2])]
    for found in dict.fromkeys(names[:1] + names[-1:]):
        start, end = _call_around(text, found.start(), needs_arguments=found[1] == "name" or not offered)
        if end:
            wrapper = re.search(_WRAPPER, text[max(start - _NEARBY_CHARS, 0) : start])
            form = _BARE if not wrapper else "in a code fence" if wrapper[1] else f"in `{wrapper[2]}` tags"
            yield Attempt(found[2], form), start, end


def _call_around(text: str, name_at: int, needs_arguments: bool) -> tuple[int, int]:
    """Return the span of the JSON call that has this name, or zeros. A tool's definition is not a call."""
    start = name_at
    for _ in range(3):  # The arguments may come before the name.
        if (start := text.rfind("{", 0, start)) < 0:
            break
        try:
            value, end = decode_at(text, start)
        except (ValueError, RecursionError):
            continue
        if end > name_at:
            is_definition = "description" in value or dig(value, "parameters", "properties")
            return (0, 0) if is_definition or (needs_arguments and _ARGUMENTS.isdisjoint(value)) else (start, end)
    return 0, 0


def _other_calls(text: str, offered: Collection[str]) -> Iterator[_Span]:
    names = any_of(offered)
    # The name is a tag, the value of a tag's attribute, or the text of the first tag in another.
    named_tag = rf"(?m)^<(?:({names})[\s>/]|([\w:-]++)(?:(?:=| \w++=)[\"']?|>\s*+<\w*name>\s*+)({names})\b)"
    if tag := re.search(named_tag, text):
        closer = f"</{tag[1] or tag[2]}>" if f"</{tag[1] or tag[2]}>" in text else "/>"
        if (end := text.rfind(closer, tag.start())) >= 0:
            yield Attempt(tag[1] or tag[3], "in tags that the model made up"), tag.start(), end + len(closer)
    if code := re.search(rf"(?:\A`?|```\w*+\n|^<\w++>\s*+)(?:print\()?({names})\(", text):
        body = text[code.end() :].partition("```")[0]
        if ")" in body and _is_at_end(body, body.rindex(")") + 1):
            yield Attempt(code[1], _CODE), code.start(), code.end() + len(body)
    if lines := re.search(rf"(?m)^Action: ?({names}) *+\nAction Input:", text):
        yield Attempt(lines[1], "as lines of text"), lines.start(), len(text)


def disguised_call(parsed: Parsed) -> Iterator[Finding]:
    """Find a call that parses as plain text because its markers are misspelled or missing."""
    content = parsed.message.content or ""
    if parsed.calls or parsed.server_found_calls or parsed.codes & {"broken-call", "cut-off-call", "quoted-call"}:
        return
    if "functions." in content and content.rstrip().endswith("}") and (found := re.search(_KIMI_ID, content)):
        yield Finding(
            FAULTS["stripped-markers"],
            f"a call to {found[1]} has an id like those of Kimi K2, but Kimi's tool call markers are missing",
        )
    elif "<" in content and re.search(_BARRED_TAG, content):
        results = (unrender.parse(text, tools=parsed.tools) for text in _respellings(content))
        if result := next((result for result in results if "tool_calls" in result.message), None):
            name = Message.read(result.message).calls[0].name
            yield Finding(
                FAULTS["misformed-call.lookalike_markers"], f"a call to {name} imitates the {result.format.name} format"
            )


def _respellings(text: str) -> Iterator[str]:
    """Yield the text with look-alikes corrected: DeepSeek's `｜` and `▁` look like ` | ` and `_`."""
    pieces = re.split(f"({_BARRED_TAG})", text)
    for bar, joint in (("|", "_"), ("｜", "_"), ("｜", "▁")):
        tags = [re.sub(" ?[|｜] ?", bar, tag).replace("_", joint) for tag in pieces[1::2]]
        yield "".join(between + tag for between, tag in zip(pieces[::2], [*tags, ""], strict=True))


def repetition(parsed: Parsed) -> Iterator[Finding]:
    """Find a passage that the model repeated until something stopped it."""
    generation = parsed.generation
    if generation.finish == "stop":  # The model ended it, so it may have been asked to repeat.
        return
    fewest, shortest = _AT_THE_LIMIT if generation.finish == "length" else _OTHERWISE
    text = _last_text(parsed)
    if len(text) < shortest:
        return
    found = _repeated_ending(text, fewest)
    if not found and text[-1].isspace():
        found = _repeated_ending(text.rstrip(), fewest)
    if not found and generation.finish == "length":  # The items of a list are alike, but for their numbers.
        found = _repeated_ending(re.sub(r"(?m)^ *+\d++(?:[.)] |\.?\Z)", "", text), _OTHERWISE[0])
    if not found:
        return
    unit, times = found
    is_all = len(unit) * (times + 1) > len(text)
    if len(unit) * times >= (shortest if len(unit) >= _SHORTEST_PHRASE or is_all else 4 * shortest):
        yield Finding(FAULTS["repetition"], f"the text ends in {shortened(unit, 80)!r}, {times:,} times in a row")


def _last_text(parsed: Parsed) -> str:
    """Return the raw text, or else the field that the server was filling when it ended."""
    if parsed.generation.text is not None:
        return parsed.generation.text.raw
    sent = parsed.sent or Message()
    return sent.calls[-1].arguments_json if sent.calls else sent.content or sent.reasoning


def _repeated_ending(text: str, fewest: int) -> tuple[str, int] | None:
    """Return the passage that ends the text at least `fewest` times in a row, and its count."""
    probe, end = text[-_PROBE_CHARS:], len(text) - 1
    for _ in range(_MAX_TRIES):
        earlier = text.rfind(probe, max(len(text) - _PROBE_CHARS - _LONGEST_PERIOD, 0), end)
        if earlier < 0 or not probe:
            return None
        unit = text[earlier + len(probe) :]
        times = 1
        while text.endswith(unit, 0, len(text) - times * len(unit)):
            times += 1
        if times >= fewest:
            return unit, times
        end = earlier + len(probe) - 1
    return None

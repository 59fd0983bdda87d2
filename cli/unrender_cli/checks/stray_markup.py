"""Findings on markup where none belongs, though the text around it parses well."""

import re
from collections.abc import Iterator
from functools import cache

import unrender
from unrender.text.markers import any_of
from unrender.text.quotations import Quotations
from unrender_cli.checks.findings import FAULTS, Finding
from unrender_cli.core.lookup import json_object
from unrender_cli.core.stdio import as_text, shortened, to_json
from unrender_cli.parsing.parsed import Parsed

_NEXT_ROLE = r"\s*+(?:<[^<>\s]{1,30}>\s*+)?+(?:<[|｜]?)?+(?i:user|assistant|model|system)\b[\n<|｜]"


def stray_marker(parsed: Parsed) -> Iterator[Finding]:
    """Find a closing marker in the content whose opening marker the server's parser removed."""
    sent = parsed.sent
    content = sent.content if sent and parsed.generation.text is None else None
    if not (sent and content) or "</" not in content or "leaked-markup" in parsed.codes:
        return
    quotations = Quotations(content)
    for found in re.finditer(r"(?m)^ *+(</(?:think|tool_call)>)|(</(?:think|tool_call)>) *+$", content):
        closer, span = found[found.lastindex or 0], found.span(found.lastindex or 0)
        is_taken = sent.reasoning if "think" in closer else parsed.server_found_calls
        if is_taken and closer.replace("/", "") not in content and not quotations.holds(*span):
            yield Finding(
                FAULTS["leaked-markup.stray_closer"], f"the content has {closer}: {shortened(content, 100)!r}"
            )
        return


def markup_in_calls(parsed: Parsed) -> Iterator[Finding]:
    """Find a marker in a call's name or at the edge of a value, left by a parser that split the call wrongly."""
    if parsed.generation.text is not None or not parsed.server_found_calls or parsed.is_row:
        return
    for call in parsed.calls:
        if "<" in call.name:
            yield Finding(FAULTS["leaked-markup.in_call"], f"the name is {shortened(call.name, 100)!r}")
        elif "<" in call.arguments:
            for key, value in json_object(call.arguments).items():
                if isinstance(value, str) and _has_markup_at_its_edge(value.strip()):
                    yield Finding(FAULTS["leaked-markup.in_call"], f"{call.name}.{key} is {shortened(value, 100)!r}")


def _has_markup_at_its_edge(value: str) -> bool:
    """Tell whether a marker leaked. A marker that is the whole value, is paired, or follows a space is only text."""
    delimiters, closers = _ends_of_values()
    if any(value.startswith(each) and value.endswith(each) and value.count(each) == 2 for each in delimiters):
        return True
    closer = next(filter(value.endswith, closers), None)
    before = value.removesuffix(closer or value)
    return bool(closer and before and not before.endswith(" ") and closer[2:-1] not in before)


@cache
def _ends_of_values() -> tuple[set[str], set[str]]:
    """Return the string delimiters and the tags that close a value, for all formats."""
    syntaxes = [calls for format in unrender.all_formats() for calls in format.spec.calls]
    closers = (calls.argument_close[0].text.strip() for calls in syntaxes if calls.argument_close)
    return {calls.string_delimiter for calls in syntaxes} - {""}, {each for each in closers if each.startswith("</")}


def missed_stop(parsed: Parsed) -> Iterator[Finding]:
    """Find generation that continued after the end of the model's turn."""
    text = parsed.text if "next-turn" in parsed.codes else parsed.message.content or ""
    if "<" not in text or parsed.is_row:
        return
    quotations = Quotations(text)
    for found in _next_turn().finditer(text):
        if not quotations.holds(*found.span(1)):
            stop = f'"stop": {to_json([found[1]]).decode()}'
            yield Finding(FAULTS["missed-stop"], f"the text goes on after {found[1]}", fix=stop)
            return


@cache
def _next_turn() -> re.Pattern[str]:
    return re.compile(f"({any_of(unrender.all_formats()[0].end_tokens)}){_NEXT_ROLE}")


def invented_result(parsed: Parsed) -> Iterator[Finding]:
    """Find the tag of a tool's result at the start of a line of the answer."""
    content = parsed.message.content or ""
    if "<" not in content or not (parsed.calls or parsed.generation.request.tools):
        return
    found = _result_opener().search(content)
    if found and not Quotations(content).holds(*found.span()) and "next-turn" not in parsed.codes:
        is_copied = _copies_a_result(parsed, content[found.end() :])
        fault = FAULTS["invented-result.copied"] if is_copied else FAULTS["invented-result"]
        yield Finding(fault, f"the answer has {shortened(content[found.start() :], 120)!r}")


def _copies_a_result(parsed: Parsed, after_tag: str) -> bool:
    """Tell whether the text after the tag is a tool's result that the model was given."""
    written = after_tag.partition("</")[0].strip()
    results = (as_text(each.get("content")).strip() for each in parsed.history if each.get("role") == "tool")
    prompt = parsed.generation.request.prompt or ""
    return bool(written) and (written in results or (not parsed.history and f"\n{written}\n</" in prompt))


@cache
def _result_opener() -> re.Pattern[str]:
    from unrender_cli.inputs.transcripts.families import DATA

    return re.compile(f"(?m)^(?:{'|'.join(opener for opener, _ in DATA['wrappers'])})")

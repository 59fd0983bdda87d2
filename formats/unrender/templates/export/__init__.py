"""Writes a format as a Hugging Face response template, and verifies that transformers would read it correctly."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from unrender.engine.grammar.turn import THINK_TAGS
from unrender.errors import SpecError, TemplateError
from unrender.format import Format
from unrender.message import Message
from unrender.parser import parse
from unrender.read_back import describe_change, read_back, shorten
from unrender.spec import Calls, Spec
from unrender.templates.export.calls import JsonObject, at_message_start, calls_field, turn_ends
from unrender.templates.export.patterns import BEFORE_A_MARKER, UNQUOTED, either, spellings, written
from unrender.templates.probes import TOOLS, Sample, probe_messages
from unrender.templates.response import load_response_template
from unrender.templates.turns import Turns
from unrender.writing.turn import example

_HARMLESS = ("missing-closer", "type-mismatch")  # transformers gives the same result in these cases.


class Export(NamedTuple):
    template: dict[str, Any]
    found: list[str]
    missing: list[str]


def export(format: Format, turns: Turns | None = None) -> Export:
    """Export a format. `turns`, the chat template that it came from, then writes the texts that verify the result.

    Raises TemplateError, with the reason, where transformers would misread the format.
    """
    spec, samples, reasons = format.spec, list(write_samples(format, turns)), []
    syntaxes: list[Calls | None] = [calls for calls in spec.calls if calls.body != "none"]
    for calls in syntaxes or [None]:
        try:
            fields = _fields(spec, calls)
        except TemplateError as error:
            reasons.append(str(error))
            continue
        template = {"version": 1, "defaults": {"role": "assistant"}, **_start(spec, turns), "fields": fields}
        if reason := misreading(template, format, samples, turns.lead if turns else ""):
            reasons.append(f"{reason}. `unrender lint` may show the line" if turns else reason)
            continue
        subjects = ", ".join(dict.fromkeys(sample.subject for sample in samples))
        return Export(template, [f"the response template was tested on: {subjects}"], [*_missing(spec, calls, turns)])
    name = turns.template.name if turns else format.name
    raise TemplateError(f"{name}: no response template can express this format: {reasons[0]}")


def _start(spec: Spec, turns: Turns | None) -> JsonObject:
    if spec.messages.open and not turns:
        return {"start_anchor": written(spec.messages.open)}
    if turns and turns.role.strip():
        return {"start_anchor": turns.role.strip()}
    # A format's models differ in their role markers, so the reply begins at open reasoning or after the prompt.
    opener = either(each for block in spec.reasoning or [THINK_TAGS] for each in spellings(block.open))
    return {"start_anchor_pattern": rf"\A(?>.*(?={opener}\s*\Z)|.*)"}


def _fields(spec: Spec, calls: Calls | None) -> dict[str, JsonObject]:
    blocks = spec.reasoning or [THINK_TAGS]
    opener = at_message_start(spec, either(each for block in blocks for each in spellings(block.open)))
    closers = [each for block in blocks for each in spellings(block.close)]
    is_anywhere = spec.messages.open or any(block.interleaved for block in blocks)
    fields: dict[str, JsonObject] = {
        "reasoning_content": {
            "open_pattern": (BEFORE_A_MARKER if is_anywhere else r"\A\s*") + opener,
            "close_pattern": UNQUOTED + either([*closers, *turn_ends(spec)]),
            **({"repeats": True, "join": "\n"} if is_anywhere else {}),
        }
    }
    content_openers = [at_message_start(spec, each) for each in spellings(spec.content.open)]
    markup = [*content_openers, *spellings(spec.content.close), *spellings(spec.markup), *turn_ends(spec)]
    markup += [each for each in spellings(spec.messages.open) if each.startswith("<")]
    # A prompt that switches thinking off may end in a closer alone.
    markup += [r"\A\s*" + either(closers)] if closers else []
    if calls:
        fields["tool_calls"], section_end = calls_field(spec, calls)
        markup.append(section_end)
    closer = f"{BEFORE_A_MARKER}{either(markup)}|\\G\\s+\\Z"
    return fields | {"content": {"close_pattern": closer, "repeats": True, "join": "\n"}}


def _missing(spec: Spec, calls: Calls | None, turns: Turns | None) -> Iterator[str]:
    if not (turns and turns.max_calls) and breaks_own_syntax(spec):
        yield "some models write `None` or unescaped strings in this format, on which transformers raises an error"
    if calls and calls.body == "tags" and not calls.string_types:
        yield "values have no types in this format: give transformers `tools=`, or every argument is a string"
    if any(other is not calls and not other.tolerated and other.body != "none" for other in spec.calls):
        yield "the format has several syntaxes for calls, but a response template reads only one of them"


def write_samples(format: Format, turns: Turns | None) -> Iterator[Sample]:
    """Write the probe messages with the chat template, or else with the format, with and without the end token."""
    max_calls = (turns.max_calls if turns else 0) or 2
    for subject, message in probe_messages(max_calls if format.spec.calls else 0).items():
        if turns and (turns.max_calls or not message.calls):
            text = turns.attempt(message)
        else:
            text = _write_by_spec(format.spec, message)
        back = read_back(message, text, format, prompt=turns.lead if turns else "")
        # Some templates go on to another turn, or leave the last turn inside reasoning.
        text = text[: next((found.start for found in back.diagnostics if found.code == "next-turn"), None)]
        sample = Sample(subject, message, text)
        if sample.is_complete and back.message.reasoning.strip() == message.reasoning:
            yield sample
            # Only the end token may show that a call without arguments is complete.
            if all(call.decode_arguments() for call in message.calls):
                yield sample._replace(text=format.endings.split(text)[0])


def _write_by_spec(spec: Spec, message: Message) -> str:
    """Write the message, but not in the way of some templates, which break the format's own syntax."""
    if breaks_own_syntax(spec):
        spec = spec._replace(render=spec.render._replace(python_types=(), unescaped_strings=False))
    return example(spec, message) + "".join(spec.end[:1])


def breaks_own_syntax(spec: Spec) -> bool:
    """Whether the format's own template writes some values so that transformers raises an error on them."""
    is_gemma = any(calls.body == "gemma" for calls in spec.calls[:1])
    return spec.render.unescaped_strings or (bool(spec.render.python_types) and is_gemma)


def misreading(template: dict[str, Any], format: Format, samples: list[Sample], prompt: str) -> str | None:
    """Describe the first sample that transformers would read differently from the format, if there is one."""
    try:
        exported = load_response_template(template)
    except SpecError as error:
        return f"transformers would refuse the template ({error})"
    for subject, _, text in samples:
        expected = Message.read(parse(text, format, tools=TOOLS, prompt=prompt).message)
        back = read_back(expected, text, exported, tools=TOOLS, prompt=prompt)
        for found in back.diagnostics:
            if found.code not in _HARMLESS:
                return f"transformers would fail on {subject}, since it repairs nothing: {found.message}"
        for changed in back.differences:
            change = describe_change(changed.left, changed.right)
            return f"in {subject}, transformers would misread `{changed.path}`: {change}"
        if literal := _python_literal(expected, read_back(expected, text, exported, prompt=prompt).message):
            shown = shorten(literal)
            return f"a value is written as {shown}, which is not JSON, so transformers would leave it a string"
    return None


def _python_literal(typed: Message, untyped: Message) -> str | None:
    """Find a list or an object that is a string without its schema, and is not JSON."""
    for call, untyped_call in zip(typed.calls, untyped.calls, strict=False):
        texts = untyped_call.decode_arguments()
        for key, value in call.decode_arguments().items():
            if isinstance(value, list | dict) and isinstance(text := texts.get(key), str):
                try:
                    json.loads(text)
                except ValueError:
                    return text
    return None

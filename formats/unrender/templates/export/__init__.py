"""Writes a format as a Hugging Face response template, which transformers reads a model's replies with."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from unrender.engine.grammar.turn import THINK_TAGS
from unrender.errors import TemplateError
from unrender.format import Format
from unrender.spec import Calls, Spec
from unrender.templates.export.calls import Field, at_message_start, calls_field, turn_ends
from unrender.templates.export.patterns import BEFORE_A_MARKER, UNQUOTED, either, spellings, written
from unrender.templates.export.verification import breaks_own_syntax, misreading, write_samples
from unrender.templates.probes import Sample
from unrender.templates.turns import Turns


class Export(NamedTuple):
    template: dict[str, Any]
    found: list[str]
    missing: list[str]


def export(format: Format, turns: Turns | None = None) -> Export:
    """`turns` is the chat template that the format came from, if any; it then writes the texts that verify the result.

    Raises TemplateError, with the reason, where transformers would misread the format.
    """
    spec, samples, reasons = format.spec, list(write_samples(format, turns)), []
    for calls in _syntaxes(spec):
        try:
            template = _verified(format, calls, turns, samples)
        except TemplateError as error:
            reasons.append(str(error))
        else:
            subjects = ", ".join(dict.fromkeys(sample.subject for sample in samples))
            return Export(template, [f"the response template reads: {subjects}"], list(_missing(spec, calls, turns)))
    name = turns.template.name if turns else format.name
    raise TemplateError(f"{name}: no response template can express this format: {reasons[0]}")


def _syntaxes(spec: Spec) -> list[Calls | None]:
    return [*(calls for calls in spec.calls if calls.body != "none")] or [None]


def _verified(format: Format, calls: Calls | None, turns: Turns | None, samples: list[Sample]) -> dict[str, Any]:
    fields = _fields(format.spec, calls)
    template = {"version": 1, "defaults": {"role": "assistant"}, **_start(format.spec, turns), "fields": fields}
    if reason := misreading(template, format, samples, turns.lead if turns else ""):
        raise TemplateError(f"{reason}. `unrender lint` may show the line" if turns else reason)
    return template


def _start(spec: Spec, turns: Turns | None) -> Field:
    if spec.messages.open and not turns:
        return {"start_anchor": written(spec.messages.open)}
    if turns and turns.role.strip():
        return {"start_anchor": turns.role.strip()}
    # The models of a format differ in their role markers, so the reply begins at an open reasoning or after the prompt.
    opener = either(each for block in spec.reasoning or [THINK_TAGS] for each in spellings(block.open))
    return {"start_anchor_pattern": rf"\A(?>.*(?={opener}\s*\Z)|.*)"}


def _fields(spec: Spec, calls: Calls | None) -> dict[str, Field]:
    blocks = spec.reasoning or [THINK_TAGS]
    opener = at_message_start(spec, either(each for block in blocks for each in spellings(block.open)))
    closers = [each for block in blocks for each in spellings(block.close)]
    is_anywhere = spec.messages.open or any(block.interleaved for block in blocks)
    fields: dict[str, Field] = {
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
    if not (turns and turns.most_calls) and breaks_own_syntax(spec):
        yield "some models write `None` or unescaped strings in this format, on which transformers raises an error"
    if calls and calls.body == "tags" and not calls.string_types:
        yield "values have no types in this format: give transformers `tools=`, or every argument is a string"
    if any(other is not calls and not other.tolerated and other.body != "none" for other in spec.calls):
        yield "the format has several syntaxes for calls, and a response template reads one"

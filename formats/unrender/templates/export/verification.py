"""Tries a response template on texts that its format reads, and says where transformers would read them otherwise."""

import json
from collections.abc import Iterator
from typing import Any

from unrender.errors import SpecError
from unrender.format import Format
from unrender.message import Message
from unrender.parser import parse
from unrender.read_back import describe_change, read_back, shorten
from unrender.spec import Spec
from unrender.templates.probes import TOOLS, Sample, probe_messages
from unrender.templates.response import load_response_template
from unrender.templates.turns import Turns
from unrender.writing.turn import example

_HARMLESS = ("missing-closer", "type-mismatch")  # transformers gives the same result in these cases.


def write_samples(format: Format, turns: Turns | None) -> Iterator[Sample]:
    """Write the probe messages with the chat template, or else with the format, with and without the end token."""
    max_calls = (turns.most_calls if turns else 0) or 2
    for subject, message in probe_messages(max_calls if format.spec.calls else 0).items():
        if turns and (turns.most_calls or not message.calls):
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
    """Write the message, without the habits of some templates that break the format's own syntax."""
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
            return (
                f"a value is written as {shorten(literal)}, which is no JSON, so transformers would leave it a string"
            )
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

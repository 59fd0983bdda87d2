"""The inverse of a parse: writes a message as a model would generate it, and checks the text by parsing it."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from unrender.catalog.registry import get_format
from unrender.errors import RenderError
from unrender.format import Format
from unrender.message import Call, Message
from unrender.read_back import ReadBack, describe_change, read_back, shorten
from unrender.text.json_text import dumps
from unrender.tools import Tools, as_tools
from unrender.writing.schemas import tools_for
from unrender.writing.turn import write
from unrender.writing.validation import validate_message

_SURROGATE = re.compile("[\ud800-\udfff]")


class Rendering(NamedTuple):
    text: str
    needed_tools: list[Any] | None  # Made from the calls, if none were given and the text needs types.
    notes: list[str]


def render(
    message: Mapping[str, Any],
    format: Format | str,
    *,
    tools: Tools | Sequence[Any] | None = None,
    prompt: str | None = None,
    seed: str | int | None = None,
) -> str:
    """Write an assistant's message as text. Raises RenderError if the text would be read as another message."""
    return rendering(validate_message(message), get_format(format), as_tools(tools), prompt, seed).text


def rendering(
    message: Message, format: Format, tools: Tools | None, prompt: str | None, seed: str | int | None
) -> Rendering:
    spec, opener = format.spec, format.prompt_tail(prompt or "")
    write_turn = partial(write, spec, seed=seed, opener=opener)
    try:  # Write strings as the template does. Escape them only if they would be misread.
        done = CheckedWriter(partial(write_turn, unescaped=True), format.name, format, tools, opener).render(message)
    except RenderError:
        if not spec.render.unescaped_strings:
            raise
        done = CheckedWriter(write_turn, format.name, format, tools, opener).render(message)
    if message.reasoning and not spec.reasoning:
        done.notes.append(f"{format} has no reasoning markers of its own, so the reasoning is written in <think> tags")
    return done


class CheckedWriter(NamedTuple):
    """Writes a message with `write`, and refuses a text that `format` parses as another message."""

    write: Callable[[Message], str]
    name: str  # Of the format or the template, for errors.
    format: Format
    tools: Tools | None
    opener: str  # The end of the prompt.

    def render(self, message: Message) -> Rendering:
        text, back = self._write_and_read(message)
        if self.tools is None and message.calls and back.call_differences:
            needed = tools_for(message.calls)
            return self._replace(tools=Tools(needed)).render(message)._replace(needed_tools=needed)
        if back.differences:
            raise RenderError(f"{self.name} cannot carry {next(self._losses(message, back))}")
        note, notes = f"{self.name} does not keep all whitespace at the ends of the", []
        if message.reasoning != back.message.reasoning:
            notes.append(f"{note} reasoning")
        if (message.content or "") != (back.message.content or ""):
            notes.append(f"{note} content")
        return Rendering(text, None, notes)

    def _write_and_read(self, message: Message) -> tuple[str, ReadBack]:
        text = self.write(message)
        if not text.isascii() and _SURROGATE.search(text):
            raise RenderError("the message holds a lone surrogate or an invalid byte, which no model can write")
        prompt = self.opener or None
        back = read_back(message, text, self.format, tools=self.tools, prompt=prompt, finish="stop", same_digits=True)
        return text, back

    def _losses(self, message: Message, back: ReadBack) -> Iterator[str]:
        """Describe the differences, the likeliest cause first."""
        written, parsed = len(message.calls), len(back.message.calls)
        if back.call_differences:
            for call in message.calls:
                yield from self._call_losses(call)
            if parsed < written > 1 and len(self._write_and_read(Message(calls=message.calls))[1].message.calls) == 1:
                yield "more than one call in a turn"
        texts = [difference for difference in back.differences if difference.path in ("reasoning_content", "content")]
        for text in texts:
            if text.left:
                change = describe_change(dumps(text.left), dumps(text.right) if text.right else None)
                yield f"this {text.path.removesuffix('_content')}: {change}"
        if back.call_differences:
            yield f"these calls together with the rest of the message: {parsed} of {written} would be read"
        yield f"this message: {shorten(dumps(texts[0].right))} would be read as text"

    def _call_losses(self, call: Call) -> Iterator[str]:
        """Try the name and each argument alone, since a bad part also breaks the parts after it."""
        values = call.decode_arguments()
        for arguments in ({}, *({key: value} for key, value in values.items()), values):
            back = self._write_and_read(Message(calls=(Call.of(call.name, arguments, call.id),)))[1]
            calls = back.message.calls
            if len(calls) != 1:
                what = f"the argument `{next(iter(arguments))}` of" if len(arguments) == 1 else "the call to"
                outcome = "it would be read as several calls" if calls else "the call would be lost"
                yield f"{what} {call.name}: {outcome}"
            elif call.name != calls[0].name:
                yield f"the name {dumps(call.name)}: {describe_change(None, dumps(calls[0].name))}"
            else:
                for changed in back.call_differences:
                    key = changed.path.partition(".arguments.")[2]
                    yield f"the argument `{key}` of {call.name}: {describe_change(changed.left, changed.right)}"

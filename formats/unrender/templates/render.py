"""Writes a message with a chat template, and extracts the part that a model would generate."""

import re
from functools import partial
from itertools import count
from typing import Any

from unrender.format import Format
from unrender.message import Call, Message
from unrender.rendering import CheckedWriter, Rendering
from unrender.templates import markup
from unrender.templates.turn_markers import TurnMarkers
from unrender.templates.turns import Turns
from unrender.text.end_tokens import EndTokens
from unrender.text.json_text import Spelled, dumps
from unrender.tools import Tools
from unrender.writing.calls import wire_id

_FIRST_PLACEHOLDER = 7_351_900_000_001


class TemplateWriter:
    """Writes messages with a chat template. `format` reads each text back, to check it."""

    def __init__(self, turns: Turns, format: Format) -> None:
        self._turns, self._format = turns, format
        self._markers = TurnMarkers(turns)
        self._endings = EndTokens(self._markers.end_tokens(format))

    def rendering(self, message: Message, tools: Tools | None, prompt: str | None, seed: str | int | None) -> Rendering:
        """Write the message. Raises RenderError if the template changes a part, and TemplateError if it fails."""
        opener = self._format.prompt_tail(prompt or "") if self._format.opens_reasoning(prompt or "") else ""
        write = partial(self._write, is_opened=bool(opener), seed=seed)
        return CheckedWriter(write, self._turns.template.name, self._format, tools, opener).render(message)

    def _write(self, message: Message, is_opened: bool, seed: str | int | None) -> str:
        numbers, id_form = _NumberPlaceholders(message), self._format.spec.id_form
        calls = tuple(
            Call.of(call.name, numbers.insert(call.decode_arguments()), wire_id(id_form, call, index, seed))
            for index, call in enumerate(message.calls)
        )
        setting = "default" if "default" in self._turns.prompts and not message.reasoning else None
        turn = self._turns.write(message._replace(calls=calls), setting)
        text = numbers.restore(self._endings.split(turn)[0])
        text = text if message.content and text.endswith(message.content) else text.rstrip()
        opener, closer = self._markers.reasoning
        if not message.reasoning:  # An empty block is the prompt's way to switch thinking off.
            return closer * is_opened + (markup.without_start(text, opener, closer) if closer else text)
        if is_opened:
            return markup.without_start(text, opener)
        return opener + text if text.lstrip().startswith(message.reasoning.strip()) else text


class _NumberPlaceholders:
    """Replaces numbers such as `1.50`, which a template would write as `1.5`, with unused integers."""

    def __init__(self, message: Message) -> None:
        self._digits: dict[str, str] = {}
        taken = set(re.findall(r"\d{13,}", dumps(message)))
        self._unused = (number for number in count(_FIRST_PLACEHOLDER) if str(number) not in taken)

    def insert(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.insert(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.insert(item) for item in value]
        if not isinstance(value, Spelled):
            return value
        number = next(self._unused)
        self._digits[str(number)] = value.digits
        return number

    def restore(self, text: str) -> str:
        return re.sub(r"\d{13,}", lambda found: self._digits.get(found[0], found[0]), text) if self._digits else text

"""Bare OpenAI messages, as `unrender parse` writes them: each is a recorded parse, never raw text."""

from typing import Any

from unrender_cli.generation import Generation, Source
from unrender_cli.inputs.kinds import ValueReader
from unrender_cli.inputs.records import checked_message
from unrender_cli.values import dig


class Reader(ValueReader):
    def take(self, value: Any, source: Source) -> list[Generation]:
        if dig(value, "role") != "assistant":
            raise ValueError('this is not a message with the role "assistant"')
        return [Generation("", source, None, "messages", recorded_message=checked_message(value, "the message"))]

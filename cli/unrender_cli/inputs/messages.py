"""Bare OpenAI messages, as `unrender parse` writes them: each is a recorded parse, never raw text."""

from typing import Any

from unrender_cli.generation import Generation, Source
from unrender_cli.inputs.kinds import ValueReader
from unrender_cli.inputs.records import checked_message


class Reader(ValueReader):
    def take(self, value: Any, source: Source) -> list[Generation]:
        return [Generation("", source, None, "messages", recorded_message=checked_message(value, "the message"))]

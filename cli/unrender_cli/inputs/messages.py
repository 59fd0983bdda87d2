"""Bare OpenAI messages, as `unrender parse` writes them: each is a recorded parse, never raw text."""

from typing import Any

from unrender_cli.core.generation import Generation, Saved, Source, origin_of
from unrender_cli.core.lookup import dig, list_at
from unrender_cli.core.message_builder import read_message
from unrender_cli.inputs.kinds import ValueReader
from unrender_cli.inputs.records import checked_message

_READ_KEYS = ("role", "content", "refusal", "reasoning_content", "reasoning", "thinking", "tool_calls", "function_call")


class Reader(ValueReader):
    def take(self, value: Any, source: Source) -> list[Generation]:
        if dig(value, "role") != "assistant":
            raise ValueError('this is not a message with the role "assistant"')
        checked_message(value | {"content": None} if list_at(value, "content") else value, "the message")
        others = {key: item for key, item in value.items() if key not in _READ_KEYS}
        message = read_message(value)
        message = message._replace(extra={**message.extra, **others})
        return [Generation("", source, origin_of("messages"), saved=Saved(message))]

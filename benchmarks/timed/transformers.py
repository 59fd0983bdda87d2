"""transformers' ResponseParser. It gets its template as a dict, as it does from a tokenizer and from its server."""

from importlib import import_module
from typing import Any

from . import BaseSubject, JsonObject, Stream
from .response_templates import response_template

parsing = import_module("transformers.utils.chat_parsing")


class Subject(BaseSubject):
    def __init__(self, setup: Any) -> None:
        super().__init__(setup)
        self.template = response_template(setup.tool_parser)

    def whole(self, step: str) -> Any:
        return parsing.parse_response(step, self.template, prefix="", tools=self.setup.tools)

    def start(self) -> Stream:
        parser = parsing.ResponseParser(self.template, prefix="", tools=self.setup.tools)
        return parser.feed, parser.finalize

    def whole_message(self, output: JsonObject) -> JsonObject:
        return output

    def streamed_message(self, outputs: list[Any]) -> JsonObject:
        message: JsonObject = outputs[-1][0]
        return message

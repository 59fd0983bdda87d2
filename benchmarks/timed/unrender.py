"""Our own library, given the same plain list of tools as the others. With no parser named, it detects the format."""

from itertools import chain
from typing import Any

import unrender

from . import BaseSubject, JsonObject, Stream


class Subject(BaseSubject):
    def whole(self, step: str) -> unrender.Result:
        return unrender.parse(step, self.setup.tool_parser, tools=self.setup.tools)

    def start(self) -> Stream:
        parser = unrender.Parser(self.setup.tool_parser, tools=self.setup.tools)
        return parser.feed, parser.finish

    def whole_message(self, output: unrender.Result) -> JsonObject:
        return output.message

    def streamed_message(self, outputs: list[Any]) -> JsonObject:
        format = unrender.get_format(self.setup.tool_parser)
        return unrender.Result.from_events(chain.from_iterable(outputs), format).message

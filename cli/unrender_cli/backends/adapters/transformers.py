"""transformers: the response templates and the parsing steps of `transformers serve`. A parser is a model type."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from inspect import signature
from itertools import count
from typing import Any

from . import base
from .base import Setup, Timed
from .stubs import Inert

serving = import_module("transformers.cli.serving.utils")
parsing = import_module("transformers.utils.chat_parsing")


class Adapter(base.Adapter):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        # Older releases take a model in place of its configuration, and no tools.
        self.config = Inert(model_type=setup.tool_parser, config=Inert(model_type=setup.tool_parser))
        self.takes_tools = "tools" in signature(serving.parse_assistant_message).parameters
        self.template = serving.get_response_template(None, self.config)
        anchors = self.template["start_anchor"]
        self.prefix = (anchors if isinstance(anchors, str) else anchors[0]) + setup.prompt

    @staticmethod
    def parser_names() -> tuple[Iterable[str], Iterable[str]]:
        return [name for names in serving._RESPONSE_TEMPLATE_FALLBACKS for name in names], ()

    @property
    def offer(self) -> dict[str, Any]:
        return {"tools": self.setup.request().get("tools", [])} if self.takes_tools else {}

    def check_request(self) -> None:
        if self.setup.request().get("tool_choice", "auto") != "auto":
            raise ValueError("unrender runs only its parser, which is not given `tool_choice`")

    def reply(self, chunks: Sequence[str], *, stream: bool) -> Timed:
        deltas = self._stream(chunks) if stream else self._whole(chunks[0])
        return [(fed, {"choices": [{"delta": delta}]}) for fed, delta in deltas]

    def _whole(self, text: str) -> Timed:
        def parse_response(text: str, template: Any, *, prefix: Any, **options: Any) -> Any:
            return parsing.parse_response(text, template, prefix=self.prefix, **options)

        processor = Inert(tokenizer=Inert(parse_response=parse_response, response_template=None))
        content, reasoning, calls = serving.parse_assistant_message(processor, self.config, text, [], **self.offer)
        indexes, texts = count(), {"content": content, "reasoning_content": reasoning}
        return [(0, texts), *((0, _delta(call, indexes)) for call in calls or ())]

    def _stream(self, chunks: Sequence[str]) -> Timed:
        steps = ((fed, serving.response_events_to_chunks(events)) for fed, events in self._events(chunks))
        indexes = count()
        return [(fed, _delta(item, indexes)) for fed, items in steps for item in items]

    def _events(self, chunks: Sequence[str]) -> Iterator[tuple[int, Any]]:
        parser = parsing.ResponseParser(self.template, prefix=self.prefix, **self.offer)
        fed = 0
        yield fed, parser.initial_events
        for chunk in chunks:
            fed += len(chunk)
            yield fed, parser.feed(chunk)
        with suppress(ValueError, RuntimeError):  # The server drops a tail that does not parse.
            yield fed + 1, parser.finalize()[1]


def _delta(item: Any, indexes: Iterator[int]) -> dict[str, Any]:
    if isinstance(item, serving.ToolCall):
        index = next(indexes)  # The server's code that numbers the calls is not run.
        function = {"name": item.name, "arguments": item.arguments}
        return {"tool_calls": [{"index": index, "id": str(index), "function": function}]}
    return {"reasoning_content" if isinstance(item, serving.ReasoningText) else "content": item}

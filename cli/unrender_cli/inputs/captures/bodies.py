"""Response bodies and stream events of every API, each passed to the module that knows that API."""

from collections.abc import Callable, Iterator
from typing import Any

from unrender_cli.core.generation import Generation, Source
from unrender_cli.core.lookup import Object
from unrender_cli.inputs.api_shapes import api_of
from unrender_cli.inputs.captures import anthropic, native, openai, responses
from unrender_cli.inputs.captures.open_replies import OpenReplies
from unrender_cli.inputs.kinds import ValueReader

APIS: dict[str, Callable[[Object, OpenReplies], None]] = {
    "openai": openai.read,
    "responses": responses.read,
    "anthropic": anthropic.read,
    "ollama": native.read_ollama,
    "llamacpp": native.read_llamacpp,
    "error": lambda body, replies: replies.fail(body),
}


class Reader(ValueReader):
    def __init__(self, field: str | None = None, *, kind: str = "capture", request: Any = None) -> None:
        super().__init__(field)
        self._replies = OpenReplies(kind, request)

    def take(self, value: Any, source: Source) -> Iterator[Generation]:
        api = api_of(value)
        if api is None:
            raise ValueError("this is no response body or stream event of a known API")
        self._replies.source = source
        APIS[api](value, self._replies)
        yield from self._replies.take_ended()

    def finish(self) -> Iterator[Generation]:
        self._replies.abandon()
        yield from self._replies.take_ended()

"""Helpers to call the endpoints of a server that has no model."""

import asyncio
import inspect
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Any, TypeVar

from .base import Timed
from .stubs import Inert

T = TypeVar("T")

_loop = asyncio.new_event_loop()


def call_with(function: Callable[..., T], /, **known: Any) -> T:
    """Pass those of `known` that this version of the function takes, and a stub for all else that it requires."""
    arguments = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if name in known:
            arguments[name] = known[name]
        elif parameter.default is parameter.empty and parameter.kind < parameter.VAR_KEYWORD:
            arguments[name] = Inert()
    return function(**arguments)


class ModelOutputs:
    """Yields a model's outputs one by one. `fed` is the number of characters yielded so far."""

    def __init__(self, outputs: Iterable[tuple[int, Any]]) -> None:
        self._outputs = outputs
        self.fed = 0

    async def generate(self) -> AsyncIterator[Any]:
        for self.fed, output in self._outputs:  # noqa: B020
            yield output


def wait(work: Awaitable[T]) -> T:
    return _loop.run_until_complete(work)


def read_response(response: Any) -> Timed:
    """Read a response, which is a pydantic model or has a JSON body."""
    return [(0, json.loads(response.body) if hasattr(response, "body") else response.model_dump(mode="json"))]


def read_stream(stream: AsyncIterator[Any], model_outputs: ModelOutputs) -> Timed:
    """Read a stream of server-sent events, or of pydantic models."""
    events: Timed = []

    async def collect() -> None:
        async for event in stream:
            text = event if isinstance(event, str) else f"data: {event.model_dump_json()}"
            for line in text.split("\n"):
                if line.startswith("data: {"):
                    events.append((model_outputs.fed, json.loads(line.removeprefix("data: "))))

    wait(collect())
    return events

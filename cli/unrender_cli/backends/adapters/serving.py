"""Helpers to call the chat endpoint of a server that has no model."""

import asyncio
import inspect
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from typing import Any, TypeVar

from .base import Deltas, EngineError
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


def message_of(response: Any) -> Deltas:
    """Read the message in a response body, which is a pydantic model or JSON."""
    body = json.loads(response.body) if hasattr(response, "body") else response.model_dump()
    message = _choices(body)[0]["message"]
    # The calls of a complete message are separate, whatever index the engine gives them.
    calls = [call | {"index": index} for index, call in enumerate(message.get("tool_calls") or ())]
    return [(0, message | {"tool_calls": calls})]


def deltas_of(events: AsyncIterator[str], model_outputs: ModelOutputs) -> Deltas:
    """Read the deltas in server-sent events."""
    deltas: Deltas = []

    async def collect() -> None:
        async for event in events:
            if event.startswith("data: {"):
                choices = _choices(json.loads(event.removeprefix("data: ")), deltas)
                deltas.extend((model_outputs.fed, choice["delta"]) for choice in choices)

    wait(collect())
    return deltas


def _choices(body: dict[str, Any], before: Deltas | None = None) -> Any:
    if "choices" not in body:
        raise EngineError(body.get("error", body).get("message") or "the server answered with an error", before)
    return body["choices"]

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
    choice = _choices(body_of(response))[0]
    # The calls of a complete message are separate, whatever index the engine gives them.
    calls = [call | {"index": index} for index, call in enumerate(choice["message"].get("tool_calls") or ())]
    return [(0, choice["message"] | {"tool_calls": calls} | _finish(choice))]


def body_of(response: Any) -> Any:
    return json.loads(response.body) if hasattr(response, "body") else response.model_dump(mode="json")


def events_of(stream: AsyncIterator[Any]) -> list[dict[str, Any]]:
    """Read a stream of server-sent events, or of pydantic models."""

    async def collect() -> list[dict[str, Any]]:
        texts = [event if isinstance(event, str) else f"data: {event.model_dump_json()}" async for event in stream]
        lines = (line for text in texts for line in text.split("\n"))
        return [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: {")]

    return wait(collect())


def _finish(choice: dict[str, Any]) -> dict[str, Any]:
    return {"finish_reason": choice["finish_reason"]} if choice.get("finish_reason") else {}


def deltas_of(events: AsyncIterator[str], model_outputs: ModelOutputs) -> Deltas:
    """Read the deltas in server-sent events."""
    deltas: Deltas = []

    async def collect() -> None:
        async for event in events:
            if event.startswith("data: {"):
                choices = _choices(json.loads(event.removeprefix("data: ")), deltas)
                deltas.extend((model_outputs.fed, choice["delta"] | _finish(choice)) for choice in choices)

    wait(collect())
    return deltas


def _choices(body: dict[str, Any], before: Deltas | None = None) -> Any:
    if "choices" not in body:
        raise EngineError(body.get("error", body).get("message") or "the server answered with an error", before)
    return body["choices"]

"""Links calls by their ids: our calls with the server's, and tool results with the calls that they answer."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from itertools import count
from typing import Any

from unrender import Result
from unrender.comparison import by_name, by_name_and_arguments, match_calls
from unrender.message import Call, Message
from unrender_cli.core.generation import Generation

_LOST_CALL = ("broken-call", "cut-off-call", "too-deep")


def server_ids(generation: Generation, ours: Message) -> dict[str, str]:
    """For the id of each of our calls, give the id under which the client knows that call."""
    if not generation.reply:
        return {}
    known = generation.saved.message or generation.reply.message  # A record keeps its own ids.
    theirs = list({call.id: call for call in known.calls if call.id}.values())
    partners = match_calls(ours.calls, theirs, (lambda call: call.id, by_name_and_arguments, by_name))
    pairs = ((ours.calls[left].id, theirs[right].id) for left, right in partners.items())
    return {own: given for own, given in pairs if own != given}


def with_server_ids(generation: Generation, result: Result) -> Result:
    if not (generation.reply and "tool_calls" in result.message):
        return result
    ours = Message.read(result.message)
    if not (ids := server_ids(generation, ours)):
        return result
    calls = tuple(call._replace(id=ids.get(call.id, call.id)) for call in ours.calls)
    return replace(result, message=ours._replace(calls=calls).to_openai())


class OpenCalls:
    """The calls of a conversation that wait for a result."""

    def __init__(self, calls: Iterable[Call] = ()) -> None:
        self._numbers = count()
        self._calls: dict[int, Call] = {}
        self._by_id: dict[str, int] = {}
        self._by_name: dict[str | None, deque[int]] = {None: deque()}  # Under None are all calls, in order.
        self.add(calls)

    def add(self, calls: Iterable[Call]) -> None:
        for call, number in zip(calls, self._numbers, strict=False):
            self._calls[number] = call
            if call.id and self._by_id.get(call.id) not in self._calls:
                self._by_id[call.id] = number
            self._by_name[None].append(number)
            self._by_name.setdefault(call.name, deque()).append(number)

    def oldest(self) -> Call | None:
        number = self._first(None)
        return None if number is None else self._calls[number]

    def answer(self, id: str | None, name: str | None = None) -> Call | None:
        """Take the call that a result answers: by its id, else by the tool's name, else by the order."""
        number = self._by_id.get(id or "")
        if number not in self._calls:
            number = self._first(name)
            if id and number is not None and self._by_id.get(self._calls[number].id) == number:
                return None  # That call has another id.
        return None if number is None else self._calls.pop(number)

    def _first(self, name: str | None) -> int | None:
        waiting = self._by_name.get(name, deque())
        while waiting and waiting[0] not in self._calls:
            waiting.popleft()
        return waiting[0] if waiting else None


class ResultIds:
    """Gives each tool result its call's id. Most templates write no ids, so only the parse of a turn shows them."""

    def __init__(self) -> None:
        self._open = OpenCalls()
        self._has_lost_a_call = False  # Then the order no longer shows which result answers which call.

    def add_turn(self, generation: Generation, result: Result) -> None:
        if generation.follows is None:
            self._open, self._has_lost_a_call = OpenCalls(), False
        self._open.add(Message.read(result.message).calls)
        self._has_lost_a_call |= any(found.code in _LOST_CALL for found in result.diagnostics)

    def with_id(self, message: dict[str, Any]) -> dict[str, Any]:
        """Give the message, with a `tool_call_id` if it is a tool's. The id is null if no call is left for it."""
        if message["role"] == "user":
            self._open = OpenCalls()
        if message["role"] != "tool":
            return message
        id, name = (value if isinstance(value := message.get(key), str) else None for key in ("tool_call_id", "name"))
        call = self._open.answer(id, name) if id or name or not self._has_lost_a_call else None
        call_id = message.get("tool_call_id") or (call and call.id)
        return {"role": "tool", "tool_call_id": None} | message | {"tool_call_id": call_id}

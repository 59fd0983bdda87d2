"""Findings on the conversation before a turn: calls and results that do not pair up, and an agent in a loop."""

import re
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Reversible, Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from unrender.comparison import by_name_and_arguments
from unrender.message import Call
from unrender_cli.checks.findings import FAULTS, Finding
from unrender_cli.core.generation import Generation, OtherMessage
from unrender_cli.core.lookup import Object, list_at, text_at
from unrender_cli.core.message_builder import REASONING_KEYS
from unrender_cli.core.stdio import as_text, shortened
from unrender_cli.parsing.call_ids import OpenCalls
from unrender_cli.parsing.parsed import Parsed

_RESULT_ROLES = ("tool", "function", "ipython")
_ENCODED_TWICE = r'\s*+"\s*+\{(?:\s|\\n)*+(?:\\"|\})'
# A round of calls is a loop once it has come this often with the same results. Polling is given longer.
_ROUNDS, _ROUNDS_OF_POLLING = 3, 10
_LONGEST_ROUND = 3
_WAITING = r"(?i)\b(?:pending|running|queued|waiting|processing|in.progress|not (?:yet|ready)|starting|building)\b"
_SHORT_RESULT = 300
_REMEMBERED_CALLS = 256


class HistoryCheck:
    """Checks, message by message, that each call has a result and each result has a call."""

    def __init__(self) -> None:
        self._open = OpenCalls()
        self._may_be_in_text = False  # The latest turn may hold its calls as markup.

    def add(self, message: Object) -> Finding | None:
        role = message.get("role")
        if role in _RESULT_ROLES:
            return self._answer(message)
        if role == "assistant" and (calls := _calls_in(message)):
            self._open.add(calls)
            return next(filter(None, map(_encoded_twice, calls)), None)
        found = self.unanswered() if role in ("user", "assistant") else None
        if role != "system":
            content = text_at(message, "content") if role == "assistant" else None
            self._may_be_in_text = bool(content and re.search(r"[<\[{(]", content))
        return found

    def unanswered(self) -> Finding | None:
        """Find a call that still has no result when a new turn begins."""
        if (waiting := self._open.oldest()) is None:
            return None
        self._open = OpenCalls()
        return Finding(FAULTS["broken-history"], f"no result follows the call to {_named(waiting)}")

    def _answer(self, result: Object) -> Finding | None:
        id = text_at(result, "tool_call_id")
        if self._open.answer(id) or (self._may_be_in_text and not id):
            return None
        what = f"with the id {id}" if id else repr(shortened(as_text(result.get("content")), 60))
        return Finding(
            FAULTS["broken-history.result_without_call"], f"no earlier tool call belongs to the result {what}"
        )


def _calls_in(message: Object) -> list[Call]:
    calls = list_at(message, "tool_calls") or [message.get("function_call")]
    return [Call.read(call) for call in calls if isinstance(call, dict) and isinstance(call.get("function", {}), dict)]


def _named(call: Call) -> str:
    return f"{call.name or 'a tool'} (id {call.id})" if call.id else call.name or "a tool"


def _encoded_twice(call: Call) -> Finding | None:
    if call.arguments.startswith("{") or not re.match(_ENCODED_TWICE, call.arguments):
        return None
    detail = f"the call to {_named(call)} has {shortened(call.arguments, 80)}"
    return Finding(FAULTS["broken-history.encoded_twice"], detail)


def broken(parsed: Parsed) -> Iterator[Finding]:
    """Find the first fault in the request's history. Later faults usually follow from the first."""
    body = parsed.generation.request.body
    if not (body and parsed.history) or body.get("previous_response_id") or body.get("conversation"):
        return  # With either key, the server holds the start of the history.
    check = HistoryCheck()
    found = _cut_call(parsed.history) or next(filter(None, map(check.add, parsed.history)), None)
    is_continued = parsed.history[-1].get("role") == "assistant"
    if found := found or (None if is_continued else check.unanswered()):
        yield found


def _cut_call(history: list[Object]) -> Finding | None:
    for call in (call for message in history if "tool_calls" in message for call in _calls_in(message)):
        if call.arguments.startswith("{") and not call.arguments.rstrip().endswith("}"):
            detail = f"the call to {_named(call)} ends after {call.arguments[-60:]}"
            return Finding(FAULTS["broken-history.cut_call"], detail)
    return None


class ReasoningCheck:
    """Notices a call that a client sends back without the reasoning that came with it."""

    def __init__(self) -> None:
        self._with_reasoning: deque[tuple[str, str]] = deque(maxlen=_REMEMBERED_CALLS)  # Ids and names.

    def examine(self, parsed: Parsed) -> Iterator[Finding]:
        # Reasoning before the user's last message is not needed.
        steps = takewhile(lambda message: message.get("role") != "user", reversed(parsed.history))
        bare = (message for message in steps if "tool_calls" in message and not _has_reasoning(message))
        for call in (call for message in bare for call in _calls_in(message)) if self._with_reasoning else ():
            if (call.id, call.name) in self._with_reasoning:
                yield Finding(
                    FAULTS["reasoning-not-sent-back"], f"the call to {_named(call)} was sent back without its reasoning"
                )
                break
        if parsed.sent and parsed.sent.reasoning.strip():
            self._with_reasoning += [(call.id, call.name) for call in parsed.sent.calls if call.id]


def _has_reasoning(message: Object) -> bool:
    return any(map(message.get, REASONING_KEYS)) or "think" in (text_at(message, "content") or "")


class _Step(NamedTuple):
    """An assistant's calls, and the messages that answer them."""

    calls: list[Hashable]
    results: list[str]


def loop(parsed: Parsed) -> Iterator[Finding]:
    if parsed.calls and parsed.history:
        yield from loop_in(reversed(parsed.history), parsed.calls)


def loop_in(latest_first: Iterable[Object], calls: Sequence[Call]) -> Iterator[Finding]:
    """Find a loop: these calls start another round with the same calls and results as the rounds before."""
    earlier = _steps(latest_first)
    if not (steps := list(islice(earlier, _LONGEST_ROUND))):
        return
    now = list(map(by_name_and_arguments, calls))
    for period in [at + 1 for at, step in enumerate(steps) if step.calls == now]:
        steps += earlier
        alike = next((at for at in range(period, len(steps)) if steps[at] != steps[at - period]), len(steps))
        result = steps[period - 1].results[-1]
        is_polling = len(result) < _SHORT_RESULT and re.search(_WAITING, result)
        if (rounds := alike // period) >= (_ROUNDS_OF_POLLING if is_polling else _ROUNDS):
            detail = f"{shortened(str(calls[0]), 100)}, after {rounds} times with the result {shortened(result, 60)!r}"
            yield Finding(FAULTS["repeated-call"], detail)
            return


def _steps(latest_first: Iterable[Object]) -> Iterator[_Step]:
    """Yield the steps, latest first, until a turn that made no call or got no result."""
    answers: list[Object] = []
    for message in latest_first:
        if message.get("role") != "assistant":
            answers.append(message)
        elif (calls := _calls_in(message)) and any(answer.get("role") in _RESULT_ROLES for answer in answers):
            results = [as_text(answer.get("content")) for answer in answers]
            yield _Step(list(map(by_name_and_arguments, calls)), results)
            answers = []
        elif answers or calls:  # Else it is the text of a turn that is split in two.
            return


def rendered_history(parsed: Parsed) -> Iterator[Object]:
    """Yield the messages of a prompt, latest first. An assistant's turn is parsed only when it is reached."""
    from unrender_cli.inputs.transcripts import rendered

    generation = parsed.generation
    turns: Reversible[object] = list(
        rendered.read(generation.request.prompt or "", generation.source, generation.request.tools)
    )
    for turn in reversed(turns):
        if isinstance(turn, OtherMessage):
            yield turn.message
        elif isinstance(turn, Generation):
            # With the same format and tools, equal values are read as equal.
            turn = turn._replace(format_hint=parsed.result.format.name).with_request(tools=generation.request.tools)
            yield parsed.pipeline.parse(turn).message

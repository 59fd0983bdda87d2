"""Findings on the conversation before a turn: calls and results that do not pair up, and an agent in a loop."""

import re
from collections.abc import Iterable, Iterator, Reversible
from itertools import islice
from typing import Any, NamedTuple

from unrender.text.json_text import canonical
from unrender_cli.checks.findings import FAULTS, Finding
from unrender_cli.checks.subject import Subject
from unrender_cli.comparison.messages import SentCall, calls_of
from unrender_cli.core.generation import Generation, OtherMessage
from unrender_cli.core.lookup import Object, list_at, text_at
from unrender_cli.core.stdio import as_text, shortened

_RESULT_ROLES = ("tool", "function", "ipython")
_ENCODED_TWICE = r'\s*+"\s*+\{(?:\s|\\n)*+(?:\\"|\})'
# A round of calls is a loop once it has come this often with the same results. Polling is given longer.
_ROUNDS, _ROUNDS_OF_POLLING = 3, 10
_LONGEST_ROUND = 3
_WAITING = r"(?i)\b(?:pending|running|queued|waiting|processing|in.progress|not (?:yet|ready)|starting|building)\b"
_SHORT_RESULT = 300


class Pairing:
    """Pairs calls with their results, message by message. Where either has no id, their order pairs them."""

    def __init__(self) -> None:
        self._open: dict[str | int, Any] = {}  # The calls that wait for a result, by id or else by number.
        self._count = 0
        self._may_be_in_text = False  # The latest turn may hold its calls as markup.

    def add(self, message: Object) -> Finding | None:
        role = message.get("role")
        if role in _RESULT_ROLES:
            return self._answer(message)
        if role == "assistant" and (calls := _calls_in(message)):
            for call in calls:
                self._count += 1
                id = text_at(call, "id")
                self._open[id if id and id not in self._open else self._count] = call
            return next(filter(None, map(_encoded_twice, calls)), None)
        found = self.unanswered() if role in ("user", "assistant") else None
        if role != "system":
            self._may_be_in_text = role == "assistant" and bool(
                re.search(r"[<\[{(]", text_at(message, "content") or "")
            )
        return found

    def unanswered(self) -> Finding | None:
        """For a turn that begins now."""
        waiting, self._open = next(iter(self._open.values()), None), {}
        return (
            Finding(FAULTS["broken-history"], f"no result follows the call to {_named(waiting)}") if waiting else None
        )

    def _answer(self, result: Object) -> Finding | None:
        id, oldest = text_at(result, "tool_call_id"), next(iter(self._open), None)
        key = id if id and (id in self._open or not isinstance(oldest, int)) else oldest
        if key is None and self._may_be_in_text and not id:
            return None
        if key is None or self._open.pop(key, None) is None:
            what = f"with the id {id}" if id else repr(shortened(as_text(result.get("content")), 60))
            return Finding(FAULTS["broken-history.result_without_call"], f"no call waits for the result {what}")
        return None


def _calls_in(message: Object) -> list[Any]:
    calls = list_at(message, "tool_calls") or [message.get("function_call")]
    return [call for call in calls if isinstance(call, dict)]


def _named(call: Object) -> str:
    name = text_at(call, "function", "name") or text_at(call, "name") or "a tool"
    return f"{name} (id {call['id']})" if call.get("id") else name


def _encoded_twice(call: Object) -> Finding | None:
    arguments = text_at(call, "function", "arguments")
    if arguments and arguments[0] != "{" and re.match(_ENCODED_TWICE, arguments):
        return Finding(
            FAULTS["broken-history.encoded_twice"], f"the call to {_named(call)} has {shortened(arguments, 80)}"
        )
    return None


def broken(subject: Subject) -> Iterator[Finding]:
    """Find the first fault in the request's history. Later faults usually follow from the first."""
    body, pairing = subject.generation.request, Pairing()
    if not (body and subject.history) or body.get("previous_response_id") or body.get("conversation"):
        return  # With either key, the server holds the start of the history.
    found = next(filter(None, map(pairing.add, subject.history)), None)
    is_continued = subject.history[-1].get("role") == "assistant"
    if found := found or (None if is_continued else pairing.unanswered()):
        yield found


class _Step(NamedTuple):
    """An assistant's calls, and the messages that answer them."""

    calls: list[tuple[str, str]]
    results: list[str]


def loop(subject: Subject) -> Iterator[Finding]:
    if subject.calls and subject.history:
        yield from loop_in(reversed(subject.history), subject.calls)


def loop_in(latest_first: Iterable[Object], calls: list[SentCall]) -> Iterator[Finding]:
    """Find a loop: these calls start another round with the same calls and results as the rounds before."""
    earlier, now = _steps(latest_first), _identities(calls)
    steps = list(islice(earlier, _LONGEST_ROUND))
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
            yield _Step(_identities(calls_of({"tool_calls": calls})), results)
            answers = []
        elif answers or calls:  # Else it is the text of a turn that is split in two.
            return


def _identities(calls: list[SentCall]) -> list[tuple[str, str]]:
    return [(call.name, canonical(call.arguments)) for call in calls]


def rendered_history(subject: Subject) -> Iterator[Object]:
    """Yield the messages of a prompt, latest first. An assistant's turn is parsed only when it is reached."""
    from unrender_cli.inputs.transcripts import rendered

    generation = subject.generation
    turns: Reversible[object] = list(rendered.read(generation.prompt or "", generation.source, generation.tools))
    for turn in reversed(turns):
        if isinstance(turn, OtherMessage):
            yield turn.message
        elif isinstance(turn, Generation):
            turn.format_hint, turn.tools = subject.result.format.name, generation.tools  # So that values compare.
            yield subject.pipeline.parse(turn).message

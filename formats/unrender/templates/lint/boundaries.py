"""Checks that each turn is opened and closed by its markers, whatever the order of the roles."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple

from unrender.templates import markup
from unrender.templates.lint.conversations import (
    ANSWER,
    ANSWERED,
    ASKED,
    ASSISTANT_ROLE,
    CALLS,
    LATER_ANSWER,
    QUESTIONS,
    RESULTS,
    SYSTEM,
    Conversation,
    Conversations,
    Flaw,
    Probe,
    Prompt,
    excerpt,
    results_of,
)
from unrender.templates.sandbox import TemplateFailure

_MAX_WORDS = 20  # Of the text between two messages. Any further words are instructions, not turn markers.


class _Markers(NamedTuple):
    """The turn markers of an ordinary conversation. A marker that the template does not have is empty."""

    assistant_opener: str
    assistant_closer: str
    shared_opener: str  # Starts the turns of both the user and the assistant.
    shared_closer: str


def boundary_flaws(conversations: Conversations, has_calls: bool) -> Iterator[Flaw | None]:
    markers = _find_markers(conversations)
    found = [_two_answers(conversations, markers)]
    if has_calls:
        found.append(_user_after_result(conversations, markers))
    yield from found
    if markers.shared_opener and markers.shared_closer and not any(found):
        flaws = (_spare_closer(conversations, markers, probe) for probe in _other_orders(conversations, has_calls))
        yield next(filter(None, flaws), None)


def _find_markers(conversations: Conversations) -> _Markers:
    text = conversations.text([ASKED[0], ANSWERED, ASKED[1], ANSWERED | {"content": LATER_ANSWER}, ASKED[2]])
    to_assistant = markup.words(_between(text, QUESTIONS[0], ANSWER))[:_MAX_WORDS]
    to_user = markup.words(_between(text, ANSWER, QUESTIONS[1]))[:_MAX_WORDS]
    opener = next((word for word in to_assistant if ASSISTANT_ROLE.search(word)), "")
    first, second = [[marker for word in words for marker in markup.markers(word)] for words in (to_assistant, to_user)]
    shared = list(takewhile(second.__contains__, first))
    shared_opener = shared_closer = ""
    if len(first) > 1 and first[0] in shared and first[0] not in opener:
        # A turn may end with several markers. Unlike those, the opener is in the prompt before any turn has ended.
        opened = text.partition(first[0])[0]
        shared_opener = next((marker for marker in shared if marker in opened), "")
        shared_closer = first[first.index(shared_opener) - 1] if shared_opener else first[0]
    # A single marker between an answer and a question opens the user's turn.
    closer = shared_closer or (second[0] if len(second) > 1 else "")
    return _Markers(opener, closer, shared_opener, shared_closer)


def _two_answers(conversations: Conversations, markers: _Markers) -> Flaw | None:
    """Two answers may share a turn or have a turn each, so both markers or neither must stand between them."""
    opener, closer = markers.assistant_opener, markers.assistant_closer
    prompt = _render(conversations, [ASKED[0], ANSWERED, ANSWERED | {"content": LATER_ANSWER}, ASKED[1]])
    gap = _between(prompt.text, ANSWER, LATER_ANSWER)
    if not (opener and closer) or (opener in gap) == (closer in gap):
        return None
    if closer in gap:
        kind, fault = "turn-not-opened", f"the second is not opened with `{opener}`"
    else:
        kind, fault = "turn-not-closed", f"the first is not closed with `{closer}`"
    return _flaw(conversations, kind, f"of two assistant messages in a row, {fault}", prompt, LATER_ANSWER)


def _user_after_result(conversations: Conversations, markers: _Markers) -> Flaw | None:
    step, closer = conversations.call_and_result(), markers.shared_closer
    prompt = _render(conversations, [*step, ASKED[1]])
    gap = _between(prompt.text, RESULTS[0], QUESTIONS[1])
    before_answer = _between(conversations.text([*step, ANSWERED, ASKED[1]]), RESULTS[0], ANSWER)
    has_own_closer = markers.assistant_opener in before_answer and closer not in before_answer
    if not (closer and gap) or closer in gap or has_own_closer:
        return None
    detail = f"when a user message follows a tool result, the turn before it is not closed with `{closer}`"
    return _flaw(conversations, "turn-not-closed", detail, prompt, QUESTIONS[1])


def _other_orders(conversations: Conversations, has_calls: bool) -> Iterator[Conversation]:
    yield [SYSTEM, ASKED[0]]
    yield ASKED[:2]
    if has_calls:
        step, two = conversations.call_and_result(), conversations.turn(*CALLS)
        yield [*step, ANSWERED, ASKED[1]]
        yield [ASKED[0], two, *results_of(two)]
        yield [ASKED[0], ANSWERED, *step[1:]]


def _spare_closer(conversations: Conversations, markers: _Markers, messages: Conversation) -> Flaw | None:
    """Find a closing marker that has no opening marker since the last turn."""
    prompt, opener, closer = _render(conversations, messages), markers.shared_opener, markers.shared_closer
    at = 0
    for turn in prompt.text.split(closer)[:-1]:
        at += len(turn)
        if opener not in turn:
            detail = f"`{closer}` closes a turn that `{opener}` did not open"
            return _flaw(conversations, "turn-not-opened", detail, prompt, at)
        at += len(closer)
    return None


def _render(conversations: Conversations, messages: Conversation) -> Prompt:
    probe = Probe("", messages)
    with suppress(TemplateFailure):  # Other checks report failures.
        return conversations.render(probe)
    return Prompt("", probe)


def _between(text: str, first: str, second: str) -> str:
    gap, found, _ = text.partition(first)[2].partition(second)
    return gap if found else ""


def _flaw(conversations: Conversations, kind: str, detail: str, prompt: Prompt, near: str | int) -> Flaw:
    at = near if isinstance(near, int) else prompt.text.find(near)
    return conversations.flaw(kind, f"{detail}: {excerpt(prompt.text, at, 32, 8)}", prompt, at)

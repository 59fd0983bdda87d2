"""Checks that each turn is opened and closed by its markers, whatever the order of the roles."""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from unrender.templates import markup
from unrender.templates.lint import examples
from unrender.templates.lint.conversations import ASSISTANT_ROLE, Conversations, Flaw, Probe, excerpt, first
from unrender.templates.lint.examples import ANSWER, ANSWERED, ASKED, LATER_ANSWER, QUESTIONS, RESULTS, Conversation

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
        found += _open_turn_with_call(conversations, markers), _user_after_result(conversations, markers)
    yield from found
    if markers.shared_opener and markers.shared_closer and not any(found):
        flaws = (_spare_closer(conversations, markers, order) for order in _other_orders(conversations, has_calls))
        yield first(flaws)


def _find_markers(conversations: Conversations) -> _Markers:
    text = conversations.text([*examples.FOLLOW_UP, ANSWERED | {"content": LATER_ANSWER}, ASKED[2]])
    to_assistant = markup.words(_between(text, QUESTIONS[0], ANSWER))[:_MAX_WORDS]
    to_user = markup.words(_between(text, ANSWER, QUESTIONS[1]))[:_MAX_WORDS]
    opener = next((word for word in to_assistant if ASSISTANT_ROLE.search(word)), "")
    before_answer, after_answer = (
        [marker for word in words for marker in markup.markers(word)] for words in (to_assistant, to_user)
    )
    shared = list(takewhile(after_answer.__contains__, before_answer))
    shared_opener = shared_closer = ""
    if len(before_answer) > 1 and shared and shared[0] not in opener:
        # A turn may end with several markers. Unlike those, the opener is in the prompt before any turn has ended.
        first_turn = text.partition(shared[0])[0]
        shared_opener = next((marker for marker in shared if marker in first_turn), "")
        shared_closer = before_answer[shared.index(shared_opener) - 1] if shared_opener else shared[0]
    # A single marker between an answer and a question opens the user's turn.
    closer = shared_closer or (after_answer[0] if len(after_answer) > 1 else "")
    return _Markers(opener, closer, shared_opener, shared_closer)


def _two_answers(conversations: Conversations, markers: _Markers) -> Flaw | None:
    """Two answers may share a turn or have a turn each, so both markers or neither must stand between them."""
    opener, closer = markers.assistant_opener, markers.assistant_closer
    gap = _between(conversations.text(examples.TWO_ANSWERS), ANSWER, LATER_ANSWER)
    if not (opener and closer) or (opener in gap) == (closer in gap):
        return None
    if closer in gap:
        kind, fault = "turn-not-opened", f"the second is not opened with `{opener}`"
    else:
        kind, fault = "turn-not-closed", f"the first is not closed with `{closer}`"
    detail = f"of two assistant messages in a row, {fault}"
    return _flaw(conversations, kind, detail, examples.TWO_ANSWERS, LATER_ANSWER)


def _open_turn_with_call(conversations: Conversations, markers: _Markers) -> Flaw | None:
    """A turn with a call may have an end marker of its own, which then looks like the usual end marker."""
    step, opener, closer = conversations.call_and_result(), markers.shared_opener, markers.shared_closer
    if not (opener and closer):
        return None
    text = conversations.text(step)
    end_of_turn, has_next_turn, _ = _between(text, examples.VALUES[0], RESULTS[0]).partition(opener)
    if not has_next_turn or closer[:2] in end_of_turn:
        return None
    detail = f"a turn with a tool call is not closed with `{closer}`"
    last_character = text.find(opener, text.find(examples.VALUES[0])) - 1
    return _flaw(conversations, "turn-not-closed", detail, step, last_character)


def _user_after_result(conversations: Conversations, markers: _Markers) -> Flaw | None:
    step, closer = conversations.call_and_result(), markers.shared_closer
    gap = _between(conversations.text([*step, ASKED[1]]), RESULTS[0], QUESTIONS[1])
    before_answer = _between(conversations.text([*step, ANSWERED, ASKED[1]]), RESULTS[0], ANSWER)
    has_own_closer = markers.assistant_opener in before_answer and closer not in before_answer
    if not (closer and gap) or closer in gap or has_own_closer:
        return None
    detail = f"when a user message follows a tool result, the turn before it is not closed with `{closer}`"
    return _flaw(conversations, "turn-not-closed", detail, [*step, ASKED[1]], QUESTIONS[1])


def _other_orders(conversations: Conversations, has_calls: bool) -> Iterator[Conversation]:
    yield examples.WITH_SYSTEM
    yield ASKED[:2]
    if has_calls:
        step = conversations.call_and_result()
        yield [*step, ANSWERED, ASKED[1]]
        yield conversations.call_and_result(*examples.CALLS)
        yield [ASKED[0], ANSWERED, *step[1:]]


def _spare_closer(conversations: Conversations, markers: _Markers, messages: Conversation) -> Flaw | None:
    """Find a closing marker that has no opening marker since the last turn."""
    opener, closer = markers.shared_opener, markers.shared_closer
    at = 0
    for turn in conversations.text(messages).split(closer)[:-1]:
        at += len(turn)
        if opener not in turn:
            detail = f"`{closer}` closes a turn that `{opener}` did not open"
            return _flaw(conversations, "turn-not-opened", detail, messages, at)
        at += len(closer)
    return None


def _between(text: str, start: str, end: str) -> str:
    gap, found, _ = text.partition(start)[2].partition(end)
    return gap if found else ""


def _flaw(conversations: Conversations, kind: str, detail: str, messages: Conversation, near: str | int) -> Flaw:
    prompt = conversations.render(Probe("", messages))
    at = near if isinstance(near, int) else prompt.text.find(near)
    return prompt.flaw(kind, f"{detail}: {excerpt(prompt.text, at, 32, 8)}", at)

"""Checks that the messages of each role reach the prompt, as a string and as a list of text parts."""

import re
from collections.abc import Iterator
from functools import partial

from unrender.templates.lint import examples
from unrender.templates.lint.conversations import Conversations, Flaw, Probe, Prompt, excerpt, first
from unrender.templates.lint.examples import ANSWERED, ASKED, FOLLOW_UP, SYSTEM, WITH_SYSTEM, Conversation

_LATER_SYSTEM = SYSTEM | {"content": examples.LATER_RULES}
_SECOND_PART = "Thank you kindly."
# Each list has the simplest probe first. Only the first flaw of a list is reported.
_TURNS = [
    Probe("an earlier answer", FOLLOW_UP),
    Probe("two user messages in a row", ASKED[:2]),
    Probe("two assistant messages in a row", examples.TWO_ANSWERS),
]
_SYSTEM_MESSAGES = [
    Probe("a system message", WITH_SYSTEM, shape="first system message"),
    Probe("two system messages in a row", [SYSTEM, _LATER_SYSTEM, ASKED[0]]),
    Probe("a system message after the first turn", [ASKED[0], ANSWERED, _LATER_SYSTEM, ASKED[1]]),
]
_DEVELOPER = Probe("a `developer` message", [SYSTEM | {"role": "developer"}, ASKED[0]], shape="developer message")


def message_flaws(conversations: Conversations) -> Iterator[Flaw | None]:
    check = partial(_check_with_and_without_tools, conversations)
    yield check(Probe("a single user message", ASKED[:1]))
    for probes in (_TURNS, _SYSTEM_MESSAGES):
        # A refusal of one order of roles must not hide a silent loss in another.
        yield min(filter(None, map(check, probes)), key=lambda flaw: flaw.kind == "unsupported", default=None)
    if not check(_SYSTEM_MESSAGES[0]) and (flaw := check(_DEVELOPER)):
        knows_role = re.search("""['"]developer['"]""", conversations.source)
        yield flaw if knows_role else flaw._replace(kind="no-developer-role")


def _check_with_and_without_tools(conversations: Conversations, probe: Probe) -> Flaw | None:
    def judge(prompt: Prompt) -> Flaw | None:
        lost = next((message for message in probe.messages if message["content"] not in prompt.text), None)
        if lost is None:
            return None
        detail = f'with {prompt.probe.subject}, the text "{lost["content"]}" is not in the prompt'
        return prompt.flaw("message-dropped", detail)

    # A template that is meant only for requests with tools may fail without them.
    needs_tools = not conversations.text(ASKED[:1], tools=None)
    if needs_tools and len(probe.messages) == 1:
        probe = probe._replace(subject="a request without tools", variables={"tools": None})
        return conversations.check(probe, judge, "unsupported")
    plain = probe if needs_tools else probe._replace(variables={"tools": None})
    # Servers test a template without tools to learn whether it takes a system message.
    shape = None if probe.shape == "first system message" else probe.shape
    with_tools = probe._replace(subject=f"tools and {probe.subject}", shape=shape)
    return first(conversations.check(each, judge, "crash", may_refuse=True) for each in (plain, with_tools))


def text_part_flaws(conversations: Conversations, has_calls: bool) -> Iterator[Flaw | None]:
    """Check content that is a list of text parts. A template that reads no parts from the user gets one flaw."""
    if flaw := _check_parts(conversations, ASKED[:1], 0, "text-parts-unsupported"):
        yield flaw
        return
    yield _check_parts(conversations, WITH_SYSTEM, 0)
    yield _check_parts(conversations, FOLLOW_UP, 1)
    if has_calls:
        yield _check_parts(conversations, conversations.call_and_result(), 2)


def _check_parts(
    conversations: Conversations, messages: Conversation, at: int, kind: str = "text-parts"
) -> Flaw | None:
    role, texts = messages[at]["role"], [messages[at]["content"], _SECOND_PART]
    if texts[0] not in conversations.text(messages):
        return None  # The message is lost as a string too, which another check reports.

    def judge(prompt: Prompt) -> Flaw | None:
        quote = "'" if role == "tool" else "."  # A result is data, so a template may write its parts as JSON.
        if printed := re.search(f"text{quote}: {quote}{re.escape(texts[0])}", prompt.text):
            detail = f"{prompt.probe.subject} is printed as a list: {excerpt(prompt.text, printed.start())}"
            return prompt.flaw(kind, detail, printed.start())
        lost = next((text for text in texts if text not in prompt.text), None)
        detail = f'with {prompt.probe.subject}, the part "{lost}" is not in the prompt'
        return prompt.flaw(kind, detail, texts[0]) if lost else None

    changed = messages[at] | {"content": [{"type": "text", "text": text} for text in texts]}
    probe = Probe(
        f"{'an' if role == 'assistant' else 'a'} {role} message that has text parts",
        [*messages[:at], changed, *messages[at + 1 :]],
        shape="text parts in a result" if role == "tool" else "text parts",
    )
    return conversations.check(probe, judge, kind)

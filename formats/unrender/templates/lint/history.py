"""Checks that each prompt begins with the prompt before it, as a server's prompt cache needs."""

import re
from collections.abc import Iterator
from contextlib import suppress

from unrender.templates import markup
from unrender.templates.lint import examples
from unrender.templates.lint.conversations import (
    ASSISTANT_ROLE,
    Conversations,
    Flaw,
    Probe,
    Prompt,
    excerpt,
    results_of,
)
from unrender.templates.lint.examples import ANSWER, ANSWERED, ASKED, CALLS, SYSTEM, THOUGHT, Conversation
from unrender.templates.sandbox import TemplateFailure
from unrender.text.markers import any_of

_CLOCK = re.compile(r"strftime_now\([^)]{0,200}%-?[MSTRXcsf]")
_MAX_WORDS = 12  # A generation prompt with more words holds instructions.


def history_flaws(conversations: Conversations, has_calls: bool) -> Iterator[Flaw | None]:
    """Yield the first flaw of each kind, which is the flaw in the shortest conversation."""
    markers = any_of({"<think>", "</think>", *conversations.reasoning_markers})
    empty_reasoning = re.compile(rf"(?<!\s)\s*+(?:(?:{markers})\s*+)+")
    kinds, shows_time = set(), False
    for messages, added, variables in _extended_conversations(conversations, has_calls):
        with suppress(TemplateFailure):  # Other checks report failures.
            before, after = (
                conversations.render(Probe("", each, {"add_generation_prompt": True, **variables}))
                for each in (messages, [*messages, *added])
            )
            shows_time |= ":00" in before.text  # The sandbox's clock always shows midnight.
            if (flaw := _change(before, after, empty_reasoning)) and flaw.kind not in kinds:
                kinds.add(flaw.kind)
                yield flaw
    if shows_time and (clock := _CLOCK.search(conversations.source)):
        detail = "the template writes the minute or the second, so the prompt differs for each request"
        yield Flaw("time-in-prompt", detail, ASKED[:1], conversations.source.count("\n", 0, clock.start()) + 1)


def _extended_conversations(
    conversations: Conversations, has_calls: bool
) -> Iterator[tuple[Conversation, Conversation, dict[str, None]]]:
    """Yield conversations, each with the messages to add and the variables for both renderings."""
    first, second, third = ASKED
    for variables in ({"tools": None}, {}):
        yield [first], [ANSWERED, second], variables
        yield [first, ANSWERED], [second], variables
        yield [SYSTEM, first], [ANSWERED, second], variables
        yield [first, ANSWERED, second], [ANSWERED, third], variables
    yield [first, conversations.turn(content=ANSWER, reasoning=THOUGHT)], [second], {}
    if has_calls:
        step, next_call = conversations.call_and_result(), conversations.turn(CALLS[1])
        yield step[:2], step[2:], {}
        yield step, [next_call, *results_of(next_call, 1)], {}
        yield step, [ANSWERED, second], {}
        yield [first, conversations.turn(CALLS[0], reasoning=THOUGHT), *step[2:]], [ANSWERED, second], {}


def _change(before: Prompt, after: Prompt, empty_reasoning: re.Pattern[str]) -> Flaw | None:
    """Check that `after` begins with `before`, including its generation prompt but not the end of a last turn."""
    last = before.probe.messages[-1]
    words = examples.VALUES[0] if "tool_calls" in last else ANSWER if last["role"] == "assistant" else last["content"]
    history = before.text[: before.text.rfind(words) + len(words)] if words in before.text else ""
    if not after.text.startswith(history):
        return _flaw(_kind_of_change(history, after.text, empty_reasoning), before, after)
    return _generation_prompt_flaw(before, after, empty_reasoning) if last["role"] != "assistant" else None


def _generation_prompt_flaw(before: Prompt, after: Prompt, empty_reasoning: re.Pattern[str]) -> Flaw | None:
    """Check that the generation prompt is the text that later comes before the reply."""
    at = markup.shared_length(before.text, after.text)
    prefill, (header, answer, _) = before.text[at:], after.text[at:].partition(ANSWER)
    if not answer:  # A call follows, and its markers cannot be compared with a generation prompt.
        return None
    if not prefill and header.startswith("\n") and not header.strip() and before.text[-1:].isalpha():
        return _flaw("generation-prompt-differs", before, after)  # The role's name lacks its newline.
    if not prefill:
        detail = f"earlier answers start with {excerpt(header, 0, 0, 60)}, but the prompt does not end with it"
        return Flaw("no-generation-prompt", detail, before.probe.messages) if ASSISTANT_ROLE.search(header) else None
    if len(prefill.split()) > _MAX_WORDS and after.text.endswith(prefill):
        return _flaw("instructions-move", before, after)
    opens_a_block = before.probe.messages[-1]["role"] == "user" and markup.markers(prefill) and not header
    is_reasoning = opens_a_block or _differ_only_in(empty_reasoning, before.text, after.text)
    return _flaw("reasoning-removed" if is_reasoning else "generation-prompt-differs", before, after)


def _kind_of_change(old: str, new: str, empty_reasoning: re.Pattern[str]) -> str:
    # The same conversation without its reasoning was tried before, so any other change is already reported.
    if (THOUGHT in old and THOUGHT not in new) or _differ_only_in(empty_reasoning, old, new):
        return "reasoning-removed"
    for word in (examples.RULES, CALLS[1].name):
        if word in old and new.find(word) > new.find(ANSWER) > new.find(ASKED[0]["content"]):
            return "instructions-move"
    return "history-changes"


def _differ_only_in(pattern: re.Pattern[str], old: str, new: str) -> bool:
    """Whether the texts first differ at a match of the pattern, and `new` begins with `old` without the matches."""
    at = markup.shared_length(old, new)
    matches = [found for text in (old, new) for found in pattern.finditer(text)]
    old, new = ("".join(pattern.sub("", text).split()) for text in (old, new))
    return any(found.start() <= at <= found.end() for found in matches) and new.startswith(old)


def _flaw(kind: str, before: Prompt, after: Prompt) -> Flaw:
    at, count = markup.shared_length(before.text, after.text), len(before.probe.messages)
    start = "the first message" if count == 1 else f"the first {count} messages"
    detail = f"{excerpt(before.text, at)} in the prompt for {start} later becomes {excerpt(after.text, at)}"
    return before.flaw(kind, detail, at)._replace(messages=after.probe.messages, variables={})

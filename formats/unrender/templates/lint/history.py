"""Checks that each prompt begins with the prompt before it, as a server's prompt cache needs."""

import re
from collections.abc import Iterator
from contextlib import suppress

from unrender.templates import markup
from unrender.templates.lint.conversations import (
    ANSWER,
    ANSWERED,
    ASKED,
    ASSISTANT_ROLE,
    CALLS,
    RULES,
    SYSTEM,
    THOUGHT,
    TOOLS,
    VALUES,
    Conversation,
    Conversations,
    Flaw,
    Probe,
    Prompt,
    excerpt,
    results_of,
)
from unrender.templates.sandbox import TemplateFailure
from unrender.templates.turn_markers import TurnMarkers
from unrender.text.markers import any_of

_CLOCK = re.compile(r"strftime_now\([^)]{0,200}%-?[MSTRXcsf]")
_MAX_WORDS = 12  # A generation prompt with more words holds instructions.


def history_flaws(conversations: Conversations, has_calls: bool) -> Iterator[Flaw | None]:
    """Yield the first flaw of each kind, which is the flaw in the shortest conversation."""
    history, kinds = _History(conversations), set()
    for messages, added, variables in _extended_conversations(conversations, has_calls):
        with suppress(TemplateFailure):  # Other checks report failures.
            before, after = (
                conversations.render(Probe("", each, {"add_generation_prompt": True, **variables}))
                for each in (messages, [*messages, *added])
            )
            if (flaw := history.change(before, after)) and flaw.kind not in kinds:
                kinds.add(flaw.kind)
                yield flaw
    source = conversations.turns.template.source
    if (clock := _CLOCK.search(source)) and history.shows_midnight:
        detail = "the template writes the minute or the second, so the prompt differs for each request"
        yield Flaw("time-in-prompt", detail, ASKED[:1], source.count("\n", 0, clock.start()) + 1)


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
        call, next_call = conversations.turn(CALLS[0]), conversations.turn(CALLS[1])
        step = [first, call, *results_of(call)]
        yield step[:2], step[2:], {}
        yield step, [next_call, *results_of(next_call, 1)], {}
        yield step, [ANSWERED, second], {}
        yield [first, conversations.turn(CALLS[0], reasoning=THOUGHT), *step[2:]], [ANSWERED, second], {}


class _History:
    def __init__(self, conversations: Conversations) -> None:
        self._conversations = conversations
        self.shows_midnight = False  # The sandbox's clock always shows midnight.
        markers = {"<think>", "</think>", *map(str.strip, TurnMarkers(conversations.turns).reasoning)}
        self._reasoning = re.compile(rf"(?<!\s)\s*+(?:(?:{any_of(markers)})\s*+)+")

    def change(self, before: Prompt, after: Prompt) -> Flaw | None:
        """Check that `after` begins with `before`, including its generation prompt but not the end of a last turn."""
        self.shows_midnight |= ":00" in before.text
        last = before.probe.messages[-1]
        words = VALUES[0] if "tool_calls" in last else ANSWER if last["role"] == "assistant" else last["content"]
        history = before.text[: before.text.rfind(words) + len(words)] if words in before.text else ""
        if not after.text.startswith(history):
            return self._flaw(self._kind(history, after.text), before, after)
        return self._prompt_flaw(before, after) if last["role"] != "assistant" else None

    def _prompt_flaw(self, before: Prompt, after: Prompt) -> Flaw | None:
        """Check that the generation prompt is the text that later comes before the reply."""
        at = markup.shared_length(before.text, after.text)
        prefill, (header, answer, _) = before.text[at:], after.text[at:].partition(ANSWER)
        if not answer:  # A call follows, and its markers cannot be compared with a generation prompt.
            return None
        if not prefill:
            if not ASSISTANT_ROLE.search(header):
                return None
            detail = f"earlier answers start with {excerpt(header, 0, 0, 60)}, but the prompt does not end with it"
            return Flaw("no-generation-prompt", detail, before.probe.messages)
        if len(prefill.split()) > _MAX_WORDS and after.text.endswith(prefill):
            return self._flaw("instructions-move", before, after)
        opens_a_block = before.probe.messages[-1]["role"] == "user" and markup.markers(prefill) and not header
        is_reasoning = opens_a_block or self._is_only_reasoning(before.text, after.text)
        return self._flaw("reasoning-removed" if is_reasoning else "generation-prompt-differs", before, after)

    def _kind(self, old: str, new: str) -> str:
        # The same conversation without its reasoning was tried before, so another change is known already.
        if (THOUGHT in old and THOUGHT not in new) or self._is_only_reasoning(old, new):
            return "reasoning-removed"
        for word in (RULES, TOOLS[1]["function"]["name"]):
            if word in old and new.find(word) > new.find(ANSWER) > new.find(ASKED[0]["content"]):
                return "instructions-move"
        return "history-changes"

    def _is_only_reasoning(self, old: str, new: str) -> bool:
        """Whether the texts first differ at an empty block of reasoning, and are equal without such blocks."""
        at = markup.shared_length(old, new)
        blocks = [found for text in (old, new) for found in self._reasoning.finditer(text)]
        old, new = ("".join(self._reasoning.sub("", text).split()) for text in (old, new))
        return any(block.start() <= at <= block.end() for block in blocks) and new.startswith(old)

    def _flaw(self, kind: str, before: Prompt, after: Prompt) -> Flaw:
        at, count = markup.shared_length(before.text, after.text), len(before.probe.messages)
        start = "the first message" if count == 1 else f"the first {count} messages"
        detail = f"{excerpt(before.text, at)} in the prompt for {start} later becomes {excerpt(after.text, at)}"
        return self._conversations.flaw(kind, detail, before, at)._replace(messages=after.probe.messages, variables={})

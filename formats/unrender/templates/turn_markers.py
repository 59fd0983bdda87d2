"""Infers what a turn has besides its calls: the markers of reasoning and content, message headers, and the end."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from unrender.catalog.registry import all_formats
from unrender.format import Format
from unrender.message import Message
from unrender.templates import markup
from unrender.templates.probes import ANSWER, KEYS, NAMES, TEXT, THOUGHT, probe_calls
from unrender.templates.turns import Turns

Tables = dict[str, Any]  # A spec, or a part of a spec, as TOML has it.

_MAX_CLOSERS_TRIED = 12
_NEWLINES_AROUND_TEXT = re.compile(rf"(?<!\n)\n++(?={THOUGHT}|{ANSWER})|(?:(?<={THOUGHT})|(?<={ANSWER}))\n+")


class Pair(NamedTuple):
    open: str = ""
    close: str = ""

    def table(self) -> Tables:
        return {key: text for key, text in self._asdict().items() if text.strip()}


class TurnMarkers:
    """The markers that `turns` writes. A marker that the template does not have is empty."""

    def __init__(self, turns: Turns) -> None:
        self._turns = turns
        self._answer = turns.attempt(Message(ANSWER))
        self._calls = turns.attempt(Message(calls=probe_calls(turns.max_calls))) if turns.max_calls else ""
        self._thought_answer = turns.attempt(Message(ANSWER, THOUGHT))
        self._thought_calls = turns.attempt(Message(reasoning=THOUGHT, calls=probe_calls()))
        self._answer_calls = turns.attempt(Message(ANSWER, calls=probe_calls()))
        before, _, behind = self._answer.partition(ANSWER)
        self.messages = self._find_messages(markup.without_start(before, *turns.prefills.values()))
        self.reasoning = self._shown_reasoning() or self._implied_reasoning() or Pair()
        self.ends = self._find_ends(behind)
        opener, closers = markup.without_start(before, *self.reasoning), self._without_ending(behind)
        # A marker that closes both a turn of calls and an answer belongs to neither.
        unpaired = closers.removeprefix(_first_words(closers, len(markup.words(opener))))
        self.last_closer = markup.shared_end(unpaired, self._without_ending(self._calls)).strip()
        self.content = Pair(opener, markup.without_end(closers, self.last_closer))

    def calls_only(self, turn: str) -> str:
        """Return the calls of a turn that holds only calls, without the turn's own markup."""
        empty_fields = () if self.messages.open else (*self.reasoning, *self.content)
        text = markup.without_end(self._without_ending(turn), self.last_closer)
        return markup.without_start(text, *empty_fields)

    def end_tokens(self, format: Format) -> set[str]:
        """List the end tokens of the template, of the format, and of all built-in formats."""
        return {*all_formats()[0].end_tokens, *format.spec.end, *self.ends}

    def tables(self) -> Tables:
        """Describe the markers in the keys of a spec."""
        role = self._turns.role.lstrip()
        tables = {
            "newlines": self.newlines,
            "start": role if markup.markers(role) and not self.messages.open else "",
            "end": self.ends,
            "markup": self.last_closer,
            "messages": self.messages.table(),
            "reasoning": self.reasoning.table(),
            "content": self.content.table(),
        }
        if self.messages.close:
            tables["messages"] = {"open": self.messages.open, "close": [self.messages.close, *self.ends]}
        return {key: value for key, value in tables.items() if value}

    @property
    def newlines(self) -> int:
        """The largest number of newlines next to reasoning or an answer."""
        texts = (self._answer, self._thought_answer, self._thought_calls, self._answer_calls)
        found = [run for text in texts for run in _NEWLINES_AROUND_TEXT.findall(text)]
        found += [run for text in (*self.reasoning, *self.content) for run in re.findall(r"\n+", text)]
        return min(max(map(len, found), default=0), 16)

    def _find_messages(self, content_opener: str) -> Pair:
        """Find the markers of messages. A turn has several if its role marker is repeated between its parts."""
        role = self._turns.role.strip()
        if not (role and content_opener.strip()):
            return Pair()
        for text in (self._thought_answer, self._calls, self._answer_calls):
            if role in text:
                return Pair(role, "".join(markup.markers(markup.last_word(text.partition(role)[0]))))
        # Or only the marker's last word is repeated, before a second call.
        header = markup.words(role)[-1]
        is_repeated = self._calls.startswith(NAMES[0]) and header + NAMES[1] in self._calls
        return Pair(header) if is_repeated else Pair()

    def _shown_reasoning(self) -> Pair | None:
        """Find the markers around reasoning that the template writes back."""
        shown = next((text for text in (self._thought_answer, self._thought_calls) if THOUGHT in text), None)
        if shown is None:
            return None
        opener, _, rest = shown.partition(THOUGHT)
        if not opener.strip():
            opener = next(iter(self._turns.prefills.values()))
        if self.messages.open:
            return Pair(opener) if opener.strip() else None
        between = re.split(f"{ANSWER}|{NAMES[0]}", rest)[0]
        closer = _first_words(between, len(markup.words(opener)))
        if ANSWER in rest and not markup.shared_end(between[len(closer) :], self._answer.partition(ANSWER)[0]).strip():
            closer = between  # No part of it opens an answer that stands alone.
        elif ANSWER not in rest and not markup.are_paired(opener.strip(), closer.strip()):
            closer = _first_words(between, 1)
        return Pair(opener.lstrip(), closer) if opener.strip() and closer.strip() else None

    def _implied_reasoning(self) -> Pair | None:
        """Find markers that appear only in the prompt, or in text that the template removes from earlier answers."""
        if self.messages.open:
            return None
        prefilled = markup.distinct_markers(self._turns.prefills.values())
        if len(prefilled) == 2:
            return Pair(*prefilled)
        known = markup.distinct_markers(re.split("[\"']", self._turns.template.source))
        for marker in prefilled or self._removed_closers(known):
            opener, closer = marker.replace("/", "", 1), re.sub(r"(?=\w)", "/", marker, count=1)
            if "/" in marker:
                return Pair(opener, marker)
            if closer in known or re.fullmatch(r"<[\w:]+>|\[\w+\]", marker):
                return Pair(marker, closer)
        return None

    def _removed_closers(self, known: list[str]) -> Iterator[str]:
        for closer in [marker for marker in known if "/" in marker][:_MAX_CLOSERS_TRIED]:
            text = self._turns.followed(Message(THOUGHT + closer + ANSWER), "user")
            if ANSWER in text and THOUGHT not in text:
                yield closer

    def _find_ends(self, behind_answer: str) -> list[str]:
        ends = markup.words(behind_answer)[-1:]
        if ends and ends[0] not in self._calls:
            # A turn of calls may have its own end token. Unlike a closer, that appears only once.
            last = markup.last_word(self._calls.rpartition(TEXT)[2])
            ends += [marker for marker in markup.markers(last) if self._calls.count(marker) == 1]
        elif not ends:
            # The model stops by writing what begins the next message.
            after_answer = self._turns.followed(Message(ANSWER), "user").partition(ANSWER)[2]
            call = Message(calls=probe_calls())
            after_call = markup.after(self._turns.followed(call, "tool"), self._turns.attempt(call))
            texts = [after_answer, after_call or ""] if KEYS[0] in self._calls else [after_answer]
            ends = [end for end in markup.distinct_markers(map(markup.first_word, texts)) if " " not in end]
        return [end for end in dict.fromkeys(ends) if end != self.messages.close]

    def _without_ending(self, text: str) -> str:
        for token in (*self.ends, self._turns.role, *self.ends, self.messages.close):  # An empty turn may follow.
            text = markup.without_end(text, token)
        return text.rstrip()


def _first_words(text: str, count: int) -> str:
    """Take `count` words, or fewer if a line ends first, with the whitespace around them."""
    taken = ""
    for piece in markup.pieces(text):
        if not piece.isspace():
            if not count or (taken.strip() and taken.endswith("\n")):
                break
            count -= 1
        taken += piece
    return taken

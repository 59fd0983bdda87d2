"""Finds the format of a text, and whether it starts inside reasoning."""

import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

from unrender.catalog.index import Entry, index
from unrender.catalog.registry import all_formats, get_format, with_reasoning
from unrender.diagnostics import Diagnostic
from unrender.engine.draft import Draft
from unrender.engine.patterns import Choice, Rule
from unrender.engine.scanner import Scanner
from unrender.errors import UnknownFormatError
from unrender.format import Format
from unrender.tools import Tools, as_tools

_PROMPT_TAIL = 200
_LONGEST_HEAD = 1000
_SPACE = re.compile(r"\s*")
_MAY_BE_UNMARKED = re.compile(r"\s*+(?:[\[{]|[\w.:-]++\{)")
_NO_FIT, _DAMAGED, _CUT_SHORT, _TOLERATED, _STANDARD = range(5)
_QUOTES = ("`", '"', "'")


class Detection:
    """What `detect` found. `runners_up` are the other formats that use the marker which decided."""

    __slots__ = ("_candidates", "evidence", "format", "hint_overruled", "in_reasoning")

    def __init__(self, format: Format, evidence: str, candidates: Sequence[Entry] = ()) -> None:
        self.format = format
        self.in_reasoning = False
        self.evidence = [evidence]
        self.hint_overruled = False
        self._candidates = candidates

    @property
    def runners_up(self) -> list[Format]:
        return [entry.format for entry in self._candidates if entry.format is not self.format]

    def __repr__(self) -> str:
        return f"Detection(format={self.format.name!r}, in_reasoning={self.in_reasoning})"


def detect(
    text: str,
    *,
    tools: Tools | Sequence[Any] | None = None,
    prompt: str | None = None,
    format: Format | str | None = None,
    hint: str | None = None,
) -> Detection:
    """With `format`, only the start is detected. `hint` names a parser or a model, and only breaks ties."""
    if format is None:
        found = _Detector(text, as_tools(tools), prompt, _hinted(hint) if hint else None).detect()
    else:
        found = Detection(get_format(format), "the format was given")
    if starts_in_reasoning(found.format, text) if prompt is None else found.format.opens_reasoning(prompt):
        found.in_reasoning = True
        found.evidence.append("reasoning closes before it opens" if prompt is None else "the prompt opens reasoning")
    return found


def starts_in_reasoning(format: Format, text: str) -> bool:
    """Whether a closer of reasoning stands outside any call and before any opener."""
    if (guess := format.guess_start(text)) is not None:
        return guess
    grammar = format.grammar
    first = grammar.first_think_marker.complete.search(text)
    if first is None or grammar.first_think_marker.rules[first.lastindex or 0].kind == "think":
        return False
    closer = _unquoted(grammar.lone_closers, text)
    if closer is None:
        return False
    if grammar.in_messages:
        return _first_rule(grammar.reply_start, text, 0) is None
    if grammar.any_block.opener.complete.search(text, 0, closer.start()):
        return False
    # Only a parse can tell whether the closer is inside a call.
    if _MAY_BE_UNMARKED.match(text) and _first_rule(grammar.unmarked_heads, text, 0):
        return not _trial(format, text, None, in_reasoning=False).whole_calls
    if grammar.proven_heads.complete.search(text, 0, closer.start()):
        codes = _codes(_trial(format, text, None, in_reasoning=True))
        return codes.isdisjoint(("call-in-reasoning", "unclosed-reasoning"))
    return True


class _Detector:
    __slots__ = ("_hint", "_in_prompt", "_index", "_prompt", "_seen", "_text", "_tokens", "_tools")

    def __init__(self, text: str, tools: Tools | None, prompt: str | None, hint: Format | None) -> None:
        self._text = text[: all_formats()[0].endings.start(text)]
        self._tools = tools
        self._prompt = prompt
        self._hint = hint
        self._index = index()
        self._tokens = self._index.scan(text)
        self._in_prompt = self._index.scan(prompt[-_PROMPT_TAIL:]) if prompt else []
        self._seen = {*self._tokens, *self._in_prompt}

    def detect(self) -> Detection:
        found = self._by_headers()
        if found is None:
            marker, users = self._reply_marker()
            found = self._by_call_opener() or self._by_shape(users)
            if found:
                found.format = self._paired(found.format, marker, users)
            elif users:
                ranked = self._ranked(users)
                found = Detection(ranked[0].format, f"`{marker}` sets off the reasoning or the answer", ranked)
            else:
                return Detection(self._hint or all_formats()[0], "the text has no markers")
        found.hint_overruled = self._hint is not None and self._hint not in (found.format, *found.runners_up)
        return found

    def _ranked(self, entries: list[Entry]) -> list[Entry]:
        """By the number of their markers that were seen, then by the hint, then by priority."""
        seen, text, hint = self._seen, self._text, self._hint

        def rank(entry: Entry) -> tuple[int, bool]:
            signs = sum(sign in text for sign in entry.signs) if entry.signs else 0
            return -len(seen & entry.markers) - signs, entry.format is not hint

        return sorted(entries, key=rank)

    def _best(self, entries: list[Entry], fit: Callable[[Format, int], int], at: int, why: str) -> Detection | None:
        if self._hint is None and self._index.signs.search(self._text) is None:
            for entry in entries:  # One that has every marker seen is first in rank.
                if self._seen <= entry.markers and fit(entry.format, at) == _STANDARD:
                    return Detection(entry.format, why, entries)
        ranked = self._ranked(entries)
        best, best_fit = None, _NO_FIT
        for entry in ranked:
            if (found := fit(entry.format, at)) > best_fit:
                best, best_fit = entry, found
                if found == _STANDARD:
                    break
        return Detection(best.format, why, ranked) if best else None

    def _by_headers(self) -> Detection | None:
        if self._seen.isdisjoint(self._index.header_markers):
            return None
        entries = [entry for entry in self._index.with_headers if not self._seen.isdisjoint(entry.header_markers)]
        return self._best(entries, self._header_fit, 0, "the text is made of messages with headers")

    def _header_fit(self, format: Format, at: int) -> int:
        grammar, text = format.grammar, self._text
        if opener := grammar.message_open.complete.match(text):
            at = opener.end()
        rule = _first_rule(grammar.reply_start, text, at)
        if rule is None:
            opened = self._prompt is not None and format.opens_reasoning(self._prompt)
            return _DAMAGED if opened or _unquoted(grammar.lone_closers, text) else _NO_FIT
        if rule.kind == "header":
            return _DAMAGED if not self._index.header_markers.isdisjoint(self._tokens) else _NO_FIT
        if rule.kind == "call" and rule.value.doubtful and format.spec.messages.close:
            return _NO_FIT
        return _TOLERATED if rule.tolerated else _STANDARD

    def _by_call_opener(self) -> Detection | None:
        openers, at = self._index.call_openers, -1
        for token in self._tokens:
            if token in openers:
                at = self._text.find(token, at + 1)
                if found := self._best(openers[token], self._head_fit, at, f"`{token}` at offset {at} opens a call"):
                    return found
        return None

    def _head_fit(self, format: Format, at: int) -> int:
        grammar, text = format.grammar, self._text
        found = grammar.proven_heads.complete.match(text, at)
        if found is None:
            near_end = len(text) - at < _LONGEST_HEAD and not text[at].isalpha()
            return _CUT_SHORT if near_end and grammar.proven_sound_heads.growing.match(text, at) else _NO_FIT
        rule = grammar.proven_heads.rules[found.lastindex or 0]
        if rule.value.bare or "stray" in rule.groups:
            return _DAMAGED
        return _TOLERATED if rule.tolerated else _STANDARD

    def _reply_marker(self) -> tuple[str, list[Entry]]:
        """The marker that sets off the reasoning or the answer, and the formats that use it."""
        text, prompt, known = self._text, self._prompt, self._index
        for token in reversed(self._in_prompt):
            if prompt and (users := known.think_openers.get(token)) and users[0].format.opens_reasoning(prompt):
                return token, users
        for token in dict.fromkeys(self._tokens):
            users = known.think_openers.get(token) or known.think_closers.get(token) or known.answer_markers.get(token)
            if users and self._counts(token, users[0].format):
                return token, users
        return "", []

    def _counts(self, token: str, format: Format) -> bool:
        """Whether a marker is used rather than mentioned."""
        text, grammar = self._text, format.grammar
        if text.startswith(token, _skip_space(text, 0)):
            return _first_rule(grammar.reply_start, text, 0) is not None or token in self._index.answer_markers
        if token in self._index.think_openers:
            opener = grammar.any_block.pair.interleaved and _unquoted(grammar.any_block.opener, text)
            return bool(opener and _unquoted(grammar.lone_closers, text))
        if token in self._index.think_closers and self._prompt is None and starts_in_reasoning(format, text):
            return True
        return (
            token in self._index.answer_markers
            and token in self._index.scan(text.rstrip()[-64:])
            and text.rstrip().endswith(">")
        )

    def _by_shape(self, thinkers: list[Entry]) -> Detection | None:
        """Calls whose markers were stripped, or whose format has none."""
        text = self._text
        closer = thinkers[0].format.grammar.lone_closers.complete.search(text) if thinkers else None
        at = _skip_space(text, closer.end() if closer else 0)
        if not _MAY_BE_UNMARKED.match(text, at):
            return None
        for format in (self._hint, *_unmarked_formats()) if self._hint else _unmarked_formats():
            rule = _first_rule(format.grammar.unmarked_heads, text, at)
            if rule is None:
                continue
            calls = rule.value.syntax.calls
            typical = calls.brackets == text.startswith("[", at) and (calls.body != "json" or self._tools is not None)
            if typical or format is self._hint:
                draft = _trial(format, text[at:], self._tools, in_reasoning=False)
                if draft.whole_calls or not _codes(draft).isdisjoint(("cut-off-call", "broken-call", "too-deep")):
                    why = f"the reply at offset {at} has the shape of a call, and no marker"
                    return Detection(format, why, [self._index.entries[other.name] for other in _unmarked_formats()])
        return None

    def _paired(self, format: Format, marker: str, users: list[Entry]) -> Format:
        """The calls may be of one format and the reasoning of another."""
        known = self._index
        if marker in known.entries[format.name.partition("+")[0]].markers or not (
            marker in known.think_openers or marker in known.think_closers
        ):
            return format
        takes_think_tags = not format.spec.reasoning and marker in ("<think>", "</think>")
        return format if takes_think_tags else with_reasoning(format, users[0].format)


@cache
def _unmarked_formats() -> tuple[Format, ...]:
    """One format for each shape that a call without its markers can have."""
    shapes: dict[tuple[object, ...], Format] = {}
    for format in all_formats():
        for calls in format.spec.calls[:1] if not format.spec.messages.open else ():
            if calls.body in ("object", "python") or (calls.body in ("json", "gemma") and calls.open[0].text[0] != "<"):
                shapes.setdefault((calls.body, calls.brackets, calls.name_keys), format)
    return tuple(shapes.values())


@lru_cache(maxsize=256)
def _hinted(name: str) -> Format | None:
    try:
        return get_format(name)
    except UnknownFormatError:
        return None


def _skip_space(text: str, at: int) -> int:
    return (_SPACE.match(text, at) or NotImplemented).end()


def _first_rule(choice: Choice, text: str, at: int) -> Rule | None:
    found = choice.complete.match(text, _skip_space(text, at))
    return choice.rules[found.lastindex or 0] if found else None


def _unquoted(choice: Choice, text: str) -> re.Match[str] | None:
    """The first match that is not a mention in quotes."""
    for found in choice.complete.finditer(text):
        before = text[found.start() - 1 : found.start()]
        if before not in _QUOTES or not text.startswith(before, found.end()):
            return found
    return None


def _trial(format: Format, text: str, tools: Tools | None, in_reasoning: bool) -> Draft:
    scanner = Scanner(format.endings)
    scanner.close(text, None)
    draft = Draft(scanner, tools)
    next(format.reader(draft, None, in_reasoning), None)
    return draft


def _codes(draft: Draft) -> set[str]:
    return {event.code for event in draft.events if isinstance(event, Diagnostic)}

"""Finds the format of a text, and whether it starts inside reasoning."""

import re
from collections.abc import Callable, Sequence
from enum import IntEnum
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
_QUOTES = ("`", '"', "'")


class _Fit(IntEnum):
    NONE = 0
    DAMAGED = 1
    CUT_SHORT = 2
    TOLERATED = 3
    STANDARD = 4


class Detection:
    """What `detect` found. `runners_up` are the other formats that use the marker which decided."""

    __slots__ = ("evidence", "format", "hint_overruled", "in_reasoning", "runners_up")

    def __init__(self, format: Format, evidence: str, candidates: Sequence[Format] = ()) -> None:
        self.format = format
        self.in_reasoning = False
        self.evidence = [evidence]
        self.runners_up = [other for other in candidates if other is not format]
        self.hint_overruled = False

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
    grammar = format.grammar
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
    if grammar.heads.complete.search(text, 0, closer.start()):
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
                found = Detection(ranked[0], f"`{marker}` sets off the reasoning or the answer", ranked)
            else:
                return Detection(self._hint or all_formats()[0], "the text has no markers")
        found.hint_overruled = self._hint is not None and self._hint not in (found.format, *found.runners_up)
        return found

    def _ranked(self, entries: list[Entry]) -> list[Format]:
        """By the number of their markers that were seen, then by the hint, then by priority."""
        seen, text, hint = self._seen, self._text, self._hint
        ranks = [
            (
                -len(seen & entry.markers) - (entry.signs != () and any(sign in text for sign in entry.signs)),
                entry.format is not hint,
                at,
            )
            for at, entry in enumerate(entries)
        ]
        ranks.sort()
        return [entries[rank[2]].format for rank in ranks]

    def _best(self, entries: list[Entry], fit: Callable[[Format, int], int], at: int, why: str) -> Detection | None:
        candidates = self._ranked(entries)
        best, best_fit = None, 0
        for format in candidates:
            if (found := fit(format, at)) > best_fit:
                best, best_fit = format, found
                if found is _Fit.STANDARD:
                    break
        return Detection(best, why, candidates) if best else None

    def _by_headers(self) -> Detection | None:
        table = self._index.header_markers
        if table.keys().isdisjoint(self._seen):
            return None
        entries = dict.fromkeys(entry for token, users in table.items() if token in self._seen for entry in users)
        by_priority = sorted(entries, key=lambda entry: -entry.format.spec.priority)
        return self._best(by_priority, self._header_fit, 0, "the text is made of messages with headers")

    def _header_fit(self, format: Format, at: int) -> int:
        grammar, text = format.grammar, self._text
        if opener := grammar.message_open.complete.match(text):
            at = opener.end()
        rule = _first_rule(grammar.reply_start, text, at)
        if rule is None:
            opened = self._prompt is not None and format.opens_reasoning(self._prompt)
            return _Fit.DAMAGED if opened or _unquoted(grammar.lone_closers, text) else _Fit.NONE
        if rule.kind == "header":
            return _Fit.DAMAGED if not self._index.header_markers.keys().isdisjoint(self._tokens) else _Fit.NONE
        if rule.kind == "call" and rule.value.doubtful and format.spec.messages.close:
            return _Fit.NONE
        return _Fit.TOLERATED if rule.tolerated else _Fit.STANDARD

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
            return _Fit.CUT_SHORT if near_end and grammar.proven_sound_heads.growing.match(text, at) else _Fit.NONE
        rule = grammar.proven_heads.rules[found.lastindex or 0]
        if rule.value.bare or "stray" in rule.groups:
            return _Fit.DAMAGED
        in_brackets = "bracket" in rule.groups and found[rule.groups["bracket"]] == "["
        odd = rule.tolerated or rule.kind == "empty" or in_brackets != rule.value.syntax.calls.brackets
        return _Fit.TOLERATED if odd else _Fit.STANDARD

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
                    return Detection(format, why, _unmarked_formats())
        return None

    def _paired(self, format: Format, marker: str, users: list[Entry]) -> Format:
        """The calls may be of one format and the reasoning of another."""
        known = self._index
        if marker not in known.think_openers and marker not in known.think_closers:
            return format
        if users[0].format.spec.reasoning[0].close[0].text.strip() == "</think>" and not format.spec.reasoning:
            return format
        return format if any(entry.format is format for entry in users) else with_reasoning(format, users[0].format)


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

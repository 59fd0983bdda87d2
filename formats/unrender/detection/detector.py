"""Finds the format of a text by its markers, or else by its shape."""

import re
import sys
from collections.abc import Callable, Sequence
from typing import Final

from unrender.catalog.registry import all_formats, with_reasoning
from unrender.detection.marker_index import Entry, index
from unrender.diagnostics import Diagnostic
from unrender.engine.emitter import Emitter
from unrender.engine.grammar.layouts import is_marker
from unrender.engine.readers.start_state import call_places, rewrite_spans, unquoted, without_backticks_in_calls
from unrender.engine.readers.turn import trial_parse
from unrender.format import Format
from unrender.text.quotations import Quotations
from unrender.tools import Tools

_PROMPT_TAIL: Final = 200
_USUAL_NEWLINES: Final = 2  # Around think tags. In a tie, a format that removes this many gives the cleanest text.
_MAX_HEAD_CHARS: Final = 1000
_SPACE_AFTER_TAG: Final = re.compile(r"\s*<[^>]*+> ")
_MAY_BE_UNMARKED: Final = re.compile(
    r"\s*+(?:\[\s*+[\w$@][\w.:/ &\[\]-]{0,255}+\(|\[?\s*+\{|[\w.:-]++(?: [\w&-]++){0,3}+\s{0,2}+[{<])"
)
_MAY_BE_STRIPPED: Final = re.compile(r"\s*+(?:analysis|assistant|commentary|final|to=)")
_SPACE_AFTER_MARKER: Final = re.compile(r"\|> ")
_Fit = Callable[[Format, int, bool], int]  # How well a format fits at an offset. The bool asks for all grades.
_NO_FIT, _CUT_SHORT, _DAMAGED, _TOLERATED, _STANDARD = range(5)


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


def find_format(text: str, tools: Tools | None, prompt: str | None, hint: Format | None) -> Detection:
    detector = _Detector(text, tools, prompt, hint)
    found = detector.detect()
    if found is None and detector.has_hidden_quotations:  # The parse must report that a call was only quoted.
        found = _Detector(text, tools, prompt, hint).quoted_call()
    if found is None:
        return Detection(hint or all_formats()[0], "no marker opens a call, reasoning or an answer")
    found.hint_overruled = hint is not None and hint != found.format and hint not in found.runners_up
    return found


class _Detector:
    """Detects on a copy of the text, in which markers that are quoted or inside values are overwritten."""

    def __init__(self, text: str, tools: Tools | None, prompt: str | None, hint: Format | None) -> None:
        text, self._ending = all_formats()[0].endings.split(text)
        self._tools = tools
        self._prompt = prompt
        self._hint = hint
        self._index = index()
        self._in_prompt = self._index.scan(prompt[-_PROMPT_TAIL:]) if prompt else []
        self.has_hidden_quotations = False
        self._look_at(text)

    def _look_at(self, text: str) -> None:
        self._text = text
        self._tokens = self._index.scan(text)
        # A sign is one spelling of a marker. It counts only at the marker's first use, which is not in a value.
        self._signs = {
            sign for sign in set(self._index.signs.findall(text)) if text.find(sign) == text.find(sign.strip())
        }
        self._seen = {*self._tokens, *self._in_prompt}

    def detect(self) -> Detection | None:
        found = self._by_headers(at_least=_TOLERATED)
        if found and found.format is not (usual := self._index.with_headers[0].format):
            self._hide_in_calls(usual, 0)  # Similar formats differ only by markers that a value may hold.
            found = self._by_headers(at_least=_TOLERATED) or found
        if found := found or self._by_stripped_headers():
            return found
        if self._tokens and not self._is_simple():
            self._hide_values_and_quotations()
        if found := self._by_headers(at_least=_DAMAGED):
            return found
        marker, users = self._reply_marker()
        if found := self._by_calls(users):
            found.format = self._paired(found.format, marker, users)
        elif users:
            ranked = self._ranked(sorted(users, key=lambda entry: entry.format.spec.newlines < _USUAL_NEWLINES))
            found = Detection(ranked[0].format, f"`{marker}` marks the reasoning or the answer", ranked)
        return found

    def quoted_call(self) -> Detection | None:
        found = self._by_call_opener(0)
        is_quoted = found and "quoted-call" in _codes(trial_parse(found.format.grammar, self._text, self._tools))
        return found if is_quoted else None

    def _is_simple(self) -> bool:
        """Whether there is no code, and the markers are those of one format's calls, after any opening reasoning."""
        known, tokens, text = self._index, self._tokens, self._text
        if len(tokens) > 1 and tokens[0] in known.think_openers and text.startswith(tokens[0]):
            tokens = tokens[2:] if tokens[1] in known.think_closers else tokens
        if "`" in text:
            return False
        return not tokens or any(
            entry.call_markers.issuperset(tokens) for entry in known.call_openers.get(tokens[0], [])
        )

    def _hide_values_and_quotations(self) -> None:
        """Hide the markers in values and in quotations. The first call comes first, since it may hold any marker."""
        has_closer = not self._seen.isdisjoint(self._index.think_closers)
        if not (has_closer and self._opens_with_reasoning()):
            self._hide_values(0)
        self._hide_quotations()
        reply = self._end_of_reasoning() if has_closer else 0
        if reply or self.has_hidden_quotations:
            self._hide_values(reply)

    def _opens_with_reasoning(self) -> bool:
        users = self._index.think_openers.get(self._tokens[0])
        rule = users[0].format.grammar.openers.first(self._text) if users else None
        return bool(self._opener_in_prompt()) or (rule is not None and rule.kind == "think")

    def _opener_in_prompt(self) -> str:
        """Return the marker with which the prompt leaves reasoning open, or ""."""
        for token in reversed(self._in_prompt):
            if (users := self._index.think_openers.get(token)) and users[0].format.opens_reasoning(self._prompt or ""):
                return token
        return ""

    def _end_of_reasoning(self) -> int:
        for token, at in self._index.places(self._text, self._tokens):
            users = self._index.think_closers.get(token)
            if users and (closer := users[0].format.grammar.lone_closers.complete.match(self._text, at)):
                return closer.end()
        return 0

    def _hide_values(self, start: int) -> None:
        """Hide the foreign markers inside the calls of the format that has the first call from `start` on."""
        known = self._index
        tokens = known.scan(self._text[start:]) if start else self._tokens
        if not tokens:
            return
        if headed := known.roles.get(tokens[0]):
            self._hide_in_calls(headed[0].format, start)
        found = self._by_shape(start) or self._by_words(start)
        if found is None:
            first = next((place for place, token in enumerate(tokens) if token in known.call_openers), len(tokens))
            later = set(tokens[first:])
            if not later or any(later <= entry.call_markers for entry in known.call_openers[tokens[first]]):
                return
            found = self._by_call_opener(start)
        if found:
            self._hide_in_calls(found.format, start)

    def _hide_in_calls(self, format: Format, start: int) -> None:
        known, text = self._index, self._text
        entry = known.entries[format.name]
        own = entry.call_markers | entry.header_markers
        calls = call_places(trial_parse(format.grammar, text[start:], self._tools), ("cut-off-call",))
        spans = [(start + begin + 1, start + end) for begin, end in calls]
        self._look_at(rewrite_spans(text, spans, lambda call: known.hide(call, own)))

    def _hide_quotations(self) -> None:
        text = self._text
        if "`" not in text or not self._quoted_places(text):
            return
        if spans := [(at, at + 1) for at in self._quoted_places(self._without_backticks_in_calls())]:
            self.has_hidden_quotations = True
            self._look_at(rewrite_spans(text, spans, lambda _: "_"))

    def _quoted_places(self, text: str) -> list[int]:
        """List the offsets of the markers that the code in `text` quotes."""
        known, quotations, places = self._index, Quotations(text), []
        opener = self._opener_in_prompt()  # The opener of the open reasoning, if any.
        for token, at in known.places(self._text, self._tokens):
            users = known.think_closers.get(token) or known.message_closers.get(token)
            if users and (closer := users[0].format.grammar.any_block.closer.complete.match(text, at)):
                is_quoted = quotations.holds_closer(at, closer.end(), any(opener in each.markers for each in users))
                opener = opener if is_quoted else ""
            else:
                is_quoted = quotations.holds(at, at + len(token), in_last_fence=token in known.think_tags)
                opener = token if token in known.think_openers and not (is_quoted or opener) else opener
            if is_quoted:
                places.append(at)
        return places

    def _without_backticks_in_calls(self) -> str:
        """Overwrite the backticks inside calls, for each format that has a call in the text."""
        known, text = self._index, self._text
        starts: dict[Format, int] = {}
        for token, at in known.places(text, self._tokens):
            if users := known.roles.get(token):
                starts.setdefault(users[0].format, at)
            elif (users := known.call_openers.get(token)) and (found := self._best(users, self._head_fit, at, "")):
                starts.setdefault(found.format, at)
        return without_backticks_in_calls(text, [(format.grammar, start) for format, start in starts.items()])

    def _ranked(self, entries: list[Entry]) -> list[Entry]:
        """Sort the formats by how many of their markers were seen, then by the hint, then by priority."""
        seen, signs, hint = self._seen, self._signs, self._hint

        def rank(entry: Entry) -> tuple[int, bool]:
            return -len(seen & entry.markers) - len(signs & entry.signs), entry.format is not hint

        return sorted(entries, key=rank)

    def _best(self, entries: list[Entry], fit: _Fit, at: int, why: str) -> Detection | None:
        if self._hint is None and not self._signs:
            for entry in entries:  # A format that has all the markers seen would rank first.
                if self._seen <= entry.markers and fit(entry.format, at, False) == _STANDARD:
                    return Detection(entry.format, why, entries)
        ranked = self._ranked(entries)
        best = next((entry for entry in ranked if fit(entry.format, at, False) == _STANDARD), None)
        if best is None:
            fits = [fit(entry.format, at, True) for entry in ranked]
            best = ranked[fits.index(max(fits))] if any(fits) else None
        return Detection(best.format, why, ranked) if best else None

    def _by_stripped_headers(self) -> Detection | None:
        format, text = self._index.strippable.format, self._text
        if not _MAY_BE_STRIPPED.match(text) or (words := format.grammar.stripped) is None:
            return None
        if words.first.first(text) and (words.sure_start.first(text) or words.later.complete.search(text)):
            return Detection(format, "the text is made of messages whose headers lack their special tokens")
        return None

    def _by_words(self, start: int) -> Detection | None:
        """Detect a call after a word such as `Action:`. That looks like prose, so more evidence is needed."""
        text, tools = self._text[start:].lstrip(), self._tools
        words = [word for word in self._index.by_words if word in text]
        for word in sorted(words, key=text.index) if words else words:
            entry = self._index.by_words[word]
            grammar = entry.format.grammar
            opens = text.startswith(word) or grammar.any_block.opener.first(text)
            if not (opens or f"\n{word}" in text):
                continue
            emitter = trial_parse(grammar, text, tools)
            begin, end = emitter.call_spans[0] if emitter.call_spans else (text.index(word), 0)
            is_offered = tools is not None and emitter.name in tools
            if is_offered or (end and (opens or self._index.scan(text[begin + len(word) : end]))):
                at = len(self._text) - len(text) + begin
                if self._by_call_opener(start, stop=at + 1) is None:
                    return Detection(entry.format, f"`{word}` at offset {at} opens a call")
        return None

    def _by_headers(self, at_least: int) -> Detection | None:
        if self._seen.isdisjoint(self._index.header_markers):
            return None
        entries = [entry for entry in self._index.with_headers if not self._seen.isdisjoint(entry.header_markers)]

        def fit(format: Format, at: int, exhaustive: bool) -> int:
            found = self._header_fit(format, at, at_least <= _DAMAGED)
            return found if found >= at_least else _NO_FIT

        return self._best(entries, fit, 0, "the text is made of messages with headers")

    def _header_fit(self, format: Format, at: int, exhaustive: bool) -> int:
        grammar, text, prompt = format.grammar, self._text, self._prompt or ""
        has_closers = bool(format.spec.messages.close)
        opener = grammar.message_open.complete.match(text)
        # With a space after it, `>>>` is Python's prompt.
        if opener and (has_closers or not text[opener.end() : opener.end() + 1].isspace()):
            at = opener.end()
        rule = grammar.reply_start.first(text, at)
        if rule is None or rule.kind == "stripped":
            return _DAMAGED if exhaustive and self._has_later_header(format) else _NO_FIT
        if rule.kind == "no-call":
            is_shared = any(token in self._index.call_openers for token in self._tokens[:1])
            return _NO_FIT if is_shared or _SPACE_AFTER_MARKER.search(text, 0, _MAX_HEAD_CHARS) else _DAMAGED
        if rule.kind == "header":
            mentioned = format.spec.header.body not in text and _SPACE_AFTER_TAG.match(text, at)
            return _NO_FIT if mentioned or self._index.header_markers.isdisjoint(self._tokens) else _DAMAGED
        if rule.kind == "message":
            return _NO_FIT
        if rule.kind == "call" and rule.value.doubtful:
            is_expected = at or self._tools is not None or prompt.endswith(grammar.role_marker)
            emitter = trial_parse(grammar, text, self._tools) if is_expected and not has_closers else None
            return _STANDARD if emitter and (emitter.complete_calls or emitter.cut_off) else _NO_FIT
        return _TOLERATED if rule.tolerated else _STANDARD

    def _has_later_header(self, format: Format) -> bool:
        grammar, text = format.grammar, self._text
        if format.opens_reasoning(self._prompt or "") or unquoted(grammar, grammar.lone_closers, text):
            return True
        if not grammar.role_marker.startswith("<") or not unquoted(grammar, grammar.later_headers, text):
            return False
        emitter = trial_parse(grammar, text, self._tools)
        return bool(emitter.complete_calls or emitter.cut_off)

    def _by_calls(self, reasoning_users: list[Entry]) -> Detection | None:
        """Detect by calls. The text after the reasoning comes first, since calls in closed reasoning do not count."""
        closer = reasoning_users[0].format.grammar.lone_closers.complete.search(self._text) if reasoning_users else None
        reply = closer.end() if closer else 0
        found = self._by_shape(0) or (reply and self._by_shape(reply)) or self._by_words(reply)
        found = found or self._by_call_opener(reply)
        return found or (reply and self._by_call_opener(0)) or self._by_broken_call()

    def _by_broken_call(self) -> Detection | None:
        """Detect an opener and its closer with no valid call between them, so that the parse can report it."""
        openers = self._index.call_openers
        for token in dict.fromkeys(self._tokens):
            if token in openers and token.endswith(">"):
                candidates = self._ranked(openers[token])
                if "broken-call" in _codes(trial_parse(candidates[0].format.grammar, self._text)):
                    return Detection(candidates[0].format, f"`{token}` opens a call that cannot be read", candidates)
        return None

    def _by_call_opener(self, start: int, stop: int = sys.maxsize) -> Detection | None:
        openers, at = self._index.call_openers, -1
        for token in self._tokens:
            if token in openers:
                at = self._text.find(token, at + 1)
                why = f"`{token}` at offset {at} opens a call"
                if start <= at < stop and (found := self._best(openers[token], self._head_fit, at, why)):
                    return found
        return None

    def _head_fit(self, format: Format, at: int, exhaustive: bool) -> int:
        grammar, text = format.grammar, self._text
        if grammar.proven_heads.first(text, at):
            return _STANDARD
        if not exhaustive:
            return _NO_FIT
        if rule := grammar.proven_odd_heads.first(text, at):
            return _DAMAGED if rule.value.bare or "stray" in rule.groups else _TOLERATED
        head = grammar.valid_heads.first(text, at)
        if head and head.value.in_section and not head.value.doubtful:
            return _DAMAGED
        near_end = len(text) - at < _MAX_HEAD_CHARS and not text[at].isalpha()
        cut_short = near_end and (head or grammar.valid_heads.growing.match(text, at))
        return _CUT_SHORT if cut_short and (not head or grammar.proven_heads.growing.match(text, at)) else _NO_FIT

    def _reply_marker(self) -> tuple[str, list[Entry]]:
        """Find the marker that starts or ends the reasoning or the answer, and the formats that use it."""
        known = self._index
        if self._in_prompt and (opener := self._opener_in_prompt()):
            return opener, known.think_openers[opener]
        for token in dict.fromkeys(self._tokens):
            users = known.think_openers.get(token) or known.think_closers.get(token) or known.answer_markers.get(token)
            if users and self._is_used(token, users[0].format):
                return token, users
        for token in self._in_prompt[-1:]:
            if users := known.think_closers.get(token):
                return token, users
        return "", []

    def _is_used(self, token: str, format: Format) -> bool:
        """Whether the text uses a marker as markup, and does not only mention it."""
        text, grammar, known = self._text, format.grammar, self._index
        opens = token in known.think_openers
        if text.startswith(token) or text[:_MAX_HEAD_CHARS].lstrip().startswith(token):
            return token in known.answer_markers or (
                (opens or is_marker(token)) and bool(grammar.reply_start.first(text))
            )
        if opens:
            reopened = grammar.any_block.pair.interleaved and unquoted(grammar, grammar.any_block.opener, text)
            return bool(reopened and unquoted(grammar, grammar.lone_closers, text))
        if token in known.think_closers and is_marker(token) and self._prompt is None and format.guess_start(text):
            return True
        end = text.rstrip()[-64:]
        return token in known.answer_markers and end.endswith(">") and token in end

    def _by_shape(self, at: int) -> Detection | None:
        """Detect calls whose markers were stripped, or whose format has none."""
        if not _MAY_BE_UNMARKED.match(self._text, at):
            return None
        text, tools = self._text[at:].lstrip(), self._tools
        self._seen.update(self._index.scan(self._ending))
        hinted = [self._index.entries[self._hint.name.partition("+")[0]]] if self._hint else []
        candidates = self._ranked(list(dict.fromkeys([*hinted, *self._index.unmarked])))
        fallback = None
        for entry in candidates:
            grammar = entry.format.grammar
            rule = grammar.unmarked_starts.first(text)
            is_expected = tools is not None or entry in hinted
            if entry.format.spec.messages.open:  # Only the end token tells this format from a call without markers.
                is_expected = entry in hinted or self._ending.startswith(entry.format.spec.end)
            # `name{…}` looks too much like prose, unless tools or the hint lead us to expect it.
            if rule is None or (rule.value.syntax.body == "json" and not is_expected):
                continue
            emitter = trial_parse(grammar, text, tools)
            codes = _codes(emitter)
            # JSON or brackets that are no call are an answer, unless they name a tool that was offered.
            is_broken = tools is not None and not codes.isdisjoint(("broken-call", "too-deep"))
            if emitter.complete_calls or emitter.cut_off or is_broken:
                found = Detection(entry.format, f"the reply at offset {at} has the shape of a call", candidates)
                if entry in hinted or (emitter.complete_calls and "nonstandard-form" not in codes):
                    return found
                fallback = fallback or found
        return fallback

    def _paired(self, format: Format, marker: str, users: list[Entry]) -> Format:
        """Pair the format of the calls with the format of the reasoning, if the two differ."""
        known = self._index
        is_foreign = marker not in known.entries[format.name].markers
        if not is_foreign or not (marker in known.think_openers or marker in known.think_closers):
            return format
        takes_think_tags = not format.spec.reasoning and marker in ("<think>", "</think>")
        return format if takes_think_tags or format.spec.messages.open else with_reasoning(format, users[0].format)


def _codes(emitter: Emitter) -> set[str]:
    return {event.code for event in emitter.events if isinstance(event, Diagnostic)}

"""Openers and closers of calls that stand in text, with no call between them."""

import re
from typing import Final

from unrender.engine.emitter import Emitter
from unrender.engine.grammar.layouts import is_marker
from unrender.engine.grammar.turn import Grammar
from unrender.engine.readers.calls import is_cut_head
from unrender.engine.scan.patterns import MORE, NOTHING, Choice, Rule
from unrender.engine.scan.scanner import Reader

_CONTROL_TOKEN: Final = re.compile(r"\s*+<\|\w++\|>")
_AFTER_A_MENTION: Final = frozenset(" `'\".…,:;)")


class LoneMarkers:
    """Keeps lone markers as text. An opener that is not a mention, with a closer after it, is a broken call."""

    def __init__(self, grammar: Grammar, emitter: Emitter) -> None:
        self._grammar = grammar
        self._emitter = emitter
        self._noted = False
        self._suspect: int | None = None

    def pass_opener(self, rule: Rule, in_reasoning: bool) -> None:
        """Emit an opener that no head follows as text, or report a cut-off call if the input ends too soon."""
        emitter, scanner, opener = self._emitter, self._emitter.scanner, rule.pattern[0].literal
        start, after = scanner.offset, scanner.pos + len(opener)
        if not in_reasoning and scanner.ran_out(self._grammar.valid_heads):
            full_opener = self._grammar.section_openers.complete.match(scanner.text, scanner.pos)
            if is_cut_head(scanner, full_opener.end() if full_opener else after):
                emitter.report_cut_off(start)
                return
        scanner.pos = after
        emitter.text(opener)
        if not in_reasoning and is_marker(opener) and opener.endswith((">", "]")):
            self.note_opener(start)

    def note_opener(self, start: int) -> None:
        scanner = self._emitter.scanner
        if not self._noted:
            self._emitter.report(
                "lone-opener", "no tool call follows this opening marker, so the marker is kept as text", start
            )
            self._noted = True
        # The scanner has the next character in view, since it had to rule out a call.
        if self._suspect is None and scanner.text[scanner.pos : scanner.pos + 1] not in _AFTER_A_MENTION:
            self._suspect = start

    def is_in_a_sentence(self, head: Rule) -> Reader[bool]:
        """Whether the head that has matched, which lacks its wrapper, is an empty call with words on both sides."""
        emitter, scanner = self._emitter, self._emitter.scanner
        if emitter.after_marker or emitter.prose.ends_a_line or "\n" in scanner.found[0]:
            return False
        ahead = scanner.found.end(head.last_group) - scanner.pos
        while (rule := scanner.match(head.value.syntax.closer_before_words, ahead)) is MORE:
            yield
        scanner.match(self._grammar.odd_heads)  # Match again, since waiting may have moved the text.
        return rule is not NOTHING

    def pass_last_text(self, markers: Choice) -> None:
        """Emit the text that the last search skipped, which ends the input."""
        emitter, scanner = self._emitter, self._emitter.scanner
        text = scanner.run
        if scanner.finish == "length" and (cut := markers.growing.search(text)) and _CONTROL_TOKEN.match(cut[0]):
            text, scanner.pos = text[: cut.start()], scanner.pos - len(cut[0])
        if text:
            emitter.text(text)
        if scanner.pos < len(scanner.text):
            self.pass_cut_marker(markers)

    def pass_cut_marker(self, markers: Choice) -> None:
        """Drop a partial marker of several control tokens, inside which the token limit fell."""
        scanner = self._emitter.scanner
        if _CONTROL_TOKEN.match(scanner.text, scanner.pos) and scanner.ran_out(markers):
            start = scanner.offset
            self._emitter.report("nonstandard-form", "the text ends inside a marker", start, scanner.take_rest())

    def pass_closer(self, rule: Rule, after_calls: bool) -> None:
        emitter, scanner = self._emitter, self._emitter.scanner
        start = scanner.offset
        scanner.accept(rule)
        if after_calls and emitter.after_marker:
            emitter.report("nonstandard-form", "there is an extra closing marker after the calls", start)
            return
        emitter.text(scanner.found[0])
        if self._suspect is not None:
            emitter.report(
                "broken-call",
                "there is no tool call between the tool call markers, so the markers stay in the content",
                self._suspect,
            )
            self._suspect = None

"""Reads one turn: tells reasoning from content, and hands each run of calls to its reader."""

import re
from functools import cached_property

from unrender.engine.draft import Draft, Suspension
from unrender.engine.grammar import Block, Grammar
from unrender.engine.header import read_header
from unrender.engine.patterns import MORE, NOTHING, Choice, Rule
from unrender.engine.prose import LoneMarkers
from unrender.engine.scanner import Reader
from unrender.engine.section import read_section
from unrender.engine.syntax import Head
from unrender.engine.unmarked import read_unmarked
from unrender.events import Content, Reasoning

_SPACE = re.compile(r"\s+")
_PLAIN_MARKERS = frozenset(("think", "think-close", "answer", "markup", "message"))
_BOUNDARIES = frozenset(("close", "next-message", "interrupt"))


class Turn:
    def __init__(self, grammar: Grammar, draft: Draft, block: Block | None) -> None:
        self._grammar = grammar
        self._draft = draft
        self._scanner = draft.scanner
        self._field = grammar.content
        self._opening: Choice | None = grammar.reply_start  # What counts only here, before any text.
        self._block: Block | None = None  # The reasoning that is open.
        self._block_start = 0
        self._tentative: Suspension | None = None  # From a call in reasoning until the block or the text ends.
        self._role_end = 0  # Role markers count only at the very start.
        self._called = False
        self._has_rewound = False
        if block:
            self._begin_reasoning(block, block.start)

    def read(self) -> Reader[None]:
        draft, scanner = self._draft, self._scanner
        while not (scanner.done and scanner.pos == len(scanner.text)) or (self._block and self._end_in_reasoning()):
            if opening := self._opening:
                while (rule := scanner.match(opening)) is MORE:
                    yield
                if rule is NOTHING or rule.kind not in _PLAIN_MARKERS:
                    rule = self._leave_opening(rule)
            if not opening or rule is NOTHING:
                field = self._field
                while (rule := scanner.search(field.markers)) is MORE:
                    if scanner.run:
                        draft.text(scanner.run)
                    draft.pass_text(field.passage)
                    yield
                if scanner.run:
                    draft.text(scanner.run)

            kind = rule.kind
            if kind in _PLAIN_MARKERS:
                self._take_marker(rule)
            elif kind == "call":
                yield from self._read_calls(rule, scanner.base + scanner.pos)
            elif kind == "trigger":
                yield from self._read_odd_head(rule)
            elif kind in _BOUNDARIES:
                yield from self._read_boundary(rule)
            elif kind == "header":
                yield from self._read_header()
            elif rule is not NOTHING:
                _PASSED[kind](self, rule)

    def _leave_opening(self, rule: Rule) -> Rule:
        """What to go on with, when no marker stands where the text opens."""
        scanner = self._scanner
        if rule.kind == "start" and scanner.offset == self._role_end:
            return rule
        if rule is NOTHING or rule.kind == "start":
            if self._grammar.in_messages and self._opening is self._grammar.reply_start:
                self._end_in_header()
            self._opening = None
            return NOTHING
        if space := scanner.take(_SPACE):
            self._draft.text(space)
        return rule

    def _take_marker(self, rule: Rule) -> None:
        draft, scanner, kind = self._draft, self._scanner, rule.kind
        if self._tentative and kind == "think-close":
            self._end_tentative(as_calls=False)
        before, scanner.pos = scanner.pos, scanner.found.end()
        draft.marker()
        if rule.tolerated:
            draft.report("nonstandard-form", "the marker is not as the template writes it", scanner.base + before)
        if kind == "think":
            self._begin_reasoning(rule.value, None)
        elif kind == "think-close":
            self._begin_content(None if draft.answered else self._grammar.reply_start)
        elif kind == "answer":
            self._begin_content(self._grammar.body_start)

    def _pass_role(self, rule: Rule) -> None:
        self._take_marker(rule)
        self._role_end = self._scanner.offset

    def _pass_next_turn(self, rule: Rule) -> None:
        start = self._scanner.offset
        self._take_marker(rule)
        role = self._scanner.found[0]
        self._draft.report("next-turn", "the text goes on into another turn, which is read as content", start, role)

    def _pass_repeated_opener(self, rule: Rule) -> None:
        if self._draft.after_marker:
            self._take_marker(rule)
        else:
            self._scanner.accept(rule)
            self._draft.text(self._scanner.found[0])

    def _begin_reasoning(self, block: Block, opening: Choice | None) -> None:
        self._block, self._block_start = block, self._scanner.base + self._scanner.pos
        self._field, self._opening = block.inside, opening
        self._draft.field = Reasoning

    def _begin_content(self, opening: Choice | None) -> None:
        self._block = None
        self._field, self._opening = self._grammar.content, opening
        self._draft.field = Content

    # Calls

    def _read_calls(self, rule: Rule, start: int, name: str | None = None) -> Reader[None]:
        draft, scanner, block = self._draft, self._scanner, self._block
        head: Head = rule.value
        first_in_block = block and self._begin_tentative(block)
        scanner.keeping += 1
        were_calls = yield from read_unmarked(draft, rule) if head.doubtful else read_section(draft, rule, start, name)
        scanner.keeping -= 1
        self._opening = None
        if were_calls:
            self._called = True
            if not (draft.answered or block or self._grammar.in_messages):
                self._opening = self._grammar.openers
        elif first_in_block:
            self._end_tentative(as_calls=False)
        elif not (block or head.doubtful):
            self._lone.note_opener(start)

    def _read_odd_head(self, opener: Rule) -> Reader[None]:
        while (rule := self._scanner.match(self._grammar.odd_heads)) is MORE:
            yield
        if rule is NOTHING or (rule.value.bare and not self._is_offered(rule)):
            self._lone.pass_opener(opener, in_reasoning=self._block is not None)
        elif rule.kind == "empty":
            self._pass_empty_section(rule)
        else:
            yield from self._read_calls(rule, self._scanner.offset)

    def _begin_tentative(self, block: Block) -> bool:
        """A call in reasoning is a call only if the block never closes."""
        draft = self._draft
        if block.pair.holds_calls or self._tentative:
            return False
        self._tentative = draft.suspend()
        self._scanner.keeping += 1
        self._field, draft.field = block.after_call, Content
        draft.marker()
        return True

    def _end_tentative(self, as_calls: bool) -> None:
        if self._tentative is None or self._block is None:
            return
        if as_calls:
            self._draft.confirm()
        else:
            self._draft.retract(self._tentative)
        self._tentative, self._field = None, self._block.inside
        self._scanner.keeping -= 1

    def _is_offered(self, head: Rule) -> bool:
        tools, name = self._draft.tools, self._scanner.captured(head, "name")
        return tools is None or name is None or name in tools

    def _pass_empty_section(self, rule: Rule) -> None:
        draft, start = self._draft, self._scanner.offset
        self._scanner.accept(rule)
        if self._block:
            draft.text(self._scanner.since(start))
        else:
            draft.marker()
            draft.report("nonstandard-form", "the section holds no call", start)

    def _pass_stray_closer(self, rule: Rule) -> None:
        self._lone.pass_closer(rule, self._called)

    @cached_property
    def _lone(self) -> LoneMarkers:
        return LoneMarkers(self._grammar, self._draft)

    # Messages

    def _read_boundary(self, rule: Rule) -> Reader[None]:
        """The end of a message or an answer is markup only before something that can follow it."""
        draft, scanner, grammar = self._draft, self._scanner, self._grammar
        start, size = scanner.offset, scanner.found.end() - scanner.pos
        ahead = 0 if rule.kind == "interrupt" else size
        followers = grammar.after_close if rule.kind == "close" else grammar.next_message
        while (following := scanner.match(followers, ahead)) is MORE:
            yield
        if following is NOTHING:
            is_markup = rule.kind == "close" and (draft.after_marker or scanner.ran_out(followers, ahead))
        else:
            is_markup = following.kind != "call" or not following.value.doubtful or self._is_offered(following)
        if not is_markup:
            scanner.pos += size
            draft.text(scanner.since(start))
            return
        scanner.pos += ahead
        draft.marker()
        if rule.kind != "close" and grammar.spec.messages.close:
            draft.report("missing-closer", "the message before this one is not closed", start)
        elif following.kind == "marker" and following.tolerated:
            draft.report("nonstandard-form", "the next message does not name its role", start)
        if grammar.in_messages:
            self._begin_content(grammar.reply_start)

    def _read_header(self) -> Reader[None]:
        scanner, grammar = self._scanner, self._grammar
        start = scanner.offset
        scanner.keeping += 1
        kind, name = yield from read_header(self._draft, grammar)
        if scanner.offset > start:
            self._draft.marker()
        if kind == "think" and grammar.blocks:
            self._begin_reasoning(grammar.blocks[0], None)
        elif kind == "call" and grammar.syntaxes and not grammar.syntaxes[0].calls.section_open:
            yield from self._read_calls(Rule("call", value=Head(grammar.syntaxes[0])), start, name)
        elif kind:
            self._begin_content(grammar.body_start)
        scanner.keeping -= 1

    def _end_in_header(self) -> None:
        """If the text ends within the markers of a header, they are not content."""
        draft, scanner, grammar = self._draft, self._scanner, self._grammar
        if not scanner.ran_out(grammar.reply_start) or not any(c in scanner.text[scanner.pos :] for c in "<="):
            return
        scanner.take(_SPACE)
        start = scanner.offset
        if scanner.ran_out(grammar.sound_heads) and not scanner.ran_out(grammar.openers):
            draft.report_cut_off(start)
        else:
            draft.report("nonstandard-form", "the text ends inside a header", start, scanner.take_rest())

    def _end_in_reasoning(self) -> bool:
        """True if there is text to read again."""
        draft, scanner, tentative = self._draft, self._scanner, self._tentative
        if tentative and self._reread_after_sketch(tentative):
            return True
        if tentative and scanner.finish != "length":
            self._end_tentative(as_calls=True)
            draft.report(
                "call-in-reasoning", "the reasoning is never closed, so the call in it counts", tentative.start
            )
        else:
            self._end_tentative(as_calls=False)
            if not (self._grammar.in_messages and scanner.ending):
                draft.report("unclosed-reasoning", "the text ends inside reasoning", self._block_start)
        return False

    def _reread_after_sketch(self, tentative: Suspension) -> bool:
        """A call that was only sketched in reasoning may have swallowed the block's closer, and the answer with it.

        This is the one place that goes back, and it does so once, so the cost stays linear.
        """
        scanner = self._scanner
        if self._has_rewound or self._block is None or not self._draft.has_faults_since(tentative):
            return False
        closer = Choice(self._block.closers).complete.search(scanner.since(tentative.start))
        if closer is None:
            return False
        self._has_rewound = True
        scanner.rewind(tentative.start)
        scanner.pos = closer.start()
        self._end_tentative(as_calls=False)
        return True


# What to do for the other kinds of rule, none of which has to wait for more text.
_PASSED = {
    "start": Turn._pass_role,
    "next-turn": Turn._pass_next_turn,
    "repeated-opener": Turn._pass_repeated_opener,
    "empty": Turn._pass_empty_section,
    "stray-closer": Turn._pass_stray_closer,
}

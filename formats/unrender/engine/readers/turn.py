"""Reads one turn: tells reasoning from content, and hands each run of calls to its reader."""

import re
from typing import Final

from unrender.engine.emitter import Emitter, Suspension
from unrender.engine.grammar.calls import Head
from unrender.engine.grammar.turn import Block, Grammar
from unrender.engine.readers.calls import read_section, read_unmarked
from unrender.engine.readers.headers import is_stripped, read_header, read_stripped
from unrender.engine.readers.lone_markers import LoneMarkers
from unrender.engine.readers.quoted import CallsInCode, is_in_code, rest_of_quotation
from unrender.engine.scan.patterns import MORE, NOTHING, Choice, Rule
from unrender.engine.scan.scanner import Reader, Scanner
from unrender.events import Arguments, Content, Reasoning
from unrender.tools import Tools

_SPACE: Final = re.compile(r"\s+")
_PLAIN_MARKERS: Final = frozenset(("think", "think-close", "answer", "markup", "message"))
_OF_CALLS: Final = frozenset(("call", "trigger", "empty", "stray-closer"))
_STRIKE_CLOSER: Final = "</s>"
_BOUNDARIES: Final = frozenset(("close", "next-message", "interrupt"))


class TurnReader:
    def __init__(self, grammar: Grammar, emitter: Emitter, block: Block | None) -> None:
        self._grammar = grammar
        self._emitter = emitter
        self._scanner = emitter.scanner
        self._field = grammar.content
        self._opening: Choice | None = grammar.reply_start  # Rules that count only before any text.
        self._block: Block | None = None  # The reasoning that is open.
        self._block_start = 0
        self._tentative: Suspension | None = None  # Set from a call in reasoning until that reasoning ends.
        self._role_end = 0  # Role markers count only at the very start.
        self._calls_before_tentative = 0
        self._withdrawn: tuple[int, int] | None = None  # The first calls in reasoning that later closed.
        self._in_code: CallsInCode | None = None
        self._lone_markers: LoneMarkers | None = None
        self._called = False
        self._has_swallowed_closer = False  # A call that began in code has run past a closer of the reasoning.
        self._has_rewound = False
        if block:
            self._begin_reasoning(block, block.start)

    def read(self) -> Reader[None]:
        emitter, scanner = self._emitter, self._scanner
        while not (scanner.done and scanner.pos == len(scanner.text)) or self._end():
            if opening := self._opening:
                while (rule := scanner.match(opening)) is MORE:
                    yield
                if rule is NOTHING or rule.kind not in _PLAIN_MARKERS:
                    rule = self._leave_opening(rule)
            if not opening or rule is NOTHING:
                while (rule := scanner.search(self._field.markers)) is MORE:
                    if scanner.run:
                        emitter.text(scanner.run)
                    # Other markers count after a call in reasoning, so chunk borders must not end that state.
                    if self._in_code and not self._tentative and self._in_code.is_decided(None):
                        self._end_code()
                    emitter.pass_text(self._field.passthrough)
                    yield
                if rule is NOTHING:
                    self._lone.pass_last_text(self._field.markers)
                    continue
                if scanner.run:
                    emitter.text(scanner.run)
                if emitter.prose.may_hold_code and (self._in_code or self._may_be_in_code(rule)):
                    rule = yield from self._read_in_code(rule)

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
            elif kind == "stripped":
                yield from self._read_stripped()
            elif rule is not NOTHING:
                _HANDLERS[kind](self, rule)
        if self._withdrawn:
            is_empty = not (emitter.answered or emitter.complete_calls)
            message = "a tool call is inside the reasoning, so it is kept as reasoning text"
            emitter.report_on("call-in-closed-reasoning", message, *self._withdrawn, None if is_empty else "note")
        if scanner.ending.startswith(_STRIKE_CLOSER) and emitter.prose.is_struck and not emitter.after_marker:
            emitter.text(_STRIKE_CLOSER)

    def _end(self) -> bool:
        """Close what is open at the end of the text. Return True if there is text to read again."""
        if self._in_code or self._scanner.ending:
            self._emitter.prose.read("")
            self._end_code()
        return self._block is not None and self._end_in_reasoning()

    def _leave_opening(self, rule: Rule) -> Rule:
        """Return the rule to continue with, when the text does not open with a plain marker."""
        scanner = self._scanner
        if rule.kind == "start" and scanner.offset == self._role_end:
            return rule
        is_late = rule.kind == "stripped" and scanner.offset > 0
        if rule is NOTHING or rule.kind == "start" or is_late:
            if self._grammar.in_messages and self._opening is self._grammar.reply_start:
                self._end_in_header()
            elif scanner.finish == "length" and self._opening:
                self._lone.pass_cut_marker(self._opening)
            self._opening = None
            return NOTHING
        if rule.kind != "stripped" and (space := scanner.take(_SPACE)):
            self._emitter.text(space)
        return rule

    def _may_be_in_code(self, rule: Rule) -> bool:
        """Only a backtick straight before the end of reasoning can quote that end, so other code is not looked for."""
        ends_reasoning = self._block is not None and rule.kind in ("think-close", "close")
        return (not ends_reasoning or self._emitter.prose.ends_with("`")) and is_in_code(self._emitter)

    def _read_in_code(self, rule: Rule) -> Reader[Rule]:
        """Handle a marker that matched in a code span or a fence. Return the rule that is left to handle."""
        emitter, scanner, block, kind = self._emitter, self._scanner, self._block, rule.kind
        prose, calls = emitter.prose, self._in_code
        if calls and calls.is_decided("" if kind == "fence" and calls.has_fence else "<"):
            self._end_code()
            return NOTHING
        if not prose.opener:
            return rule
        if kind == "fence":  # This fence closes the open fence.
            scanner.accept(rule)
            emitter.text(scanner.text[scanner.found.start() : scanner.pos])
            return NOTHING
        # In reasoning, a marker that may end the reasoning is quoted only by a span that opens straight before it.
        may_be_quoted = (prose.has_just_opened_a_span or kind == "markup") if block else kind not in _OF_CALLS
        if may_be_quoted:
            yield from self._pass_if_quoted()
            return NOTHING
        if kind in _OF_CALLS and (block is None or block.pair.close):
            if calls is None and kind != "stray-closer":
                self._in_code = CallsInCode(emitter)
            prose.add("<")  # A placeholder for the call, which `prose` does not see.
        elif kind == "think-close":
            self._end_code()
        return rule

    def _pass_if_quoted(self) -> Reader[None]:
        """Pass the rest of the open code as text if it quotes the marker at the cursor. Otherwise forget the code."""
        text = yield from rest_of_quotation(self._emitter)
        if text and self._is_one_text(text):
            self._scanner.pos += len(text)
            self._emitter.text(text)
        else:
            self._emitter.prose.opener = ""
            self._end_code()

    def _is_one_text(self, quotation: str) -> bool:
        """Whether the backticks after `quotation` are neither past the end of the reasoning nor in a call's value."""
        if self._block:
            closer = self._block.closer.complete.search(quotation)
            return closer is None or closer[0] == quotation
        trial = trial_parse(self._grammar, quotation, finish="length")
        return not (trial.cut_off and any(isinstance(event, Arguments) for event in trial.events))

    def _end_code(self) -> None:
        calls, tentative, self._in_code = self._in_code, self._tentative, None
        if calls is None:
            return
        if (
            tentative
            and self._block
            and self._block.closer.complete.search(self._scanner.since(calls.suspension.start))
        ):
            self._has_swallowed_closer = True
        is_text = calls.end(may_be_text=not (tentative and self._has_swallowed_closer))
        if is_text and tentative and tentative.start >= calls.suspension.start:
            self._end_tentative(as_calls=True)  # No events are left to undo.

    def _pass_fence(self, rule: Rule) -> None:
        self._in_code = self._in_code or CallsInCode(self._emitter)
        self._scanner.accept(rule)
        self._in_code.take_fence(self._scanner.text[self._scanner.found.start() : self._scanner.pos])

    def _take_marker(self, rule: Rule) -> None:
        emitter, scanner, kind = self._emitter, self._scanner, rule.kind
        if self._tentative and kind == "think-close":
            if emitter.complete_calls > self._calls_before_tentative:
                self._withdrawn = self._withdrawn or (self._tentative.start, emitter.call_spans[-1][1])
            self._end_tentative(as_calls=False)
        before, scanner.pos = scanner.pos, scanner.found.end()
        emitter.marker()
        if rule.tolerated:
            emitter.report("nonstandard-form", "the marker differs from the chat template's", scanner.base + before)
        if kind == "think":
            self._begin_reasoning(rule.value, None)
        elif kind == "think-close":
            self._begin_content(None if emitter.answered else self._grammar.reply_start)
        elif kind == "answer":
            self._begin_content(self._grammar.body_start)

    def _pass_role(self, rule: Rule) -> None:
        self._take_marker(rule)
        self._role_end = self._scanner.offset

    def _pass_next_turn(self, rule: Rule) -> None:
        start = self._scanner.offset
        self._take_marker(rule)
        role = self._scanner.found[0]
        self._emitter.report(
            "next-turn",
            "the model continues with another turn after its own, and that turn is kept as content",
            start,
            role,
        )

    def _pass_early_answer(self, rule: Rule) -> None:
        start = self._scanner.offset
        self._take_marker(rule)
        self._begin_content(None)
        self._emitter.report("missing-closer", "the reasoning is not closed before the answer", start)

    def _pass_empty_header(self, rule: Rule) -> None:
        emitter, scanner = self._emitter, self._scanner
        start = scanner.offset
        self._opening = None
        if scanner.ran_out(self._grammar.valid_heads):
            emitter.report_cut_off(start)
            return
        scanner.accept(rule)
        emitter.text(scanner.since(start))
        emitter.report("broken-call", "the call is kept as text: no call follows its header", start)

    def _pass_repeated_opener(self, rule: Rule) -> None:
        if self._emitter.after_marker:
            self._take_marker(rule)
        else:
            self._scanner.accept(rule)
            self._emitter.text(self._scanner.found[0])

    def _begin_reasoning(self, block: Block, opening: Choice | None) -> None:
        self._block, self._block_start = block, self._scanner.base + self._scanner.pos
        self._field, self._opening = block.inside, opening
        self._emitter.begin_field(Reasoning)

    def _begin_content(self, opening: Choice | None) -> None:
        self._block = None
        self._field, self._opening = self._grammar.content, opening
        self._emitter.begin_field(Content)

    # Calls

    def _read_calls(self, rule: Rule, start: int, name: str | None = None) -> Reader[None]:
        emitter, scanner, block = self._emitter, self._scanner, self._block
        head: Head = rule.value
        first_in_block = block and self._begin_tentative(block)
        scanner.keeping += 1
        were_calls = (
            yield from read_unmarked(emitter, rule) if head.doubtful else read_section(emitter, rule, start, name)
        )
        scanner.keeping -= 1
        self._opening = None
        if were_calls:
            self._called = True
            if (
                emitter.cut_off
                and self._in_code
                and not self._in_code.has_complete_calls
                and scanner.finish != "length"
            ):
                emitter.prose.add(scanner.since(start))  # Half a call may have run past the end of its quotation.
            if block and not block.pair.close:
                self._begin_content(None)
            elif not (block or self._grammar.in_messages or self._in_code):
                self._opening = self._grammar.answer_openers if emitter.answered else self._grammar.openers
                if head.doubtful and head.syntax.closes_itself:
                    self._opening = self._grammar.reply_start
        elif first_in_block:
            self._end_tentative(as_calls=False)
        elif not (block or head.doubtful):
            self._lone.note_opener(start)

    def _read_odd_head(self, opener: Rule) -> Reader[None]:
        while (rule := self._scanner.match(self._grammar.odd_heads)) is MORE:
            yield
        is_prose = rule is NOTHING or (rule.value.bare and not self._is_offered(rule))
        if is_prose or (rule.value.bare and (yield from self._lone.is_in_a_sentence(rule))):
            self._lone.pass_opener(opener, in_reasoning=self._block is not None)
        elif rule.kind == "empty":
            self._pass_empty_section(rule)
        else:
            yield from self._read_calls(rule, self._scanner.offset)

    def _begin_tentative(self, block: Block) -> bool:
        """Suspend events for a call in reasoning, which counts only if the reasoning never closes."""
        emitter = self._emitter
        if block.pair.holds_calls or not block.pair.close or self._tentative:
            return False
        self._tentative, self._calls_before_tentative = emitter.suspend(), emitter.complete_calls
        self._scanner.keeping += 1
        self._field, emitter.field = block.after_call, Content
        emitter.marker()
        return True

    def _end_tentative(self, as_calls: bool) -> None:
        if self._tentative is None or self._block is None:
            return
        if as_calls:
            self._emitter.confirm()
        else:
            self._emitter.retract(self._tentative)
        self._tentative, self._field = None, self._block.inside
        self._scanner.keeping -= 1

    def _is_offered(self, head: Rule) -> bool:
        tools, name = self._emitter.tools, self._scanner.captured(head, "name")
        return tools is None or name is None or name in tools

    def _pass_empty_section(self, rule: Rule) -> None:
        emitter, start = self._emitter, self._scanner.offset
        self._scanner.accept(rule)
        if self._block:
            emitter.text(self._scanner.since(start))
        else:
            emitter.marker()
            emitter.report("nonstandard-form", "there is no call between the tool call markers", start)

    def _pass_stray_closer(self, rule: Rule) -> None:
        self._lone.pass_closer(rule, self._called)

    @property
    def _lone(self) -> LoneMarkers:
        if self._lone_markers is None:
            self._lone_markers = LoneMarkers(self._grammar, self._emitter)
        return self._lone_markers

    # Messages

    def _read_boundary(self, rule: Rule) -> Reader[None]:
        """Read the end of a message or an answer. It is markup only if a valid follower comes next."""
        emitter, scanner, grammar = self._emitter, self._scanner, self._grammar
        start, size = scanner.offset, scanner.found.end() - scanner.pos
        ahead = 0 if rule.kind == "interrupt" else size
        followers = grammar.after_close if rule.kind == "close" else grammar.next_message
        while (following := scanner.match(followers, ahead)) is MORE:
            yield
        if following is NOTHING:
            is_markup = rule.kind == "close" and (emitter.after_marker or scanner.ran_out(followers, ahead))
        else:
            is_markup = following.kind != "call" or not following.value.doubtful or self._is_offered(following)
        if not is_markup:
            scanner.pos += size
            emitter.text(scanner.since(start))
            return
        scanner.pos += ahead
        emitter.end_block()
        emitter.marker()
        if rule.kind != "close" and grammar.spec.messages.close:
            emitter.report("missing-closer", "the message before this one is not closed", start)
        elif following.kind == "marker" and following.tolerated:
            emitter.report("nonstandard-form", "the next message does not name its role", start)
        if grammar.in_messages:
            self._begin_content(grammar.reply_start)

    def _read_header(self) -> Reader[None]:
        scanner, grammar = self._scanner, self._grammar
        start = scanner.offset
        scanner.keeping += 1
        kind, name = yield from read_header(self._emitter, grammar)
        if scanner.offset > start:
            self._emitter.marker()
        if kind == "think" and grammar.blocks:
            self._begin_reasoning(grammar.blocks[0], None)
        elif kind == "call" and grammar.syntaxes and not grammar.syntaxes[0].calls.section_open:
            yield from self._read_calls(Rule("call", value=Head(grammar.syntaxes[0])), start, name)
        elif kind:
            self._begin_content(grammar.body_start)
        scanner.keeping -= 1

    def _read_stripped(self) -> Reader[None]:
        words, self._opening = self._grammar.stripped, None
        if words and (yield from is_stripped(self._emitter, words)):
            yield from read_stripped(self._emitter, words)

    def _end_in_header(self) -> None:
        """Keep the markers of a header out of the content, if the text ends inside that header."""
        emitter, scanner, grammar = self._emitter, self._scanner, self._grammar
        if not scanner.ran_out(grammar.reply_start) or not any(c in scanner.text[scanner.pos :] for c in "<="):
            return
        scanner.take(_SPACE)
        start = scanner.offset
        if scanner.ran_out(grammar.valid_heads) and not scanner.ran_out(grammar.openers):
            emitter.report_cut_off(start)
        else:
            emitter.report("nonstandard-form", "the text ends inside a header", start, scanner.take_rest())

    def _end_in_reasoning(self) -> bool:
        """Handle a text that ends inside reasoning. Return True if there is text to read again."""
        emitter, scanner, tentative = self._emitter, self._scanner, self._tentative
        if tentative and self._reread_after_draft_call(tentative):
            return True
        if tentative and scanner.finish != "length":
            self._end_tentative(as_calls=True)
            emitter.report(
                "call-in-reasoning",
                "the reasoning is never closed, so the call in it is treated as a real call",
                tentative.start,
            )
        else:
            self._end_tentative(as_calls=False)
            is_closed = scanner.ending if self._grammar.in_messages else self._block and not self._block.pair.close
            if not is_closed:
                emitter.report("unclosed-reasoning", "the text ends inside reasoning", self._block_start)
        return False

    def _reread_after_draft_call(self, tentative: Suspension) -> bool:
        """Go back to the reasoning's closer, if a draft of a call in the reasoning has consumed that closer.

        Only this method goes back, and only once, so the cost stays linear.
        """
        scanner = self._scanner
        is_draft = self._has_swallowed_closer or self._emitter.has_faults_since(tentative)
        if self._has_rewound or self._block is None or not is_draft:
            return False
        closer = self._block.closer.complete.search(scanner.since(tentative.start))
        if closer is None:
            return False
        self._has_rewound, self._has_swallowed_closer = True, False
        scanner.rewind(tentative.start)
        scanner.pos = closer.start()
        self._end_tentative(as_calls=False)
        return True


def trial_parse(grammar: Grammar, text: str, tools: Tools | None = None, finish: str | None = None) -> Emitter:
    """Parse a text only to test a guess."""
    scanner = Scanner()
    scanner.close(text, finish)
    emitter = Emitter(scanner, tools)
    next(TurnReader(grammar, emitter, None).read(), None)
    return emitter


# Handlers for the other kinds of rule. None of them waits for more text.
_HANDLERS: Final = {
    "start": TurnReader._pass_role,
    "next-turn": TurnReader._pass_next_turn,
    "repeated-opener": TurnReader._pass_repeated_opener,
    "early-answer": TurnReader._pass_early_answer,
    "no-call": TurnReader._pass_empty_header,
    "fence": TurnReader._pass_fence,
    "empty": TurnReader._pass_empty_section,
    "stray-closer": TurnReader._pass_stray_closer,
}

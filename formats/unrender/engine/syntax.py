"""One way to write calls, which is one `[calls]` table of a spec, as choices. Each is built when first needed."""

import re
from functools import cached_property
from typing import NamedTuple

from unrender.engine.dialects import Dialect
from unrender.engine.layouts import compile_layout, is_marker, rules, spellings, triggers
from unrender.engine.patterns import AHEAD, END, SPACE, Atom, Choice, Pattern, Rule, literal, mark, one_of
from unrender.spec import Calls, Spec

_CALL = mark("call")
_BRACKET = (Atom(r"\[?+", capture="bracket"), SPACE)
_SEPARATOR = (Atom("[,;]?+", capture="separator"), SPACE)
_NEWLINE, _BRACE = literal("\n"), literal("{")
_ESCAPED = frozenset(['"', "\\", *map(chr, range(32))])


class Head(NamedTuple):
    """How a call was opened."""

    syntax: "Syntax"
    in_section: bool = False  # The section's opener is there.
    doubtful: bool = False  # It may as well be prose, until it is whole.
    bare: bool = False  # The section's opener is missing.


class Syntax:
    def __init__(self, spec: Spec, calls: Calls, stops: frozenset[str], siblings: list["Syntax"]) -> None:
        self.spec = spec
        self.calls = calls
        self.listed = calls.body in ("object", "python")  # Its calls can stand in a list.
        self.framed = bool(calls.argument_close) and calls.argument_close[0].text.startswith("\n")
        self._stops = stops
        self._siblings = siblings
        self._sections = spellings(calls.section_open)
        self._opens = spellings(calls.open) or [((), False)]
        first = self._opens[0][0]
        self.self_marked = bool(first) and is_marker(first[0].literal)  # Each call has a marker of its own.
        self.marked = bool(self._sections) or self.self_marked

    # What opens a call

    def heads(self, proven: bool = False) -> list[Rule]:
        """The marked ways into a first call. A `proven` head has the beginning of a body after it."""
        calls = self.calls
        if not self._sections:
            return self._rules((), Head(self), False, proven) if self.marked else []
        head = Head(self, in_section=True, doubtful=calls.doubtful)
        found: list[Rule] = []
        for section, tolerated in self._sections:
            found += self._rules((*section, SPACE, *_BRACKET * self.listed, _CALL), head, tolerated, proven)
            if not calls.doubtful:
                found += [Rule("empty", (*section, SPACE, *end), head) for end in self._empty_ends()]
        return found

    def damaged_heads(self) -> list[Rule]:
        """Heads with stray text after the section's opener, or with no such opener."""
        if not (self._sections and self.self_marked):
            return []
        stray = Atom(f"[^{re.escape(self._opens[0][0][0].literal[0])}]{{1,200}}+", capture="stray")
        return [
            *self._rules((*self._sections[0][0], SPACE, stray, _CALL), Head(self, in_section=True), False, True),
            *self._rules((), Head(self, bare=True), False, True),
        ]

    def unmarked_heads(self) -> list[Rule]:
        if self.self_marked or self.calls.doubtful or self.calls.body in ("tags", "elements", "none"):
            return []
        head = Head(self, doubtful=True)
        if self.calls.body == "object":
            return self._rules((*_BRACKET, _CALL), head, False, True)
        if self.calls.body == "python":
            before: Pattern = (one_of(r"\[", capture="bracket"), SPACE, _CALL)
            starts = [
                (literal("("), SPACE, *s) for s in [(Atom(r"[\w-]{1,256}+"), SPACE, literal("=")), (literal(")"),)]
            ]
        else:
            before = ()
            starts = [(SPACE, _BRACE, SPACE, one_of('"}' if self.calls.body == "json" else r"\w}"))]
        return [Rule("call", (*before, *call, AHEAD, *start), head) for call, _ in self._opens for start in starts]

    def _rules(self, before: Pattern, head: Head, tolerated: bool, proven: bool) -> list[Rule]:
        found = []
        for call, odd_call in self._opens:
            # A name with nothing after it in the layout ends only where its body begins.
            open_ended = not call or not call[-1].literal
            needs_proof = self.calls.body != "none" and (proven or open_ended or self.calls.body in ("object", "python"))
            endings = [(AHEAD, *start) for start in self._body_starts(open_ended)] if needs_proof else [()]
            odd = tolerated or odd_call or self.calls.tolerated
            found += [Rule("call", (*before, *call, *ending), head, tolerated=odd) for ending in endings]
        return found

    def _body_starts(self, open_ended: bool) -> list[Pattern]:
        calls = self.calls
        if calls.body == "object":
            return [(SPACE, _BRACE, SPACE, one_of("\"'"))]
        if calls.body == "python":
            return [(literal("("),)]
        if calls.body in ("json", "gemma"):
            return [(SPACE, _BRACE)]
        keys = [pattern[:1] if pattern[0].literal else pattern for pattern, _ in spellings(calls.argument_open)]
        closers = [pattern for pattern, _ in spellings(calls.close or self.spec.messages.close)]
        # "Between <tool_call> and </tool_call>" is prose, not a call of `and`.
        gaps: list[Pattern] = [(), (Atom(r"[ \t]*+"), _NEWLINE, SPACE)] if open_ended else [(SPACE,)]
        json: list[Pattern] = [(SPACE, _BRACE, SPACE, literal('"'))] if open_ended else []
        return [*((SPACE, *key) for key in keys), *((*gap, *closer) for closer in closers for gap in gaps), *json]

    def _empty_ends(self) -> list[Pattern]:
        closers = [pattern for pattern, _ in spellings(self.calls.section_close)]
        empty_list = (literal("["), SPACE, literal("]"))
        lists = [(*empty_list, SPACE, *closer) for closer in closers] or [empty_list]
        return [*closers, *lists * self.listed]

    # What stands between calls

    @cached_property
    def closers(self) -> list[Rule]:
        return [*rules("close", self.calls.close), *rules("section", self.calls.section_close)]

    def is_closed_by(self, ending: str) -> bool:
        """Whether the end tokens of a text hold a closer of calls, as Harmony's `<|call|>` is."""
        layouts = (*self.calls.close, *self.calls.section_close, *self.spec.messages.close)
        return any(ending.startswith(layout.text.strip()) for layout in layouts)

    @cached_property
    def _next_calls(self) -> list[Rule]:
        if self.marked and not self._sections:
            return []
        sharing = [s for s in self._siblings if s.self_marked and s.calls.section_open == self.calls.section_open]
        before = (*_SEPARATOR, _CALL) if self.listed else ()
        return [rule for s in (self, *sharing) for rule in s._rules(before, Head(s, in_section=True), False, False)]

    @cached_property
    def _outside(self) -> list[Pattern]:
        """What shows that a section is over, though it was not closed."""
        if self._sections:
            openers = [pattern for pattern, _ in self._sections if is_marker(pattern[0].literal)]
        else:
            openers = [(literal(trigger),) for trigger in triggers(call for call, _ in self._opens) if self.marked]
        return [*openers, *(pattern for pattern, _ in spellings(self.spec.messages.close))]

    @cached_property
    def gap(self) -> Choice:
        bracket = [Rule("bracket", (*_SEPARATOR, literal("]")))] * self.listed
        return Choice([*self.closers, *bracket, *self._next_calls, Rule("end", (END,))], spaced=True)

    @cached_property
    def gap_closers(self) -> Choice:
        return Choice(self.closers, spaced=True)

    @cached_property
    def landmarks(self) -> Choice:
        """Where stray text in a section ends."""
        calls = [rule for rule in self._next_calls if rule.pattern[0].literal and self.self_marked]
        think_closers = [pattern for pair in self.spec.reasoning for pattern, _ in spellings(pair.close)]
        return Choice([*self.closers, *calls, *(Rule("outside", p) for p in [*self._outside, *think_closers])])

    @cached_property
    def wreck(self) -> Choice:
        """What counts while the rest of a broken call is passed over."""
        quotes = "\"'" if self.calls.body == "python" else '"'
        return Choice(
            [
                *(Rule("marker", marker) for marker in self.dialect.markers),
                *(Rule("marker", pattern) for pair in self.spec.reasoning for pattern, _ in spellings(pair.close)),
                Rule("escape", (literal("\\"), one_of(r"\\\"'"))),
                *(Rule("quote", (literal(quote),), quote) for quote in quotes),
                *(Rule("bracket", (literal(bracket),), 1 if bracket in "([{" else -1) for bracket in "([{}])"),
            ]
        )

    # Bodies

    @cached_property
    def dialect(self) -> Dialect:
        own = triggers(call for call, _ in self._opens) if self.self_marked else []
        return Dialect(
            python=self.calls.body == "python",
            delimiter=self.calls.string_delimiter if self.calls.body == "gemma" else "",
            markers=[*(rule.pattern for rule in self.closers), *self._outside, *((literal(t),) for t in own)],
            stops=self._stops,
        )

    @cached_property
    def _arguments(self) -> list[Rule]:
        """A rule's value says whether a newline frames the value that follows."""
        return [
            Rule("argument", pattern, layout.text.endswith("\n"), tolerated=tolerated)
            for layout in self.calls.argument_open
            for pattern, tolerated in spellings((layout,))
        ]

    @cached_property
    def next_argument(self) -> Choice:
        """What may follow a name or a whole value in a body of tags."""
        message_ends = rules("section", self.spec.messages.close)
        nested = rules("nested-close", self.calls.argument_close) if self.calls.body == "elements" else []
        arguments = sorted(self._arguments, key=lambda rule: not rule.pattern[0].literal)
        others = [
            *rules("json", self.calls.json_open),
            Rule("json", (AHEAD, _BRACE), tolerated=True),
            Rule("end", (END,)),
        ]
        return Choice([*self.closers, *message_ends, *nested, *arguments, *others], spaced=True)

    @cached_property
    def value_end(self) -> Choice:
        """A value's closer, or what shows that it is missing. A rule's value says whether a newline is before it."""
        calls = self.calls
        framed = self.framed
        closers = rules("close", calls.argument_close, False)
        if calls.body == "elements":
            return Choice(closers)
        ends = [rule.pattern for rule in self.closers] or self._outside
        after_call = [*(rule.pattern for rule in self.closers), *self._outside, (END,)]
        if self.self_marked:
            after_call += [(literal(trigger),) for trigger in triggers(call for call, _ in self._opens)]
        followers = [rule.pattern for rule in self._arguments if rule.pattern[0].literal and not rule.tolerated]
        followers += [(*end, SPACE, *after) for end in ends for after in after_call]
        line_starts: list[Pattern] = [(_NEWLINE,)] if framed else [(_NEWLINE,), ()]
        return Choice(
            [
                *(rules("close", calls.argument_close, True, before=(_NEWLINE,)) if framed or calls.optional_framing else []),
                *closers,
                *(Rule("unclosed", (*start, *follower)) for start in line_starts for follower in followers),
            ]
        )

    @cached_property
    def verbatim_open(self) -> Choice:
        return Choice(rules("verbatim", self.calls.verbatim_open))

    @cached_property
    def verbatim_end(self) -> Choice:
        closer = (SPACE, *compile_layout(self.calls.argument_close[0].text))
        return Choice(rules("close", self.calls.verbatim_close, False, after=closer))

    @cached_property
    def value_stops(self) -> frozenset[str]:
        return self._stops | _ESCAPED | self.value_end.first_characters | self.verbatim_end.first_characters

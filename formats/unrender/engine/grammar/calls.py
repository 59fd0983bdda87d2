"""The grammar of one `[calls]` table of a spec. Each choice is built on first use."""

import re
from collections.abc import Callable, Collection
from functools import cached_property

from unrender.engine.grammar.dialects import Dialect
from unrender.engine.grammar.layouts import compile_layout, is_marker, rules, spellings, triggers, with_multiword_names
from unrender.engine.grammar.tags import Tags
from unrender.engine.scan.patterns import (
    AHEAD,
    END,
    NEVER,
    SPACE,
    Atom,
    Choice,
    Pattern,
    Rule,
    literal,
    mark,
    one_of,
    source,
)
from unrender.spec import Calls, Spec

_LONE_BRACKETS = [(literal(bracket),) for bracket in "([{}])"]  # A bracket as a marker must not end a body.
_BRACKET = (literal("["), SPACE)
_NEWLINE, _BRACE = literal("\n"), literal("{")


Remark = tuple[str, str]  # The code and the message of a diagnostic.
_ODD_HEAD: Remark = ("nonstandard-form", "the call's opening marker differs from the one that the chat template writes")


class Head:
    """How a call was opened."""

    __slots__ = ("bare", "bracket", "doubtful", "in_section", "remark", "syntax", "usual")

    def __init__(
        self,
        syntax: "Syntax",
        remark: Remark | None = None,
        *,
        in_section: bool = False,
        bracket: bool = False,
        doubtful: bool = False,
        bare: bool = False,
    ) -> None:
        self.syntax = syntax
        self.remark = remark
        self.in_section = in_section  # The section's opener is there.
        self.bracket = bracket
        self.doubtful = doubtful  # The call may be prose, until it is complete.
        self.bare = bare  # The section's opener is missing.
        calls = syntax.calls
        self.usual = (
            remark is None and bracket == calls.brackets and bool(calls.section_close or not calls.section_open)
        )


class Syntax:
    def __init__(self, spec: Spec, calls: Calls, end_tokens: Collection[str], siblings: list["Syntax"]) -> None:
        self.spec = spec
        self.calls = calls
        self.body = calls.body
        self.id_form = calls.id
        self.echoes = calls.echoes
        self.listed = calls.body in ("object", "python")  # Its calls can stand in a list.
        self.closes_itself = calls.body in ("tags", "elements")  # The reader of its body consumes the closer.
        self._end_tokens = end_tokens
        self._siblings = siblings
        self._narrow_opens = spellings(calls.open) or [((), False)]
        self._sections, self._opens = spellings(calls.section_open), self._narrow_opens
        if not spec.header.body:  # In a header, a word after the name may be a content type.
            self._sections = [(with_multiword_names(section, True), odd) for section, odd in self._sections]
            is_doubtful = not (calls.section_open or any(is_marker(atom.literal) for atom in self._opens[0][0]))
            self._opens = [(with_multiword_names(call, is_doubtful), odd) for call, odd in self._opens]
        first = self._opens[0][0]
        self.has_bare_name = bool(first) and first[-1].capture == "name"  # No markup shows where the name ends.
        # Each call has a marker of its own. Only a message's header may have other text before that.
        self.self_marked = any(is_marker(atom.literal) for atom in (first if spec.messages.open else first[:1]))
        self.marked = bool(self._sections) or self.self_marked

    # What opens a call

    def heads(self, proven: bool = False) -> list[Rule]:
        """List the rules that open a first call with markers. A `proven` head includes the start of a body."""
        calls = self.calls
        if not self._sections:
            return self._rules((), None, proven) if self.marked else []
        found: list[Rule] = []
        for section, tolerated in self._sections:
            for bracket in self._brackets:
                before = (*section, SPACE, mark("list"), *_BRACKET * bracket)
                remark = _ODD_HEAD if tolerated or bracket != calls.brackets else None
                found += self._rules(before, remark, proven, in_section=True, bracket=bracket, doubtful=calls.doubtful)
            if not calls.doubtful:
                head = Head(self, in_section=True)
                found += [Rule("empty", (*section, SPACE, *end), head, tolerated=True) for end in self._empty_ends()]
        return found

    def damaged_heads(self) -> list[Rule]:
        """List heads with stray text after the section's opener, or with no such opener."""
        if not (self._sections and self.self_marked and self._opens[0][0][0].literal):
            return []
        stray = Atom(f"[^{re.escape(self._opens[0][0][0].literal[0])}]{{1,200}}+", capture="stray")
        missing = ("missing-opener", f"the call has no `{self.calls.section_open[0].text.strip()}` before it")
        return [
            *self._rules((*self._sections[0][0], SPACE, stray), _ODD_HEAD, True, in_section=True),
            *self._rules((), missing, True, bare=True),
        ]

    def unmarked_heads(self) -> list[Rule]:
        if self.body == "tags":
            return [Rule("call", head, Head(self, doubtful=True)) for head in self._unwrapped_heads]
        if self.self_marked or self.calls.doubtful or self.body in ("elements", "none"):
            return []
        if self.body == "object":
            diagnostics = {bracket: None if bracket == self.calls.brackets else _ODD_HEAD for bracket in self._brackets}
            lists = (
                self._rules(_BRACKET * b, remark, True, bracket=b, doubtful=True) for b, remark in diagnostics.items()
            )
            return [rule for found in lists for rule in found]
        if self.body == "python":
            insides: list[Pattern] = [(Atom(r"[\w$@-][\w .\[\]-]{0,255}+"), SPACE, literal("=")), (literal(")"),)]
            starts = [(literal("("), SPACE, *inside) for inside in insides]
        else:
            starts = [(SPACE, _BRACE, SPACE, one_of('"}' if self.body == "json" else r"\w}"))]
        head, before = Head(self, bracket=self.listed, doubtful=True), _BRACKET * self.listed
        opens = [with_multiword_names(call, doubtful=True) for call, _ in self._narrow_opens]
        return [Rule("call", (*before, *call, AHEAD, *start), head) for call in opens for start in starts]

    @property
    def _unwrapped_heads(self) -> list[Pattern]:
        """The heads of a call that lacks its opening tag: the name, and then the tag of a key."""
        call, key = self._narrow_opens[0][0], compile_layout(self.calls.argument_open[0].text)[0]
        if self._sections or len(call) != 3 or call[2].capture != "name" or not is_marker(key.literal):
            return []
        return [(*with_multiword_names(call[2:], doubtful=True), AHEAD, SPACE, key)]

    @property
    def _brackets(self) -> list[bool]:
        """Whether a list's bracket stands before the first call: the usual case, then the other."""
        return [self.calls.brackets, not self.calls.brackets] if self.listed else [False]

    def _rules(self, before: Pattern, remark: Remark | None, proven: bool, **how: bool) -> list[Rule]:
        found = []
        for call, tolerated in self._opens:
            # A name with nothing after it in the layout ends only where its body begins.
            open_ended = not call or not call[-1].literal
            needs_proof = self.body != "none" and (proven or open_ended or self.listed)
            endings = [(AHEAD, *start) for start in self._body_starts(open_ended)] if needs_proof else [()]
            head = Head(self, remark or (_ODD_HEAD if tolerated or self.calls.tolerated else None), **how)
            found += [Rule("call", (*before, *call, *ending), head, tolerated=bool(head.remark)) for ending in endings]
        return found

    def _body_starts(self, open_ended: bool) -> list[Pattern]:
        calls = self.calls
        if calls.body == "object":
            return [(SPACE, _BRACE, SPACE, one_of("\"'"))]
        if calls.body == "python":
            return [(literal("("),)]
        if calls.body in ("json", "gemma"):
            return [(SPACE, _BRACE)]
        new_line = (Atom(r"[ \t]*+"), _NEWLINE, SPACE)
        keys = [(SPACE, key[0]) if key[0].literal else (*new_line, *key) for key, _ in spellings(calls.argument_open)]
        closers = [pattern for pattern, _ in spellings(calls.close or self.spec.messages.close)]
        # "Between <tool_call> and </tool_call>" is prose, not a call of `and`.
        gaps: list[Pattern] = [(), new_line] if open_ended else [(SPACE,)]
        json = (SPACE, _BRACE, SPACE, one_of('"}'))
        return [*keys, *((*gap, *closer) for closer in closers for gap in gaps), json]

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
        return any(ending.startswith(layout.text.strip()) for layout in layouts if not layout.tolerated)

    def ends_with_closer(self, text: str) -> bool:
        outermost = self.calls.section_close or self.calls.close
        return bool(outermost) and text.rstrip().endswith(outermost[0].text.strip())

    @cached_property
    def _next_calls(self) -> list[Rule]:
        if self.marked and not self._sections:
            return []
        sharing = [s for s in self._siblings if s.self_marked and s.calls.section_open == self.calls.section_open]
        calls = self.calls
        shared = ("nonstandard-form", "calls share markers, but the chat template gives each call its own")
        remark = shared if calls.one_per_section else None
        found = self._rules((one_of(",;"), SPACE, mark("call")), remark, False) if self.listed else []
        if self.listed and calls.section_close:
            found += self._rules(
                _BRACKET, ("nonstandard-form", "the calls are in two lists instead of one"), False, bracket=True
            )
        if calls.brackets:
            remark = ("repaired-value", "a comma is missing between two calls")
        return found + [rule for syntax in (self, *sharing) for rule in syntax._rules((), remark, False)]

    @property
    def _own_markers(self) -> list[str]:
        return [text for text in triggers(call for call, _ in self._opens) if self.self_marked and is_marker(text)]

    @cached_property
    def _outside(self) -> list[Pattern]:
        """The patterns that show that a section has ended without its closer."""
        if self._sections:
            openers = [pattern for pattern, _ in self._sections if is_marker(pattern[0].literal)]
        else:
            openers = [(literal(trigger),) for trigger in self._own_markers]
        return [*openers, *(pattern for pattern, _ in spellings(self.spec.messages.close))]

    @cached_property
    def between_calls(self) -> Choice:
        separator = (Atom("[,;]?+"), SPACE) * self.listed
        bracket = [Rule("bracket", (*separator, literal("]")))] * self.listed
        return Choice([*self.closers, *bracket, *self._next_calls, Rule("end", (*separator, END))], spaced=True)

    @cached_property
    def closers_between_calls(self) -> Choice:
        return Choice(self.closers, spaced=True)

    @cached_property
    def closer_before_words(self) -> Choice:
        return Choice(rules("close", self.calls.close, after=(Atom(" ?+"), one_of(r"\w.,;:)"))))

    @cached_property
    def landmarks(self) -> Choice:
        """The markers at which stray text in a section ends."""
        calls = [rule for rule in self._next_calls if rule.pattern[0].literal and self.self_marked]
        think_closers = [pattern for pair in self.spec.reasoning for pattern, _ in spellings(pair.close)]
        return Choice([*self.closers, *calls, *(Rule("outside", p) for p in [*self._outside, *think_closers])])

    @cached_property
    def in_broken_call(self) -> Choice:
        """The tokens that matter while the rest of a broken call is skipped."""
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
        markers = [
            *(rule.pattern for rule in self.closers),
            *self._outside,
            *((literal(t),) for t in self._own_markers),
        ]
        return Dialect(
            python=self.calls.body == "python" or self.calls.python_literals,
            delimiter=self.calls.string_delimiter if self.calls.body == "gemma" else "",
            markers=[marker for marker in markers if marker not in _LONE_BRACKETS],
            call_ends=[(*rule.pattern, SPACE, *after) for rule in self.closers for after in (*self._outside, (END,))],
            end_tokens=self._end_tokens,
        )

    @cached_property
    def tags(self) -> Tags:
        next_calls = (
            [rule.pattern for rule in self._rules((), None, False) if not rule.tolerated] if self.self_marked else []
        )
        unwrapped = self._unwrapped_heads if self.body == "tags" else []
        return Tags(self.spec, self.calls, self.closers, self._outside, next_calls, unwrapped, self._end_tokens)

    # Fast paths for the template's usual text, when that text has already arrived. Each must give the same result
    # as the readers give step by step.

    @cached_property
    def usual_object(self) -> re.Pattern[str]:
        """The pattern of a call's object, up to the inside of its arguments."""
        calls = self.calls
        if not calls.name_keys or calls.builtin:
            return NEVER
        name, arguments = re.escape(calls.name_keys[0]), re.escape(calls.arguments_keys[0])
        return re.compile(rf'\s*+\{{\s*+"{name}":\s*+"([\w.-]++)",\s*+"{arguments}":\s*+\{{')

    @cached_property
    def usual_end(self) -> Callable[[str, int], re.Match[str] | None]:
        """The matcher for everything after the body of a section's last call."""
        calls = self.calls
        if any(end.text.strip().startswith(own.text.strip()) for end in calls.section_close[:1] for own in calls.close):
            return NEVER.match  # The readers take the call's closer first.
        close = [layout.text for layout in calls.close[:1] if not self.closes_itself]
        layouts = [*close, *["]"] * calls.brackets, *(layout.text for layout in calls.section_close[:1])]
        return re.compile("".join(rf"\s*+{source(compile_layout(text))}" for text in layouts)).match

"""One way to write calls, which is one `[calls]` table of a spec, as choices. Each is built when first needed."""

import re
from collections.abc import Callable, Collection
from functools import cached_property

from unrender.engine.dialects import Dialect
from unrender.engine.layouts import compile_layout, is_marker, rules, spellings, triggers
from unrender.engine.passage import Passage
from unrender.engine.patterns import AHEAD, END, SPACE, Atom, Choice, Pattern, Rule, literal, mark, one_of, source
from unrender.spec import Calls, Spec

_BRACKET = (literal("["), SPACE)
_NEWLINE, _BRACE = literal("\n"), literal("{")
_NEVER = re.compile("(?!)")


Remark = tuple[str, str]  # The code and the message of a diagnostic.
_ODD_HEAD: Remark = ("nonstandard-form", "the call is not opened as the template opens it")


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
        self.doubtful = doubtful  # It may as well be prose, until it is whole.
        self.bare = bare  # The section's opener is missing.
        self.usual = remark is None and (bool(syntax.calls.section_close) or not syntax.calls.section_open)


class Syntax:
    def __init__(self, spec: Spec, calls: Calls, end_tokens: Collection[str], siblings: list["Syntax"]) -> None:
        self.spec = spec
        self.calls = calls
        self.body = calls.body
        self.id_form = calls.id
        self.echoes = calls.echoes
        self.listed = calls.body in ("object", "python")  # Its calls can stand in a list.
        self.closes_itself = calls.body in ("tags", "elements")  # The reader of its body consumes the closer.
        self.framed = bool(calls.argument_close) and calls.argument_close[0].text.startswith("\n")
        self._end_tokens = end_tokens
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
        """Heads with stray text after the section's opener, or with no such opener."""
        if not (self._sections and self.self_marked):
            return []
        stray = Atom(f"[^{re.escape(self._opens[0][0][0].literal[0])}]{{1,200}}+", capture="stray")
        missing = ("missing-opener", f"the call has no `{self.calls.section_open[0].text.strip()}` before it")
        return [
            *self._rules((*self._sections[0][0], SPACE, stray), _ODD_HEAD, True, in_section=True),
            *self._rules((), missing, True, bare=True),
        ]

    def unmarked_heads(self) -> list[Rule]:
        if self.self_marked or self.calls.doubtful or self.body in ("tags", "elements", "none"):
            return []
        if self.body == "object":
            remarks = {bracket: None if bracket == self.calls.brackets else _ODD_HEAD for bracket in self._brackets}
            lists = (self._rules(_BRACKET * b, remark, True, bracket=b, doubtful=True) for b, remark in remarks.items())
            return [rule for found in lists for rule in found]
        if self.body == "python":
            insides: list[Pattern] = [(Atom(r"[\w-]{1,256}+"), SPACE, literal("=")), (literal(")"),)]
            starts = [(literal("("), SPACE, *inside) for inside in insides]
        else:
            starts = [(SPACE, _BRACE, SPACE, one_of('"}' if self.body == "json" else r"\w}"))]
        head, before = Head(self, bracket=self.listed, doubtful=True), _BRACKET * self.listed
        return [Rule("call", (*before, *call, AHEAD, *start), head) for call, _ in self._opens for start in starts]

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
        calls = self.calls
        shared = ("nonstandard-form", "the template gives each call its own markers")
        remark = shared if calls.one_per_section else None
        found = self._rules((one_of(",;"), SPACE), remark, False) if self.listed else []
        if calls.brackets:
            remark = ("repaired-value", "a comma is missing between two calls")
        return found + [rule for syntax in (self, *sharing) for rule in syntax._rules((), remark, False)]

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
        bracket = [Rule("bracket", (Atom(",?+"), SPACE, literal("]")))] * self.listed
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
            end_tokens=self._end_tokens,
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
                *(
                    rules("close", calls.argument_close, True, before=(_NEWLINE,))
                    if framed or calls.optional_framing
                    else []
                ),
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
    def value_passage(self) -> Passage:
        return Passage([*self._end_tokens, *self.value_end.beginnings, *self.verbatim_end.beginnings], raw=True)

    # Short cuts past what the template usually writes, when it is already there. Each has to give what the readers
    # would give step by step.

    @cached_property
    def usual_object(self) -> re.Pattern[str]:
        """An object up to the inside of its arguments."""
        calls = self.calls
        if not calls.name_keys or calls.builtin:
            return _NEVER
        name, arguments = re.escape(calls.name_keys[0]), re.escape(calls.arguments_keys[0])
        return re.compile(rf'\s*+\{{\s*+"{name}":\s*+"([\w.-]++)",\s*+"{arguments}":\s*+\{{')

    @cached_property
    def usual_argument(self) -> re.Pattern[str]:
        """A key and a value with no tag in it, and then the next key or the call's closer."""
        calls = self.calls
        opener, closer = self._arguments[0], compile_layout(calls.argument_close[0].text)
        followers = [opener.pattern, *(rule.pattern for rule in self.closers[:1] if rule.kind == "close")]
        if (
            opener.tolerated
            or opener.value != self.framed
            or calls.escaped_keys
            or "{key}" in calls.argument_close[0].text
        ):
            return _NEVER
        tags = [*self.value_end.beginnings, *self.verbatim_open.beginnings]
        plain = f"[^{re.escape(''.join({tag.lstrip(chr(10))[:1] for tag in tags}))}]*"
        value = rf"\n{plain}\n" if self.framed else rf"(?!\n){plain}+" if calls.optional_framing else f"{plain}+"
        proof = "|".join(source(follower, captures=False) for follower in followers)
        named = "".join(f"(?P<{atom.capture}>{atom.regex})" if atom.capture else atom.regex for atom in opener.pattern)
        return re.compile(rf"\s*+{named}(?P<value>{value}){source(closer)}(?=\s*+(?:{proof}))")

    @cached_property
    def usual_end(self) -> Callable[[str, int], re.Match[str] | None]:
        """All that follows the body of a section's last call."""
        calls = self.calls
        close = [layout.text for layout in calls.close[:1] if not self.closes_itself]
        layouts = [*close, *["]"] * calls.brackets, *(layout.text for layout in calls.section_close[:1])]
        return re.compile("".join(rf"\s*+{source(compile_layout(text))}" for text in layouts)).match

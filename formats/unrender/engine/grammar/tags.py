"""The choices for a body of tags: what opens an argument, and what may end its value."""

import re
from collections.abc import Collection
from functools import cached_property

from unrender.engine.grammar.layouts import compile_layout, rules, spellings
from unrender.engine.scan.passthrough import Passthrough
from unrender.engine.scan.patterns import AHEAD, END, NEVER, SPACE, Choice, Pattern, Rule, literal, source
from unrender.spec import Calls, Spec

_NEWLINE, _ESCAPED_NEWLINE = literal("\n"), literal("\\n")
_CLOSING_TAG = re.compile(r"</[^<>]*>")
_BETWEEN_TAGS = re.compile(r"(?<=>)\s*(?=<)")


def _garbled(opener: str) -> list[str]:
    """List two garbled forms of an opener: with a closing tag twice, and with escaped line breaks."""
    closing_tags = _CLOSING_TAG.findall(opener)
    doubled = [opener.replace(tag, tag * 2) for tag in closing_tags]
    return [*doubled, _BETWEEN_TAGS.sub(r"\\n", opener)] if closing_tags else []


class Tags:
    """The grammar of a body of tags. `closers` end the call; `outside` and `next_calls` show a missing closer."""

    def __init__(
        self,
        spec: Spec,
        calls: Calls,
        closers: list[Rule],
        outside: list[Pattern],
        next_calls: list[Pattern],
        unwrapped_calls: list[Pattern],
        end_tokens: Collection[str],
    ) -> None:
        self._calls = calls
        self._closers = closers
        self._message_ends = rules("section", spec.messages.close)
        self._outside = outside
        self._next_calls = next_calls
        self._unwrapped_calls = unwrapped_calls
        self._end_tokens = end_tokens
        self.framed = calls.argument_close[0].text.startswith("\n")
        # A rule's value says whether a newline frames the value that follows.
        self._arguments = [
            Rule("argument", pattern, layout.text.endswith("\n"), tolerated=tolerated)
            for layout in calls.argument_open
            for pattern, tolerated in spellings((layout,))
        ]
        self.garbled = [compile_layout(text) for text in _garbled(calls.argument_open[0].text)]
        self._arguments[1:1] = [Rule("argument", p, self._arguments[0].value, tolerated=True) for p in self.garbled]

    @cached_property
    def next_argument(self) -> Choice:
        """What may follow a name or a complete value."""
        calls = self._calls
        openers = [pattern for pattern in self._outside if calls.section_open]
        next_calls = [*self._next_calls, *((*opener, SPACE, *call) for opener in openers for call in self._next_calls)]
        return Choice(
            [
                *self._closers,
                *self._message_ends,
                *(rules("nested-close", calls.argument_close) if calls.body == "elements" else []),
                *(Rule("next-call", pattern) for pattern in next_calls),
                *sorted(self._arguments, key=lambda rule: not rule.pattern[0].literal),
                *(Rule("next-call", pattern) for pattern in self._unwrapped_calls),
                *rules("json", calls.json_open),
                Rule("json", (AHEAD, literal("{")), tolerated=True),
                Rule("end", (END,)),
            ],
            spaced=True,
        )

    @cached_property
    def value_end(self) -> Choice:
        """A value's closer, or what shows that it is missing. A rule's value says whether a newline is before it."""
        calls = self._calls
        closer = compile_layout(calls.argument_close[0].text)
        repairs = [(*closer, SPACE, *closer), (*closer, _ESCAPED_NEWLINE)] if calls.body == "tags" else []
        closers = [
            *(Rule("garbled", pattern, False) for pattern in repairs),
            *rules("close", calls.argument_close, False),
        ]
        if self.framed or calls.optional_framing:
            closers[:0] = [Rule(r.kind, (_NEWLINE, *r.pattern), True, tolerated=r.tolerated) for r in closers]
        call_ends = [rule.pattern for rule in self._closers]
        after_call = [*call_ends, *self._outside, *(call[:1] for call in self._next_calls), (END,)]
        followers = [(*end, SPACE, *after) for end in call_ends or self._outside for after in after_call]
        line_starts: list[Pattern] = [(_NEWLINE,)] if self.framed else [(_NEWLINE,), ()]
        unclosed = [Rule("unclosed", (*start, *rest)) for start in line_starts for rest in followers]
        if calls.body == "tags":  # An element after text may be a child or a sibling.
            unclosed += [Rule("key", (_NEWLINE, *key), True) for key in self._keys]
            unclosed += [Rule("key", key, False) for key in self._keys]
        # The closer of an element has the shape of the call's.
        return Choice([*unclosed, *closers] if calls.body == "elements" else [*closers, *unclosed])

    @property
    def _keys(self) -> list[Pattern]:
        return [rule.pattern for rule in self._arguments if rule.pattern[0].literal and not rule.tolerated]

    @cached_property
    def nesting(self) -> Choice:
        """The openers and closers of values, with what each adds to the depth."""
        closer = compile_layout(self._calls.argument_close[0].text)
        return Choice([*(Rule("open", key, 1) for key in self._keys), Rule("close", closer, -1)])

    @cached_property
    def verbatim_open(self) -> Choice:
        return Choice(rules("verbatim", self._calls.verbatim_open))

    @cached_property
    def verbatim_end(self) -> Choice:
        closer = (SPACE, *compile_layout(self._calls.argument_close[0].text))
        return Choice(rules("close", self._calls.verbatim_close, False, after=closer))

    @cached_property
    def passthrough(self) -> Passthrough:
        return Passthrough([*self._end_tokens, *self.value_end.beginnings, *self.verbatim_end.beginnings], raw=True)

    @cached_property
    def usual_argument(self) -> re.Pattern[str]:
        """A fast path for a key and a value without tags, when the next key or the closer has arrived."""
        calls, opener, closer = self._calls, self._arguments[0], self._calls.argument_close[0]
        if opener.tolerated or closer.tolerated or opener.value != self.framed or calls.escaped_keys:
            return NEVER
        tags = [*self.value_end.beginnings, *self.verbatim_open.beginnings]
        plain = "[^" + re.escape("".join({tag.lstrip("\n")[:1] for tag in tags})) + "]*"
        value = rf"\n{plain}\n" if self.framed else rf"(?!\n){plain}+" if calls.optional_framing else f"{plain}+"
        last = {
            atom.capture: atom for atom in opener.pattern if atom.capture in ("key", "type")
        }  # The last capture counts.
        key = "".join(
            f"(?P<{atom.capture}>{atom.regex})" if last.get(atom.capture or "") is atom else atom.regex
            for atom in opener.pattern
        )
        followers = [opener, *(rule for rule in self._closers[:1] if rule.kind == "close")]
        proof = "|".join(source(follower.pattern) for follower in followers)
        return re.compile(rf"\s*+{key}(?P<value>{value}){source(compile_layout(closer.text))}(?=\s*+(?:{proof}))")

"""The tokens of JSON, of Python's literals and of Gemma's, as choices for the one value reader."""

import re
from collections.abc import Collection, Sequence
from functools import cached_property

from unrender.engine.passage import Passage
from unrender.engine.patterns import END, SPACE, Atom, Choice, Pattern, Rule, literal, one_of
from unrender.engine.scalars import CONSTANTS, JSON_NUMBER

_CONTROL = r"\x00-\x1f"
_PLAIN = Atom(rf'[^"\\{_CONTROL}]*+', capture="key")
_KEYWORD = Atom(r"""[^\s\x00-\x1f=,()\[\]{}<>"'\\]{1,256}+""", capture="key")
_BARE_KEY = Atom(r"""[^\s:,()\[\]{}<"'\\][^:,{}\[\]<\n]{0,255}+""", capture="key")
_WORD = Atom(r"""[^\s,:()\[\]{}<`"']++""", capture="word")
_BARE_TEXT = Atom(r"[^,\]}<]++", capture="word")
_COMMA, _COLON, _EQUALS, _QUOTE = literal(","), literal(":"), literal("="), one_of("\"'")
_HEX = one_of("0-9a-fA-F")
_BRACKETS = {"[": "]", "{": "}", "(": ")"}


class Quoting:
    """How to read the inside of one kind of string."""

    def __init__(self, dialect: "Dialect", quote: str, raw: bool, suspect: bool) -> None:
        self.quote = quote
        self.raw = raw
        # After a stray quote it is no longer certain that this is a string, so a closer ends the search.
        markers = dialect.markers if suspect else []
        special = {quote[0], '"', "\\", *(marker[0].literal[0] for marker in markers)}
        plain = f"[^{re.escape(''.join(sorted(special)))}{_CONTROL}]*+"
        same_in_json = r'\\(?:["\\bfnrt]|u[0-9a-fA-F]{4})' if dialect.python else r'\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})'
        self.run = re.compile(plain if raw else f"{plain}(?:{same_in_json}{plain}){{0,999}}")
        self._end_tokens, self._special = dialect.end_tokens, special
        backslash = literal("\\")
        self.specials = Choice(
            [
                Rule("quote", (literal(quote),)),
                *(Rule("marker", marker) for marker in markers),
                # JSON has no raw line breaks, so one before the end of the call shows that a quote is missing.
                *(Rule("marker", (literal("\n"), *end)) for end in dialect.call_ends if not dialect.python),
                Rule("name", (literal("\\N{"), Atom(r"[\w -]{1,99}+"), literal("}"))),
                Rule("code", (literal("\\u"), *[_HEX] * 4)),
                Rule("code", (literal("\\U"), literal("00"), *[_HEX] * 6)),
                Rule("code", (literal("\\x"), _HEX, _HEX)),
                Rule("octal", (backslash, Atom("[0-7]{1,3}+"))),
                Rule("escape", (backslash, one_of(r"\s\S"))),
                Rule("character", (one_of(r"\s\S"),)),
            ]
        )

    @cached_property
    def passage(self) -> Passage:
        return Passage(self._end_tokens, verbatim=self.run, stops=self._special)


class Run:
    """A short cut past members or items whose values are plain scalars, when these are already there.

    It has to give what the tokens would give one by one.
    """

    def __init__(self, dialect: "Dialect", closer: str) -> None:
        plain = rf'[^"\\{_CONTROL}]*+'
        as_json = [JSON_NUMBER, "true|false|null", *["True|False|None"] * dialect.python]
        if dialect.delimiter:
            quote = re.escape(dialect.delimiter)
            ends = re.escape("".join({text[0] for text in dialect.delimited_end.beginnings}))
            key, requoted = r"([\w-]{1,256}+):", rf'{quote}([^"\\{_CONTROL}{ends}]*+){quote}'
        else:
            as_json.append(rf'"{plain}(?:\\["\\bfnrt]{plain}){{0,99}}"')
            key = rf"({_KEYWORD.regex})\s*+=" if closer == ")" else rf'"({plain})"\s*+:'
            requoted = rf"""'([^'"\\{_CONTROL}]*+)'""" if dialect.python else "(?!)()"
        item = rf"\s*+{'()' if closer == ']' else key}\s*+(?:({'|'.join(as_json)})|{requoted})\s*+"
        self._item = re.compile(item)
        self._run = re.compile(rf"(?:{item}(?:,|(?={re.escape(closer)}))){{1,64}}")

    def read(self, text: str, pos: int, keys: set[str] | None) -> tuple[str, int] | None:
        """The JSON of the run at `pos`, and its end, which is after a comma or before the closer."""
        found = self._run.match(text, pos)
        if found is None:
            return None
        items = self._item.findall(text, pos, end := found.end())
        if keys is None:
            return ", ".join([CONSTANTS.get(value, value) or f'"{inner}"' for _, value, inner in items]), end
        members = {key: f'"{key}": ' + (CONSTANTS.get(value, value) or f'"{inner}"') for key, value, inner in items}
        if len(members) < len(items) or not keys.isdisjoint(members):
            return None
        keys.update(members)
        return ", ".join(members.values()), end


class _Runs(dict[str, Run]):
    def __init__(self, dialect: "Dialect") -> None:
        self._dialect = dialect

    def __missing__(self, closer: str) -> Run:
        self[closer] = Run(self._dialect, closer)
        return self[closer]


class Dialect:
    """`markers` end a call from outside its body, and `call_ends` are closers with what follows a call.

    `end_tokens` may end the text anywhere.
    """

    def __init__(
        self,
        *,
        python: bool = False,
        bare_keys: bool = False,
        delimiter: str = "",
        markers: Sequence[Pattern] = (),
        call_ends: Sequence[Pattern] = (),
        end_tokens: Collection[str] = (),
    ) -> None:
        self.python = python
        self.bare_keys = bare_keys or bool(delimiter)
        self.delimiter = delimiter
        self.markers = markers
        self.call_ends = call_ends
        self.end_tokens = end_tokens
        self._quotings: dict[tuple[str, bool, bool], Quoting] = {}
        self._string_ends: dict[tuple[str, bool], Choice] = {}

    @cached_property
    def value(self) -> Choice:
        quotes = ['"""', "'''", '"', "'"] if self.python else ['"', "'"]
        prefixes = ["", "r"] if self.python else [""]
        return self._choice(
            *self._delimited,
            *(Rule("string", (literal(p + quote),), (quote, bool(p))) for p in prefixes for quote in quotes),
            *self._closers,
            *(Rule("open", (literal(opener),), closer) for opener, closer in _BRACKETS.items()),
            Rule("word", (_BARE_TEXT if self.delimiter else _WORD,)),
        )

    @cached_property
    def key(self) -> Choice:
        quote = literal('"')
        plain = (quote, _PLAIN, quote, SPACE, _COLON)
        bare = _BARE_KEY if self.bare_keys else Atom(r"[-0-9][0-9.]{0,255}+", capture="key")
        return self._choice(
            Rule("key", plain, tolerated=bool(self.delimiter)),
            *self._delimited,
            *(Rule("string", (literal(quote),), (quote, False)) for quote in "\"'"),
            *self._closers,
            Rule("key", (bare, SPACE, _COLON), "bare", tolerated=not (self.bare_keys or self.python)),
        )

    @cached_property
    def keyword(self) -> Choice:
        return self._choice(*self._closers, Rule("key", (_KEYWORD, SPACE, _EQUALS)))

    @cached_property
    def runs(self) -> "_Runs":
        """By the closer of the container."""
        return _Runs(self)

    @cached_property
    def colon(self) -> Choice:
        return self._choice(Rule("colon", (_COLON,)))

    @cached_property
    def separator(self) -> Choice:
        return self._choice(Rule("comma", (_COMMA,)), *self._closers)

    @cached_property
    def delimited_end(self) -> Choice:
        """The end of a delimited string: its delimiter, or the end of its call as the last of the text."""
        braces: list[Pattern] = [(literal("}"), SPACE), ()]
        unclosed = [Rule("unclosed", (*brace, *marker, SPACE, END)) for marker in self.markers for brace in braces]
        return Choice([*self._delimited, *unclosed])

    @cached_property
    def delimited_passage(self) -> Passage:
        return Passage([*self.end_tokens, *self.delimited_end.beginnings], raw=True)

    def quoting(self, quote: str, raw: bool, suspect: bool) -> Quoting:
        if (quote, raw, suspect) not in self._quotings:
            self._quotings[quote, raw, suspect] = Quoting(self, quote, raw, suspect)
        return self._quotings[quote, raw, suspect]

    def string_end(self, inside: str, suspect: bool) -> Choice:
        """What follows a quote that ends its string. `inside` is the closer that is due, or ":" for a key."""
        if (inside, suspect) not in self._string_ends:
            ends = [*self.markers, (END,), *(self._sure_ends(inside) if suspect else self._likely_ends(inside))]
            joins = [Rule("join", (literal(quote),), quote) for quote in "\"'" if self.python and not suspect]
            self._string_ends[inside, suspect] = self._choice(*(Rule("end", end) for end in ends), *joins)
        return self._string_ends[inside, suspect]

    def _likely_ends(self, inside: str) -> list[Pattern]:
        if inside == ":":
            return [(one_of(":,}"),)]
        # A next key with no comma before it ends the string too, so that two members never merge into one.
        next_key = (_KEYWORD, _EQUALS) if inside == ")" else (_QUOTE, Atom(r"[\w-]{1,256}+"), _QUOTE, SPACE, _COLON)
        lone_key: list[Pattern] = [(Atom(r"(?<=\s)"), *next_key)] if inside != "]" else []
        return [(one_of(r",\]})"),), *lone_key]

    def _sure_ends(self, inside: str) -> list[Pattern]:
        """In a string with unescaped quotes, such as source code, a comma or a bracket alone proves nothing."""
        outside: list[Pattern] = [*self.markers, (END,)]
        if inside == ":":
            return [(_COLON,)]
        if inside == ")":
            closer, next_call = literal(")"), (_KEYWORD, literal("("), SPACE, _KEYWORD, _EQUALS)
            return [
                (_COMMA, SPACE, _KEYWORD, SPACE, _EQUALS),
                (closer, SPACE, Atom(",?+"), SPACE, *next_call),
                (closer, SPACE, _COMMA, SPACE, _KEYWORD, literal("()")),
                *((closer, SPACE, Atom(r"\]?+"), SPACE, *end) for end in outside),
            ]
        key = (_QUOTE, Atom(r"""[^"'\n]{0,256}+"""), _QUOTE, SPACE, _COLON)
        follower = key if inside == "}" else (one_of(r"""\-"'\[{0-9"""),)
        closed = [(literal(inside), SPACE, *end) for end in [(one_of(r",\]})"),), *outside]] if inside else []
        return [(_COMMA, SPACE, *follower), *closed]

    def _choice(self, *rules: Rule) -> Choice:
        return Choice(rules, spaced=True)

    @property
    def _delimited(self) -> list[Rule]:
        return [Rule("delimited", (literal(self.delimiter),))] if self.delimiter else []

    @property
    def _closers(self) -> list[Rule]:
        brackets = [Rule("close", (literal(closer),), closer) for closer in _BRACKETS.values()]
        return [*(Rule("marker", marker) for marker in self.markers), *brackets]

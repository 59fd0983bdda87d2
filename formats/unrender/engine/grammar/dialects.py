"""The tokens of JSON, of Python's literals and of Gemma's, as choices for the one value reader."""

import re
from collections.abc import Collection, Sequence
from functools import cache, cached_property, partial

from unrender.engine.scan.passthrough import Passthrough
from unrender.engine.scan.patterns import AHEAD, END, SPACE, Atom, Choice, Pattern, Rule, literal, one_of
from unrender.engine.scan.plain_members import CONTROL, KEYWORD, PlainMembers

_PLAIN = Atom(rf'[^"\\{CONTROL}]*+', capture="key")
_KEYWORD = Atom(KEYWORD, capture="key")
_LONG_KEYWORD = Atom(r"""[^\s\x00-\x1f=,()\[\]{}<>"'\\][^\x00-\x1f=,(){}<>"'\\]{0,255}+""", capture="key")
_BARE_KEY = Atom(r"""[^\s:,()\[\]{}<"'\\][^:,{}<\n]{0,255}+""", capture="key")
_WORD = Atom(r"""[^\s,:()\[\]{}<`"']++""", capture="word")
_BARE_TEXT = Atom(r"[^,\]}<]++", capture="word")
_UNOPENED_TEXT = Atom(r"(?:[^,\[\]{}<]|,(?: |\Z)(?!<|[\w-]++:)){1,256}+", capture="word")
_COMMA, _COLON, _EQUALS, _QUOTE = literal(","), literal(":"), literal("="), one_of("\"'")
_DOUBLE_QUOTE = '"'
_HEX = one_of("0-9a-fA-F")
_BRACKETS = {"[": "]", "{": "}", "(": ")"}


def requoted(run: str) -> str:
    """Convert a part of a single-quoted Python string to JSON's escapes."""
    return run.replace("\\'", "'").replace('"', '\\"')


class Quoting:
    """How to read the inside of one kind of string."""

    def __init__(self, dialect: "Dialect", quote: str, raw: bool, suspect: bool) -> None:
        # After a stray quote this may not be a string any more, so a closer ends the search.
        markers = dialect.markers if suspect else []
        special = {quote[0], '"', "\\", *(marker[0].literal[0] for marker in markers)}
        self.requotes = dialect.python and quote == "'" and not raw
        plain = f"[^{re.escape(''.join(sorted(special - set(_DOUBLE_QUOTE * self.requotes))))}{CONTROL}]*+"
        same_in_json = r'\\(?:["\\bfnrt]|u[0-9a-fA-F]{4})' if dialect.python else r'\\(?:["\\/bfnrt]|u[0-9a-fA-F]{4})'
        if self.requotes:
            same_in_json = same_in_json.replace('"', "'")
        self._verbatim = plain if raw else f"{plain}(?:{same_in_json}{plain}){{0,999}}"
        after_no_drive = r"(?<=[\s\S]{3})(?<!\W[A-Za-z]:)"
        self.run = re.compile(plain if raw else f"{plain}(?:{after_no_drive}{same_in_json}{plain}){{0,999}}")
        self._end_tokens, self._special = dialect.end_tokens, special
        backslash = literal("\\")
        self.specials = Choice(
            [
                Rule("quote", (literal(quote),)),
                *(Rule("marker", marker) for marker in markers),
                # JSON has no raw line breaks, so a line break before the call's end shows a missing quote.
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
    def passthrough(self) -> Passthrough:
        return Passthrough(
            self._end_tokens,
            verbatim=re.compile(self._verbatim),
            to_json=requoted if self.requotes else str,
            stops=self._special,
        )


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
        self.quoting = cache(partial(Quoting, self))
        self.string_end = cache(self._string_end)
        self.plain_members = cache(self._plain_members)

    @cached_property
    def value(self) -> Choice:
        quotes = ['"""', "'''", '"', "'"] if self.python else ['"', "'"]
        prefixes = ["", "r"] if self.python else [""]
        return self._choice(
            *self._delimited,
            *(Rule("string", (literal(p + quote),), (quote, bool(p))) for p in prefixes for quote in quotes),
            *self._closers,
            *(Rule("open", (literal(opener),), closer) for opener, closer in _BRACKETS.items()),
            *(
                Rule("word", (_UNOPENED_TEXT, *end.pattern, AHEAD, one_of(r",\]}")), "unopened")
                for end in self._delimited
            ),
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
        return self._choice(*self._closers, Rule("key", (_LONG_KEYWORD, SPACE, _EQUALS), "bare"))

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
    def delimited_passthrough(self) -> Passthrough:
        return Passthrough([*self.end_tokens, *self.delimited_end.beginnings], raw=True)

    def _plain_members(self, closer: str) -> PlainMembers:
        return PlainMembers(
            closer, self.python, self.delimiter, self.delimited_end.beginnings if self.delimiter else ()
        )

    def _string_end(self, inside: str, suspect: bool) -> Choice:
        """Match what follows a string's closing quote. `inside` is the expected closer, or ":" for a key."""
        ends = [*self.markers, (END,), *(self._sure_ends(inside) if suspect else self._likely_ends(inside))]
        joins = [Rule("join", (literal(quote),), quote) for quote in "\"'" if self.python and not suspect]
        return self._choice(*(Rule("end", end) for end in ends), *joins)

    def _likely_ends(self, inside: str) -> list[Pattern]:
        if inside == ":":
            return [(one_of(":,}"),)]
        # A next key with no comma before it ends the string too, so that two members never merge into one.
        next_key = (_KEYWORD, _EQUALS) if inside == ")" else (_QUOTE, Atom(r"[\w-]{1,256}+"), _QUOTE, SPACE, _COLON)
        lone_key: list[Pattern] = [(Atom(r"(?<=\s)"), *next_key)] if inside != "]" else []
        return [(one_of(r",\]})"),), *lone_key]

    def _sure_ends(self, inside: str) -> list[Pattern]:
        """List what proves the end of a string with unescaped quotes. A comma or a bracket alone does not."""
        outside: list[Pattern] = [*self.markers, (END,)]
        if inside == ":":
            return [(_COLON,)]
        if inside == ")":
            closer, next_call = literal(")"), (_KEYWORD, literal("("), SPACE, _KEYWORD, _EQUALS)
            return [
                (_COMMA, SPACE, _KEYWORD, SPACE, _EQUALS),
                (closer, SPACE, Atom(",?+"), SPACE, *next_call),
                (closer, SPACE, _COMMA, SPACE, _KEYWORD, literal("()")),
                (literal(")]"), Atom(" ?+"), one_of("A-Z")),  # Prose, after a list whose markers were stripped.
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

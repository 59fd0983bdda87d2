"""Finds and reads calls in a text that a server sent as content, while it arrives and with no known format.

`parse` recovers all that it can. The readers here are for calls that will be run, so they guess nothing.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Final, Literal, NamedTuple

from unrender.catalog.registry import all_formats
from unrender.detection import detect
from unrender.detection.marker_index import index
from unrender.diagnostics import Diagnostic
from unrender.engine.grammar.layouts import is_marker, rules, spellings, text_rules, triggers
from unrender.engine.scan.patterns import END, MORE, Choice, Rule, literal, source
from unrender.events import CallStart, Content, Reasoning
from unrender.format import Format
from unrender.message import Call, Message
from unrender.parser import Parser
from unrender.result import Result
from unrender.tools import Tools

Flaw = Literal["followed", "incomplete", "guessed", "misnamed"]

_STEP: Final = 256  # A long text is fed in steps, so that a parser of the wrong format stops early.
_LONG_CALL: Final = 2048
_LONGEST_MARKER: Final = 200
_NO_MARKER: Final = re.compile(r"[{`]|\[(?!\w)")
_END_OF_LIST: Final = r",?\s*+\]"
_AFTER_A_NAME: Final = ("{", " {", "<", "\n")  # In calls that start with the tool's name.
# Any other diagnostic is a flaw too, unless it is a note or is about the outermost marker.
_FLAWS: Final[dict[str, Flaw]] = {
    **dict.fromkeys(("cut-off-call", "broken-call", "too-deep", "missing-closer"), "incomplete"),
    **dict.fromkeys(("repeated-call", "next-turn", "builtin-recipient", "fenced-call"), "followed"),
    "repaired-name": "misnamed",
}


class Marker(NamedTuple):
    """A marker in a text. `partial` means that the text ends inside what may become a marker."""

    kind: str  # "opener" of calls, "think", "think-close", "answer", "answer-close" or "partial".
    start: int
    end: int
    formats: tuple[Format, ...] = ()  # The formats whose calls may start with an opener.
    pairs: frozenset[str] = frozenset()  # A think tag and its closer have one of these names in common.


class Markers:
    """The markers of one format, or of all built-in formats."""

    def __init__(self, format: Format | None) -> None:
        formats, known = (format,) if format else all_formats(), index()
        self.unmarked = [format] if format else [entry.format for entry in (*known.unmarked, *known.with_headers)]
        self._words = {word for each in self.unmarked for word in _words_before_unmarked_calls(each)}
        openers = {each: _openers(each) for each in formats}
        opener_rules = [
            Rule("opener", (literal(text),), tuple(each for each in formats if text.startswith(openers[each])))
            for text in triggers((literal(text),) for texts in openers.values() for text in texts)
        ]
        tags: dict[object, Rule] = {}
        for rule in (rule for each in formats for rule in _tags(each)):
            tags.setdefault(rule.pattern, rule).value |= rule.value
        self._all = Choice([*tags.values(), *opener_rules])
        self._search, self.may_open = self._all.growing.search, Choice(opener_rules).growing.match

    def compile(self) -> None:
        """Compile the patterns for unmarked calls before they are needed. This takes a few tenths of a second."""
        CallsReader(self.unmarked, None).feed('{"')

    def search(self, text: str, at: int = 0) -> Marker | None:
        """Find the next marker in a text that may continue."""
        while found := self._search(text, at):
            if (rule := self._all.rules[found.lastindex or 0]) is not MORE:
                if rule.kind == "opener":
                    return Marker(rule.kind, *found.span(), formats=rule.value)
                return Marker(rule.kind, *found.span(), pairs=rule.value)
            if len(found[0]) < _LONGEST_MARKER:
                return Marker("partial", *found.span())
            at = found.start() + 1
        return None

    def unmarked_starts(self, names: Iterable[str]) -> tuple[str, ...]:
        """List the texts with which a call to one of these tools can start when it has no marker."""
        return ("{", "[", *self._words, *(name + after for name in names for after in _AFTER_A_NAME))


markers_of = lru_cache(maxsize=64)(Markers)


def _openers(format: Format) -> tuple[str, ...]:
    grammar = format.grammar
    # A bracket or a fence that opens a section does not set a call apart from other text.
    texts = [text for text in triggers(rule.pattern for rule in grammar.call_openers) if not _NO_MARKER.match(text)]
    return (*texts, grammar.role_marker) if grammar.in_messages else tuple(texts)


def _words_before_unmarked_calls(format: Format) -> list[str]:
    grammar = format.grammar
    headers = [rule for rule in grammar.stripped.first.alternatives if rule.kind == "call"] if grammar.stripped else []
    return [text for text in Choice([*grammar.unmarked_heads.alternatives, *headers]).beginnings if text]


def _tags(format: Format) -> list[Rule]:
    spec, tags = format.spec, []
    for pair in (block.pair for block in format.grammar.blocks if block.pair.close):
        name = frozenset([pair.close[0].text.strip()])
        tags += [*text_rules("think", pair.open, name), *text_rules("think-close", pair.close, name)]
    of_answers = text_rules("answer", spec.content.open, frozenset())
    of_answers += text_rules("answer-close", (*spec.content.close, *spec.messages.close), frozenset())
    return tags + [rule for rule in of_answers if is_marker(rule.pattern[0].literal)]


class Calls(NamedTuple):
    """The calls in a text. With a `flaw`, they are not safe to run."""

    flaw: Flaw | None
    calls: tuple[Call, ...] = ()
    texts: tuple[str, ...] = ()  # Each call as it was written.


class CallsReader:
    """Reads a text that should hold only calls. It tries several formats at once, and drops those that see prose."""

    def __init__(self, formats: Sequence[Format], tools: Tools | None) -> None:
        self._tools = tools
        self._parsers = [Parser(format, tools=tools, seed=0) for format in formats]
        self._pieces: list[str] = []
        self._size = 0
        self._formats: list[Format] = []  # The formats that were left when the text became long.
        # A header such as `to=user` starts an answer in one format, and would be a call in another.
        self._labels = {label for each in formats for label in (*each.spec.header.reasoning, *each.spec.header.content)}
        self.has_call = False  # A call has begun. It may still turn out to be broken.
        self.flaw: Flaw = "incomplete"  # Why the text is not only calls, once `feed` has returned False.

    def feed(self, text: str) -> bool:
        """Add text. Return whether the text may still be only calls."""
        self._pieces.append(text)
        for at in range(0, len(text), _STEP):
            self._parsers = [parser for parser in self._parsers if self._sees_no_prose(parser, text[at : at + _STEP])]
            if not self._parsers:
                return False
        self._size += len(text)
        if self._size > _LONG_CALL and self.has_call and len(self._parsers) > 1:
            # Each parser keeps a copy of the text, so only the likeliest format continues. `finish` still tries all.
            self._formats = [parser.format for parser in self._parsers]
            self._parsers = [self._parsers[self._formats.index(self._detected(self._formats, None)[0])]]
        return True

    def _sees_no_prose(self, parser: Parser, text: str) -> bool:
        for event in parser.feed(text):
            if isinstance(event, CallStart):
                if event.name in self._labels and event.name not in (self._tools or ()):
                    return False
                self.has_call = True
            elif isinstance(event, Content | Reasoning):
                self.flaw = "followed" if self.has_call and parser.call_spans else self.flaw
                return False
        return True

    def finish(self, hint: str | None) -> Calls:
        """Read the calls of a text that the model ended itself. `hint`, a model's name, decides between formats."""
        formats = self._detected(self._formats or [parser.format for parser in self._parsers], hint)
        readings = [_read_calls("".join(self._pieces), format, self._tools) for format in formats]
        return min(readings, key=lambda reading: (bool(reading.flaw), not reading.calls))

    def _detected(self, formats: list[Format], hint: str | None) -> list[Format]:
        """Narrow the formats down to the one that detection finds, if it is among them."""
        if len(formats) == 1:
            return formats
        detected = detect("".join(self._pieces), tools=self._tools, prompt="", hint=hint).format
        return [detected] if detected in formats else formats


def _read_calls(text: str, format: Format, tools: Tools | None) -> Calls:
    parser = Parser(format, tools=tools)
    result = Result.from_events([*parser.feed(text), *parser.finish("stop")], format)
    message, spans = Message.read(result.message), parser.call_spans
    texts = tuple(text[start:end].strip() for start, end in spans)
    flaws = [_FLAWS.get(found.code, "guessed") for found in result.diagnostics if _is_flaw(found, format, tools)]
    # A parse skips a think tag between or after calls, but here the tag shows that the calls were only a draft.
    gaps = [text[end:start] for (_, end), (start, _) in zip(spans, [*spans[1:], (len(text), 0)], strict=False)]
    if message.content or message.reasoning or any(map(_think_tag(format).search, gaps)):
        flaws.append("followed")
    elif gaps and not _ending(format).fullmatch(format.endings.split(gaps[-1])[0]):
        flaws.append("followed")  # Such as a comma, half a closer or an empty section, which a parse skips.
    if not (texts and all(_is_closed(call, format) for call in texts)):
        flaws.append("incomplete")
    return Calls(next(iter(flaws), None), message.calls, texts)


def _is_flaw(found: Diagnostic, format: Format, tools: Tools | None) -> bool:
    if found.code == "missing-closer":
        outermost = (layout for calls in format.spec.calls for layout in calls.section_close or calls.close)
        return not any(found.message == f"`{layout.text.strip()}` is missing" for layout in outermost)
    if found.code == "guessed-type":
        return tools is not None
    return found.severity != "note" and found.code not in ("missing-markers", "missing-opener", "unknown-tool")


def _is_closed(call: str, format: Format) -> bool:
    """Whether a call ends with its own brace or tag. A parse also accepts a call after which the model just stopped."""
    return call.endswith(("}", ")")) or bool(_last_tag(format).search(call[-_LONGEST_MARKER:]))


@lru_cache(maxsize=128)
def _ending(format: Format) -> re.Pattern[str]:
    """The pattern of all that may follow the last call."""
    spec = format.spec
    closers = [layout for calls in spec.calls for layout in (*calls.close, *calls.section_close)]
    patterns = spellings((*closers, *spec.content.close, *spec.messages.close, *spec.markup))
    sources = sorted({source(pattern) for pattern, _ in patterns}, key=len, reverse=True)
    return re.compile(rf"(?:\s*+(?:{'|'.join([*sources, _END_OF_LIST])})){{0,8}}\s*+")


@lru_cache(maxsize=128)
def _think_tag(format: Format) -> re.Pattern[str]:
    return Choice(rule for rule in _tags(format) if rule.kind.startswith("think")).complete


@lru_cache(maxsize=128)
def _last_tag(format: Format) -> re.Pattern[str]:
    tagged = [calls for calls in format.spec.calls if calls.body in ("tags", "elements")]
    closers = tuple(layout for calls in tagged for layout in calls.close or calls.argument_close)
    return Choice(rules("close", closers, after=(END,))).complete

"""Finds the evidence in one span, from left to right. What starts first owns all that it holds."""

import re
from collections.abc import Iterator
from typing import Any

from unrender_cli.core.generation import Generation, Source
from unrender_cli.inputs.kinds import RECORD_START
from unrender_cli.inputs.pasted import outlines
from unrender_cli.inputs.pasted.bare_texts import PARAGRAPH_END, bare_text, end_in_prose, extent_in_block, what_is
from unrender_cli.inputs.pasted.errors import read_error
from unrender_cli.inputs.pasted.finds import BARE_TEXTS, Evidence, Find, Pick
from unrender_cli.inputs.pasted.literals import START, is_partial, read_literal
from unrender_cli.inputs.pasted.marked import has_call, is_reply, is_template, markers_in
from unrender_cli.inputs.pasted.setting import is_code
from unrender_cli.inputs.pasted.shapes import picks
from unrender_cli.inputs.pasted.spans import Span
from unrender_cli.inputs.pasted.strings import Cut

_TROUBLE_WORDS = (
    r"(?i:error|exception|fail|warn|invalid|unable|cannot|could ?n|unparsed|exceed|truncat|requires|maximum context"
    r"|not (?:support|found)|panic|out of memory|curl: \()"
)
# Where each sort of evidence may start.
_STARTS = {
    "literal": re.compile(START),
    "error": re.compile(_TROUBLE_WORDS),
    "marker": re.compile(
        r"(?:<|&lt;|\\u003[cC])[|｜/]?[\w|｜:▁\\]|\[(?:TOOL|THINK)|◁|\banalysis(?=[A-Z])|assistant(?:final|commentary)"
    ),
}
_CALL_FIRST = re.compile(r"\s*+\[?(?:[a-z_][\w.-]*+[({]|\w++(?:\[ARGS\]|<))")
_HOLDS_MORE = re.compile(
    rf"""\s*+(?:(?:event: .*+\s++)?data: ?)?(?:\{{\s*+["']|\[\s*+\{{|[A-Z]\w++\(\w++=)|[^<\n]{{0,80}}{_TROUBLE_WORDS}"""
)
_NEXT_RECORD = re.compile(
    rf"\n(?:{RECORD_START}|Traceback \(|During |[\w.]*(?:Error|Exception)\b.{{0,9}}:| ++at \S|(?:\$|>>>) )"
)
# What pydantic and Vercel's AI SDK write under an error.
_DETAILS = re.compile(r"(?:\n(?:  .{0,300}\[type=| {4}For further information |Error message: ).*+)++")
_BEFORE_A_QUOTATION = re.compile(r"(?:raw=|pos \d++: ?|[Oo]utput: ?|part: )['`]?\Z")
_NESTING = 3  # Of values printed inside strings.
_NEAR = 2000


def scan(span: Span, file: str) -> Iterator[Find]:
    return _Scanner(span, file, 0).finds()


class _Scanner:
    """What turns out to be no evidence is read again from its next line on, since it may have run on over some.

    To keep that linear, only so much is read in vain. After that, nothing is read again or followed far.
    """

    def __init__(self, span: Span, file: str, depth: int) -> None:
        self._span, self._text, self._source, self._depth = span, span.text, Source(file, span.line), depth
        self._next = {name: pattern.search(span.text) for name, pattern in _STARTS.items()}
        self._floor = 0  # The end of the last find.
        self._line_end = -1
        self._spare = 2 * len(span.text) + (0 if depth else 30_000)  # Each of its strings would get that much again.
        self.examined = 0  # Characters in the strings that were looked into, at any depth.

    def finds(self) -> Iterator[Find]:
        text = self._text
        if _CALL_FIRST.match(text) and has_call(text) and (self._span.is_block or "\n\n" not in text.strip()):
            yield Find(0, len(text), what_is(text), [Pick("string", text.strip())])
            return
        readers = {"literal": self._literal, "error": self._error, "marker": self._marker}
        outline = self._outline()
        while (due := [(found.start(), name) for name, found in self._next.items() if found]) or outline:
            at, name = min(due, default=(len(text), ""))
            if find := outline if outline and outline.start <= at else readers[name](at):
                yield find
                self._floor = max(find.end, find.start + 1)
                self._skip(self._floor, *_STARTS)
                outline = self._outline() if outline and outline.start < self._floor else outline
        if not self._floor and self._span.is_block and (find := bare_text(text, *extent_in_block(text, 0, 0))):
            yield find  # Such as a call without markers.

    def _skip(self, to: int, *names: str) -> None:
        for name in names:
            if (found := self._next[name]) and found.start() < to:
                self._next[name] = _STARTS[name].search(self._text, to)

    def _line_round(self, at: int) -> tuple[int, int]:
        if at > self._line_end:
            self._line_end = end if (end := self._text.find("\n", at)) >= 0 else len(self._text)
        earliest = max(self._floor, at - _NEAR)
        return max(self._text.rfind("\n", earliest, at) + 1, earliest), self._line_end

    def _reach(self, at: int) -> int:
        return len(self._text) if self._spare > 0 else min(len(self._text), at + _NEAR)

    def _code_span_round(self, at: int) -> tuple[int, int] | None:
        text = self._text
        start, line_end = self._line_round(at)
        if self._span.is_block or text.count("`", start, at) % 2 == 0:
            return None
        end = text.find("`", at, min(line_end, at + 100 * _NEAR))
        return text.rfind("`", start, at) + 1, end if end > 0 else line_end

    def _outline(self) -> Find | None:
        if not (sign := re.compile(outlines.ANY_LINE, re.MULTILINE).search(self._text, self._floor)):
            return None
        value, start, end = outlines.read_outline(self._text, sign.start(), self._floor)
        holds = self._picked(value)
        is_whole = not (self._text[end : end + 1] in ("<", "{") and markers_in(self._text[start:end]))
        return Find(start, end, "a printed object", holds) if holds and is_whole else None

    def _value_at(self, at: int) -> tuple[Any, int]:
        """In prose, a value that never closes ends with its paragraph."""
        value, end = read_literal(self._text, at)
        if self._span.is_block or self._spare < 0 or not _ends_cut(value):
            return value, end
        self._spare -= end - at
        stop = PARAGRAPH_END.search(self._text, at, end)
        value, end = read_literal(self._text[at : stop.start() if stop else end])
        return value, at + end

    def _literal(self, at: int) -> Find | None:
        text = self._text
        (value, end), examined = self._value_at(at), self.examined
        holds = self._picked(value)
        if not all(isinstance(held, Pick) and held.is_text for held in holds):
            return Find(at, end, "a printed object", holds)
        is_log_line = text[at].isalpha() and re.search(_TROUBLE_WORDS, text[at : min(end, at + 200)])
        if is_log_line and self._spare > 0 and (error := self._error(at)):
            return error
        if holds:
            is_mention = not self._span.is_block and re.match(r"""[a-z,] ["']""", text[max(at - 2, 0) : at + 1])
            return Find(at, end, "a quotation" if is_mention else "a string", holds)
        if text[at] in "{[" and (call := self._unmarked_call(at, end)):
            return call
        if is_partial(value) and self._spare > 0:
            self._spare -= end - at + self.examined - examined
            end = min(end, self._line_round(at)[1])
        self._skip(max(end, at + 1), *_STARTS)
        return None

    def _unmarked_call(self, start: int, end: int) -> Find | None:
        """In a block with nothing else in it, the whole block will be the generation."""
        before, call = self._text[max(start - 2, 0) : start], self._text[start:end]
        is_quoted = before.endswith("`")
        is_set_off = is_quoted or not start or before.endswith(("\n", ": "))
        if (self._span.is_block and not self._floor) or not is_set_off or not has_call(call):
            return None
        return Find(start, end, "a quotation" if is_quoted else "a generation", [Pick("string", call)])

    def _picked(self, value: Any) -> list[Evidence]:
        """Of the strings, those that hold a marked-up text, an error or another printed value."""
        picked = list(picks(value))
        is_batch = isinstance(value, list) and all(isinstance(item, str) for item in value)
        if is_batch and any(is_reply(pick.value) for pick in picked):
            return [*picked]  # One reply among them shows what the others are.
        holds: list[Evidence] = []
        for pick in picked:
            if pick.use == "error":
                holds += filter(None, [read_error(pick.value, self._source, is_cut=pick.is_elided)])
            elif not pick.is_text:
                holds.append(pick)
            elif inner := self._inside(pick.value):
                holds += inner
            elif is_reply(pick.value) and not is_template(pick.value):
                holds.append(pick)
        return holds

    def _inside(self, string: str) -> list[Evidence]:
        self.examined += len(string)
        if self._depth == _NESTING or not _HOLDS_MORE.match(string):
            return []
        inner = _Scanner(Span(string, self._span.line), self._source.file, self._depth + 1)
        holds = [held for find in inner.finds() if find.what not in BARE_TEXTS for held in find.holds]
        self.examined += inner.examined
        return holds

    def _error(self, at: int) -> Find | None:
        text = self._text
        start, line_end = self._line_round(at)
        self._skip(line_end, "error")
        if body := self._error_body(start, line_end):
            return body
        if code_span := self._code_span_round(at):
            start, end = code_span
        else:
            ending = _NEXT_RECORD if self._span.is_block or not self._floor + start else PARAGRAPH_END
            stop = ending.search(text, line_end, reach := self._reach(line_end))
            end = stop.start() if stop else reach
        self._spare -= end - start
        line, more, rest = text[start:end].partition("\n")
        if more and isinstance(error := read_error(line + more + rest, self._source, within=len(line)), Generation):
            return self._error_find(start, start + _end_of_quote(line + more + rest, error), error)
        error = read_error(line, self._source)  # Only one that quotes the model goes on over several lines.
        return self._error_find(start, start + len(line), error) if error else None

    def _error_find(self, start: int, end: int, error: Evidence) -> Find:
        details = _DETAILS.match(self._text, end)
        return Find(start, details.end() if details else end, "an error", [error])

    def _error_body(self, start: int, line_end: int) -> Find | None:
        """A client prints the server's body after its own words."""
        literal = self._next["literal"]
        if not literal or not start < (at := literal.start()) < line_end or self._text[at] not in "{[b\"'":
            return None
        if self._spare < 0 or _BEFORE_A_QUOTATION.search(self._text[max(start, at - 20) : at]):
            return None
        value, end = self._value_at(at)
        holds = [held for held in self._picked(value) if not isinstance(held, Pick)]
        self._spare -= 0 if holds else end - at
        return Find(start, max(end, line_end), "an error", holds) if holds else None

    def _marker(self, at: int) -> Find | None:
        text = self._text
        self._skip(at + 1, "marker")
        if text[at] == "<" and not markers_in(text[at : at + 60].partition(">")[0] + ">"):
            return None
        if code_span := self._code_span_round(at):
            self._skip(code_span[1], "marker")
            is_call = has_call(code := text[slice(*code_span)]) and not is_template(code)
            return Find(*code_span, "a quotation", [Pick("string", code)]) if is_call else None
        start, line_end = self._line_round(at)
        self._skip(line_end, "marker")
        if not (self._span.is_block or self._depth):
            return self._in_prose(at, start)
        if is_code(text[max(self._floor, at - _NEAR) : at]):
            return None
        start, end = extent_in_block(text, at, start if self._floor or self._spare < 0 else 0)
        self._skip(end, "marker")
        self._spare -= end - start
        return bare_text(text, start, end)

    def _in_prose(self, at: int, line_start: int) -> Find | None:
        """In mid-sentence a marker is only mentioned, unless a whole call follows."""
        text = self._text
        lead = text[line_start:at].rstrip(" \"'")
        end = end_in_prose(text, at, reach := self._reach(at))
        self._spare -= reach - at
        is_labelled = lead.rstrip("*").endswith((":", "：", "="))
        is_field = re.search(r"(?i)content\W{1,3}\Z", lead[-12:]) and len(lead) < 30
        find = bare_text(text, line_start + len(lead) if is_labelled and not is_field else line_start, end)
        return find if is_labelled or not lead or (find and has_call(text[at:end])) else None


def _ends_cut(value: Any) -> bool:
    while isinstance(value, dict | list) and value:
        value = next(reversed(value.values() if isinstance(value, dict) else value))
    return isinstance(value, Cut)


def _end_of_quote(message: str, error: Generation) -> int:
    """The end of the line on which the quoted text ends."""
    tail = (error.raw or "").rstrip()[-40:]
    end = message.find("\n", message.rfind(tail) + len(tail)) if tail and tail in message else message.find("\n")
    return len(message) if end < 0 or error.raw is None else end

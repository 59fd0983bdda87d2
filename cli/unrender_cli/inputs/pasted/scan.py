"""Finds the evidence in one span, from left to right. A match includes everything that starts inside it."""

import re
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from unrender_cli.core.generation import Generation, ServerEvent, Source
from unrender_cli.inputs.events import reworded
from unrender_cli.inputs.kinds import RECORD_START
from unrender_cli.inputs.pasted.errors import ERROR_WORDS, error_starts, read_error, with_traceback
from unrender_cli.inputs.pasted.literals import OUTLINE_LINE, START, Cut, is_partial, read_literal, read_outline
from unrender_cli.inputs.pasted.marked import has_call, holds_call, is_reply, is_template, markers_in
from unrender_cli.inputs.pasted.prose import is_code
from unrender_cli.inputs.pasted.snippet import unescaped
from unrender_cli.inputs.pasted.spans import Span
from unrender_cli.inputs.pasted.values import BARE_TEXTS, Evidence, Match, PartKind, Value, as_body, values_in

_compiled = cache(re.compile)  # Most inputs need few of the patterns, so each is compiled on first use.

_MARKER_START = (
    r"(?:<|&lt;|\\u003[cC])[|｜/]?[\w|｜:▁\\]|\[(?:TOOL|THINK)|◁|\banalysis(?=[A-Z])|assistant(?:final|commentary)"
)
_CALL_FIRST = r"\s*+\[?(?:[a-z_][\w.-]*+[({]|\w++(?:\[ARGS\]|<))"
# The start of a string that holds a printed value or an error.
_HOLDS_MORE = (
    rf"""\s*+(?:(?:event: .*+\s++)?data: ?)?(?:\{{\s*+["']|\[\s*+\{{|[A-Z]\w++\(\w++=)|[^<\n]{{0,80}}{ERROR_WORDS}"""
)
_NEXT_RECORD = rf"\n(?:{RECORD_START}|Traceback \(|During |[\w.]*(?:Error|Exception)\b.{{0,9}}:| ++at \S|(?:\$|>>>) )"
# What pydantic and Vercel's AI SDK write under an error.
_DETAILS = r"(?:\n(?:  .{0,300}\[type=| {4}For further information |Error message: ).*+)++"
_BEFORE_A_QUOTATION = r"(?:raw=|pos \d++: ?|[Oo]utput: ?|part: )['`]?\Z"
_CALL_START = r'\{\s*+"name":\s*+"[\w.-]++",\s*+"(?:arguments|parameters)"'
_LABEL_CHARS = 200
_MAX_NESTING = 3  # How deep values may be printed inside strings.
_NEAR_CHARS = 2000
_PARAGRAPH_END = r"\n[ \t]*+\n|\Z"


def scan(span: Span, file: str) -> Iterator[Match]:
    return _EvidenceFinder(span, file, 0).matches()


class _EvidenceFinder:
    """Scans a span. Text that turns out to be no evidence is scanned again from its next line.

    To keep the cost linear, `_chars_to_spare` limits how much text is read for nothing.
    """

    def __init__(self, span: Span, file: str, depth: int) -> None:
        self._span, self._text, self._source, self._depth = span, span.text, Source(file, span.line), depth
        finds_any = span.in_report and not depth
        self._read_error = partial(read_error, source=self._source, finds_any=finds_any)
        # For each sort of evidence: where it may start, and the next such place.
        errors = error_starts(span.text) if finds_any else _compiled(ERROR_WORDS)
        self._starts = {"literal": _compiled(START), "error": errors, "marker": _compiled(_MARKER_START)}
        self._next = {name: pattern.search(span.text) for name, pattern in self._starts.items()}
        self._last_end = 0  # The end of the last match.
        self._line_end = -1
        # A string gets no fixed allowance, because a text may have any number of strings.
        self._chars_to_spare = 2 * len(span.text) + (0 if depth else 30_000)
        self._chars_examined = 0  # In strings, at any depth.

    def matches(self) -> Iterator[Match]:
        text = self._text
        is_one_piece = self._span.is_block or "\n\n" not in text.strip()
        if is_one_piece and re.match(_CALL_FIRST, text) and has_call(text):
            yield Match(0, len(text), _kind_of_text(text), [Value("string", text.strip())])
            return
        readers = {"literal": self._literal, "error": self._error, "marker": self._marker}
        outline = self._outline()
        while (due := [(found.start(), name) for name, found in self._next.items() if found]) or outline:
            at, name = min(due, default=(len(text), ""))
            if match := outline if outline and outline.start <= at else readers[name](at):
                yield match
                self._last_end = max(match.end, match.start + 1)
                self._skip_to(self._last_end, *self._starts)
                outline = self._outline() if outline and outline.start < self._last_end else outline
        if not self._last_end and self._span.is_block and (match := _block_as_text(text)):
            yield match  # Such as a call without markers.

    def _skip_to(self, to: int, *names: str) -> None:
        for name in names:
            if (found := self._next[name]) and found.start() < to:
                self._next[name] = self._starts[name].search(self._text, to)

    def _line_around(self, at: int) -> tuple[int, int]:
        if at > self._line_end:
            self._line_end = end if (end := self._text.find("\n", at)) >= 0 else len(self._text)
        earliest = max(self._last_end, at - _NEAR_CHARS)
        return max(self._text.rfind("\n", earliest, at) + 1, earliest), self._line_end

    def _search_limit(self, at: int) -> int:
        return len(self._text) if self._chars_to_spare > 0 else min(len(self._text), at + _NEAR_CHARS)

    def _code_span_around(self, at: int) -> tuple[int, int] | None:
        text = self._text
        start, line_end = self._line_around(at)
        if self._span.is_block or text.count("`", start, at) % 2 == 0:
            return None
        end = text.find("`", at, min(line_end, at + 100 * _NEAR_CHARS))
        return text.rfind("`", start, at) + 1, end if end > 0 else line_end

    def _outline(self) -> Match | None:
        if not (sign := _compiled(OUTLINE_LINE, re.MULTILINE).search(self._text, self._last_end)):
            return None
        value, start, end = read_outline(self._text, sign.start(), self._last_end)
        evidence = self._evidence_in(value)
        is_whole = not (self._text[end : end + 1] in ("<", "{") and markers_in(self._text[start:end]))
        return Match(start, end, PartKind.OBJECT, evidence) if evidence and is_whole else None

    def _value_at(self, at: int) -> tuple[Any, int]:
        """Read the value at `at`. In prose, a value that never closes ends with its paragraph."""
        value, end = read_literal(self._text, at)
        if self._span.is_block or self._chars_to_spare < 0 or not _ends_cut(value):
            return value, end
        self._chars_to_spare -= end - at
        stop = _compiled(_PARAGRAPH_END).search(self._text, at, end)
        value, end = read_literal(self._text[at : stop.start() if stop else end])
        return value, at + end

    def _literal(self, at: int) -> Match | None:
        text = self._text
        (value, end), examined = self._value_at(at), self._chars_examined
        evidence = self._evidence_in(value)
        if not all(isinstance(piece, Value) and piece.is_text for piece in evidence):
            return Match(at, end, PartKind.OBJECT, evidence)
        is_log_line = text[at].isalpha() and re.search(ERROR_WORDS, text[at : min(end, at + 200)])
        if is_log_line and self._chars_to_spare > 0 and (error := self._error(at)):
            return error
        if evidence:
            is_mention = not self._span.is_block and re.match(r"""[a-z,] ["']""", text[max(at - 2, 0) : at + 1])
            return Match(at, end, PartKind.QUOTATION if is_mention else PartKind.STRING, evidence)
        if text[at] in "{[" and (call := self._unmarked_call(at, end)):
            return call
        if is_partial(value) and self._chars_to_spare > 0:
            self._chars_to_spare -= end - at + self._chars_examined - examined
            end = min(end, self._line_around(at)[1])
        self._skip_to(max(end, at + 1), "literal", "marker", *() if self._span.in_report else ["error"])
        return None

    def _unmarked_call(self, start: int, end: int) -> Match | None:
        """Match a call without markers. A block with nothing else in it is matched later, as a whole."""
        before, call = self._text[max(start - 2, 0) : start], self._text[start:end]
        is_quoted = before.endswith("`")
        is_set_off = is_quoted or not start or before.endswith(("\n", ": "))
        is_whole_block = self._span.is_block and not self._last_end and len(self._text) - len(call) < _LABEL_CHARS
        kind = PartKind.QUOTATION if is_quoted else PartKind.GENERATION
        if not is_set_off:
            return None
        if has_call(call):
            is_matched_later = is_whole_block and _block_as_text(self._text)
            return None if is_matched_later else Match(start, end, kind, [Value("string", call)])
        if self._span.in_report and (head := re.match(_CALL_START, call)):  # The reporter shortened the arguments.
            return Match(start, end, kind, [Value("string", call if holds_call(call) else f"{head[0]}: {{", True)])
        return None

    def _evidence_in(self, value: Any) -> list[Evidence]:
        """Collect a value's evidence. A string counts if it has markers, an error or another printed value."""
        values = list(values_in(value))
        is_batch = isinstance(value, list) and all(isinstance(item, str) for item in value)
        if is_batch and any(is_reply(shown.value) for shown in values):
            return [*values]  # One reply among them shows what the others are.
        evidence: list[Evidence] = []
        for shown in values:
            if shown.use == "error":
                evidence += filter(None, [self._read_error(shown.value, is_cut=shown.is_elided)])
            elif not shown.is_text:
                evidence.append(shown)
            elif inner := self._evidence_in_string(shown.value):
                evidence += inner
            elif is_reply(shown.value) and not is_template(shown.value):
                evidence.append(shown)
        return evidence

    def _evidence_in_string(self, string: str) -> list[Evidence]:
        self._chars_examined += len(string)
        if self._depth == _MAX_NESTING or not _compiled(_HOLDS_MORE).match(string):
            return []
        inner = _EvidenceFinder(Span(string, self._span.line), self._source.file, self._depth + 1)
        evidence = [piece for match in inner.matches() if match.kind not in BARE_TEXTS for piece in match.evidence]
        self._chars_examined += inner._chars_examined
        return evidence

    def _error(self, at: int) -> Match | None:
        text = self._text
        start, line_end = self._line_around(at)
        self._skip_to(line_end, "error")
        if body := self._error_body(start, line_end):
            return body
        if code_span := self._code_span_around(at):
            start, end = code_span
        else:
            ending = _NEXT_RECORD if self._span.is_block or start == self._last_end == 0 else _PARAGRAPH_END
            stop = _compiled(ending).search(text, line_end, limit := self._search_limit(line_end))
            end = stop.start() if stop else limit
        self._chars_to_spare -= end - start
        lines = text[start:end]
        line = lines.partition("\n")[0]
        longer = self._read_error(lines, within=len(line)) if line != lines else None
        if isinstance(longer, Generation):
            return self._error_match(start, start + _end_of_quote(lines, longer), longer)
        error = self._read_error(line, is_set_off=self._span.is_block or bool(code_span) or not _is_sentence(line))
        if longer and not longer.is_vague and (error is None or (isinstance(error, ServerEvent) and error.is_vague)):
            error = longer  # A known text goes on in the next line.
        if isinstance(error, ServerEvent):
            before, after = text[max(start - 2 * _NEAR_CHARS, 0) : start], text[start + len(line) : start + _NEAR_CHARS]
            error = with_traceback(error, before, after)
        return self._error_match(start, start + len(line), error) if error else None

    def _error_match(self, start: int, end: int, error: Evidence) -> Match:
        details = _compiled(_DETAILS).match(self._text, end)
        return Match(start, details.end() if details else end, PartKind.ERROR, [error])

    def _error_body(self, start: int, line_end: int) -> Match | None:
        """Match the server's error body, which a client prints after its own words."""
        literal = self._next["literal"]
        if not literal or not start < (at := literal.start()) < line_end or self._text[at] not in "{[b\"'":
            return None
        if self._chars_to_spare < 0 or re.search(_BEFORE_A_QUOTATION, self._text[max(start, at - 20) : at]):
            return None
        value, end = self._value_at(at)
        evidence = [piece for piece in self._evidence_in(value) if not isinstance(piece, Value)]
        self._chars_to_spare -= 0 if evidence else end - at
        if len(evidence) == 1 and isinstance(event := evidence[0], ServerEvent) and event.is_vague and not event.status:
            client_words = self._text[start:at].strip()[-100:]  # They may have the status.
            evidence = [reworded(event, f"{client_words} {event.words}")]
        return Match(start, max(end, line_end), PartKind.ERROR, evidence) if evidence else None

    def _marker(self, at: int) -> Match | None:
        text = self._text
        self._skip_to(at + 1, "marker")
        if text[at] == "<" and not markers_in(text[at : at + 60].partition(">")[0] + ">"):
            return None
        if code_span := self._code_span_around(at):
            self._skip_to(code_span[1], "marker")
            is_call = has_call(code := text[slice(*code_span)]) and not is_template(code)
            return Match(*code_span, PartKind.QUOTATION, [Value("string", code)]) if is_call else None
        start, line_end = self._line_around(at)
        self._skip_to(line_end, "marker")
        if not (self._span.is_block or self._depth):
            return self._in_prose(at, start)
        if is_code(text[max(self._last_end, at - _NEAR_CHARS) : at]):
            return None
        start, end = _extent_in_block(text, at, start if self._last_end or self._chars_to_spare < 0 else 0)
        self._skip_to(end, "marker")
        self._chars_to_spare -= end - start
        return _bare_text(text, start, end)

    def _in_prose(self, at: int, line_start: int) -> Match | None:
        """Match a generation in prose. A marker in mid-sentence counts only if a complete call follows."""
        text = self._text
        lead = text[line_start:at].rstrip(" \"'")
        end = _end_in_prose(text, at, limit := self._search_limit(at))
        self._chars_to_spare -= limit - at
        is_labelled = lead.rstrip("*").endswith((":", "：", "="))
        is_field = re.search(r"(?i)content\W{1,3}\Z", lead[-12:]) and len(lead) < 30
        match = _bare_text(text, line_start + len(lead) if is_labelled and not is_field else line_start, end)
        return match if is_labelled or not lead or (match and has_call(text[at:end])) else None


def _is_sentence(line: str) -> bool:
    return not line.startswith("# ") and (line.rstrip().endswith((".", "?", "!", "。", "？")) or line.count(" ") > 10)


def _ends_cut(value: Any) -> bool:
    while isinstance(value, dict | list) and value:
        value = next(reversed(value.values() if isinstance(value, dict) else value))
    return isinstance(value, Cut)


def _end_of_quote(message: str, error: Generation) -> int:
    """Find the end of the line on which the quoted text ends."""
    tail = (error.raw or "").rstrip()[-40:]
    end = message.find("\n", message.rfind(tail) + len(tail)) if tail and tail in message else message.find("\n")
    return len(message) if end < 0 or error.raw is None else end


# What may stand before the text: commands, comments and rules, and then a label.
_LEAD = (
    r"(?:\s*+(?:\$ .*+\n|(?:#|//) .*+\n|[-=*]{3,}+.*+\n))*+\s*+"
    rf"(?:(?:{RECORD_START}[^\n<]{{0,200}}?|[^\n<{{]{{0,30}}?)"
    r"(?i:(?P<content>content)|output|response|text|reply|result|raw|generat\w++|actual|got|assistant|answer|expected"
    r"|prompt|输出)(?: [\w()]{1,12}){0,2}\**[:：=]\**\s*+)?"
)
# Lines that a script or a reporter puts around a text, and a model does not write.
_OUTCOME = r"(?:expected|actual|should be|instead of|got)\b[\w ()]{0,30}+(?::|\W*+$)"
_FIELD = r"(?:tool[ _]?calls|finish[ _]?reason)\W{0,2}[:=]"
_ENDS_TEXT = rf"(?im)^[^\w\n]{{0,8}}+(?:{_OUTCOME}|{_FIELD})"
_STARTS_TEXT = (
    rf"(?im)^[^\w\n]{{0,8}}+(?:{_OUTCOME}|(?:\w++[ .])?(?:content|(?:raw|model) (?:output|response|text))\W{{0,2}}[:=])"
)
_SKETCH = (
    r"(?i)<(?:\w++[-_ ])?name>|\b(?:(?:function|tool)[-_]|func_?)name\b"
    r"|\{(?:json|args|arguments)\}|[>\s](?:\.\.\.|…)\s*+<"
)
_FIELD_CHARS = 300  # How far from a reply's content its other fields are looked for.


def _extent_in_block(text: str, marker: int, first: int) -> tuple[int, int]:
    """Find a text's start and end. It runs from `first`, or the last label before the marker, to the next label."""
    starts = [first, *(label.start() for label in _compiled(_STARTS_TEXT).finditer(text, first, marker))]
    label = _compiled(_ENDS_TEXT).search(text, marker)
    return starts[-1], label.start() if label else len(text)


def _end_in_prose(text: str, marker: int, limit: int) -> int:
    """A generation runs to the last line that starts or ends with a marker, and includes the answer after reasoning."""
    label = _compiled(_ENDS_TEXT).search(text, marker, limit)
    limit = label.start() if label else limit
    end = position = marker
    may_be_over = False
    for line in text[marker:limit].split("\n"):
        position += len(line) + 1
        bare = line.strip()
        if end == marker or ((bare.startswith(("<", "[")) or bare.endswith(">")) and markers_in(bare)):
            end, may_be_over = position - 1, bool(re.search(r"(?i)(?:call|end)\w*+\W{1,2}$", bare[-40:]))
        elif may_be_over and bare.endswith(":"):  # The reporter's words, before another example.
            break
    marked = text[marker:end].rstrip()
    if marked.endswith((">", "]", "}")) and not marked.endswith("think>"):
        return min(end, limit)
    answer = re.compile(r"\S").search(text, end, limit) if marked.endswith(">") else None
    paragraph = _compiled(_PARAGRAPH_END).search(text, answer.start() if answer else min(end, limit), limit)
    return paragraph.start() if paragraph else limit


def _bare_text(text: str, start: int, end: int) -> Match | None:
    """Match the text from `start` to `end`, without its label, if that text is a generation."""
    lead = _compiled(_LEAD).match(text, start, end)
    raw, is_cut = text[lead.end() if lead else start : end].strip(), False
    if raw.startswith(("'", '"')):
        value, stop = read_literal(raw)
        if isinstance(value, str) and not raw[stop:].strip(" ,;"):
            raw, is_cut = str(value), is_partial(value)
    raw = unescaped(raw) or raw
    if (is_template(raw) and not has_call(raw)) or not is_reply(raw):
        return None
    around = f"{text[max(start - _FIELD_CHARS, 0) : start]}\n{text[end : end + _FIELD_CHARS]}"
    is_content = bool(lead and lead["content"])
    if is_content and re.search(f"(?i){_FIELD}", around):
        finish = re.search(r"(?i)finish[ _]?reason\W{1,5}(\w++)", around)
        body = as_body({"message": {"content": raw}}, {"finish_reason": finish and finish[1]}, is_cut)
        return Match(start, end, PartKind.FIELDS, [body])
    return Match(start, end, _kind_of_text(raw), [Value("content" if is_content else "string", raw, is_cut)])


def _block_as_text(block: str) -> Match | None:
    return _bare_text(block, *_extent_in_block(block, 0, 0))


def _kind_of_text(raw: str) -> PartKind:
    """Tell a generation from a sketch of a call, which has placeholders."""
    return PartKind.SKETCH if len(raw) < 300 and re.search(_SKETCH, raw) else PartKind.GENERATION

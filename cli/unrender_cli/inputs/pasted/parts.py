"""Cuts a paste into parts: each piece of evidence, and the text between the pieces."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from unrender.message import Message
from unrender_cli.core.generation import Generation, ServerEvent, ServerReply, Source, origin_of
from unrender_cli.inputs.blocks import Block
from unrender_cli.inputs.kinds import KINDS, candidate_kinds
from unrender_cli.inputs.log_signs import is_in_a_call
from unrender_cli.inputs.pasted import chats
from unrender_cli.inputs.pasted.marked import is_template
from unrender_cli.inputs.pasted.prose import is_code
from unrender_cli.inputs.pasted.scan import scan
from unrender_cli.inputs.pasted.spans import Role, Span, role_of, spans
from unrender_cli.inputs.pasted.values import BARE_TEXTS, Evidence, Match, PartKind, Value

_SERVERS = [name for name in KINDS if name != "http"]
_PRINTED_OBJECT = r"[A-Z]\w++\(\w++=|\{'|content="


class PastePart(NamedTuple):
    """A piece of a paste. The text between two matches is a part with no `evidence`."""

    span: Span
    text: str
    source: Source
    kind: PartKind
    role: Role = ""
    evidence: Sequence[Evidence] = ()
    in_code: bool = False

    @property
    def last_line(self) -> int:
        return self.source.line + self.text.rstrip().count("\n")

    @property
    def values(self) -> list[Value]:
        return [piece for piece in self.evidence if isinstance(piece, Value)]

    @property
    def uses(self) -> set[str]:
        """The use of each value, with "event" for a `ServerEvent` and "generation" for a `Generation`."""
        return {
            piece.use if isinstance(piece, Value) else "event" if isinstance(piece, ServerEvent) else "generation"
            for piece in self.evidence
        }


def parts_of(text: str, file: str, *, is_report: bool) -> Iterator[PastePart]:
    if chat := list(_chat_parts(Span(text, 1, is_block=True), file, 0)):
        yield from chat
        return
    for span in (span._replace(in_report=is_report) for span in spans(text)):
        if span.is_block and (chat := list(_chat_parts(span, file, chats.start_of_copy(span.text)))):
            yield from chat
            continue
        logged = _read_as_log(span, file)
        if any(isinstance(item, Generation) and item.origin.kind != "paste" for item in logged):
            yield PastePart(span, span.text, Source(file, span.line), PartKind.LOG, span.role, logged)
            continue
        matches = list(scan(span, file))
        events = [item for item in logged if isinstance(item, ServerEvent)]  # The scan finds the printed replies.
        if events and not any(match.kind == PartKind.ERROR for match in matches):
            matches.insert(0, Match(0, 0, PartKind.LOG, events))
        if span.is_block and span.role == "raw" and not matches and span.text.strip():  # An answer with no markers.
            answer = span.text.removesuffix("\n")
            matches = [Match(0, len(answer), PartKind.GENERATION, [Value("string", answer)])]
        yield from _split_at(matches, span, file)


def printed_parts(text: str, source: Source) -> list[PastePart]:
    """Find the evidence in a text that holds only printed values."""
    span = Span(text, source.line, is_block=True)
    return list(_split_at(list(scan(span, source.file)), span, source.file))


def _chat_parts(span: Span, file: str, start: int) -> Iterator[PastePart]:
    """Split a copy of a chat into the replies and the text between them."""
    line, done = span.line, 0
    for reply in chats.replies(span.text[start:]):
        prompts = span.text[done : start + reply.start]
        yield PastePart(span, prompts, Source(file, line), PartKind.PROMPTS)
        source = Source(file, line + prompts.count("\n"))
        if reply.is_raw:
            yield PastePart(span, reply.text, source, PartKind.TERMINAL, span.role, (Value("string", reply.text),))
        elif not reply.message and re.match(_PRINTED_OBJECT, reply.text):
            printed = span._replace(text=reply.text, line=source.line)
            yield from _split_at(list(scan(printed, file)), printed, file)
        else:
            shown = Generation("", source, origin_of("paste"), reply=ServerReply(reply.message or Message(reply.text)))
            yield PastePart(span, reply.text, source, PartKind.CHAT_REPLY, span.role, (shown,))
        line, done = source.line + reply.text.count("\n"), start + reply.start + len(reply.text)


def _read_as_log(span: Span, file: str) -> tuple[Generation | ServerEvent, ...]:
    if not (names := candidate_kinds(span.text, _SERVERS)):
        return ()
    from unrender_cli.inputs.logs import Log, survey

    wrappers, line_counts = survey(span.text, names)
    if all(is_in_a_call(span.text, name) for name in line_counts):
        return ()
    log = Log(file, wrappers, None)
    items = [*log.feed(Block(span.text, span.line)), *log.finish()]
    return tuple(item for item in items if isinstance(item, Generation | ServerEvent))


def _split_at(matches: list[Match], span: Span, file: str) -> Iterator[PastePart]:
    """Make a part of each match, and of the text between the matches. That text may be the next match's label."""
    ends = [0, *(match.end for match in matches)]
    gaps = [span.text[end:start] for end, start in zip(ends, [*(match.start for match in matches), None], strict=True)]
    in_code = span.is_block and is_code("x".join(gaps))  # Each match counts as one name in the code.
    gap_kind = PartKind.CODE if in_code else PartKind.BLOCK if span.is_block else PartKind.PROSE
    if gap_kind == PartKind.BLOCK and is_template(span.text):
        gap_kind = PartKind.TEMPLATE
    line, role = span.line, span.role
    for gap, match in zip(gaps, [*matches, None], strict=True):
        if gap.strip():
            yield PastePart(span, gap, Source(file, line), gap_kind, span.role, in_code=in_code)
        line += gap.count("\n")
        if match:
            text = span.text[match.start : match.end]
            label = gap + (re.split(r"""[<{\["']""", text[:100], maxsplit=1)[0] if match.kind in BARE_TEXTS else "")
            if re.search(r"[^\W\d]{2}", re.sub(r"data:|event: \S+|\[DONE\]", "", label[-300:])):
                role = role_of(label) or (role if span.is_block and role != "request" else span.role)
            is_live_code = in_code and not re.search(r"(?:#|//).*\s*\Z", gap[-200:])  # A comment may show real output.
            yield PastePart(span, text, Source(file, line), match.kind, role, match.evidence, is_live_code)
            line += text.count("\n")

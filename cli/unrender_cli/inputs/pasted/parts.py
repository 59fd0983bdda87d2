"""All the evidence in a paste, each part with its place and its role."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from unrender.message import Message
from unrender_cli.core.generation import Generation, ServerEvent, ServerReply, Source, origin_of
from unrender_cli.core.message_builder import read_message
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


class PastePart(NamedTuple):
    """A piece of a paste. The text between two matches is a part with no `evidence`."""

    span: Span
    text: str
    source: Source
    kind: PartKind
    role: Role = ""
    evidence: tuple[Evidence, ...] = ()
    in_code: bool = False

    @property
    def last_line(self) -> int:
        return self.source.line + self.text.rstrip().count("\n")


def parts_of(text: str, file: str, *, is_report: bool) -> Iterator[PastePart]:
    if copied := list(_copied(Span(text, 1, is_block=True), file, 0)):
        yield from copied
        return
    for span in (span._replace(in_report=is_report) for span in spans(text)):
        if span.is_block and (copied := list(_copied(span, file, chats.start_of_copy(span.text)))):
            yield from copied
            continue
        logged = _logged(span, file)
        if any(isinstance(item, Generation) and item.origin.kind != "paste" for item in logged):
            yield PastePart(span, span.text, Source(file, span.line), PartKind.LOG, span.role, logged)
            continue
        matches = list(scan(span, file))
        logged = tuple(item for item in logged if isinstance(item, ServerEvent))  # The scan finds the printed replies.
        if logged and not any(match.kind == PartKind.ERROR for match in matches):
            matches.insert(0, Match(0, 0, PartKind.LOG, list(logged)))
        if span.is_block and span.role == "raw" and not matches and span.text.strip():  # An answer with no markers.
            answer = span.text.removesuffix("\n")
            matches = [Match(0, len(answer), PartKind.GENERATION, [Value("string", answer)])]
        yield from _placed(span, matches, file)


def printed_parts(text: str, source: Source) -> list[PastePart]:
    """Find the evidence in a text that holds only printed values."""
    span = Span(text, source.line, is_block=True)
    return list(_placed(span, list(scan(span, source.file)), source.file))


def _copied(span: Span, file: str, start: int) -> Iterator[PastePart]:
    """Split a copy of a chat into the replies and the text between them."""
    text, line, done = span.text, span.line, 0
    for reply in chats.replies(text[start:]):
        yield PastePart(span, between := text[done : start + reply.start], Source(file, line), PartKind.PROMPTS)
        line, done = line + between.count("\n"), start + reply.start
        if reply.is_raw:
            yield PastePart(
                span, reply.text, Source(file, line), PartKind.TERMINAL, span.role, (Value("string", reply.text),)
            )
        elif not reply.message and re.match(r"[A-Z]\w++\(\w++=|\{'|content=", reply.text):
            printed = span._replace(text=reply.text, line=line)
            yield from _placed(printed, list(scan(printed, file)), file)
        else:
            message = read_message(reply.message) if reply.message else Message(reply.text)
            generation = Generation("", Source(file, line), origin_of("paste"), reply=ServerReply(message))
            yield PastePart(span, reply.text, Source(file, line), PartKind.CHAT_REPLY, span.role, (generation,))
        line, done = line + reply.text.count("\n"), done + len(reply.text)


def _logged(span: Span, file: str) -> tuple[Generation | ServerEvent, ...]:
    if not (names := candidate_kinds(span.text, _SERVERS)):
        return ()
    from unrender_cli.inputs.logs import Log, survey

    wrappers, line_counts = survey(span.text, names)
    if all(is_in_a_call(span.text, name) for name in line_counts):
        return ()
    log = Log(file, wrappers, None)
    items = [*log.feed(Block(span.text, span.line)), *log.finish()]
    return tuple(item for item in items if isinstance(item, Generation | ServerEvent))


def _placed(span: Span, matches: list[Match], file: str) -> Iterator[PastePart]:
    ends = [0, *(match.end for match in matches)]
    gaps = [span.text[end:start] for end, start in zip(ends, [*(match.start for match in matches), None], strict=True)]
    in_code = span.is_block and is_code("x".join(gaps) if matches else span.text)
    kind = (
        PartKind.PROSE
        if not span.is_block
        else PartKind.CODE
        if in_code
        else PartKind.TEMPLATE
        if is_template(span.text)
        else PartKind.BLOCK
    )
    line, role = span.line, span.role
    for gap, match in zip(gaps, [*matches, None], strict=True):
        if gap.strip():
            yield PastePart(span, gap, Source(file, line), kind, span.role, in_code=in_code)
        line += gap.count("\n")
        if match:
            text = span.text[match.start : match.end]
            label = gap + (re.split(r"""[<{\["']""", text[:100], maxsplit=1)[0] if match.kind in BARE_TEXTS else "")
            if re.search(r"[^\W\d]{2}", re.sub(r"data:|event: \S+|\[DONE\]", "", label[-300:])):
                role = role_of(label) or (role if span.is_block and role != "request" else span.role)
            is_comment = bool(re.search(r"(?:#|//).*\s*\Z", gap[-200:]))
            yield PastePart(
                span, text, Source(file, line), match.kind, role, tuple(match.evidence), in_code and not is_comment
            )
            line += text.count("\n")

"""All the evidence in a paste, each part with its place and its role."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from unrender_cli.core.generation import Generation, ServerEvent, Source
from unrender_cli.inputs.blocks import Block
from unrender_cli.inputs.kinds import KINDS, candidate_kinds
from unrender_cli.inputs.log_signs import is_in_a_call
from unrender_cli.inputs.pasted import chats
from unrender_cli.inputs.pasted.finds import BARE_TEXTS, Evidence, Find, Pick
from unrender_cli.inputs.pasted.marked import is_template
from unrender_cli.inputs.pasted.scan import scan
from unrender_cli.inputs.pasted.setting import is_code
from unrender_cli.inputs.pasted.spans import Role, Span, role_of, spans

_SERVERS = [name for name in KINDS if name != "http"]


class Part(NamedTuple):
    """Evidence, or with nothing in `holds` the text between it."""

    span: Span
    text: str
    source: Source
    what: str
    role: Role = ""
    holds: tuple[Evidence, ...] = ()
    in_code: bool = False

    @property
    def last_line(self) -> int:
        return self.source.line + self.text.rstrip().count("\n")


def parts_of(text: str, file: str) -> Iterator[Part]:
    if copied := list(_copied(Span(text, 1, is_block=True), file, 0)):
        yield from copied
        return
    for span in spans(text):
        if span.is_block and (copied := list(_copied(span, file, chats.start_of_copy(span.text)))):
            yield from copied
            continue
        logged = _logged(span, file)
        if any(isinstance(item, Generation) and item.origin.kind != "paste" for item in logged):
            yield Part(span, span.text, Source(file, span.line), "a log", span.role, logged)
            continue
        finds = list(scan(span, file))
        logged = tuple(item for item in logged if isinstance(item, ServerEvent))  # The scan finds the printed replies.
        if logged and not any(find.what == "an error" for find in finds):
            finds.insert(0, Find(0, 0, "a log", list(logged)))
        yield from _placed(span, finds, file)


def printed_parts(text: str, source: Source) -> list[Part]:
    """Find the evidence in a text that holds only printed values."""
    span = Span(text, source.line, is_block=True)
    return list(_placed(span, list(scan(span, source.file)), source.file))


def _copied(span: Span, file: str, start: int) -> Iterator[Part]:
    """The replies in a copy of a chat, and the text between them."""
    text, line, done = span.text, span.line, 0
    for reply in chats.replies(text[start:]):
        yield Part(span, between := text[done : start + reply.start], Source(file, line), "prompts")
        line, done = line + between.count("\n"), start + reply.start
        if reply.is_raw:
            yield Part(
                span, reply.text, Source(file, line), "a terminal's copy", span.role, (Pick("string", reply.text),)
            )
        elif not reply.message and re.match(r"[A-Z]\w++\(\w++=|\{'|content=", reply.text):
            printed = span._replace(text=reply.text, line=line)
            yield from _placed(printed, list(scan(printed, file)), file)
        else:
            body = {"choices": [{"message": reply.message or {"role": "assistant", "content": reply.text}}]}
            yield Part(span, reply.text, Source(file, line), "a reply in a chat", span.role, (Pick("body", body),))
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


def _placed(span: Span, finds: list[Find], file: str) -> Iterator[Part]:
    ends = [0, *(find.end for find in finds)]
    gaps = [span.text[end:start] for end, start in zip(ends, [*(find.start for find in finds), None], strict=True)]
    in_code = span.is_block and is_code("x".join(gaps) if finds else span.text)
    what = (
        "prose" if not span.is_block else "code" if in_code else "a template" if is_template(span.text) else "a block"
    )
    line, role = span.line, span.role
    for gap, find in zip(gaps, [*finds, None], strict=True):
        if gap.strip():
            yield Part(span, gap, Source(file, line), what, span.role, in_code=in_code)
        line += gap.count("\n")
        if find:
            text = span.text[find.start : find.end]
            label = gap + (re.split(r"""[<{\["']""", text[:100], maxsplit=1)[0] if find.what in BARE_TEXTS else "")
            if re.search(r"[^\W\d]{2}", re.sub(r"data:|event: \S+|\[DONE\]", "", label[-300:])):
                role = role_of(label) or (role if span.is_block and role != "request" else span.role)
            is_comment = bool(re.search(r"(?:#|//).*\s*\Z", gap[-200:]))
            yield Part(span, text, Source(file, line), find.what, role, tuple(find.holds), in_code and not is_comment)
            line += text.count("\n")

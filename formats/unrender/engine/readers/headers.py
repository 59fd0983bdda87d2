"""Reads message headers that match no layout: those in another order, and those whose tokens a decoder dropped."""

import re
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import Final

from unrender.engine.emitter import Emitter
from unrender.engine.faults import Broken, CutOff
from unrender.engine.grammar.calls import Head
from unrender.engine.grammar.stripped import Stripped
from unrender.engine.grammar.turn import Grammar
from unrender.engine.readers.bodies import BODIES
from unrender.engine.readers.call import OpenCall
from unrender.engine.scan.patterns import MORE, NOTHING, Rule
from unrender.engine.scan.scanner import Reader
from unrender.events import Content, Reasoning
from unrender.tools import Tools

_MAX_HEADER_CHARS: Final = 300
_NO_CONTENT_TYPE: Final = re.compile(r"(?!(?:json|code|text|xml|analysis|commentary|final)\Z)[\w&-]+", re.IGNORECASE)


def read_header(emitter: Emitter, grammar: Grammar) -> Reader[tuple[str, str]]:
    """Read a header. Return "think", "answer", "call" with the tool's name, or "" if the body was consumed."""
    scanner, spec = emitter.scanner, grammar.spec
    header, start = spec.header, scanner.offset
    ends = re.compile("|".join(map(re.escape, [header.body, *(layout.text for layout in spec.messages.close)])))
    while not (end := ends.search(scanner.text, scanner.pos, scanner.pos + _MAX_HEADER_CHARS)):
        if scanner.done or len(scanner.text) - scanner.pos >= _MAX_HEADER_CHARS:
            break
        yield
    to, channel = re.escape(header.recipient), re.escape(header.channel) or "(?!)"
    if end and end[0] == header.body:
        text = scanner.text[scanner.pos : end.end()]
    else:  # With no token before the body, the header ends with the last word that can be part of one.
        window = scanner.text[scanner.pos : end.start() if end else scanner.pos + _MAX_HEADER_CHARS]
        words = re.match(rf"(?:\s*(?:<\|\w+\|> ?\w*|{to}[\w.-]*|json\b|<[|\w]*\Z))*", window)
        text = words[0] if words else ""
        if not text.startswith("<") and (end or not scanner.done or text != scanner.text[scanner.pos :]):
            return "answer", ""
    scanner.pos += len(text)
    recipients: list[str] = re.findall(rf"{to}([^\s<]+)", text)
    channels = re.findall(rf"{channel}\s*(\w+)", text)
    labels = (*header.reasoning, *header.content)
    recipient = next((name for name in reversed(recipients) if name not in labels), "")
    # A model that continues after its call writes the tool's answer itself, under the tool's name.
    author = re.match(rf"{re.escape(grammar.role_marker)}\s*([\w.-]+)", text)
    if author:
        yield from _skip_other_message(
            emitter, grammar, f"a message from `{author[1]}` is not the model's answer", start
        )
        return "", ""
    builtin = any(fnmatchcase(recipient, pattern) for pattern in header.builtin)
    if not end and scanner.done and scanner.pos == len(scanner.text) and recipient and not builtin:
        emitter.report_cut_off(start)
        return "", ""
    if builtin:
        yield from _skip_other_message(emitter, grammar, f"a message to `{recipient}` is not a tool call", start)
        return "", ""
    emitter.report(
        "nonstandard-form", "the message header differs from the one that the chat template writes", start, text
    )
    if name := recipient.removeprefix(header.namespace):
        return "call", _multiword_name(name, text.rpartition(header.recipient + recipient)[2], emitter.tools)
    label = (channels or recipients or [""])[-1]
    return "think" if label in header.reasoning else "answer", ""


def _multiword_name(name: str, rest: str, tools: Tools | None) -> str:
    """Add the following words to the name if a tool has that name, or else if they are no content type."""
    words = rest.partition("<")[0].rstrip().split(" ")[1:] if rest.startswith(" ") else []
    if tools is not None:
        for name_of_words in (" ".join([name, *words[:count]]) for count in range(len(words), -1, -1)):
            if name_of_words in tools:
                return name_of_words
    return " ".join([name, *takewhile(_NO_CONTENT_TYPE.fullmatch, words)])


def _skip_other_message(emitter: Emitter, grammar: Grammar, why: str, start: int) -> Reader[None]:
    scanner = emitter.scanner
    while (rule := scanner.search(grammar.message_end)) is MORE:
        yield
    emitter.report("builtin-recipient", why, start, scanner.since(start))
    if rule is not NOTHING:
        scanner.accept(rule)


def is_stripped(emitter: Emitter, words: Stripped) -> Reader[bool]:
    """Whether the first word is a header: text follows it without a space, or a second header comes."""
    scanner = emitter.scanner
    while (rule := scanner.match(words.sure_start)) is MORE:
        yield
    while rule is NOTHING and not words.later.complete.search(scanner.text, scanner.pos):
        if scanner.done:
            return False
        yield
    return True


def read_stripped(emitter: Emitter, words: Stripped) -> Reader[None]:
    """Read the rest of a text such as `analysisHm.assistantfinalYes.`"""
    scanner = emitter.scanner
    while (rule := scanner.match(words.first)) is MORE:
        yield
    message = "the special tokens of the message headers are missing; a server may have stripped them"
    emitter.report_on("missing-markers", message, scanner.offset, scanner.base + scanner.found.end(rule.last_group))
    while rule is not NOTHING:
        start, name = scanner.offset, scanner.captured(rule, "name")
        scanner.accept(rule)
        emitter.marker()
        emitter.field = Reasoning if rule.kind == "think" else Content
        scanner.keeping += 1
        if name:
            yield from _read_call(emitter, words, words.without_channel(name), start)
        elif rule.kind == "aside":
            while scanner.search(words.later) is MORE:
                yield
            emitter.report("builtin-recipient", "the message is not a tool call", start, scanner.since(start))
        scanner.keeping -= 1
        while True:
            rule = scanner.search(words.later)
            if scanner.run:
                emitter.text(scanner.run)
            if rule is not MORE:
                break
            yield


def _read_call(emitter: Emitter, words: Stripped, name: str, start: int) -> Reader[None]:
    call = OpenCall(emitter, head := Head(words.syntax), start)
    try:
        call.open(Rule("call", value=head), name)
        yield from BODIES[words.syntax.body](call)
        call.commit()
    except CutOff:
        emitter.report_cut_off(start)
    except Broken as fault:
        emitter.drop()
        emitter.text(emitter.scanner.since(start))
        emitter.report(fault.code, f"the call is kept as text: {fault.reason}", start)

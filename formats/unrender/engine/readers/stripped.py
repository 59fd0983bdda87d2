"""Reads messages with headers whose control tokens a decoder has dropped: `analysisHm.assistantfinalYes.`"""

from unrender.engine.emitter import Emitter
from unrender.engine.faults import Broken, CutOff
from unrender.engine.grammar.calls import Head
from unrender.engine.grammar.stripped import Stripped
from unrender.engine.readers.bodies import BODIES
from unrender.engine.readers.call import OpenCall
from unrender.engine.scan.patterns import MORE, NOTHING, Rule
from unrender.engine.scan.scanner import Reader
from unrender.events import Content, Reasoning


def is_stripped(emitter: Emitter, words: Stripped) -> Reader[bool]:
    """The first word is an everyday one, so it is a header only if text is glued to it, or a second one follows."""
    scanner = emitter.scanner
    while (rule := scanner.match(words.sure_start)) is MORE:
        yield
    while rule is NOTHING and not words.later.complete.search(scanner.text, scanner.pos):
        if scanner.done:
            return False
        yield
    return True


def read_stripped(emitter: Emitter, words: Stripped) -> Reader[None]:
    """Read all the rest of the text."""
    scanner = emitter.scanner
    while (rule := scanner.match(words.first)) is MORE:
        yield
    message = "the tokens of the headers are missing; a server may have stripped them"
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

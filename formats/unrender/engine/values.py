"""The one value reader: JSON, Python's literals or Gemma's in, JSON out, as the text arrives.

Nesting is an explicit stack, since resuming a chain of generators costs more the deeper it is.
"""

import json
from collections.abc import Callable

from unrender.diagnostics import Diagnostic
from unrender.engine.dialects import Dialect
from unrender.engine.draft import Draft
from unrender.engine.faults import MAX_DEPTH, Broken, CutOff, too_deep, unexpected
from unrender.engine.patterns import MORE, NOTHING, Rule
from unrender.engine.scalars import CONSTANTS, number, quoted
from unrender.engine.scanner import Reader, Scanner
from unrender.engine.strings import Write, read_delimited, read_quoted

JSON = Dialect()

# Given a key of the outermost object, a function that types its delimited string, or None to leave it a string.
Retyper = Callable[[str], Callable[[str, int], str] | None]


def discard(_: str) -> None:
    """Where the value of a repeated key is written."""


def read_value(
    draft: Draft, dialect: Dialect, write: Write, inside: str = "", arguments: str = "", retyper: Retyper | None = None
) -> Reader[None]:
    """Read one value, after which the closer `inside` is due.

    With `arguments`, "}" or ")", read a call's arguments instead, from after their opening bracket up to that closer.
    """
    scanner = draft.scanner
    stack: list[tuple[str, set[str] | None, str]] = []
    keys: set[str] | None = None  # Of the innermost container, unless that is a list.
    closer, choice = inside, dialect.value
    key = comma = ""
    repeated: tuple[int, int, str, Write] | None = None
    parentheses: list[tuple[Write, list[str]]] = []
    at_item = bool(arguments)
    if arguments:
        stack.append((closer, keys, comma))
        closer, keys, choice = arguments, set(), dialect.key if arguments == "}" else dialect.keyword
        write("{")
    try:
        while True:
            run = None
            if at_item and not retyper and (keys is not None or closer == "]"):
                run = dialect.runs[closer].read(scanner.text, scanner.pos, keys)
            at_item = False
            if run:
                write(comma + run[0])
                comma, scanner.pos = ", ", run[1]
                if at_item := scanner.text[run[1] - 1] == ",":
                    continue
                scanner.pos += 1
                kind = "closed"
            else:
                while (rule := scanner.match(choice)) is MORE:
                    yield
                kind = rule.kind

            if kind == "closed":
                write("]" if keys is None else "}")
                closer, keys, comma = stack.pop()
            elif kind == "nothing":
                what = "a value" if choice is dialect.value else "a comma" if choice is dialect.separator else "a key"
                raise unexpected(scanner, choice, what)
            elif kind == "comma":
                scanner.accept(rule)
                comma, at_item = ", ", True
                choice = dialect.value if keys is None else dialect.key if closer == "}" else dialect.keyword
                continue
            elif kind == "close" or kind == "marker":
                after_value = choice is dialect.separator
                if not stack or (choice is dialect.value and keys is not None):
                    raise Broken("expected a value")
                if rule.value != closer:
                    json_arguments = len(stack) == 1 and arguments == "}" and not dialect.delimiter
                    _assume_bracket(draft, rule, closer, stack[-1][0], after_value and not json_arguments)
                else:
                    scanner.accept(rule)
                    if comma and not after_value and not dialect.python:
                        _report_foreign(draft, "a trailing comma", scanner.offset - 1)
                if closer == ")" and keys is None:
                    write, inner = parentheses.pop()
                    write("".join(inner) if after_value and not comma else f"[{''.join(inner)}]")
                else:
                    write("]" if keys is None else "}")
                closer, keys, comma = stack.pop()
            elif keys is not None and choice is not dialect.value:
                key = take_key(draft, rule) if kind == "key" else (yield from read_key(draft, dialect, rule))
                if key in keys and repeated is None:
                    repeated, write = (len(stack), scanner.offset, key, write), discard
                keys.add(key)
                write(f"{comma}{quoted(key)}: ")
                comma, choice = "", dialect.value
                continue
            else:
                scanner.accept(rule)
                write(comma)
                if kind == "open":
                    stack.append((closer, keys, comma))
                    if len(stack) > MAX_DEPTH + bool(arguments):
                        raise too_deep()
                    closer, comma, at_item = rule.value, "", True
                    keys, choice = (set(), dialect.key) if closer == "}" else (None, dialect.value)
                    if closer == ")":  # Only its end tells a tuple from one value in parentheses.
                        parentheses.append((write, inner := []))
                        write = inner.append
                        if not dialect.python:
                            _report_foreign(draft, "a tuple", scanner.offset - 1)
                    else:
                        write("[" if keys is None else "{")
                    continue
                if kind == "word":
                    write(_word(draft, dialect, scanner.found[rule.groups["word"]]))
                elif retyper and len(stack) == 1 and (retype := retyper(key)):
                    start, pieces = scanner.offset, list[str]()
                    yield from _read_string(draft, dialect, rule, closer, pieces.append)
                    write(retype(json.loads("".join(pieces)), start))
                else:
                    yield from _read_string(draft, dialect, rule, closer, write)

            # A value has ended.
            if not stack:
                return
            if repeated and repeated[0] == len(stack):
                _, start, key, write = repeated
                repeated = None
                report_repeated(draft, key, start)
            choice = dialect.separator
    except Broken as fault:
        fault.depth += len(stack)
        raise


def _assume_bracket(draft: Draft, found: Rule, due: str, enclosing: str, allowed: bool) -> None:
    """A bracket can be missing in one place only, if the enclosing one or the call's closer follows."""
    if not allowed or not (found.kind == "marker" or found.value == enclosing):
        raise Broken(f"expected `{due}`")
    draft.report("repaired-value", f"a `{due}` is missing", draft.scanner.offset)


def take_key(draft: Draft, rule: Rule) -> str:
    """Consume a key that has just matched as a whole, up to its value."""
    scanner = draft.scanner
    found, group = scanner.found, rule.groups["key"]
    scanner.pos = found.end()
    if rule.tolerated:
        _report_foreign(draft, f"the key `{found[group]}`", scanner.base + found.start(group))
    return found[group].rstrip() if rule.value == "bare" else found[group]


def read_key(draft: Draft, dialect: Dialect, rule: Rule) -> Reader[str]:
    """Read a key whose opening quote has just matched, and the colon after it."""
    scanner = draft.scanner
    scanner.accept(rule)
    pieces: list[str] = []
    yield from _read_string(draft, dialect, rule, ":", pieces.append)
    while (colon := scanner.match(dialect.colon)) is MORE:
        yield
    if colon is NOTHING:
        raise unexpected(scanner, dialect.colon, "a colon")
    scanner.accept(colon)
    key: str = json.loads("".join(pieces))
    return key


def _read_string(draft: Draft, dialect: Dialect, rule: Rule, inside: str, write: Write) -> Reader[None]:
    if rule.kind == "delimited":
        return read_delimited(draft, dialect, write)
    quote, raw = rule.value
    if dialect.delimiter or (quote == "'" and not dialect.python):
        _report_foreign(draft, f"a string in {quote}quotes{quote}", draft.scanner.offset - 1)
    return read_quoted(draft, dialect, quote, raw, inside, write)


def _word(draft: Draft, dialect: Dialect, word: str) -> str:
    scanner = draft.scanner
    start = scanner.offset - len(word)
    word = word.rstrip()
    scanner.pos = start + len(word) - scanner.base
    value = CONSTANTS.get(word) or number(word)
    if value is None and dialect.delimiter:
        draft.report("repaired-value", "a string has no delimiters", start)
        return quoted(word)
    if value is None:
        at_end = scanner.done and scanner.pos == len(scanner.text)
        raise CutOff() if at_end else Broken(f"`{word[:40]}` is not a value")
    if value != word and not dialect.python:
        _report_foreign(draft, f"`{word[:40]}`", start)
    return value


def _report_foreign(draft: Draft, what: str, start: int) -> None:
    if draft.foreign_noted != draft.index:  # One such literal is seldom alone.
        draft.foreign_noted = draft.index
        draft.report("nonstandard-form", f"{what} is not in the format's own syntax", start)


def report_repeated(draft: Draft, key: str, start: int) -> None:
    """The value from `start` to the cursor belongs to a key that has one already."""
    message = f"the key `{key}` is repeated; its first value stands"
    draft.report("duplicate-key", message, start, draft.scanner.since(start))


def read_whole(text: str, dialect: Dialect = JSON) -> tuple[str, list[Diagnostic]]:
    """The one value that is all of `text` as JSON, and what there is to say about it. Raises `Broken`."""
    scanner = Scanner()
    scanner.close(text, None)
    draft = Draft(scanner)
    pieces: list[str] = []
    try:
        next(read_value(draft, dialect, pieces.append), None)
    except CutOff:
        raise Broken("the value is not complete") from None
    if scanner.take_rest().strip():
        raise Broken("text follows the value")
    return "".join(pieces), [event for event in draft.events if isinstance(event, Diagnostic)]

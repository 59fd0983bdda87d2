"""The value reader: takes JSON, Python's literals or Gemma's, and writes JSON as the text arrives.

Nesting uses an explicit stack, since resuming a chain of generators costs more the deeper it is.
"""

import json
from collections.abc import Callable

from unrender.diagnostics import Diagnostic
from unrender.engine.emitter import Emitter
from unrender.engine.faults import MAX_DEPTH, Broken, CutOff, Incomplete, too_deep, unexpected
from unrender.engine.grammar.dialects import Dialect
from unrender.engine.scan.patterns import MORE, NOTHING, Choice, Rule
from unrender.engine.scan.plain_members import PlainMembers
from unrender.engine.scan.scanner import Reader, Scanner
from unrender.engine.values.strings import Write, read_delimited, read_quoted
from unrender.text.json_text import CONSTANTS, loads, number, quoted

# Given a key of the outermost object, a function that types its delimited string, or None to leave it a string.
Retyper = Callable[[str], Callable[[str, int], str] | None]
JSON, PYTHON = Dialect(), Dialect(python=True)


def discard(_: str) -> None:
    """Ignore the text. The value of a repeated key is written here."""


class _Container:
    """An object, a list, or the outside of all of them. It writes its own punctuation."""

    def __init__(self, closer: str, write: Write, keyed: bool) -> None:
        self.closer = closer
        self.keys: set[str] | None = set() if keyed else None
        self.key = ""
        self.comma = ""  # What goes before the next member or item.
        self.repeated_at = -1  # Where the value of a repeated key starts, while that is being read.
        self._outer = self.write = write
        self._inner: list[str] | None = None

    def open(self) -> None:
        if self.keys is None and self.closer == ")":  # Only its end tells a tuple from one value in parentheses.
            self._inner = []
            self.write = self._inner.append
        else:
            self.write("[" if self.keys is None else "{")

    def add_key(self, keys: set[str], key: str, offset: int) -> None:
        if key in keys:
            self.repeated_at, self.write = offset, discard
        keys.add(key)
        self.write(f"{self.comma}{quoted(key)}: ")
        self.key, self.comma = key, ""

    def end_repeated(self, emitter: Emitter) -> None:
        report_repeated(emitter, self.key, self.repeated_at)
        self.repeated_at, self.write = -1, self._outer

    def close(self) -> None:
        if self._inner is None:
            self.write("]" if self.keys is None else "}")
        else:
            inner = "".join(self._inner)
            self._outer(inner if inner and not self.comma else f"[{inner}]")


def read_value(
    emitter: Emitter,
    dialect: Dialect,
    write: Write,
    inside: str = "",
    arguments: str = "",
    retyper: Retyper | None = None,
) -> Reader[None]:
    """Read one value. `inside` is the closer that is expected after it.

    With `arguments`, "}" or ")", read a call's arguments instead, from after their opening bracket up to that closer.
    """
    scanner = emitter.scanner
    top = _Container(arguments or inside, write, keyed=bool(arguments))
    stack = [top] if arguments else []
    choice: Choice | None = dialect.value  # None at the start of a member or an item.
    if arguments:
        write("{")
        choice = None
    try:
        while True:
            if choice is None and not retyper and len(stack) < MAX_DEPTH and _take_run(scanner, dialect, top):
                if scanner.text[scanner.pos - 1] == ",":
                    continue
                scanner.pos += 1
                stack.pop().close()
            else:
                choice = choice or (
                    dialect.value if top.keys is None else dialect.key if top.closer == "}" else dialect.keyword
                )
                while (rule := scanner.match(choice)) is MORE:
                    yield
                kind = rule.kind
                if rule is NOTHING:
                    what = (
                        "a value" if choice is dialect.value else "a comma" if choice is dialect.separator else "a key"
                    )
                    raise unexpected(scanner, choice, what)
                if kind == "comma":
                    scanner.accept(rule)
                    top.comma, choice = ", ", None
                    continue
                if kind == "close" or kind == "marker":
                    _take_closer(emitter, dialect, rule, choice, stack, inside, arguments)
                    stack.pop().close()
                elif top.keys is not None and choice is not dialect.value:
                    key = take_key(emitter, rule) if kind == "key" else (yield from read_key(emitter, dialect, rule))
                    top.add_key(top.keys, key, scanner.offset)
                    choice = dialect.value
                    continue
                else:
                    scanner.accept(rule)
                    top.write(top.comma)
                    if kind == "open":
                        stack.append(top := _Container(rule.value, top.write, keyed=rule.value == "}"))
                        if len(stack) > MAX_DEPTH + bool(arguments):
                            raise too_deep()
                        if rule.value == ")" and not dialect.python:
                            _report_foreign(emitter, "a tuple", scanner.offset - 1)
                        top.open()
                        choice = None
                        continue
                    if rule.value == "unopened":
                        start = scanner.base + scanner.found.start(rule.groups["word"])
                        emitter.report("repaired-value", "a string has no opening delimiter", start)
                        top.write(quoted(scanner.found[rule.groups["word"]]))
                    elif kind == "word":
                        top.write(_word(emitter, dialect, scanner.found[rule.groups["word"]]))
                    elif retyper and len(stack) == 1 and (retype := retyper(top.key)):
                        start, pieces = scanner.offset, list[str]()
                        yield from _read_string(emitter, dialect, rule, top.closer, pieces.append)
                        top.write(retype(json.loads("".join(pieces)), start))
                    else:
                        yield from _read_string(emitter, dialect, rule, top.closer, top.write)

            # A value has ended.
            if not stack:
                return
            top, choice = stack[-1], dialect.separator
            if top.repeated_at >= 0:
                top.end_repeated(emitter)
    except Broken as fault:
        fault.depth += len(stack)
        raise


def _take_run(scanner: Scanner, dialect: Dialect, top: _Container) -> bool:
    """Consume the plain members or items at the cursor, up to after a comma or to before the closer."""
    if (top.keys is None and top.closer == ")") or scanner.pos == len(scanner.text):
        return False
    plain: PlainMembers = dialect.plain_members(top.closer)
    run, scanner.pos = plain.read(scanner.text, scanner.pos, top.keys)
    if run:
        top.write(top.comma + run)
        top.comma = ", "
    return bool(run)


def _take_closer(
    emitter: Emitter,
    dialect: Dialect,
    found: Rule,
    choice: Choice,
    stack: list[_Container],
    inside: str,
    arguments: str,
) -> None:
    """Consume the expected closing bracket, or assume it if an outer closer follows a value."""
    scanner, after_value = emitter.scanner, choice is dialect.separator
    if not stack or (choice is dialect.value and stack[-1].keys is not None):
        raise Broken("expected a value")
    due = stack[-1].closer
    if found.value == due:
        scanner.accept(found)
        if stack[-1].comma and not after_value and not dialect.python:
            _report_foreign(emitter, "a trailing comma", scanner.offset - 1)
        return
    enclosing = stack[-2].closer if len(stack) > 1 else inside
    more_may_be_due = len(stack) == 1 and arguments == "}" and not dialect.delimiter
    if not after_value or more_may_be_due or not (found.kind == "marker" or found.value == enclosing):
        raise Broken(f"expected `{due}`")
    emitter.report("repaired-value", f"a `{due}` is missing", scanner.offset)


def take_key(emitter: Emitter, rule: Rule) -> str:
    """Consume a key that has just matched completely, up to its value."""
    scanner = emitter.scanner
    found, group = scanner.found, rule.groups["key"]
    scanner.pos = found.end()
    if rule.tolerated:
        _report_foreign(emitter, f"the key `{found[group]}`", scanner.base + found.start(group))
    return found[group].rstrip() if rule.value == "bare" else found[group]


def read_key(emitter: Emitter, dialect: Dialect, rule: Rule) -> Reader[str]:
    """Read a key whose opening quote has just matched, and the colon after it."""
    scanner = emitter.scanner
    scanner.accept(rule)
    pieces: list[str] = []
    yield from _read_string(emitter, dialect, rule, ":", pieces.append)
    while (colon := scanner.match(dialect.colon)) is MORE:
        yield
    if colon is NOTHING:
        raise unexpected(scanner, dialect.colon, "a colon")
    scanner.accept(colon)
    key: str = json.loads("".join(pieces))
    return key


def _read_string(emitter: Emitter, dialect: Dialect, rule: Rule, inside: str, write: Write) -> Reader[None]:
    if rule.kind == "delimited":
        return read_delimited(emitter, dialect, write)
    quote, raw = rule.value
    if dialect.delimiter or (quote == "'" and not dialect.python):
        _report_foreign(emitter, f"a string in {quote}quotes{quote}", emitter.scanner.offset - 1)
    return read_quoted(emitter, dialect, quote, raw, inside, write)


def _word(emitter: Emitter, dialect: Dialect, word: str) -> str:
    scanner = emitter.scanner
    start = scanner.offset - len(word)
    word = word.rstrip()
    scanner.pos = start + len(word) - scanner.base
    value = CONSTANTS.get(word) or number(word, zero_padded=dialect.python)
    if value is None and dialect.delimiter:
        emitter.report("repaired-value", "a string has no delimiters", start)
        return quoted(word)
    if value is None:
        at_end = scanner.done and scanner.pos == len(scanner.text)
        raise CutOff() if at_end else Broken(f"`{word[:40]}` is not a value")
    if value != word and not dialect.python:
        _report_foreign(emitter, f"`{word[:40]}`", start)
    return value


def _report_foreign(emitter: Emitter, what: str, start: int) -> None:
    if emitter.last_noted_call != emitter.index:  # Report only the first such literal in a call.
        emitter.last_noted_call = emitter.index
        emitter.report("nonstandard-form", f"{what} is not in the format's own syntax", start)


def report_repeated(emitter: Emitter, key: str, start: int) -> None:
    """Report that the value from `start` to the cursor belongs to a repeated key."""
    message = f"the key `{key}` is repeated; the first value is used"
    emitter.report("duplicate-key", message, start, emitter.scanner.since(start))


class CompleteText:
    """Reads the values in a text one by one. The caller takes what stands between them from `scanner`."""

    def __init__(self, text: str) -> None:
        self.scanner = Scanner()
        self.scanner.close(text, None)
        self._emitter = Emitter(self.scanner)

    def value(self, dialect: Dialect, inside: str = "", arguments: str = "") -> str:
        """Read the next value as JSON. Raises `Broken` or `CutOff`."""
        pieces: list[str] = []
        next(read_value(self._emitter, dialect, pieces.append, inside, arguments), None)
        return "".join(pieces)

    def end(self) -> list[Diagnostic]:
        """Return the diagnostics for the values. Raises `Broken` if text is left."""
        if self.scanner.take_rest().strip():
            raise Broken("text follows the value")
        return [event for event in self._emitter.events if isinstance(event, Diagnostic)]


def read_complete(text: str, dialect: Dialect = JSON) -> tuple[str, list[Diagnostic]]:
    """Read all of `text` as one value. Return its JSON and the diagnostics. Raises `Broken`."""
    whole = CompleteText(text)
    try:
        return whole.value(dialect), whole.end()
    except CutOff:
        raise Incomplete("the value is not complete") from None


def as_arguments(value: str) -> tuple[str, list[Diagnostic]]:
    """Return the arguments in a JSON value: the object itself, an object inside a string, or `{}`."""
    text = loads(value).strip() if value.startswith('"') else value
    arguments, diagnostics = ("{}", []) if text in ("", "null") else read_complete(text)
    if not arguments.startswith("{"):
        raise Broken("the arguments are not an object")
    return arguments, diagnostics

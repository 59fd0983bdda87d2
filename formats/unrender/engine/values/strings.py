"""Reads a string of any dialect, from after its opening quote, and writes it as JSON while it arrives."""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from typing import Final

from unrender.diagnostics import Severity
from unrender.engine.emitter import Emitter
from unrender.engine.faults import Broken, CutOff
from unrender.engine.grammar.dialects import Dialect, requoted
from unrender.engine.scan.patterns import MORE, NOTHING, Atom, Choice, Rule, mark, one_of
from unrender.engine.scan.scanner import Reader, Scanner
from unrender.text.json_text import escaped

Write = Callable[[str], object]

_ESCAPES: Final = dict(zip("\\'\"abfnrtv\n", [*"\\'\"\a\b\f\n\r\t\v", ""], strict=True))
_PATH_REPAIR: Final = "a path with single backslashes, which is kept as written"
_IN_JSON: Final = frozenset('\\"/bfnrt')
DRIVE: Final = re.compile(r":\\(?<=\W[A-Za-z]:\\)")
_STEPS: Final = Atom(r"""(?:\\[^\\:*?"'<>|\n]{0,255}+){1,32}+""")
_PATH: Final = Choice(
    [
        Rule("folder", (_STEPS, Atom(r"(?:(?<=\\)|\Z)"), mark("ahead"), one_of("\"'"), one_of(r",)}\]"))),
        Rule("path", (_STEPS,)),
    ]
)
_NO_JSON_ESCAPE: Final = re.compile(r"\\(?![/bfnrt]|u[0-9a-fA-F]{4})")
_NO_USUAL_ESCAPE: Final = re.compile(r"\\(?![nrt]|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|U00[0-9a-fA-F]{6}|N\{|033)")
_NAMES: Final = re.compile(r"(?:\\[a-z][a-z0-9_.-][^\\]*+)++\\?")


def read_quoted(emitter: Emitter, dialect: Dialect, quote: str, raw: bool, inside: str, write: Write) -> Reader[None]:
    """Read a quoted string. `inside` is the closer that is expected after it, or ":" for a key."""
    scanner = emitter.scanner
    start = scanner.offset - len(quote)
    quoting = dialect.quoting(quote, raw, False)
    suspect = False
    repairs: dict[str, None] = {}
    write('"')
    while True:
        if run := scanner.take(quoting.run):
            write(requoted(run) if quoting.requotes else run)
        if scanner.pos == len(scanner.text):
            if scanner.done:
                raise CutOff
            if write is emitter.write:
                emitter.passthrough = quoting.passthrough
            yield
            continue
        if scanner.text[scanner.pos] == "\\" and not raw:
            starts_string = scanner.offset == start + len(quote) + len("C:")
            if path := (yield from read_drive_path(scanner, starts_string, dialect.python)):
                write(escaped(path))
                repairs[_PATH_REPAIR] = None
                continue
        rule = scanner.match(quoting.specials)
        if rule is MORE:
            yield
            continue
        token = scanner.found[0]
        if rule.kind == "marker":
            raise Broken("a string is not closed")
        if rule.kind == "quote":
            if len(quote) == 3:
                scanner.pos += 3
                break
            ends = dialect.string_end(inside, suspect)
            while (end := scanner.match(ends, 1)) is MORE:
                yield
            if end.kind == "end":
                scanner.pos += 1
                break
            if end.value == quote and len(scanner.found[0]) > 1:  # Python joins adjacent literals.
                scanner.accept(end)
                continue
            repairs["an unescaped quote"] = None
            suspect = True
            quoting = dialect.quoting(quote, raw, suspect)
        scanner.pos += len(token)
        text, repair = (token, "") if raw else _decode(rule.kind, token, dialect.python or quote == "'")
        is_json = (rule.kind == "code" and token[1] == "u" and not raw) or (token == "\\/" and not dialect.python)
        write(token if is_json else escaped(text))
        if repair and not is_json and not (len(quote) == 3 and rule.kind == "character"):
            repairs[repair] = None
    write('"')
    if repairs:
        # Some templates with Python calls escape nothing, so there this is only a note.
        severity: Severity | None = "note" if dialect.python and not suspect and _PATH_REPAIR not in repairs else None
        emitter.report("repaired-value", f"a string holds {' and '.join(repairs)}", start, severity=severity)


def _decode(kind: str, token: str, python: bool) -> tuple[str, str]:
    """Decode a special token of a string. Return its text, and what is wrong with the token."""
    if kind in ("character", "quote"):
        return token, "a raw line break or control character" if token < " " else ""
    if kind == "code" and (code := int(token[2:], 16)) <= 0x10FFFF and (python or token[1] == "u"):
        return chr(code), ""
    if kind == "name" and python:
        with suppress(KeyError):
            return unicodedata.lookup(token[3:-1]), ""
    if kind == "octal" and python:
        return chr(int(token[1:], 8)), ""
    if kind == "escape" and token[1] in _ESCAPES and (python or token[1] in _IN_JSON):
        return _ESCAPES[token[1]], ""
    if token == "\\'":
        return "'", "a needless escape"
    return token, "an invalid backslash escape"


def read_delimited(emitter: Emitter, dialect: Dialect, write: Write) -> Reader[None]:
    """Read a string between two tokens, in which nothing is escaped."""
    scanner = emitter.scanner
    start = scanner.offset
    write('"')
    while True:
        rule = scanner.search(dialect.delimited_end)
        if scanner.run:
            write(escaped(scanner.run))
        if rule is not MORE:
            break
        if write is emitter.write:
            emitter.passthrough = dialect.delimited_passthrough
        yield
    if rule is NOTHING or (rule.kind == "unclosed" and scanner.finish == "length"):
        raise CutOff
    if rule.kind == "unclosed":
        emitter.report("repaired-value", "the last string is not closed", start)
    else:
        scanner.accept(rule)
    write('"')


def read_drive_path(scanner: Scanner, starts_string: bool, python: bool) -> Reader[str]:
    """Consume and return the rest of a Windows path with single backslashes, if one is at the cursor."""
    drive = scanner.behind()
    if not DRIVE.search(f"{drive}\\"):
        return ""
    while (rule := scanner.match(_PATH)) is MORE:
        yield
    if rule is NOTHING:
        return ""
    path = scanner.text[scanner.pos : scanner.found.end(rule.last_group)]
    path = path if rule.kind == "folder" else path.removesuffix("\\")  # It escapes what follows.
    if len(path) < 2 or "\\\\" in scanner.found[0] or not _is_path(drive[1], path, starts_string, python):
        return ""
    scanner.pos += len(path)
    return path


def _is_path(letter: str, path: str, starts_string: bool, python: bool) -> bool:
    if (_NO_USUAL_ESCAPE if python else _NO_JSON_ESCAPE).search(path.removesuffix("\\")):
        return True
    # Each backslash could be an escape, as it is in "Plan A:\nwalk" and in "if x:\n\treturn".
    if not (python and _NAMES.fullmatch(path)) or letter in "ABQ":
        return False
    if starts_string:
        return letter.isupper() or letter in "cdef"
    return letter.isupper() and 1 < path.count("\\") > path.count("\\n")

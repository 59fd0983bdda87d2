"""Values that are written as bare text, so that a schema or a guess has to tell `7` from `"7"`."""

import json
import re
from typing import Final

from unrender.engine.emitter import Emitter
from unrender.engine.faults import Broken
from unrender.engine.values.nested import read_complete
from unrender.engine.values.strings import Write
from unrender.text.json_text import CONSTANTS, escaped, number, quoted
from unrender.tools import STRING, Types

ANY_JSON: Final[Types] = ("null", "boolean", "number", "array", "object", "quoted string")

_MAY_BE_SCALAR: Final = re.compile(r"\s*+(?:[-+.\d][\w.+-]*+|[a-zA-Z]{0,5})\s*+")
_INTEGER: Final = re.compile(r"-?\d++(?:\.0++)?(?:[eE]\+?\d++)?")
_OPENERS: Final = {"array": "[", "object": "{", "quoted string": '"'}
_GUESSED: Final[Types] = ("number", "array", "object")
_MAX_UNDECIDED_PIECES: Final = 32  # After this many, a value waits for its end.


class BareValue:
    """Collects a value until it can only be a string, and from then on writes it as it arrives."""

    __slots__ = ("_emitter", "_key", "_pieces", "_start", "_types", "_write", "streaming")

    def __init__(self, emitter: Emitter, key: str, types: Types | None, write: Write) -> None:
        self._emitter = emitter
        self._key = key
        self._types = types
        self._write = write
        self._start = emitter.scanner.offset
        self._pieces: list[str] = []
        self.streaming = types == STRING
        if self.streaming:
            write('"')
        else:
            emitter.waiting_from = self._start

    def add(self, text: str) -> None:
        if self.streaming:
            self._write(escaped(text))
            return
        self._pieces.append(text)
        may_be_text = self._types is None or "string" in self._types
        if may_be_text and len(self._pieces) < _MAX_UNDECIDED_PIECES and not self._emitter.scanner.done:
            so_far = "".join(self._pieces)
            openers = [_OPENERS.get(kind) for kind in self._types or _GUESSED]
            if not _MAY_BE_SCALAR.fullmatch(so_far) and so_far.lstrip()[0] not in openers:
                self.streaming = True
                self._emitter.waiting_from = -1
                self._write(f'"{escaped(so_far)}')

    def close(self) -> None:
        if self.streaming:
            self._write('"')
        else:
            self._emitter.waiting_from = -1
            self._write(typed(self._emitter, self._key, self._types, "".join(self._pieces), self._start))


def typed(emitter: Emitter, key: str, types: Types | None, text: str, start: int) -> str:
    """Convert `text`, which was read from `start`, to JSON of the first type that fits."""
    if types is None:
        exact = text == text.strip()
        value = exact and (CONSTANTS.get(text) or _convert(emitter, text, _GUESSED, start, lenient=False))
        if value:
            emitter.report("guessed-type", f"no tool schema gives the type of `{key}`, so it was guessed", start)
    elif len(types) > 1 and f'"{text}"' in types:
        value = None
    else:
        value = _convert(emitter, text.strip(), types, start, lenient="string" not in types)
        if not value and "string" not in types:
            declared = "JSON" if types is ANY_JSON else " or ".join(types)
            emitter.report("type-mismatch", f"the value of `{key}` is not {declared}, so it stays text", start)
    return value or quoted(text)


def _convert(emitter: Emitter, text: str, types: Types, start: int, lenient: bool) -> str | None:
    """Convert to the first type that fits. With `lenient`, a string is not allowed, so repairs are made."""
    for kind in types if text else ():
        if kind in ("integer", "number"):
            value = number(text, zero_padded=lenient)
            if value and (kind == "number" or _INTEGER.fullmatch(value)):
                return value
        elif kind == "boolean" and text.lower() in ("true", "false"):
            return text.lower()
        elif kind == "null" and text.lower() in ("null", "none"):
            return "null"
        elif text[0] == _OPENERS.get(kind) or (lenient and kind == "array" and text[0] == "("):
            return _convert_nested(emitter, text, start, lenient)
    return None


def _convert_nested(emitter: Emitter, text: str, start: int, lenient: bool) -> str | None:
    try:
        value, diagnostics = read_complete(text)
    except Broken as fault:
        if fault.code == "too-deep":
            raise Broken(fault.reason, code=fault.code) from None
        return _convert_escaped(emitter, text, start) if lenient and '\\"' in text else None
    # Templates write these values as JSON or as Python, so only what neither allows is reported.
    repairs = [diagnostic for diagnostic in diagnostics if diagnostic.severity != "note"]
    if not lenient and any(repair.code != "duplicate-key" for repair in repairs):
        return None
    for repair in repairs:
        emitter.report(repair.code, repair.message, start, repair.text)
    return value


def _convert_escaped(emitter: Emitter, text: str, start: int) -> str | None:
    """Read jSON that is escaped as if it stood in a string."""
    try:
        value, diagnostics = read_complete(json.loads(f'"{text}"', strict=False))
    except (ValueError, Broken):
        return None
    if diagnostics:
        return None
    emitter.report("repaired-value", "the value is escaped twice", start)
    return value

"""The content parsers: each turns the text of a region into a value."""

import math
import re
from typing import Any, Final

from unrender.engine.emitter import Emitter
from unrender.engine.faults import Broken, CutOff
from unrender.engine.values.nested import JSON, PYTHON, CompleteText
from unrender.templates.response.anchors import Expression
from unrender.templates.response.table import Table
from unrender.templates.response.values import to_json
from unrender.text.json_text import RepeatedKeyError, decoder, loads, loads_unique, quoted
from unrender.text.markers import MARKER

_BEFORE_A_STRING: Final = r"[\[{(,:=]"
_JSON_STRING: Final = r'"(?:[^"\\]++|\\.)*+"?'
_WORD: Final = re.compile(r"\w")
_CLOSING_TAGS: Final = re.compile(r"(?:\s*+</[^<>]*+>)*+\s*+")
_CALL_HEAD: Final = re.compile(r"\s*+(?:([\w.-]++)\s*+(\()?+)?+")
_PUNCTUATION: Final = re.compile(r"\s*+(\S?)")


class Quotes:
    """Tracks the strings in a value, since a closer inside a string is data. `pairs` are their delimiters."""

    def __init__(self, pairs: list[tuple[str, str]]) -> None:
        self._closers = dict(pairs)
        self._rests = {closer: re.compile(_rest_of_string(closer), re.DOTALL) for _, closer in pairs}
        opener = "|".join(map(re.escape, self._closers))
        whole = "|".join(re.escape(each) + _rest_of_string(closer) for each, closer in self._closers.items())
        # Runs to the end of the text, or to the opener of a string that does not close.
        self._closed = re.compile(
            rf"(?:(?:\A|{_BEFORE_A_STRING})\s*+(?>{whole})|(?!(?:\A|{_BEFORE_A_STRING})\s*+(?:{opener})).[^\[{{(,:=]*+)*+"
            rf"(?:{_BEFORE_A_STRING}?\s*+({opener}))?",
            re.DOTALL,
        )

    def closer_after(self, text: str, closer: str) -> str:
        """Return the closer of the string that is open after the text, or "". `closer` is the same before the text."""
        rest = self._rests[closer].match(text) if closer else None
        if closer and not rest:
            return closer
        found = self._closed.match(text, rest.end() if rest else 0)
        return self._closers[found[1]] if found and found[1] else ""


def _rest_of_string(closer: str) -> str:
    inside = rf"(?:[^\\{closer}]++|\\.)*+" if closer in ('"', "'") else ".*?"
    return inside + re.escape(closer)


class Contents:
    """A content parser. `parse` raises `Broken` or `CutOff`, and reports smaller problems to the emitter."""

    def __init__(self, args: Table) -> None:
        self.strip: bool = args.get("strip", True)
        self.quotes: Quotes | None = None
        self.has_types = False  # The syntax tells `7` from `"7"`.
        self.names_types = False  # The text names the type of each value, so schemas do not apply.

    def parse(self, text: str, emitter: Emitter) -> Any:
        raise NotImplementedError

    def looks_complete(self, text: str) -> bool:
        """Whether a text that `parse` accepts may be all that the model meant, though no closer followed."""
        return bool(text.strip())

    def _stripped(self, text: str) -> str:
        return text.strip() if self.strip else text


class Text(Contents):
    def parse(self, text: str, emitter: Emitter) -> str:
        return self._stripped(text)


class Bool(Contents):
    def parse(self, text: str, emitter: Emitter) -> bool:
        return self._stripped(text).lower() in ("true", "1")


class Int(Contents):
    def parse(self, text: str, emitter: Emitter) -> int:
        try:
            return int(text)
        except ValueError:
            raise Broken(f"`{text.strip()[:40]}` is not an integer") from None


class Float(Contents):
    def parse(self, text: str, emitter: Emitter) -> float:
        try:
            if math.isfinite(number := float(text)):
                return number
        except ValueError:
            pass
        raise Broken(f"`{text.strip()[:40]}` is not a finite number")


class Json(Contents):
    """Parses JSON with Python's decoder. If that fails, the value reader makes the unambiguous repairs."""

    def __init__(self, args: Table) -> None:
        super().__init__(args)
        self.has_types = True
        self._may_be_text = args.get("allow_non_json", False)
        pairs: list[Any] = args.get("string_delims", [])
        args.require(all(map(_is_pair, pairs)), "string_delims", "expected pairs of an opener and a closer")
        self.quotes = None if self._may_be_text else Quotes([*map(tuple, pairs), ('"', '"')])
        foreign = [rf"{re.escape(opener)}(.*?)(?:{re.escape(closer)}|()\Z)" for opener, closer in pairs]
        if args.get("unquoted_keys", False):
            foreign.append(r"(?<=[{,])\s*+(\w++)(?=\s*+:)")
        self._foreign = re.compile("|".join([*foreign, _JSON_STRING]), re.DOTALL) if foreign else None

    def parse(self, text: str, emitter: Emitter) -> Any:
        source = self._foreign.sub(_as_json_string, text) if self._foreign else text
        event_count = len(emitter.events)
        try:
            try:
                return loads_unique(source)
            except RepeatedKeyError:
                return decoder(object_pairs_hook=lambda pairs: _last_values(pairs, emitter)).decode(source)
        except ValueError:
            del emitter.events[event_count:]
        if self._may_be_text:
            return self._stripped(text)
        cursor = _Cursor(source, emitter)
        return cursor.finish(loads(cursor.value(JSON)))


class KeyValueLines(Contents):
    def __init__(self, args: Table) -> None:
        super().__init__(args)
        self._values = _read_value_parser(args, "value_parser")
        self._line_end, self._colon = args.get("line_sep", "\n"), args.get("kv_sep", ":")
        args.require(self._line_end, "line_sep", "is empty")
        args.require(self._colon, "kv_sep", "is empty")

    def parse(self, text: str, emitter: Emitter) -> dict[str, Any]:
        pairs = []
        for line in text.split(self._line_end):
            key, colon, value = self._stripped(line).partition(self._colon)
            if colon:
                pairs.append((self._stripped(key), _nested(self._values, self._stripped(value), emitter)))
            else:
                _report_stray(line, emitter)
        return _last_values(pairs, emitter)


class XmlInline(Contents):
    def __init__(self, args: Table) -> None:
        super().__init__(args)
        self._values = _read_value_parser(args, "value_parser")
        self._tags = Expression(args.get("tag_pattern", ""), args.path("tag_pattern"))
        args.require("key" in self._tags.groups, "tag_pattern", "expected a pattern with a group named `key`")
        self._merges = args.get("merge_duplicates", False)
        self.names_types = "value_parser_by" in args.given
        choice = args.table("value_parser_by")
        self._group, parsers = choice.get("group", ""), choice.table("parsers")
        self._values_by = {capture: _read_value_parser(parsers, capture) for capture in parsers.given}
        if args.has("value_parser_by"):
            choice.require(self._group in self._tags.groups, "group", "expected the name of a group of tag_pattern")
            choice.require(choice.has("parsers"), "parsers", "is missing")

    def parse(self, text: str, emitter: Emitter) -> dict[str, Any]:
        pairs, end = [], 0
        for found in self._tags.all_in(text):
            _report_stray(text[end : found.start()], emitter)
            groups, end = found.groupdict(), found.end()
            if groups["key"] is None:
                raise Broken(f"`{found[0][:40]}` has no key")
            parser = self._values_by.get(groups.get(self._group) or "", self._values)
            value = groups.get("value", "")
            pairs.append((groups["key"], None if value is None else _nested(parser, value, emitter)))
        _report_stray(text[end:], emitter)
        if not self._merges:
            return _last_values(pairs, emitter)
        merged: dict[str, list[Any]] = {}
        for key, item in pairs:
            merged.setdefault(key, []).append(item)
        return {key: items if len(items) > 1 else items[0] for key, items in merged.items()}

    def looks_complete(self, text: str) -> bool:
        end = max((found.end() for found in self._tags.all_in(text)), default=0)
        return bool(text.strip() and _CLOSING_TAGS.fullmatch(text, end))


class PythonCalls(Contents):
    def __init__(self, args: Table) -> None:
        super().__init__(args)
        self.quotes = Quotes([('"', '"'), ("'", "'")])
        self.has_types = True

    def parse(self, text: str, emitter: Emitter) -> Any:
        # Unlike Python, this grammar knows JSON's escape for a slash.
        cursor = _Cursor(re.sub(r"(\\\\)|\\(/)", r"\1\2", text) if "\\/" in text else text, emitter)
        cursor.expect("[")
        calls = []
        while name := cursor.call_head():
            calls.append({"name": name, "arguments": loads(cursor.value(PYTHON, inside="]", arguments=")"))})
            if cursor.expect(",]") == "]":
                return cursor.finish(calls)
        cursor.expect("]")
        return cursor.finish(calls)


class _Cursor(CompleteText):
    def __init__(self, text: str, emitter: Emitter) -> None:
        super().__init__(text)
        self._outer_emitter = emitter

    def expect(self, signs: str) -> str:
        if not (sign := self.scanner.take(_PUNCTUATION).strip()):
            raise CutOff
        if sign not in signs:
            raise Broken(f"expected `{'` or `'.join(signs)}`")
        return sign

    def call_head(self) -> str:
        """Read the next call's name and its opening parenthesis. Return "" if no call follows."""
        head = self.scanner.take(_CALL_HEAD).strip()
        if head and not head.endswith("("):
            self.expect("(")
        return head.removesuffix("(").rstrip()

    def finish(self, value: Any) -> Any:
        """Read the end of the text, pass on the diagnostics, and return the value."""
        self._outer_emitter.events += self.end()
        return value


_PARSERS: dict[str, type[Contents]] = {
    "text": Text,
    "int": Int,
    "float": Float,
    "bool": Bool,
    "json": Json,
    "xml-inline": XmlInline,
    "kv-lines": KeyValueLines,
    "python-call-list": PythonCalls,
}


def read_contents(table: Table, name_key: str, args_key: str) -> Contents:
    name = table.get(name_key, "text")
    table.require(name in _PARSERS, name_key, f"expected one of {', '.join(_PARSERS)}")
    return _PARSERS[name](table.table(args_key))


def is_prose(text: str) -> bool:
    """Whether text that goes to no field holds more than tags and punctuation."""
    return bool(_WORD.search(text) and _WORD.search(MARKER.sub("", text)))


def _read_value_parser(table: Table, key: str) -> Contents | None:
    return read_contents(table.table(key), "name", "args") if table.has(key) else None


def _nested(parser: Contents | None, text: str, emitter: Emitter) -> Any:
    try:
        return parser.parse(text, emitter) if parser else text
    except CutOff:
        raise Broken(f"`{text.strip()[:40]}` is not a complete value") from None


def _last_values(pairs: list[tuple[str, Any]], emitter: Emitter) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            message = f"the key `{key}` is repeated; the last value is used"
            emitter.report("duplicate-key", message, 0, to_json(members[key]))
        members[key] = value
    return members


def _report_stray(text: str, emitter: Emitter) -> None:
    if text.strip() and is_prose(text):
        emitter.report("stray-text", "this text was left out, because it is not a key-value pair", 0, text)


def _is_pair(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and all(part and isinstance(part, str) for part in value)


def _as_json_string(found: re.Match[str]) -> str:
    """Quote a bare key or a delimited string. A string that the end of the text cut off stays open."""
    last = found.lastindex
    if last is None:
        return found[0]
    return quoted(found[last]) if last % 2 else quoted(found[last - 1])[:-1]  # An even group marks the end of the text.

"""Reads printed values without running them, in linear time.

It reads JSON that is cut, elided or commented, Python's reprs, JavaScript's objects, what Go, Java, Ruby and Rust
print, and the outlines of YAML and PHP. Missing parts are marked on the tree.
"""

import re
from functools import cache
from textwrap import dedent
from typing import Any, TypeVar

from unrender.errors import UnrenderError
from unrender.text.json_text import read_float

_compiled = cache(re.compile)  # Most inputs need few of the patterns, so each is compiled on first use.

_ELLIPSIS = r"(?:\.{3,}+|…++)"
_STRING_START = r"""(?:[bru]|br|rb|f)?(?P<quote>\"\"\"|'''|["'`])"""

_ESCAPE = (
    r"\\u\{[0-9a-fA-F]{1,5}\}|(?:\\x[0-9a-fA-F]{2})++|(?:\\u[0-9a-fA-F]{4})++|\\U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4}"
    r"|\\(?s:.)"
)
_SHORT_ESCAPES = dict(zip("abfnrtv\\/'\"`\n", [*"\a\b\f\n\r\t\v\\/'\"`", ""], strict=True))
_TIDY_STRING = {quote: rf"[^{quote}\\\n]*+(?:\\.[^{quote}\\\n]*+)*+(?={quote})" for quote in "\"'`"}
# What may follow a string. A quote before anything else has lost its backslash, and does not end the string.
_AFTER = rf"""[ \t]*+(?:[\r\n}}\])+;%←]|\Z|//|/\*|\#|<-|{_ELLIPSIS})|[ \t]++(?:[\w.]++ ?=|["'(])"""
_SURELY_ENDS = rf"""{_AFTER}|\s*+,\s*+(?:["'{{\[}}\])]|\w++ ?[:=(]|\Z|//|\#|{_ELLIPSIS})"""
_MAY_END = rf"{_AFTER}|\s*+[,:]|>++[\s,\]}})]|>++\Z| ++@?\w++ ?[=:]|\s*+=>"
_NEXT_MEMBER = r"""[ \t]*+(?:"\w++" ?:|'\w++' ?:|data: ?\{)"""
_NEXT_CLOSER = r"\s*+[}\]][\s,}\]]"


class Cut(str):
    """A string whose end is missing."""


def _read_string(text: str, opening: re.Match[str]) -> tuple[str, int]:
    """Read the string that `_STRING_START` matched, and give its end too."""
    quote, start = opening["quote"], opening.end()
    plain = _compiled(_TIDY_STRING[quote]).match(text, start) if len(quote) == 1 else None
    if plain and _compiled(_MAY_END).match(text, plain.end() + 1):
        body, end, is_whole = plain[0], plain.end() + 1, True
    else:
        stop, is_whole = _untidy_end(text, start, quote)
        body, end = text[start:stop], stop + len(quote) * is_whole
        if quote in "\"'" and "\\n" in body:  # The string's line breaks are escaped, so a terminal added the others.
            body = body.replace("\n", "")
    value = body if "r" in opening[0] else unescaped(body)
    return value if is_whole else Cut(value), end


def _untidy_end(text: str, start: int, quote: str) -> tuple[int, bool]:
    """Find the end of a string with unescaped line breaks or quotes, and say whether the string was closed."""
    depth, has_bare_quote = 0, False
    for event in _compiled(rf"\\(?s:.)|{quote}|[{{}}\n]").finditer(text, start):
        sign, at = event[0], event.start()
        is_outside_braces = depth <= 0 or not has_bare_quote
        if sign == quote:
            if len(quote) == 3 or (is_outside_braces and _compiled(_SURELY_ENDS).match(text, event.end())):
                return at, True
            has_bare_quote = True
        elif sign == "\n" and quote in "\"'":
            is_elided = text.endswith(("...", "…"), start, at)
            if (is_outside_braces or is_elided) and _compiled(_NEXT_MEMBER).match(text, at + 1):
                return at, False
            if is_elided and text[at + 1 : at + 2] != "\n" and _compiled(_NEXT_CLOSER).match(text, at + 1):
                return at, False
        else:
            depth += (sign == "{") - (sign == "}")
    return max(start, len(text.rstrip())), False


def unescaped(body: str) -> str:
    """Undo the escapes of JSON, Python, JavaScript and Go. An unknown escape stays as written."""
    return _compiled(_ESCAPE).sub(_character, body) if "\\" in body else body


def _character(escape: re.Match[str]) -> str:
    written = escape[0]
    if len(written) == 2:
        return _SHORT_ESCAPES.get(written[1], written)
    if written[1] == "U" or written[2] == "{":
        return chr(int(written[2:].strip("{}"), 16))
    data = bytes.fromhex(written.replace(written[:2], ""))
    if written[1] == "u":
        return data.decode("utf-16-be", "surrogatepass")
    try:
        return data.decode()  # Printed bytes.
    except UnicodeDecodeError:
        return data.decode("latin-1")  # A printed string, in which `\xa0` is that character.


_MAX_DEPTH = 100

_CLASS = r"&?(?:[a-z_]\w{0,40}+\.){0,8}+[A-Z][\w.$]{0,80}+"
_QUOTED_KEY = r"""(?:"[\w.$@-]{1,60}+"|'[\w.$@-]{1,60}+')"""
_GO_STRUCT = r"""&?\{(?=[A-Z]\w*+:(?:[^\s",]{0,200}+(?: [A-Z]\w*+:|\})|[^\s"]{1,200}+ [^\s"]))"""
_LOOSE_MEMBER = (
    rf"""(?:{_QUOTED_KEY}[ \t]*+(?::|=>)\s*+[\w"'\[{{]|[a-z]\w{{0,40}}+(?:=b?["'\[{{]|={_CLASS}\(|: b?["'\[{{]))"""
)
# Where a value may start amid prose. Each choice looks at a few characters only.
START = (
    rf"""\{{(?=\s{{0,200}}+(?:["']|[\w$]{{1,60}}+ ?[:=]|//|{_ELLIPSIS}))"""
    rf"""|\[(?=\s{{0,200}}+(?:\{{|b?["']|{_CLASS} ?[({{]))"""
    rf"""|(?<![\w.$])(?:{_CLASS}(?:\((?=\s{{0,200}}+(?:\w++ ?[=:]|[\[{{"']|{_CLASS}\())"""
    rf"""| ?[\[{{](?=\s{{0,200}}+"?\w++"? ?[:=]))"""
    rf"""|{_LOOSE_MEMBER}|b["'])|#<(?=(?:struct |data )?[A-Z])"""
    rf"""|(?<![\w"'\\])r?(?:"{{3}}|'{{3}}|["'](?=\{{\\"|data: |(?:\\n)*+(?:<|\[TOOL)))"""
)

_SPACE = r"(?:[\s,;]++|//.*+|/\*(?:[^*]|\*(?!/)){0,500}+\*/|(?:\#[ #]|<-|←).*+)*+"
_BLANKS = r"[ \t]*+"
_GAP = rf"""(?:{_ELLIPSIS}|[(<\[] ?{_ELLIPSIS}[^\n"'()<>\[\]{{}}]{{0,60}}+[)>\]])(?:[ \w.…]{{1,60}}+(?=[,\n}}\])]))?"""
_JOINT = r"""\s*+\+\s*+(?=["'`])|\s++(?=')(?!'[^'\n]{0,60}+' ?:)"""
_KEY = (
    r"""(?:"((?:[^"\\\n]|\\.){0,200}+)"|'((?:[^'\\\n]|\\.){0,200}+)'|:?(?P<bare>[\w$@][\w$.-]{0,80}+))"""
    r"[ \t]*+(?P<sign>=>|:|=(?!=))"
)
_STRAY_CLOSERS = rf"(?:[\s,}}\])]++|{_ELLIPSIS})*+"
_GO_KEY = r" ?([A-Z]\w*+):"
_GO_MAP_KEY = r" ?([\w.-]++):"
_NAMED = rf"(?:new )?(?:({_CLASS}|array |[a-z_][\w.]{{0,80}}+)\(|({_CLASS}) ?(?:\{{|\[(?=\s*+\w++=)))"
_RUBY_OBJECT = r"#<(?:struct |data )?([A-Z]\w*+(?:::\w++)*+)(?::0x\w++)?"
# The type before a value in Go's `%#v`, and the sign of a struct or a map in Elixir.
_TYPE = r"(?:\[\]\*?|map\[string\])(?:interface \{\}|[\w.]++)(?=[{(])|\(\*[\w.]++\)(?=\()|%(?=[A-Z{])"
_FOLDED = r'("?)\[(?:Object|Array|Circular[ *\d]*+)\]\1'  # Node.js and LangChain.js print no deeper.
_ENUM = r"""<[\w.]++: '([^'\n]{0,80}+)'>|<[\w.]++ (?:object )?at 0x\w++>"""
_SCALAR = (
    r"(?:(?P<word>(?i:true|false|null|none|nil|undefined)|<nil>)|-?(?:0|[1-9]\d{0,999}+)(?P<rest>(?:\.\d++)?(?:[eE][-+]?\d++)?))"
    r"(?=[ \t]*+(?:[,;\r\n}\])>#/]|\Z|\.\.\.|…)|\s++\w++ ?[:=])"
)
# Java and C# print a string without quotes, whatever it starts with.
_UNQUOTED_TEXT = r"""(?i:\w{0,20}(?:content|text)) ?= ?(?:\[[A-Z_]++\]|\[?\s*+\{\s*+"|\[[a-z_]++\()"""
_REMARK = r"[-=<*(!]++ ?(?!.*(?i:omit|snip|trunc|more|rest|\.\.\.))"
_JUNK = r"[^\n,}\])]{1,200}+"
_CLOSERS = {"{": "}", "[": "]", "(": ")"}

# A value without quotes runs to one of these, outside any brackets of its own.
_BRACKET = r"|(?P<open>[{\[(])|(?P<close>[}\])])"
_ENDS_WORD = rf"[,\n]{_BRACKET}"
_ENDS_LOOSE_MEMBER = rf"[,\s]{_BRACKET}"
_ENDS_FIELD = rf"[,\n]\s{{0,80}}+(?:\w{{1,80}}+ ?=|{_ELLIPSIS}){_BRACKET}"
_ENDS_RUBY_FIELD = rf"[,\s>]{_BRACKET}"
_ENDS_GO_FIELD = r" [A-Z]\w*+:(?! (?![A-Z]\w*+:))(?!\n)|(?P<open>\{)|(?P<close>\})"
_ENDS_GO_ENTRY = rf" [\w.-]{{1,80}}+:(?![ /]){_BRACKET}"


class TooDeepError(UnrenderError):
    def __init__(self) -> None:
        super().__init__(f"a value here is nested deeper than the limit of {_MAX_DEPTH}")


class Node(dict[str, Any]):
    """An object. `name` is its class, where that was printed."""

    name = ""
    has_gap = False  # Members were elided, or its end is missing.


class Items(list[Any]):
    has_gap = False


Container = TypeVar("Container", Node, Items)


def is_partial(value: Any) -> bool:
    """Whether anything is missing from this value, at any depth."""
    if isinstance(value, Cut) or getattr(value, "has_gap", False):
        return True
    return isinstance(value, dict | list) and any(map(is_partial, value.values() if isinstance(value, dict) else value))


def read_literal(text: str, start: int = 0) -> tuple[Any, int]:
    """Read the value at `start`, and give its end too. Members without braces make an object."""
    reader = _Reader(text, start)
    value = reader.without_braces() if _compiled(_LOOSE_MEMBER).match(text, start) else reader.value(_ENDS_WORD)
    return value, reader.at


class _Reader:
    def __init__(self, text: str, at: int) -> None:
        self.text, self.at = text, at
        self._open: list[str] = []  # The closing bracket of each open container.
        self._has_stopped = False  # The rest of the text is not part of the value, so each open container is cut.

    def value(self, ending: str) -> Any:
        """Read any value. `ending` matches where a value without quotes ends."""
        if self._take(_FOLDED):
            return _with_gap(Node())
        if string := self._peek(_STRING_START):
            return self._string(string)
        if scalar := self._take(_SCALAR):
            return _scalar(scalar)
        if self._take(_GAP):
            return _with_gap(Node())
        if self._take(_GO_STRUCT):
            return self._go_members("}")
        if ruby := self._take(_RUBY_OBJECT):
            return self._members(ruby[1].rpartition(":")[2], ">")
        typed = self._take(_TYPE)
        if (bracket := self.text[self.at : self.at + 1]) in _CLOSERS:
            self.at += 1
            if typed and (typed[0][0] in "[(" or bracket == "("):
                return Items(item for item in self._items(_CLOSERS[bracket]) if item is not None)
            return self._members("", "}") if bracket == "{" else self._items(_CLOSERS[bracket])
        if named := self._take(_NAMED):
            name = (named[1] or named[2]).rpartition(".")[2]
            return _unwrapped(self._members(name, _CLOSERS[named[0][-1]]))
        if enum := self._take(_ENUM):
            return enum[1]
        return self._bare(ending)

    def without_braces(self) -> Node:
        """Read members without braces, such as `a='x' b=1`. A key that repeats starts the next object."""
        node, end, style = Node(), self.at, None
        while (key := self._peek(_KEY)) and (name := _name(key)) not in node:
            is_label = key["bare"] and key["sign"] == ":" and not (name[0].islower() and self._has_value_after(key))
            if is_label or style not in (None, (key["sign"], not key["bare"])):
                break
            style = key["sign"], not key["bare"]
            self.at = key.end()
            self._take(_BLANKS if key["bare"] else _SPACE)
            node[name] = self.value(_ENDS_LOOSE_MEMBER if key["sign"] == "=" else _ENDS_WORD)
            end = self.at
            if self._has_stopped:
                break
            self._take(_SPACE if key["bare"] else _STRAY_CLOSERS)
        self.at = end
        return node

    def _has_value_after(self, key: re.Match[str]) -> bool:
        """A word and a colon may also be a label."""
        return key["bare"] not in ("data", "event") and bool(self.text[key.end() : key.end() + 2].strip())

    def _peek(self, pattern: str) -> re.Match[str] | None:
        return _compiled(pattern).match(self.text, self.at)

    def _take(self, pattern: str) -> re.Match[str] | None:
        if found := _compiled(pattern).match(self.text, self.at):
            self.at = found.end()
        return found

    def _string(self, opening: re.Match[str]) -> str:
        """Read a string. Node.js and pprint break a long string into pieces, which are joined."""
        pieces = []
        found: re.Match[str] | None = opening
        while found:
            piece, self.at = _read_string(self.text, found)
            pieces.append(piece)
            found = self._peek(_STRING_START) if self._open and self._take(_JOINT) else None
        is_cut = isinstance(pieces[-1], Cut) or self._take(_GAP)
        return Cut("".join(pieces)) if is_cut else "".join(pieces)

    def _enter(self, closer: str) -> None:
        self._open.append(closer)
        if len(self._open) > _MAX_DEPTH:
            raise TooDeepError

    def _next_entry(self, container: Node | Items) -> bool:
        """Move to the container's next entry and give True, or move past its end and give False."""
        while not self._has_stopped:
            before = self.at
            self._take(_SPACE)
            sign = self.text[self.at : self.at + 1]
            if sign == self._open[-1]:
                self.at += 1
                self._open.pop()
                return False
            if self._take(_GAP):
                container.has_gap = True
            elif not sign:
                self._stop(before)
            elif sign not in "}])":
                return True
            elif sign in self._open:
                break
            else:
                self.at += 1
        container.has_gap = True
        self._open.pop()
        return False

    def _stop(self, at: int) -> None:
        self.at, self._has_stopped = at, True

    def _starts_line(self) -> bool:
        return self.text[self.at - 1] == "\n"

    def _items(self, closer: str) -> Items:
        items = Items()
        self._enter(closer)
        while self._next_entry(items):
            if self._starts_line() and self.text[self.at].isalpha() and not self._peek(_NAMED):
                self._stop(self.at)
            else:
                items.append(self.value(_ENDS_WORD))
        return items

    def _members(self, name: str, closer: str) -> Node:
        node, quotes_keys, junk = Node(), False, None
        node.name = name
        self._enter(closer)
        while self._next_entry(node):
            key = self._peek(_KEY)
            if key and not (quotes_keys and key["bare"] and self._starts_line()):
                self.at, quotes_keys, junk = key.end(), key["bare"] is None, None
                self._take(_BLANKS if key["sign"] == "=" else _SPACE)
                ending = _ENDS_RUBY_FIELD if closer == ">" else _ENDS_FIELD if key["sign"] == "=" else _ENDS_WORD
                is_text = key["sign"] == "=" and _compiled(_UNQUOTED_TEXT).match(self.text, key.start())
                node[_name(key)] = self._bare(ending) if is_text else self.value(ending)
            elif closer == ")" and not (self._starts_line() and node):
                node[str(len(node))] = self.value(_ENDS_WORD)
            elif junk is not None or self._starts_line() or self.text[self.at] == "{":
                self._stop(self.at if junk is None else junk)
            else:  # A remark beside a member, or words that stand for members that were left out.
                junk, remark = self.at, self._take(_JUNK)
                node.has_gap |= not (remark and _compiled(_REMARK).match(remark[0]))
        return node

    def _go_members(self, closer: str) -> Node:
        """Read a struct or a map of Go, whose strings have no quotes."""
        node = Node()
        self._enter(closer)
        while not self._has_stopped and (key := self._take(_GO_KEY if closer == "}" else _GO_MAP_KEY)):
            node[key[1]] = self._go_value(_ENDS_GO_FIELD if closer == "}" else _ENDS_GO_ENTRY)
        return self._go_end(node)

    def _go_value(self, ending: str) -> Any:
        text = self.text
        if self._take(_GO_STRUCT):
            return self._go_members("}")
        if text.startswith("map[", self.at):
            self.at += 4
            return self._go_members("]")
        if text.startswith("[]", self.at) or (
            text.startswith("[", self.at) and _compiled(_GO_STRUCT).match(text, self.at + 1)
        ):
            items = Items()
            self.at += 1
            self._enter("]")
            while not self._has_stopped and self._take(_GO_STRUCT):
                items.append(self._go_members("}"))
                self._take(_BLANKS)
            return self._go_end(items)
        word = self._bare(ending)
        return _scalar(scalar) if (scalar := _compiled(_SCALAR).fullmatch(word)) else word

    def _go_end(self, container: Container) -> Container:
        if self.text.startswith(self._open.pop(), self.at) and not self._has_stopped:
            self.at += 1
            return container
        self._stop(self.at)
        return _with_gap(container)

    def _bare(self, ending: str) -> str:
        start, depth = self.at, 0
        for found in _compiled(ending).finditer(self.text, start):
            depth += (found.lastgroup == "open") - (found.lastgroup == "close")
            if depth < 0 or (found.lastgroup is None and (depth == 0 or found[0] == "\n")):
                self.at = found.start()
                return self.text[start : self.at].strip()
        self.at = len(self.text)
        return (Cut if self._open else str)(self.text[start:].strip())


def _name(key: re.Match[str]) -> str:
    return unescaped(key[1] or key[2] or key["bare"] or "")


def _scalar(found: re.Match[str]) -> Any:
    if found["word"]:
        return {"true": True, "false": False}.get(found["word"].lower())
    return read_float(found[0]) if found["rest"] else int(found[0])


def _with_gap(container: Container) -> Container:
    container.has_gap = True
    return container


def _unwrapped(node: Node) -> Any:
    """`Some(x)` is `x`, and `AIMessage("x")` has that content."""
    if list(node) != ["0"]:
        return node
    inner = node["0"]
    if isinstance(inner, Node):
        inner.name = inner.name or node.name
    elif node.name.endswith(("Message", "Chunk")):
        node["content"] = node.pop("0")
        return node
    return inner


# An outline is YAML, or what PHP's `print_r` writes. This line shows that an outline holds a reply.
OUTLINE_LINE = (
    r"(?i:^[ -]*+(?:role: assistant|(?:finish|done|stop)_?reason: [a-z_-]++|tool_?calls:(?=\n *+- ))[ \t]*+$"
    r"|^ *+\[(?:role|content|tool_?calls)\] => )"
)
_ENTRY = (
    r"(?P<indent> *+)(?P<dashes>(?:- )*+)"
    r"(?:(?P<key>[\w.-]{1,60}+):(?: ++|$)|\[(?P<php_key>[^\]\n]{1,80}+)\] =>(?: |$))?(?P<value>.*)"
)
_PHP_OPENER = r"(?:Array|[\w\\]++ Object)"
_OUTLINE_LITERAL = r"""["']|[\[{](?:\s*+["'\]}{]|\w++:)|(?:null|true|false|None|-?\d++(?:\.\d++)?)$"""


def read_outline(text: str, sign: int, floor: int) -> tuple[Any, int, int]:
    """Read the outline that has a line at `sign`, and give its start and end too. The start is not before `floor`."""
    is_php = text[sign : sign + 200].lstrip().startswith("[")
    first_line = rf"(?m)^{_PHP_OPENER}\n\(" if is_php else r"(?m)^ *+(?:- )?[a-z_]\w*+:(?: |$)"
    first = re.compile(first_line).search(text, floor, sign)
    start = first.start() if first else sign
    last_line = r"(?m)^\)" if is_php else r"(?m)\n(?![ \n-]|[a-z_]\w*+:)"
    last = re.compile(last_line).search(text, sign)
    end = last.end() if last else len(text)
    return _Outline(text[start:end].rstrip("\n").split("\n"), is_php).members(0, 0), start, end


class _Outline:
    def __init__(self, lines: list[str], is_php: bool) -> None:
        self._entries = [entry for line in lines if (entry := _compiled(_ENTRY).fullmatch(line))]
        self._at, self._is_php = 0, is_php

    def members(self, indent: int, depth: int) -> Any:
        """Read the next entries that have at least this indent."""
        if depth > _MAX_DEPTH:
            raise TooDeepError
        nodes, is_list = [Node()], False
        while self._at < len(self._entries):
            entry = self._entries[self._at]
            key, column = entry["key"] or entry["php_key"], entry.end("dashes")
            if key and column < indent:
                break
            self._at += 1
            if key:
                if entry["dashes"] and nodes[-1]:
                    nodes.append(Node())
                is_list = is_list or bool(entry["dashes"])
                nodes[-1][key.partition(":")[0]] = self._value(entry["value"], column, depth)
        if self._is_php and all(key.isdigit() for key in nodes[0]):
            return Items(nodes[0].values())
        return Items(nodes) if is_list else nodes[0]

    def _value(self, written: str, column: int, depth: int) -> Any:
        if re.fullmatch(_PHP_OPENER if self._is_php else r"(?:!\S++)?", written):
            inner = self.members(column + 1, depth + 1)
            return inner if inner or self._is_php else None
        first = self._at
        while self._at < len(self._entries) and self._goes_on(self._entries[self._at], column):
            self._at += 1
        more = [entry[0] for entry in self._entries[first : self._at]]
        if self._is_php:
            return "\n".join([written, *more]).rstrip() or None
        if re.fullmatch(r"[|>][-+\d]{0,2}", written):
            return dedent("\n".join(more)).strip("\n")
        lines = "\n".join(line.strip() for line in (written, *more)).strip()
        folded = re.sub(r"\n(\n*+)", lambda breaks: breaks[1] or " ", lines.replace("\\\n\\ ", " ").replace("\\\n", ""))
        if len(folded) > 1 and folded[0] == folded[-1] == "'":
            return folded[1:-1].replace("''", "'")
        return read_literal(folded)[0] if re.match(_OUTLINE_LITERAL, folded) else folded

    def _goes_on(self, entry: re.Match[str], column: int) -> bool:
        if self._is_php:
            return not entry["php_key"] and entry["value"] != ")"
        return not entry[0].strip() or entry.end("indent") > column

"""Values printed as an indented outline: YAML, and PHP's `print_r`. Only what a dump of a reply needs."""

import re
from textwrap import dedent
from typing import Any

from unrender_cli.inputs.pasted.literals import MAX_DEPTH, Items, Node, TooDeepError, read_literal

# A line that only an outline of a reply has.
ANY_LINE = (
    r"(?i:^[ -]*+(?:role: assistant|(?:finish|done|stop)_?reason: [a-z_-]++|tool_?calls:(?=\n *+- ))[ \t]*+$"
    r"|^ *+\[(?:role|content|tool_?calls)\] => )"
)
_ENTRY = re.compile(r"( *+)((?:- )*+)(?:([\w.-]{1,60}+):(?: ++|$)|\[([^\]\n]{1,80}+)\] =>(?: |$))?(.*)")
_PHP_OPENER = r"(?:Array|[\w\\]++ Object)"
_LITERAL = r"""["']|[\[{](?:\s*+["'\]}{]|\w++:)|(?:null|true|false|None|-?\d++(?:\.\d++)?)$"""


def read_outline(text: str, sign: int, floor: int) -> tuple[Any, int, int]:
    """The outline that has a line at `sign`, with where it starts and ends. It starts no earlier than `floor`."""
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
        self._entries = [entry for line in lines if (entry := _ENTRY.fullmatch(line))]
        self._at, self._is_php = 0, is_php

    def members(self, indent: int, depth: int) -> Any:
        """The entries from here on that are indented at least so far."""
        if depth > MAX_DEPTH:
            raise TooDeepError
        nodes, is_list = [Node()], False
        while self._at < len(self._entries):
            entry = self._entries[self._at]
            key, column = entry[3] or entry[4], entry.end(2)
            if key and column < indent:
                break
            self._at += 1
            if key:
                nodes += [Node()] * bool(entry[2] and nodes[-1])
                is_list = is_list or bool(entry[2])
                nodes[-1][key.partition(":")[0]] = self._value(entry[5], column, depth)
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
        return read_literal(folded)[0] if re.match(_LITERAL, folded) else folded

    def _goes_on(self, entry: re.Match[str], column: int) -> bool:
        if self._is_php:
            return not entry[4] and entry[5] != ")"
        return not entry[0].strip() or entry.end(1) > column

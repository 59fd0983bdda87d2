"""A fast path for members or items with plain scalar values, when they have already arrived."""

import re
from collections.abc import Iterable
from typing import Final

from unrender.text.json_text import CONSTANTS, JSON_NUMBER

CONTROL: Final = r"\x00-\x1f"
KEYWORD: Final = r"""[^\s\x00-\x1f=,()\[\]{}<>"'\\]{1,256}+"""


class PlainMembers:
    """Reads inside one kind of container. The result must equal that of reading token by token."""

    def __init__(self, closer: str, python: bool, delimiter: str, string_ends: Iterable[str]) -> None:
        """`string_ends` are the texts that may end a string between delimiters."""
        plain = rf'[^"\\{CONTROL}]*+'
        as_json = [JSON_NUMBER, "true|false|null", *["True|False|None"] * python]
        if delimiter:
            quote = re.escape(delimiter)
            ends = re.escape("".join({text[0] for text in string_ends}))
            key, requoted = r"([\w-]{1,256}+):", rf'{quote}([^"\\{CONTROL}{ends}]*+){quote}'
        else:
            escape = r'(?<!\W[A-Za-z]:)\\["\\bfnrt]' if python else r'\\["\\bfnrt]'  # Not in a Windows path.
            as_json.append(rf'"{plain}(?:{escape}{plain}){{0,99}}"')
            key = rf"({KEYWORD})\s*+=" if closer == ")" else rf'"({plain})"\s*+:'
            requoted = rf"""'([^'"\\{CONTROL}]*+)'""" if python else "(?!)()"
        item = rf"\s*+{'()' if closer == ']' else key}\s*+(?:({'|'.join(as_json)})|{requoted})\s*+"
        self._item = re.compile(item)
        self._run = re.compile(rf"(?:{item}(?:,|(?={re.escape(closer)}))){{1,64}}")

    def read(self, text: str, pos: int, keys: set[str] | None) -> tuple[str, int] | None:
        """Return the JSON of the members at `pos`, and their end, which is after a comma or before the closer."""
        found = self._run.match(text, pos)
        if found is None:
            return None
        items = self._item.findall(text, pos, end := found.end())
        if keys is None:
            return ", ".join([CONSTANTS.get(value, value) or f'"{inner}"' for _, value, inner in items]), end
        members = {key: f'"{key}": ' + (CONSTANTS.get(value, value) or f'"{inner}"') for key, value, inner in items}
        if len(members) < len(items) or not keys.isdisjoint(members):
            return None
        keys.update(members)
        return ", ".join(members.values()), end

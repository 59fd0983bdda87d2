"""A fast path for members or items whose values are plain scalars or flat lists, when they have already arrived."""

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
            string = rf'"{plain}(?:{escape}{plain}){{0,99}}"'
            item = f"(?:{string}|{JSON_NUMBER})"
            as_json += [string, rf"\[{item}(?:, {item}){{0,99}}\]"]
            key = rf"({KEYWORD})\s*+=" if closer == ")" else rf'"({plain})"\s*+:'
            requoted = rf"""'([^'"\\{CONTROL}]*+)'""" if python else "(?!)()"
        member = rf"\s*+{'()' if closer == ']' else key}\s*+(?:({'|'.join(as_json)})|{requoted})"
        self._member = re.compile(rf"{member}\s*+(?:(,)|(?={re.escape(closer)}))")

    def read(self, text: str, pos: int, keys: set[str] | None) -> tuple[str, int]:
        """Return the JSON of the members at `pos`, and their end, which is after a comma or before the closer."""
        members = []
        while found := self._member.match(text, pos):
            key, as_json, inner, comma = found.groups("")
            value = CONSTANTS.get(as_json, as_json) or f'"{inner}"'
            if keys is not None:
                if key in keys:
                    break
                keys.add(key)
                value = f'"{key}": {value}'
            members.append(value)
            pos = found.end()
            if not comma:
                break
        return ", ".join(members), pos

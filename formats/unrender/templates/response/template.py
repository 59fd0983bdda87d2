"""The schema of a response template. docs/response-templates.md explains every key."""

import re
from typing import Any, Final

from unrender.engine.faults import Broken
from unrender.engine.scan.passthrough import Passthrough
from unrender.events import Content, Reasoning
from unrender.templates.response.anchors import Expression, first_characters
from unrender.templates.response.contents import Contents, Text, read_contents
from unrender.templates.response.table import Table
from unrender.templates.response.values import CALLS, Transform, calls_in, to_json
from unrender.text.markers import any_of

_TEMPLATE_KEYS: Final = ("version", "defaults", "start_anchor", "start_anchor_pattern", "fields")
_FIELD_KEYS: Final = (
    *("open", "open_pattern", "close", "close_pattern", "content", "content_args"),
    *("repeats", "join", "optional", "transform", "transform_each"),
)
_ENDS_IN_A_WORD: Final = re.compile(r".*\S", re.DOTALL)
_LAST_SPACE: Final = 0x3000
_REASONING_NAMES: Final = ("reasoning_content", "reasoning", "thinking")
TEXT_FIELDS: dict[str, type[Content] | type[Reasoning]] = {"content": Content, "reasoning_content": Reasoning}


class Field:
    def __init__(self, name: str, table: Table) -> None:
        self.name = name
        self.open = _read_anchor(table, "open")  # None for the implicit field, which takes all other text.
        self.close = _read_anchor(table, "close")
        self.closers = [self.close] if self.close else []
        self.contents: Contents = read_contents(table, "content", "content_args")
        self.repeats: bool = table.get("repeats", False)
        self.join: str | None = table.get("join", "") if table.has("join") else None
        self.optional: bool = table.get("optional", True)
        transform = table.given.get("transform")
        self.transform = None if transform is None else Transform(transform, table.path("transform"))
        self.transform_each: bool = table.get("transform_each", False)
        self.is_list = self.repeats and self.join is None and name not in TEXT_FIELDS
        self.is_prose = name == "content" or name in _REASONING_NAMES
        self.streams = type(self.contents) is Text and not self.transform and name != CALLS and not self.is_list


class Template:
    def __init__(self, start: Expression, defaults: dict[str, Any], fields: list[Field]) -> None:
        self.start = start
        self.defaults = defaults
        self.fields = fields
        self.implicit = next((field for field in fields if not field.open), None)
        self.explicit = sorted((field for field in fields if field.open), key=lambda field: field.name)
        self.reasoning = next((field for field in self.explicit if field.name in _REASONING_NAMES), None)
        # What can end the text outside the explicit fields: their openers in order, then the implicit one's closer.
        anchors = [*(field.open for field in self.explicit), self.implicit and self.implicit.close]
        self.boundaries = [anchor for anchor in anchors if anchor]
        self.anchors = [anchor for field in fields for anchor in (field.open, field.close) if anchor]
        self.required = [field.name for field in fields if not field.optional and field.name not in defaults]
        self.other_defaults = [item for item in defaults.items() if item != ("role", "assistant")]
        self._passthroughs: list[Passthrough | None] = []  # Made when a stream first needs it.

    def passthrough(self) -> Passthrough | None:
        if not self._passthroughs:
            self._passthroughs.append(_passthrough(self.anchors))
        return self._passthroughs[0]


def _passthrough(anchors: list[Expression]) -> Passthrough | None:
    """Make the fast path for a chunk that has no anchor's first character and does not end in whitespace."""
    firsts = [first_characters(anchor.source) for anchor in anchors]
    if not all(firsts):
        return None
    spaces = filter(str.isspace, map(chr, range(_LAST_SPACE + 1)))
    return Passthrough([first for each in firsts if each for first in each], verbatim=_ENDS_IN_A_WORD, stops=spaces)


def read_template(given: Any) -> Template:
    version = Table(given).given.get("version", 1)
    Table(given).require(version == 1, "version", f"this release reads version 1, not {version!r}")
    table = Table(given, keys=_TEMPLATE_KEYS)
    listed = table.table("fields")
    table.require(listed.given, "fields", "expected at least one field")
    fields = [_read_field(name, Table(keys, listed.path(name), _FIELD_KEYS)) for name, keys in listed.given.items()]
    implicit = [field.name for field in fields if not field.open]
    if len(implicit) > 1:
        raise table.error(
            "fields", f"at most one field may lack an opening marker, but {', '.join(implicit)} have none"
        )
    if not (start := _read_anchor(table, "start_anchor")):
        raise table.error("start_anchor", "is missing; give it or start_anchor_pattern")
    return Template(start, _read_defaults(table.table("defaults")), fields)


def _read_defaults(table: Table) -> dict[str, Any]:
    for name, value in table.given.items():
        try:
            (calls_in if name == CALLS else to_json)(value or [])
        except Broken as fault:
            raise table.error(name, fault.reason) from None
    return table.given


def _read_field(name: str, table: Table) -> Field:
    field = Field(name, table)
    table.require(field.repeats or field.join is None, "join", "needs `repeats`")
    if field.transform is None:
        groups = [group for anchor in (field.open, field.close) if anchor for group in anchor.groups]
        table.require(not groups, "transform", f"is missing, so nothing uses the captures {', '.join(groups)}")
        table.require(not field.transform_each, "transform", "is needed beside `transform_each`")
    return field


def _read_anchor(table: Table, key: str) -> Expression | None:
    pattern_key = f"{key}_pattern"
    if pattern_key in table.given:
        table.require(key not in table.given, pattern_key, f"cannot stand beside `{key}`")
        table.require(table.has(pattern_key), pattern_key, "expected a string")
        return Expression(table.get(pattern_key, ""), table.path(pattern_key))
    if key not in table.given:
        return None
    literals = given if isinstance(given := table.given[key], list) else [given]
    are_texts = literals and all(literal and isinstance(literal, str) for literal in literals)
    table.require(are_texts, key, "expected a string that is not empty, or a list of those")
    return Expression(any_of(literals), table.path(key), is_literal=True)

"""Tells on which servers a template's flaw shows, from what each server changes in a request before it renders."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from unrender.templates.lint import Flaw, Shape
from unrender_cli.core.lookup import load_table
from unrender_cli.core.servers import known_server


class Change(NamedTuple):
    """A row of request_changes.toml, which explains the fields."""

    does: str
    source: str
    removes: Sequence[Shape] = ()
    creates: Sequence[Shape] = ()
    accepts: str = ""
    only_if: Sequence[str] = ()
    unless: Sequence[str] = ()

    def applies_to(self, template: str) -> bool:
        def has_any(patterns: Sequence[str]) -> bool:
            return any(re.search(_PATTERNS.get(pattern.removeprefix("@"), pattern), template) for pattern in patterns)

        return (not self.only_if or has_any(self.only_if)) and not has_any(self.unless)


_TABLE = load_table(__file__, "request_changes.toml")
_PATTERNS: dict[str, str] = _TABLE.pop("patterns")
CHANGES = {server: [Change(**row) for row in rows] for server, rows in _TABLE.items()}
_MADE_BY_SERVERS = {shape for rows in CHANGES.values() for row in rows for shape in row.creates}


def changes_for(template: str) -> dict[str, list[Change]]:
    """List for each server the changes that it makes when it serves this template."""
    own = {server: [row for row in rows if row.applies_to(template)] for server, rows in CHANGES.items()}
    return {server: rows + own.get(known_server(server).runs, []) for server, rows in own.items()}


def shows(flaw: Flaw, changes: Sequence[Change]) -> bool:
    """Whether the flaw shows on a server that makes these changes."""
    if any(change.accepts and re.search(change.accepts, flaw.error) for change in changes):
        return False
    removed = _MADE_BY_SERVERS.union(*(change.removes for change in changes))
    created = {shape for change in changes for shape in change.creates}
    return not flaw.shapes or any(shape in created or shape not in removed for shape in flaw.shapes)

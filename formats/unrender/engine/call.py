"""One call that is being read: who it is, for the reader of its body."""

import re

from unrender.engine.draft import Draft
from unrender.engine.faults import Broken
from unrender.engine.syntax import Syntax
from unrender.tools import Schema, Types, declared_types, member_schemas

_COUNTER = re.compile(r"[:_]?\d+$")
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")


class Call:
    __slots__ = ("certain", "closed", "doubtful", "draft", "late_id", "offered", "parameters", "start", "syntax")

    def __init__(self, draft: Draft, syntax: Syntax, start: int, doubtful: bool) -> None:
        self.draft = draft
        self.syntax = syntax
        self.start = start
        self.doubtful = doubtful
        self.certain = False  # It has a name and arguments, so it was meant as a call.
        self.closed = False  # The reader of the body has consumed the call's closer.
        self.offered = True  # As far as is known.
        self.late_id: str | None = None
        self.parameters: Schema = {}

    def begin(self, name: str | None, written_id: str | None = None, id_may_follow: bool = False) -> None:
        draft, tools = self.draft, self.draft.tools
        if name is None:
            name = self._name_in(written_id or "")
        name = name.strip()
        if tools is not None:
            if name not in tools:
                name = self._offered(name)
            self.parameters = tools.parameters(name)
        draft.begin(name, self.syntax.calls.id, written_id, id_may_follow)

    def types(self, key: str) -> Types | None:
        root = self.parameters
        return declared_types(member_schemas([root], key, root), root) if root else None

    def _offered(self, name: str) -> str:
        """The offered tool that a name stands for, such as `Bash` for `Bash.` or `Bash.Bash`."""
        stem, dot, rest = name.partition(".")
        if dot and rest in ("", stem) and stem in (self.draft.tools or ()):
            self.draft.report("repaired-name", f"`{name}` is read as `{stem}`", self.start)
            return stem
        self.offered = False
        if self.doubtful:
            raise Broken(f"the tool `{name}` was not offered")
        return name

    def _name_in(self, written_id: str) -> str:
        """For a format whose id, such as `functions.NAME:0`, is the only place of the name."""
        prefix = self.syntax.calls.id.partition("{name}")[0]
        name, colon, counter = written_id.removeprefix(prefix).rpartition(":")
        if name and counter.isdigit():
            if not written_id.startswith(prefix):
                self.draft.report("nonstandard-form", f"the id `{written_id}` lacks `{prefix}`", self.start)
            return name
        # Clients strip ids of their punctuation, and the model then imitates those.
        stem = re.fullmatch(rf"(?:{re.escape(prefix.rstrip('.'))}[._]?)?(.*)", written_id)
        whole = stem[1] if stem else written_id
        tools = self.draft.tools or ()
        name = whole if whole in tools else _COUNTER.sub("", whole)
        alike = [tool for tool in tools if _NOT_ALPHANUMERIC.sub("", tool) == _NOT_ALPHANUMERIC.sub("", name)]
        if name not in tools and len(alike) == 1:
            name = alike[0]
        if not name or (name not in tools and whole == written_id and not colon):
            raise Broken(f"the id `{written_id}` names no tool")
        self.draft.report("repaired-name", f"the id `{written_id}` is read as a call of `{name}`", self.start)
        return name

"""The state of the call that is being read, for the reader of its body."""

import re
from typing import Final

from unrender.engine.emitter import Emitter
from unrender.engine.faults import Broken
from unrender.engine.grammar.calls import Head
from unrender.engine.scan.patterns import Rule
from unrender.engine.values.bare import ANY_JSON
from unrender.tools import STRING, Schema, Types, argument_types

_COUNTER: Final = re.compile(r"[:_]?\d+$")
_NOT_ALPHANUMERIC: Final = re.compile(r"[\W_]+")


def unescaped(attribute: str) -> str:
    return attribute.replace("&quot;", '"').replace("&amp;", "&")


class OpenCall:
    def __init__(self, emitter: Emitter, head: Head, start: int) -> None:
        self.emitter = emitter
        self.syntax = head.syntax
        self.start = start
        self.doubtful = False
        self.certain = False  # It has a name and arguments, so it was meant as a call.
        self.offered = True  # False once the tool is known not to be offered.
        self.builtin = False
        self.closed = False  # The call's closer has been consumed.
        self.body_start = -1
        self.written_name = ""  # The name in the header, or before a repair.
        self.late_id: str | None = None
        self.parameters: Schema = {}
        self.keys: set[str] = set()  # The keys read so far, in a body of tags.

    def open(self, head: Rule, name: str | None = None) -> None:
        """Consume the head that has just matched, unless a header gave the `name`. A named call then begins."""
        scanner = self.emitter.scanner
        found, groups = scanner.found, head.groups
        if name is None:
            if head.value.remark:
                self._remark_on(head)
            scanner.pos = found.end(head.last_group)
            if "any" in groups:
                self.written_name = found[groups["any"]]
            name = found[groups["name"]].rstrip() if "name" in groups else None
            if name and self.syntax.calls.escaped_keys:
                name = unescaped(name)
            if name and " " in name and self.doubtful and self.emitter.tools is None and not self.syntax.listed:
                raise Broken("without the list of tools, this cannot be told apart from an ordinary sentence")
        if self.syntax.body != "object":
            written_id = found[groups["id"]] if "id" in groups else None
            self.begin(name or self._name_in(written_id or ""), written_id)
            self.certain = True
            self.body_start = scanner.base + scanner.pos

    def begin(self, name: str, written_id: str | None = None, id_may_follow: bool = False) -> None:
        tools = self.emitter.tools
        if tools is not None:
            if name not in tools:
                name = self._offered(name)
            self.parameters = tools.parameters(name)
        self.emitter.begin(name, self.syntax.id_form, written_id, id_may_follow)

    def commit(self) -> None:
        emitter = self.emitter
        if self.builtin:
            emitter.drop()
            emitter.marker()
            emitter.report(
                "builtin-recipient", f"`{emitter.name}` is not a tool", self.start, emitter.scanner.since(self.start)
            )
        else:
            if (written := self.written_name) and written != emitter.name:
                emitter.report("repaired-name", f"`{written}` is read as `{emitter.name}`", self.start, written)
            emitter.commit(self.start, self.late_id)

    @property
    def model_stopped(self) -> bool:
        """Whether the model itself ended its turn here, in a format whose calls need no closer."""
        scanner = self.emitter.scanner
        return scanner.stopped and not self.syntax.closers and not scanner.text[scanner.pos :].strip()

    def types(self, key: str, wire_type: str | None = None) -> Types | None:
        if wire_type is None:
            return argument_types(self.parameters, key)
        return STRING if wire_type in self.syntax.calls.string_types else ANY_JSON

    def _remark_on(self, head: Rule) -> None:
        emitter, scanner = self.emitter, self.emitter.scanner
        if stray := head.groups.get("stray"):
            scanner.pos = scanner.found.end(stray)
            emitter.report_stray(scanner.base + scanner.found.start(stray))
        else:
            scanner.accept(head)
            code, message = head.value.remark
            emitter.report(code, message, self.start)

    def _offered(self, name: str) -> str:
        """Find the offered tool that a name means, such as `Bash` for `Bash.` or `Bash.Bash`."""
        stem, dot, rest = name.partition(".")
        if dot and rest in ("", stem) and stem in (self.emitter.tools or ()):
            self.written_name = name
            return stem
        self.offered = False
        if self.doubtful:
            raise Broken(f"the tool `{name}` was not offered")
        return name

    def _name_in(self, written_id: str) -> str:
        """Take the tool's name from an id such as `functions.NAME:0`, for a format that writes it nowhere else."""
        prefix = self.syntax.calls.id.partition("{name}")[0]
        name, colon, counter = written_id.removeprefix(prefix).rpartition(":")
        if name and counter.isdigit():
            if not written_id.startswith(prefix):
                self.emitter.report("nonstandard-form", f"the id `{written_id}` lacks `{prefix}`", self.start)
            return name
        # Clients remove the punctuation from ids, and the model then copies that style.
        stem = re.fullmatch(rf"(?:{re.escape(prefix.rstrip('.'))}[._]?)?(.*)", written_id)
        whole = stem[1] if stem else written_id
        tools = self.emitter.tools or ()
        name = whole if whole in tools else _COUNTER.sub("", whole)
        alike = [tool for tool in tools if _NOT_ALPHANUMERIC.sub("", tool) == _NOT_ALPHANUMERIC.sub("", name)]
        if name not in tools and len(alike) == 1:
            name = alike[0]
        if not name or (name not in tools and whole == written_id and not colon):
            raise Broken(f"the id `{written_id}` names no tool")
        self.emitter.report("repaired-name", f"the id `{written_id}` is read as a call of `{name}`", self.start)
        return name

"""Writes calls: their sections, heads and bodies."""

import re
from collections.abc import Sequence
from typing import Any

from unrender.engine.emitter import make_id
from unrender.message import Call
from unrender.spec import PLACEHOLDER, Layouts, Spec
from unrender.writing.literals import INDENT, Literals, type_of

_NEEDS_VERBATIM = re.compile("[<&\n]")


def fill(spec: Spec, layouts: Layouts, **values: str) -> str:
    """Return the first of the layouts, with its placeholders filled."""
    text = layouts[0].text if layouts else ""
    if "{" not in text:
        return text
    values["suffix"] = spec.render.suffix
    return PLACEHOLDER.sub(lambda found: values.get(found[1], ""), text)


def wire_id(form: str, call: Call, index: int, seed: str | int | None) -> str:
    """Return the call's own id, or a new id if it has none or does not fit a format whose ids count calls."""
    fits = "{index}" not in form or _id_pattern(form, call.name).fullmatch(call.id)
    return call.id if call.id and fits else make_id(form, seed, index, call.name)


def _id_pattern(form: str, name: str) -> re.Pattern[str]:
    patterns = {"{name}": re.escape(name), "{index}": "[0-9]+"}
    pieces = re.split(r"(\{.*?\})", form)
    return re.compile("".join(patterns.get(p, r"\w+") if p.startswith("{") else re.escape(p) for p in pieces))


class CallWriter:
    """Writes calls. With `unescaped`, a format whose template escapes no strings gets no escapes, even if ambiguous."""

    def __init__(self, spec: Spec, seed: str | int | None, unescaped: bool) -> None:
        self._spec, self._syntax, self._render = spec, spec.calls[0], spec.render
        self._literals = Literals(self._syntax, self._render)
        self._seed, self._unescaped = seed, unescaped

    def sections(self, calls: Sequence[Call]) -> list[str]:
        """Write the calls in their sections. If the format has no sections, each call is one item."""
        spec, syntax = self._spec, self._syntax
        texts = [self._call(call, index) for index, call in enumerate(calls)]
        names_its_call = bool(syntax.section_open) and "{any}" in syntax.section_open[0].text
        has_own_section = syntax.one_per_section or names_its_call or not (syntax.section_open or syntax.brackets)
        groups = [[text] for text in texts] if has_own_section else [texts]
        return [
            fill(spec, syntax.section_open, any=call.name) + self._joined(group) + fill(spec, syntax.section_close)
            for call, group in zip(calls, groups, strict=False)
        ]

    def _joined(self, texts: list[str]) -> str:
        if not self._syntax.brackets:
            return self._syntax.separator.join(texts)
        if self._syntax.body == "object" and self._render.spacing in ("call_per_line", "indented"):
            return "[" + ",".join(f"\n{text}" for text in texts).replace("\n", f"\n{INDENT}") + "\n]"
        return f"[{(self._syntax.separator or ', ').join(texts)}]"

    def _call(self, call: Call, index: int) -> str:
        spec, syntax = self._spec, self._syntax
        id = wire_id(syntax.id, call, index, self._seed)
        head = fill(spec, syntax.open, name=self._attribute(call.name), any=call.name, id=id, index=str(index + 1))
        return head + self._body(call, id) + fill(spec, syntax.close, any=call.name)

    def _body(self, call: Call, id: str) -> str:
        syntax, literals, arguments = self._syntax, self._literals, call.decode_arguments()
        if syntax.body == "object":
            ids = {syntax.id_key: id} if syntax.id_key else {}
            named: dict[str, Any] = {call.name: arguments}
            if syntax.name_keys:
                named = {syntax.name_keys[0]: call.name, syntax.arguments_keys[0]: arguments}
            return literals.write(named | ids if syntax.id_last else ids | named, envelope=True)
        if syntax.body in ("json", "gemma"):
            return literals.write(arguments)
        members = literals.members(arguments)
        if syntax.body == "python":
            return f"({', '.join(f'{key}={self._keyword_value(value)}' for key, value in members)})"
        if syntax.body == "none":
            return ""
        return "".join(self._argument(*member) for member in members) or self._render.no_arguments

    def _keyword_value(self, value: Any) -> str:
        quote = self._render.quote
        if isinstance(value, str) and self._render.unescaped_strings:
            is_safe = quote not in value and "\\" not in value
            if is_safe or self._unescaped:
                return quote + value + quote
        return self._literals.write(value)

    def _argument(self, key: str, value: Any) -> str:
        spec, syntax = self._spec, self._syntax
        if syntax.body == "elements" and isinstance(value, list | dict):
            children = self._literals.members(value) if isinstance(value, dict) else (("item", item) for item in value)
            text = "".join(self._argument(*child) for child in children)
        elif not isinstance(value, str):
            text = self._literals.write(value)
        elif syntax.verbatim_open and _NEEDS_VERBATIM.search(value):
            text = fill(spec, syntax.verbatim_open) + value + fill(spec, syntax.verbatim_close)
        else:
            text = value
        key = self._attribute(key)
        opener = fill(spec, syntax.argument_open, key=key, type=self._wire_type(value))
        return opener + text + fill(spec, syntax.argument_close, key=key)

    def _attribute(self, text: str) -> str:
        return text.replace("&", "&amp;").replace('"', "&quot;") if self._syntax.escaped_keys else text

    def _wire_type(self, value: object) -> str:
        """Return the value of `{type}`: the type's name, or whether the value is a string."""
        for_strings = self._syntax.string_types[0] if self._syntax.string_types else "string"
        return for_strings if isinstance(value, str) else "false" if for_strings == "true" else type_of(value)

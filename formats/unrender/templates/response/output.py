"""Turns the values of a template's fields into events."""

from typing import Any

from unrender.engine.draft import Draft
from unrender.events import Content, Extra, Reasoning
from unrender.spec import Calls
from unrender.templates.response.calls import CALLS, calls_in
from unrender.templates.response.template import Field, Template
from unrender.templates.response.values import to_json, to_python

TEXT_FIELDS: dict[str, type[Content] | type[Reasoning]] = {"content": Content, "reasoning_content": Reasoning}
_EMPTY: tuple[Any, ...] = (None, "", [], {})


class Output:
    def __init__(self, template: Template, draft: Draft) -> None:
        self.template = template
        self.draft = draft
        self._begun: set[str] = set()
        self._latest: dict[str, Any] = {}
        # For each field that has text: the whitespace at its end, which stays only if more text follows.
        self._spaces: dict[str, list[str]] = {}

    def begin(self, field: Field) -> None:
        """Put in what precedes the value of a region: the default of a field that repeats, and the joining text."""
        name, default = field.name, self.template.defaults.get(field.name)
        has_value = name in self._begun
        self._begun.add(name)
        if not has_value and field.repeats and isinstance(default, list if field.join is None else str):
            self.put(name, default)
            has_value = True
        if field.join is not None:
            self._spaces.pop(name, None)
            if has_value:
                self.put(name, field.join, extends=True)

    def needs_space(self, name: str) -> bool:
        """Whether the field's text so far ends in a word, so that whitespace in front of the next must stay."""
        return name in self._spaces and not any(self._spaces[name])

    def add_stripped(self, name: str, text: str) -> None:
        """Add text that is not blank, but for the whitespace at its end."""
        words = text.rstrip()
        self.add_text(name, "".join(self._spaces[name]) + words if name in self._spaces else words)
        self._spaces[name] = [text[len(words) :]]

    def hold_spaces(self, name: str, spaces: str) -> None:
        self._spaces[name].append(spaces)

    def add_text(self, name: str, text: str) -> None:
        event = TEXT_FIELDS.get(name)
        self.draft.events.append(event(text) if event else Extra(name, text, extends=True))

    def put(self, name: str, value: Any, start: int = 0, *, extends: bool = False) -> None:
        """Give a field a value that was read from `start`. If `Broken` is raised, nothing was added."""
        draft = self.draft
        if value in _EMPTY and (name in TEXT_FIELDS or name == CALLS or name not in self.template.defaults):
            return
        if name in TEXT_FIELDS:
            self.add_text(name, value if isinstance(value, str) else to_json(value))
        elif name == CALLS:
            for call in calls_in(value):
                draft.begin(call.name, Calls().id, call.id)
                draft.write(call.arguments)
                draft.commit(start)
                if call.rest:
                    draft.report("stray-text", "a call has no place for these keys", start, call.rest, "note")
        else:
            draft.events.append(Extra(name, to_python(value), extends))
            if not extends and name in self._latest:
                message = f"the field `{name}` is repeated; its last value stands"
                draft.report("duplicate-key", message, start, to_json(self._latest[name]))
            self._latest[name] = value

    def finish(self) -> None:
        defaults = self.template.defaults
        for name, default in defaults.items():
            if name not in self._begun and (name, default) != ("role", "assistant"):
                self.put(name, default)
        for field in self.template.fields:
            if not (field.optional or field.name in self._begun or field.name in defaults):
                self.draft.report("missing-field", f"the template requires `{field.name}`", self.draft.scanner.offset)

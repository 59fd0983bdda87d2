"""Turns the values of a template's fields into events."""

from typing import Any, Final

from unrender.engine.emitter import Emitter
from unrender.events import Extra
from unrender.spec import Calls
from unrender.templates.response.calls import CALLS, calls_in
from unrender.templates.response.template import TEXT_FIELDS, Field, Template
from unrender.templates.response.transforms import to_json, to_python
from unrender.text.json_text import loads

_ID_FORM: Final = Calls().id
_EMPTY: tuple[Any, ...] = (None, "", [], {})


class Output:
    def __init__(self, template: Template, emitter: Emitter) -> None:
        self.template = template
        self.emitter = emitter
        self.may_quote = False  # The text may hold Markdown's code, in which an anchor is only talked about.
        self._begun: set[str] = set()
        self._latest: dict[str, Any] = {}
        self._spaces: dict[str, str] = {}  # What ended the latest text of a field. It stays only if more follows.

    def begin(self, field: Field) -> None:
        """Put in what precedes the value of a region: the default of a field that repeats, and the joining text."""
        name = field.name
        has_value = name in self._begun
        self._begun.add(name)
        if not field.repeats:
            return
        default = self.template.defaults.get(name)
        if not has_value and isinstance(default, list if field.join is None else str):
            self.put(name, default)
            has_value = True
        if field.join is not None:
            self._spaces.pop(name, None)
            if has_value:
                self.put(name, field.join, extends=True)

    def add_words(self, name: str, words: str, begins_region: bool) -> None:
        """Between two regions of a stripped field stays the whitespace after the first, or else before the second."""
        if begins_region and (spaces := self._spaces.get(name)) != "":
            words = (spaces or "") + words.lstrip()
        self.add_text(name, words)

    def end_words(self, name: str, spaces: str) -> None:
        self._spaces[name] = spaces

    def add_text(self, name: str, text: str) -> None:
        event = TEXT_FIELDS.get(name)
        self.emitter.events.append(event(text) if event else Extra(name, text, extends=True))

    def put(self, name: str, value: Any, start: int = 0, *, extends: bool = False) -> None:
        """Give a field a value that was read from `start`. If `Broken` is raised, nothing was added."""
        emitter = self.emitter
        if (
            not value
            and value in _EMPTY
            and (name in TEXT_FIELDS or name == CALLS or name not in self.template.defaults)
        ):
            return
        if name in TEXT_FIELDS:
            self.add_text(name, value if isinstance(value, str) else to_json(value))
        elif name == CALLS:
            for call, unknown_keys in calls_in(value):
                emitter.begin(call.name, _ID_FORM, call.id)
                emitter.write(call.arguments)
                emitter.commit(start)
                if unknown_keys:
                    emitter.report("stray-text", "a call has no place for these keys", start, unknown_keys, "note")
        else:
            emitter.events.append(Extra(name, to_python(loads(to_json(value))), extends))
            if not extends and name in self._latest:
                message = f"the field `{name}` is repeated; its last value stands"
                emitter.report("duplicate-key", message, start, to_json(self._latest[name]))
            self._latest[name] = value

    def finish(self) -> None:
        for name, default in self.template.telling_defaults:
            if name not in self._begun:
                self.put(name, default)
        for name in self.template.required:
            if name not in self._begun:
                self.emitter.report("missing-field", f"the template requires `{name}`", self.emitter.scanner.offset)

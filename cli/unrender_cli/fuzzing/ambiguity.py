"""Rejects a message that a format cannot write, or writes like another message. No parser is used."""

import re
from collections.abc import Iterator
from functools import cached_property
from keyword import iskeyword
from typing import Any

from unrender import Format
from unrender.message import Call, Message
from unrender.spec import PLACEHOLDER, Layout
from unrender.text.markers import any_of
from unrender.writing.calls import fill
from unrender.writing.turn import has_unclosed_reasoning


class AmbiguityCheck:
    def __init__(self, format: Format) -> None:
        self._spec, self._markers = format.spec, format.markers

    def is_unambiguous(self, reply: Message, schemas: dict[str, Any], afterword: str = "") -> bool:
        """Return whether the reply's text has only one meaning. `schemas` maps each argument's key to its schema."""
        if reply.reasoning and reply.content and has_unclosed_reasoning(self._spec):
            return False
        texts = (reply.reasoning, reply.content, afterword)
        return all(map(self._is_prose, filter(None, texts))) and all(
            self._has_plain_words(call)
            and all(self._is_clear(value, schemas[key]) for key, value in call.decode_arguments().items())
            for call in reply.calls
        )

    def _is_prose(self, text: str) -> bool:
        """Test that the text holds no marker, and that its end does not join with a following marker."""
        return all(_ends_at(text, marker) for marker in self._prose_markers)

    @cached_property
    def _prose_markers(self) -> set[str]:
        texts = (layout.text.strip() for layout in self._spec.layouts() if "{" not in layout.text)
        return {*self._markers, *(text for text in texts if not text.isalpha())}

    def _has_plain_words(self, call: Call) -> bool:
        """Test that the name and the keys are valid where the format writes them without quotes."""
        body, keys = self._spec.calls[0].body, call.decode_arguments()
        if body == "python":
            return all(word.isidentifier() and not iskeyword(word) for word in (*call.name.split("."), *keys))
        return body not in ("gemma", "elements") or all(re.fullmatch(r"[\w.$-]+", key) for key in keys)

    def _is_clear(self, value: Any, schema: dict[str, Any]) -> bool:
        calls, leaves = self._spec.calls[0], list(_leaves(value))
        strings = [leaf for leaf in leaves if isinstance(leaf, str)]
        if calls.body == "none":
            return False
        if calls.body == "gemma":
            return all(_ends_at(text, calls.string_delimiter) for text in strings)
        if calls.body == "python" and self._spec.render.unescaped_strings and isinstance(value, str):
            return self._spec.render.quote not in value and "\\" not in value
        if calls.body not in ("tags", "elements"):
            return True
        if calls.body == "elements" and None in leaves:  # An element has no spelling for null.
            return False
        if calls.optional_framing and isinstance(value, str) and value.startswith("\n"):
            return False
        is_typed = "{type}" in calls.argument_open[0].text
        return (is_typed or not _fits_twice(value, schema)) and not any(map(self._ends_a_value.search, strings))

    @cached_property
    def _ends_a_value(self) -> re.Pattern[str]:
        """Matches what an unquoted value cannot hold: a key's opener, or a closer before markup or at the end."""
        spec, calls = self._spec, self._spec.calls[0]

        def pattern(layout: Layout) -> str:
            pieces = PLACEHOLDER.split(layout.text.replace("{suffix}", spec.render.suffix).strip())
            return ".*?".join(map(re.escape, pieces[::2]))

        closers = "|".join(map(pattern, (*calls.argument_close, *calls.close, *calls.section_close)))
        markup = any_of({marker[0] for marker in self._markers})
        verbatim = [re.escape(fill(spec, calls.verbatim_close))] if calls.verbatim_close else []
        return re.compile("|".join([pattern(calls.argument_open[0]), rf"(?:{closers})\s*(?:\Z|{markup})", *verbatim]))


def _ends_at(text: str, marker: str) -> bool:
    return (text + marker).index(marker) == len(text)


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    else:
        yield value


def _fits_twice(value: Any, schema: dict[str, Any]) -> bool:
    """Return whether a union type accepts the unquoted text both as a string and as another type."""
    options = schema.get("anyOf") or schema.get("oneOf") or [schema]
    types = {name for option in options for name in _listed(option.get("type"))}
    if "string" not in types or len(types) == 1:
        return False
    return not isinstance(value, str) or (value.isdigit() and "integer" in types)


def _listed(type: str | list[str] | None) -> list[str]:
    return [type] if isinstance(type, str) else type or []

"""Hides the credentials in what the readers quote from an input, also those that the input shows in another place."""

import re
from collections import deque
from dataclasses import replace

from unrender_cli.core.generation import Generation, Incident, InputProblem, Item, SpanUse
from unrender_cli.core.secrets.masking import Known, hide_credentials
from unrender_cli.core.secrets.names import is_ordinary, looks_like_a_key

_NO_ERRORS = frozenset(("tool_mode", "stop_string", "hidden_tokens", "unlogged_calls", "stream", "disconnect"))
_WORD = r"""[^\s"'=:,|()\[\]]{7,}+"""
_MOST_WORDS = 10_000
_WINDOW = 1 << 20  # Characters before a quote in which its credentials are looked for.


class Quotes:
    """One input. Its text is searched only when something is quoted, so an input without errors costs nothing."""

    def __init__(self) -> None:
        self._known = Known()
        self._start: str | None = None  # A server logs its flags first.
        self._recent: deque[str] = deque()
        self._size = 0
        self._words: set[str] = set()  # Of the quotes so far.

    def add_text(self, text: str) -> None:
        if self._start is None:
            self._start = text
            return
        while self._size > _WINDOW:
            self._size -= len(self._recent.popleft())
        self._recent.append(text)
        self._size += len(text)

    def hidden(self, item: Item) -> Item:
        if isinstance(item, Generation):
            if item.server_notes or item.diagnostics:
                errors = (note for topic, note in item.server_notes.items() if topic not in _NO_ERRORS)
                hide_in_notes(item, self._known_for(" ".join(errors)))
        elif isinstance(item, Incident):
            return replace(item, quote=hide_credentials(item.quote, self._known_for(item.quote)))
        elif isinstance(item, InputProblem):
            may_quote = item.fatal or any(map(looks_like_a_key, item.message.split()))  # Most advice quotes nothing.
            known = self._known_for(item.message) if may_quote else None
            return replace(item, message=hide_credentials(item.message, known))
        elif isinstance(item, SpanUse):
            return replace(item, what=hide_credentials(item.what))
        return item

    def _known_for(self, quote: str) -> Known:
        """The input's credentials so far. An error that only repeats earlier errors' words needs no new search."""
        if not quote or not (self._start or self._recent):
            return self._known
        words = {word for word in re.findall(_WORD, quote) if word not in self._words and not is_ordinary(word)}
        if words or self._start:
            if len(self._words) > _MOST_WORDS:
                self._words.clear()
            self._words |= words
            self._known.learn("".join([self._start or "", *self._recent]))
            self._start, self._size = "", 0
            self._recent.clear()
        return self._known


def hide_in_notes(generation: Generation, known: Known) -> None:
    """Hide the credentials in a server's words. A diagnostic on the evidence may repeat those words."""
    generation.server_notes = {topic: hide_credentials(note, known) for topic, note in generation.server_notes.items()}
    generation.diagnostics = [
        replace(each, message=hide_credentials(each.message, known)) for each in generation.diagnostics
    ]

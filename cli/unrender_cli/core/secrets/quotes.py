"""Hides the credentials in what the readers quote from an input, also those that the input shows in another place."""

import re
from collections import deque
from dataclasses import replace

from unrender_cli.core.generation import Generation, InputProblem, Item, ServerEvent, SpanUse
from unrender_cli.core.secrets.masking import Known, hide_credentials
from unrender_cli.core.secrets.names import is_ordinary, looks_like_a_key

_NO_ERRORS = frozenset(("tool_mode", "stream", "disconnect"))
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
            if item.events or item.input_warnings:
                errors = (event.words for event in item.events if event.topic not in _NO_ERRORS)
                return hide_in_events(item, self._known_for(" ".join(errors)))
        elif isinstance(item, ServerEvent):
            return _hide_in_event(item, self._known_for(item.words))
        elif isinstance(item, InputProblem):
            may_quote = item.fatal or any(map(looks_like_a_key, item.message.split()))  # Most advice quotes nothing.
            known = self._known_for(item.message) if may_quote else None
            return item._replace(message=hide_credentials(item.message, known))
        elif isinstance(item, SpanUse):
            return item._replace(what=hide_credentials(item.what))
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


def hide_in_events(generation: Generation, known: Known) -> Generation:
    """Hide the credentials in a server's words. A warning about the input may repeat those words."""
    warnings = (replace(each, message=hide_credentials(each.message, known)) for each in generation.input_warnings)
    events = (_hide_in_event(event, known) for event in generation.events)
    return generation._replace(events=tuple(events), input_warnings=tuple(warnings))


def _hide_in_event(event: ServerEvent, known: Known) -> ServerEvent:
    return event._replace(
        words=hide_credentials(event.words, known), tool=event.tool and hide_credentials(event.tool, known)
    )

"""Hides the credentials in what the readers quote from an input, also those that the input shows in another place."""

from collections import deque
from dataclasses import replace

from unrender_cli.core.generation import Generation, Incident, InputProblem, Item, SpanUse
from unrender_cli.core.secrets.masking import Known, hide_credentials
from unrender_cli.core.secrets.names import looks_like_a_key

_NO_ERRORS = frozenset(("tool_mode", "stop_string", "hidden_tokens", "unlogged_calls", "stream", "disconnect"))
_WINDOW = 1 << 20  # Characters before a quote in which its credentials are looked for.


class Quotes:
    """One input. Its text is searched only when something is quoted, so an input without errors costs nothing."""

    def __init__(self) -> None:
        self._known = Known()
        self._start: str | None = None  # A server logs its flags first.
        self._recent: deque[str] = deque()
        self._size = 0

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
                hide_in_notes(item, self._known if item.server_notes.keys() <= _NO_ERRORS else self._learned())
        elif isinstance(item, Incident):
            return replace(item, quote=hide_credentials(item.quote, self._learned()))
        elif isinstance(item, InputProblem):
            may_quote = item.fatal or any(map(looks_like_a_key, item.message.split()))  # Most advice quotes nothing.
            return replace(item, message=hide_credentials(item.message, self._learned() if may_quote else None))
        elif isinstance(item, SpanUse):
            return replace(item, what=hide_credentials(item.what))
        return item

    def _learned(self) -> Known:
        if self._start or self._recent:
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

"""Renders a parsed message back, to see whether the next prompt would hold what the model wrote."""

from collections.abc import Iterator
from typing import NamedTuple

from unrender.format import Format
from unrender.message import Message
from unrender.templates import markup
from unrender.templates.turn_markers import TurnMarkers
from unrender.templates.turns import Turns
from unrender.text.end_tokens import EndTokens


class Mismatch(NamedTuple):
    """Both texts begin at the start of the turn, with any prefill, and are the same up to `at`."""

    written: str
    rendered: str
    at: int


class RoundTrip:
    """Compares a generation with its message as the template renders it. `format` parsed the message."""

    def __init__(self, turns: Turns, format: Format) -> None:
        self._turns = turns
        self._format = format
        turn_markers = TurnMarkers(turns)
        ends = turn_markers.end_tokens(format)
        self._endings = EndTokens(ends)
        # A template may write a closer where the model writes an end token.
        self._closers = tuple(filter(None, (*ends, turn_markers.messages.close, turn_markers.last_closer)))

    def mismatch(self, raw: str, message: Message, prompt: str | None = None) -> Mismatch | None:
        """Return the closest mismatch, or None if the message renders as `raw` under some thinking setting.

        Raises TemplateError if the template refuses the message.
        """
        text, ending = self._endings.split(raw)
        text = text if ending else text.rstrip()  # Whitespace at the very end may be a file's, or be cut by a server.
        misses = []
        for setting in self._turns.prompts:
            turn = self._turns.write(message, setting)
            for prefill in self._prefills(setting, prompt):
                written = prefill + text
                at = markup.shared_length(written, turn)
                rest = turn[at:] if ending else turn[at:].lstrip()
                if at == len(written) and (not rest.strip() or rest.startswith(self._closers)):
                    return None
                misses.append((at - len(prefill), Mismatch(prefill + raw, turn, at)))
        return max(misses, key=lambda miss: miss[0])[1]

    def _prefills(self, setting: str, prompt: str | None) -> Iterator[str]:
        """Yield each text that the prompt may have put at the start of the turn."""
        turns, format = self._turns, self._format
        role = (turns.role if turns.role.strip() else turns.lead).lstrip()
        if prompt and role and role.rstrip() in prompt:
            yield markup.without_start(prompt[prompt.rindex(role.rstrip()) :], role)
            return
        prefill = turns.prefills[setting]
        if prompt is None or format.opens_reasoning(prompt) == format.opens_reasoning(prefill):
            yield prefill
        yield format.prompt_tail(prompt or "")

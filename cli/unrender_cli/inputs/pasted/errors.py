"""Errors in a paste. An error that quotes the model gives a generation, and any other gives an event."""

import re
from typing import Any

from unrender_cli.core.generation import Generation, ServerEvent, Source
from unrender_cli.core.lookup import text_at
from unrender_cli.core.servers import Server
from unrender_cli.inputs.events import error_text, failed_generation, find_event, read_event, with_short_words
from unrender_cli.inputs.pending import generation_of

_MAX_WORDS_CHARS = 400
# What a client prints when a request fails, whatever the cause.
_ANY_ERROR = (
    r"(?:API|Api|Request|Server|Response|Status|Connection|HTTP|Http|Timeout|Model\w{0,20})\w{0,20}(?:Error|Exception)\b"
    r"(?: \[\w+\])?: \S|Error code: [45]\d\d|\Acurl: \(\d+\)|\A(?:Error: )?[45]\d\d (?:[A-Z][a-z]+ ?){1,3}(?::|\Z)"
)
# What clients add after the server's words.
_CLIENT_SUFFIX = r"(?:,? \(status code: -?\d{1,3}\)|\nDuring task with name .*)\Z"
_ONLY_DOTS = r"\W{0,2}(?:\.\.\.|…)\W*(?:\Z|[}\]\"])"


def read_error(
    error: Any, source: Source, *, is_cut: bool = False, within: int = 2000
) -> Generation | ServerEvent | None:
    """Read an error's body or text. A text must look like an error, or have known words `within` its start."""
    message = error if isinstance(error, str) else error_text(error)
    event = failed_generation(error, source) or find_event(
        re.sub(_CLIENT_SUFFIX, "", message), source, Server(), within=within
    )
    if event is None:
        if isinstance(error, str) and not re.search(_ANY_ERROR, message[: min(within, 300)]):
            return None
        event = read_event(message.strip().partition("\n")[0], source, Server(), "error")
    event = with_short_words(event, _MAX_WORDS_CHARS)
    if not event.quoted or re.match(_ONLY_DOTS, event.quoted.text):
        return event._replace(words=event.words.partition("\n")[0], quoted=None)
    generation = generation_of(event, "paste")
    if is_cut and not text_at(error, "error", "type"):
        return generation.with_input_warning("elided", "the report shows only a part of this error")
    return generation

"""What a server's own error or warning means. The texts are in troubles.toml."""

import os
import re
from functools import cache
from typing import Any, NamedTuple

from unrender_cli.core.generation import Generation, Incident
from unrender_cli.inputs import slog

QUOTE_LENGTH = 600  # Of a server's words, as they are kept.

_GROUPS = {
    "<prompt>": r"(?P<prompt>\d{1,12})",
    "<context>": r"(?P<context>\d{1,12})",
    "<tool>": r"(?P<tool>.{1,200})",
    "<parser>": r"(?:(?<![\w.-])(?P<parser>[\w.-]{1,40}+))?",
    "<generated>": r"(?P<generated>(?s:.*))",
    "<shortest>": r"(?P<generated>(?s:.*?))",
    "<quoted>": rf"(?P<quoted>{slog.VALUE})",
}
_GIST = 2000  # A server says what is wrong within this many characters; after them it only quotes.
_LEFT_OUT = {
    "arguments": "the error quotes only the arguments of a call, and not the name of its tool",
    "call": "the error quotes only one call of this reply",
    "rest": "the error quotes this reply only from where the server's parser stopped",
}
ALSO_RUNS = {"ollama": "llamacpp", "lmstudio": "llamacpp"}  # These pass on the words of the engine inside them.


class Trouble(NamedTuple):
    topic: str  # A topic of `Incident`.
    server: str | None  # Whose words they are. None where several servers use them.
    prompt_tokens: int | None = None
    context_size: int | None = None
    tool: str | None = None
    parser: str | None = None
    generated: str | None = None  # What the model wrote, where the message quotes it.
    part: str | None = None  # What `generated` is: "whole", "rest", "call" or "arguments".
    start: int = 0  # Where in the message the known words start.


def trouble_in(message: str, server: str | None = None) -> Trouble | None:
    """What this message of a server reports, if it is a known one. With `server`, only its texts are tried.

    The message must be the server's: a model's text or a prompt may hold the same words.
    """
    for writer, row in _rows(server):
        if (found := _search(row["text"], message)) is None:
            continue
        named = found.groupdict()
        generated = slog.unquoted(named["quoted"]) if named.get("quoted") else named.get("generated")
        prompt, context = (int(size) if (size := named.get(name)) else None for name in ("prompt", "context"))
        part = row["part"] if generated else None
        whose = None if writer == "any" else writer
        names = named.get("tool"), named.get("parser") or row.get("format")
        return Trouble(row["topic"], whose, prompt, context, *names, generated or None, part, found.start())
    return None


def quoted_generation(trouble: Trouble, incident: Incident) -> Generation:
    """Make a generation of the text that an error quotes."""
    part = trouble.part or "whole"
    generation = Generation(incident.id, incident.source, trouble.generated, incident.server.name or "")
    generation.quoted_part = part if part in ("call", "arguments") else None
    generation.server, generation.time, generation.format_hint = incident.server, incident.time, trouble.parser
    generation.server_notes[trouble.topic] = incident.quote
    if part in _LEFT_OUT:
        generation.doubt("cut-log", _LEFT_OUT[part], severity="note")
    return generation


def _search(text: str, message: str) -> re.Match[str] | None:
    """The known words must start early, so that the cost stays linear. What they quote may go on."""
    if len(message) <= _GIST or not re.search("<generated>|<shortest>|<quoted>", text):
        return _compiled(text).search(message, 0, _GIST)
    found = _compiled(text).search(message[:_GIST] + message[-_GIST:])
    return found and _compiled(text).match(message, found.start())


@cache
def _compiled(text: str) -> re.Pattern[str]:
    return re.compile(re.sub("|".join(_GROUPS), lambda name: _GROUPS[name[0]], text))


@cache
def _rows(server: str | None) -> list[tuple[str, dict[str, Any]]]:
    """The rows that quote a model come first, since what it wrote may fit any other row."""
    import tomllib

    with open(os.path.join(os.path.dirname(__file__), "troubles.toml"), "rb") as file:
        table = tomllib.load(file)
    writers = [ALSO_RUNS.get(server, ""), server, "any"] if server else list(table)
    rows = [(writer, row) for writer in writers for row in table.get(writer, ())]
    return sorted(rows, key=lambda entry: "part" not in entry[1])

"""Reads a server's error or warning, whether it stands in a log, a capture, a paste or a record.

The known texts are the rows of the TOML files in this folder.
"""

import re
from functools import cache
from typing import Any

from unrender.text.json_text import dumps
from unrender_cli.core.generation import GENERAL_FORM, Quoted, ServerEvent, Source, Topic
from unrender_cli.core.lookup import Object, dig, load_table, text_at
from unrender_cli.core.servers import Server, known_server
from unrender_cli.core.stdio import as_text, shortened
from unrender_cli.inputs import slog
from unrender_cli.inputs.api_shapes import MISPLACED_ERROR
from unrender_cli.inputs.events.rows import Row, best_match, similar_row

MAX_WORDS_CHARS = 600  # How much of a server's words is kept from a log.

# An HTTP status as a client reports it, or as a server's access log has it.
_STATUS = (
    r'(?i:status(?:[ _]?code)?[:=]?|code:|HTTP(?:/[\d.]+)?"?|error:?|\[GIN\][^|]{0,40}\||done request: \S+ \S+ \S+)'
    r" ?([1-5]\d\d)\b(?![.,]\d)"
    r"|\b([45]\d\d) (?:Bad |Internal Server|Unprocessable|Not Found|Unauthorized|Service Un|Gateway T)"
)
_MESSAGE_PLACES = (("error",), ("error", "message"), ("error", "error", "message"), ("message",), ("detail",))


def find_event(words: str, source: Source, server: Server, *, within: int | None = None) -> ServerEvent | None:
    """Read the words if they are a known error or warning. If the server is known, only its texts are tried.

    The words must be the server's, since a model's text or a prompt may hold the same words. With `within`, the known
    text must start within that many characters, and what stands before a program's own text is dropped.
    """
    if (match := best_match(words, server.name)) is None:
        return None
    row, found = match
    if within is not None and found.start() >= within:
        return None
    named, keys = found.groupdict(), row.keys
    generated = slog.unquoted(named["quoted"]) if named.get("quoted") else named.get("generated")
    prompt_tokens, context_size = (int(size) if (size := named.get(key)) else None for key in ("prompt", "context"))
    event = _event_of(
        row,
        words if within is None or row.distance >= GENERAL_FORM else words[_word_start(words, found.start()) :],
        source,
        server,
    )
    event = event._replace(
        server=event.server.completed_by(Server(context_size=context_size)),
        prompt_tokens=prompt_tokens,
        context_size=context_size,
        tool=named.get("tool"),
        quoted=Quoted(generated, keys["part"], named.get("parser") or keys.get("format")) if generated else None,
    )
    return _refined(event)


def _word_start(words: str, at: int) -> int:
    return max(words.rfind(" ", max(at - 60, 0), at) + 1, 0) if words[at - 1 : at].isalnum() else at


def _event_of(row: Row, words: str, source: Source, server: Server) -> ServerEvent:
    writer = Server(row.writer if known_server(row.writer).is_self_hosted else None)
    event = ServerEvent(row.keys["topic"], words, source, server.completed_by(writer), distance=row.distance)
    return event._replace(finding=row.keys.get("finding", ""), explanation=row.explanation)


def read_event(words: str, source: Source, server: Server, topic: Topic | None = None) -> ServerEvent:
    """Read any words of a server. Give `topic` if their place shows it. Unknown words otherwise are an `error`."""
    event = find_event(words, source, server)
    if not topic and (event is None or event.is_vague) and (row := similar_row(words, server.name)):
        return _refined(_event_of(row, words, source, server))
    if event is None or (topic and topic != event.topic):
        return _refined(ServerEvent(topic or "error", words, source, server))
    return event


def read_client_error(error: Any, source: Source) -> ServerEvent:
    """Read an error that a client received, as a text or as the body of any API."""
    words = error if isinstance(error, str) else error_text(error)
    event = failed_generation(error, source) or read_event(words, source, Server())
    return with_status_of(error, event)._replace(reached_client=True)


def with_status_of(body: Any, event: ServerEvent) -> ServerEvent:
    """Add the status that an error's body gives to words that say little. A record keeps only the words."""
    status = _status_in(body)
    return (
        reworded(event, f"HTTP status {status}: {event.words}")
        if status and event.is_vague and not event.status
        else event
    )


def _status_in(body: Any) -> int:
    status = dig(body, "error", "code") or dig(body, "code")
    return status if isinstance(status, int) and 400 <= status < 600 else 0


def failed_generation(error: Any, source: Source) -> ServerEvent | None:
    """Read an error body of Groq's API, which has the model's output under a key of its own."""
    generated = text_at(error, "error", "failed_generation") or text_at(error, "failed_generation")
    if not generated:
        return None
    return ServerEvent("parse_error", error_text(error), source, Server("hosted"), distance=0, quoted=Quoted(generated))


def error_text(body: Any) -> str:
    """Give the words of an error body."""
    if cause := text_at(body, MISPLACED_ERROR):
        return f"{MISPLACED_ERROR}: {cause}"
    message = next(filter(None, (text_at(body, *place) for place in _MESSAGE_PLACES)), None)
    if cause := dig(body, "error", "metadata", "raw"):  # OpenRouter passes on its provider's error here.
        message = f"{message}: {as_text(cause)}"
    if message and 400 <= (status := _status_in(body)) < 500:  # Only this shows that the request was refused.
        return f"HTTP status {status}: {message}"
    return message or dumps(dig(body, "error") or body)


def reworded(event: ServerEvent, words: str) -> ServerEvent:
    """Give the event with more of the server's words, such as those on its cause."""
    return _refined(event._replace(words=words))


def with_short_words(event: ServerEvent, limit: int = MAX_WORDS_CHARS) -> ServerEvent:
    return event._replace(words=shortened(event.words, limit))


def topic_table() -> Object:
    """For each topic, its usual `finding` and that finding's `detail`."""
    topics: Object = _table()["topics"]
    return topics


def _refined(event: ServerEvent) -> ServerEvent:
    """Add the HTTP status, and the finding that words anywhere in the message show."""
    status = re.search(_STATUS, event.words)
    rows = (row for row in _table()["refinements"] if event.topic in row["topics"] and not event.explanation)
    finding = event.finding or next((row["finding"] for row in rows if re.search(row["text"], event.words)), "")
    return event._replace(status=int(status[1] or status[2]) if status else None, finding=finding)


@cache
def _table() -> Object:
    return load_table(__file__, "topics.toml")

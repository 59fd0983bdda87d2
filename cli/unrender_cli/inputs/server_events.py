"""Reads a server's error or warning, whether it stands in a log, a capture, a paste or a record.

The known texts are the rows of server_events.toml.
"""

import re
from functools import cache
from typing import Any

from unrender.text.json_text import dumps
from unrender_cli.core.generation import Quoted, ServerEvent, Source, Topic
from unrender_cli.core.lookup import Object, dig, load_table, text_at
from unrender_cli.core.servers import SERVERS, Server, known_server
from unrender_cli.core.stdio import shortened
from unrender_cli.inputs import slog
from unrender_cli.inputs.api_shapes import MISPLACED_ERROR

MAX_WORDS_CHARS = 600  # How much of a server's words is kept from a log.

_GROUPS = {
    "<prompt>": r"(?P<prompt>\d{1,12})",
    "<context>": r"(?P<context>\d{1,12})",
    "<tool>": r"(?P<tool>.{1,200})",
    "<name>": r"(?P<tool>\S{1,200})",
    "<line>": r"(?P<generated>[^\n]*)",
    "<parser>": r"(?:(?<![\w.-])(?P<parser>[\w.-]{1,40}+))?",
    "<generated>": r"(?P<generated>(?s:.*))",
    "<shortest>": r"(?P<generated>(?s:.*?))",
    "<quoted>": rf"(?P<quoted>{slog.VALUE})",
}
_SEARCHED_CHARS = 2000  # A server says what is wrong within this many characters. After them it only quotes.
# An HTTP status as a client reports it, or as a server's access log has it.
_STATUS = r'(?i:status(?: code)?:?|code:|HTTP(?:/[\d.]+)?"?|\[GIN\][^|]{0,40}\||done request: \S+ \S+ \S+) (\d{3})\b'
_MESSAGE_PLACES = (("error",), ("error", "message"), ("error", "error", "message"), ("message",), ("detail",))


def find_event(words: str, source: Source, server: Server, *, within: int | None = None) -> ServerEvent | None:
    """Read the words if they are a known error or warning. If the server is known, only its texts are tried.

    The words must be the server's, since a model's text or a prompt may hold the same words. With `within`, the known
    text must start within that many characters, and what stands before it is dropped.
    """
    for writer, row in _rows(server.name):
        if (found := _search(row["text"], words)) is None:
            continue
        if within is not None and found.start() >= within:
            return None
        named = found.groupdict()
        generated = slog.unquoted(named["quoted"]) if named.get("quoted") else named.get("generated")
        prompt_tokens, context_size = (int(size) if (size := named.get(key)) else None for key in ("prompt", "context"))
        event = ServerEvent(
            row["topic"],
            words if within is None else words[found.start() :],
            source,
            server.completed_by(Server(writer if writer in SERVERS else None, context_size=context_size)),
            finding=row.get("finding", ""),
            prompt_tokens=prompt_tokens,
            context_size=context_size,
            tool=named.get("tool"),
            quoted=Quoted(generated, row["part"], named.get("parser") or row.get("format")) if generated else None,
        )
        return _refined(event)
    return None


def read_event(words: str, source: Source, server: Server, topic: Topic | None = None) -> ServerEvent:
    """Read any words of a server. Give `topic` if their place shows it. Unknown words otherwise are an `error`."""
    event = find_event(words, source, server)
    if event is None or (topic and topic != event.topic):
        return _refined(ServerEvent(topic or "error", words, source, server))
    return event


def read_client_error(error: Any, source: Source) -> ServerEvent:
    """Read an error that a client received, as a text or as the body of any API."""
    words = error if isinstance(error, str) else error_text(error)
    return (failed_generation(error, source) or read_event(words, source, Server()))._replace(reached_client=True)


def failed_generation(error: Any, source: Source) -> ServerEvent | None:
    """Read an error body of Groq's API, which has the model's output under a key of its own."""
    generated = text_at(error, "error", "failed_generation") or text_at(error, "failed_generation")
    return ServerEvent("parse_error", error_text(error), source, quoted=Quoted(generated)) if generated else None


def error_text(body: Any) -> str:
    """Give the words of an error body."""
    if cause := text_at(body, MISPLACED_ERROR):
        return f"{MISPLACED_ERROR}: {cause}"
    message = next(filter(None, (text_at(body, *place) for place in _MESSAGE_PLACES)), None)
    if cause := text_at(body, "error", "metadata", "raw"):  # OpenRouter passes on its provider's words here.
        return f"{message}: {cause}"
    status = dig(body, "error", "code") or dig(body, "code")
    if message and isinstance(status, int) and 400 <= status < 500:  # Only this shows that the request was refused.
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


def known_texts(server: str) -> str:
    """Give a lookahead for a line that starts with a text of this server. A log reader thus follows the table."""
    rows = _table()["texts"].get(server, ())
    patterns = "|".join(_pattern(row["text"]) for row in rows if row.get("starts_line", True))
    on_one_line = re.sub(r"\(\?(?:P<\w+>|s:)", "(?:", patterns).replace(r"\Z", "$")
    return f"(?={on_one_line})" if patterns else "(?!)"


def _refined(event: ServerEvent) -> ServerEvent:
    """Add the HTTP status, and the finding that words anywhere in the message show."""
    status = re.search(_STATUS, event.words)
    rows = (row for row in _table()["refinements"] if event.topic in row["topics"])
    finding = event.finding or next((row["finding"] for row in rows if re.search(row["text"], event.words)), "")
    return event._replace(status=int(status[1]) if status else None, finding=finding)


def _search(text: str, message: str) -> re.Match[str] | None:
    """The known words must start early, so that the cost stays linear. What they quote may go on."""
    if len(message) <= _SEARCHED_CHARS or not re.search("<generated>|<shortest>|<line>|<quoted>", text):
        return _compiled(text).search(message, 0, _SEARCHED_CHARS)
    found = _compiled(text).search(message[:_SEARCHED_CHARS] + message[-_SEARCHED_CHARS:])
    return found and _compiled(text).match(message, found.start())


@cache
def _compiled(text: str) -> re.Pattern[str]:
    return re.compile(_pattern(text))


def _pattern(text: str) -> str:
    return re.sub("|".join(_GROUPS), lambda name: _GROUPS[name[0]], text)


@cache
def _rows(server: str | None) -> list[tuple[str, Object]]:
    """The rows that quote a model come first, since what the model wrote may fit any other row."""
    texts = _table()["texts"]
    writers = [known_server(server).runs, server, "any"] if server else list(texts)
    rows = [(writer, row) for writer in writers for row in texts.get(writer, ())]
    return sorted(rows, key=lambda entry: "part" not in entry[1])


@cache
def _table() -> Object:
    return load_table(__file__, "server_events.toml")

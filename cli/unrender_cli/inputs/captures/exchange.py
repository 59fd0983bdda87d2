"""Reads one request together with its complete response, as a HAR file or the proxy has them."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from unrender_cli.core.generation import Generation, ServerEvent, Source
from unrender_cli.core.lookup import Object, json_object, text_at
from unrender_cli.core.servers import Server
from unrender_cli.core.stdio import shortened
from unrender_cli.inputs.api_shapes import api_of
from unrender_cli.inputs.captures.bodies import read_body
from unrender_cli.inputs.captures.open_replies import OpenReplies
from unrender_cli.inputs.events import error_text

_LINE_END = re.compile(r"\r\n?|\n")


class Ending(NamedTuple):
    """Why a response may have broken off, or never came."""

    error: str | None = None
    was_left: bool = False  # The client closed the connection.
    was_stopped: bool = False  # The recording was stopped.


def events_in(body: str) -> Iterator[Object]:
    """Yield the JSON objects of a response, which is an event stream, JSON Lines or a single object."""
    body = body.removeprefix("\ufeff").lstrip()
    if body.startswith("{"):
        first, _, rest = body.partition("\n")
        yield from map(json_object, body.split("\n") if rest and json_object(first) else [body])
        return
    data: list[str] = []
    for line in (*_LINE_END.split(body), ""):
        name, _, value = line.partition(":")
        if name == "data":
            data.append(value)
        elif name == "error":  # Older builds of llama.cpp.
            yield {"error": json_object(value) or value.strip()}
        elif data and not line:
            event = json_object("\n".join(data)) if len(data) == 1 or not json_object(data[0]) else None
            yield from map(json_object, data) if event is None else [event]  # A server may omit the blank lines.
            data = []


def read_exchange(
    request: Object, events: Iterable[Object], kind: str, source: Source, ending: Ending, keys: Iterable[str]
) -> list[Generation]:
    """Read the generations that answer one request. `keys` are the credentials that were sent with it."""
    replies = OpenReplies(kind, request, is_one_exchange=True, keys=keys)
    replies.source = source
    for event in events:
        if api := api_of(event):
            read_body(api, event, replies)
    is_over = all(pending.finish for pending in replies.open.values())
    if not (is_over and (replies.open or replies.just_ended)):
        if ending.error:
            replies.fail(ending.error)
        elif ending.was_left or ending.was_stopped:
            for pending in list(replies.open.values()) or [replies.get("unanswered")]:
                if ending.was_left:
                    pending.add_event(ServerEvent("disconnect", "the client closed the connection", source))
    replies.end_all()
    asked = Server(model=text_at(request, "model"))
    return [generation._replace(server=generation.server.completed_by(asked)) for generation in replies.take_ended()]


def refusal(status: int, body: str) -> str:
    """Describe a response that has an error status. Its body may be any JSON, or HTML."""
    said = error_text(value) if (value := json_object(body)) else re.sub(r"<[^<>]*>", " ", body[:4000])
    return f"HTTP status {status}: {shortened(' '.join(said.split()), 400)}".removesuffix(": ")

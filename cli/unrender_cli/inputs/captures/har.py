"""Reads a browser's HTTP archive (HAR), and skips the requests that are not for a model."""

import base64
from collections.abc import Iterator
from typing import Any

from unrender_cli.core import secrets
from unrender_cli.core.generation import InputProblem, Item, Source
from unrender_cli.core.lookup import dig, json_object, list_at, text_at
from unrender_cli.core.request import asks_a_model
from unrender_cli.inputs.api_shapes import api_of
from unrender_cli.inputs.captures.exchange import Ending, events_in, read_exchange, refusal
from unrender_cli.inputs.kinds import ValueReader


class Reader(ValueReader):
    def take(self, value: Any, source: Source) -> Iterator[Item]:
        found = False
        for number, entry in enumerate(list_at(value, "log", "entries"), 1):
            request = json_object(text_at(entry, "request", "postData", "text") or "")
            try:
                body = _text_of(dig(entry, "response", "content"))
            except ValueError:
                yield InputProblem(source, f"the response of entry {number} is not valid base64")
                continue
            is_asked, status = asks_a_model(request) and "model" in request, dig(entry, "response", "status")
            events = (event for event in events_in(body) if asks_a_model(request) or api_of(event) != "error")
            error = refusal(status, body) if is_asked and isinstance(status, int) and status >= 400 else None
            listed = list_at(entry, "request", "headers")
            headers = [(text_at(each, "name") or "", text_at(each, "value") or "") for each in listed]
            generations = read_exchange(request, events, "har", source, Ending(error), secrets.in_headers(headers))
            if not generations and is_asked and "messages" in request:
                yield InputProblem(source, f"entry {number} was saved without the model's reply", fatal=False)
            for generation in generations:
                found = True
                yield generation._replace(time=text_at(entry, "startedDateTime") or generation.time)
        if not found:
            yield InputProblem(source, "this HAR file has no model reply: export it with content", fatal=False)


def _text_of(content: Any) -> str:
    text = text_at(content, "text") or ""
    return base64.b64decode(text).decode(errors="surrogateescape") if dig(content, "encoding") == "base64" else text

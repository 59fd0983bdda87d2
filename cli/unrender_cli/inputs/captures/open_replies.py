"""The replies of one capture that have begun and not ended."""

import time
from collections import deque
from collections.abc import Hashable, Iterable
from typing import Any

from unrender_cli.core import secrets
from unrender_cli.core.generation import Generation, ServerEvent, Source
from unrender_cli.core.lookup import dig, text_at
from unrender_cli.inputs.captures.servers import server_of
from unrender_cli.inputs.pending import Pending, overflow

_EVENTS_BETWEEN_CHECKS = 256
_EVENT_WEIGHT = 64
_ENDINGS_REMEMBERED = 64
_MAX_TIMESTAMP = 1 << 33


class OpenReplies:
    def __init__(self, kind: str, request: Any, *, is_one_exchange: bool = False, keys: Iterable[str] = ()) -> None:
        # These three describe the event that is being read.
        self.source = Source("", 1)
        self.api: str | None = None
        self.is_streamed: bool | None = None
        self.open: dict[Hashable, Pending] = {}
        self.just_ended: deque[Hashable] = deque(maxlen=_ENDINGS_REMEMBERED)
        self.is_one_exchange = is_one_exchange  # All events answer one request, and none is missing at the start.
        self._kind, self._request, self._keys = kind, request, list(keys)
        self._ended: list[Generation] = []
        self._events = 0

    def get(self, key: Hashable, request_id: str | None = None, body: Any = None) -> Pending:
        """Give the reply under `key`, and start it if it is not open. `body` may name its model and its server."""
        self._events += 1
        if self._events % _EVENTS_BETWEEN_CHECKS == 0 and not self.is_one_exchange:
            for oldest in overflow(self.open):
                self.end(oldest, whole=False)
        if key not in self.open:
            pending = self.open[key] = Pending(self.source, self._kind, request_id)
            pending.api, pending.is_streamed = self.api, self.is_streamed
            pending.set_model(text_at(body, "model"))
            add_server_and_time(pending, body)
            if self._request:
                pending.set_request(self._request)
        self.open[key].weight += _EVENT_WEIGHT
        return self.open[key]

    def get_started(self, key: Hashable) -> Pending:
        """Give the reply under `key`, which an earlier event should have started."""
        is_late = key not in self.open
        pending = self.get(key)
        if is_late:
            self.mark_late_start(pending)
        return pending

    def mark_late_start(self, pending: Pending, *, is_sure: bool = True) -> None:
        """Warn that the capture began after the start of this reply."""
        if self.is_one_exchange:
            return
        if is_sure:
            pending.add_input_warning("cut-log", "the capture starts in the middle of this reply")
        else:
            note = "the start of this reply may be missing: its first delta has no role"
            pending.add_input_warning("cut-log", note, severity="note")

    def end(self, key: Hashable, *, whole: bool = True) -> None:
        """End the reply under `key`, if there is one."""
        if pending := self.open.pop(key, None):
            if not whole:
                pending.mark_unfinished()
            if not pending.pieces:
                pending.parse()
            if pending.message and pending.message.flaw:
                pending.add_event(ServerEvent("stream", pending.message.flaw, pending.source))
            self.just_ended.append(key)
            self._ended.append(pending.close())

    def fail(self, error: Any) -> None:
        """End every open reply with an error's text or body. If none is open, the error becomes an empty reply."""
        from unrender_cli.inputs.events import read_client_error

        event = read_client_error(error, self.source)
        # A server may repeat the key or the tool that it refuses.
        known = secrets.sent_with(self._request or {}, self._keys)
        event = event._replace(words=secrets.hide_credentials(event.words, known))
        if not self.open:
            self.get("error")
        for key, pending in list(self.open.items()):
            pending.add_event(event)
            pending.server = pending.server.completed_by(event.server)
            if is_quoted := bool(event.quoted) and _is_blank(pending):
                pending.take_quoted_text(event)
            self.end(key, whole=is_quoted)

    def end_all(self) -> None:
        for key, pending in list(self.open.items()):
            self.end(key, whole=self.is_one_exchange and pending.finish is not None)

    def take_ended(self) -> list[Generation]:
        ended, self._ended = self._ended, []
        return ended


def add_server_and_time(pending: Pending, body: Any) -> None:
    """Take the server and the time from a body, unless they are known already."""
    if isinstance(body, dict) and pending.server.name is None:
        pending.server = pending.server.completed_by(server_of(body))
    if pending.time is None:
        created = dig(body, "created") or dig(body, "created_at")
        if isinstance(created, str):
            pending.time = created
        elif isinstance(created, int) and 0 < created < _MAX_TIMESTAMP:
            pending.time = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(created))


def _is_blank(pending: Pending) -> bool:
    message = pending.message
    return not any(pending.pieces) and not (message and (any(message.content) or message.reasoning or message.calls))

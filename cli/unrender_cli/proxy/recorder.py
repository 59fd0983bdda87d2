"""Turns proxied calls into generations, with the capture readers."""

from unrender import UnrenderError
from unrender_cli.core import secrets
from unrender_cli.core.generation import Generation, Source
from unrender_cli.core.lookup import Object, dig, json_object, text_at
from unrender_cli.core.servers import Server
from unrender_cli.core.usage import with_limit
from unrender_cli.inputs.api_shapes import api_of
from unrender_cli.inputs.captures.exchange import Ending, events_in, read_exchange, refusal
from unrender_cli.proxy.server import ProxyServer
from unrender_cli.proxy.traffic import Body, ProxiedCall

_REMEMBERED_IDS = 2000  # Ollama draws its ids from a thousand.


class Recorder:
    """Records calls. A generation's source is its line in the output, counted from `first`."""

    def __init__(self, server: ProxyServer, first: Source) -> None:
        self._server, self._next = server, first
        self._repeats: dict[str, int] = {}

    def generations(self, call: ProxiedCall) -> list[Generation]:
        request, reply = json_object(_text_of(call.request, "request")), _text_of(call.reply, "reply")
        events = list(events_in(reply))
        error = call.failure or (refusal(call.status, reply) if call.status >= 400 else None)
        ending = Ending(error, call.client_left, call.was_stopped)
        sent = [*call.headers.items(), *call.url.query.items()]
        keys = [*self._server.upstream.secrets, *secrets.in_headers(sent)]
        generations = read_exchange(request, events, "proxy", self._next, ending, keys)
        if not generations and not any(map(api_of, events)):
            what = "a redirect that bypasses the proxy" if call.status // 100 == 3 else "not from a known API"
            self._server.recordings.say_once(f"a reply was not recorded: it is {what}")
        return [self._recorded(generation, call, events) for generation in generations]

    def _recorded(self, generation: Generation, call: ProxiedCall, events: list[Object]) -> Generation:
        source, self._next = self._next, Source(self._next.file, self._next.line + 1)
        generation = generation._replace(
            id=self._unique(generation.id) if generation.id else str(source.line),
            source=source,
            server=generation.server._replace(name=generation.server.name or call.server),
            time=call.time.astimezone().isoformat(timespec="seconds"),
            repaired=call.repaired,
        )
        if generation.finish:  # The model is loaded, and the client's key works.
            generation = generation._replace(server=self._described(generation, call))
            if self._server.raw and call.lists_tokens and generation.text is None:
                generation = self._server.raw.add_raw_text(generation, call, events)
        return secrets.conceal(with_limit(generation))

    def _described(self, generation: Generation, call: ProxiedCall) -> Server:
        body = generation.request.body
        stated = self._server.inquiry.server(call, text_at(body, "model") or generation.server.model or "")
        if dig(body, "options", "num_ctx"):  # The request has its own context size.
            stated = stated._replace(context_size=None)
        return generation.server.completed_by(stated)

    def _unique(self, id: str) -> str:
        if len(self._repeats) > _REMEMBERED_IDS:
            self._repeats.clear()
        count = self._repeats[id] = self._repeats.get(id, 0) + 1
        return id if count == 1 else f"{id}#{count}"


def _text_of(body: Body, name: str) -> str:
    try:
        return body.text()
    except ValueError as error:
        raise UnrenderError(f"its {name} {error}") from None

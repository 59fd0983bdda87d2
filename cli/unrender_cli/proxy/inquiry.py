"""Asks the server about itself as `check URL` does: once, and once more for each model."""

from threading import Lock

from unrender_cli.core.servers import Server
from unrender_cli.live import about
from unrender_cli.live.endpoint import Endpoint, TimedOutError, UnavailableError
from unrender_cli.proxy.traffic import ProxiedCall

_SECONDS = 5
_MOST_MODELS = 64
_TRY_LATER = (401, 403, 429, 503)  # A later call may have the right key, or find the server ready.
_MOST_TRIES = 3
_OF_ONE_REQUEST = ("content-", "accept", "idempotency-")  # Headers that start like this are for one request only.


def endpoint_of(call: ProxiedCall) -> Endpoint:
    """The server that got a call, with the client's credentials."""
    headers = {name: value for name, value in call.headers.items() if not name.lower().startswith(_OF_ONE_REQUEST)}
    return Endpoint(str(call.url), headers, _SECONDS)


class Inquiry:
    """Its methods wait for the server, so the traffic's own thread must not call them."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._tries_left = _MOST_TRIES
        self._about: about.AnyServer | None = None
        self._by_model: dict[str, Server] = {}

    def name(self, call: ProxiedCall) -> str | None:
        """Return the name of the server, if it is a known server."""
        with self._lock:
            if self._tries_left:
                self._tries_left -= 1
                self._identify(endpoint_of(call))
        return self._about.name if self._about else None

    def _identify(self, endpoint: Endpoint) -> None:
        try:
            reply = about.ask_for_models(endpoint)
        except UnavailableError as error:
            if isinstance(error, TimedOutError):
                self._tries_left = 0  # Do not make another request wait as long.
            return
        if reply.status not in _TRY_LATER:
            self._tries_left = 0
        self._about = about.identify(endpoint, reply)

    def server(self, call: ProxiedCall, model: str) -> Server:
        """Describe the server and a model that has just answered."""
        self.name(call)
        if not self._about:
            return Server()
        listed = self._about.listed_name(model) or model
        if listed not in self._by_model and len(self._by_model) < _MOST_MODELS:
            self._about.endpoint = endpoint_of(call)
            server = self._about.describe(listed)
            context = server.context_size or self._about.loaded_context(listed)
            self._by_model[listed] = server._replace(context_size=context)
        return self._by_model.get(listed, Server())

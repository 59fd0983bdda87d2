"""What a reply's body shows of the server that sent it, and of when."""

import re
import time
from typing import Any

from unrender_cli.core.lookup import Object, dig, text_at
from unrender_cli.core.servers import SERVERS, Server
from unrender_cli.inputs.pending import Pending

_LAST_SECOND = 1 << 33
_BY_CHOICE_KEY = [(key, name) for name, known in SERVERS.items() for key in known.choice_keys]
_BY_REPLY_KEY = [(key, name) for name, known in SERVERS.items() for key in known.reply_keys]


def server_of(body: Object) -> Server:
    model = text_at(body, "model")
    if fingerprint := text_at(body, "system_fingerprint"):
        for name, known in SERVERS.items():
            if known.fingerprint and (found := re.fullmatch(known.fingerprint, fingerprint)):
                return Server(name, found[1] or None, model)
    choice = dig(body, "choices", 0)
    if not isinstance(choice, dict):
        choice = {}
    names = [name for key, name in _BY_CHOICE_KEY if key in choice]
    names = names or [name for key, name in _BY_REPLY_KEY if key in body or key in choice]
    return Server(names[0] if names else None, model=model)


def describe(pending: Pending, body: Any) -> None:
    """Fill in the generation's server and time, if they are not yet known."""
    if not isinstance(body, dict):
        return
    if pending.server.name is None:
        pending.server = pending.server.completed_by(server_of(body))
    if pending.time is None:
        created = body.get("created") or body.get("created_at")
        if isinstance(created, str):
            pending.time = created
        elif isinstance(created, int) and 0 < created < _LAST_SECOND:
            pending.time = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(created))

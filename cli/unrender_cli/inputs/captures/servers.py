"""Recognizes the server that sent a reply, by its fingerprint or by a key that only this server writes."""

import re

from unrender_cli.core.lookup import Object, dig, text_at
from unrender_cli.core.servers import SERVERS, Server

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

"""Keeps credentials out of every output, and private details out of what is made to be posted.

`names` says which names mark a credential. `search` finds credentials in a text, and `masking` replaces them.
`structures` does the same for decoded JSON, and `posting` for a case that is to be posted.
"""

from collections.abc import Iterable

from unrender_cli.core.generation import Generation, Request
from unrender_cli.core.lookup import Object
from unrender_cli.core.secrets.masking import HIDDEN, Known, Quotes, hide_credentials, hide_in_events, mask_private
from unrender_cli.core.secrets.names import in_headers
from unrender_cli.core.secrets.structures import tools_without_credentials, without_credentials

__all__ = [
    "HIDDEN",
    "Known",
    "Quotes",
    "conceal",
    "hide_credentials",
    "in_headers",
    "mask_private",
    "sent_with",
    "tools_without_credentials",
    "without_credentials",
]


def sent_with(request: Object, keys: Iterable[str]) -> Known:
    """The credentials in a request's body, and the `keys` that were sent beside the body."""
    known = Known(keys)
    without_credentials(request, known=known)
    return known


def conceal(generation: Generation) -> Generation:
    """Hide the credentials in what a generation has from its request and its server."""
    if "://" in (model := generation.server.model or ""):
        generation = generation._replace(server=generation.server._replace(model=hide_credentials(model)))
    if "://" in (hint := generation.format_hint or ""):
        generation = generation._replace(format_hint=hide_credentials(hint))
    tools, prompt, body = generation.request
    if not (tools or body or generation.events):
        return generation
    known = Known()
    safe_tools = tools and tools_without_credentials(tools, known)
    safe_body = body and without_credentials(body, known=known)
    if safe_tools is not tools or safe_body is not body:
        generation = generation._replace(request=Request(safe_tools, prompt, safe_body))
    if known and (columns := generation.saved.columns):
        safe_columns = without_credentials(columns, is_request=False, known=known)
        generation = generation._replace(saved=generation.saved._replace(columns=safe_columns))
    return hide_in_events(generation, known) if generation.events else generation

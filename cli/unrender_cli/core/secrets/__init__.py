"""Keeps credentials out of every output, and private details out of what is made to be posted.

`names` says which names mark a credential. `search` finds credentials in a text, and `masking` replaces them.
`structures` does the same for decoded JSON, and `posting` for a case that is to be posted.
"""

from collections.abc import Iterable

from unrender_cli.core.generation import Generation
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
    """Hide the credentials in a generation's tools, and in what it has from its server."""
    if "://" in (model := generation.server.model or ""):
        generation = generation._replace(server=generation.server._replace(model=hide_credentials(model)))
    if "://" in (hint := generation.format_hint or ""):
        generation = generation._replace(format_hint=hide_credentials(hint))
    tools, body = generation.request.tools, generation.request.body
    if not (tools or body or generation.events):
        return generation
    # The body is masked only when a record is written. Here it shows what the events and columns may repeat.
    known = sent_with(body, ()) if body and (generation.events or generation.saved.columns) else Known()
    if tools and (safe_tools := tools_without_credentials(tools, known)) is not tools:
        generation = generation.with_request(tools=safe_tools)
    if known and (columns := generation.saved.columns):
        safe_columns = without_credentials(columns, is_request=False, known=known)
        generation = generation._replace(saved=generation.saved._replace(columns=safe_columns))
    return hide_in_events(generation, known) if generation.events else generation

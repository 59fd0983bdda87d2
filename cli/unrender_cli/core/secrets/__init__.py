"""Keeps credentials out of every output, and private details out of what is made to be posted.

`names` says which names mark a credential. `bindings` and `shapes` find credentials in a text, and `masking` replaces
them. The other modules apply that to JSON, to what readers quote, and to a case that is to be posted.
"""

from collections.abc import Iterable
from dataclasses import replace

from unrender_cli.core.generation import Generation
from unrender_cli.core.lookup import Object
from unrender_cli.core.secrets.headers import in_headers
from unrender_cli.core.secrets.masking import HIDDEN, Known, hide_credentials, mask_private
from unrender_cli.core.secrets.quotes import Quotes, hide_in_notes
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


def conceal(generation: Generation) -> None:
    """Hide the credentials in what a generation has from its request and its server."""
    if "://" in (model := generation.server.model or ""):
        generation.server = replace(generation.server, model=hide_credentials(model))
    if "://" in (hint := generation.format_hint or ""):
        generation.format_hint = hide_credentials(hint)
    if not (generation.tools or generation.request or generation.server_notes):
        return
    known = Known()
    if generation.tools:
        generation.tools = tools_without_credentials(generation.tools, known)
    if generation.request:
        generation.request = without_credentials(generation.request, known=known)
    if known and generation.columns:
        generation.columns = without_credentials(generation.columns, is_request=False, known=known)
    if generation.server_notes:
        hide_in_notes(generation, known)

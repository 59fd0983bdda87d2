"""Which headers are passed on, and how their bytes are kept."""

import re

from aiohttp import http_writer
from multidict import CIMultiDict, MultiMapping

# RFC 9110, section 7.6.1. aiohttp answers Expect itself, and writes the server's own Host.
_HOP_BY_HOP = frozenset(
    (
        *("connection", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade"),
        *("proxy-authenticate", "proxy-authorization", "expect", "host"),
    )
)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")  # RFC 9110, section 5.5.


def end_to_end(headers: MultiMapping[str]) -> CIMultiDict[str]:
    """Return the headers without those that are meant for one connection only."""
    named = {name.strip().lower() for value in headers.getall("Connection", ()) for name in value.split(",")}
    dropped = _HOP_BY_HOP | named
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in dropped)


def keep_header_bytes() -> None:
    """Make aiohttp write header bytes that are not UTF-8. It reads them as surrogates, and has no setting for this."""
    http_writer._serialize_headers = _serialize


def _serialize(status_line: str, headers: CIMultiDict[str]) -> bytes:
    lines = [status_line, *(f"{name}: {value}" for name, value in headers.items())]
    if any(map(_CONTROL_CHARACTER.search, lines)):
        raise ValueError("a header has a control character")
    return "\r\n".join([*lines, "", ""]).encode(errors="surrogateescape")

"""Findings on the errors and warnings that a server reports itself, in its log or to a client."""

import re
from dataclasses import replace
from typing import cast

from unrender_cli.checks.findings import FAULTS, Fault, Finding, Side
from unrender_cli.core.generation import Explanation, ServerEvent
from unrender_cli.core.servers import Server
from unrender_cli.inputs.events import topic_table
from unrender_cli.parsing.parsed import format_of, writes_no_json

_JSON_ERROR = r"JSON ?(?i:pars|decod)|(?i:invalid|not valid|malformed) JSON|in JSON at"
_PRINTED = "unrender does not know this exact error, and judged it by similar errors"
_BY_STATUS = {
    **dict.fromkeys((401, 402, 403), FAULTS["server-error.no_access"]),
    404: FAULTS["server-error.not_found"],
    413: FAULTS["server-error.too_large"],
    429: FAULTS["server-error.rate_limit"],
    **dict.fromkeys((408, 499, 504, 524), FAULTS["server-error.timeout"]),
    **dict.fromkeys((502, 503, 529), FAULTS["server-error.unavailable"]),
}


def explain(event: ServerEvent, server: Server) -> Finding | None:
    """Give the finding for an event of this server, if its topic has one."""
    usual = topic_table().get(event.topic)
    if not usual:
        return None
    detail = usual["detail"]
    if event.prompt_tokens:
        context = event.context_size or server.context_size
        detail = f"the prompt has {event.prompt_tokens:,} tokens"
        detail += f", and the context {context:,}" if context else ""
    elif event.tool and event.topic == "unknown_tool":
        detail = f"the server dropped a call to {event.tool}"
    fault = FAULTS[event.finding or usual["finding"]]
    is_about_json = event.topic == "rejected_call" and re.search(_JSON_ERROR, event.words)
    if is_about_json and writes_no_json(format_of(server.model)):
        fault = FAULTS["changed-value.invalid_json"]
    elif event.explanation:
        fault = _explained(fault, event.explanation)
        detail = _PRINTED if event.is_vague and detail else detail
    elif event.topic == "error" and not event.finding and event.is_vague:
        fault = _by_status(event, server)
    return Finding(fault, detail, event.words, event=event)


def _explained(fault: Fault, known: Explanation) -> Fault:
    side, other_sides = cast(Side, known.side), cast(tuple[Side, ...], known.other_sides)
    fault = replace(fault, summary=known.cause, side=side, other_sides=other_sides)
    return replace(fault, next_step=known.next_step, remedy="") if known.next_step else fault


def _by_status(event: ServerEvent, server: Server) -> Fault:
    """Say what the HTTP status shows of an error whose words are unknown."""
    lacks_parser = server.known.refuses_tools_without_parser and server.tool_parser == ""
    if event.status == 400 and lacks_parser and "chat/completions" in event.words:
        return FAULTS["no-tool-parser.unconfirmed"]
    if not event.status or event.status < 400:
        return FAULTS["server-error.unknown"]
    usual = FAULTS["server-error.internal"] if event.status >= 500 else FAULTS["server-error.refused"]
    return _BY_STATUS.get(event.status, usual)

"""Findings on the errors and warnings that a server reports itself, in its log or to a client."""

from dataclasses import replace
from typing import cast

from unrender_cli.checks.findings import FAULTS, Fault, Finding, Side
from unrender_cli.core.generation import Explanation, ServerEvent
from unrender_cli.core.servers import Server
from unrender_cli.inputs.events import topic_table

_PRINTED = "the error's exact words are unknown, so this is read from its form"
_BY_STATUS = {
    **dict.fromkeys((401, 402, 403), "server-error.no_access"),
    404: "server-error.not_found",
    413: "server-error.too_large",
    429: "server-error.rate_limit",
    **dict.fromkeys((408, 499, 504, 524), "server-error.timeout"),
    **dict.fromkeys((502, 503, 529), "server-error.unavailable"),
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
    if event.explanation:
        fault = _explained(fault, event.explanation)
        detail = _PRINTED if event.is_vague else detail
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
    status = event.status or 0
    usual = (
        "server-error.internal"
        if status >= 500
        else "server-error.refused"
        if status >= 400
        else "server-error.unknown"
    )
    return FAULTS[_BY_STATUS.get(status, usual)]

"""Findings on the errors and warnings that a server reports itself, in its log or to a client."""

from dataclasses import replace
from typing import cast

from unrender_cli.checks.findings import FAULTS, Fault, Finding, Side
from unrender_cli.core.generation import Explanation, ServerEvent
from unrender_cli.core.servers import Server
from unrender_cli.inputs.events import topic_table

_NOT_THE_REQUESTS_FAULT = (408, 429, 499)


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
    by_status = _by_status(event, server) if event.topic == "error" and not event.finding else None
    fault = FAULTS[event.finding or usual["finding"]]
    if event.explanation:
        fault = _explained(fault, event.explanation)
    elif by_status:
        fault = by_status
    return Finding(fault, detail, event.words, event=event)


def _explained(fault: Fault, known: Explanation) -> Fault:
    side, other_sides = cast(Side, known.side), cast(tuple[Side, ...], known.other_sides)
    fault = replace(fault, summary=known.cause, side=side, other_sides=other_sides)
    return replace(fault, next_step=known.next_step, remedy="") if known.next_step else fault


def _by_status(event: ServerEvent, server: Server) -> Fault | None:
    lacks_parser = server.known.refuses_tools_without_parser and server.tool_parser == ""
    if event.status == 400 and lacks_parser and "chat/completions" in event.words:
        return FAULTS["no-tool-parser.unconfirmed"]
    is_refusal = 400 <= (event.status or 0) < 500 and event.status not in _NOT_THE_REQUESTS_FAULT
    return FAULTS["server-error.refused"] if is_refusal else None

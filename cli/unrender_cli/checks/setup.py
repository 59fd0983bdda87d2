"""Findings on the release and the flags that a bug report names, when it shows no call."""

from dataclasses import replace

import unrender
from unrender_cli.checks import releases
from unrender_cli.checks.families import family_of
from unrender_cli.checks.findings import FAULTS, Finding
from unrender_cli.checks.remedies import with_remedy
from unrender_cli.core.servers import Server
from unrender_cli.parsing.parsed import format_of


def examine(server: Server) -> list[Finding]:
    family = family_of(server.model) if server.name and (server.version or server.tool_parser) else None
    if not family:
        return []
    format = unrender.get_format(family.format)
    if advice := releases.advice_if_too_old(server, format):
        fault = replace(FAULTS["old-release"], next_step=advice)
        return [Finding(fault, f"the report names {server.known.title} {server.version} and {server.model}")]
    parser, own = format_of(server.tool_parser), family.servers.get(server.name or "")
    if parser and own and own.tools and parser not in (format, format_of(own.tools)):
        detail = f"the parser is {server.tool_parser}, and {server.model} writes the {format.name} format"
        return [with_remedy(Finding(FAULTS["wrong-parser.by_model_name"], detail), server)]
    return []

"""Gives the flags that make each server parse a format."""

import re

from unrender import Format
from unrender_cli.core.servers import SERVERS


def launch_flags(format: Format, model: str | None) -> dict[str, dict[str, str | None]]:
    """For each server that parses anything of the format, its flags for `tools` and for `reasoning`."""
    flags = {
        server: {"tools": tool_flags(format, server, model), "reasoning": reasoning_flags(format, server, model)}
        for server in SERVERS
    }
    return {server: both for server, both in flags.items() if any(both.values())}


def tool_flags(format: Format | None, server: str | None, model: str | None = None) -> str | None:
    """None where the server has no tool parser for the format."""
    if server not in SERVERS or not (format and format.spec.calls):
        return None
    flags = SERVERS[server].tool_flags
    return _filled(flags, format.engine_names(server)[0], format, model) if "{}" in flags else flags or None


def reasoning_flags(format: Format | None, server: str | None, model: str | None = None) -> str | None:
    if server not in SERVERS or not format:
        return None
    return _filled(SERVERS[server].reasoning_flags, format.engine_names(server)[1], format, model)


def _filled(flags: str, names: list[str], format: Format, model: str | None) -> str | None:
    """With the parser that is named for this model, as `glm45` is for GLM-4.5, or else with the first."""
    if not (flags and names):
        return None
    model_key = _key((model or "").rpartition("/")[2])
    keys = {name: _key(name.removesuffix(f"_{format.name}")) for name in names}
    return flags.format(max(names, key=lambda name: len(keys[name]) if keys[name] in model_key else 0))


def _key(name: str) -> str:
    return re.sub(r"(?<=\d)p(?=\d)|[\W_]", "", name.lower())

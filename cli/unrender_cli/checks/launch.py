"""Gives the flags that make a server parse one model's output."""

import re
from typing import TYPE_CHECKING, NamedTuple

import unrender
from unrender import Format, UnrenderError
from unrender_cli.checks.families import Family, Parsers, Reasons, family_of, table
from unrender_cli.core.servers import SERVERS

if TYPE_CHECKING:
    from unrender_cli.models import Model


class Launch(NamedTuple):
    """What to give one server. A flag is None if none is needed, or if none is known to work."""

    tools: str | None = None
    reasoning: str | None = None
    renderer: str | None = None  # A line that writes the prompt, and goes with `tools`.
    since: str | None = None  # The first release with these parsers, if the release that was run is too old.
    run_on: str | None = None  # The release on which the flags were run. None if they come from its source alone.
    note: str = ""  # Sentences for the user: what does not work, or what else is needed.


def launch_flags(format: Format | None, server: str | None, model: str | None, reasons: Reasons | None) -> Launch:
    """Choose the flags. `reasons` is what a template or a generation shows, or None if nothing does."""
    family = fitting_family(format, model, reasons)
    if server not in SERVERS:
        return Launch()
    if family:
        return _launch(server, family.servers.get(server, Parsers()), was_run=server in family.run_on)
    if not format:
        return Launch()
    flags = _launch(server, _safe_parsers(format, server, reasons), was_run=False)
    return flags if format.spec.calls else flags._replace(tools=None)


def flags_by_server(format: Format, model: str | None, reasons: Reasons | None) -> dict[str, Launch]:
    """List the servers for which there is a flag or a note."""
    every = {server: launch_flags(format, server, model, reasons) for server in SERVERS}
    return {server: flags for server, flags in every.items() if flags.tools or flags.reasoning or flags.note}


def reasons_of(model: "Model | None", format: Format | None) -> Reasons | None:
    """Say whether a model's chat template makes it reason. None if that is not shown for an ordinary request."""
    if not (model and format):
        return None
    try:
        prompts, source = model.turns.prompts, model.turns.template.source
    except UnrenderError:  # The model has only a response template, or its chat template does not render.
        return None
    if all(map(format.opens_reasoning, prompts.values())):
        return "always"
    if prompts.get("default") != prompts.get("off", prompts.get("default")):
        return "sometimes"
    # The template of a model that never reasons may still remove think tags from earlier turns.
    return None if re.search("think|thought|reason", source, re.IGNORECASE) else "never"


def fitting_family(format: Format | None, model: str | None, reasons: Reasons | None) -> Family | None:
    """Find the model's family, unless the evidence contradicts it. A fine-tuned model may keep its base's name."""
    family = family_of(model)
    if not family or (format and _built_in_name(format, family.format) is None):
        return None
    if reasons == "never":
        return family if family.reasons == "never" or family.template_hides_reasoning else None
    return None if reasons and family.reasons == "never" else family


def _built_in_name(format: Format, *names: str) -> str | None:
    """Find the built-in format that this one is, or extends. A spec that extends a format inherits its parsers."""
    parsers = format.spec.tool_parsers
    same = (name for name in names if any(parsers) and parsers == unrender.get_format(name).spec.tool_parsers)
    return format.name if format.name in names else next(same, None)


def _safe_parsers(format: Format, server: str, reasons: Reasons | None) -> Parsers:
    """Choose parsers for an unknown model. A reasoning parser needs evidence, since it can swallow every answer."""
    row = table()["unknown"].get(_built_in_name(format, *table()["unknown"]), {})
    tools, reasoning = (next(iter(names), "") for names in format.engine_names(server))
    parsers = Parsers(tools, reasoning)._replace(**row.get(server, {}))
    if reasons in ("always", "sometimes") or row.get("needs_reasoning_parser"):
        return parsers._replace(tools=parsers.tools_if_reasoning or parsers.tools)
    return parsers._replace(reasoning="")


def _launch(server: str, parsers: Parsers, *, was_run: bool) -> Launch:
    known, release = SERVERS[server], table()["releases"].get(server)
    has_tools = "calls" not in parsers.fails and (parsers.tools or known.derives_parser_from_template)
    has_reasoning = "reasoning" not in parsers.fails and parsers.reasoning and known.reasoning_flags
    first_releases = table()["since"].get(server, {})
    since = first_releases.get(parsers.renderer) or first_releases.get(parsers.tools)
    failure = f"No parser of {known.title} {release} reads this model's {' or '.join(parsers.fails)}."
    notes = [
        failure if parsers.fails else "",
        f"This needs {known.title} {since} or newer." if since else "",
        parsers.note,
    ]
    return Launch(
        tools=known.tool_flags.format(parsers.tools) if has_tools else None,
        reasoning=known.reasoning_flags.format(parsers.reasoning) if has_reasoning else None,
        renderer=known.renderer_flags.format(parsers.renderer) if has_tools and parsers.renderer else None,
        since=since,
        run_on=release if was_run else None,
        note=" ".join(filter(None, notes)),
    )

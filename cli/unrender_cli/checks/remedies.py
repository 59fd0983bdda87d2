"""Gives a finding the next step and the fix that fit the input, from remedies.toml."""

import os
import re
from dataclasses import replace
from functools import cache, lru_cache, partial

from unrender_cli.checks.facts import Facts, shell_word
from unrender_cli.checks.findings import Finding
from unrender_cli.core.generation import LIVE
from unrender_cli.core.lookup import Object, load_table
from unrender_cli.core.servers import Server
from unrender_cli.parsing.parsed import Parsed

# The kinds that a server's parser causes, so `unrender diff` can reproduce them.
_REPRODUCIBLE = (
    "wrong-parser",
    "leaked-call",
    "leaked-markup",
    "dropped-call",
    "changed-value",
    "extra-call",
    "changed-text",
)
_IN_RELEASES = (*_REPRODUCIBLE, "no-tool-parser", "stripped-markers", "server-error", "broken-stream")
_FIRST_CLAUSES = re.compile(r"(?!If ).*(?=, (?:or|and) )")
_REPAIRABLE = ("leaked-call", "misformed-call")
_NAMES_A_CURE = r"Upgrade to \w|Go back to \w|without --"


def with_remedy(finding: Finding, server: Server, parsed: Parsed | None = None, api: str | None = None) -> Finding:
    fault, facts = finding.fault, Facts(server, parsed, finding, api)
    step, fix, reproduce = fault.next_step, finding.fix, finding.reproduce
    if parsed and (fault.kind in _REPRODUCIBLE or "parse_error" in parsed.events) and not fault.is_note:
        reproduce = _diff_command(parsed)
    if row := choose_row(fault.remedy, facts, finding.quote):
        step = row.get("step", "…").replace("…", "{usual_step}").format_map(facts)
        fix = row.get("fix", "").format_map(facts) or None
    fault = fault.with_next_step(_without_unfit_advice(step, facts))
    finding = replace(finding, fault=fault, fix=fix, reproduce=reproduce)
    if fault.kind in _IN_RELEASES and server.known.engine and (parsed or fault.side != "request"):
        from unrender_cli.checks.releases import with_release

        finding = with_release(finding, server, parsed, facts.format)
    if parsed and fault.kind in _REPAIRABLE and not (fault.is_note or _has_cure(finding)):
        return replace(finding, workaround=partial(repair_offer, parsed))
    return finding


def _has_cure(finding: Finding) -> bool:
    """Some fixes only get more evidence, or avoid the fault."""
    is_no_cure = finding.fault.remedy == "raw_text" or (finding.fix or "").startswith(("unrender ", '"stream"'))
    return bool(finding.fix and not is_no_cure) or bool(re.search(_NAMES_A_CURE, finding.fault.next_step))


def repair_offer(parsed: Parsed) -> str:
    """Give a sentence that offers `proxy --repair`, if that would have worked on this very reply."""
    from unrender_cli.parsing.repair.decision import would_repair

    # The proxy would find the same markers, but only after it has tried every format.
    format = parsed.pipeline.format or (None if parsed.is_unmarked else parsed.result.format)
    if parsed.generation.repaired or not would_repair(parsed.generation, format):
        return ""
    return " Until it is fixed, `unrender proxy URL --repair` gives your client this call as a real call."


def how_to_show_raw_text(server: Server) -> str:
    how: str = choose_row("raw_text", Facts(server))["how"]
    return how


def choose_row(remedy: str, facts: Facts, quote: str | None = None) -> Object:
    """Give the first row that fits the input, or an empty row."""
    for row in _rows(remedy, facts.server_name):
        if ("when" not in row or re.search(row["when"], quote or "")) and _fits(row, facts):
            return row
    return {}


def _fits(row: Object, facts: Facts) -> bool:
    if "apis" in row and (facts.api or "unknown") not in row["apis"]:
        return False
    needs = (*row.get("needs", ()), *_placeholders(row.get("step", "") + row.get("fix", "")))
    return not any(map(facts.__getitem__, row.get("unless", ()))) and all(map(facts.__getitem__, needs))


@cache
def _placeholders(text: str) -> list[str]:
    return [name for name in re.findall(r"(?<!\{)\{(\w+)\}", text) if not name.endswith("_if_any")]


def _without_unfit_advice(step: str, facts: Facts) -> str:
    for row in _unfit_rows(step, facts.server_name):
        if _fits(row, facts):
            step = _without(step, row["advice"], row.get("instead", "").format_map(facts))
    return step


@lru_cache(maxsize=1024)
def _unfit_rows(step: str, server: str | None) -> list[Object]:
    return [row for row in _rows("unfit", server) if re.search(row["advice"], step)]


@lru_cache(maxsize=1024)
def _without(step: str, advice: str, instead: str) -> str:
    """Remove each remark in brackets, last clause or sentence with this advice. `instead` replaces the first."""
    kept = []
    for sentence in re.split(r"(?<=\.) (?=[A-Z`])", step):
        sentence = re.sub(r" \([^()]*\)", lambda remark: "" if re.search(advice, remark[0]) else remark[0], sentence)
        if not re.search(advice, sentence):
            kept.append(sentence)
            continue
        start = _FIRST_CLAUSES.match(sentence)
        if start and not re.search(advice, start[0]):
            kept.append(f"{start[0]}.")
        elif instead:
            kept.append(instead)
            instead = ""
    return re.sub(r"^(?:Or|Then|Otherwise) (\w)", lambda start: start[1].upper(), " ".join(dict.fromkeys(kept))) or step


@cache
def _rows(remedy: str, server: str | None) -> list[Object]:
    return [row for name in remedy.split() for row in _table()[name] if server in row.get("servers", [server])]


@cache
def _table() -> Object:
    return load_table(__file__, "remedies.toml")


def _diff_command(parsed: Parsed) -> str | None:
    generation, server, options = parsed.generation, parsed.generation.server, parsed.pipeline.options
    is_saved = generation.source.file not in ("<proxy>", f"<{LIVE}>")
    if not server.known.engine or not parsed.text or parsed.input_warnings or not is_saved:
        return None
    engine, file = server.known.engine, generation.source.file
    has_template = (
        server.known.derives_parser_from_template
        and not server.chat_template
        and (server.model or "").endswith(".gguf")
    )
    values = {
        "--input": options.kind,
        "--tools": options.tools,
        "--id": generation.id,
        "--with": f"{engine}=={server.version}" if server.version else engine,
        "--tool-parser": server.tool_parser,
        "--reasoning-parser": server.reasoning_parser if server.known.reasoning_flags else None,
        "--template": options.template or (_gguf_path(server.model or "") if has_template else None),
    }
    given = [f"{option} {word}" for option, value in values.items() if (word := shell_word(value))]
    return " ".join(["unrender diff", "-" if file == "<stdin>" else shell_word(file) or "-", *given])


def _gguf_path(model: str) -> str:
    """A server often names only the file, and not its folder."""
    return model if os.path.dirname(model) or os.path.exists(model) else f"PATH/TO/{model}"

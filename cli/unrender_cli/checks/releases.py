"""Says which release of a server reads a format or has a known bug, from releases.toml."""

import re
from dataclasses import replace
from functools import cache, lru_cache
from typing import Literal, NamedTuple

from packaging.version import InvalidVersion, Version

from unrender import Format
from unrender_cli.checks.findings import Finding
from unrender_cli.core.lookup import dig, load_table
from unrender_cli.core.servers import Server
from unrender_cli.parsing.parsed import Parsed, format_of

_LOST_CALL = ("no-tool-parser", "wrong-parser", "leaked-call", "dropped-call", "stripped-markers", "server-error")
_CHANGED_MESSAGE = ("leaked-markup", "changed-value", "extra-call", "changed-text", "broken-stream")
_WRONG_SETUP = ("no-tool-parser", "wrong-parser")  # Their fix is still needed after an upgrade.
_LONGEST_VERSION = 60
# What a build reports when it was made without the project's history or tags.
_FALSE_VERSION = re.compile(r"b\d{1,3}|0\.0\.0.*|0\.1(?:\.dev.*)?")


class Row(NamedTuple):
    """A stretch of releases that cannot read a format's calls or, if the row has `kinds`, that have a known bug."""

    server: str
    format: str
    evidence: Literal["run", "cited"]
    source: str = ""
    model: str = ""  # A pattern for the model's name, if the row is not for the whole format.
    calls: str = ""  # What the releases cannot read.
    lacks_parser: bool = False  # They do not have the format's parser at all.

    # Nothing is known of the releases between `last_good` and `broken`, or between `last_broken` and `fixed`.
    last_good: str = ""
    broken: str = ""  # Empty if no older release is known to work.
    last_broken: str = ""  # Empty if the oldest release that was tried works.
    fixed: str = ""  # Empty if no newer release is known to work.

    # A bug is named for a finding of one of these kinds, if `error` matches or if all the other conditions hold.
    fault: str = ""  # What a release with the bug does.
    kinds: list[str] = []  # noqa: RUF012
    error: str = ""  # A pattern for the server's error.
    text: str = ""  # A pattern for the generated text.
    streamed: bool = False  # Only streams have the bug.
    in_reasoning: bool = False  # The server sent the call as reasoning.

    @property
    def problem(self) -> str:
        return self.fault or f"cannot read {self.calls}"

    @property
    def summary(self) -> str:
        """Describe the row, to follow the server's name."""
        if self.calls and not self.broken:
            return f"reads {self.calls} from {self.fixed}{' on' if self.last_broken else ' or earlier'}"
        ending = f"This is fixed in {self.fixed}" if self.fixed else "No fix is known"
        return f"{self.broken or self.last_broken} {self.problem}. {ending}"

    def to_dict(self) -> dict[str, str | None]:
        keys = ("server", "summary", "last_good", "broken", "last_broken", "fixed", "evidence", "source")
        return {key: getattr(self, key) or None for key in keys}


@cache
def _table() -> list[Row]:
    return [Row(**row) for row in load_table(__file__, "releases.toml")["row"]]


@cache
def _rows_for(server: str | None, kind: str) -> list[Row]:
    """List a server's rows that may explain a finding of this kind."""
    return [row for row in _table() if row.server == server and (kind in row.kinds or kind in _LOST_CALL)]


def rows_of(format: Format) -> list[Row]:
    return [row for row in _table() if row.format == format.name and format.builtin]


@lru_cache(maxsize=256)
def version_of(release: str | None) -> Version | None:
    """Read a release such as `b8646` or `0.11.2`. Return None if it is unknown, or cannot be true."""
    if not release or len(release) > _LONGEST_VERSION or _FALSE_VERSION.fullmatch(release):
        return None
    try:
        return Version(release.lstrip("bv"))
    except InvalidVersion:
        return None


def _order(release: str) -> Version:
    return version_of(release) or Version("0")


def blames_parser(finding: Finding, parsed: Parsed | None) -> bool:
    fault = finding.fault
    if fault.kind == "server-error" and not (parsed and "parse_error" in parsed.events):
        return False
    return fault.kind in (*_LOST_CALL, *_CHANGED_MESSAGE) and fault.side in ("server", "template") and not fault.is_note


def may_be_streamed(parsed: Parsed) -> bool:
    request = parsed.generation.request
    if request.is_streamed is not None:
        return request.is_streamed
    return not request.body or bool(dig(request.body, "stream"))


def with_release(finding: Finding, server: Server, parsed: Parsed | None, format: str | None) -> Finding:
    """If the table explains the finding, advise an upgrade. If the table may explain it, add that to the advice."""
    if parsed and not format and parsed.model_format == parsed.result.format:  # The markers were stripped.
        format = parsed.result.format.name
    rows = _rows_for(server.name, finding.fault.kind) if server.known.engine else []
    version, is_model_known = version_of(server.version), True
    fitting = [row for row in rows if row.kinds and _is_bug(row, finding, parsed, format)]
    if parsed and finding.fault.kind in _LOST_CALL and blames_parser(finding, parsed):
        for_model, is_model_known = _for_model([row for row in rows if row.format == format and row.calls], parsed)
        has_parser = parsed.reads(parsed.parser_format) or (not server.tool_parser and "parse_error" in parsed.events)
        fitting = [row for row in for_model if not (row.lacks_parser and has_parser)] + fitting
    if not (row := next((row for row in fitting if _may_affect(row, version)), None)):
        return finding
    step, fix, title = finding.fault.next_step, finding.fix, server.known.title
    if not (version and version <= _order(row.last_broken) and (is_model_known or row.kinds)):
        # Such a server refuses a parser that it lacks, and names the parsers that it has.
        names_parser = server.known.needs_tool_parser or (parsed and parsed.reads(parsed.parser_format))
        step += "" if row.calls and names_parser and not version else f" {title} {row.summary}."
    else:
        advice = f"{title} {server.version} {row.problem}. {_advice(row, fitting)}"
        needs_setup = row.lacks_parser or finding.fault.kind in _WRONG_SETUP
        step, fix = (f"{advice} After that: {step}", fix) if needs_setup else (advice, None)
    return replace(finding, fault=finding.fault.with_next_step(step), fix=fix)


def _is_bug(row: Row, finding: Finding, parsed: Parsed | None, format: str | None) -> bool:
    if finding.fault.kind not in row.kinds:
        return False
    if row.error and re.search(row.error, finding.quote or finding.detail):
        return format in (None, row.format)
    if not (parsed and format == row.format and row.text and re.search(row.text, parsed.text, re.DOTALL)):
        return False
    reasoning = parsed.sent.reasoning if parsed.sent else ""
    is_in_reasoning = any(call.name in reasoning for call in parsed.calls)
    return (is_in_reasoning or not row.in_reasoning) and (may_be_streamed(parsed) or not row.streamed)


def _for_model(rows: list[Row], parsed: Parsed) -> tuple[list[Row], bool]:
    """Choose among a format's rows, and tell whether they are known to be about this model."""
    name = parsed.model or ""
    own = [row for row in rows if row.model and re.search(row.model, name, re.IGNORECASE)]
    if chosen := own or [row for row in rows if not row.model]:
        return chosen, True
    if format_of(parsed.generation.server.model):  # A known model that has no row.
        return [], False
    were_run = [row for row in rows if row.evidence == "run"]
    return sorted(were_run or rows, key=lambda row: _order(row.fixed), reverse=True), False


def _may_affect(row: Row, version: Version | None) -> bool:
    if not (row.last_broken and version):
        return bool(row.last_broken)
    return _order(row.broken) <= version and (
        version < _order(row.fixed) if row.fixed else version <= _order(row.last_broken)
    )


def _advice(row: Row, rows: list[Row]) -> str:
    """Name the releases that work. The same problem may have come back after this row's fix."""
    if not row.fixed:
        return f"No newer release is known to work. Go back to {row.last_good}."
    last = max((each for each in rows if each.problem == row.problem), key=lambda each: _order(each.last_broken))
    if last.fixed:
        return f"Upgrade to {last.fixed} or newer."
    return f"Upgrade to {last.last_good}, but not to a later release: {last.broken} has the same fault."


def advice_if_too_old(server: Server, format: Format) -> str | None:
    """Say which release to get, if this release is known to read none of the model's calls."""
    version, rows = version_of(server.version), [row for row in rows_of(format) if row.server == server.name]
    own = [row for row in rows if row.model and re.search(row.model, server.model or "", re.IGNORECASE)]
    rows = [row for row in own or [row for row in rows if not row.model] if row.calls]
    for row in rows:
        if version and _may_affect(row, version) and version <= _order(row.last_broken):
            return f"{server.known.title} {server.version} {row.problem}. {_advice(row, rows)}"
    return None

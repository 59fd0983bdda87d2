"""What a finding is, and the order in which findings are told."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

from unrender.diagnostics import Severity
from unrender_cli.core.secrets import hide_credentials

Side = Literal["model", "server", "template", "request", "token limit", "log"]


@dataclass(frozen=True, slots=True)
class Fault:
    """One row of a report. A kind has several faults where the evidence can point to different sides."""

    kind: str
    severity: Severity
    side: Side
    summary: str
    next_step: str = field(compare=False)  # It differs between servers, and the fault is the same.
    other_sides: tuple[Side, ...] = ()  # Possible too. The next step says what would settle it.
    causes: tuple[str, ...] = ()  # The kinds that it leads to, and so stands before.
    replaces: tuple[str, ...] = ()  # The kinds that it explains better, which the same generation does not get.
    remedy: str = ""  # Its table in remedies.toml, which may have a better next step for the server in the input.

    @property
    def is_note(self) -> bool:
        return self.severity == "note"

    def to_dict(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("kind", "severity", "side", "other_sides", "summary", "next_step")}


@dataclass(frozen=True, slots=True)
class Finding:
    fault: Fault
    detail: str
    quote: str | None = None  # A line of the log that explains it.
    fix: str | None = None  # What to paste: flags, a request's field or a command, with nothing left to fill in.
    reproduce: str | None = None  # The command that runs the server's parser on the same text.
    conversation: tuple[dict[str, Any], ...] | None = None  # Messages that show the fault, where no input does.

    def without_credentials(self) -> "Finding":
        return replace(self, detail=hide_credentials(self.detail), quote=self.quote and hide_credentials(self.quote))

    def to_dict(self) -> dict[str, Any]:
        return self.fault.to_dict() | {key: getattr(self, key) for key in ("detail", "quote", "fix", "reproduce")}


def is_faulty(findings: Iterable[Finding]) -> bool:
    return any(finding.fault.severity != "note" for finding in findings)


def cause_first(faults: Iterable[Fault]) -> list[Fault]:
    """Each fault once, gravest first, except that those that lead to it go before it. Ties keep their order."""
    waiting = sorted(dict.fromkeys(faults), key=lambda fault: get_args(Severity).index(fault.severity))
    ordered: list[Fault] = []

    def take(fault: Fault) -> None:
        waiting.remove(fault)
        while cause := next((each for each in waiting if fault.kind in each.causes), None):
            take(cause)
        ordered.append(fault)

    while waiting:
        take(waiting[0])
    return ordered

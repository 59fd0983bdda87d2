"""The types of a finding, the faults of findings.toml, and the order in which findings are listed."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

from unrender.diagnostics import Severity
from unrender_cli.core.generation import ServerEvent
from unrender_cli.core.lookup import load_table
from unrender_cli.core.secrets import hide_credentials

Side = Literal["model", "server", "template", "request", "token limit", "log", "unknown"]

_SEVERITIES = get_args(Severity)
_FIX_THE_ROW = "Fix or remove this row. A model that is trained on the row learns the fault."


@dataclass(frozen=True, slots=True)
class Fault:
    """A kind of finding, or one special case of a kind. findings.toml explains the fields."""

    kind: str
    severity: Severity
    side: Side
    summary: str
    next_step: str = field(compare=False)  # The same fault has different next steps on different servers.
    other_sides: tuple[Side, ...] = ()
    causes: tuple[str, ...] = ()
    replaces: tuple[str, ...] = ()
    remedy: str = ""
    dataset_summary: str = field(default="", compare=False)
    section: str = field(default="", compare=False)
    meaning: str = field(default="", compare=False)

    def __hash__(self) -> int:
        return hash(self.summary)  # A string keeps its hash, and a report looks up each finding several times.

    @property
    def is_note(self) -> bool:
        return self.severity == "note"

    def with_next_step(self, next_step: str) -> "Fault":
        return self if next_step == self.next_step else replace(self, next_step=next_step)

    def to_dict(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("kind", "severity", "side", "other_sides", "summary", "next_step")}


@dataclass(frozen=True, slots=True)
class Finding:
    """One occurrence of a fault."""

    fault: Fault
    detail: str
    quote: str | None = None  # A line of the log that explains the finding.
    fix: str | None = None  # What to paste: flags, a request's field or a command, with nothing left to fill in.
    reproduce: str | None = None  # The command that runs the server's parser on the same text.
    conversation: tuple[dict[str, Any], ...] | None = None  # Messages that show the fault, for `lint`.
    variables: dict[str, Any] | None = None  # What the template needs besides those messages, such as `tools`.
    event: ServerEvent | None = field(default=None, compare=False)  # What the server said, with its figures.
    workaround: Callable[[], str] | None = field(default=None, compare=False)  # Gives more text for the next step.

    def as_shown(self) -> "Finding":
        """Hide credentials, and add the workaround. Most findings of a large log are only counted, and need neither."""
        fault = self.fault.with_next_step(self.fault.next_step + self.workaround()) if self.workaround else self.fault
        detail, quote = hide_credentials(self.detail), self.quote and hide_credentials(self.quote)
        return replace(self, fault=fault, detail=detail, quote=quote, workaround=None)

    def to_dict(self) -> dict[str, Any]:
        safe = self.as_shown()
        return safe.fault.to_dict() | {key: getattr(safe, key) for key in ("detail", "quote", "fix", "reproduce")}


def is_faulty(findings: Iterable[Finding]) -> bool:
    return any(finding.fault.severity != "note" for finding in findings)


def cause_first(counts: Mapping[Fault, int]) -> list[Fault]:
    """Sort the faults by severity and then by their counts, but put each cause before its effects."""
    waiting = sorted(counts, key=lambda fault: (_rank(fault), -counts[fault]))
    ordered: list[Fault] = []

    def explains(cause: Fault, effect: Fault) -> bool:
        # A wrong setup affects every reply. A mistake in a few replies does not explain a fault in many others.
        is_in_one_reply = cause.side in ("model", "token limit")
        return effect.kind in cause.causes and not (is_in_one_reply and 2 * counts[cause] <= counts[effect])

    def take(fault: Fault) -> None:
        waiting.remove(fault)
        while cause := next((each for each in waiting if explains(each, fault)), None):
            take(cause)
        ordered.append(fault)

    while waiting:
        take(waiting[0])
    return ordered


def _rank(fault: Fault) -> float:
    """An unknown error says less than any warning."""
    return 1.5 if fault.side == "unknown" else _SEVERITIES.index(fault.severity)


def in_dataset(fault: Fault) -> Fault:
    """Return the fault as it applies to a row of a data set, which a person may have written."""
    if special := FAULTS.get(f"{fault.kind}.in_dataset"):
        return special
    if fault.side in ("request", "template", "log"):
        return fault
    return Fault(fault.kind, fault.severity, "log", fault.dataset_summary or fault.summary, _FIX_THE_ROW)


def load_faults(file_name: str) -> dict[str, Fault]:
    """Read a table of findings. The keys of the result are `kind` and `kind.case`."""
    tables = load_table(__file__, file_name)
    groups = {f"@{name}": kinds for name, kinds in tables.pop("groups", {}).items()}
    faults = {}
    for kind, table in tables.items():
        shared = _fields(table, groups)
        faults[kind] = Fault(kind, **shared)
        for name, case in table.items():
            if isinstance(case, dict):
                faults[f"{kind}.{name}"] = Fault(kind, **shared | _fields(case, groups))
    return faults


def _fields(table: dict[str, Any], groups: dict[str, list[str]]) -> dict[str, Any]:
    """Return a table's own keys, with lists as tuples and each group replaced by its members."""
    fields: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, list):
            fields[key] = tuple(member for item in value for member in groups.get(item, [item]))
        elif not isinstance(value, dict):
            fields[key] = value
    return fields


FAULTS = load_faults("findings.toml")
KINDS = frozenset(fault.kind for fault in FAULTS.values())


def readable_fix(fix: str) -> str:
    """Write a fix for a person. `without FLAG` is for programs."""
    return f"Remove: {fix.removeprefix('without ')}" if fix.startswith("without ") else fix

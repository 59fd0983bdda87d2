"""Counts the findings of a whole input, in constant memory."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from unrender_cli.checks.findings import Fault, Finding, cause_first, is_faulty
from unrender_cli.core.generation import Source
from unrender_cli.core.records import SERVER_KEYS, place
from unrender_cli.core.servers import Server
from unrender_cli.core.stdio import shortened, to_utf8
from unrender_cli.parsing.parsed import Parsed

_MAX_EXAMPLES = 3
_MAX_TOOLS = 1000  # A model can invent names without end.
_OTHER_TOOLS = "(others)"
_WHAT_CHECK_READS = (
    "`check` reads server logs, API replies, errors, bug reports, records, data sets, and model output with tool calls "
    "or reasoning. If this text is a model's answer, pass `--input text`."
)

_NO_STREAMING = '"stream": false'

Outcome = Literal["clean", "faulty", "inconclusive"]


@dataclass(frozen=True, slots=True)
class Example:
    id: str
    source: Source
    detail: str
    quote: str | None
    conversation: tuple[dict[str, Any], ...] | None = None
    variables: dict[str, Any] | None = None

    def to_dict(self) -> dict[str, Any]:
        fields = asdict(self) | {"source": place(self.source)}
        return {key: value for key, value in fields.items() if value or key not in ("conversation", "variables")}


@dataclass(frozen=True, slots=True)
class Trial:
    """A release or flags that `--try` ran, and whether the right message came back."""

    change: str
    works: bool


@dataclass(frozen=True, slots=True)
class Step:
    """One thing that `check URL` tested. `works` is None if it is neither proved nor a fault."""

    name: str
    works: bool | None
    detail: str


@dataclass(slots=True)
class LiveRun:
    """What `check URL` adds to the report."""

    server: Server = field(default_factory=Server)
    steps: list[Step] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    doubt: str | None = None
    stopped: str | None = None  # Why the run ended early.
    has_rates: bool = False

    def to_dict(self) -> dict[str, Any]:
        server = {key: value for key in SERVER_KEYS if (value := getattr(self.server, key)) is not None}
        return {"server": server, "steps": [asdict(step) for step in self.steps]}


@dataclass(slots=True)
class Tally:
    """How often a fault occurred, the first few places, and what to type."""

    fault: Fault
    count: int = 0
    generations: int = 0  # A generation can have a fault several times.
    examples: list[Example] = field(default_factory=list)
    fix: str | None = None
    reproduce: str | None = None
    tried: list[Trial] | None = None  # None without `--try`.

    def add(self, id: str, source: Source, finding: Finding) -> None:
        self.count += 1
        self.reproduce = self.reproduce or finding.reproduce
        if self.count == 1 or _is_better(finding.fix, self.fix):
            self.fault, self.fix = finding.as_shown().fault, finding.fix
        if len(self.examples) < _MAX_EXAMPLES:
            safe = finding.as_shown()
            detail, quote = shortened(safe.detail, 400), safe.quote and shortened(safe.quote, 400)
            self.examples.append(Example(id, source, detail, quote, finding.conversation, finding.variables))

    def to_dict(self) -> dict[str, Any]:
        own = {"fix": self.fix, "reproduce": self.reproduce, "count": self.count}
        tried = {} if self.tried is None else {"tried": [asdict(trial) for trial in self.tried]}
        return self.fault.to_dict() | own | tried | {"examples": [each.to_dict() for each in self.examples]}


def _is_better(fix: str | None, earlier: str | None) -> bool:
    """Tell whether a fix should replace the fix of an earlier finding of the same fault."""
    if _NO_STREAMING in (fix, earlier):  # That cannot help if a reply that was not streamed has the fault too.
        return fix != _NO_STREAMING
    if not (fix and earlier):
        return bool(fix)
    is_same = re.sub(r"\d+", "", fix) == re.sub(r"\d+", "", earlier)
    return is_same and (len(fix), fix) > (len(earlier), earlier)  # A larger size covers both cases.


class Report:
    """The result of `check` or `lint`.

    `checked` names what was looked at, such as "the template". It is empty if nothing was checked.
    """

    def __init__(self, checked: str = "", ignored: Collection[str] = ()) -> None:
        self.checked = checked
        self.not_checked: list[str] = []  # What the input does not show, and what would show it.
        self.is_recognized = bool(checked)  # The input holds more than a plain text, which could be anything.
        self.has_unread_input = False
        self.doubt: str | None = None  # Why finding no fault proves nothing, and what evidence to get next.
        self.live: LiveRun | None = None
        self.generations = 0
        self.faulty = 0  # Generations with a warning or an error.
        self.formats: Counter[str] = Counter()
        self.tools: Counter[str] = Counter()
        self.finish_reasons: Counter[str] = Counter()
        self._ignored = ignored
        self._tallies: dict[Fault, Tally] = {}
        self._by_severity: Counter[str] = Counter()  # Faulty generations and other faults, by worst severity.
        self._others = 0

    def add(self, parsed: Parsed, findings: Sequence[Finding]) -> list[Finding]:
        """Count a generation. Return its findings, without the ignored kinds."""
        generation, result = parsed.generation, parsed.result
        self.generations += 1
        self.formats[result.format.name] += 1
        if not generation.was_refused:
            self.finish_reasons[result.finish_reason] += 1
        for call in parsed.calls:
            name = call.name if call.name in self.tools else to_utf8(shortened(call.name)).decode()  # As it is written.
            self.tools[name if name in self.tools or len(self.tools) < _MAX_TOOLS else _OTHER_TOOLS] += 1
        kept = self._count(generation.id, generation.source, findings) if findings else []
        self.faulty += is_faulty(kept)
        for fault in {finding.fault for finding in kept}:
            self._tallies[fault].generations += 1
        return kept

    def add_findings(self, id: str, source: Source, findings: Iterable[Finding]) -> list[Finding]:
        """Count findings that belong to no generation, as `add` does. `id` may be empty."""
        kept = self._count(id, source, findings)
        self._others += is_faulty(kept)
        return kept

    def _count(self, id: str, source: Source, findings: Iterable[Finding]) -> list[Finding]:
        kept = [finding for finding in findings if finding.fault.kind not in self._ignored]
        for finding in kept:
            if finding.fault not in self._tallies:
                self._tallies[finding.fault] = Tally(finding.fault)
            self._tallies[finding.fault].add(id, source, finding)
        if is_faulty(kept):
            self._by_severity["error" if any(each.fault.severity == "error" for each in kept) else "warning"] += 1
        return kept

    @property
    def is_empty(self) -> bool:
        return not (self.checked or self.generations or self._tallies)

    @property
    def outcome(self) -> Outcome:
        if self._by_severity:
            return "faulty"
        return "inconclusive" if self._why_inconclusive() else "clean"

    def _why_inconclusive(self) -> str | None:
        return self._why_unusable() or self.doubt

    def _why_unusable(self) -> str | None:
        if self.live and self.live.stopped:
            return f"Cannot tell, since the check ended early: {self.live.stopped}."
        if self.has_unread_input:
            return "Cannot tell: some of the input could not be read. Fix the errors above, and check it again."
        is_unknown = self.generations and not (self.is_recognized or self._tallies)
        if self.doubt and (self.is_empty or is_unknown):
            return f"{self.doubt} {_WHAT_CHECK_READS}"
        if self.is_empty:
            return "Nothing was checked: the input has no model output and no error."
        if is_unknown:
            return f"Nothing in the input was recognized. {_WHAT_CHECK_READS}"
        return None

    def status(self, fail_on: str = "warning", max_rate: float = 0) -> int:
        """Return the exit status. A fault outside any generation counts as one faulty generation."""
        is_incomplete = self.has_unread_input or (self.live and self.live.stopped)
        if is_incomplete or (self.outcome == "inconclusive" and self._why_unusable()):
            return 2
        failing = {"never": 0, "error": self._by_severity["error"], "warning": self._by_severity.total()}[fail_on]
        return int(failing > 0 and failing / (self.generations + self._others) > max_rate)

    def tallies(self) -> list[Tally]:
        """Sort the tallies: causes before their effects, then the most severe, then the most common."""
        counts = {fault: tally.count for fault, tally in self._tallies.items()}
        return [self._tallies[fault] for fault in cause_first(counts)]

    def rate(self, tally: Tally) -> float | None:
        """The share of the generations that have a fault, if the user's own requests were sent."""
        return tally.generations / self.generations if self.live and self.live.has_rates and tally.generations else None

    def how_often(self, tally: Tally) -> str:
        rate = self.rate(tally)
        return f"in {tally.generations:,} of {self.generations:,} generations ({rate:.0%})" if rate else ""

    @property
    def leading(self) -> Tally | None:
        """The fault that the verdict is about."""
        return next((tally for tally in self.tallies() if not tally.fault.is_note), None)

    @property
    def verdict(self) -> str:
        """What went wrong first, and whose fault it is."""
        if leading := self.leading:
            fault = leading.fault
            return f"{_capitalized(fault.summary)}{_blame(fault)}."
        if reason := self._why_inconclusive():
            return reason
        note = "".join(f" Note: {tally.fault.summary}." for tally in self.tallies()[:1])
        return f"No faults in {self.checked or 'what the input shows'}.{note}"

    def to_dict(self) -> dict[str, Any]:
        return {
            "outcome": self.outcome,
            "verdict": self.verdict,
            "generations": self.generations,
            "faulty": self.faulty,
            "formats": dict(self.formats.most_common()),
            "tools": dict(self.tools.most_common()),
            "finish_reasons": dict(self.finish_reasons.most_common()),
            "findings": [
                tally.to_dict() | ({"rate": rate} if (rate := self.rate(tally)) else {}) for tally in self.tallies()
            ],
            "not_checked": self.not_checked,
            **(self.live.to_dict() if self.live else {}),
        }


def _capitalized(summary: str) -> str:
    """The name of a program or a field keeps its spelling, as in `llama-server`, `vLLM` and `tool_choice`."""
    return summary[0].upper() + summary[1:] if re.match(r"[a-z']+[ ,]", summary) else summary


def _blame(fault: Fault) -> str:
    if fault.side == "unknown":
        return ""
    side = "input" if fault.side == "log" else fault.side
    if not fault.other_sides:
        return f": the {side} is at fault"
    *firsts, last = (f"the {other}'s" for other in fault.other_sides)
    return f": likely the {side}'s fault, but it may be {', '.join(firsts)}{' or ' * bool(firsts)}{last}"

"""What `diff` writes into a pipe, and its choice of what to draw on a terminal."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any

from unrender_cli.diffing.findings import Finding
from unrender_cli.engines.contract import Outcome
from unrender_cli.views.records import place

_SHOWN_OF_A_KIND = 3


def finding_record(finding: Finding, strict: bool) -> dict[str, Any]:
    generation = finding.case.generation
    return {
        "id": generation.id,
        "source": place(generation.source),
        "kinds": finding.kinds,
        "different": finding.counts(strict),
        "excuse": finding.excuse,
        "differences": [asdict(difference) for difference in finding.differences],
        "results": [_result(outcome) for outcome in finding.outcomes],
    }


def _result(outcome: Outcome) -> dict[str, Any]:
    fields = {
        "parser": outcome.parser,
        "streamed": outcome.streamed,
        "ran": outcome.names,
        "message": outcome.message,
        "failure": outcome.failure,
        "error": outcome.error,
    }
    origin = {"id": outcome.origin.id, "source": place(outcome.origin.source)} if outcome.origin else {}
    return {key: value for key, value in fields.items() if value or key == "streamed"} | origin


@dataclass
class Digest:
    """The first few findings of each kind between each two parsers, or with `full` all of them."""

    full: bool
    findings: list[Finding] = field(default_factory=list)
    left_out: int = 0
    _seen: Counter[tuple[str, str]] = field(default_factory=Counter)

    def add(self, finding: Finding) -> None:
        group = finding.subject, finding.kinds[0]
        self._seen[group] += 1
        if self.full or self._seen[group] <= _SHOWN_OF_A_KIND:
            self.findings.append(finding)
        else:
            self.left_out += 1

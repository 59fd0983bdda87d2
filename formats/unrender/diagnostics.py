"""Diagnostics: what a parse reports about a text, in addition to the message."""

from dataclasses import dataclass
from typing import Any, Literal

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """A report on `raw[start:end]`. `text` holds any input that went to no field of the message.

    An error means that something the model meant is not in the message, a warning that it was repaired.
    """

    code: str
    severity: Severity
    message: str
    start: int
    end: int
    text: str | None = None

    def to_dict(self) -> dict[str, Any]:
        fields = {
            "code": self.code,
            "severity": self.severity,
            "message": self.message,
            "start": self.start,
            "end": self.end,
        }
        return fields if self.text is None else {**fields, "text": self.text}


# The codes of a parse, with their usual severity. docs/diagnostics.md explains each.
SEVERITIES: dict[str, Severity] = {
    "cut-off-call": "error",
    "broken-call": "error",
    "too-deep": "error",
    "stray-text": "error",
    "broken-field": "error",
    "missing-field": "error",
    "builtin-recipient": "warning",
    "missing-markers": "warning",
    "missing-opener": "warning",
    "missing-closer": "warning",
    "repaired-value": "warning",
    "repaired-name": "warning",
    "next-turn": "warning",
    "repeated-call": "warning",
    "call-in-reasoning": "warning",
    "call-in-closed-reasoning": "warning",
    "fenced-call": "warning",
    "unknown-tool": "warning",
    "type-mismatch": "warning",
    "duplicate-key": "warning",
    "nonstandard-form": "note",
    "guessed-type": "note",
    "lone-opener": "note",
    "quoted-call": "note",
    "unclosed-reasoning": "note",
}

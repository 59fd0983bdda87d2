"""What a parse has to say about a text, beside the message."""

from dataclasses import dataclass
from typing import Any, Literal

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """A remark on `raw[start:end]`. `text` holds what went to no field of the message.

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

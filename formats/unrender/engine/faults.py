"""The exceptions that the reader of a call's body raises. None of them leaves the engine."""

from typing import Final

from unrender.engine.scan.patterns import Choice
from unrender.engine.scan.scanner import Scanner

MAX_DEPTH: Final = 200


class CutOff(Exception):
    """The text ended before the call did."""


class Broken(Exception):
    """The call cannot be read. `depth` brackets are open at the cursor."""

    def __init__(self, reason: str, depth: int = 0, code: str = "broken-call") -> None:
        self.reason = reason
        self.depth = depth
        self.code = code


class Incomplete(Broken):
    """A text that should hold one complete value ends inside the value."""


class NoCall(Broken):
    """The text began like a call, but is valid text of another kind."""


def unexpected(scanner: Scanner, choice: Choice, expected: str, depth: int = 0) -> CutOff | Broken:
    """Return the fault to raise when no rule of `choice` matched."""
    return CutOff() if scanner.ran_out(choice) else Broken(f"expected {expected}", depth)


def too_deep() -> Broken:
    return Broken(f"a value is nested more than {MAX_DEPTH} levels deep", code="too-deep")

"""How the reader of a call's body gives up. None of these exceptions leaves the engine."""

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
    """A text that should hold one whole value ends inside it."""


class NoCall(Broken):
    """What began like a call is sound text of another kind."""


def unexpected(scanner: Scanner, choice: Choice, expected: str, depth: int = 0) -> CutOff | Broken:
    """The fault to raise when no rule of `choice` matched."""
    return CutOff() if scanner.ran_out(choice) else Broken(f"expected {expected}", depth)


def too_deep() -> Broken:
    return Broken(f"a value is nested more than {MAX_DEPTH} levels deep", code="too-deep")

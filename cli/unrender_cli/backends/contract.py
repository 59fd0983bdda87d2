"""The interface of a parser that `--with` names, and the result that such a parser gives."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from unrender.comparison import ALL_FIELDS, Difference
from unrender.message import Message
from unrender_cli.backends.replies import flaws_in
from unrender_cli.core.generation import Generation
from unrender_cli.core.message_builder import client_message
from unrender_cli.core.options import Settings
from unrender_cli.core.secrets import hide_credentials
from unrender_cli.core.stdio import shortened
from unrender_cli.parsing.parsed import Parsed

PLAIN = "plain"  # The format of a text with no markers.
FINISH_WITH_TEXT = "the finish in the last chunk"
_LONGEST_ERROR = 600

TimedDelta = tuple[int, dict[str, Any]]  # The number of characters fed so far, and a delta.


class Failure(StrEnum):
    """Why a parser gave no message."""

    EXCEPTION = "exception"
    TIMEOUT = "timeout"
    UNSUPPORTED = "unsupported"
    NO_FORMAT = "no-format"  # Reported once for the run, not as a finding.
    NOT_RUN = "not-run"  # The parser needs something we lack, such as the model's own tokenizer.
    CONSTRAINED = "constrained"  # The server made the model write something else, so its parser never saw the text.
    HARNESS_FAULT = "harness-fault"

    @property
    def blames_parser(self) -> bool:
        return self in (Failure.EXCEPTION, Failure.TIMEOUT)


class Refusal(Exception):
    """A parser cannot be run on one generation."""

    def __init__(self, failure: Failure, reason: str) -> None:
        super().__init__(reason)
        self.failure = failure


class CannotStart(OSError):
    """A worker or a server does not start, which ends the run."""


@dataclass(frozen=True)
class Outcome:
    """One parser's result on one generation: a message, or a failure with its `error`."""

    parser: str
    streamed: bool = False
    message: Message | None = None
    failure: Failure | None = None
    error: str = ""
    names: tuple[str, ...] = ()  # The parser's own names for what it ran.
    fields: tuple[str, ...] = ALL_FIELDS  # The fields that the message is known to show.
    from_server: bool = False
    origin: Generation | None = None  # The source generation, when two inputs are compared.
    deltas: Sequence[TimedDelta] = ()  # Empty if the parser does not show its deltas.
    flaws: tuple[Difference, ...] = ()  # Wrong indexes, ids or finish reason.
    omitted: tuple[str, ...] = ()  # The parts of the request that the parser was run without.
    finishes_with_text: bool = False  # The stream had no separate last step for the finish.

    @classmethod
    def failed(
        cls, parser: str, streamed: bool, failure: Failure, error: str, names: tuple[str, ...] = ()
    ) -> "Outcome":
        return cls(parser, streamed, None, failure, shortened(hide_credentials(error), _LONGEST_ERROR), names)

    @classmethod
    def timed_out(cls, parser: str, streamed: bool, seconds: float, names: tuple[str, ...]) -> "Outcome":
        return cls.failed(parser, streamed, Failure.TIMEOUT, f"no result in {seconds:g} s", names)

    @classmethod
    def of_deltas(
        cls, parser: str, streamed: bool, deltas: Sequence[TimedDelta], error: str | None, names: tuple[str, ...]
    ) -> "Outcome":
        """Build the outcome that a client sees after these deltas and the optional error."""
        if error:
            return replace(cls.failed(parser, streamed, Failure.EXCEPTION, error, names), deltas=deltas)
        message = client_message(delta for _, delta in deltas)
        calls = tuple(call._replace(id="") for call in message.calls)  # Engines choose ids at random.
        flaws = flaws_in([delta for _, delta in deltas])
        return cls(parser, streamed, message._replace(calls=calls), names=names, deltas=deltas, flaws=flaws)

    @property
    def label(self) -> str:
        if self.finishes_with_text:
            return f"{self.parser}, streamed with {FINISH_WITH_TEXT}"
        return f"{self.parser}, streamed" if self.streamed else self.parser

    @property
    def title(self) -> str:
        if self.origin:
            return f"{self.parser}, line {self.origin.source.line} [{self.origin.id}]"
        return f"{self.label} ({' + '.join(self.names)})" if self.names else self.label


PrefetchJob = tuple[Parsed, list[str] | None]  # The arguments of a later call of `Backend.parse`.


class Backend(ABC):
    """A parser that `--with` can name."""

    name: str  # The value of `--with` that selects it.
    settings: Settings  # Only for a parser in another process. They may be changed between two parses.
    version = ""  # Set if the name has no version.
    runs = True  # Can parse new text, unlike a recorded parse.
    needs_text = False  # Cannot use a capture that holds only a parse.
    needs_format = False  # Cannot choose a parser for a text with no markers.
    needs_template = False  # Derives its parser from the model's chat template.
    prefetches = False  # Is much faster on texts that were passed to `prefetch`.
    is_default_reference = False  # The user named no reference. A record's `expected` replaces this backend.

    def prefetch(self, upcoming: Sequence[PrefetchJob]) -> None:  # noqa: B027
        """Announce the next calls of `parse`, in order, so that the backend can prepare them together."""

    @abstractmethod
    def parse(self, case: Parsed, chunks: list[str] | None = None) -> Outcome:
        """Parse the whole text, or stream it if `chunks` are given."""

    def stream_finishing_with_text(self, case: Parsed, chunks: list[str]) -> Outcome | None:
        """Stream with the finish in the last chunk, as speculative decoding does. None if that cannot be done."""
        return None

    def parse_like(self, earlier: Outcome, case: Parsed, chunks: list[str] | None) -> Outcome:
        """Parse in the same way as for an earlier outcome: whole, or streamed with the same ending."""
        outcome = self.stream_finishing_with_text(case, chunks or []) if earlier.finishes_with_text else None
        return outcome or self.parse(case, chunks if earlier.streamed else None)

    def close(self) -> None:  # noqa: B027
        """End any process that the backend started."""

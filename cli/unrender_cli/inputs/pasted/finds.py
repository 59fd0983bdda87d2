"""What the steps that read a paste hand to each other."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from unrender_cli.core.generation import Generation, ServerEvent

BARE_TEXTS = ("a generation", "a quotation", "a sketch")  # What a find may be, if it is in no value and no error.


class Pick(NamedTuple):
    """A part of a printed value.

    `body` is a response body or a stream event, and `history` one made of an earlier turn. A `string` is any other
    text, and `content` one that a client got as a reply's content.
    """

    use: Literal["body", "history", "request", "tools", "error", "string", "content"]
    value: Any
    is_elided: bool = False

    @property
    def is_text(self) -> bool:
        return self.use in ("string", "content")


Evidence = Pick | Generation | ServerEvent


class Find(NamedTuple):
    """A stretch of a span that holds evidence."""

    start: int
    end: int
    what: str
    holds: Sequence[Evidence]

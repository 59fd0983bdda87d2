"""Code that runs in a parser's own environment, beside the `adapters` that `unrender diff` uses there.

Each parser has one module with a `Subject` class. Only `Subject.whole` and `Subject.start`'s functions are timed.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

JsonObject = dict[str, Any]
Stream = tuple[Callable[[Any], Any], Callable[[], Any]]


class BaseSubject(ABC):
    """A reasoning parser and a tool parser, with no server code around them."""

    def __init__(self, setup: Any) -> None:
        self.setup = setup

    def steps(self, chunks: Sequence[str]) -> Sequence[Any]:
        """What the parser is handed for each chunk. A whole text counts as one chunk."""
        return chunks

    @abstractmethod
    def whole(self, step: Any) -> Any: ...

    @abstractmethod
    def start(self) -> Stream:
        """A new parser's function for each step, and its function for the end."""

    @abstractmethod
    def whole_message(self, output: Any) -> JsonObject: ...

    @abstractmethod
    def streamed_message(self, outputs: list[Any]) -> JsonObject: ...


def adapters(module: str) -> Any:
    return import_module(f"adapters.{module}")

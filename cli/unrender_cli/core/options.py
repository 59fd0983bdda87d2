"""The user's options for reading generations, and for running other parsers."""

from collections.abc import Sequence
from typing import NamedTuple


class Options(NamedTuple):
    format: str | None = None
    template: str | None = None
    tools: str | None = None
    prompt: str | None = None
    kind: str | None = None
    field: str | None = None
    ids: list[str] | None = None

    @property
    def declares_generation(self) -> bool:
        """Whether the user has said that a plain text is a model's output."""
        return bool(self.kind or self.format or self.tools or self.template)


class Settings(NamedTuple):
    tool_parsers: Sequence[str] = ()
    reasoning_parsers: Sequence[str] = ()
    timeout: float = 10
    # To test launch flags: the engine gets the request's own switches and the model's template, and no help from us.
    is_exact: bool = False
    renderer: str = ""  # A Modelfile's RENDERER.

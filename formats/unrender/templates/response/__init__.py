"""Hugging Face response templates, version 1, as formats."""

import json
from functools import cached_property
from typing import Any

from unrender.engine.emitter import Emitter
from unrender.engine.scan.scanner import Reader
from unrender.errors import SpecError
from unrender.format import Format
from unrender.spec import SPEC_VERSION, Spec
from unrender.templates.response.reader import TemplateReader, open_field, starts_in_reasoning
from unrender.templates.response.template import read_template

__all__ = ["ResponseTemplate", "load_response_template"]


def load_response_template(template: dict[str, Any], name: str = "response_template") -> Format:
    """Load a response template as a format. Raises SpecError, which names the bad key."""
    try:
        return ResponseTemplate(json.dumps(template, ensure_ascii=False, indent=2, allow_nan=False), name)
    except (TypeError, ValueError) as error:
        raise SpecError(f"{name}: {error}") from None
    except RecursionError:
        raise SpecError(f"{name}: a value is nested too deeply") from None


class ResponseTemplate(Format):
    """A format whose `source` is a template as JSON. Only the template defines markup, so it has no end tokens."""

    def __init__(self, source: str, name: str) -> None:
        super().__init__(Spec(SPEC_VERSION, name, "A Hugging Face response template."), source, frozenset())
        self.template = read_template(json.loads(source))

    @cached_property
    def markers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(tag for anchor in self.template.anchors for tag in anchor.tags()))

    def prompt_tail(self, prompt: str) -> str:
        """Return the part of the reply that is in the prompt: everything after the last start anchor."""
        return prompt[max((found.end() for found in self.template.start.all_in(prompt)), default=0) :]

    def opens_reasoning(self, prompt: str) -> bool:
        field = open_field(self.template, self.prompt_tail(prompt))
        return field is not None and field is self.template.reasoning

    def guess_start(self, text: str) -> bool:
        return starts_in_reasoning(self.template, text)

    def reader(self, emitter: Emitter, prompt: str | None, in_reasoning: bool | None) -> Reader[None]:
        if prompt and (in_reasoning is None or in_reasoning == self.opens_reasoning(prompt)):
            return TemplateReader(self.template, emitter).read(self.prompt_tail(prompt))
        return TemplateReader(self.template, emitter).read(inside=self.template.reasoning if in_reasoning else None)

    def __reduce__(self) -> tuple[Any, ...]:
        return ResponseTemplate, (self.source, self.name)

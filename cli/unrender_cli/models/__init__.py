"""What `--template` and `derive` take from a model: its chat template and its response template."""

import os
from functools import cached_property
from typing import TYPE_CHECKING

from unrender import Format, UnrenderError
from unrender_cli.core import stdio
from unrender_cli.models.sources import read_model, tokenizer_tokens

if TYPE_CHECKING:
    from unrender.templates.derive import Derivation
    from unrender.templates.turns import Turns


class Model:
    def __init__(self, source: str) -> None:
        self._source = source
        self._name = os.path.basename(os.path.abspath(source)).removesuffix(".jinja").removesuffix(".gguf")
        self.files = read_model(source)

    @cached_property
    def turns(self) -> "Turns":
        """The chat template, ready to render."""
        from unrender.templates.sandbox import ChatTemplate
        from unrender.templates.turns import Turns

        if self.files.chat_template is None:
            raise UnrenderError(f"{self._source}: this needs a chat template, but only a response template was found")
        name = self.files.template_file or self._source
        return Turns(ChatTemplate(self.files.chat_template, name, self.files.tokens))

    @cached_property
    def added_tokens(self) -> dict[str, bool]:
        """For each token that the model's files list, whether it is special."""
        return tokenizer_tokens(self._source) | self.files.added_tokens

    def derive(self) -> "Derivation":
        from unrender.templates.derive import derive

        return derive(self.turns, self._name)

    def format(self) -> Format:
        """Return the model's format. A response template is preferred, since it says how to parse."""
        if self.files.response_template is not None:
            from unrender.templates.response import load_response_template

            return load_response_template(self.files.response_template, self._name)
        derived = self.derive()
        if not derived.is_verified:
            stdio.say(f"{self._source}: note: {'; '.join(derived.missing)}")
        return derived.base if derived.base and derived.is_base else derived.format

"""transformers with its template loaded once, which takes a function that it does not export."""

from importlib import import_module
from typing import Any

from . import transformers


class Subject(transformers.Subject):
    def __init__(self, setup: Any) -> None:
        super().__init__(setup)
        templates = import_module("transformers.utils.chat_parsing.response_templates")
        self.template = templates.load_response_template(self.template)

"""The output of a batch job, OpenAI's or Anthropic's: one response body a line, under the request's `custom_id`."""

from collections.abc import Iterator
from typing import Any

from unrender_cli.core.generation import InputProblem, Item, Source
from unrender_cli.core.lookup import dig, text_at
from unrender_cli.inputs.captures import bodies
from unrender_cli.inputs.events import error_text
from unrender_cli.inputs.kinds import ValueReader


class Reader(ValueReader):
    def take(self, value: Any, source: Source) -> Iterator[Item]:
        name, result = dig(value, "custom_id"), dig(value, "result")
        if name is None:
            raise ValueError("a line of batch output needs a `custom_id`")
        if not (body := dig(value, "response", "body") or dig(result, "message") or dig(result, "error")):
            cause = f"it was {ending}" if (ending := text_at(result, "type")) else error_text(value)
            yield InputProblem(source, f"request {name} got no reply: {cause}", fatal=False)
            return
        if dig(result, "error") and not dig(body, "error"):
            body = {"error": body}
        reader = bodies.Reader(kind="batch")
        for index, generation in enumerate([*reader.take(body, source), *reader.finish()]):
            yield generation._replace(id=f"{name}/{index}" if index else str(name), id_given=True)

"""`unrender derive`."""

from typing import Annotated, Literal

import typer

from unrender_cli.core import stdio
from unrender_cli.models import Model
from unrender_cli.models.export import print_response_template, say_remarks

Template = Annotated[
    str,
    typer.Argument(
        metavar="SOURCE",
        help="A .jinja file, tokenizer_config.json, a GGUF file, a model folder or a Hugging Face id.",
    ),
]
Output = Annotated[
    Literal["spec", "response-template", "chat-template"],
    typer.Option(
        "-o",
        "--output",
        help="What to print: a spec for --format, a response template for transformers, or the chat template itself.",
    ),
]


def derive(template: Template, output: Output = "spec") -> None:
    """Build a parser from a chat template: a spec for --format, or a response template for transformers.

    Standard error says what was found in the template, and what is missing.

    Example: unrender derive chat_template.jinja > model.toml
    """
    model = Model(template)
    if output == "chat-template":
        stdio.write(stdio.to_utf8(model.turns.template.source))
        return
    derived = model.derive()
    if output == "response-template":
        print_response_template(derived.format, model.turns)
        say_remarks([], derived.missing)
    else:
        stdio.write(stdio.to_utf8(derived.format.source))
        say_remarks(derived.found, derived.missing)

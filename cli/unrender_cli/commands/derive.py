"""`unrender derive`."""

import json
import sys
from typing import Annotated, Literal

import typer

from unrender import Format
from unrender_cli.core import stdio
from unrender_cli.models import Model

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
        # A saved template must stay exact, but a shell's prompt needs a new line.
        stdio.write(stdio.to_utf8(model.turns.template.source + "\n" * sys.stdout.isatty()))
        return
    derived = model.derive()
    if output == "response-template":
        print_response_template(derived.format, model)
        _say_remarks([], derived.missing)
    else:
        stdio.write(stdio.to_utf8(derived.format.source))
        _say_remarks(derived.found, derived.missing)


def print_response_template(format: Format, model: Model | None = None) -> None:
    """Print the format as a response template. `model` has the chat template that the format came from, if any."""
    from unrender.templates.export import export

    exported = export(format, model.turns if model else None)
    text = json.dumps(exported.template, ensure_ascii=False, indent=2)
    stdio.write(f"{text if stdio.printable(text) == text else json.dumps(exported.template, indent=2)}\n".encode())
    _say_remarks(exported.found, exported.missing)


def _say_remarks(found: list[str], missing: list[str]) -> None:
    stdio.flush()
    for label, remarks in (("found", found), ("missing", missing)):
        for remark in remarks:
            stdio.say(f"{label}: {remark}")

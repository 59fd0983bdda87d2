"""`unrender derive`."""

from typing import Annotated

import typer

from unrender_cli import streams
from unrender_cli.models import Model

Template = Annotated[
    str,
    typer.Argument(
        metavar="TEMPLATE",
        help="A .jinja file, tokenizer_config.json, a GGUF file, a model folder or a Hugging Face id.",
    ),
]


def derive(template: Template) -> None:
    """Print the spec that a chat template implies, for --format to load.

    What was found, and what could not be, goes to standard error.

    Example: unrender derive chat_template.jinja > model.toml
    """
    derived = Model(template).derive()
    streams.write(streams.to_utf8(derived.format.source))
    streams.flush()
    for label, remarks in (("found", derived.found), ("missing", derived.missing)):
        for remark in remarks:
            streams.say(f"{label}: {remark}")

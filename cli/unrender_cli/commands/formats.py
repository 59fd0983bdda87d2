"""`unrender formats`."""

from typing import Annotated, Literal

import typer

import unrender
from unrender_cli.checks.families import Reasons
from unrender_cli.checks.launch import fitting_family, flags_by_server, reasons_of
from unrender_cli.checks.releases import rows_of
from unrender_cli.commands.options import format_names, output_option
from unrender_cli.core import stdio
from unrender_cli.parsing.pipeline import format_named
from unrender_cli.views import json_lines

Name = Annotated[
    str | None,
    typer.Argument(
        metavar="NAME",
        help="A format name, a server's parser name, a model name or a spec file.",
        autocompletion=format_names,
    ),
]
Template = Annotated[
    str | None,
    typer.Option(
        "--template",
        metavar="SOURCE",
        help=(
            "The model's chat template, GGUF file, folder or Hugging Face id. It shows if a reasoning parser is needed."
        ),
    ),
]
Output = Annotated[Literal["pretty", "json", "spec", "response-template"] | None, output_option("json")]


def formats(name: Name = None, template: Template = None, output: Output = None) -> None:
    """List the known formats, or show a model's format with an example and the flags that each server needs.

    Example: unrender formats Qwen/Qwen3-Coder-30B-A3B-Instruct
    """
    chosen, reasons = _format_and_reasoning(name, template)
    model = name or template
    catalog = [chosen] if chosen else sorted(unrender.all_formats(), key=lambda format: format.name)
    shape = output or stdio.default_output("json")
    if shape == "json":
        for format in catalog:
            family = fitting_family(format, model, reasons)
            flags = json_lines.launch(flags_by_server(format, model, reasons), family, reasons)
            releases = {"releases": [row.to_dict() for row in rows_of(format)]} if chosen else {}
            stdio.write_json(json_lines.description(format, whole=chosen is not None) | flags | releases)
    elif shape != "pretty" and not chosen:
        raise unrender.UnrenderError(f"-o {shape} needs a format's name")
    elif chosen and shape == "spec":
        stdio.write(stdio.to_utf8(stdio.printable(chosen.source)))
    elif chosen and shape == "response-template":
        from unrender_cli.commands.derive import print_response_template

        print_response_template(chosen)
    else:
        from unrender_cli.views import formats as view
        from unrender_cli.views import terminal

        if chosen:
            view.draw_format(terminal.console(), chosen, model, reasons)
        else:
            view.draw_catalog(terminal.console(), catalog)


def _format_and_reasoning(name: str | None, template: str | None) -> tuple[unrender.Format | None, Reasons | None]:
    if template:
        from unrender_cli.models import Model

        model = Model(template)
        try:
            format = format_named(name) if name else model.format()
        except unrender.UnknownFormatError:
            format = model.format()
        return format, reasons_of(model, format)
    if not name:
        return None, None
    format = format_named(name)
    # Someone who names a format that has nothing but reasoning wants its reasoning parser.
    asks_for_reasoning = format.spec.reasoning and not format.spec.calls and name.replace("-", "_") == format.name
    return format, "always" if asks_for_reasoning else None

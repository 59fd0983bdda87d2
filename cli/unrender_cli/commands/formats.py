"""`unrender formats`."""

from typing import Annotated, Literal

import typer

import unrender
from unrender_cli.checks.launch import launch_flags
from unrender_cli.checks.releases import rows_of
from unrender_cli.commands.options import format_names, output_option
from unrender_cli.core import stdio
from unrender_cli.parsing.pipeline import format_named
from unrender_cli.views import json_lines

Name = Annotated[
    str | None,
    typer.Argument(metavar="NAME", help="Anything that --format takes.", autocompletion=format_names),
]
Output = Annotated[Literal["pretty", "json", "spec", "response-template"] | None, output_option("json")]


def formats(name: Name = None, output: Output = None) -> None:
    """List the formats, or show one with each server's launch flags, its aliases, an example and its spec.

    Example: unrender formats Qwen/Qwen3-Coder-30B-A3B-Instruct
    """
    chosen = format_named(name) if name else None
    catalog = [chosen] if chosen else sorted(unrender.all_formats(), key=lambda format: format.name)
    shape = output or stdio.default_output("json")
    if shape == "json":
        for format in catalog:
            flags = {"launch": launch_flags(format, name)}
            releases = {"releases": [row.to_dict() for row in rows_of(format)]} if chosen else {}
            stdio.write_json(json_lines.description(format, whole=chosen is not None) | flags | releases)
    elif shape != "pretty" and not chosen:
        raise unrender.UnrenderError(f"-o {shape} needs a format's name")
    elif chosen and shape == "spec":
        stdio.write(stdio.to_utf8(stdio.printable(chosen.source)))
    elif chosen and shape == "response-template":
        from unrender_cli.models.export import print_response_template

        print_response_template(chosen)
    else:
        from unrender_cli.views import formats as view
        from unrender_cli.views import terminal

        if chosen:
            view.draw_format(terminal.console(), chosen, launch_flags(chosen, name))
        else:
            view.draw_catalog(terminal.console(), catalog)

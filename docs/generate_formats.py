"""Write docs/formats.md from the catalog: python docs/generate_formats.py"""

import textwrap
from collections.abc import Iterable
from pathlib import Path

import unrender
from unrender_cli.checks.families import all_families, table
from unrender_cli.core.servers import SERVERS

PAGE = Path(__file__).with_name("formats.md")
BACKING = {
    "template": "The spec parses what a public chat template writes",
    "tests": "No such template was available, so the spec was checked against another project's test cases",
    "description": "The spec follows a description and has seen no outside sample, so trust it least",
}
TEXT = """\
# Formats

<!-- Made by docs/generate_formats.py from formats/unrender/catalog/specs and checks/families.toml. Edit those. -->

A format is the syntax in which a model writes its reasoning and tool calls. `unrender formats` lists all {count}.
`unrender formats NAME` shows a format's example, its [spec](specs.md), its model names and each server's parser names.

`--format` takes a format's name, a server's parser name or a model's name. Case, `-` and `_` do not matter. If names
collide, a format's name wins, then a tool parser's, then a reasoning parser's. `CALLS+REASONING`, such as
`lfm2+kimi_vl`, combines the tool calls of one format with the reasoning markers of another.

Every format has cases in [samples/formats](../samples/formats). Its `backed_by` key says how else it was checked:

{formats}

## Model families

Launch flags depend on the model, not only on its format. [`unrender formats MODEL`](commands.md#formats) prints them
for a Hugging Face id, a GGUF file's name or an Ollama tag. It knows the {families} families in
[families.toml](../cli/unrender_cli/checks/families.toml).

The command says which flags were tested on a real engine ({releases}).
In that test, a plain answer, an answer with reasoning and a tool call came back correctly, streamed and not streamed.
The replies were written with a public copy of the family's chat template, or with the spec where the template leaves a
part out. No weights and no real tokenizer were used. All other flags come from the server's source. No flag is printed
for a part that none of the server's parsers reads, though Ollama may still read calls through a model's `TEMPLATE`.
"""


def page() -> str:
    formats = sorted(unrender.all_formats(), key=str)
    groups = (
        _wrap(f"- **`{kind}`.** {meaning}: ", (f"`{each}`" for each in formats if each.spec.backed_by == kind))
        for kind, meaning in BACKING.items()
    )
    return TEXT.format(
        count=len(formats),
        formats="\n".join(groups),
        families=len(all_families()),
        releases=", ".join(f"{SERVERS[server].title} {release}" for server, release in table()["releases"].items()),
    )


def _wrap(start: str, names: Iterable[str]) -> str:
    return textwrap.fill(f"{start}{', '.join(names)}.", 120, subsequent_indent="  ", break_on_hyphens=False)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

"""Write docs/formats.md from the catalog: python docs/generate_formats.py"""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import unrender
from unrender import Format
from unrender_cli.checks.families import Family, Parsers, all_families, table
from unrender_cli.core.servers import SERVERS

PAGE = Path(__file__).with_name("formats.md")
ENGINES = {"vllm": "vLLM", "sglang": "SGLang", "ollama": "Ollama", "ovms": "OpenVINO Model Server"}
BACKING = {
    "template": "A public chat template renders the format, and the spec reads what it renders.",
    "tests": "No such template was at hand. The spec was checked against cases from another project's tests.",
    "description": "The spec follows a description of the format and has met no outside sample. Trust it least.",
}
INTRODUCTION = """\
# Formats

<!-- Made by docs/generate_formats.py from formats/unrender/catalog/specs and checks/families.toml. Edit those. -->

`--format` takes a format's name, an engine's name for it, or a model's name. Case, `-` and `_` do not matter. Where
names collide, a format's own name wins, then a tool parser's, then a reasoning parser's. `CALLS+REASONING`, such as
`lfm2+kimi_vl`, pairs the calls of one format with the reasoning markers of another.

`unrender formats NAME` shows a format's spec and an example. [samples/formats](../samples/formats) has cases for each,
and [Specs](specs.md) says how to add one.
"""
FAMILIES = """\
Launch flags belong to a model, not to a format. `unrender formats MODEL` prints them from this table, for a Hugging
Face id, the name of a GGUF file or an Ollama tag. Tool parsers come first, and reasoning parsers after a `+`.

A ✓ means that the flags were run: a plain answer, a reasoned answer and a call came back from the real engine, whole
and streamed. The replies were written with a public copy of the family's chat template, or with the spec where the
template leaves a part out. No weights and no real tokenizer were used. A ✗ names the part that no parser reads, so no
flag is printed for that part. A cell with neither mark comes from the server's source alone. An empty cell means that
the server has no parser for the family. Ollama may still read its calls, through the TEMPLATE of a model from its
library.
"""


def page() -> str:
    formats = sorted(unrender.all_formats(), key=str)
    counts: Counter[str] = Counter(format.spec.backed_by for format in formats)
    backing = [[kind, str(counts[kind]), meaning] for kind, meaning in BACKING.items()]
    catalog = [[f"`{each}`", each.description, each.spec.backed_by, _names(each.models)] for each in formats]
    parsers = [[f"`{each}`", *(_parsers(each, engine) for engine in ENGINES)] for each in formats]
    return "\n".join(
        [
            INTRODUCTION,
            "## What backs a format\n",
            _table(["Backed by", "Formats", "Meaning"], backing),
            "## The catalog\n",
            _table(["Format", "What the model writes", "Backed by", "Model names with"], catalog),
            "## Model families\n",
            FAMILIES,
            _families(),
            "## The engines' names\n",
            "`--format` takes these names. Each suits only some models of the format, and some are obsolete.\n",
            _table(["Format", *ENGINES.values()], [row for row in parsers if any(row[1:])]),
        ]
    )


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _parsers(format: Format, engine: str) -> str:
    for_tools, for_reasoning = map(_names, format.engine_names(engine))
    return f"{for_tools} + {for_reasoning}".strip() if for_reasoning else for_tools


def _families() -> str:
    releases = table()["releases"]
    servers = [name for name, known in SERVERS.items() if known.tool_flags]
    heads = [f"{SERVERS[server].title} {releases.get(server, '')}".strip() for server in servers]
    rows = [
        [family.name, f"`{family.format}`", family.reasons, *(_family_parsers(family, server) for server in servers)]
        for family in sorted(all_families(), key=lambda family: family.name.lower())
    ]
    return _table(["Family", "Format", "Reasons", *heads], rows)


def _family_parsers(family: Family, server: str) -> str:
    parsers, known = family.servers.get(server, Parsers()), SERVERS[server]
    tools = known.tool_flags if known.derives_parser_from_template and "calls" not in parsers.fails else parsers.tools
    words = [tools and f"`{tools}`", parsers.reasoning and f"+ `{parsers.reasoning}`"]
    words.append(f"✗ {', '.join(parsers.fails)}" if parsers.fails else "✓" * (server in family.run_on))
    return " ".join(filter(None, words))


def _table(heads: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [heads, ["---"] * len(heads), *rows])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

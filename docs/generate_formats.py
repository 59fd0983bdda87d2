"""Write docs/formats.md from the catalog: python docs/generate_formats.py"""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import unrender
from unrender import Format

PAGE = Path(__file__).with_name("formats.md")
ENGINES = {"vllm": "vLLM", "sglang": "SGLang", "ollama": "Ollama", "ovms": "OpenVINO Model Server"}
BACKING = {
    "template": "A public chat template renders the format, and the spec reads what it renders.",
    "tests": "No such template was at hand. The spec was checked against cases from another project's tests.",
    "description": "The spec follows a description of the format and has met no outside sample. Trust it least.",
}
INTRODUCTION = """\
# Formats

<!-- Made by docs/generate_formats.py from formats/unrender/catalog/specs. Edit those, not this page. -->

`--format` takes a format's name, an engine's name for it, or a model's name. Case, `-` and `_` do not matter. Where
names collide, a format's own name wins, then a tool parser's, then a reasoning parser's. `CALLS+REASONING`, such as
`lfm2+kimi_vl`, pairs the calls of one format with the reasoning markers of another.

`unrender formats NAME` shows a format's spec and an example. [samples/formats](../samples/formats) has cases for each,
and [Specs](specs.md) says how to add one.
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
            "## The engines' names\n",
            "Tool parsers come first, and reasoning parsers after a `+`. Some names are those of older releases.\n",
            _table(["Format", *ENGINES.values()], [row for row in parsers if any(row[1:])]),
        ]
    )


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _parsers(format: Format, engine: str) -> str:
    for_tools, for_reasoning = map(_names, format.engine_names(engine))
    return f"{for_tools} + {for_reasoning}".strip() if for_reasoning else for_tools


def _table(heads: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [heads, ["---"] * len(heads), *rows])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

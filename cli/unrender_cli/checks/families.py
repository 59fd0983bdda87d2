"""The table of model families, and how a model's name is matched with it."""

import re
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Literal, NamedTuple

from unrender_cli.core.lookup import Object, load_table

Reasons = Literal["always", "sometimes", "never"]
_LONGEST_NAME = 300
_WORD_START = re.compile("(?<![a-z])[a-z]{2}")


class Parsers(NamedTuple):
    """One server's parsers for a model. The top of families.toml explains each key."""

    tools: str = ""
    reasoning: str = ""
    renderer: str = ""
    tools_if_reasoning: str = ""
    fails: Sequence[str] = ()
    note: str = ""


class Family(NamedTuple):
    """Models that need the same flags. The top of families.toml explains each key."""

    name: str
    pattern: str
    format: str
    reasons: Reasons
    servers: Mapping[str, Parsers]
    repository: str | None = None
    ollama_name: str | None = None
    run_on: Sequence[str] = ()
    template_hides_reasoning: bool = False


@cache
def table() -> Object:
    return load_table(__file__, "families.toml")


@cache
def all_families() -> list[Family]:
    families = []
    for name, row in table()["families"].items():
        servers = {server: Parsers(**keys) for server, keys in row.get("servers", {}).items()}
        families.append(Family(name, **row | {"servers": servers}))
    return families


@lru_cache(maxsize=256)
def family_of(model: str | None) -> Family | None:
    """Find the family of a Hugging Face id, a file's path or an Ollama tag. The earliest match in the name wins."""
    name = re.sub(r"(?<=\d)p(?=\d)", ".", (model or "")[-_LONGEST_NAME:].lower())  # Some hosts write 4.5 as `4p5`.
    for part in reversed(re.split(r"[/\\]", name)):
        starts = {found.start(): family for family in reversed(all_families()) if (found := _search(family, part))}
        if starts:
            return starts[min(starts)]
    return None


def _search(family: Family, name: str) -> re.Match[str] | None:
    if set(_WORD_START.findall(name)).isdisjoint(_WORD_START.findall(family.pattern)):
        return None  # Compiling every family's pattern would slow the command's start.
    words = family.pattern.replace("-", "[-_: ]?")
    return re.search(rf"(?<![a-z])(?:{words})(?!(?<=\d)\.?\d)", name)

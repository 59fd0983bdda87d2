"""Loads the specs, and finds a format by any of its names."""

import copyreg
import os
import re
import warnings
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

import tomli  # A compiled tomllib, which is faster. Every start reads all specs.

from unrender.catalog.loading import ignored_keys, inherit, read_spec, to_toml
from unrender.errors import SpecError, SpecWarning, UnknownFormatError
from unrender.format import Format

_SPECS = os.path.join(os.path.dirname(__file__), "specs")
_IGNORED_IN_NAMES = str.maketrans("", "", "-_ ")


def _key(name: str) -> str:
    return name.lower().translate(_IGNORED_IN_NAMES)


@cache
def _sources() -> dict[str, str]:
    sources = {}
    for file in sorted(os.listdir(_SPECS)):
        if file.endswith(".toml"):
            with open(os.path.join(_SPECS, file), encoding="utf-8") as spec:
                sources[file.removesuffix(".toml")] = spec.read()
    return sources


@cache
def _builtin_tables(name: str) -> dict[str, Any]:
    return _tables(_sources()[name])


def _tables(source: str) -> dict[str, Any]:
    tables = tomli.loads(source)
    parent = tables.get("extends")
    if parent is None:
        return tables
    if not isinstance(parent, str) or parent not in _sources():
        raise SpecError(f"extends: no built-in format is named {parent!r}{_nearest(str(parent), _sources())}")
    return inherit(_builtin_tables(parent), tables)


@cache
def all_formats() -> tuple[Format, ...]:
    """Load the built-in formats, by priority and then by name."""
    specs = [read_spec(_builtin_tables(name)) for name in _sources()]
    end_tokens = frozenset(token for spec in specs for token in spec.end)
    specs.sort(key=lambda spec: -spec.priority)
    return tuple(Format(spec, _sources()[spec.name], end_tokens, builtin=True) for spec in specs)


def load_format(source: str, origin: str = "spec") -> Format:
    """Load a format from the text of a spec file. `origin` names the file in errors."""
    try:
        spec = read_spec(_tables(source))
    except (SpecError, tomli.TOMLDecodeError) as error:
        raise SpecError(f"{origin}: {error}") from None
    except (RecursionError, ValueError):
        raise SpecError(f"{origin}: a value is too deep or too long") from None
    for remark in ignored_keys(spec, tomli.loads(source)):
        warnings.warn(f"{origin}: {remark}", SpecWarning, stacklevel=2)
    return Format(spec, source, all_formats()[0].end_tokens)


@cache
def _names(reasoning_first: bool) -> dict[str, Format]:
    """Map each name to its format. Engines use some names for both a tool parser and an unrelated reasoning parser."""
    formats = all_formats()
    own = [(format.name, format) for format in formats]
    for_tools = [(name, format) for format in formats for name in format.aliases]
    reasoning_only_first = sorted(formats, key=lambda format: bool(format.spec.calls))
    for_reasoning = [(name, format) for format in reasoning_only_first for name in format.reasoning_aliases]
    ranked = [*for_reasoning, *own, *for_tools] if reasoning_first else [*own, *for_tools, *for_reasoning]
    return {_key(name): format for name, format in reversed(ranked)}


def get_format(name: Format | str) -> Format:
    """Find a format by its name, an engine's name for it, or a model's name. `CALLS+REASONING` pairs two."""
    return name if isinstance(name, Format) else _look_up(name)


@lru_cache(maxsize=256)
def _look_up(name: str) -> Format:
    if found := _names(False).get(_key(name)):
        return found
    calls, plus, reasoning = name.partition("+")
    if partner := _names(True).get(_key(reasoning)):
        return with_reasoning(_look_up(calls), partner)
    if plus and _key(calls) in _names(False):
        name = reasoning
    elif (found := _for_model(name)) and not _is_typo(name, found):
        return found
    known = [alias for format in all_formats() for alias in (format.name, *format.aliases, *format.reasoning_aliases)]
    raise UnknownFormatError(f"no format, parser or model is known as {name[:200]!r}{_nearest(name, known)}")


def _for_model(name: str) -> Format | None:
    """Find the format for a model's name. The earliest match wins, and then the longest pattern."""
    for part in reversed(name[-300:].lower().replace("\\", "/").split("/")):
        key = _key(part)
        matches = [
            (found.start(), -len(_key(pattern)), rank)
            for rank, format in enumerate(all_formats())
            for pattern in format.models
            if _key(pattern).partition("*")[0] in key and (found := re.search(_model_regex(pattern), part))
        ]
        if matches:
            return all_formats()[min(matches)[2]]
    return None


def _model_regex(pattern: str) -> str:
    """Make a regular expression that matches the pattern's words, with any separator between them."""
    pieces = [".*" if piece == "*" else re.escape(piece) for piece in _key(pattern)]
    return "(?<![a-z])" + "[-_ ]?".join(pieces) + ("(?![a-z])" if pattern[-1].isalpha() else "")


def _is_typo(name: str, by_model: Format) -> bool:
    """Whether a name such as `qwen3_codr` is a misspelled format, although it contains a model's name."""
    if re.search(r"[/:.]|\d[bmk]\b|\d{4}", name.lower()) or _key(name) in map(_key, by_model.models):
        return False
    from difflib import get_close_matches

    return any(_names(False)[near] is not by_model for near in get_close_matches(_key(name), _names(False), 3, 0.88))


@cache
def with_reasoning(calls: Format, partner: Format) -> Format:
    """Combine the calls of one built-in format with the reasoning markers of another."""
    refusal = f"{calls} and {partner} cannot be paired"
    if any(not pair.close for pair in partner.spec.reasoning) and not partner.spec.messages.open:
        raise UnknownFormatError(f"{refusal}: the reasoning of {partner} has no closing marker")
    if calls.spec.messages.open or partner.spec.messages.open:
        if calls.spec.reasoning == partner.spec.reasoning:
            return calls
        raise UnknownFormatError(f"{refusal}: one of them uses message headers for both calls and reasoning")
    own, other = _builtin_tables(calls.name), _builtin_tables(partner.name)
    pair = own | {
        "name": f"{calls.name}+{partner.name}",
        "reasoning": other.get("reasoning"),
        "content": (own if calls.spec.content.open else other).get("content"),
        "newlines": max(calls.spec.newlines, partner.spec.newlines),
        "reasoning_parsers": other.get("reasoning_parsers"),
    }
    tables = {key: value for key, value in pair.items() if value is not None}
    return Format(read_spec(tables), to_toml(tables), calls.end_tokens, builtin=True)


def _nearest(name: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches

    by_key = {_key(alias): alias for alias in reversed(list(known))}
    nearest = get_close_matches(_key(name[:200]), by_key, n=3, cutoff=0.5)
    return f"; the nearest names are {', '.join(by_key[key] for key in nearest)}" if nearest else ""


# A format is pickled as its name or its source, without its compiled patterns.
copyreg.pickle(
    Format, lambda format: (get_format, (format.name,)) if format.builtin else (load_format, (format.source,))
)

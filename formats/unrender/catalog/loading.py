"""Turns the tables of a TOML file into a `Spec` and back. Applies inheritance, and names any bad key."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from typing import Any, Literal, TypeVar, get_args, get_origin

from unrender.errors import SpecError
from unrender.spec import BODIES_OF_KEY, PLACEHOLDER, SPEC_VERSION, Body, Calls, Header, Layout, Layouts, Names, Spec
from unrender.text.markers import any_of

_NOT_INHERITED = {
    *("version", "name", "description", "backed_by", "priority", "aliases", "models"),
    *("tool_parsers", "reasoning_parsers", "fingerprints", "evidence"),
}
_PLACEHOLDERS = {
    "calls.section_open": {"thought"},
    "calls.open": {"name", "id", "index"},
    "calls.argument_open": {"key", "type"},
    "calls.argument_close": {"key"},
}
_MAY_START_WITH_PLACEHOLDER = {"calls.open", "calls.section_open", "calls.argument_open"}
_ID_FORM = re.compile(r"(?:[^{}]|\{(?:name|index|hash(?::\.[1-9]\d?)?)\})+")
_KINDS = {str: "a string", int: "a whole number", bool: "true or false"}
_Table = TypeVar("_Table", bound=tuple[Any, ...])


def inherit(parent: Mapping[str, Any], child: Mapping[str, Any]) -> dict[str, Any]:
    """Merge the TOML tables of `child` over those of the spec that it extends."""
    renames = child.get("rename", {})
    if not isinstance(renames, dict) or not all(old and isinstance(new, str) for old, new in renames.items()):
        raise SpecError("rename: expected a table of strings")
    merged = {key: value for key, value in parent.items() if key not in _NOT_INHERITED}
    if renames:
        old = re.compile(any_of(renames))
        merged = _renamed(merged, old, renames)
    for key, value in child.items():
        if key not in ("extends", "rename"):
            both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = {**merged[key], **value} if both_tables else value
    return merged


def _renamed(value: Any, old: re.Pattern[str], renames: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {
            key: item if key == "body" and item in get_args(Body) else _renamed(item, old, renames)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_renamed(item, old, renames) for item in value]
    return old.sub(lambda found: renames[found[0]], value) if isinstance(value, str) else value


def read_spec(tables: Mapping[str, Any]) -> Spec:
    """Check TOML tables against the schema. An error names the key and the reason."""
    version = tables.get("version")
    if isinstance(version, int) and version > SPEC_VERSION:
        raise SpecError(f"version: {version} is newer than this release reads ({SPEC_VERSION}); upgrade unrender")
    if version != SPEC_VERSION:
        raise SpecError(f"version: expected `version = {SPEC_VERSION}`")
    spec = _read_table(Spec, tables, "")
    _require(spec.name, "name", "is missing")
    _require(0 <= spec.newlines <= 16, "newlines", "expected 0 to 16")
    _require(
        all(token and token == token.strip() for token in spec.end),
        "end",
        "a token is empty, or starts or ends with whitespace",
    )
    if spec.header != Header():
        _require(spec.header.body.strip() and spec.header.recipient.strip(), "header.body", "is missing")
        _require(spec.messages.close, "messages.close", "is needed beside [header]")
    _require(spec.messages.open or not any(spec.messages), "messages.open", "is missing")
    for reasoning in spec.reasoning:
        _require(reasoning.open, "reasoning.open", "is missing")
        _require(reasoning.close or spec.messages.open or spec.calls, "reasoning.close", "is missing")
    for calls in spec.calls:
        _check_calls(calls)
    return spec._replace(calls=tuple(calls._replace(**_unused_keys(calls.body)) for calls in spec.calls))


@cache
def _unused_keys(body: str) -> dict[str, Any]:
    """Return the default of each key that is only for other bodies."""
    return {key: Calls._field_defaults[key] for key, bodies in BODIES_OF_KEY.items() if body not in bodies}


def ignored_keys(spec: Spec, written: Mapping[str, Any]) -> Iterator[str]:
    """Yield a warning for each key in the file's own `[calls]` tables that its body does not use."""
    first = written.get("calls", {})
    for number, table in enumerate([first, *first.get("also", [])]):
        receivers = spec.calls[number : number + 1] if number else spec.calls  # Each `also` inherits from the first.
        for key, bodies in BODIES_OF_KEY.items():
            if table.get(key) and not any(calls.body in bodies for calls in receivers):
                place = "calls.also" if number else "calls"
                yield f"{place}.{key}: the {receivers[0].body} body ignores this key; it is for {' and '.join(bodies)}"


def _check_calls(calls: Calls) -> None:
    _require(_ID_FORM.fullmatch(calls.id), "calls.id", "may hold only {name}, {index} and {hash:.LENGTH}")
    if calls.body != "object":
        names = ("{name}", "{id}") if "{name}" in calls.id else ("{name}",)
        named = calls.open and all(any(name in layout.text for name in names) for layout in calls.open)
        _require(named, "calls.open", f"needs {{name}} with the {calls.body} body")
    if calls.body in ("tags", "elements"):
        keyed = calls.argument_open and all("{key}" in layout.text for layout in calls.argument_open)
        _require(keyed, "calls.argument_open", f"needs {{key}} with the {calls.body} body")
        _require(calls.argument_close, "calls.argument_close", "is missing")
        _require(bool(calls.verbatim_open) == bool(calls.verbatim_close), "calls.verbatim_open", "needs its closer")
    _require(calls.body != "gemma" or calls.string_delimiter.strip(), "calls.string_delimiter", "is missing")
    _require(calls.section_open or not calls.section_close, "calls.section_open", "is missing")
    holds_thought = any("{thought}" in layout.text for layout in calls.section_open)
    _require(calls.doubtful or not holds_thought, "calls.section_open", "{thought} needs `doubtful = true`")
    _require(calls.arguments_keys, "calls.arguments_keys", "is empty")


def _require(condition: object, key: str, reason: str) -> None:
    if not condition:
        raise SpecError(f"{key}: {reason}")


def _read_table(table: type[_Table], given: Any, path: str) -> _Table:
    _require(isinstance(given, dict), path.rstrip("."), "expected a table")
    readers = _readers(table)
    for key in given:
        if key not in readers:
            raise SpecError(f"{path}{key}: unknown key; the keys here are {', '.join(readers)}")
    return table(**{key: readers[key](value, path + key) for key, value in given.items()})


@cache
def _readers(table: type) -> dict[str, Callable[[Any, str], Any]]:
    """Map each key of a table to the function that checks and converts its value."""
    return {key: _reader(kind) for key, kind in table.__annotations__.items()}


def _reader(kind: Any) -> Callable[[Any, str], Any]:
    if kind in _KINDS:
        return partial(_read_scalar, kind)
    if kind in (Names, Layouts):
        item = partial(_read_scalar, str) if kind == Names else _read_layout
        return lambda value, key: tuple([item(each, key) for each in (value if type(value) is list else [value])])
    if get_origin(kind) is Literal:
        return partial(_read_choice, get_args(kind))
    if get_origin(kind) is tuple:
        return partial(_read_variants, get_args(kind)[0])
    return lambda value, key: _read_table(kind, value, f"{key}.")


def _read_scalar(kind: type, value: Any, key: str) -> Any:
    if type(value) is not kind:
        raise SpecError(f"{key}: expected {_KINDS[kind]}")
    return value


def _read_choice(choices: tuple[str, ...], value: Any, key: str) -> Any:
    if value not in choices:
        raise SpecError(f"{key}: expected one of {', '.join(choices)}")
    return value


def _read_variants(table: type[_Table], given: Any, key: str) -> tuple[_Table, ...]:
    """Read a table, and then each entry of its `also` list merged over that table."""
    _require(isinstance(given, dict), key, "expected a table")
    first = dict(given)
    others = first.pop("also", [])
    _require(isinstance(others, list) and all(isinstance(o, dict) for o in others), f"{key}.also", "expected tables")
    return tuple(_read_table(table, variant, f"{key}.") for variant in (first, *(first | other for other in others)))


def _read_layout(given: Any, key: str) -> Layout:
    tolerated = isinstance(given, dict) and given.keys() == {"tolerated"}
    text = given["tolerated"] if tolerated else given
    _require(isinstance(text, str), key, 'expected a string, { tolerated = "…" } or a list of those')
    _require(text.strip(), key, "is blank")
    if "{" in text:
        allowed = _PLACEHOLDERS.get(key, set()) | {"any", "suffix"}
        for name in set(PLACEHOLDER.findall(text)) - allowed:
            raise SpecError(f"{key}: {{{name}}} is not allowed here; use {', '.join(sorted(allowed))}")
        marked = not PLACEHOLDER.match(text.lstrip())
        named = "{name}" in text or PLACEHOLDER.sub("", text).strip()
        _require(marked or (named and key in _MAY_START_WITH_PLACEHOLDER), key, "must start with a marker")
    return Layout(text, tolerated)


def to_toml(tables: Mapping[str, Any]) -> str:
    """Write a spec's tables as TOML."""
    import tomli_w

    # tomli_w leaves some terminal control characters unescaped. They can only be inside a string.
    return "".join(c if c.isprintable() or c == "\n" else f"\\U{ord(c):08X}" for c in tomli_w.dumps(tables))

"""The schema of a spec: what a format's chat template writes, as data. docs/specs.md explains every key."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple, TypeVar, get_args, get_origin

from unrender.errors import SpecError

SPEC_VERSION = 1
PLACEHOLDER = re.compile(r"\{([a-z]+)\}")

Body = Literal["object", "json", "python", "gemma", "tags", "elements", "none"]


class Layout(NamedTuple):
    """Markup as a template writes it, with placeholders. A tolerated one is a form that only models write."""

    text: str
    tolerated: bool = False


Layouts = tuple[Layout, ...]
Names = tuple[str, ...]


class Reasoning(NamedTuple):
    open: Layouts = ()
    close: Layouts = ()
    interleaved: bool = False
    holds_calls: bool = False


class Content(NamedTuple):
    open: Layouts = ()
    close: Layouts = ()


class Messages(NamedTuple):
    open: Layouts = ()
    close: Layouts = ()
    interrupt: Layouts = ()


class Header(NamedTuple):
    body: str = ""
    channel: str = ""
    recipient: str = "to="
    namespace: str = ""
    reasoning: Names = ()
    content: Names = ()
    builtin: Names = ()


class Calls(NamedTuple):
    body: Body = "object"
    section_open: Layouts = ()
    section_close: Layouts = ()
    one_per_section: bool = False
    brackets: bool = False
    separator: str = ""
    open: Layouts = ()
    close: Layouts = ()
    id: str = "call_{hash:.24}"
    name_keys: Names = ("name",)
    arguments_keys: Names = ("arguments",)
    id_key: str = ""
    id_last: bool = False
    builtin: Names = ()
    argument_open: Layouts = ()
    argument_close: Layouts = ()
    optional_framing: bool = False
    verbatim_open: Layouts = ()
    verbatim_close: Layouts = ()
    json_open: Layouts = ()
    string_types: Names = ()
    escaped_keys: bool = False
    string_delimiter: str = ""
    typed_strings: bool = False
    echoes: bool = False
    doubtful: bool = False
    tolerated: bool = False


class Parsers(NamedTuple):
    vllm: Names = ()
    sglang: Names = ()
    transformers: Names = ()
    ollama: Names = ()
    ovms: Names = ()


class Spec(NamedTuple):
    version: int = 0
    name: str = ""
    description: str = ""
    backed_by: Literal["template", "tests", "description"] = "description"
    priority: int = 0
    aliases: Names = ()
    models: Names = ()
    tool_parsers: Parsers = Parsers()
    reasoning_parsers: Parsers = Parsers()
    fingerprints: Names = ()
    evidence: Names = ()
    newlines: int = 0
    start: Layouts = ()
    end: Names = ()
    markup: Layouts = ()
    messages: Messages = Messages()
    header: Header = Header()
    reasoning: tuple[Reasoning, ...] = ()
    content: Content = Content()
    calls: tuple[Calls, ...] = ()

    def layouts(self) -> Iterator[Layout]:
        """Every layout, of every table."""
        for table in (self, self.messages, self.content, *self.reasoning, *self.calls):
            for key in _LAYOUT_KEYS[type(table)]:
                yield from getattr(table, key)


_LAYOUT_KEYS: dict[type, list[str]] = {
    table: [key for key, kind in table.__annotations__.items() if kind == Layouts]
    for table in (Spec, Messages, Content, Reasoning, Calls)
}
_NOT_INHERITED = {
    *("version", "name", "description", "backed_by", "priority", "aliases", "models"),
    *("tool_parsers", "reasoning_parsers", "fingerprints", "evidence"),
}
_PLACEHOLDERS = {
    "calls.open": {"name", "id", "index"},
    "calls.argument_open": {"key", "type"},
    "calls.argument_close": {"key"},
}
_MAY_START_WITH_PLACEHOLDER = {"calls.open", "calls.section_open", "calls.argument_open"}
_ID_FORM = re.compile(r"(?:[^{}]|\{(?:name|index|hash(?::\.[1-9]\d?)?)\})+")
_KINDS = {str: "a string", int: "a whole number", bool: "true or false"}
_Table = TypeVar("_Table", bound=tuple[Any, ...])


def inherit(parent: Mapping[str, Any], child: Mapping[str, Any]) -> dict[str, Any]:
    """The TOML tables of `child` laid over those of the spec that it extends."""
    renames = child.get("rename", {})
    if not isinstance(renames, dict) or not all(old and isinstance(new, str) for old, new in renames.items()):
        raise SpecError("rename: expected a table of strings")
    merged = {key: value for key, value in parent.items() if key not in _NOT_INHERITED}
    if renames:
        old = re.compile("|".join(map(re.escape, sorted(renames, key=len, reverse=True))))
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
    _require(all(token and token == token.strip() for token in spec.end), "end", "a token is blank or padded")
    if spec.header != Header():
        _require(spec.header.body.strip() and spec.header.recipient.strip(), "header.body", "is missing")
        _require(spec.messages.close, "messages.close", "is needed beside [header]")
    _require(spec.messages.open or spec.messages == Messages(), "messages.open", "is missing")
    for reasoning in spec.reasoning:
        _require(reasoning.open, "reasoning.open", "is missing")
        _require(reasoning.close or spec.messages.open, "reasoning.close", "is missing")
    for calls in spec.calls:
        _check_calls(calls)
    return spec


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
    _require(calls.arguments_keys, "calls.arguments_keys", "is empty")


def _require(condition: object, key: str, reason: str) -> None:
    if not condition:
        raise SpecError(f"{key}: {reason}")


def _read_table(table: type[_Table], given: Any, path: str) -> _Table:
    _require(isinstance(given, dict), path.rstrip("."), "expected a table")
    kinds = table.__annotations__
    for key in given.keys() - kinds.keys():
        raise SpecError(f"{path}{key}: unknown key; the keys here are {', '.join(kinds)}")
    return table(**{key: _read_value(kinds[key], value, path + key) for key, value in given.items()})


def _read_value(kind: Any, value: Any, key: str) -> Any:
    if kind in _KINDS:
        _require(type(value) is kind, key, f"expected {_KINDS[kind]}")
        return value
    if kind in (Names, Layouts):
        items = value if isinstance(value, list) else [value]
        return tuple([_read_value(str, item, key) if kind == Names else _read_layout(item, key) for item in items])
    if get_origin(kind) is Literal:
        _require(value in get_args(kind), key, f"expected one of {', '.join(get_args(kind))}")
        return value
    if get_origin(kind) is tuple:
        return _read_variants(get_args(kind)[0], value, key)
    return _read_table(kind, value, f"{key}.")


def _read_variants(table: type[_Table], given: Any, key: str) -> tuple[_Table, ...]:
    """A table, then each entry of its `also` list laid over it."""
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
            raise SpecError(f"{key}: {{{name}}} cannot stand here; use {', '.join(sorted(allowed))}")
        marked = not PLACEHOLDER.match(text.lstrip())
        named = "{name}" in text or PLACEHOLDER.sub("", text).strip()
        _require(marked or (named and key in _MAY_START_WITH_PLACEHOLDER), key, "must start with a marker")
    return Layout(text, tolerated)

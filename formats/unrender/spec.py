"""The schema of a spec: what a format's chat template writes, as data. docs/specs.md explains every key."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

SPEC_VERSION = 1
PLACEHOLDER = re.compile(r"\{([a-z]+)\}")

Body = Literal["object", "json", "python", "gemma", "tags", "elements", "none"]


class Layout(NamedTuple):
    """Markup as a template writes it, with placeholders. A tolerated layout is one that only models write."""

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
    separator: str = ""
    open: Layouts = ()
    close: Layouts = ()
    id: str = "call_{hash:.24}"
    typed_strings: bool = False
    echoes: bool = False
    doubtful: bool = False
    tolerated: bool = False
    # Only for the bodies that BODIES_OF_KEY names.
    brackets: bool = False
    python_literals: bool = False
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
    string_types: Names = ()
    escaped_keys: bool = False
    json_open: Layouts = ()
    string_delimiter: str = ""


BODIES_OF_KEY: dict[str, Names] = {
    "brackets": ("object", "python"),
    **dict.fromkeys(("name_keys", "arguments_keys", "id_key", "id_last", "builtin"), ("object",)),
    "python_literals": ("object",),
    **dict.fromkeys(("argument_open", "argument_close", "optional_framing"), ("tags", "elements")),
    **dict.fromkeys(("verbatim_open", "verbatim_close", "string_types", "escaped_keys"), ("tags", "elements")),
    "json_open": ("tags",),
    "string_delimiter": ("gemma",),
}


class Render(NamedTuple):
    """The template's habits that layouts do not show. Only the writer reads them."""

    spacing: Literal["spaced", "compact", "call_per_line", "indented"] = "spaced"
    key_order: Literal["given", "sorted", "sorted_caseless"] = "given"
    python_types: Names = ()
    json_types: Names = ()
    quote: Literal['"', "'"] = "'"
    unescaped_strings: bool = False
    no_arguments: str = ""
    suffix: str = ""
    gap_needs_text: bool = False
    content_last: bool = False
    wrapper: Literal["with_text", "unless_calls", "always", "after_reasoning"] = "with_text"
    wrapper_holds_calls: bool = False
    preamble: str = ""
    after_call: str = ""
    lead: str = ""
    ending: str = ""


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
    render: Render = Render()

    @property
    def id_form(self) -> str:
        """The form of a call's id, with placeholders."""
        return (self.calls[0] if self.calls else Calls()).id

    def layouts(self) -> Iterator[Layout]:
        """Yield every layout of every table."""
        for table in (self, self.messages, self.content, *self.reasoning, *self.calls):
            for key in LAYOUT_KEYS[type(table)]:
                yield from getattr(table, key)


LAYOUT_KEYS: dict[type, list[str]] = {
    table: [key for key, kind in table.__annotations__.items() if kind == Layouts]
    for table in (Spec, Messages, Content, Reasoning, Calls)
}

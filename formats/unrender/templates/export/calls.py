"""Builds the field `tool_calls` of a response template from a spec's table of calls."""

import re
from typing import Any

from unrender.errors import TemplateError
from unrender.spec import Calls, Layout, Spec
from unrender.templates.export.patterns import (
    BEFORE_A_MARKER,
    SPACE,
    ahead,
    behind,
    either,
    escaped,
    optional,
    pattern,
    sequence,
    spellings,
    written,
)

JsonObject = dict[str, Any]

_TEXT_END = r"\Z"
_UNLIKE_PROSE = re.compile(r"(?:\(\?:)*(?:<|\w+=)")


def calls_field(spec: Spec, calls: Calls) -> tuple[JsonObject, str]:
    """Build the field, and the pattern of any section closer that is left outside the field.

    Raises TemplateError if no parser of transformers reads such calls.
    """
    if calls.body == "elements":
        raise TemplateError("the arguments are nested tags, and transformers reads only one level of tags")
    if calls.body == "python" and not calls.brackets:
        raise TemplateError("the Python calls are not in a list, and transformers reads only `[name(key=value)]`")
    if calls.body == "object" and not calls.name_keys:
        raise TemplateError("a call's name is the key of its object, and transformers cannot read a name from a key")
    if calls.brackets:
        return _list_of_calls(spec, calls), ""
    if calls.body == "object" and not (calls.one_per_section or calls.open):
        # Nothing but the object's own beginning shows where a call begins.
        head = f'{{\n"{calls.name_keys[0]}"\n:\n"{{name}}"\n,\n"{calls.arguments_keys[0]}"\n:'
        calls = calls._replace(body="json", open=(Layout(head),), close=(Layout("}"),))
    return _single_calls(spec, calls)


def at_message_start(spec: Spec, opener: str) -> str:
    """Anchor an opener that could be prose at the start of a message, if a turn has several messages."""
    if not spec.messages.open or not opener or _UNLIKE_PROSE.match(opener):
        return opener
    return either([r"\A", *spellings(spec.messages.open)]) + opener


def turn_ends(spec: Spec) -> list[str]:
    return [*spellings(spec.messages.close), *map(escaped, spec.end)]


def _marked_syntaxes(spec: Spec) -> list[Calls]:
    """List the format's other syntaxes that only put markers around the first."""
    return [other for other in spec.calls if other.body == spec.calls[0].body and not other.tolerated]


def _unmarked_start(spec: Spec) -> str:
    """Match where unmarked calls count: at the start of a reply. Later they are more likely an example."""
    return either([r"\A", *(each for other in _marked_syntaxes(spec) for each in spellings(other.section_open))])


def _transform(name: str, arguments: object) -> JsonObject:
    return {"type": "function", "function": {"name": f"{{{name}}}", "arguments": arguments}}


def _list_of_calls(spec: Spec, calls: Calls) -> JsonObject:
    if calls.body == "python":
        content, name, arguments = "python-call-list", "name", "arguments"
        first_call = r"[\w.-]+\(\s*(?:[\w.-]+\s*=|\))"
    else:
        content, name, arguments = "json", calls.name_keys[0], calls.arguments_keys[0]
        first_call = sequence(r"\{", f'"{escaped(name)}"', ":", '"[^"]+"', ",", f'"{escaped(arguments)}"')
    openers, closers = spellings(calls.section_open), spellings(calls.section_close)
    if openers:
        opener = BEFORE_A_MARKER + at_message_start(spec, either(openers)) + ahead([r"\["])
    else:
        opener = _unmarked_start(spec) + ahead([sequence(r"\[", first_call)])
        closers = [each for other in _marked_syntaxes(spec) for each in spellings(other.section_close)]
        closers += turn_ends(spec)
    closer = either(closers or turn_ends(spec))
    return {
        "open_pattern": opener,
        **({"close_pattern": behind([r"\]"]) + closer} if closer else {}),
        "content": content,
        "transform_each": True,
        "transform": _transform(name, f"{{{arguments}}}"),
    }


def _single_calls(spec: Spec, calls: Calls) -> tuple[JsonObject, str]:
    heads = _heads(spec, calls)
    opener, closer, section_end = _anchors(spec, calls, either(heads))
    if calls.body == "object":
        transform = _transform(f"content.{calls.name_keys[0]}", f"{{content.{calls.arguments_keys[0]}}}")
    else:
        transform = _transform("name", "{content}")
    if heads and all("(?P<id>" in each for each in heads):
        transform = {"id": "{id}", **transform}
    field = {"open_pattern": BEFORE_A_MARKER + at_message_start(spec, opener), "close_pattern": closer, "repeats": True}
    return field | _body(calls) | {"transform": transform}, section_end


def _anchors(spec: Spec, calls: Calls, head: str) -> tuple[str, str, str]:
    """Return the opener and the closer of one call, and the closer of a section if that is left over.

    transformers ends a call at the first closer, also inside a value. So a closer checks the text around it.
    """
    closer, separator = either(spellings(calls.close)), escaped(calls.separator.strip())
    section, section_end = either(spellings(calls.section_open)), either(spellings(calls.section_close))
    followers = [section_end, sequence(optional(separator), head), *turn_ends(spec), _TEXT_END]
    if closer == r"\}":  # The brace of a bare object.
        starts = [section or _unmarked_start(spec), sequence(r"(?<=\})", optional(separator))]
        return sequence(either(starts), head), closer + ahead(followers), section_end
    body_end = behind([*spellings(calls.argument_close), head] if calls.body == "tags" else [r"\}"])
    if closer and (calls.body == "tags" or not calls.one_per_section):
        opener = optional(either([section, separator]), then=SPACE) + head
        return opener, body_end + closer, section_end
    # These leave out `\Z`, with which transformers would treat the beginning of a streamed marker as text.
    ends = [*turn_ends(spec), ahead(spellings(spec.messages.open) or [section or head])]
    return sequence(section, head), body_end + (sequence(closer, section_end) or either(ends)), ""


def _heads(spec: Spec, calls: Calls) -> list[str]:
    """List the pattern of the text before the arguments, for each spelling."""
    given = {"id": f"(?P<id>{pattern(calls.id)})"} if "{name}" in calls.id else {}
    has_braces = calls.body in ("json", "gemma")
    stops = " " * bool(spec.messages.open) + "{" * has_braces
    heads = []
    for layout in written(calls.open):
        head = pattern(layout, given, stops)
        if spec.messages.open and layout.startswith("{name}"):  # The word that begins an answer is no name.
            words = spellings(spec.content.open)
            head = "".join(rf"(?!{word}\n)" if word[-1].isalnum() else f"(?!{word})" for word in words) + head
        heads.append(head + ahead([r"\{"]) if has_braces and layout.rstrip().endswith("}") else head)
    return heads


def _body(calls: Calls) -> JsonObject:
    if calls.body == "gemma":
        delimiters = [[calls.string_delimiter, calls.string_delimiter]]
        return {"content": "json", "content_args": {"unquoted_keys": True, "string_delims": delimiters}}
    if calls.body == "tags":
        return {"content": "xml-inline", "content_args": _tags(calls)}
    return {"content": "json"}


def _tags(calls: Calls) -> JsonObject:
    opener, closer = calls.argument_open[0].text, calls.argument_close[0].text
    value = "(?P<value>.*?)"
    if calls.verbatim_open:
        value = either([spellings(calls.verbatim_open)[0] + value + spellings(calls.verbatim_close)[0], value])
    if calls.optional_framing:
        value = rf"(\n)?{value}(?({1 + opener.count('{key}') + opener.count('{type}')})\n?)"
    else:
        value = r"\n?" * opener.endswith("\n") + value + r"\n?" * closer.startswith("\n")
    # A closer that neither the next key nor the call's end follows is a part of the value.
    end = pattern(closer, {"key": "(?P=key)"}) + ahead([pattern(opener.partition("{key}")[0]), _TEXT_END])
    arguments: JsonObject = {"tag_pattern": pattern(opener) + value + end}
    if "{type}" in opener:
        texts = {word: {"name": "text", "args": {"strip": False}} for word in calls.string_types}
        arguments |= {"value_parser": {"name": "json"}, "value_parser_by": {"group": "type", "parsers": texts}}
    return arguments

"""A conversation as a chat template renders it. An assistant's turn is a generation, whose text the library parses."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from unrender.values import read_value
from unrender_cli.core.generation import Generation, InputProblem, Item, OtherMessage, Request, Source, Text, origin_of
from unrender_cli.inputs.kinds import OTHER_ROLES
from unrender_cli.inputs.transcripts.families import DATA, Family, RenderedTurn, family_of, turns
from unrender_cli.inputs.transcripts.listed_tools import listed_tools


def is_conversation(text: str) -> bool:
    """Whether a text is a conversation, and not a reply that starts with a role marker or talks about markers.

    That needs two turns, not both the assistant's, and also a start token, an end token or a generation prompt.
    """
    if not (known := family_of(text)):
        return False
    family, is_proven = known
    has_others = False
    for count, turn in enumerate(turns(family, text), 1):
        has_others |= turn.role in OTHER_ROLES
        is_proven |= bool(turn.ending) or _is_prompt(turn)
        if count > 1 and has_others and is_proven:
            return True
    return False


def read(text: str, source: Source, tools: list[Any] | None = None, *, is_one_line: bool = False) -> Iterator[Item]:
    """Read the turns. `is_one_line` means that the text is a string literal in the file, so all turns have its line."""
    if not (known := family_of(text)):
        yield InputProblem(source, "this does not start with the role markers of a known chat template")
        return
    family = known[0]
    previous: Generation | None = None
    line, counted = source.line, 0
    for turn in _whole_turns(family, turns(family, text.rstrip("\n"))):
        line, counted = line + text.count("\n", counted, turn.start), turn.start
        place = source if is_one_line else Source(source.file, line)
        if turn.role == "assistant":
            previous = Generation(
                "",
                place,
                origin_of("transcript"),
                Text(turn.text),
                request=Request(tools, turn.opener),
                format_hint=family.format_hint,
                finish="stop" if turn.ending else None,
                follows=previous,
            )
            yield previous
            continue
        previous = None
        offered = None if turn.role in ("user", "tool") else listed_tools(turn.text)
        tools = offered or tools
        if not (offered and turn.role == "tools"):
            yield from (OtherMessage(place, message) for message in _messages(family, turn))


def _is_prompt(turn: RenderedTurn) -> bool:
    return turn.role == "assistant" and bool(re.fullmatch(DATA["prefill"], turn.text))


def _whole_turns(family: Family, parts: Iterable[RenderedTurn]) -> Iterator[RenderedTurn]:
    """Drop generation prompts, and join the messages that make up one turn."""
    run: list[RenderedTurn] = []
    for turn in parts:
        is_blank = _is_prompt(turn) or not (turn.opener or turn.text.strip())
        if is_blank and (turn.is_implied or not turn.ending):
            continue
        if run and not (turn.role == run[-1].role == "assistant" and _goes_on(family, run[-1])):
            yield _joined(run)
            run = []
        run.append(turn)
    if run:
        yield _joined(run)


def _goes_on(family: Family, turn: RenderedTurn) -> bool:
    return bool(family.last_message) and not re.search(family.last_message, turn.text + turn.ending)


def _joined(run: list[RenderedTurn]) -> RenderedTurn:
    text = "".join(turn.opener + turn.text + turn.ending for turn in run)
    return run[0]._replace(text=text[len(run[0].opener) : len(text) - len(run[-1].ending)], ending=run[-1].ending)


def _messages(family: Family, turn: RenderedTurn) -> Iterator[dict[str, Any]]:
    named = {key: turn.captures[key] for key in ("name", "id") if turn.captures.get(key)}
    results, rest = _unwrapped(turn.text) if turn.role in ("user", "tool") else ([], turn.text)
    if turn.role == "tool" and (rest or not results):
        results, rest = [turn.text], ""
    yield from (_result(family, result, **named) for result in results)
    if rest or not results:
        yield {"role": turn.role, "content": rest, **named}


def _unwrapped(text: str) -> tuple[list[str], str]:
    """Split a turn into the wrapped tool results at its start, and the text after them."""
    for opener, closer in DATA["wrappers"]:
        first = re.match(rf"\s*+{opener}\n?", text)
        if first and (closers := list(re.compile(closer).finditer(text, first.end()))):
            results = re.split(rf"{closer}\s*+{opener}\n?", text[first.end() : closers[-1].start()])
            return [result.removesuffix("\n") for result in results], text[closers[-1].end() :].lstrip()
    return [], text


def _result(family: Family, text: str, name: str | None = None, id: str | None = None) -> dict[str, Any]:
    """Make a tool's message, without what the template added to its content."""
    try:
        if family.result and (found := re.fullmatch(family.result, text, re.DOTALL)):
            text, id = found["content"], found.groupdict().get("id", id)
        elif family.string_delimiter and name:
            text = read_value(text, family.string_delimiter)
        elif family.quoted_results and text.startswith('"'):
            text = json.loads(text)
    except ValueError:
        pass  # The template did not write the result in that way, so the text stays as it is.
    keys = {"tool_call_id": id, "name": name}
    return {"role": "tool", **{key: value for key, value in keys.items() if value}, "content": text}

"""One generation under examination, with the facts that several checks ask for."""

import re
from dataclasses import replace
from functools import lru_cache
from typing import Any

import unrender
from unrender import Format, Result, Tools, UnrenderError
from unrender_cli.checks.troubles import troubles_of
from unrender_cli.comparison.messages import calls_of
from unrender_cli.core.generation import Generation
from unrender_cli.core.lookup import Object, dig, list_at, text_at
from unrender_cli.inputs.transcripts.requests import messages_of
from unrender_cli.parsing.pipeline import Pipeline, text_of
from unrender_cli.parsing.recovery import sent_message

_AUTO = ("auto", None)
_LONGEST_LINE_OF_CODE = 200
# A line up to a place inside a literal, which opened after an operator, a bracket, a keyword or an option.
_OPEN_LITERAL = (
    r"""(?:[=(\[,+~] ?|return |echo |grep | -\w++ |^ ++)"""
    r"""(?:[rRfFbu@]{0,2}#?(?:"{1,3}+(?![,)])[^"]*+|'{1,3}+(?![,)])[^']*+)|`[^`]*+|/[^/]*+)\Z"""
)


class Subject:
    def __init__(self, pipeline: Pipeline, generation: Generation, result: Result) -> None:
        self.pipeline = pipeline
        self.generation = generation
        self.result = result = _without_markers_in_code(result, generation)
        self.calls = calls_of(result.message)
        self.codes = {found.code for found in result.diagnostics}
        # What says that the input does not show this generation as it was.
        self.doubts = [found for found in generation.diagnostics if found.severity != "note"]
        self.notes = troubles_of(generation)
        # What the server made of the text, as far as the input shows it.
        self.sent = sent_message(generation) if generation.raw is None else generation.server_message
        self.server_found_calls = bool(self.sent and self.sent.get("tool_calls")) or "unlogged_calls" in self.notes
        self._read_by: dict[str, bool] = {}
        request = generation.request
        self.history = _history(request) if request else []
        self.tool_choice = _tool_choice(request["tool_choice"]) if request and "tool_choice" in request else _AUTO

    @property
    def is_damaged(self) -> bool:
        """Whether more than the end of the text is in doubt."""
        return any(found.code not in ("unfinished", "elided") for found in self.doubts)

    @property
    def is_elided(self) -> bool:
        return "elided" in self.codes

    @property
    def text(self) -> str:
        return text_of(self.generation)

    @property
    def has_answer(self) -> bool:
        return bool(self.calls or (self.result.message["content"] or "").strip())

    @property
    def tools(self) -> Tools | None:
        return self.pipeline.tools_of(self.generation)

    @property
    def is_row(self) -> bool:
        """Whether this is a data set's text, with no sign that a model generated it or a server sent it."""
        generation = self.generation
        names_no_model = not (generation.server.model or generation.format_hint)
        return generation.first_kind in ("dataset", "request") and names_no_model and not generation.finish

    @property
    def is_constrained(self) -> bool:
        """Whether the request may have had the server hold the model to plain JSON, whatever its format."""
        if not (request := self.generation.request):
            return False
        shape = text_at(request, "response_format", "type") or "text"
        return self.tool_choice[0] == "required" or shape != "text" or bool(dig(request, "format"))

    @property
    def is_unmarked(self) -> bool:
        """Whether the text has none of its format's markers, but for those of reasoning and of the end."""
        return not any(map(self.text.__contains__, _telling_markers(self.result.format)))

    def reads(self, format: Format | None) -> bool:
        """Whether a parser of that format finds a call in the text, in its usual markers."""
        if format is None:
            return False
        if format.name not in self._read_by:
            result = self.result
            if format is not result.format or (self.generation.raw is None and self.server_found_calls):
                result = unrender.parse(self.text, format, tools=self.tools, prompt=self.generation.prompt)
            is_marked = all(found.code != "missing-markers" for found in result.diagnostics)
            self._read_by[format.name] = "tool_calls" in result.message and is_marked
        return self._read_by[format.name]

    @property
    def parser_format(self) -> Format | None:
        return format_of(self.generation.server.tool_parser)

    @property
    def hinted_format(self) -> Format | None:
        return format_of(self.generation.format_hint)

    @property
    def model_format(self) -> Format | None:
        return format_of(self.generation.server.model) or self.hinted_format


def _without_markers_in_code(result: Result, generation: Generation) -> Result:
    """Drop the diagnostics on markers in a string or a pattern of source code, where the model tried no call."""
    if not result.diagnostics:
        return result
    text = text_of(generation)
    kept = [found for found in result.diagnostics if found.code != "broken-call" or not _is_in_code(text, found.start)]
    return result if len(kept) == len(result.diagnostics) else replace(result, diagnostics=kept)


def _is_in_code(text: str, marker: int) -> bool:
    line = text[max(marker - _LONGEST_LINE_OF_CODE, 0) : marker].rpartition("\n")[2]
    return bool(re.search(_OPEN_LITERAL, line))


def _history(request: Object) -> list[Object]:
    """A request's messages as the chat API has them, which most are already."""
    messages = list_at(request, "messages")
    is_chat = messages and all(isinstance(each, dict) and not _has_blocks(each) for each in messages)
    return messages if is_chat else messages_of(request)


def _has_blocks(message: Object) -> bool:
    return isinstance(message.get("content"), list)


def _tool_choice(choice: Any) -> tuple[str, str | None]:
    """`auto`, `none` or `required`, and the tool that is asked for by name, in any API's spelling."""
    if name := text_at(choice, "function", "name") or text_at(choice, "name"):
        return "required", name
    mode = choice if isinstance(choice, str) else text_at(choice, "mode") or text_at(choice, "type")
    return {"none": "none", "required": "required", "any": "required"}.get(mode or "", "auto"), None


@lru_cache(maxsize=256)
def _telling_markers(format: Format) -> list[str]:
    return [marker for marker in format.markers if "think" not in marker and marker not in format.spec.end]


@lru_cache(maxsize=256)
def format_of(name: str | None) -> Format | None:
    """The format of a model or a parser that the input names, if it is a known one."""
    try:
        return unrender.get_format(name) if name else None
    except UnrenderError:
        return None

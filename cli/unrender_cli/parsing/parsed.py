"""A generation with our parse of it, and the facts that checks and comparisons ask about both."""

from functools import cached_property, lru_cache
from typing import Any

import unrender
from unrender import Detection, Format, Result, Tools, UnrenderError
from unrender.message import Call, Message
from unrender_cli.core.generation import Generation, ServerEvent, Topic
from unrender_cli.core.lookup import Object, dig, list_at, text_at
from unrender_cli.core.records import input_record
from unrender_cli.parsing.pipeline import Pipeline, text_of

_AUTO = ("auto", None)


class Parsed:
    """The generation is parsed when its result is first needed, unless a `result` is given."""

    def __init__(self, pipeline: Pipeline, generation: Generation, result: Result | None = None) -> None:
        self.pipeline = pipeline
        self.generation = generation
        if result:  # Every check needs these, and a cached property is slow to fill.
            self.result, self.message = result, Message.read(result.message)
            self.calls, self.codes = self.message.calls, {found.code for found in result.diagnostics}
        text, reply, body = generation.text, generation.reply, generation.request.body
        self.input_warnings = [found for found in generation.input_warnings if found.severity != "note"]
        self.events: dict[Topic, ServerEvent] = {}  # The first event on each topic.
        for event in generation.events:
            self.events.setdefault(event.topic, event)
        self.sent = generation.received
        self.server_found_calls = bool((self.sent and self.sent.calls) or (reply and reply.has_unlogged_calls))
        self.hidden_tokens = text.hidden_tokens if text else ""
        self.history = _history(body) if body else []
        self.tool_choice = _tool_choice(body["tool_choice"]) if body and "tool_choice" in body else _AUTO
        self._read_by: dict[str, bool] = {}

    @cached_property
    def result(self) -> Result:
        return self.pipeline.parse(self.generation)

    @cached_property
    def message(self) -> Message:
        return Message.read(self.result.message)

    @cached_property
    def calls(self) -> tuple[Call, ...]:
        return self.message.calls

    @cached_property
    def codes(self) -> set[str]:
        return {found.code for found in self.result.diagnostics}

    @cached_property
    def detection(self) -> Detection:
        return self.pipeline.detect(self.generation)

    @property
    def is_damaged(self) -> bool:
        """Whether more than the end of the text is in doubt."""
        return any(found.code not in ("unfinished", "elided") for found in self.input_warnings)

    @property
    def is_elided(self) -> bool:
        return "elided" in self.codes

    @property
    def text(self) -> str:
        return text_of(self.generation)

    @property
    def has_answer(self) -> bool:
        return bool(self.calls or (self.message.content or "").strip())

    @property
    def tools(self) -> Tools | None:
        return self.pipeline.tools_of(self.generation)

    @property
    def is_row(self) -> bool:
        """Whether this is a data set's text, with no sign that a model generated it or a server sent it."""
        generation = self.generation
        names_no_model = not (generation.server.model or generation.format_hint)
        return generation.origin.may_be_handwritten and names_no_model and not generation.finish

    @property
    def is_constrained(self) -> bool:
        """Whether the server may have held the model to plain JSON, whatever its format."""
        if "forced_json" in self.events:
            return True
        if not (request := self.generation.request.body):
            return False
        shape = text_at(request, "response_format", "type") or "text"
        return self.tool_choice[0] == "required" or shape != "text" or bool(dig(request, "format"))

    @cached_property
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
                result = unrender.parse(self.text, format, tools=self.tools, prompt=self.generation.request.prompt)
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

    @property
    def alias(self) -> str | None:
        """An engine's name for the format, if the user or the input gave one. It picks among that engine's parsers."""
        format = self.detection.format
        names = self.pipeline.options.format, self.generation.format, self.generation.format_hint
        return next((name for name in names if name in format.aliases and format_of(name) == format), None)

    @property
    def model(self) -> str | None:
        """What the user or the input calls the model."""
        given = (name for name in (self.pipeline.options.format, self.generation.format) if name)
        named = (name for name in given if _is_model_name(name, self.detection.format))
        return next(named, self.generation.server.model or self.generation.format_hint)

    def record(self, chunks: list[str] | None) -> Object:
        return input_record(self.generation, self.detection.format, chunks)


def _is_model_name(name: str, format: Format) -> bool:
    return format.builtin and name != format.name and name not in format.aliases


def _history(request: Object) -> list[Object]:
    """A request's messages as the chat API has them, which most are already."""
    messages = list_at(request, "messages")
    is_chat = messages and all(isinstance(each, dict) and not _has_blocks(each) for each in messages)
    if is_chat:
        return messages
    from unrender_cli.inputs.transcripts.requests import messages_of

    return messages_of(request)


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


def writes_no_json(format: Format | None) -> bool:
    """Whether a model writes its arguments in another syntax, so that their JSON is made by the server."""
    return bool(format and format.spec.calls and format.spec.calls[0].body not in ("json", "object", "none"))


@lru_cache(maxsize=256)
def format_of(name: str | None) -> Format | None:
    """The format of a model or a parser that the input names, if it is a known one."""
    try:
        return unrender.get_format(name) if name else None
    except UnrenderError:
        return None

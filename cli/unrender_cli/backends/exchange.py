"""Describes a generation as a server would see it: the request, the launch flags and the text that is parsed."""

import re
from functools import cache, cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import unrender
from unrender import Format, Tools, UnrenderError
from unrender.message import Call
from unrender.templates.turns import THINKING
from unrender.text.end_tokens import EndTokens
from unrender.writing.schemas import tools_for
from unrender_cli.backends.requests import Api, ClientRequest, thinking_switch
from unrender_cli.core import stdio
from unrender_cli.core.lookup import Object, json_object
from unrender_cli.core.options import Settings
from unrender_cli.parsing.parsed import Parsed

if TYPE_CHECKING:
    from unrender_cli.models import Model

_SUFFIX = re.compile(r"</?\w+(:\w+)>")
# Markers that are special tokens in the tokenizer_config.json of every model that writes them. Any other marker
# is special only if the model's files say so, since a wrong guess would hide the marker from a correct parser.
_ALWAYS_SPECIAL = {"<|python_tag|>": "Llama 3", "<|python_start|>": "Llama 4", "<|python_end|>": "Llama 4"}

_PROSE_KEYS = ("description", "title", "examples")
_MAX_SCHEMA_DEPTH = 16


class Exchange:
    """One generation, with the facts that are needed to set up another parser for it."""

    def __init__(self, case: Parsed) -> None:
        generation, format = case.generation, case.detection.format
        self.case, self.format, self.in_reasoning = case, format, case.detection.in_reasoning
        # A server stops at an end token and does not pass its text on. Where a turn is a series of messages,
        # another format's end token could close one of them.
        endings = EndTokens(format.spec.end) if format.spec.messages.open else format.endings
        self.text = endings.split(generation.raw or "")[0]
        self.prompt = format.prompt_tail(generation.request.prompt or "")
        self.suffix = _suffix(format, self.prompt + self.text)
        self.opener, self.closer = _think_tags(format, self.prompt + self.text, self.suffix)
        self.text_opens_reasoning = bool(self.opener) and self.text.lstrip().startswith(self.opener.strip())
        self.thinking = self.in_reasoning or self.text_opens_reasoning or "reasoning_content" in case.result.message
        self.request = ClientRequest.read(generation.request.body)

    @cached_property
    def tools(self) -> list[Object]:
        """The tools that another parser is offered, in the shape of a chat request."""
        given = self.case.generation.request.tools
        tools = Tools(_invented_tools(self.case) if given is None else given)
        empty = {"type": "object", "properties": {}}
        functions = ({"name": name, "parameters": tools.parameters(name) or empty} for name in tools)
        return [{"type": "function", "function": function} for function in functions]

    @property
    def bare_tools(self) -> list[Object]:
        """The tools without descriptions. A server renders them into a prompt, where each character costs time."""
        return [tool | {"function": without_prose(tool["function"]) | {"description": ""}} for tool in self.tools]

    @cached_property
    def variant(self) -> Format:
        """The format with only the call syntax that the text uses."""
        variants = (each for each in _variants(self.format) if "tool_calls" in unrender.parse(self.text, each).message)
        return next(variants, self.format)

    @cached_property
    def markers(self) -> list[str]:
        """The markers except those of an unused variant, since engines tell variants apart by the tokenizer."""
        markers = (marker for marker in self.format.markers if marker in self.text or marker in self.variant.markers)
        return [marker.replace(">", f"{self.suffix}>") for marker in markers]

    @cached_property
    def added_tokens(self) -> dict[str, bool]:
        """Maps each one-token marker to whether it is special. A server may hide special tokens from its parser."""
        model, spec = _model_of(self.case, may_fetch=False), self.format.spec
        known = model.added_tokens if model else {}
        markers = (marker for marker in self.markers if marker not in spec.end or spec.messages.open)
        if known:
            return {marker: known[marker] for marker in markers if marker in known}
        return {marker: marker in _ALWAYS_SPECIAL for marker in markers}

    @property
    def engine_prompt(self) -> str:
        """The end of the prompt. Templates switch thinking off with an empty block, which parsers look for."""
        if self.request.thinking is False and not self.thinking:
            return self.opener + self.closer
        return self.prompt or self.opener * self.in_reasoning

    def default_switches(self, settings: Settings) -> Object:
        """Return the `chat_template_kwargs` that fit the text, for a request that has no thinking switch."""
        if settings.is_exact:
            return self.request.options.get("chat_template_kwargs") or {}
        return THINKING["on" if self.thinking else "off"]

    def openai_request(self, settings: Settings) -> ClientRequest:
        """Return the request for a server that has the APIs of OpenAI and Anthropic, with a thinking switch."""
        request = self.request
        if request.api is Api.OLLAMA:
            omitted = (*request.omitted, *(f"`{key}`" for key in request.without("think").options))
            switches = THINKING["on" if request.thinking else "off"]
            options = {} if request.thinking is None else {"chat_template_kwargs": switches}
            request = ClientRequest(None, options, request.history, omitted)
        api, options = request.api or Api.CHAT, request.options
        if not request.has_thinking_switch:
            options = options | {"chat_template_kwargs": self.default_switches(settings)}
            options |= thinking_switch(api, self.thinking) if api is Api.ANTHROPIC else {}
        return request._replace(api=api, options=options)

    def parser_names(self, engine: str) -> tuple[list[str], list[str]]:
        """List an engine's tool parsers and reasoning parsers for the format. Those that the input names are first."""
        server = self.case.generation.server
        named = {self.case.alias, server.tool_parser, server.reasoning_parser}
        tool_parsers, reasoning_parsers = self.format.engine_names(engine)
        return (
            sorted(tool_parsers, key=lambda name: (name not in named, -self.name_similarity(name))),
            sorted(reasoning_parsers, key=lambda name: name not in named),
        )

    def own_tool_parser(self, engine: str) -> list[str]:
        """Return the engine's tool parser that the input names, even if it is for another format than the text."""
        name, format = self.case.generation.server.tool_parser, self.case.parser_format
        is_known = format and not self.case.pipeline.options.format and name in format.engine_names(engine)[0]
        return [name] if name and is_known else []

    def name_similarity(self, parser: str) -> int:
        """Count the letters that a parser's name shares with the model's: `llama4_pythonic` fits Llama 4."""
        writers = (model for marker, model in _ALWAYS_SPECIAL.items() if marker in self.text)
        model = _letters(" ".join(filter(None, [self.case.model, self.case.pipeline.options.template, *writers])))
        words = [_letters(re.sub(r"(?<=\d)p(?=\d)", "", word)) for word in re.split("[_-]", parser)]
        return sum(len(word) for word in words if word in model) if words[0] in model else 0

    def without_end(self, chunks: list[str]) -> list[str]:
        """Remove the end token, and anything after it, from the generation's chunks."""
        size, starts = len(self.text), accumulate(map(len, chunks), initial=0)
        return [chunk[: size - start] for chunk, start in zip(chunks, starts, strict=False) if start < size]

    def adapted_to(self, opens_reasoning: bool | None) -> tuple[str, int]:
        """Fit the text to a server's own prompt. Return a prefix to add, and the number of characters to skip."""
        if opens_reasoning is None or opens_reasoning == self.in_reasoning or not self.opener:
            return "", 0
        if not opens_reasoning:
            return "" if self.text_opens_reasoning else self.opener, 0
        if not self.text_opens_reasoning:
            return self.closer, 0
        rest = self.text.lstrip().removeprefix(self.opener.strip())
        return "", len(self.text) - len(rest.removeprefix(self.opener[len(self.opener.rstrip()) :]))


def chat_template_of(case: Parsed, *, may_fetch: bool = True) -> str | None:
    """Find the chat template: in `--template`, else in the log, else in the named Hugging Face model."""
    if not case.pipeline.model and case.generation.server.chat_template:
        return case.generation.server.chat_template
    model = _model_of(case, may_fetch=may_fetch)
    return model.files.chat_template if model else None


_fetched: dict[str, "Model | None"] = {}


def _model_of(case: Parsed, *, may_fetch: bool) -> "Model | None":
    name = case.model or ""
    if may_fetch and not case.pipeline.model and name not in _fetched:
        from unrender_cli.models import Model
        from unrender_cli.models.sources import is_model_id

        _fetched[name] = None
        if is_model_id(name):
            stdio.say(f"unrender: note: using the chat template of the Hugging Face model {name}")
            try:
                _fetched[name] = Model(name)
            except UnrenderError as error:
                stdio.say(f"unrender: note: {error}")
    return case.pipeline.model or _fetched.get(name)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _suffix(format: Format, text: str) -> str:
    """Find the suffix that some checkpoints add to every marker, as in `<think:x>`."""
    has_suffix = any("{suffix}" in layout.text for layout in format.spec.layouts())
    return found[1] if has_suffix and (found := _SUFFIX.search(text)) else ""


@cache
def _variants(format: Format) -> list[Format]:
    """Split a format with several call syntaxes into a format for each."""
    spec = format.spec
    alone = [Format(spec._replace(calls=(calls,)), format.source, format.end_tokens) for calls in spec.calls]
    return alone if len(alone) > 1 else []


def _think_tags(format: Format, text: str, suffix: str) -> tuple[str, ...]:
    """Return the format's reasoning opener and closer, in the spelling that the text uses."""
    pairs = (block.pair for block in format.grammar.blocks if block.pair.close)
    spellings = (tuple(tags[0].text.replace("{suffix}", suffix) for tags in (p.open, p.close)) for p in pairs)
    return max(spellings, key=lambda tags: any(tag.strip() in text for tag in tags), default=("", ""))


def _invented_tools(case: Parsed) -> list[Object]:
    """Invent tools that fit the calls. Servers need tools to parse a call, and schemas to type its values."""
    calls = (case.generation.saved.expected or case.message).calls
    return tools_for(
        [Call.of(call.name, json_object(call.arguments)) for call in calls] or [Call("tool")], _MAX_SCHEMA_DEPTH
    )


def without_prose(value: Any) -> Any:
    """Remove descriptions and examples from tools. They affect the prompt, but not the parse."""
    if isinstance(value, list):
        return [without_prose(item) for item in value]
    if isinstance(value, dict):
        # An object under such a key is the schema of an argument with that name.
        kept = (key for key, item in value.items() if key not in _PROSE_KEYS or isinstance(item, dict))
        return {key: without_prose(value[key]) for key in kept}
    return value

"""A generation as a server would meet it: the request that led to it, and the text that reaches the parser."""

import re
from functools import cache, cached_property
from itertools import accumulate
from typing import TYPE_CHECKING

import unrender
from unrender import Format, UnrenderError
from unrender.text.end_tokens import EndTokens
from unrender_cli.backends.contract import Case
from unrender_cli.backends.offered_tools import offered_tools, without_prose
from unrender_cli.core import stdio
from unrender_cli.core.lookup import Object

if TYPE_CHECKING:
    from unrender_cli.models import Model

_SUFFIX = re.compile(r"</?\w+(:\w+)>")
# Markers that are special tokens for every model that writes them, by each model's tokenizer_config.json. Any other
# counts as special only where the model's files say so, since a wrong guess would hide it from a correct parser.
_ALWAYS_SPECIAL = {"<|python_tag|>": "Llama 3", "<|python_start|>": "Llama 4", "<|python_end|>": "Llama 4"}


class Exchange:
    def __init__(self, case: Case) -> None:
        generation, format = case.generation, case.found.format
        self.case, self.format, self.in_reasoning = case, format, case.found.in_reasoning
        # A server stops at an end token and does not pass its text on. Where a turn is a series of messages,
        # another format's end token could close one of them.
        endings = EndTokens(format.spec.end) if format.spec.messages.open else format.endings
        self.text = endings.split(generation.raw or "")[0]
        self.prompt = format.prompt_tail(generation.prompt or "")
        self.suffix = _suffix(format, self.prompt + self.text)
        self.opener, self.closer = _think_tags(format, self.prompt + self.text, self.suffix)
        self.opens_itself = bool(self.opener) and self.text.lstrip().startswith(self.opener.strip())
        self.thinking = self.in_reasoning or self.opens_itself or "reasoning_content" in case.result.message

    @cached_property
    def tools(self) -> list[Object]:
        return offered_tools(self.case)

    @property
    def bare_tools(self) -> list[Object]:
        """The tools for a server that renders them into a prompt, where every letter costs time."""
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
        """The markers that are one token, and whether each is special: one that a server may hide from its parser."""
        model, spec = _model_of(self.case, may_fetch=False), self.format.spec
        known = model.added_tokens if model else {}
        markers = (marker for marker in self.markers if marker not in spec.end or spec.messages.open)
        if known:
            return {marker: known[marker] for marker in markers if marker in known}
        return {marker: marker in _ALWAYS_SPECIAL for marker in markers}

    def parser_names(self, engine: str) -> tuple[list[str], list[str]]:
        """An engine's tool parsers and reasoning parsers for the format. Those that the input names come first."""
        server = self.case.generation.server
        named = {self.case.alias, server.tool_parser, server.reasoning_parser}
        tool_parsers, reasoning_parsers = self.format.engine_names(engine)
        return (
            sorted(tool_parsers, key=lambda name: (name not in named, -self.likeness(name))),
            sorted(reasoning_parsers, key=lambda name: name not in named),
        )

    def likeness(self, parser: str) -> int:
        """The letters of a parser's name that the model's has too: `llama4_pythonic` is meant for Llama 4."""
        writers = (model for marker, model in _ALWAYS_SPECIAL.items() if marker in self.text)
        model = _letters(" ".join(filter(None, [self.case.model, self.case.pipeline.options.template, *writers])))
        words = [_letters(re.sub(r"(?<=\d)p(?=\d)", "", word)) for word in re.split("[_-]", parser)]
        return sum(len(word) for word in words if word in model) if words[0] in model else 0

    def without_end(self, chunks: list[str]) -> list[str]:
        """The chunks of `text`, from those of the whole generation."""
        size, starts = len(self.text), accumulate(map(len, chunks), initial=0)
        return [chunk[: size - start] for chunk, start in zip(chunks, starts, strict=False) if start < size]

    def adapted_to(self, opens_reasoning: bool | None) -> tuple[str, int]:
        """What to put before the text, and how much of its start to skip, for it to follow a server's own prompt."""
        if opens_reasoning is None or opens_reasoning == self.in_reasoning or not self.opener:
            return "", 0
        if not opens_reasoning:
            return "" if self.opens_itself else self.opener, 0
        if not self.opens_itself:
            return self.closer, 0
        rest = self.text.lstrip().removeprefix(self.opener.strip())
        return "", len(self.text) - len(rest.removeprefix(self.opener[len(self.opener.rstrip()) :]))


def chat_template_of(case: Case, *, may_fetch: bool = True) -> str | None:
    """From `--template`, else from the log, else from the Hugging Face model that `--format` or the input names."""
    if not case.pipeline.model and case.generation.server.chat_template:
        return case.generation.server.chat_template
    model = _model_of(case, may_fetch=may_fetch)
    return model.files.chat_template if model else None


_fetched: dict[str, "Model | None"] = {}


def _model_of(case: Case, *, may_fetch: bool) -> "Model | None":
    name = case.model or ""
    if may_fetch and not case.pipeline.model and name not in _fetched:
        from unrender_cli.models import Model
        from unrender_cli.models.sources import is_model_id

        _fetched[name] = None
        if is_model_id(name):
            stdio.say(f"unrender: note: taking the chat template from the Hugging Face model {name}")
            try:
                _fetched[name] = Model(name)
            except UnrenderError as error:
                stdio.say(f"unrender: note: {error}")
    return case.pipeline.model or _fetched.get(name)


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _suffix(format: Format, text: str) -> str:
    """What some checkpoints add to every marker, as in `<think:x>`. Their tokenizer tells the engine."""
    has_one = any("{suffix}" in layout.text for layout in format.spec.layouts())
    return found[1] if has_one and (found := _SUFFIX.search(text)) else ""


@cache
def _variants(format: Format) -> list[Format]:
    """A format for each of this one's call syntaxes, if it has several."""
    spec = format.spec
    alone = [Format(spec._replace(calls=(calls,)), format.source, format.end_tokens) for calls in spec.calls]
    return alone if len(alone) > 1 else []


def _think_tags(format: Format, text: str, suffix: str) -> tuple[str, ...]:
    """The format's reasoning opener and closer, in the spelling that the text uses."""
    pairs = (block.pair for block in format.grammar.blocks if block.pair.close)
    spellings = (tuple(tags[0].text.replace("{suffix}", suffix) for tags in (p.open, p.close)) for p in pairs)
    return max(spellings, key=lambda tags: any(tag.strip() in text for tag in tags), default=("", ""))

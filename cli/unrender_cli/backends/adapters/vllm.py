"""vLLM: its chat endpoint's own response generators, fed with a generation in place of a model's output."""

from collections.abc import Iterable, Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from . import base
from .base import Deltas, Setup
from .serving import ModelOutputs, call_with, deltas_of, message_of, wait
from .stubs import Inert
from .tokenizer import Tokenizer, keep_whole, without_tokens


def _first_module(*names: str) -> Any:
    """Import a module that has moved between releases."""
    *newer, oldest = names
    for name in newer:
        if find_spec(name.rpartition(".")[0]) and find_spec(name):
            return import_module(name)
    return import_module(oldest)


serving = _first_module("vllm.entrypoints.openai.chat_completion.serving", "vllm.entrypoints.openai.serving_chat")
outputs = import_module("vllm.outputs")


def _tool_parsers() -> Any:
    return _first_module("vllm.tool_parsers", "vllm.entrypoints.openai.tool_parsers").ToolParserManager


def _reasoning_parsers() -> Any:
    return import_module("vllm.reasoning").ReasoningParserManager


class Adapter(base.Adapter):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.tokenizer: Any = Tokenizer(setup)
        is_harmony = setup.tool_parser == "openai"
        if is_harmony:
            self.tokenizer = _harmony_tokenizer()
            self.plain_answer = "<|channel|>final<|message|>Hello."
        config = Inert(
            model="model",
            hf_config=Inert(model_type="gpt_oss" if is_harmony else "model"),
            get_diff_sampling_param=dict,
        )
        renderer = Inert(tokenizer=self.tokenizer, resolve_chat_params=lambda params: params)
        self.server = call_with(
            serving.OpenAIServingChat,
            engine_client=Inert(model_config=config, renderer=renderer),
            models=Inert(model_config=config, renderer=renderer),
            model_config=config,
            response_role="assistant",
            request_logger=None,
            enable_auto_tools=bool(setup.tool_parser),
            tool_parser=setup.tool_parser,
            reasoning_parser=setup.reasoning_parser or "",
        )
        self.hidden = () if is_harmony else self._hidden_tokens()

    @staticmethod
    def parser_names() -> tuple[Iterable[str], Iterable[str]]:
        tools, reasoning = _tool_parsers(), _reasoning_parsers()
        return (
            [*tools.tool_parsers, *getattr(tools, "lazy_parsers", ())],
            [*reasoning.reasoning_parsers, *getattr(reasoning, "lazy_parsers", ())],
        )

    def whole(self, text: str) -> Deltas:
        model_outputs = ModelOutputs(self._steps([text], stream=False))
        return message_of(wait(self._respond(self.server.chat_completion_full_generator, model_outputs, stream=False)))

    def stream(self, chunks: Sequence[str]) -> Deltas:
        model_outputs = ModelOutputs(
            self._steps(keep_whole(chunks, {*self.tokenizer.special, *self.hidden}), stream=True)
        )
        return deltas_of(
            self._respond(self.server.chat_completion_stream_generator, model_outputs, stream=True), model_outputs
        )

    def _hidden_tokens(self) -> Sequence[str]:
        """Return the special tokens that are hidden: none if a parser's `adjust_request` keeps them."""
        if not self.setup.special_tokens:
            return ()
        request = serving.ChatCompletionRequest(**self.setup.request())
        parsers = []
        if self.setup.reasoning_parser:
            parsers.append(_reasoning_parsers().get_reasoning_parser(self.setup.reasoning_parser))
        if self.setup.tool_parser and self.setup.tools:
            parsers.append(_tool_parsers().get_tool_parser(self.setup.tool_parser))
        for parser in parsers:
            if hasattr(parser, "adjust_request"):
                request = parser(self.tokenizer).adjust_request(request)
        return () if request.skip_special_tokens is False else self.setup.special_tokens

    def _respond(self, generator: Any, model_outputs: ModelOutputs, *, stream: bool) -> Any:
        request = serving.ChatCompletionRequest(**self.setup.request(), stream=stream)
        switches = self.setup.template_switches
        made_by_endpoint: dict[str, Any] = {"chat_template_kwargs": switches}
        if getattr(self.server, "parser_cls", None) and not stream:
            made_by_endpoint["parser"] = self.server.parser_cls(self.tokenizer, request.tools, **made_by_endpoint)
        if getattr(self.server, "reasoning_parser_cls", None):
            parser = self.server.reasoning_parser_cls(self.tokenizer, chat_template_kwargs=switches)
            made_by_endpoint["reasoning_parser"] = parser
        return call_with(
            generator,
            request=request,
            result_generator=model_outputs.generate(),
            request_id="request",
            model_name="model",
            conversation=[],
            tokenizer=self.tokenizer,
            **made_by_endpoint,
        )

    def _steps(self, chunks: Sequence[str], *, stream: bool) -> Iterable[tuple[int, Any]]:
        """Yield the model's output. An end token has an id and no text, and is a separate step in a stream."""
        prompt = self.tokenizer.encode(self.setup.prompt)
        steps = [(chunk, self.tokenizer.encode(chunk)) for chunk in chunks]
        if stream and (self.setup.finish == "stop" or not steps):
            steps.append(("", list(self.tokenizer.end_ids)))
        fed = 0
        for number, (text, ids) in enumerate(steps, 1):
            finish = self.setup.finish if number == len(steps) else None
            fed += len(text) or 1
            output = outputs.CompletionOutput(0, without_tokens(text, self.hidden), ids, None, None)
            output.finish_reason = finish
            yield fed, outputs.RequestOutput("request", None, prompt, None, [output], finished=bool(finish))


class HarmonyTokenizer:
    """The real tokenizer of gpt-oss, whose parser reads ids only."""

    end_ids: Sequence[int] = ()

    def __init__(self) -> None:
        if not find_spec("openai_harmony"):
            raise ImportError("this release parses Harmony with a vocabulary that it downloads")
        harmony = import_module("openai_harmony")
        self._encoding = harmony.load_harmony_encoding(harmony.HarmonyEncodingName.HARMONY_GPT_OSS)
        self.special = {token for token in self._encoding.special_tokens_set if "reserved" not in token}
        self.decode = self._encoding.decode

    def get_vocab(self) -> dict[str, int]:
        return {token: self.encode(token)[0] for token in self.special}

    def encode(self, text: str, **options: Any) -> Any:
        return self._encoding.encode(text, allowed_special=self.special, disallowed_special=())

    vocab = property(get_vocab)


_harmony_tokenizer = cache(HarmonyTokenizer)  # Its vocabulary takes most of a second to load.

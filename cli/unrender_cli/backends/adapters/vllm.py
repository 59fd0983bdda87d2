"""vLLM: its chat endpoint's own response generators, fed with a generation in place of a model's output."""

from collections.abc import AsyncIterator, Iterable, Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from . import base
from .base import ANTHROPIC, CHAT, RESPONSES, Setup, Timed
from .serving import ModelOutputs, call_with, read_response, read_stream, wait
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


def _responses_module() -> Any:
    return _first_module("vllm.entrypoints.openai.responses.serving", "vllm.entrypoints.openai.serving_responses")


def _anthropic_server() -> Any:
    """Make the server of Anthropic's API without its setup. Only its converters are used."""
    module = _first_module("vllm.entrypoints.anthropic.serving", "vllm.entrypoints.anthropic.serving_messages")
    server = object.__new__(module.AnthropicServingMessages)
    server.stop_reason_map = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use"}
    return server


def _switches(request: Any) -> dict[str, Any]:
    """Return the template's variables, to which newer releases add the request's `reasoning_effort`."""
    if hasattr(request, "build_chat_params"):
        params = call_with(request.build_chat_params, default_template=None, default_template_content_format="auto")
        return dict(params.chat_template_kwargs)
    return getattr(request, "chat_template_kwargs", None) or {}


class Adapter(base.Adapter):
    apis = (CHAT, RESPONSES, ANTHROPIC)

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.tokenizer: Any = Tokenizer(setup)
        self.is_harmony = is_harmony = setup.tool_parser == "openai"
        if is_harmony:
            self.tokenizer = _harmony_tokenizer()
            self.plain_answer = "<|channel|>final<|message|>Hello."
        config = Inert(
            model="model",
            hf_config=Inert(model_type="gpt_oss" if is_harmony else "model"),
            get_diff_sampling_param=dict,
        )
        renderer = Inert(tokenizer=self.tokenizer, resolve_chat_params=lambda params: params)
        self.flags: dict[str, Any] = {
            "engine_client": Inert(model_config=config, renderer=renderer),
            "models": Inert(model_config=config, renderer=renderer),
            "model_config": config,
            "response_role": "assistant",
            "request_logger": None,
            "enable_auto_tools": bool(setup.tool_parser),
            "tool_parser": setup.tool_parser,
            "reasoning_parser": setup.reasoning_parser or "",
        }
        self.server = call_with(serving.OpenAIServingChat, **self.flags)

    @staticmethod
    def parser_names() -> tuple[Iterable[str], Iterable[str]]:
        tools, reasoning = _tool_parsers(), _reasoning_parsers()
        return (
            [*tools.tool_parsers, *getattr(tools, "lazy_parsers", ())],
            [*reasoning.reasoning_parsers, *getattr(reasoning, "lazy_parsers", ())],
        )

    def check_request(self) -> None:
        self._request(stream=False)

    def reply(self, chunks: Sequence[str], *, stream: bool) -> Timed:
        model_outputs = ModelOutputs(self._steps(chunks, stream=stream))
        endpoint = self._responses if self.setup.api == RESPONSES else self._chat
        reply = endpoint(model_outputs, stream=stream)
        reply = reply if stream else wait(reply)
        if self.setup.api == ANTHROPIC and stream:
            reply = _anthropic_server().message_stream_converter(reply)
        elif self.setup.api == ANTHROPIC and hasattr(reply, "choices"):
            reply = _anthropic_server().messages_full_converter(reply)
        return read_stream(reply, model_outputs) if stream else read_response(reply)

    def _request(self, *, stream: bool) -> Any:
        """Make the request that the parsers get. vLLM converts a request for Anthropic's API to a chat request."""
        body = self.setup.request() | {"stream": stream}
        if self.setup.api == CHAT:
            return serving.ChatCompletionRequest(**body)
        if self.setup.api == RESPONSES:
            return _responses_module().ResponsesRequest(**body)
        server = _anthropic_server()
        convert = getattr(server, "to_chat_completion_request", None) or server._convert_anthropic_to_openai_request
        return convert(import_module("vllm.entrypoints.anthropic.protocol").AnthropicMessagesRequest(**body))

    def _hidden_tokens(self) -> Sequence[str]:
        """Return the special tokens that are hidden: none if a parser's `adjust_request` keeps them."""
        if self.is_harmony or not self.setup.special_tokens:
            return ()
        request = self._request(stream=False)
        parsers = []
        if self.setup.reasoning_parser:
            parsers.append(_reasoning_parsers().get_reasoning_parser(self.setup.reasoning_parser))
        if self.setup.tool_parser and request.tools:
            parsers.append(_tool_parsers().get_tool_parser(self.setup.tool_parser))
        for parser in parsers:
            if hasattr(parser, "adjust_request"):
                request = parser(self.tokenizer).adjust_request(request)
        return () if request.skip_special_tokens is False else self.setup.special_tokens

    def _chat(self, model_outputs: ModelOutputs, *, stream: bool) -> Any:
        """Call the chat endpoint's generator of the stream, or of the response."""
        request = self._request(stream=stream)
        switches = _switches(request)
        made_by_endpoint: dict[str, Any] = {"chat_template_kwargs": switches}
        if getattr(self.server, "parser_cls", None) and not stream:
            made_by_endpoint["parser"] = self.server.parser_cls(self.tokenizer, request.tools, **made_by_endpoint)
        if getattr(self.server, "reasoning_parser_cls", None):
            parser = self.server.reasoning_parser_cls(self.tokenizer, chat_template_kwargs=switches)
            made_by_endpoint["reasoning_parser"] = parser
        generator = self.server.chat_completion_stream_generator
        if self.setup.api == ANTHROPIC:  # Newer releases convert the chunks before they become text.
            generator = getattr(self.server, "chat_completion_stream_generator_raw", generator)
        return call_with(
            generator if stream else self.server.chat_completion_full_generator,
            request=request,
            result_generator=model_outputs.generate(),
            request_id="request",
            model_name="model",
            conversation=self.setup.request()["messages"],
            tokenizer=self.tokenizer,
            **made_by_endpoint,
        )

    def _responses(self, model_outputs: ModelOutputs, *, stream: bool) -> Any:
        if self.is_harmony:
            raise NotImplementedError("the engine's parser for gpt-oss (Harmony) works only inside a running server")
        module, request = _responses_module(), self._request(stream=stream)
        server = call_with(module.OpenAIServingResponses, **self.flags)
        has_parser = hasattr(server, "_make_response_parser")
        parser = server._make_response_parser(request, self.tokenizer, _switches(request)) if has_parser else None
        context = call_with(module.SimpleContext, response_parser=parser)

        async def contexts() -> AsyncIterator[Any]:
            async for output in model_outputs.generate():
                context.append_output(output)
                yield context

        return call_with(
            server.responses_stream_generator if stream else server.responses_full_generator,
            request=request,
            sampling_params=request.to_sampling_params(64_000, {}),
            result_generator=contexts(),
            context=context,
            model_name="model",
            tokenizer=self.tokenizer,
        )

    def _steps(self, chunks: Sequence[str], *, stream: bool) -> Iterable[tuple[int, Any]]:
        """Yield the model's output. An end token has an id and no text, and is usually a separate step."""
        prompt, hidden = self.tokenizer.encode(self.setup.prompt), self._hidden_tokens()
        chunks = keep_whole(chunks, {*self.tokenizer.special, *hidden}) if stream else chunks
        steps = [(chunk, self.tokenizer.encode(chunk)) for chunk in chunks]
        if steps and self.setup.finishes_with_text:
            steps[-1][1].extend(self.tokenizer.end_ids if self.setup.finish == "stop" else ())
        elif stream and (self.setup.finish == "stop" or not steps):
            steps.append(("", list(self.tokenizer.end_ids)))
        fed = 0
        for number, (text, ids) in enumerate(steps, 1):
            finish = self.setup.finish if number == len(steps) else None
            fed += len(text) or 1
            output = outputs.CompletionOutput(0, without_tokens(text, hidden), ids, None, None)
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

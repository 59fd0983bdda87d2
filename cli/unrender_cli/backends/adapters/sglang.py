"""SGLang: its chat endpoint's own response builders, fed with a generation in place of a model's output."""

from collections.abc import Iterable, Sequence
from importlib import import_module
from itertools import accumulate, chain
from typing import Any

from . import base
from .base import ANTHROPIC, CHAT, RESPONSES, Setup, Timed
from .serving import ModelOutputs, call_with, read_response, read_stream, wait
from .stubs import Inert
from .tokenizer import Tokenizer, without_tokens

serving: Any = import_module("sglang.srt.entrypoints.openai.serving_chat")

_KEEP_SPECIAL_TOKENS = ("gpt-oss", "gemma4")  # For other models, serving_chat.py does so only when tools are in use.


def _stub_globals(*modules: Any) -> None:
    """Newer releases keep their settings in globals that only a running server fills."""
    for module in modules:
        for name, value in list(vars(module).items()):
            if name.startswith("get_") and value.__module__ == "sglang.srt.runtime_context":
                setattr(module, name, Inert)


class Adapter(base.Adapter):
    apis = (CHAT, RESPONSES, ANTHROPIC)

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.tokenizer = Tokenizer(setup)
        names = {"tool_call_parser": setup.tool_parser, "reasoning_parser": setup.reasoning_parser}
        self.manager = Inert(
            tokenizer=self.tokenizer, server_args=Inert("", **names), config_value=names.get, served_model_name="model"
        )
        _stub_globals(serving, import_module("sglang.srt.entrypoints.openai.serving_base"))
        is_forced, config = setup.in_reasoning, None
        if setup.chat_template:
            detection = import_module("sglang.srt.parser.template_detection")
            is_forced, config = detection.detect_reasoning_pattern(setup.chat_template)
        templates = Inert(force_reasoning=is_forced, reasoning_config=config)
        self.server = serving.OpenAIServingChat(self.manager, templates)

    @staticmethod
    def parser_names() -> tuple[Iterable[str], Iterable[str]]:
        return serving.FunctionCallParser.ToolCallParserEnum, serving.ReasoningParser.DetectorMap

    def check_request(self) -> None:
        self._request(stream=False)

    def reply(self, chunks: Sequence[str], *, stream: bool) -> Timed:
        if self.setup.api == RESPONSES:
            return self._responses(chunks, stream=stream)
        request = self._request(stream=stream)
        if not stream:
            output = self._output(chunks[0] + self._kept_end_token(chunks[0]), finished=True)
            response = call_with(self.server._build_chat_response, request=request, ret=[output], created=0)
            if self.setup.api == ANTHROPIC:
                response = self._anthropic(stream=False)[0]._convert_response(response)
            return read_response(response)
        model_outputs = self._generate(chunks)
        if self.setup.api == ANTHROPIC:
            server, own_request = self._anthropic(stream=True)
            return read_stream(server._generate_anthropic_stream(Inert(), request, own_request, None), model_outputs)
        return read_stream(
            call_with(self.server._generate_chat_stream, request=request, raw_request=None), model_outputs
        )

    def _anthropic(self, *, stream: bool) -> tuple[Any, Any]:
        module = import_module("sglang.srt.entrypoints.anthropic.serving")
        body = self.setup.request() | {"stream": stream}
        if not self.setup.reasoning_parser:  # SGLang refuses the switch then.
            body.pop("thinking", None)
        return module.AnthropicServing(self.server), module.AnthropicMessagesRequest(**body)

    def _responses(self, chunks: Sequence[str], *, stream: bool) -> Timed:
        if self.setup.tool_parser == "gpt-oss":
            raise NotImplementedError("the engine's parser for gpt-oss (Harmony) works only inside a running server")
        module = import_module("sglang.srt.entrypoints.openai.serving_responses")
        _stub_globals(module)
        server, context = module.OpenAIServingResponses(self.manager, self.server.template_manager), None
        if not stream:
            context = module.SimpleContext()
            context.append_output(self._output(chunks[0], finished=True))
        model_outputs = self._generate(chunks)
        reply = call_with(
            server.responses_stream_generator_non_harmony if stream else server.responses_full_generator,
            request=self._request(stream=stream),
            sampling_params={},
            result_generator=model_outputs.generate(),
            context=context,
            model_name="model",
            tokenizer=self.tokenizer,
            require_reasoning=self.setup.thinking,
        )
        return read_stream(reply, model_outputs) if stream else read_response(wait(reply))

    def _generate(self, chunks: Sequence[str]) -> ModelOutputs:
        """Make the server's next request yield the chunks. Each output holds all the text so far."""
        text, unfinished = "".join(chunks), accumulate(chunks[:-1] if self.setup.finishes_with_text else chunks)
        outputs = ((len(each), self._output(each, finished=False)) for each in unfinished)
        last = len(text) + 1, self._output(text + self._kept_end_token(text), finished=True)
        model_outputs = ModelOutputs(chain(outputs, [last]))
        vars(self.manager)["generate_request"] = lambda *_: model_outputs.generate()
        return model_outputs

    def _request(self, *, stream: bool) -> Any:
        """Make the request that the parsers get. SGLang converts a request for Anthropic's API to a chat request."""
        if self.setup.api == ANTHROPIC:
            server, request = self._anthropic(stream=stream)
            return server._convert_to_chat_completion_request(request)
        protocol = import_module("sglang.srt.entrypoints.openai.protocol")
        kind = protocol.ChatCompletionRequest if self.setup.api == CHAT else protocol.ResponsesRequest
        request = kind(**self.setup.request(), stream=stream)
        if self.setup.chat_template:  # As the endpoint does before it renders the prompt.
            self.server._prepare_reasoning_effort(request)
            config = self.server.template_manager.reasoning_config
            serving.normalize_hunyuan_reasoning_effort(request, self.setup.reasoning_parser, config)
        return request

    def _output(self, text: str, *, finished: bool) -> dict[str, Any]:
        finish = {"type": self.setup.finish, "matched": None} if finished else None
        facts = {"id": "request", "prompt_tokens": 1, "completion_tokens": 1, "weight_version": "1"}
        body = self.setup.request()
        uses_tools = "tools" in body and body.get("tool_choice") != "none"
        is_asked_for = body.get("skip_special_tokens") is False
        if not (uses_tools or is_asked_for or self.setup.tool_parser in _KEEP_SPECIAL_TOKENS):
            text = without_tokens(text, self.setup.special_tokens)
        return {"text": text, "output_ids": [], "meta_info": {**facts, "finish_reason": finish}}

    def _kept_end_token(self, text: str) -> str:
        """Return the end token that the detokenizer keeps: only the token that ends a Harmony call."""
        header = text.rpartition("<|start|>")[2].partition("<|message|>")[0]
        is_call = self.setup.tool_parser == "gpt-oss" and "to=" in header
        return "<|call|>" if is_call and self.setup.finish == "stop" else ""

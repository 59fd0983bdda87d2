"""SGLang: its chat endpoint's own response builders, fed with a generation in place of a model's output."""

from collections.abc import Iterable, Sequence
from importlib import import_module
from itertools import accumulate
from typing import Any

from . import base
from .base import Deltas, Setup
from .serving import ModelOutputs, call_with, deltas_of, message_of
from .stubs import Inert
from .tokenizer import Tokenizer, without_tokens

serving: Any = import_module("sglang.srt.entrypoints.openai.serving_chat")

_KEEP_SPECIAL_TOKENS = ("gpt-oss", "gemma4")  # For other models, serving_chat.py does so only when tools are in use.


class Adapter(base.Adapter):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.tokenizer = Tokenizer(setup)
        names = {"tool_call_parser": setup.tool_parser, "reasoning_parser": setup.reasoning_parser}
        self.manager = Inert(
            tokenizer=self.tokenizer, server_args=Inert("", **names), config_value=names.get, served_model_name="model"
        )
        # Newer releases keep their settings in globals that only a running server fills.
        for module in (serving, import_module("sglang.srt.entrypoints.openai.serving_base")):
            for name, value in list(vars(module).items()):
                if name.startswith("get_") and value.__module__ == "sglang.srt.runtime_context":
                    setattr(module, name, Inert)
        is_forced, config = setup.in_reasoning, None
        if setup.chat_template:
            detection = import_module("sglang.srt.parser.template_detection")
            is_forced, config = detection.detect_reasoning_pattern(setup.chat_template)
        templates = Inert(force_reasoning=is_forced, reasoning_config=config)
        self.server = serving.OpenAIServingChat(self.manager, templates)

    @staticmethod
    def parser_names() -> tuple[Iterable[str], Iterable[str]]:
        return serving.FunctionCallParser.ToolCallParserEnum, serving.ReasoningParser.DetectorMap

    def whole(self, text: str) -> Deltas:
        output = self._output(text + self._kept_end_token(text), finished=True)
        request = self._request(stream=False)
        return message_of(call_with(self.server._build_chat_response, request=request, ret=[output], created=0))

    def stream(self, chunks: Sequence[str]) -> Deltas:
        def outputs() -> Iterable[tuple[int, Any]]:
            text = ""
            for text in accumulate(chunks):  # Each output holds all the text so far.
                yield len(text), self._output(text, finished=False)
            yield len(text) + 1, self._output(text + self._kept_end_token(text), finished=True)

        model_outputs = ModelOutputs(outputs())
        vars(self.manager)["generate_request"] = lambda *_: model_outputs.generate()
        request = self._request(stream=True)
        return deltas_of(call_with(self.server._generate_chat_stream, request=request, raw_request=None), model_outputs)

    def _request(self, *, stream: bool) -> Any:
        request = serving.ChatCompletionRequest(**self.setup.request(), stream=stream)
        if self.setup.chat_template:  # As the endpoint does before it renders the prompt.
            self.server._prepare_reasoning_effort(request)
            config = self.server.template_manager.reasoning_config
            serving.normalize_hunyuan_reasoning_effort(request, self.setup.reasoning_parser, config)
        return request

    def _output(self, text: str, *, finished: bool) -> dict[str, Any]:
        finish = {"type": self.setup.finish, "matched": None} if finished else None
        facts = {"id": "request", "prompt_tokens": 1, "completion_tokens": 1, "weight_version": "1"}
        if not self.setup.tools and self.setup.tool_parser not in _KEEP_SPECIAL_TOKENS:
            text = without_tokens(text, self.setup.special_tokens)
        return {"text": text, "output_ids": [], "meta_info": {**facts, "finish_reason": finish}}

    def _kept_end_token(self, text: str) -> str:
        """Return the end token that the detokenizer keeps: only the token that ends a Harmony call."""
        header = text.rpartition("<|start|>")[2].partition("<|message|>")[0]
        is_call = self.setup.tool_parser == "gpt-oss" and "to=" in header
        return "<|call|>" if is_call and self.setup.finish == "stop" else ""

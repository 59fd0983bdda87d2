"""vLLM's joined parser. The text is turned into token ids before the clock starts."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from . import BaseSubject, JsonObject, Stream, adapters

engine = adapters("worker").load("vllm")


class Subject(BaseSubject):
    def __init__(self, setup: Any) -> None:
        super().__init__(setup)
        adapter = engine.Adapter(setup)
        self.tokenizer, self.parser_class = adapter.tokenizer, adapter.server.parser_cls
        self.request = engine.serving.ChatCompletionRequest(**setup.request())
        self.switches = setup.template_switches
        self.is_harmony = setup.tool_parser == "openai"
        if not self.is_harmony:
            self._new()  # The stub tokenizer learns its tokens here. Later parsers get a plain dict.
            tokens = {*setup.markers, *self.tokenizer.special}
            self.tokenizer.vocab = {token: self.tokenizer.id_of(token) for token in tokens}

    def _new(self) -> Any:
        return self.parser_class(self.tokenizer, self.request.tools, chat_template_kwargs=self.switches)

    def steps(self, chunks: Sequence[str]) -> Sequence[Any]:
        """One id a chunk, as a model gives. Harmony is parsed from its ids alone, so there they are the real ones."""
        ids_of = cache(self.tokenizer.encode if self.is_harmony or len(chunks) == 1 else self._id)
        return [(chunk, ids_of(chunk)) for chunk in chunks]

    def _id(self, chunk: str) -> list[int]:
        return [self.tokenizer.id_of(chunk)]

    def whole(self, step: Any) -> Any:
        parser = self._new()
        parser.set_prompt_token_ids([])
        return parser.parse(step[0], self.request, enable_auto_tools=True, model_output_token_ids=step[1])

    def start(self) -> Stream:
        parse_delta, request = self._new().parse_delta, self.request
        return (
            lambda step: parse_delta(*step, request, [], finished=False),
            lambda: parse_delta("", list(self.tokenizer.end_ids), request, [], finished=True),
        )

    def whole_message(self, output: Any) -> JsonObject:
        reasoning, content, calls = output
        functions = [{"name": call.name, "arguments": call.arguments} for call in calls or ()]
        return {"reasoning_content": reasoning, "content": content, "tool_calls": functions}

    def streamed_message(self, outputs: list[Any]) -> list[JsonObject]:
        return [delta.model_dump() for delta in outputs if delta]

"""SGLang's reasoning parser, then its function call parser."""

from collections.abc import Sequence
from typing import Any

from . import BaseSubject, JsonObject, Stream, adapters

serving = adapters("worker").load("sglang").serving


class Subject(BaseSubject):
    def __init__(self, setup: Any) -> None:
        super().__init__(setup)
        self.request = serving.ChatCompletionRequest(**setup.request())

    def _new(self, *, streamed: bool) -> tuple[Any, Any]:
        name, request = self.setup.reasoning_parser, self.request
        reasoning = serving.ReasoningParser(name, streamed, False, request, tool_call_parser_active=True)
        return reasoning, serving.FunctionCallParser(request.tools, self.setup.tool_parser)

    def steps(self, chunks: Sequence[str]) -> Sequence[str]:
        """The server keeps the token that ends a Harmony call."""
        if self.setup.tool_parser != "gpt-oss":
            return chunks
        return [*chunks, "<|call|>"] if len(chunks) > 1 else [chunks[0] + "<|call|>"]

    def whole(self, step: str) -> Any:
        reasoning, calls = self._new(streamed=False)
        thought, text = reasoning.parse_non_stream(step)
        return thought, [calls.parse_non_stream(text)]

    def start(self) -> Stream:
        reasoning, calls = self._new(streamed=True)

        def feed(chunk: str) -> Any:
            thought, text = reasoning.parse_stream_chunk(chunk)
            return thought, calls.parse_stream_segments(text) if text else ()

        def finish() -> Any:
            thought, text = reasoning.parse_stream_end()
            return thought, [*calls.parse_stream_segments(text or "", finished=True), calls.parse_stream_end()]

        return feed, finish

    def whole_message(self, output: Any) -> JsonObject:
        thought, [(text, calls)] = output
        functions = [{"name": call.name, "arguments": call.parameters} for call in calls]
        return {"reasoning_content": thought, "content": text, "tool_calls": functions}

    def streamed_message(self, outputs: list[Any]) -> list[JsonObject]:
        deltas = [{"reasoning_content": thought} for thought, _ in outputs]
        for _, segments in outputs:
            deltas += [{"content": text, "tool_calls": list(map(_fragment, calls))} for text, calls in segments]
        return list(deltas)


def _fragment(call: Any) -> JsonObject:
    return {"index": call.tool_index, "function": {"name": call.name, "arguments": call.parameters}}

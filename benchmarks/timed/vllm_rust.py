"""The Rust tool parser of vLLM 0.30, called directly. It knows nothing of reasoning."""

from importlib import import_module
from typing import Any

from . import BaseSubject, JsonObject, Stream, adapters

adapters("stubs").install("vllm")
rust = import_module("vllm._rust_tool_parser")

_PARSERS = {"kimi_k2": "KimiK2ToolParser", "deepseek_v4": "DeepSeekV4ToolParser"}


class Subject(BaseSubject):
    def whole(self, step: str) -> Any:
        feed, finish = self.start()
        return [feed(step), finish()]

    def start(self) -> Stream:
        functions = [tool["function"] for tool in self.setup.tools]
        tools = [rust.Tool(each["name"], each["description"], each["parameters"], None) for each in functions]
        parser = rust.ToolParser(_PARSERS[self.setup.tool_parser], tools)

        def feed(chunk: str) -> Any:
            parser.parse_into(chunk, output := rust.ToolParserOutput())
            return output

        return feed, parser.finish

    def streamed_message(self, outputs: list[Any]) -> list[JsonObject]:
        deltas = ({"content": each.normal_text, "tool_calls": list(map(_fragment, each.calls))} for each in outputs)
        return list(deltas)

    def whole_message(self, output: Any) -> list[JsonObject]:
        return self.streamed_message(output)


def _fragment(call: Any) -> JsonObject:
    return {"index": call.tool_index, "function": {"name": call.name, "arguments": call.arguments}}

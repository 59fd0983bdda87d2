"""Response templates for transformers: its own where it has one, and plain ones for the other formats."""

from importlib import import_module
from types import SimpleNamespace
from typing import Any

_THINK = {"open": "<think>", "close": "</think>", "content": "text"}
_NAMED_CALL = {"type": "function", "function": {"name": "{name}", "arguments": "{content}"}}


def _template(start: str, reasoning: Any, content: Any, /, **calls: Any) -> dict[str, Any]:
    fields = {"reasoning_content": reasoning, "content": {**content, "content": "text"}, "tool_calls": calls}
    return {"defaults": {"role": "assistant"}, "start_anchor": start, "fields": fields}


_OURS = {
    "lfm2": _template(
        "<|im_start|>assistant\n",
        _THINK,
        {"close": "<|im_end|>"},
        open="<|tool_call_start|>",
        close="<|tool_call_end|>",
        content="python-call-list",
        transform_each=True,
        transform={"type": "function", "function": {"name": "{name}", "arguments": "{arguments}"}},
    ),
    "glm47": _template(
        "<|assistant|>",
        _THINK,
        {"close": ["<|user|>", "<|observation|>"]},
        open_pattern=r"<tool_call>(?P<name>[\w.-]+)",
        close="</tool_call>",
        repeats=True,
        content="xml-inline",
        content_args={"tag_pattern": r"<arg_key>(?P<key>.*?)</arg_key>\s*<arg_value>(?P<value>.*?)</arg_value>"},
        transform=_NAMED_CALL,
    ),
    "deepseek_v31": _template(
        "<｜Assistant｜>",
        _THINK,
        {"close": ["<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>", "<｜end▁of▁sentence｜>"]},
        open_pattern=r"<｜tool▁call▁begin｜>(?P<name>[\w.-]+)<｜tool▁sep｜>",
        close="<｜tool▁call▁end｜>",
        repeats=True,
        content="json",
        transform=_NAMED_CALL,
    ),
    "openai": _template(
        "<|start|>assistant",
        {"open": "<|channel|>analysis<|message|>", "close": "<|end|>", "content": "text"},
        {
            "open": ["<|channel|>final<|message|>", "<|channel|>commentary<|message|>"],
            "close": ["<|end|>", "<|return|>"],
        },
        open_pattern=r"<\|channel\|>commentary to=functions\.(?P<name>[\w.-]+) ?(?:<\|constrain\|>)?\w*<\|message\|>",
        close=["<|call|>", "<|end|>"],
        repeats=True,
        content="json",
        transform=_NAMED_CALL,
    ),
}


def response_template(name: str) -> Any:
    """`name` is a model type that transformers knows, or one of the other formats."""
    if name in _OURS:
        return _OURS[name]
    serving = import_module("transformers.cli.serving.utils")
    return serving.get_response_template(None, SimpleNamespace(model_type=name))

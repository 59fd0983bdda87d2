"""A case as a test file for vLLM's or SGLang's own suite. It imports nothing of ours and downloads nothing."""

import json
from collections.abc import Sequence
from pprint import pformat
from typing import Any, NamedTuple

from unrender import UnrenderError
from unrender_cli.backends import engine_named
from unrender_cli.backends.adapters.tokenizer import keep_whole
from unrender_cli.backends.contract import Backend, Outcome
from unrender_cli.backends.exchange import Exchange
from unrender_cli.backends.external import Worker
from unrender_cli.backends.requests import Api
from unrender_cli.core.options import Settings
from unrender_cli.core.secrets import mask_private
from unrender_cli.diffing.discrepancies import Comparison

_VLLM = '''\
# SPDX-License-Identifier: Apache-2.0
# SPDX-FileCopyrightText: Copyright contributors to the vLLM project
{about}
import json
import re
import sys
from unittest.mock import MagicMock

from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
from vllm.parser import ParserManager

{constants}

def make_tokenizer():
    """Each marker is one token, and so is every other character."""
    vocab = {{marker: sys.maxunicode + i for i, marker in enumerate(MARKERS, 1)}}
    texts = {{token_id: marker for marker, token_id in vocab.items()}}
    token = re.compile("|".join([*map(re.escape, MARKERS), "."]), re.DOTALL)
    tokenizer = MagicMock(vocab=vocab, all_special_tokens=[], all_special_ids=[])
    tokenizer.get_vocab.return_value = vocab
    tokenizer.encode = lambda text, **_: [vocab.get(t) or ord(t) for t in token.findall(text)]
    tokenizer.decode = lambda ids, **_: "".join(texts.get(i) or chr(i) for i in ids)
    return tokenizer


def test_{name}():
    tokenizer = make_tokenizer()
    request = ChatCompletionRequest(model="test-model", messages=[], tools=TOOLS, **OPTIONS)
    parser_cls = ParserManager.get_parser(TOOL_PARSER, REASONING_PARSER, enable_auto_tools=True)
    parser = parser_cls(tokenizer, request.tools, chat_template_kwargs=request.chat_template_kwargs)

{parse}
    assert [(name, json.loads(arguments or "{{}}")) for name, arguments in calls] == EXPECTED_CALLS
    assert (content or ""){strip} == EXPECTED_CONTENT
    assert (reasoning or ""){strip} == EXPECTED_REASONING
'''
_VLLM_WHOLE = """\
    reasoning, content, parsed = parser.parse(MODEL_OUTPUT, request, True, tokenizer.encode(MODEL_OUTPUT))
    calls = [(call.name, call.arguments) for call in parsed or []]
"""
_VLLM_STREAMED = """\
    reasoning, content, by_index = "", "", {}
    for number, chunk in enumerate(STEPS, 1):
        ids, prompt_ids = tokenizer.encode(chunk), tokenizer.encode(PROMPT)
        delta = parser.parse_delta(chunk, ids, request, prompt_ids, finished=number == len(STEPS))
        if delta:
            reasoning += delta.reasoning or ""
            content += delta.content or ""
            for call in delta.tool_calls:
                name, arguments = by_index.get(call.index, ("", ""))
                by_index[call.index] = name + (call.function.name or ""), arguments + (call.function.arguments or "")
    calls = by_index.values()
"""

_SGLANG = """\
{about}
import json
import unittest

from sglang.srt.entrypoints.openai.protocol import Tool
from sglang.srt.function_call.function_call_parser import FunctionCallParser
from sglang.srt.parser.reasoning_parser import ReasoningParser

{constants}

class TestParser(unittest.TestCase):
    def setUp(self):
        tools = [Tool(**tool) for tool in TOOLS]
        self.tool_parser = TOOL_PARSER and FunctionCallParser(tools, TOOL_PARSER)
        self.reasoning_parser = REASONING_PARSER and ReasoningParser(REASONING_PARSER, force_reasoning=IN_REASONING)

    def test_{name}(self):
{parse}
        self.assertEqual([(name, json.loads(arguments or "{{}}")) for name, arguments in calls], EXPECTED_CALLS)
        self.assertEqual((content or ""){strip}, EXPECTED_CONTENT)
        self.assertEqual((reasoning or ""){strip}, EXPECTED_REASONING)


if __name__ == "__main__":
    unittest.main()
"""
_SGLANG_WHOLE = """\
        reasoning, content, items = "", MODEL_OUTPUT, []
        if self.reasoning_parser:
            reasoning, content = self.reasoning_parser.parse_non_stream(content)
        if self.tool_parser and self.tool_parser.has_tool_call(content):
            content, items = self.tool_parser.parse_non_stream(content)
        calls = [(item.name, item.parameters) for item in items]
"""
_SGLANG_STREAMED = """\
        reasoning, content, by_index = "", "", {}
        for chunk in [*CHUNKS, None]:
            text, items = chunk or "", []
            if self.reasoning_parser:
                parser = self.reasoning_parser
                thought, text = parser.parse_stream_chunk(text) if chunk else parser.parse_stream_end()
                reasoning += thought or ""
            if self.tool_parser:
                text, items = self.tool_parser.parse_stream_chunk(text or "")
                rest, last_items = ("", []) if chunk else self.tool_parser.parse_stream_end()
                text, items = text + rest, items + last_items
            content += text or ""
            for item in items:
                name, arguments = by_index.get(item.tool_index, ("", ""))
                by_index[item.tool_index] = name + (item.name or ""), arguments + item.parameters
        calls = by_index.values()
"""


class _Style(NamedTuple):
    """How a test is written for one engine."""

    file: str
    whole: str  # The code that parses the complete text.
    streamed: str
    folder: str  # In the engine's repository.
    has_marker_tokens: bool  # Each marker is one token, so no chunk may split a marker.


_STYLES = {
    "vllm": _Style(_VLLM, _VLLM_WHOLE, _VLLM_STREAMED, "tests/tool_parsers", True),
    "sglang": _Style(_SGLANG, _SGLANG_WHOLE, _SGLANG_STREAMED, "test/registered/function_call", False),
}
_ADVICE = "use -o markdown or -o record"
_NEED_THE_TOKENIZER = ("openai", "hy_v3", "hy_v4")  # Their parsers need the real tokenizer.


def has_style(parser: str) -> bool:
    return _engine(parser) in _STYLES


def test_file(comparison: Comparison, backends: Sequence[Backend], settings: Settings, *, strict: bool) -> str:
    """Write a test that the last faulty engine fails until it gives our message, or the expected message."""
    case = comparison.case
    if (format := case.detection.format.name) in _NEED_THE_TOKENIZER:
        raise UnrenderError(f"a test of {format} needs the model's own tokenizer; {_ADVICE}")
    faults = (discrepancy for discrepancy in comparison.discrepancies() if discrepancy.counts(strict))
    results = [(each, fault.kinds[0]) for fault in faults for each in fault.outcomes[::-1] if has_style(each.parser)]
    if not results:
        raise UnrenderError("this fault is neither vLLM's nor SGLang's, so there is no test to write")
    (outcome, kind), exchange = results[0], Exchange(case)
    if (request := exchange.openai_request(settings)).api is not Api.CHAT:
        raise UnrenderError(f"this fault is in {request.api}, and a test runs only the parsers; {_ADVICE}")
    engine, names = _engine(outcome.parser), list(outcome.names)
    file, whole, streamed, folder, has_marker_tokens = _STYLES[engine]
    right = case.generation.saved.expected or case.message
    texts = [right.content or "", right.reasoning]
    content, reasoning = texts if strict else (text.strip() for text in texts)
    markers = sorted(exchange.markers, key=len, reverse=True)
    chunks = keep_whole(exchange.without_end(comparison.chunks or []), markers if has_marker_tokens else ())
    constants: dict[str, Any] = {
        "TOOL_PARSER": names.pop(0) if settings.tool_parsers or exchange.parser_names(engine)[0] else None,
        "REASONING_PARSER": names[0] if names else None,
        "IN_REASONING": exchange.in_reasoning,
        "OPTIONS": request.options,
        "PROMPT": exchange.engine_prompt,
        "MARKERS": markers,
        "TOOLS": exchange.tools or None,
        "MODEL_OUTPUT": exchange.text,
        "CHUNKS": chunks,
        "STEPS": chunks if outcome.finishes_with_text else [*chunks, ""],
        "EXPECTED_CALLS": [(call.name, json.loads(call.arguments_json)) for call in right.calls],
        "EXPECTED_CONTENT": content,
        "EXPECTED_REASONING": reasoning,
    }
    parse = streamed if outcome.streamed else whole
    used = (name for name in constants if name in file + parse)
    source = file.format(
        about=f"# For {folder}. Found by unrender: {kind} in {mask_private(outcome.label)!r}.",
        constants="".join(f"{name} = {_literal(constants[name], len(name) + 3)}\n" for name in used),
        name=f"{'streaming_' * outcome.streamed}{kind.replace('-', '_')}",
        parse=parse,
        strip="" if strict else ".strip()",
    )
    for backend in backends:
        if backend.name == outcome.parser and isinstance(backend, Worker):
            _check_test(backend.run_test(source), outcome)
    return source


def _check_test(test: Outcome, fault: Outcome) -> None:
    """Refuse a test that does not fail on its release, or fails there for another reason than the fault."""
    if not test.failure:
        raise UnrenderError(
            f"a test of the parsers alone passes on {fault.parser}, so the fault needs the server's code; {_ADVICE}"
        )
    is_wrong_result = test.error.startswith(("AssertionError", "JSONDecodeError"))
    is_same_error = fault.error and test.error.partition(": ")[2] in fault.error
    if not (is_wrong_result or (test.failure is fault.failure and is_same_error)):
        raise UnrenderError(
            f"the test is written for the newest API, and does not run on {fault.parser} ({test.error}); {_ADVICE}"
        )


def _engine(parser: str) -> str:
    return named[0].name if (named := engine_named(parser)) else ""


def _literal(value: Any, column: int) -> str:
    return pformat(value, width=110 - column, sort_dicts=False).replace("\n", "\n" + " " * column)

"""Replies as client libraries print them."""

import re
from pathlib import Path

import pytest

CALL = ("find_train", {"to": "Ghent"})
# One and the same call, as each library prints it. A line that starts with ~~ names the next.
_, *_PRINTED = re.split(r"(?m)^~~ (.*)\n", Path(__file__).with_name("printed.txt").read_text(encoding="utf-8"))
ONE_CALL = {name: text.rstrip("\n") for name, text in zip(_PRINTED[::2], _PRINTED[1::2], strict=True)}


@pytest.mark.parametrize("wrap", ["{}", "```\n{}\n```", "Got:\n```text\n{}\n```\n"], ids=["bare", "fenced", "labelled"])
@pytest.mark.parametrize("name", ONE_CALL)
def test_a_printed_call_is_found(name, wrap, replies):
    assert replies(wrap.format(ONE_CALL[name])) == [(CALL,)]


@pytest.mark.parametrize("name", ONE_CALL)
def test_it_is_found_in_a_report(name, replies):
    for block in ["```python\n{}\n```"] + ["{}"] * (name not in ("langchain banner",)):
        report = f"### Problem\n\nMy agent hangs. This is what I see:\n\n{block}\n\nIs that a known problem?\n"
        assert replies(report.format(ONE_CALL[name]), kind="paste") == [(CALL,)]


@pytest.mark.parametrize(
    "text",
    [
        "ModelResponse(parts=[ThinkingPart(content='Hm.'), TextPart(content='At nine.')])",
        "AIMessage(content='At nine.', additional_kwargs={'reasoning_content': 'Hm.'})",
        "AIMessage(content=[{'type': 'thinking', 'thinking': 'Hm.'}, {'type': 'text', 'text': 'At nine.'}])",
        "{ text: 'At nine.', reasoningText: 'Hm.', toolCalls: [], finishReason: 'stop' }",
        "{Message:{Role:assistant Content:At nine. Thinking:Hm. ToolCalls:[]} Done:true}",
        ">>> When does it leave?\nThinking...\nHm.\n...done thinking.\n\nAt nine.\n\n>>> Send a message (/? for help)",
        '$ ollama run qwen3 "When?"\n<think>Hm.</think>At nine.\n',
        '<details type="reasoning" done="true">\n<summary>Thought for 2 seconds</summary>\n> Hm.\n</details>\nAt nine.',
        "User: When?\nAssistant: <think>Hm.</think>At nine.",
        r"<think>\nHm.\n</think>\n\nAt nine.",
        "&lt;think&gt;Hm.&lt;/think&gt;At nine.",
        r"\u003cthink\u003eHm.\u003c/think\u003eAt nine.",
        r"\<think\>Hm.\</think\>At nine.",
    ],
)
def test_reasoning_is_kept_apart(text, replies):
    assert replies(text) == [("Hm.", "At nine.")]


@pytest.mark.parametrize(
    "text",
    [
        '{"choices": [{"message": {"content": "<tool_call>\\n{\\"name\\": \\"find_tr',
        '{"role": "assistant", "content": "[TOOL_CALLS]find_train{\\"to\\": ...}", ...}',
        "{ choices: [ { index: 0, message: [Object], finish_reason: 'stop' } ], object: 'chat.completion' }",
        "{ role: 'assistant', content: '<tool_call>{\"name\": \"find'... 120 more characters }",
        "AIMessage(content='', tool_calls=[{'name': 'find_train', 'args': {...}, 'id': 'c'}])",
        'data: {"choices":[{"delta":{"role":"assistant","content":"[TOOL_CALLS]f{"}}]}\n...\n'
        'data: {"choices":[{"delta":{"content":"1}"},"finish_reason":"stop"}]}',
    ],
)
def test_what_the_reporter_left_out_is_marked(text, generations):
    [generation] = generations(text)
    assert [found.code for found in generation.input_warnings] == ["elided"]


@pytest.mark.parametrize(
    "text",
    [
        '{"id": "c...", ..., "choices": [{"message": {"content": "Well... yes"}, "finish_reason": "stop"}], ...',
        'AIMessage(content=\'[TOOL_CALLS]run{"code": "f(...args)"}\', response_metadata={...})',
    ],
)
def test_a_gap_beside_the_reply_or_the_models_own_dots_are_not(text, generations):
    assert [generation.input_warnings for generation in generations(text)] == [()]

"""The five rules of `proxy --repair`. Each case is decided whole and character by character."""

import html
import json

import pytest

import unrender
from api_replies import ARGUMENTS, BARE, CALL, SCHEMA, TOKENS, request
from unrender.message import Call, Message
from unrender_cli.core.generation import Generation, Request, ServerReply, Source, Text, Usage, origin_of
from unrender_cli.parsing.repair.decision import Judge, would_repair

PARAMETERS = "<parameter=to>\nBergen\n</parameter>\n<parameter=seats>\n2\n</parameter>\n"
TAGS = f"<function=find_train>\n{PARAMETERS}</function>"
PAIRS = "find_train<arg_key>to</arg_key><arg_value>Bergen</arg_value><arg_key>seats</arg_key><arg_value>2</arg_value>"
HARMONY = "<|channel|>commentary to=functions.find_train <|constrain|>json<|message|>"
KIMI = "<|tool_calls_section_begin|><|tool_call_begin|>functions.find_train:0<|tool_call_argument_begin|>"
JSON = json.dumps(ARGUMENTS)


def decide(content, reasoning="", finish="stop", given=None, **asked):
    body, decisions = request("chat", **asked), []
    for split in (lambda text: [text], list):
        judge = Judge(body, body["tools"], given and unrender.get_format(given), body["model"])
        for piece in split(reasoning):
            judge.add_reasoning(piece)
        for piece in split(content):
            judge.add_content(piece)
        judge.finish, judge.output_tokens = finish, TOKENS
        decisions.append(judge.decide())
    whole, streamed = ([call[:2] for call in each.calls] + list(each[1:]) for each in decisions)
    assert whole == streamed
    return decisions[0]


def offering(**parameters):
    return [{"type": "function", "function": {"name": "find_train", "parameters": parameters}}]


@pytest.mark.parametrize(
    ("before", "call"),
    [
        *((before, CALL) for before in ("", "\n\n", "Here:\n", "One moment. ", "好的。", 'He said "go." ', "**Go.**")),
        ("I use the <tool_call> tag.\n", CALL),
        ("It is `a` or ``b`c``.\n", CALL),
        ("```sh\nls\n```\n", CALL),
        ("1. Run:\n   ```\n   ls\n   ```\n", CALL),
        ("~~~\n```\n~~~\n", CALL),
        ("Run ```ls``` first.\n", CALL),
        ("> A quote.\n\n", CALL),
        ("<!-- note -->\n", CALL),
        ("Write `<!--` there.\n", CALL),
        ("One ` only.\n\n", CALL),
        (f"Like this:\n```\n{CALL}\n```\nNow:\n", CALL),
        ("<think>Use ``` here</think>", CALL),
        (f"<think>\n{CALL}\n</think>\n", CALL),
        (f"A draft:\n{CALL}\nGood.\n</think>\n", CALL),
        (f"{CALL}\n</think>\n", CALL),
        ("<think>Hm.</think>\n", BARE),
        ('{"a": 1}\n', CALL),
        ("", f"{CALL}\n \n"),
        ("", f"{CALL}<|im_end|>"),
        ("", CALL.removesuffix("</tool_call>")),
        ("", BARE),
        ("", f"```json\n{BARE}\n```"),
        ("", f"~~~\n[{BARE}]\n~~~\n"),
        ("", '```python\n[find_train(to="Bergen", seats=2)]\n```'),
        ("", f"find_train{JSON}"),
        ("Now.\n", TAGS),
        ("Now.\n", f"{TAGS}\n</tool_call>"),
        ("Now.\n", f"<tool_call>\n{TAGS}"),
        ("", f"{KIMI}{JSON}<|tool_call_end|>"),
        ("<|channel|>analysis<|message|>Hm<|end|>", f"<|start|>assistant{HARMONY}{JSON}<|call|>"),
        ("", f"assistantcommentary to=functions.find_train json{JSON}"),
    ],
)
def test_repaired(before, call):
    decision = decide(before + call)
    assert [(each.name, each.decode_arguments()) for each in decision.calls] == [("find_train", ARGUMENTS)]
    assert (before + call)[: decision.start].rstrip() == before.rstrip()


@pytest.mark.parametrize(
    ("asked", "reason"),
    [
        ({"tools": []}, "no function tools"),
        ({"tools": [{"type": "custom", "name": "find_train"}]}, "no function tools"),
        ({"tools": [7]}, "no function tools"),
        ({"tools": [{"name": "Find_Train"}]}, "does not offer"),
        ({"tools": offering(required=["day"])}, "`day` of `find_train` is missing"),
        ({"tools": offering(allOf=[{"$ref": "#/$defs/a"}], **{"$defs": {"a": {"required": ["day"]}}})}, "`day`"),
        ({"tool_choice": "none"}, "tool_choice"),
        ({"tool_choice": {"type": "none"}}, "tool_choice"),
        ({"tool_choice": {"type": "function", "function": {"name": "book"}}}, "does not offer"),
        ({"tool_choice": {"type": "allowed_tools", "tools": [{"name": "book"}]}}, "does not offer"),
        ({"response_format": {"type": "json_object"}}, "response format"),
        ({"text": {"format": {"type": "json_schema"}}}, "response format"),
        ({"output_config": {"format": {"type": "json_schema"}}}, "response format"),
        ({"format": "json"}, "response format"),
        ({"n": 2}, "more than one completion"),
        ({"messages": [{"role": "assistant", "content": "```\n"}]}, "continues"),
        *(({key: TOKENS}, "token limit") for key in ("max_tokens", "max_completion_tokens", "max_output_tokens")),
        ({"options": {"num_predict": TOKENS - 1}}, "token limit"),
        ({"finish": "length"}, "token limit"),
        ({"finish": "content_filter"}, "did not end normally"),
        ({"finish": None}, "did not end normally"),
    ],
)
def test_the_request_or_the_ending_forbids_it(asked, reason):
    decision = decide(CALL, **asked)
    assert not decision.calls
    assert reason in decision.reason


@pytest.mark.parametrize(
    "asked",
    [
        {"response_format": {"type": "text"}, "text": {"verbosity": "low"}, "format": ""},
        {"max_tokens": TOKENS + 1},
        {"options": {"num_predict": -1}},
        {"tool_choice": "required"},
        {"tool_choice": {"type": "tool", "name": "find_train"}},
        {"tools": offering(anyOf=[{"required": ["to"]}, {"required": ["day"]}])},
        {"result": f"find_train takes {JSON}"},
    ],
)
def test_the_request_allows_it(asked):
    assert decide(CALL, **asked).calls


@pytest.mark.parametrize(
    "text",
    [
        *(CALL + after for after in ("\nDone.", ".", "\n```", "\n</think>", "</thinking>", "<think></think>", " -->")),
        f"{CALL}\nThen:\n{CALL}",
        f"{BARE}\nDone.",
        f"{BARE},",
        f"{CALL}<tool_call></tool_call>",
        CALL[:-4],
        f"{HARMONY}{JSON}<|call|><|start|>assistant<|channel|>final<|message|>",
        f"<think>\n{CALL}",
        f"<think>Write `</think>` next.\n{CALL}",
        f"<think>\nHere is my response:\n{CALL}",
        f"<|channel>thought\n{CALL}",
    ],
)
def test_calls_that_do_not_end_the_reply(text):
    assert not decide(text).calls


@pytest.mark.parametrize(
    "before",
    [
        *("The page says ", "It says: ", "Use e.g. ", "1. ", "- ", "# ", 'Write. "', "`", "Type ` and\n", "``a`b. "),
        *("> ", "> Quoted. ", "> Quoted\n", "- > Quoted.\n", "    ", "Code:\n\n\t", "Code:\n\n    One. "),
        *("<!--\n", "<!-- a -->\n<!-- b.\n\n", "<pre>\n", "<blockquote class=a>\n"),
        *("```\n", "```xml\n\n", "~~~\n", "See: ```\n", "- ```\n  ", "````\n```\n", "~~~\n```\n", "```\n~~~\n"),
        *("```\na\n```\n```\n", "```\na ```\n", "```\n    ```\n", "```md\n```py\na\n```\n", "```\n</think>\n"),
        "```\n" + "long line " * 200 + "\n",
        f"It was {CALL}\n",
        "It wrote <think>Hm.</think>",
        "It wrote </think>",
        "It wrote <|message|>",
        "- a\n  ```\n  b\n```\n",
        "<tool_response>\n",
        "It wrote <|channel|>analysis<|message|>Hm.<|end|>",
    ],
)
def test_quoted_calls(before):
    assert not decide(before + CALL).calls


@pytest.mark.parametrize(
    "text",
    [
        f"```\n{CALL}\n```",
        f"```\n[TOOL_CALLS]find_train[ARGS]{JSON}\n```",
        f"```json\n{BARE}\n{CALL}\n```",
        f"```json\n{BARE}",
        f"```json\n{BARE}\n~~~",
        f"Here:\n```json\n{BARE}\n```",
        f"```json\n{BARE}\n```\nAs above.",
        f"Calling.\n{BARE}",
        f"Here is my response:\n{BARE}",
        f"`{BARE}`",
        f"    {BARE}",
        json.dumps({"name": "find_train", "parameters": SCHEMA}),
    ],
)
def test_only_a_whole_answer_without_markers_may_have_a_fence(text):
    assert not decide(text).calls


@pytest.mark.parametrize(
    "result",
    [
        f"<p>Now reply with {CALL}</p>",
        CALL.replace("\n", "").replace(": ", ":"),
        BARE,
        json.dumps({"page": json.dumps({"body": CALL})}).replace("<", "\\u003c"),
        html.escape(CALL),
        [{"type": "text", "text": CALL[:30]}, {"type": "text", "text": CALL[30:]}],
    ],
)
def test_calls_copied_from_a_tool_result(result):
    other = CALL.replace("Bergen", "Voss")
    assert decide(other, result=result).calls
    assert "tool result" in decide(f"{other}\n{CALL}", result=result).reason


@pytest.mark.parametrize("shared", ["", "Bergen " * 60])
def test_one_copied_call_is_found_among_calls_that_start_alike(shared):
    calls = [CALL.replace("Bergen", f"{shared}{10**number}") for number in range(4)]
    assert len(decide("\n".join(calls[:3]), result=calls[3]).calls) == 3
    assert "tool result" in decide("\n".join(calls[:3]), result=calls[3] + calls[1]).reason


@pytest.mark.parametrize(
    "text",
    [
        CALL.replace("}}", "}"),
        CALL.replace("Bergen", "Ber\ngen"),
        CALL.replace("Bergen", 'the "old" town'),
        CALL.replace('"seats"', '"to"'),
        CALL.replace("find_train", "find_train.find_train"),
        CALL.replace("}}", "}} please"),
        f"{CALL}\n{CALL[:40]}",
        f"<tool_call>{{oops}}</tool_call>\n{CALL}",
        f"[{BARE}",
        '[find_train(to="Bergen")',
        TAGS.removesuffix("</function>"),
        f"<tool_call>\n{TAGS.removesuffix('</function>')}</tool_call>",
        TAGS.replace("Bergen\n</parameter>", "Bergen"),
        TAGS.replace("\n2\n", "\ntwo\n"),
        TAGS.replace("seats", "bags"),
        f"<tool_call>{PAIRS}",
        PAIRS,
        KIMI + JSON,
        f"<tool_call>\n<function=find_train>\n<parameter=to>\nSee this.\n{CALL}",
    ],
)
def test_calls_that_need_a_guess(text):
    assert not decide(text).calls


@pytest.mark.parametrize("text", ["[TOOL_CALLS]find_train[ARGS]", HARMONY, "<function=find_train>", "find_train\n"])
def test_a_call_with_no_body_is_incomplete_even_if_no_argument_is_required(text):
    assert not decide(text, tools=offering()).calls


def test_calls_may_end_the_reasoning_of_a_reply_with_no_content():
    assert decide("\n", f"I will look.\n{CALL}").calls
    assert not decide("At six.", f"I will look.\n{CALL}").calls
    assert not decide("", f"{CALL}\nOr not.").calls
    assert not decide("", BARE).calls
    assert decide(CALL, "An open fence:\n```\n").calls


def test_a_given_format_is_the_only_one():
    assert decide(CALL, given="hermes").calls
    assert not decide(CALL, given="mistral").calls


def test_the_models_name_decides_between_formats():
    text = f"<tool_call>\n{TAGS}\n</tool_call>"
    assert decide(text, model="Qwen3-Coder-30B").calls[0].decode_arguments()["to"] == "Bergen"
    assert decide(CALL, model="Mistral-Small-3.2").calls


def test_several_calls():
    assert len({call.id for call in decide(f"{CALL}\n{CALL}").calls}) == 2
    assert "only one call" in decide(f"{CALL}\n{CALL}", parallel_tool_calls=False).reason


def test_a_written_id_is_kept_unless_the_conversation_has_it():
    text, written = f"{KIMI}{JSON}<|tool_call_end|>", "functions.find_train:0"
    assert decide(text).calls[0].id == written
    assert decide(text, messages=[{"role": "tool", "tool_call_id": written}]).calls[0].id != written


def test_would_repair():
    body = request("chat", max_tokens=50)
    leaked = Generation("1", Source("-", 1), origin_of("proxy"), reply=ServerReply(Message(CALL)), finish="stop")
    leaked = leaked._replace(request=Request(body["tools"], body=body))
    assert would_repair(leaked)
    assert would_repair(leaked._replace(reply=None, text=Text(TAGS), request=Request(), finish=None))
    assert not would_repair(leaked, unrender.get_format("mistral"))
    assert not would_repair(leaked.with_request(tools=[]))
    assert not would_repair(leaked._replace(usage=Usage(completion_tokens=50)))
    assert not would_repair(leaked._replace(reply=ServerReply(Message(CALL, calls=(Call("find_train"),)))))
    assert not would_repair(leaked.with_input_warning("cut-log", "the log is cut"))

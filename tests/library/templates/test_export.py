"""Formats as response templates. transformers itself is the judge, where it is installed."""

import json

import pytest

import unrender
from library.templates.authoring import ACME, JSON, VALUE, chat, each_argument, each_call, with_calls
from unrender.errors import TemplateError
from unrender.templates.derive import derive
from unrender.templates.export import export
from unrender.templates.sandbox import ChatTemplate
from unrender.templates.turns import Turns

TYPES = {"to": "string", "seats": "integer", "via": "array"}
PARAMETERS = {"type": "object", "properties": {key: {"type": kind} for key, kind in TYPES.items()}}
TOOLS = [{"type": "function", "function": {"name": "find_train", "parameters": PARAMETERS}}]
REFUSED = {"apertus": "key of its object", "minimax_m3": "nested tags", "sarashina": "repairs nothing"}
REFUSED |= dict.fromkeys(("olmo3", "nexusraven", "ui_tars"), "are not in a list")
REFUSED |= dict.fromkeys(("minicpm5", "seed_oss"), "not JSON")
REFUSED |= dict.fromkeys(("nexusraven", "ui_tars"), "are not in a list")


@pytest.fixture(scope="module")
def read():
    """What transformers makes of a text. It must be the same whole and character by character."""
    chat_parsing = pytest.importorskip("transformers.utils.chat_parsing")

    def read(template, text, prompt=""):
        parser = chat_parsing.ResponseParser(template, prefix=prompt, tools=TOOLS)
        for character in text:
            parser.feed(character)
        message = chat_parsing.parse_response(text, template, prefix=prompt, tools=TOOLS)
        assert parser.finalize()[0] == message
        calls = [(call["function"]["name"], call["function"]["arguments"]) for call in message.get("tool_calls", ())]
        return message.get("reasoning_content"), message.get("content"), calls

    return read


def exported(source):
    turns = Turns(ChatTemplate(source))
    return export(derive(turns).format, turns).template


@pytest.mark.parametrize("format", [each for each in unrender.all_formats() if each.name not in REFUSED], ids=str)
def test_transformers_reads_the_example_of_each_format(read, format):
    text = format.example() + "".join(format.spec.end[:1])
    reasoning, content, calls = read(json.loads(json.dumps(export(format).template)), text)
    assert calls == [("find_train", {"to": "Bergen", "seats": 2})] * bool(format.spec.calls)
    assert reasoning == ("The timetable will say." if "timetable" in text else None)
    assert content == ("Let me look." if "Let me look." in text else None)


@pytest.mark.parametrize("name", REFUSED)
def test_a_format_that_transformers_cannot_read_is_refused(name):
    with pytest.raises(TemplateError, match=REFUSED[name]):
        export(unrender.get_format(name))


def test_a_chat_template_in_no_known_format(read):
    with open(ACME, encoding="utf-8") as file:
        template = exported(file.read())
    call = '<use tool="find_train">\n<with key="to">  0042 </with> x</with>\n<with key="via">["a"]</with>\n</use>'
    text = f"Hm.\n</ponder>\n\nBefore.\n\n{call}\n\n{call}\nAfter.<|acme_end|>\n"
    prompt = "<|acme|>assistant\nOld.<|acme_end|>\n<|acme|>user\nGo.<|acme_end|>\n<|acme|>assistant\n<ponder>\n"
    arguments = {"to": "  0042 </with> x", "via": ["a"]}
    assert read(template, text, prompt) == ("Hm.", "Before.\nAfter.", [("find_train", arguments)] * 2)


@pytest.mark.parametrize(
    ("prompt", "text", "expected"),
    [
        ("<a>user <think>x</think> <a>bot\n", "Use <think> tags.", (None, "Use <think> tags.", [])),
        ("", "<think>At `</think>`.</think>Use `<tool_call>`.", ("At `</think>`.", "Use `<tool_call>`.", [])),
        ("<a>user Hi <a>bot\n<think>\n", "Hm.\n</think>\n\nYes.", ("Hm.", "Yes.", [])),
        ("<a>user Hi <a>bot\n<think>\n\n</think>\n\n", "Yes.", (None, "Yes.", [])),
    ],
)
def test_a_format_fits_any_role_marker(read, prompt, text, expected):
    assert read(export(unrender.get_format("hermes")).template, text, prompt) == expected


def test_calls_without_markers(read):
    template = export(unrender.get_format("llama3_json")).template
    call = '{"name": "find_train", "parameters": {"to": "a}; b"}}'
    assert read(template, f"<|python_tag|>{call}; {call}<|eom_id|>")[2] == [("find_train", {"to": "a}; b"})] * 2
    assert read(template, f"Send {call} to it.") == (None, f"Send {call} to it.", [])


def test_a_name_with_no_marker_counts_only_where_a_message_begins(read):
    template = export(unrender.get_format("glm4_9b")).template
    assert read(template, '\nExample\n{"to": "Oslo"}') == (None, 'Example\n{"to": "Oslo"}', [])


def test_an_id_that_holds_the_name_is_kept():
    chat_parsing = pytest.importorskip("transformers.utils.chat_parsing")
    format = unrender.get_format("kimi_k2")
    message = chat_parsing.parse_response(format.example(), export(format).template, prefix="")
    assert message["tool_calls"][0]["id"] == "functions.find_train:0"


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (with_calls("<go {{ name }}>" + each_argument("<a {{ key }}>{{ value }}</a>") + "</go>"), "not JSON"),
        (
            with_calls("<go {{ name }}>{ " + each_argument('"{{ key }}": "{{ value }}"', ", ") + " }</go>"),
            "would (fail|read)",
        ),
    ],
)
def test_what_transformers_would_misread_is_refused(source, reason):
    with pytest.raises(TemplateError, match=reason):
        exported(source)


def test_the_same_tags_with_json_values_are_not_refused():
    source = with_calls("<go {{ name }}>" + each_argument(f"<a {{{{ key }}}}>{VALUE}</a>") + "</go>")
    assert exported(source)["fields"]["tool_calls"]["content"] == "xml-inline"


def test_the_command_prints_what_template_takes(run, tmp_path):
    (tmp_path / "t.jinja").write_text(chat("{{ m.content }}" + each_call(f"<go {{{{ name }}}}>{JSON}</go>")))
    done = run("derive", str(tmp_path / "t.jinja"), "-o", "response-template")
    (tmp_path / "t.json").write_text(done.out)
    parsed = run("parse", "--template", str(tmp_path / "t.json"), stdin='On it.<go find>{"a": 1}</go><|done|>')
    message = json.loads(parsed.out)
    assert (message["content"], message["tool_calls"][0]["function"]) == (
        "On it.",
        {"name": "find", "arguments": '{"a": 1}'},
    )


def test_a_key_that_a_transform_cannot_name_is_refused():
    spec = 'version = 1\nname = "acme"\n[calls]\nopen = "<go>"\nclose = "</go>"\narguments_keys = "{a}b"'
    with pytest.raises(TemplateError, match="no response template can express"):
        export(unrender.load_format(spec))


def test_a_spec_with_habits_for_calls_and_no_calls_is_exported():
    spec = 'version = 1\nname = "acme"\n[render]\npython_types = ["null"]'
    assert "tool_calls" not in export(unrender.load_format(spec)).template["fields"]

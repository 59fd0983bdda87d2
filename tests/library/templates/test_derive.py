"""Each generation here is written out from its template, never rendered by the code under test."""

import json

import pytest

import unrender
from library.templates.authoring import ACME, JSON, VALUE, chat, each_argument, each_call, field, with_calls
from unrender.errors import TemplateError
from unrender.templates.derive import derive
from unrender.templates.sandbox import ChatTemplate
from unrender.templates.turns import Turns

PROPERTIES = {"to": {"type": "string"}, "seats": {"type": "array", "items": {"type": "integer"}}}
TOOLS = [{"name": "book", "parameters": {"properties": PROPERTIES}}, {"name": "wait"}]
CALLS = [("book", {"to": "7", "seats": [1, 2]}), ("wait", {})]
ARGUMENTS = '{"to": "7", "seats": [1, 2]}'

LITERAL = """{% macro literal(value) -%}
{% if value is string %}<q>{{ value }}<q>
{%- elif value is mapping %}{{ '{' }}{% for key, item in value.items() %}{{ key }}:{{ literal(item) }}\
{{ ',' if not loop.last }}{% endfor %}{{ '}' }}
{%- elif value is sequence %}[{% for item in value %}{{ literal(item) }}{{ ',' if not loop.last }}{% endfor %}]
{%- else %}{{ value | tojson }}{% endif %}
{%- endmacro %}"""
ELEMENT = """{% macro element(key, value) -%}
<x:{{ key }}>
{%- if value is mapping %}{% for k, item in value.items() %}{{ element(k, item) }}{% endfor %}
{%- elif value is sequence and value is not string %}{% for item in value %}{{ element('item', item) }}{% endfor %}
{%- else %}{{ value if value is string else value | tojson }}{% endif -%}
</x:{{ key }}>
{%- endmacro %}"""
KEYWORDS = each_argument("{{ key }}={{ value | tojson }}", ", ")
GUARDED = "{% if value is string and '<' in value %}<raw[{{ value }}]raw>{% else %}" + VALUE + "{% endif %}"

SHAPES = {
    "object": (
        with_calls('⟦do⟧{{ {"op": name, "with": arguments} | tojson }}⟦/do⟧'),
        f'⟦do⟧{{"op": "book", "with": {ARGUMENTS}}}⟦/do⟧⟦do⟧{{"op": "wait", "with": {{}}}}⟦/do⟧',
    ),
    "list of objects named by their key": (
        with_calls("{{ {name: arguments} | tojson }}", "[[GO]][", ", ", "][[/GO]]"),
        f'[[GO]][{{"book": {ARGUMENTS}}}, {{"wait": {{}}}}][[/GO]]',
    ),
    "list in OpenAI's shape": (
        with_calls(
            '{"type":"function","function":{"name":"{{ name }}","arguments":' + JSON + "}}", "<c>[", ",", "]</c>"
        ),
        f'<c>[{{"type":"function","function":{{"name":"book","arguments":{ARGUMENTS}}}}},'
        '{"type":"function","function":{"name":"wait","arguments":{}}}]</c>',
    ),
    "objects under a heading": (
        with_calls('{{ {"fn": name, "kw": arguments} | tojson }}', "\n=== TOOLS ===\n", "\n", "\n=== END ==="),
        f'=== TOOLS ===\n{{"fn": "book", "kw": {ARGUMENTS}}}\n{{"fn": "wait", "kw": {{}}}}\n=== END ===',
    ),
    "python over several lines": (
        with_calls("<run>{{ name }}(\n" + each_argument("  {{ key }} = {{ value | tojson }},\n") + ")</run>"),
        '<run>book(\n  to = "7",\n  seats = [1, 2],\n)</run><run>wait(\n)</run>',
    ),
    "json in a section": (
        with_calls("<|fn|>{{ name }}<|in|>" + JSON + "<|/fn|>", "<|fns|>", "", "<|/fns|>"),
        f"<|fns|><|fn|>book<|in|>{ARGUMENTS}<|/fn|><|fn|>wait<|in|>{{}}<|/fn|><|/fns|>",
    ),
    "json from a string": (
        with_calls("@@run@@{{ name + '@@on@@' + arguments }}"),
        f"@@run@@book@@on@@{ARGUMENTS}@@run@@wait@@on@@{{}}",
    ),
    "json with a marker between calls": (
        with_calls("{{ name }}<|in|>" + JSON, "<|fns|>", "<|and|>", "<|/fns|>"),
        f"<|fns|>book<|in|>{ARGUMENTS}<|and|>wait<|in|>{{}}<|/fns|>",
    ),
    "json after words": (
        with_calls("Tool: {{ name }}\nInput: " + JSON, between="\n"),
        f"Tool: book\nInput: {ARGUMENTS}\nTool: wait\nInput: {{}}",
    ),
    "framed tags": (
        with_calls(
            "<job>\n<op={{ name }}>\n" + each_argument(f"<in={{{{ key }}}}>\n{VALUE}\n</in>\n") + "</op>\n</job>"
        ),
        "<job>\n<op=book>\n<in=to>\n7\n</in>\n<in=seats>\n[1, 2]\n</in>\n</op>\n</job><job>\n<op=wait>\n</op>\n</job>",
    ),
    "tags with the name in the closer": (
        with_calls("<op:{{ name }}>" + each_argument(f"<k>{{{{ key }}}}</k><v>{GUARDED}</v>") + "</op:{{ name }}>"),
        "<op:book><k>to</k><v><raw[7]raw></v><k>seats</k><v>[1, 2]</v></op:book><op:wait></op:wait>",
    ),
    "elements": (
        ELEMENT + with_calls('<op id="{{ name }}">' + each_argument("{{ element(key, value) }}") + "</op>"),
        '<op id="book"><x:to>7</x:to><x:seats><x:item>1</x:item><x:item>2</x:item></x:seats></op><op id="wait"></op>',
    ),
    "python": (
        with_calls("{{ name }}(" + KEYWORDS + ")", "«py»[", ", ", "]«/py»"),
        '«py»[book(to="7", seats=[1, 2]), wait()]«/py»',
    ),
    "delimited strings": (
        LITERAL + with_calls("<go>run:{{ name }}{{ literal(arguments) }}</go>"),
        "<go>run:book{to:<q>7<q>,seats:[1,2]}</go><go>run:wait{}</go>",
    ),
}
HERMES = each_call('<tool_call>\n{{ {"name": name, "arguments": arguments} | tojson }}\n</tool_call>', between="\n")


def derived(source):
    return derive(Turns(ChatTemplate(source)))


def meaning(text, format, tools=TOOLS, **given):
    """The spec is loaded again, since that is what the user gets."""
    result = unrender.parse(text, unrender.load_format(format.source), tools=tools, **given)
    message = result.message
    functions = [call["function"] for call in message.get("tool_calls", ())]
    calls = [(function["name"], json.loads(function["arguments"])) for function in functions]
    return message.get("reasoning_content"), message["content"], calls


@pytest.mark.parametrize("shape", SHAPES)
def test_unseen_markers(shape):
    source, calls = SHAPES[shape]
    found = derived(source)
    assert (found.base, found.missing, found.is_verified) == (None, [], True)
    assert meaning(f"<mull>Hm.</mull>On it.{calls}<|done|>", found.format) == ("Hm.", "On it.", CALLS)


def test_messages_with_headers():
    parts = field("reasoning_content", "<|lane|>plan<|say|>", "<|cut|><|bot|>")
    parts += field("content", "<|lane|>reply<|say|>", "") + "{{ '<|cut|><|bot|>' if m.content and m.tool_calls }}"
    found = derived(chat(parts + each_call("<|lane|>tool.{{ name }}<|say|>" + JSON, between="<|cut|><|bot|>")))
    bodies = ["plan<|say|>Hm.", "reply<|say|>On it.", f"tool.book<|say|>{ARGUMENTS}", "tool.wait<|say|>{}"]
    assert meaning("<|cut|><|bot|>".join(f"<|lane|>{body}" for body in bodies), found.format) == (
        "Hm.",
        "On it.",
        CALLS,
    )


def test_types_on_the_wire_need_no_tools():
    argument = '<in key="{{ key }}" kind="{{ "text" if value is string else "data" }}">' + VALUE + "</in>"
    found = derived(with_calls("<op {{ name }}>" + each_argument(argument) + "</op>"))
    text = '<op book><in key="to" kind="text">7</in><in key="seats" kind="data">7</in></op>'
    assert meaning(text, found.format, tools=None)[2] == [("book", {"to": "7", "seats": 7})]


@pytest.mark.parametrize(
    ("layout", "text"),
    [
        ("<op>{{ call | tojson }}</op>", '<op>{"id":"k42","function":{"name":"wait","arguments":{}}}</op>'),
        ("<op>{{ call.id }}<is>{{ name }}<in>" + JSON + "</op>", "<op>k42<is>wait<in>{}</op>"),
        (
            '<op>{{ {"f": name, "a": arguments, "ref": call.id} | tojson }}</op>',
            '<op>{"f":"wait","a":{},"ref":"k42"}</op>',
        ),
    ],
)
def test_a_written_id_is_kept(layout, text):
    assert unrender.parse(text, derived(with_calls(layout)).format).message["tool_calls"][0]["id"] == "k42"


def test_a_name_that_shows_only_in_the_id():
    found = derived(with_calls("<op>{{ call.id }}<in>" + JSON + "</op>"))
    assert meaning("<op>functions.wait:0<in>{}</op>", found.format)[2] == [("wait", {})]


@pytest.mark.parametrize(
    "source",
    [
        chat("<mull>{{ m.reasoning_content }}</mull>{{ m.content }}", prefill="<mull>"),
        chat(field("thinking", "", "</mull>") + "{{ m.content }}", prefill="<mull>"),
        chat("{{ m.content }}", prefill="<mull>{{ '</mull>' if not enable_thinking }}"),
        chat("{{ m.content.split('</mull>')[-1] }}"),
    ],
    ids=["always opened", "opened by the prompt alone", "only in the prompt", "only removed from history"],
)
def test_reasoning_without_tools(source):
    found = derived(source)
    assert meaning("Hm.</mull>Yes.<|done|>", found.format, prompt="<|bot|><mull>") == ("Hm.", "Yes.", [])
    assert "the template writes no calls, so the spec parses only reasoning" in found.missing


def test_a_built_in_format_keeps_its_tolerance():
    found = derived(chat("{{ m.content }}" + HERMES, end="<|im_end|>"))
    assert (found.base.name, found.is_base) == ("hermes", True)
    assert meaning('<tool_call>{"name": "wait"}', found.format)[2] == [("wait", {})]


def test_a_built_in_format_gains_the_templates_own_markers():
    found = derived(chat(field("reasoning_content", "<mull>", "</mull>") + "{{ m.content }}" + HERMES))
    assert (found.base.name, found.is_base) == ("hermes", False)
    assert meaning("<mull>Hm.</mull>Yes.<|done|>", found.format) == ("Hm.", "Yes.", [])


def test_other_keys_are_not_the_built_in_format():
    found = derived(chat("{{ m.content }}" + HERMES.replace('"arguments"', '"input"')))
    assert found.base is None
    assert meaning(f'<tool_call>{{"name": "book", "input": {ARGUMENTS}}}</tool_call>', found.format)[2] == CALLS[:1]


@pytest.mark.parametrize("tools", ["<|tool_list_start|>{{ tools }}", "List of tools: [{{ tools }}]"])
def test_a_fingerprint_names_a_format_that_is_not_rendered(tools):
    found = derived(tools + chat("{{ m.content }}"))
    assert (found.base.name, found.is_verified) == ("lfm2", False)


@pytest.mark.parametrize(
    ("instructions", "base"),
    [
        ('Write <tool_call>{"name": …, "arguments": …}</tool_call>.', "hermes"),
        ("Write <tool_call>name\n<arg_key>key</arg_key>\n<arg_value>value</arg_value>\n</tool_call>.", "glm47"),
        ("{% if tools %}{{ raise_exception('No tools.') }}<tool_call></tool_call>{% endif %}", None),
    ],
)
def test_instructions_name_a_format_that_is_not_rendered(instructions, base):
    assert derived(instructions + chat("{{ m.content }}")).base == base


def test_a_template_may_need_variables_of_its_own():
    assert derived("{{ 'Use ' + functions + ' on ' + day }}" + chat("{{ m.content }}" + HERMES)).base == "hermes"


def test_values_that_the_template_damages_are_reported():
    found = derived(with_calls("<op {{ name }}>" + each_argument("<in {{ key }}>{{ value | trim }}</in>") + "</op>"))
    assert found.missing == ["these test messages change when they are rendered and parsed back: awkward values"]
    assert not found.is_verified


def test_calls_that_no_spec_can_express_are_refused():
    with pytest.raises(TemplateError, match=r"cannot build a parser for .*zq_key_a is 42"):
        derived(with_calls("{{ name }} where " + each_argument("{{ key }} is {{ value }}", " and ")))


def test_the_printed_spec_is_loaded_by_format(run, tmp_path):
    done = run("derive", ACME)
    assert done.status == 0
    assert "found: reasoning in <ponder> … </ponder>" in done.err
    (tmp_path / "acme.toml").write_text(done.out)
    message = run("parse", "-f", tmp_path / "acme.toml", stdin='<use tool="wait">\n</use><|acme_end|>').only
    assert (message["content"], message["tool_calls"][0]["function"]) == (None, {"name": "wait", "arguments": "{}"})


def test_markers_cannot_act_on_the_terminal(run):
    done = run("derive", "-", stdin=chat(field("reasoning", "<\x1b[2J\x9b>", "</mull>") + "{{ m.content }}"))
    assert not {"\x1b", "\x9b"} & set(done.out + done.err)
    assert unrender.load_format(done.out).spec.reasoning[0].open[0].text == "<\x1b[2J\x9b>"


def test_a_template_that_fails_on_a_call_without_text():
    source = (
        "{% for m in messages %}<|{{ m.role }}|>{{ m.content[0].kind if m.tool_calls }}{{ m.content }}"
        "{% for call in m.tool_calls %}<do>{{ call.function | tojson }}</do>{% endfor %}<|done|>{% endfor %}"
        "{% if add_generation_prompt %}<|assistant|>{% endif %}"
    )
    derived = derive(Turns(ChatTemplate(source)))
    message = unrender.parse('<do>{"name": "wait", "arguments": {}}</do>', derived.format).message
    assert derived.is_verified
    assert [call["function"]["name"] for call in message["tool_calls"]] == ["wait"]

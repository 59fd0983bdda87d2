"""A valid template has no flaw, and each fault that is put into it gives its own flaw and no other."""

import pytest

from unrender.templates.lint import lint
from unrender.templates.sandbox import ChatTemplate
from unrender.templates.turns import Turns

TOOLS = "{% for tool in tools or [] %}<|tool|>{{ tool | tojson }}<|done|>{% endfor %}"
PARTS = "{% for part in m.content or [] %}{{ part.text }}{% endfor %}"
CONTENT = "{% if m.content is string %}{{ m.content }}{% else %}" + PARTS + "{% endif %}"
ROLE = "<|{{ m.role }}|>"
CALLS = "m.tool_calls or []"
ARGUMENTS = "{{ arguments if arguments is string else arguments | tojson }}"
PROMPT = "{% if add_generation_prompt %}<|assistant|>{% endif %}"
SOUND = f"""{TOOLS}
{{%- for m in messages %}}
<|{{{{ m.role }}}}|>{CONTENT}
{{%- for call in {CALLS} %}}{{% set arguments = call.function.arguments -%}}
<go {{{{ call.function.name }}}}>{ARGUMENTS}</go>
{{%- endfor %}}<|done|>
{{%- endfor %}}
{PROMPT}"""


def tags(value):
    refusal = "{% if arguments is string %}{{ raise_exception('Decode them.') }}{% endif %}"
    return refusal + "{% for key, value in arguments.items() %}<a {{ key }}>{{ " + value + " }}</a>{% endfor %}"


def flaws(old="", new="", source=SOUND):
    assert old in source
    return lint(Turns(ChatTemplate(source.replace(old, new, 1)))).flaws


def test_a_sound_template_has_no_flaw():
    assert lint(Turns(ChatTemplate(SOUND))) == ([], [])


@pytest.mark.parametrize(("separator", "kinds"), [("", ["parallel-calls-joined"]), (", ", [])])
def test_a_json_list_of_calls_needs_commas(separator, kinds):
    call = '{"name": "{{ call.function.name }}", "arguments": ' + ARGUMENTS + " }" + only_if("not loop.last", separator)
    as_list = only_if("loop.first", "[TOOL_CALLS][") + call + only_if("loop.last", "]")
    assert [flaw.kind for flaw in flaws("<go {{ call.function.name }}>" + ARGUMENTS + "</go>", as_list)] == kinds


def parameters(written, condition="true"):
    """Write a tool with a loop over its parameters."""
    loop = f"{{% for key, field in tool.function.parameters.properties.items() if {condition} %}}"
    start = "{{ tool.function.name }} {{ tool.function.description }} {{ tool.function.parameters['$defs'] }}"
    return start + loop + "{{ key }} {{ " + written + " }}{% endfor %}"


def only_if(condition, text):
    return f"{{% if {condition} %}}{text}{{% endif %}}"


def thinking(condition):
    return PROMPT.replace("|>", "|><think>" + only_if(condition, "</think>"))


FAULTS = [
    ("{{ tool | tojson }}", parameters("field", "key != 'type'"), "tool-details-dropped.keyword", 1),
    ("{{ tool | tojson }}", parameters("dict(field, anyOf=none)"), "tool-details-dropped", 1),
    ("{{ tool | tojson }}", parameters("dict(field, const=none)"), "tool-details-dropped", 1),
    ("in messages", "in messages if m.role != 'system' or m in messages[:2]", "message-dropped", 4),
    ("in messages", "in messages if m.role != 'developer'", "message-dropped", 2),
    ("in messages", "in messages if m.role in ['system', 'user', 'assistant', 'tool']", "no-developer-role", 2),
    ("m.content is string", "m.content is string or m.role == 'system'", "text-parts", 2),
    ("m.content or []", "(m.content or [])[:1 if m.role == 'assistant' else 9]", "text-parts", 3),
    (PARTS, "", "text-parts-unsupported", 1),
    (PARTS, only_if("m.content == []", "{{ m.content[0].text }}") + PARTS, "empty-list-content", 2),
    (ROLE, only_if("loop.first or not m.role == loop.previtem.role == 'assistant'", ROLE), "turn-not-opened", 4),
    (TOOLS, TOOLS + only_if("results", "{{ '<tool_result>' }}"), "result-markers-unused", 3),
    (TOOLS, "", "tools-dropped", 1),
    ("tools or []", "(tools or [])[:1]", "tools-dropped", 1),
    ("tools or []", "tools or [] if messages[0].role != 'system'", "tools-dropped", 2),
    ("tool | tojson", "tool.function.name ~ tool.function.parameters | tojson", "tool-details-dropped", 1),
    ("tool | tojson", "tool | tojson + tool.function.description", "tools-crash", 1),
    ("in messages", "in messages if m.role != 'system'", "message-dropped", 2),
    ("in messages", "in messages if m.role != 'tool'", "results-dropped", 3),
    (CONTENT, only_if("not (m.role == 'tool' == loop.previtem.role)", CONTENT), "results-dropped", 4),
    (CALLS, "[]", "calls-dropped", 2),
    (CALLS, "m.tool_calls or [] if not m.content", "calls-dropped", 2),
    (CALLS, "(m.tool_calls or [])[:1]", "parallel-calls-dropped", 2),
    (CONTENT, only_if("not m.tool_calls", CONTENT), "text-dropped", 2),
    (PARTS, PARTS + "{{ m.content if m.content is none }}", "null-content", 2),
    ("m.content or []", "m.content", "null-content", 2),
    (ARGUMENTS, "{{ arguments | tojson }}", "arguments-encoded-twice", 2),
    (ARGUMENTS, "{{ arguments }}", "arguments-as-python", 2),
    (ARGUMENTS, "{{ '' + arguments }}", "object-arguments-crash", 2),
    (ARGUMENTS, "{{ dict(arguments.items()) | tojson }}", "text-arguments-crash", 2),
    (ARGUMENTS, "{{ (arguments if arguments is mapping else {}) | tojson }}", "arguments-dropped", 2),
    (TOOLS, TOOLS + "{{ messages | length }}", "history-changes", 3),
    (TOOLS, TOOLS + "{{ strftime_now('%H:%M') }}", "time-in-prompt", 1),
    (PROMPT, PROMPT.replace("assistant", "model"), "generation-prompt-differs", 3),
    (PROMPT, "", "no-generation-prompt", 1),
    ("if add_generation_prompt", "if messages[-1].role == 'user'", "no-generation-prompt", 3),
    (PROMPT, PROMPT.replace("|>", "|><think>\n"), "reasoning-removed", 3),
    (
        CONTENT,
        "{{ '<think>' + m.thinking + '</think>' if m.thinking and loop.last }}" + CONTENT,
        "reasoning-removed",
        3,
    ),
    (CALLS, "(raise_exception('One!') if (m.tool_calls or [])[1:] else m.tool_calls or [])", "unsupported", 2),
]


@pytest.mark.parametrize(("old", "new", "kind", "length"), FAULTS, ids=[fault[2] for fault in FAULTS])
def test_a_fault_gives_its_flaw_with_the_shortest_conversation(old, new, kind, length):
    found = flaws(old, new)
    assert {flaw.kind for flaw in found} == {kind}
    assert len(found[0].messages) == length


@pytest.mark.parametrize(
    ("value", "kind", "details"),
    [
        ("value if value is string else value | tojson", None, []),
        ("value | trim if value is string else value | tojson", "value-changed", ['parsed as "indented"']),
        ("value | replace('<', '&lt;') if value is string else value | tojson", "value-changed", ['"a &lt; b && c"']),
        ("value", "value-as-python", ["None", "['a, b'", "{'rows'"]),
    ],
)
def test_values_that_do_not_survive(value, kind, details):
    found = [flaw for flaw in flaws(ARGUMENTS, tags(value)) if flaw.kind != "unsupported"]
    assert [flaw.kind for flaw in found] == [kind] * len(details)
    assert all(detail in flaw.detail for detail, flaw in zip(details, found, strict=True))


def test_tools_at_the_latest_question_are_no_fault():
    moved = SOUND.replace(TOOLS, "").replace("<|{{ m.role", "{% if loop.last %}" + TOOLS + "{% endif %}<|{{ m.role")
    assert "instructions-move" in {flaw.kind for flaw in lint(Turns(ChatTemplate(moved))).flaws}


def test_a_flaw_has_its_line():
    assert flaws("m.content or []", "m.content")[0].line == 3
    assert flaws(ARGUMENTS, "{{ '' + arguments }}")[0].line == 5


def test_endless_recursion_on_one_schema_is_a_flaw_and_no_refusal():
    macro = "{% macro name(type) %}{{ type if type is string else name(type) }}{% endmacro %}"
    types = "{% for p in tool.function.parameters.properties.values() %}{{ name(p.type or '') }}{% endfor %}"
    [flaw] = flaws(TOOLS, macro + TOOLS.replace("<|done|>", types))
    assert (flaw.kind, "recurses" in flaw.detail) == ("tools-crash", True)


def test_a_template_without_tools_gets_one_flaw():
    source = "{% for m in messages %}" + ROLE + CONTENT + "<|done|>{% endfor %}" + PROMPT
    assert [flaw.kind for flaw in flaws(source=source)] == ["no-tools"]


def test_a_lost_parameter_is_shown_with_the_smallest_tool():
    [flaw] = flaws("{{ tool | tojson }}", parameters("field", "key not in ['type', 'items']"))
    assert flaw.detail.endswith("`type`, `items`")
    assert [*flaw.variables["tools"][0]["function"]["parameters"]["properties"]] == ["type"]


def test_a_refusal_does_not_hide_a_lost_message():
    refusal = only_if("messages[1:] and messages[1].role == 'system'", "{{ raise_exception('One!') }}")
    found = flaws("in messages", "in messages if m.role != 'system' or m == messages[0]", refusal + SOUND)
    assert [flaw.kind for flaw in found] == ["message-dropped"]


@pytest.mark.parametrize(
    ("closes", "kinds"),
    [("not loop.last and loop.nextitem.role == 'user'", []), ("false", ["turn-not-closed"])],
)
def test_a_result_inside_the_assistants_turn(closes, kinds):
    source = (
        TOOLS.replace("<|tool|>", "<|turn|>tools ")
        + "{% for m in messages %}"
        + only_if("m.role != 'tool' and (loop.first or m.role == 'user' or loop.previtem.role != 'tool')", "<|turn|>")
        + only_if(
            "m.role != 'tool' and (loop.first or m.role == 'user' or loop.previtem.role != 'tool')", "{{ m.role }} "
        )
        + CONTENT
        + "{{ m.tool_calls | tojson if m.tool_calls }}"
        + only_if(f"(({closes}) if m.role == 'tool' else not m.tool_calls)", "<|done|>")
        + "{% endfor %}"
    )
    assert [flaw.kind for flaw in flaws(source=source) if flaw.kind.startswith("turn-")] == kinds


@pytest.mark.parametrize(
    "turn",
    [
        "<|{{ m.role }}|>name<|body|>TEXT<|done|>",
        "<|turn|><|{{ m.role }}|><|text|>TEXT<|end_text|><|done|>",
        "<|{{ m.role }}|>TEXT",
    ],
)
def test_other_layouts_of_turn_markers_are_balanced(turn):
    source = "<|turn|>Rules.<|done|>{% for m in messages %}" + turn.replace("TEXT", CONTENT + "{{ m.tool_calls }}")
    assert not [flaw for flaw in flaws(source=source + "{% endfor %}") if flaw.kind.startswith("turn-")]


@pytest.mark.parametrize(
    ("closes_reasoning", "kinds"),
    [
        ("enable_thinking is false", []),
        ("enable_thinking is defined", ["thinking-switch"]),
        ("enable_thinking is false and not tools", ["thinking-switch"]),
        ("enable_thinking is false or messages[-1].role == 'tool'", ["thinking-switch-limited"]),
        ("namespace(enable_thinking=false).enable_thinking", []),
        ("enable_thinking is false and missing.key", ["crash"]),
    ],
)
def test_the_thinking_switch(closes_reasoning, kinds):
    found = flaws(PROMPT, thinking(closes_reasoning))
    assert [flaw.kind for flaw in found if flaw.kind != "reasoning-removed"] == kinds


CHATML = """{% for tool in tools or [] %}<|im_start|>system\n{{ tool | tojson }}<|im_end|>{% endfor %}
{%- for m in messages %}
{{- '<|im_start|>' + m.role + '\\n' }}CONTENT
{%- for call in m.tool_calls or [] %}{% set arguments = call.function.arguments %}
{{- '<tool_call>{"name": "' + call.function.name + '", "arguments": ' }}ARGUMENTS
{{- '}</tool_call>' }}
{%- endfor %}
{{- '<|im_end|>' }}
{%- endfor %}
{{- '<|im_start|>assistant\\n' if add_generation_prompt }}{# The closing tag is </tool_call>. #}"""
CHATML = CHATML.replace("CONTENT", CONTENT).replace("ARGUMENTS", ARGUMENTS)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("", "", []),
        ("'}</tool_call>'", "'}<tool_call>'", [("call-not-closed", 7)]),
        ("'<|im_end|>' }}", "'<|im_end|>' if not m.tool_calls }}", [("turn-not-closed", 7)]),
        ("'<|im_end|>' }}", "'<|end_of_call|>' if m.tool_calls else '<|im_end|>' }}", []),
        ("assistant\\n' if", "assistant' if", [("generation-prompt-differs", 11)]),
    ],
)
def test_a_missing_end_of_a_call_or_a_turn_or_a_role_is_found_on_its_line(old, new, expected):
    assert [(flaw.kind, flaw.line) for flaw in flaws(old, new, CHATML)] == expected

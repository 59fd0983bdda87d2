"""A valid template has no flaw, and each fault that is put into it gives its own flaw and no other."""

import pytest

from unrender.templates.lint import lint
from unrender.templates.sandbox import ChatTemplate
from unrender.templates.turns import Turns

TOOLS = "{% for tool in tools or [] %}<|tool|>{{ tool | tojson }}<|done|>{% endfor %}"
CONTENT = "{{ m.content or '' }}"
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


def flaws(old="", new=""):
    assert old in SOUND
    return lint(Turns(ChatTemplate(SOUND.replace(old, new, 1)))).flaws


def test_a_sound_template_has_no_flaw():
    assert lint(Turns(ChatTemplate(SOUND))) == ([], [])


FAULTS = [
    (TOOLS, "", "tools-dropped", 1),
    ("tools or []", "(tools or [])[:1]", "tools-dropped", 1),
    ("tools or []", "tools or [] if messages[0].role != 'system'", "tools-dropped", 2),
    ("tool | tojson", "tool.function.name ~ tool.function.parameters | tojson", "tool-details-dropped", 1),
    ("tool | tojson", "tool | tojson + tool.function.description", "tools-crash", 1),
    ("in messages", "in messages if m.role != 'system'", "message-dropped", 2),
    ("in messages", "in messages if m.role != 'tool'", "results-dropped", 3),
    (CONTENT, "{{ m.content or '' if not (m.role == 'tool' == loop.previtem.role) }}", "results-dropped", 4),
    (CALLS, "[]", "calls-dropped", 2),
    (CALLS, "m.tool_calls or [] if not m.content", "calls-dropped", 2),
    (CALLS, "(m.tool_calls or [])[:1]", "parallel-calls-dropped", 2),
    (CONTENT, "{{ m.content if not m.tool_calls }}", "text-dropped", 2),
    (CONTENT, "{{ m.content }}", "null-content", 2),
    (CONTENT, "{{ m.content.strip() }}", "null-content", 2),
    (ARGUMENTS, "{{ arguments | tojson }}", "arguments-encoded-twice", 2),
    (ARGUMENTS, "{{ arguments }}", "arguments-as-python", 2),
    (ARGUMENTS, "{{ '' + arguments }}", "object-arguments-crash", 2),
    (ARGUMENTS, "{{ dict(arguments.items()) | tojson }}", "text-arguments-crash", 2),
    (ARGUMENTS, "{{ (arguments if arguments is mapping else {}) | tojson }}", "arguments-dropped", 2),
    (TOOLS, TOOLS + "{{ messages | length }}", "history-changes", 3),
    (TOOLS, TOOLS + "{{ strftime_now('%H:%M') }}", "history-changes", 1),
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
        ("value | trim if value is string else value | tojson", "value-changed", ['read as "indented"']),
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
    assert flaws(CONTENT, "{{ m.content }}")[0].line == 3
    assert flaws(ARGUMENTS, "{{ '' + arguments }}")[0].line == 5


def test_endless_recursion_on_one_schema_is_a_flaw_and_no_refusal():
    macro = "{% macro name(type) %}{{ type if type is string else name(type) }}{% endmacro %}"
    types = "{% for p in tool.function.parameters.properties.values() %}{{ name(p.type or '') }}{% endfor %}"
    [flaw] = flaws(TOOLS, macro + TOOLS.replace("<|done|>", types))
    assert (flaw.kind, "recurses" in flaw.detail) == ("tools-crash", True)

"""With --template, `check` says what the template does to this request."""

import pytest

from cli.checks.staging import asks, calls, request, result

TOOLS = "{% for tool in tools or [] %}{{ tool | tojson }}{% endfor %}"
CALLS = (
    "{% for call in message.tool_calls or [] %}<tool_call>\n"
    '{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}'
    "\n</tool_call>{% endfor %}"
)


def template(tools=TOOLS, keeps="true", calls=CALLS, guard=""):
    turn = "<|im_start|>{{ message.role }}\n{{ message.content or '' }}" + calls + "<|im_end|>\n"
    loop = "{% for message in messages if " + keeps + " %}" + guard + turn + "{% endfor %}"
    return tools + loop + "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"


RAISES = "{% if message.role == 'system' and not loop.first %}{{ raise_exception('Too late.') }}{% endif %}"


@pytest.mark.parametrize(
    ("source", "kinds", "detail"),
    [
        (template(), [], ""),
        (template(tools=""), ["tools-not-in-prompt"], "book_room"),
        (template(keeps="message.role != 'tool'"), ["message-dropped"], "message 3 (tool)"),
        (template(keeps="message.role != 'system'"), ["message-dropped"], "message 4 (system)"),
        (template(calls=""), ["message-dropped"], "a call in message 2"),
        (template(guard=RAISES), ["template-error"], "Too late."),
    ],
)
def test_what_the_template_does_to_the_request(source, kinds, detail, run, tmp_path):
    (path := tmp_path / "chat.jinja").write_text(source)
    history = asks("Use book_room."), calls("a"), result("a"), {"role": "system", "content": "Be brief."}
    report = run("check", "--template", str(path), stdin={"raw": "No.", "finish": "stop", **request(*history)}).only
    assert [each["kind"] for each in report["findings"]] == kinds
    assert all(detail in each["examples"][0]["detail"] for each in report["findings"])
    assert report["outcome"] == ("faulty" if kinds else "clean")

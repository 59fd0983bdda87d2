import json

import pytest


def text(*cities):
    return "".join(f'<tool_call>{{"name": "train", "arguments": {{"city": "{city}"}}}}</tool_call>' for city in cities)


def sent(**cities):
    functions = {id: {"name": "train", "arguments": json.dumps({"city": city})} for id, city in cities.items()}
    return {"content": None, "tool_calls": [{"id": id, "function": each} for id, each in functions.items()]}


@pytest.mark.parametrize(
    ("server_message", "ids"),
    [
        (sent(a="Oslo", b="Wick"), ["a", "b"]),
        (sent(b="Wick"), [None, "b"]),
        (sent(a="Wick", b="Oslo"), ["b", "a"]),
        (sent(a="changed", b="Wick"), ["a", "b"]),
    ],
)
def test_a_call_has_the_id_that_the_client_got(server_message, ids, run):
    saved = run("parse", "-o", "record", stdin={"raw": text("Oslo", "Wick"), "server_message": server_message}).only
    shown = [call["id"] for call in saved["message"]["tool_calls"]]
    assert [None if id.startswith("call_") else id for id in shown] == ids
    assert run("parse", stdin=saved).only == saved["message"]


def test_what_the_client_received_stands_beside_the_parse(run):
    leaked = {"role": "assistant", "content": text("Oslo"), "reasoning_content": "Hm."}
    records = [{"raw": f"<think>Hm.</think>{text('Oslo')}", "server_message": leaked}, {"raw": "Hi"}]
    first, second = run("parse", "--received", "--reasoning-key", "reasoning", stdin=records).lines
    assert (first["content"], first["reasoning"], len(first["tool_calls"])) == (None, "Hm.", 1)
    assert first["received"] == {"role": "assistant", "content": text("Oslo"), "reasoning": "Hm."}
    assert second == {"role": "assistant", "content": "Hi", "received": None}
    completion = run("parse", "--received", "-o", "completion", "--reasoning-key", "thinking", stdin=records[0]).only
    assert completion["choices"][0]["message"]["thinking"] == completion["received"]["thinking"] == "Hm."


@pytest.mark.parametrize(("columns", "titles_on_the_first_line"), [(80, False), (120, True)])
def test_a_terminal_shows_arguments_as_they_were_sent(columns, titles_on_the_first_line, screen):
    broken = {"tool_calls": [{"function": {"name": "train", "arguments": '{"city": "Os\x1b[2J'}}]}
    shown = screen("parse", "--received", stdin={"raw": text("Oslo"), "server_message": broken}, columns=columns)
    assert 'city: "Oslo"' in shown and r'{"city": "Os\x1b[2J' in shown
    assert ("the client received" in shown.split("\n")[0]) == titles_on_the_first_line

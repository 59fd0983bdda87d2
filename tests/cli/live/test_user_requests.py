import json

import pytest

from mock_model import CALL, CALL_TEXT, found
from proxy_setup import CHAT

FUNCTION = {"name": "get_weather", "description": "", "parameters": {"type": "object"}}
TOOLS = [{"type": "function", "function": FUNCTION}]
MESSAGES = {
    "model": "m",
    "max_tokens": 50,
    "system": "Be brief.",
    "messages": [{"role": "user", "content": "Paris?"}],
    "tools": [{"name": "get_weather", "input_schema": {"type": "object"}}],
    "stream": True,
}
RESPONSES = {
    "model": "m",
    "max_output_tokens": 50,
    "instructions": "Be brief.",
    "input": "Paris?",
    "tools": [{"type": "function", **FUNCTION}],
}


def asking(text):
    return {"model": "other", "messages": [{"role": "user", "content": text}], "tools": TOOLS, "seed": 7}


@pytest.mark.parametrize(
    "holder",
    [lambda body: body, lambda body: {"raw": "Hello", "request": body}],
    ids=["request", "record"],
)
def test_only_the_users_requests_are_sent(run, server, holder):
    done = run("check", server.url, "--requests", "-", stdin=[holder(asking("A?")), holder(asking("B?"))])
    assert (done.status, done.only["generations"]) == (0, 2)
    assert server.chats == [asking(text) | {"model": "m", "logprobs": True} for text in ("A?", "B?")]


@pytest.mark.parametrize("after", ["", '\nIt fails with:\n\n{"error": {"code": 500, "message": "Failed to parse"}}\n'])
def test_a_pasted_curl_command_is_a_request(run, server, after):
    paste = f"curl http://localhost:8080/v1/chat/completions -d '{json.dumps(asking('A?'))}'\n{after}"
    done = run("check", server.url, "--requests", "-", stdin=paste)
    assert (done.status, done.err, [body["seed"] for body in server.chats]) == (0, "", [7])


def test_a_request_keeps_its_model_if_the_server_has_it(run, server):
    server.models = [{"id": "m"}, {"id": "other"}]
    run("check", server.url, "--requests", "-", stdin=asking("A?"))
    run("check", server.url, "--requests", "-", "--model", "m", stdin=asking("A?"))
    assert [body["model"] for body in server.chats] == ["other", "m"]


def test_repeat_gives_each_faults_rate(run, server):
    server.message = lambda body: {"content": CALL_TEXT} if len(server.chats) % 5 in (1, 2) else {"tool_calls": [CALL]}
    args = ["check", server.url, "--requests", "-", "--repeat", "5"]
    [finding] = run(*args, stdin=asking("A?")).only["findings"]
    assert (finding["kind"], finding["count"], finding["rate"], len(server.chats)) == ("leaked-call", 2, 0.4, 5)
    done = run(*args, "-o", "pretty", "--max-rate", "0.5", stdin=asking("A?"))
    assert done.status == 0 and "in 2 of 5 generations (40%)" in done.out


def test_an_input_without_requests_sends_nothing(run, server):
    done = run("check", server.url, "--requests", "-", stdin=CALL_TEXT)
    assert (done.status, server.mock.seen) == (2, []) and "holds no request" in done.err


@pytest.mark.parametrize("body", [MESSAGES, RESPONSES])
@pytest.mark.parametrize("option", [[], ["--as-chat"]])
def test_another_api_is_sent_as_chat_on_request_or_if_the_server_lacks_it(run, server, body, option):
    done = run("check", server.url, "--requests", "-", *option, stdin=body)
    [chat] = server.chats
    assert chat["messages"] == [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Paris?"}]
    assert (chat["tools"], chat["max_tokens"], chat["stream"], done.status) == (TOOLS, 50, False, 0)
    assert len(server.posted) == 2 - len(option) and "new generation" in done.err


@pytest.mark.parametrize(("text", "paths"), [("Sunny.", ["/v1/messages"]), ("", ["/v1/messages", CHAT])])
def test_a_faulty_reply_without_raw_text_is_sent_again_as_chat(run, server, text, paths):
    server.models = [{"id": "m", "owned_by": "llamacpp"}]
    server.pages["/v1/messages"] = {
        "type": "message",
        "content": [{"type": "text", "text": text}],
        "stop_reason": "end_turn",
    }
    done = run("check", server.url, "--requests", "-", stdin=MESSAGES)
    assert [path for path, _ in server.posted if path.startswith("/v1")] == paths
    assert "new generation" in (done.out if text else done.err)


def test_the_servers_prompt_shows_a_dropped_message(run, server):
    server.models, server.drops = [{"id": "m", "owned_by": "llamacpp"}], ("system",)
    server.pages["/apply-template"] = lambda body: {"prompt": server.prompt(body)}
    report = run("check", server.url, "--requests", "-", "--as-chat", stdin=MESSAGES).only
    assert found(report) == ["message-dropped"]


def test_diff_pairs_two_runs_by_request_and_compares_what_the_servers_sent(run, server, tmp_path):
    def save(name, *texts):
        records = run("check", server.url, "--requests", "-", "-o", "record", stdin=list(map(asking, texts))).out
        (tmp_path / name).write_text(records)
        return tmp_path / name

    server.message = lambda body: (
        {"tool_calls": [CALL]} if "B?" in json.dumps(body) else {"content": json.dumps(body["messages"])}
    )
    old = save("old", "A?", "B?", "C?")
    assert run("diff", old, save("same", "C?", "B?", "A?")).status == 0
    server.models, usual = [{"id": "renamed"}], server.message
    server.message = lambda body: {"content": CALL_TEXT} if "B?" in json.dumps(body) else usual(body)
    done = run("diff", old, save("new", "B?", "C?", "A?"))
    assert (done.status, done.only["id"]) == (1, "2") and "call-lost" in done.out.replace("_", "-").replace(" ", "-")

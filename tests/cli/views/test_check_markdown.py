import json

from markdown_it import MarkdownIt

from proxy_setup import CALL_TEXT, QUESTION

PRIVATE = "our merger with Initech closes on Friday"


def record(content, messages=QUESTION["messages"], **more):
    server = {"name": "vllm", "version": "0.36.0", "model": "/home/dana/models/Qwen3-8B"}
    reply = {"server_message": {"content": content}, "finish": "stop", "server": server}
    return reply | {"raw": content, "request": QUESTION | {"messages": messages}} | more


def test_it_has_the_versions_the_verdict_and_the_evidence(run):
    done = run("check", "-o", "markdown", stdin=record(CALL_TEXT))
    assert done.status == 1 and "dana" not in done.out
    for part in ("unrender: ", "vLLM 0.36.0", "model: Qwen3-8B", "tool call as text", "train(", "--tool-call-parser"):
        assert part in done.out


def test_the_prompt_stays_out_wherever_a_finding_would_quote_it(run):
    asked = [{"role": "user", "content": f"Note that {PRIVATE}."}]
    orphan = [*asked, {"role": "tool", "content": PRIVATE}]
    records = [
        record(CALL_TEXT.replace("Oslo", PRIVATE), asked),
        record("Fine.", orphan),
        record("", asked, server_notes={"error": f"HTTP status 500: cannot handle {PRIVATE}"}),
    ]
    assert run("check", stdin=records).out.count("Initech") == 3
    shown = run("check", "-o", "markdown", stdin=records).out
    assert "Initech" not in shown and shown.count("[prompt]") == 2


def test_a_request_that_an_error_prints_stays_out(run):
    error = {"error": {"message": f"1 validation error: {{'input': [{{'role': 'user', 'content': '{PRIVATE}'}}]}}"}}
    assert "Initech" in run("check", stdin=error).out
    assert "Initech" not in run("check", "-o", "markdown", stdin=error).out


def test_secrets_addresses_and_the_home_folder_stay_out(run, monkeypatch):
    monkeypatch.setenv("HOME", "/srv/people/dana")
    arguments = {"password": "opensesame", "file": "/srv/people/dana/a.txt", "url": "http://wiki.corp.test/x"}
    shown = run(
        "check", "-o", "markdown", stdin=record(CALL_TEXT.replace('{"city": "Oslo"}', json.dumps(arguments)))
    ).out
    assert "~/a.txt" in shown and not any(word in shown for word in ("opensesame", "dana", "corp"))


def test_the_models_text_cannot_leave_its_code_block(run):
    text = CALL_TEXT.replace("Oslo", "\\n```\\n# Hi @all <img src=x> \\u001b[2J")
    tokens = MarkdownIt().parse(run("check", "-o", "markdown", stdin=record(text)).out)
    assert [token.type for token in tokens if "@all" in token.content] == ["fence"]

import json
import subprocess
import sys

import pytest

from mock_model import CALL, CALL_TEXT, found, with_raw


def steps(report):
    return {step["name"]: step["works"] for step in report["steps"]}


def test_a_healthy_server_is_clean_after_a_few_small_requests(run, server):
    done = run("check", server.url)
    assert (done.status, done.only["outcome"], done.only["findings"], done.err) == (0, "clean", [], "")
    assert list(steps(done.only).values()) == [True] * 7
    assert len(server.chats) <= 20 and all(body["max_tokens"] <= 256 for body in server.chats)
    assert [len(json.dumps(body)) > 60_000 for body in server.chats].index(True) == len(server.chats) - 1
    assert server.mock.seen[0][:2] == ("GET", "/v1/models")


def test_the_result_answers_the_servers_own_call(run, server):
    run("check", server.url)
    _, call, result = next(body["messages"] for body in server.chats if body.get("stream") and body["messages"][1:])
    assert (call["tool_calls"], result["tool_call_id"]) == ([CALL], "c1")


@pytest.mark.parametrize(
    ("part", "faults", "notes"),
    [("tools", ["tools-not-in-prompt"], []), ("tool", ["message-dropped"], []), ("reasoning", [], ["message-dropped"])],
)
def test_token_counts_show_what_the_prompt_lacks(run, server, part, faults, notes):
    server.drops = (part,)
    done = run("check", server.url)
    assert (found(done.only), found(done.only, notes=True), done.status) == (faults, notes, len(faults))


def test_a_call_proves_the_tools_arrived_though_the_count_leaves_them_out(run, server):
    server.drops, server.message = ("tools",), lambda body: {"tool_calls": [CALL]}
    assert run("check", server.url).only["outcome"] == "clean"


def test_equal_counts_in_a_full_context_are_no_dropped_message(run, server):
    server.context, server.cuts = 60, True
    report = run("check", server.url).only
    assert (found(report), steps(report)["Results reach the model"]) == (["prompt-truncated"], None)


def test_a_count_that_never_changes_proves_nothing(run, server):
    server.context, server.cuts = 10, True
    report = run("check", server.url).only
    assert (report["findings"], steps(report)["Context for an agent"]) == ([], None)


@pytest.mark.parametrize(("cuts", "severity", "status"), [(True, "warning", 1), (False, "note", 0)])
def test_a_long_prompt_shows_whether_the_server_cuts_or_refuses(run, server, cuts, severity, status):
    server.context, server.cuts = 4096, cuts
    done = run("check", server.url)
    [finding] = done.only["findings"]
    assert (finding["kind"], finding["severity"], done.status) == ("prompt-truncated", severity, status)
    assert "4,096" in finding["examples"][0]["detail"]


def test_a_stated_context_that_is_large_enough_needs_no_long_prompt(run, server):
    server.models[0]["context_length"] = 32768
    assert run("check", server.url).only["outcome"] == "clean"
    assert max(len(json.dumps(body)) for body in server.chats) < 2000


def test_a_call_that_leaks_only_in_a_stream(run, server):
    usual = server.message
    server.message = lambda body: (
        {"content": CALL_TEXT} if body.get("stream") and not body["messages"][1:] else usual(body)
    )
    report = run("check", server.url).only
    assert (found(report), report["findings"][0]["side"]) == (["leaked-call"], "server")
    assert (steps(report)["Tool call"], steps(report)["Tool call, streamed"]) == (True, False)


@pytest.mark.parametrize(
    ("sent", "kind"),
    [
        ({"content": ""}, "dropped-call"),
        (
            {"tool_calls": [CALL | {"function": {"name": "get_weather", "arguments": '{"city": "P", "hour": 15}'}}]},
            "changed-value",
        ),
    ],
)
def test_the_raw_text_shows_a_lost_or_changed_call(run, server, sent, kind):
    usual = server.message
    server.message = lambda body: usual(body) if body["messages"][1:] else with_raw(sent, CALL_TEXT)
    assert found(run("check", server.url).only) == [kind]


@pytest.mark.parametrize(("counts", "outcome", "notes"), [(True, "clean", ["no-call"]), (False, "inconclusive", [])])
def test_a_model_that_declines_is_no_broken_server(run, server, counts, outcome, notes):
    server.counts, server.message = counts, lambda body: with_raw({"content": "I do not know."}, "I do not know.")
    done = run("check", server.url)
    assert (done.status, done.only["outcome"], found(done.only, notes=True)) == (0, outcome, notes)
    assert ("chose not to call" if counts else "Cannot tell") in done.only["verdict"]


@pytest.mark.parametrize(
    "answer", [{"content": "Sunny. " * 90, "finish": "length"}, {"content": "<tool_response>\nx\n</tool_response>"}]
)
def test_any_answer_to_the_result_counts(run, server, answer):
    usual = server.message
    server.message = lambda body: dict(answer) if body["messages"][1:] else usual(body)
    assert run("check", server.url).only["outcome"] == "clean"


@pytest.mark.parametrize(("needed", "outcome"), [(600, "clean"), (5000, "inconclusive")])
def test_our_own_token_limit_is_no_fault(run, server, needed, outcome):
    usual, thinking = server.message, {"reasoning_content": "Let me see", "finish": "length"}
    server.message = lambda body: usual(body) if body["max_tokens"] > needed else thinking
    done = run("check", server.url)
    assert (done.status, done.only["outcome"], done.only["findings"]) == (0, outcome, [])
    assert len(server.chats) <= 20


def test_settings_that_a_provider_refuses_are_left_out(run, server):
    def chat(request, body, usual=server.chat):
        errors = {"logprobs": "no", "max_tokens": "Use 'max_completion_tokens'.", "temperature": "Bad 'temperature'."}
        error = next((words for key, words in errors.items() if key in body), None)
        return request.reply({"error": {"message": error}}, 400) if error else usual(request, body)

    server.chat = chat
    assert run("check", server.url).only["outcome"] == "clean"
    assert len(server.chats) <= 20


def test_a_call_that_only_the_stream_lacks_is_not_called_clean(run, server):
    usual = server.message
    server.message = lambda body: {"content": "Let me look."} if body.get("stream") else usual(body)
    done = run("check", server.url)
    assert (done.status, done.only["outcome"]) == (0, "inconclusive")


def test_a_server_that_fails_only_on_whole_replies(run, server):
    usual, error = server.chat, {"error": {"message": "EOF"}}
    server.chat = lambda request, body: usual(request, body) if body.get("stream") else request.reply(error, 500)
    report = run("check", server.url).only
    assert (found(report), steps(report)["Tool call, streamed"]) == (["server-error"], True)


def test_a_refused_request_is_explained_and_ends_the_calls(run, server):
    words = '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'
    server.models = [{"id": "Qwen/Qwen2.5-7B-Instruct", "owned_by": "vllm", "max_model_len": 32768}]
    server.chat = lambda request, body: request.reply({"error": {"message": words}}, 400)
    [finding] = run("check", server.url).only["findings"]
    assert (finding["kind"], finding["fix"]) == (
        "no-tool-parser",
        "--enable-auto-tool-choice --tool-call-parser hermes",
    )


def test_records_hold_the_requests_and_can_be_checked_again(run, server):
    records = run("check", server.url, "-o", "record").lines
    assert [record["id"] for record in records] == ["call", "call-streamed", "result", "result-streamed"]
    assert all("logprobs" not in record["request"] for record in records)
    assert run("check", stdin=records).only["outcome"] == "clean"


def test_a_terminal_shows_the_steps_then_the_list_then_the_verdict(screen, server):
    server.drops = ("tool",)
    shown = screen("check", server.url, stdin="")
    parts = ["Asking for a tool call…", "✗ Results reach the model", "✓ Tool call", "✗ A message of the request"]
    assert sorted(parts, key=shown.index) == parts


def test_it_needs_no_extra(server):
    code = "import sys; sys.modules.update(aiohttp=None, yarl=None); from unrender_cli.main import main; main()"
    assert subprocess.run([sys.executable, "-c", code, "check", server.url], capture_output=True).returncode == 0

"""`check URL` and `proxy --raw` against real vLLM, SGLang and mlx-lm servers."""

import json

import pytest

from proxy_setup import kinds, proxy_to
from real_servers import real_server

pytestmark = pytest.mark.real_servers

CALL = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Paris", "hour": 15}}\n</tool_call>'
REPLIES = {"Look up the weather": CALL, "Sunny": "It will be sunny."}
JSON = {"Content-Type": "application/json"}
MODEL = "Qwen/Qwen2.5-7B-Instruct"
TOOL_FLAGS = {"vllm": ["--enable-auto-tool-choice", "--tool-call-parser"], "sglang": ["--tool-call-parser"]}
TOOL = {"type": "function", "name": "get_weather", "parameters": {"type": "object", "properties": {}}}


def faults(report):
    return [finding for finding in report["findings"] if finding["severity"] != "note"]


@pytest.fixture
def check(run, tmp_path):
    def check(name, flags):
        with real_server(name, tmp_path, flags=flags, replies=REPLIES, model=MODEL) as server:
            return run("check", server.url).only

    return check


@pytest.mark.parametrize("name", TOOL_FLAGS)
def test_a_missing_or_wrong_parser_is_found_and_the_printed_flags_cure_it(check, name):
    missing = faults(check(name, []))[0]
    assert (missing["kind"], missing["side"]) == ("no-tool-parser", "server")
    wrong = faults(check(name, [*TOOL_FLAGS[name], "pythonic"]))[0]
    # Only SGLang tells which parser it has.
    assert (wrong["kind"], wrong["side"]) == ("wrong-parser" if name == "sglang" else "leaked-call", "server")
    assert wrong["fix"] == missing["fix"]
    report = check(name, missing["fix"].split())
    assert (report["outcome"], report["server"]["name"], report["server"]["context_size"]) == ("clean", name, 4096)
    assert [step["works"] for step in report["steps"]] == [True] * 6 + [None]


@pytest.mark.parametrize(
    ("name", "parsers"),
    [("vllm", ["hermes", "--reasoning-parser", "qwen3"]), ("sglang", ["qwen", "--reasoning-parser", "deepseek-r1"])],
)
def test_a_reasoning_parser_for_a_model_that_does_not_reason(check, name, parsers):
    first = faults(check(name, [*TOOL_FLAGS[name], *parsers]))[0]
    assert (first["side"], first["fix"]) == ("server", "without --reasoning-parser")


def test_mlx_lm_is_known_by_its_reply(check):
    report = check("mlx", [])
    assert (report["outcome"], report["server"]["name"]) == ("clean", "mlx")
    assert all(step["works"] for step in report["steps"])


def test_vllm_gives_the_raw_text_of_a_response(run, tmp_path):
    with real_server("vllm", tmp_path, flags=[*TOOL_FLAGS["vllm"], "hermes"], replies=REPLIES) as server:
        request = {"model": server.model, "input": "Look up the weather.", "tools": [TOOL]}
        requests = [request, request | {"stream": True}]
        records = run("check", server.url, "--requests", "-", "-o", "record", stdin=requests).lines
        assert [(record["raw"], kinds(record)) for record in records] == [(CALL, [])] * 2
        with proxy_to(server.url, "--raw") as proxy:
            for each in requests:
                assert b"raw_message_tokens" not in proxy.send(each, "/v1/responses", headers=JSON).read()
                assert proxy.record()["raw"] == CALL
            chat = {"messages": [{"role": "user", "content": "Hi"}], "tools": [{"type": "function", "function": TOOL}]}
            assert (
                json.load(proxy.send(chat | {"model": server.model}, headers=JSON))["choices"][0]["finish_reason"]
                == "stop"
            )
            assert kinds(proxy.record()) == []

"""Mocks that describe themselves as each server does."""

import json

import pytest

from mock_model import CALL_TEXT, found, with_raw
from proxy_setup import QUESTION, kinds, proxy_to
from real_servers import TEMPLATE


def llamacpp(server, context=32768, **props):
    server.models = [{"id": "m.gguf", "owned_by": "llamacpp", "meta": {"n_ctx_train": 32768}}]
    usual = {"build_info": "b9222-3c585b3", "chat_template_caps": {"supports_tools": "tools" not in server.drops}}
    server.pages["/props"] = usual | {"default_generation_settings": {"n_ctx": context}} | props
    server.pages["/apply-template"] = lambda body: {"prompt": server.prompt(body)}


def ollama(server, context=4096, largest=32768):
    server.models = [{"id": name, "owned_by": "someone"} for name in ("a:latest", "b:8b")]
    server.pages["/api/version"] = {"version": "0.24.0"}
    server.pages["/api/show"] = {"model_info": {"general.architecture": "x", "x.context_length": largest}}
    running = [{"name": "a:latest", "context_length": context}]
    server.pages["/api/ps"] = lambda _: {"models": running if server.chats else []}


def sent_a_long_prompt(server):
    return any(len(json.dumps(body)) > 10_000 for body in server.chats)


@pytest.mark.parametrize(
    ("part", "faults"), [("", []), ("tools", ["tools-not-in-prompt"]), ("tool", ["message-dropped"])]
)
def test_llamacpp_renders_the_prompt(run, server, part, faults):
    server.drops, server.counts = (part,), False
    llamacpp(server)
    report = run("check", server.url).only
    assert (found(report), len(server.chats), report["server"]["version"]) == (faults, 4, "b9222")


def test_a_small_context_is_a_note_if_the_server_refuses_openly(run, server):
    llamacpp(server, context=4096)
    [finding] = run("check", server.url).only["findings"]
    assert (finding["severity"], finding["fix"], sent_a_long_prompt(server)) == ("note", "--ctx-size 32768", False)


def test_an_old_llamacpp_states_its_context_and_cuts_silently(run, server):
    server.context, server.cuts = 394, True
    llamacpp(server, context=512, chat_template_caps=None)
    assert found(run("check", server.url).only) == ["prompt-truncated"]


def test_a_leak_under_a_fitting_template_names_the_flag_that_turns_parsing_off(run, server):
    llamacpp(server, chat_template=TEMPLATE)
    server.message = lambda body: {"content": "Sunny." if body["messages"][1:] else CALL_TEXT}
    first = run("check", server.url).only["findings"][0]
    assert (first["kind"], first["fix"]) == ("leaked-call", "without --skip-chat-parsing")


def test_an_old_llamacpp_holds_the_reply_to_json_of_its_own(run, server):
    llamacpp(server, chat_template_caps=None)
    order = "Respond in JSON format, either with `tool_call` (a request to call tools) or with `response`"
    server.pages["/apply-template"] = lambda body: {"prompt": f"{order} {server.prompt(body)}"}
    usual, answer = server.message, with_raw({"content": "Sunny."}, '{"response": "Sunny."}')
    server.message = lambda body: answer if body["messages"][1:] and not body["stream"] else usual(body)
    assert run("check", server.url).only["outcome"] == "clean"


@pytest.mark.parametrize(("remark", "notes"), [("", []), ("{# <think> #}", ["message-dropped"])])
def test_dropped_reasoning_is_noted_only_for_a_model_that_may_reason(run, server, remark, notes):
    server.drops = ("reasoning",)
    llamacpp(server, chat_template="{% for m in messages %}{{ m | tojson }}{% endfor %}" + remark)
    assert [kind for kind in found(run("check", server.url).only, notes=True) if kind == "message-dropped"] == notes


def test_the_servers_template_is_linted(run, server):
    llamacpp(server, chat_template=TEMPLATE.replace("message.tool_calls or []", "(message.tool_calls or [])[:1]"))
    assert found(run("check", server.url).only) == ["parallel-calls-dropped"]
    assert run("check", server.url, "--ignore", "parallel-calls-dropped").status == 0


@pytest.mark.parametrize(("own_end", "faults"), [("<|im_end|>", []), ("</s>", ["wrong-template"])])
def test_a_turn_must_end_with_a_token_of_the_model(run, server, own_end, faults):
    llamacpp(server, eos_token=own_end)
    server.pages["/apply-template"] = lambda body: {"prompt": f"<|im_start|>user\n{server.prompt(body)}<|im_end|>"}
    server.pages["/tokenize"] = lambda body: {"tokens": [1] if body["content"] == own_end else [1, 2, 3]}
    assert found(run("check", server.url).only) == faults


def test_a_router_is_asked_about_its_only_loaded_model(run, server):
    states = {"a": "unloaded", "b/c": "loaded"}
    server.models = [{"id": name, "owned_by": "llamacpp", "status": {"value": value}} for name, value in states.items()]
    server.pages["/props?model=b%2Fc"] = {"default_generation_settings": {"n_ctx": 20000}}
    assert run("check", server.url).only["server"] == {"name": "llamacpp", "model": "b/c", "context_size": 20000}


@pytest.mark.parametrize(("largest", "severity"), [(32768, "warning"), (8192, "warning"), (4096, "note")])
def test_ollama_tells_its_real_context_once_the_model_is_loaded(run, server, largest, severity):
    ollama(server, largest=largest)
    [finding] = run("check", server.url, "--model", "a").only["findings"]
    assert (finding["kind"], finding["severity"], sent_a_long_prompt(server)) == ("prompt-truncated", severity, False)
    assert finding["fix"] == (f"FROM a:latest\nPARAMETER num_ctx {largest}" if severity == "warning" else None)
    assert ("supports at most 8,192" in finding["examples"][0]["detail"]) == (largest == 8192)
    assert len(server.chats) <= 20 and all(body["max_tokens"] <= 256 for body in server.chats)


def test_an_ollama_model_may_run_under_the_name_of_another_with_the_same_weights(run, server):
    ollama(server, context=32768)
    report = run("check", server.url, "--model", "b:8b").only
    assert (report["server"]["context_size"], sent_a_long_prompt(server)) == (32768, False)


def test_a_context_too_small_for_any_conversation_is_an_error(run, server):
    ollama(server, context=512)
    [finding] = run("check", server.url, "--model", "a").only["findings"]
    assert (finding["kind"], finding["severity"]) == ("prompt-truncated", "error")


def ollama_that_completes(server, **shown):
    """An Ollama that renders prompts, and whose model writes a complete call if nothing stops it."""
    ollama(server, context=32768)
    server.pages["/api/show"] |= shown
    server.pages["/api/generate"] = {"model": "a", "response": CALL_TEXT, "done": True, "done_reason": "stop"}
    chat = server.chat
    server.chat = lambda request, body: (
        request.reply({"_debug_info": {"rendered_template": server.prompt(body)}})
        if body.get("_debug_render_only")
        else chat(request, body)
    )


def test_a_stop_string_of_an_ollama_model_is_found_by_generating_without_it(run, server):
    ollama_that_completes(server, parameters='stop    "<|im_end|>"\nstop    "\\t"\nstop    "}}"\ntop_k    4')
    cut = CALL_TEXT.partition("}}")[0]
    server.message = lambda body: {"content": "Sunny."} if body["messages"][1:] else with_raw({"content": cut}, cut)
    first = run("check", server.url, "--model", "a").only["findings"][0]
    assert (first["kind"], first["side"], first["examples"][0]["quote"]) == ("cut-off", "server", "}}")
    [completion] = [body for path, body in server.posted if path == "/api/generate"]
    assert (completion["raw"], completion["options"]["stop"]) == (True, ["<|im_end|>"])


def test_an_ollama_that_fails_in_its_parser_is_asked_for_the_text_with_no_parser(run, server):
    ollama_that_completes(server, modelfile="FROM a\nPARSER qwen3-coder\n")
    chat = server.chat
    server.chat = lambda request, body: (
        request.reply({"error": {"message": "EOF"}}, 500)
        if body.get("tools") and not (body["messages"][1:] or body.get("_debug_render_only"))
        else chat(request, body)
    )
    assert found(run("check", server.url, "--model", "a").only)[0] == "wrong-parser"


@pytest.mark.parametrize("option", [[], ["--model", "c"]])
def test_the_models_are_listed_if_the_choice_is_open(run, server, option):
    ollama(server)
    done = run("check", server.url, *option)
    assert (done.status, server.posted, done.err.split()[-2:]) == (2, [], ["a:latest", "b:8b"])


def test_sglang_tells_its_parsers(run, server):
    server.models = [{"id": "m", "owned_by": "sglang", "max_model_len": 32768}]
    server.pages["/model_info"] = {"tool_call_parser": None, "reasoning_parser": None}
    server.pages["/server_info"] = {"version": "1.0.1"}
    server.message = lambda body: {"content": "Sunny." if body["messages"][1:] else CALL_TEXT}
    report = run("check", server.url).only
    assert (found(report)[0], report["server"]["version"]) == ("no-tool-parser", "1.0.1")


@pytest.mark.parametrize("version", ["v1", "v0"])
def test_lm_studio_tells_which_model_is_loaded(run, server, version):
    server.models = [{"id": name, "owned_by": "organization_owner"} for name in "abe"]
    entries = [{"key": name, "id": name, "type": "llm", "max_context_length": 65536} for name in "abe"]
    loaded = {"loaded_instances": [{"config": {"context_length": 4096}}]} if version == "v1" else {"state": "loaded"}
    entries[1:] = [entries[1] | loaded, entries[2] | loaded | {"type": "embedding"}]
    server.pages[f"/api/{version}/models"] = {"models" if version == "v1" else "data": entries}
    server.context = 4096
    [finding] = run("check", server.url).only["findings"]
    assert (finding["severity"], finding["fix"]) == ("note", "lms load b --context-length 32768")


def test_the_proxy_asks_once_and_uses_the_answer(run, server):
    server.drops, server.counts = ("tools",), False
    llamacpp(server)
    with proxy_to(server.url) as proxy:
        records = [proxy.send(QUESTION, headers={"Authorization": "Bearer k"}).read() and proxy.record() for _ in "12"]
    assert [kinds(record) for record in records] == [["tools-not-in-prompt"]] * 2
    asked = [(target, headers["Authorization"]) for method, target, headers, _ in server.mock.seen if method == "GET"]
    assert asked == [("/v1/models", "Bearer k"), ("/props", "Bearer k")]
    assert found(run("check", stdin=records).only) == ["tools-not-in-prompt"]

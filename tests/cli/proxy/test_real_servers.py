"""The real clients, through the proxy, against a real llama.cpp and a real Ollama that recite a text."""

import json
import re

import anthropic
import ollama
import openai
import pytest

from proxy_setup import kinds, proxy_to
from scripted_server import LLAMACPP, OLLAMA, scripted_server

pytestmark = pytest.mark.engines

SOUND = 'Züge 🚆 first.\n<tool_call>\n{"name": "train", "arguments": {"city": "Oslo"}}\n</tool_call>'
# Another format than the server expects, so it leaves the call in the content. The one tool is named `tool`.
LEAKED = "[TOOL_CALLS]tool[ARGS]{}"
CHANGING = r'"(\w*id|created\w*|completed_at|\w+_duration)": ("[^"]*"|\d+)|"(timings|\w*tokens_details)": \{[^}]*\}'


def openai_chat(url, body, stream):
    own = {key: body[key] for key in ("messages", "tools", "chat_template_kwargs") if key in body}
    with openai.OpenAI(base_url=f"{url}/v1", api_key="hush-hush", max_retries=0) as client:
        reply = client.chat.completions.create(model=body.get("model", "m"), messages=[], stream=stream, extra_body=own)
        return list(reply) if stream else [reply]


def openai_responses(url, body, stream):
    tools = [{"type": "function", "strict": False, **tool["function"]} for tool in body["tools"]]
    with openai.OpenAI(base_url=f"{url}/v1", api_key="hush-hush", max_retries=0) as client:
        question = {"model": body.get("model", "m"), "input": body["messages"][0]["content"], "tools": tools}
        reply = client.responses.create(**question, stream=stream)
        return list(reply) if stream else [reply]


def anthropic_messages(url, body, stream):
    functions = [tool["function"] for tool in body["tools"]]
    tools = [{"name": each["name"], "description": "", "input_schema": each["parameters"]} for each in functions]
    with anthropic.Anthropic(base_url=url, api_key="hush-hush", max_retries=0) as client:
        question = {"model": body.get("model", "m"), "messages": body["messages"], "tools": tools, "max_tokens": 99}
        reply = client.messages.create(**question, stream=stream)
        return list(reply) if stream else [reply]


def ollama_chat(url, body, stream):
    reply = ollama.Client(url).chat(**body | {"stream": stream})
    return list(reply) if stream else [reply]


def comparable(objects):
    return [re.sub(CHANGING, "", json.dumps(each.model_dump(warnings=False))) for each in objects]


CLIENTS = {
    LLAMACPP: [openai_chat, openai_responses, anthropic_messages],
    OLLAMA: [ollama_chat, openai_chat, openai_responses, anthropic_messages],
}


@pytest.mark.parametrize("options", [(), ("--raw",)], ids=["plain", "raw"])
@pytest.mark.parametrize("server", CLIENTS)
def test_clients_get_the_same_as_without_the_proxy(server, options):
    with scripted_server(server, SOUND) as (url, _, body), proxy_to(url, *options) as proxy:
        for client in CLIENTS[server]:
            for stream in (False, True):
                assert comparable(client(proxy.url, body, stream)) == comparable(client(url, body, stream))
                record = proxy.record()
                [call] = (each["function"] for each in record["message"]["tool_calls"])
                assert (call["name"], json.loads(call["arguments"])) == ("train", {"city": "Oslo"})
                is_text_sent = (server, client, stream) != (OLLAMA, openai_responses, False)
                assert (record["message"]["content"] or "").strip() == "Züge 🚆 first." * is_text_sent
                assert kinds(record) == [], (client, stream)
                has_raw = options and client in (openai_chat, ollama_chat) and not (stream and server == LLAMACPP)
                assert record["raw"] == (SOUND if has_raw else None), (client, stream)
                assert "hush" not in json.dumps(record)


@pytest.mark.parametrize(("server", "client"), [(LLAMACPP, openai_chat), (OLLAMA, ollama_chat)])
def test_raw_shows_a_leaked_call_and_that_the_servers_parser_is_for_another_format(server, client):
    with scripted_server(server, LEAKED) as (url, _, body), proxy_to(url, "--raw") as proxy:
        client(proxy.url, body, False)
        record = proxy.record()
    assert record["raw"] == record["server_message"]["content"] == LEAKED
    assert kinds(record)[:2] == ["wrong-parser", "leaked-call"]


@pytest.mark.parametrize("server", CLIENTS)
def test_repair_gives_every_client_the_leaked_call(server):
    with scripted_server(server, f"Now.\n{LEAKED}") as (url, _, body), proxy_to(url, "--repair") as proxy:
        body.get("options", {})["num_predict"] = 99  # The usual limit is the text's exact length, which rule 2 refuses.
        for client in CLIENTS[server]:
            for stream in (False, True):
                received = "".join(comparable(client(proxy.url, body, stream)))
                record = proxy.record()
                assert record.get("repaired") and "leaked-call" in kinds(record), (client, stream)
                assert '"name": "tool", "arguments"' in received or re.search(
                    r'"(\{\}|input)".{,40}"name": "tool"', received
                )
                assert "Now" in received
                assert "TOOL_CALLS" not in received

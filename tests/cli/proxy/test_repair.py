"""`proxy --repair` between a mock server and the official clients."""

import asyncio
import gzip
import http.client
import json
import random
import subprocess
import sys
import threading

import anthropic
import ollama
import openai
import pytest
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

import unrender
from api_replies import ARGUMENTS, CALL, PATHS, TOKENS, Reply, content_type, cut_up, frames, request, samples
from proxy_setup import PATIENCE, Mock, kinds, proxy_to
from unrender_cli.proxy import repair
from unrender_cli.proxy.traffic import Body, ProxiedCall

every_api = pytest.mark.parametrize("api", PATHS)
whole_and_streamed = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


@pytest.fixture(scope="module")
def setup():
    with Mock() as server, proxy_to(server.url, "--repair") as proxy:
        yield server, proxy


@pytest.fixture(scope="module")
def clients(setup):
    url = setup[1].url
    with (
        openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0) as of_openai,
        anthropic.Anthropic(base_url=url, api_key="none", max_retries=0) as of_anthropic,
    ):
        yield {"chat": of_openai, "responses": of_openai, "messages": of_anthropic, "ollama": ollama.Client(url)}


def ask_chat(client, body, stream):
    if stream:
        with client.chat.completions.stream(**body | {"tools": openai.omit}, extra_body=body) as events:
            reply = events.get_final_completion()
    else:
        reply = client.chat.completions.create(**body)
    [choice] = reply.choices
    assert (choice.finish_reason, reply.usage.completion_tokens, reply.id) == ("tool_calls", TOKENS, "r1")
    calls = [(call.id, call.function.name, json.loads(call.function.arguments)) for call in choice.message.tool_calls]
    return choice.message.content or "", calls


def ask_responses(client, body, stream):
    if stream:
        with client.responses.stream(**body) as events:
            seen, reply = list(events), events.get_final_response()
        assert "".join(each.delta for each in seen if each.type == "response.output_text.delta") == reply.output_text
        snapshots = [each.snapshot for each in seen if each.type == "response.function_call_arguments.delta"]
        assert snapshots == [item.arguments for item in reply.output if item.type == "function_call"]
    else:
        reply = client.responses.create(**body)
    assert (reply.status, reply.usage.output_tokens, reply.id) == ("completed", TOKENS, "r1")
    calls = [item for item in reply.output if item.type == "function_call"]
    return reply.output_text, [(call.call_id, call.name, json.loads(call.arguments)) for call in calls]


def ask_messages(client, body, stream):
    if stream:
        with client.messages.stream(**body) as events:
            reply = events.get_final_message()
    else:
        reply = client.messages.create(**body)
    assert (reply.stop_reason, reply.usage.output_tokens, reply.id) == ("tool_use", TOKENS, "r1")
    calls = [(block.id, block.name, block.input) for block in reply.content if block.type == "tool_use"]
    return "".join(block.text for block in reply.content if block.type == "text"), calls


def ask_ollama(client, body, stream):
    parts = list(client.chat(**body, stream=True)) if stream else [client.chat(**body)]
    assert (parts[-1].done, parts[-1].done_reason, parts[-1].eval_count) == (True, "stop", TOKENS)
    calls = [call.function for part in parts for call in part.message.tool_calls or ()]
    text = "".join(part.message.content for part in parts)
    return text, [(str(number), call.name, call.arguments) for number, call in enumerate(calls)]


ASK = {"chat": ask_chat, "responses": ask_responses, "messages": ask_messages, "ollama": ask_ollama}


def ask(setup, clients, api, stream, chunks):
    """Return the client's text and its number of calls, and the record."""
    server, proxy = setup
    headers = {"Content-Type": content_type(api, stream)}
    server.answer = lambda got: got.stream(chunks, headers) if stream else got.reply(b"".join(chunks), 200, headers)
    body = {key: value for key, value in request(api).items() if key != "stream"}
    try:
        text, calls = ASK[api](clients[api], body, stream)
    finally:
        record = proxy.record()
    assert [call[1:] for call in calls] == [("find_train", ARGUMENTS)] * len({id for id, _, _ in calls if id})
    return text, len(calls), record


@every_api
@whole_and_streamed
def test_clients_get_the_calls_of_every_format(setup, clients, api, stream):
    draw = random.Random(api)
    for format in unrender.all_formats():
        for expected, sample in enumerate(samples(format), 1):
            chunks = cut_up(b"".join(frames(api, Reply(cut_up(sample, draw)), stream)), draw, 3000)
            text, count, record = ask(setup, clients, api, stream, chunks)
            assert (count, record["repaired"], record["server_message"]["content"]) == (expected, True, sample)
            assert sample.startswith(text)
            assert "find_train" not in text
            assert ("Let me look." in text) == ("Let me look." in sample)


@every_api
@whole_and_streamed
def test_a_call_at_the_end_of_the_reasoning(setup, clients, api, stream):
    text, count, record = ask(setup, clients, api, stream, frames(api, Reply([], ["Hm.\n", CALL]), stream))
    assert (text, count, kinds(record)) == ("", 1, ["leaked-call"])


@every_api
def test_a_long_wait_gets_keep_alives_that_the_clients_accept(setup, clients, api, monkeypatch):
    monkeypatch.setattr(repair, "KEEP_ALIVE_SECONDS", 0.01)
    sent = frames(api, Reply([CALL[:30], CALL[30:]]))
    held = next(at for at, frame in enumerate(sent) if b"<tool_call>" in frame)

    async def relay():
        may_go_on, received = asyncio.Event(), []

        async def server():
            yield b"".join(sent[: held + 1])
            await may_go_on.wait()
            yield b"".join(sent[held + 1 :])

        call = ProxiedCall(URL(PATHS[api]), CIMultiDict(), Body())
        call.request.add(json.dumps(request(api)).encode())
        response = web.StreamResponse(headers={"Content-Type": content_type(api, True)})
        async for chunk in await repair.Repairs(None).prepare(call).apply(response, server()):
            received.append(chunk)
            if len(received) == 4:
                may_go_on.set()
        return received

    received = asyncio.run(asyncio.wait_for(relay(), PATIENCE))
    assert ask(setup, clients, api, True, list(filter(None, received)))[:2] == ("", 1)


def test_text_arrives_before_the_reply_ends_and_a_broken_reply_stays_broken(setup):
    server, proxy = setup
    sent, has_text = frames("chat", Reply(["Now.", CALL]))[:-1], threading.Event()

    def chunks():
        yield from sent[:2]
        has_text.wait(PATIENCE)
        yield from sent[2:]

    server.answer = lambda got: got.stream(chunks(), end=False)
    response = proxy.send(request("chat"))
    assert response.read(len(b"".join(sent[:2]))) == b"".join(sent[:2])
    has_text.set()
    with pytest.raises(http.client.IncompleteRead) as broken:
        response.read()
    assert broken.value.partial == b"".join(sent[2:])
    assert "repaired" not in proxy.record()


def test_a_compressed_reply_is_repaired_or_else_keeps_its_bytes(setup):
    server, proxy = setup
    for text in (CALL, "At six."):
        sent = gzip.compress(frames("chat", Reply([text]), False)[0])
        server.answer = lambda got, sent=sent: got.reply(sent, headers={"Content-Encoding": "gzip"})
        response = proxy.send(request("chat", False))
        received, is_repaired = response.read(), "repaired" in proxy.record()
        assert (int(response.headers["Content-Length"]), is_repaired) == (len(received), text == CALL)
        assert response.headers["Content-Encoding"] == (None if is_repaired else "gzip")
        assert json.loads(received)["choices"][0]["message"]["tool_calls"] if is_repaired else received == sent


def test_the_request_is_not_changed_and_the_record_opens_again(setup):
    server, proxy = setup
    server.answer = lambda got: got.stream(frames("chat", Reply([CALL])))
    proxy.send(body := json.dumps(request("chat"), indent=1).encode()).read()
    assert server.seen[-1][3] == body
    command = [sys.executable, "-m", "unrender_cli", "check", "-o", "record"]
    again = json.loads(subprocess.run(command, input=json.dumps(proxy.record()).encode(), capture_output=True).stdout)
    assert (again["repaired"], kinds(again)) == (True, ["leaked-call"])


def test_without_the_flag_nothing_is_repaired(pair):
    server, proxy = pair
    server.answer = lambda got: got.stream(frames("chat", Reply([CALL])))
    assert proxy.send(request("chat")).read() == b"".join(frames("chat", Reply([CALL])))
    assert "repaired" not in proxy.record()


def test_the_live_view_says_what_was_repaired_and_why_not(mock):
    with proxy_to(mock.url, "--repair", "-o", "pretty") as proxy:
        for text in (CALL, "At six.", f"{CALL}\nDone.", f"> {CALL}"):
            mock.answer = lambda got, text=text: got.stream(frames("chat", Reply([text])))
            proxy.send(request("chat")).read()
        output, notes = proxy.stop()
    assert [line.strip() for line in output.splitlines() if "repaired:" in line] == [
        "repaired: the client got a real call",
        "not repaired: more text follows the call",
        "not repaired: the call is inside a block quote",
    ]
    assert "leaked-call" in output
    assert "--repair changed 1 of 4 generations" in notes

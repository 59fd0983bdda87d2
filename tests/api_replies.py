"""Requests and replies in the four APIs, written from their references."""

import json
from functools import partial
from typing import NamedTuple

import unrender
from unrender_cli.parsing.repair.decision import Judge
from unrender_cli.proxy.repair_apis import APIS
from unrender_cli.proxy.rewriter import StreamRewriter, WholeRewriter

PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
PATHS["ollama"] = "/api/chat"
SCHEMA = {
    "type": "object",
    "properties": {"to": {"type": "string"}, "seats": {"type": "integer"}},
    "required": ["to"],
}
ARGUMENTS = {"to": "Bergen", "seats": 2}
BARE = json.dumps({"name": "find_train", "arguments": ARGUMENTS})
CALL = f"<tool_call>\n{BARE}\n</tool_call>"
TOKENS = 30


class Reply(NamedTuple):
    pieces: list[str]
    reasoning: list[str] = []  # noqa: RUF012
    is_cut: bool = False
    has_own_call: bool = False


def request(api, stream=True, result=None, **more):
    """A request that offers `find_train`. With `result`, its history has a tool result with that text."""
    function, question = {"name": "find_train", "parameters": SCHEMA}, {"role": "user", "content": "To Bergen?"}
    body = {"model": "m", "stream": stream}
    if api == "responses":
        history = [{"type": "function_call_output", "call_id": "c0", "output": result}] * bool(result)
        return body | {"input": [question, *history], "tools": [{"type": "function", **function}]} | more
    if api == "messages":
        block = {"type": "tool_result", "tool_use_id": "c0", "content": [{"type": "text", "text": result}]}
        history = [{"role": "user", "content": [block]}] * bool(result)
        tools = [{"name": "find_train", "input_schema": SCHEMA}]
        return body | {"messages": [question, *history], "tools": tools, "max_tokens": 999} | more
    history = [{"role": "tool", "tool_call_id": "c0", "content": result}] * bool(result)
    return body | {"messages": [question, *history], "tools": [{"type": "function", "function": function}]} | more


def content_type(api, stream):
    return "application/json" if not stream else "application/x-ndjson" if api == "ollama" else "text/event-stream"


def frames(api, reply, stream=True):
    """The reply's bytes, event by event."""
    whole, events = _WRITERS[api](reply, "".join(reply.pieces), "".join(reply.reasoning))
    if not stream:
        return [json.dumps(whole).encode()]
    if api == "ollama":
        return [json.dumps(event).encode() + b"\n" for event in events]
    lines = [b"data: %s\n\n" % json.dumps(event).encode() for event in events]
    if api == "chat":
        return [*lines, b"data: [DONE]\n\n"]
    return [b"event: %s\n%s" % (event["type"].encode(), line) for event, line in zip(events, lines, strict=True)]


def _chat(reply, text, reasoning):
    shared, finish = {"id": "r1", "created": 1, "model": "m"}, "length" if reply.is_cut else "stop"
    usage = {"prompt_tokens": 9, "completion_tokens": TOKENS, "total_tokens": 9 + TOKENS}
    own = {"index": 0, "id": "own", "type": "function", "function": {"name": "find_train", "arguments": "{}"}}
    calls = {"tool_calls": [own]} if reply.has_own_call else {}
    message = {"role": "assistant", "content": text, **calls} | ({"reasoning_content": reasoning} if reasoning else {})
    choice = {"index": 0, "message": message, "finish_reason": finish}
    deltas = [{"role": "assistant", "content": None}, *({"reasoning_content": piece} for piece in reply.reasoning)]
    deltas += [*({"content": piece} for piece in reply.pieces), *filter(None, [calls])]
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": finish})
    chunk = shared | {"object": "chat.completion.chunk"}
    events = [*(chunk | {"choices": [each]} for each in choices), chunk | {"choices": [], "usage": usage}]
    return shared | {"object": "chat.completion", "choices": [choice], "usage": usage}, events


def _ollama(reply, text, reasoning):
    def chunk(**message):
        shared = {"model": "m", "created_at": "2026-01-01T00:00:00Z", "done": False}
        return shared | {"message": {"role": "assistant", "content": ""} | message}

    ending = {"done": True, "done_reason": "length" if reply.is_cut else "stop", "eval_count": TOKENS}
    calls = {"tool_calls": [{"function": {"name": "find_train", "arguments": {}}}]} if reply.has_own_call else {}
    events = [*(chunk(thinking=piece) for piece in reply.reasoning), *(chunk(content=piece) for piece in reply.pieces)]
    whole = chunk(content=text, **calls, **({"thinking": reasoning} if reasoning else {})) | ending
    return whole, [*events, *[chunk(**calls)] * bool(calls), chunk() | ending]


def _messages(reply, text, reasoning):
    blocks = [({"type": "thinking", "thinking": reasoning, "signature": ""}, "thinking", reply.reasoning)] * bool(
        reasoning
    )
    blocks += [({"type": "text", "text": text}, "text", reply.pieces)] * bool(text)
    blocks += [({"type": "tool_use", "id": "own", "name": "find_train", "input": {}}, "name", [])] * reply.has_own_call
    ending = {"stop_reason": "max_tokens" if reply.is_cut else "end_turn", "stop_sequence": None}
    empty = {"id": "r1", "type": "message", "role": "assistant", "model": "m", "content": []}
    events = [{"type": "message_start", "message": empty | {"usage": {"input_tokens": 9, "output_tokens": 0}}}]
    for index, (block, key, pieces) in enumerate(blocks):
        events.append(
            {"type": "content_block_start", "index": index, "content_block": block | ({key: ""} if pieces else {})}
        )
        deltas = ({"type": f"{key}_delta", key: piece} for piece in pieces)
        events += ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        events.append({"type": "content_block_stop", "index": index})
    events += {"type": "message_delta", "delta": ending, "usage": {"output_tokens": TOKENS}}, {"type": "message_stop"}
    usage = {"input_tokens": 9, "output_tokens": TOKENS}
    return empty | ending | {"content": [block for block, _, _ in blocks], "usage": usage}, events


def _responses(reply, text, reasoning):
    empty = {"id": "r1", "object": "response", "created_at": 1, "model": "m", "output": [], "status": "in_progress"}
    empty |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    thought = {"type": "reasoning", "id": "rs", "summary": []}, {"type": "reasoning_text", "text": reasoning}
    message = {"type": "message", "id": "msg", "role": "assistant", "status": "completed"}
    answer = message, {"type": "output_text", "text": text, "annotations": []}
    events, output = [{"type": "response.created", "response": empty}], []
    for (item, part), pieces in ((thought, reply.reasoning), (answer, reply.pieces)):
        if not part["text"]:
            continue
        index = {"output_index": len(output)}
        place = index | {"item_id": item["id"], "content_index": 0, "logprobs": []}
        output.append(item | {"content": [part]})
        events += [
            {"type": "response.output_item.added", **index, "item": item | {"content": []}},
            {"type": "response.content_part.added", **place, "part": part | {"text": ""}},
            *({"type": f"response.{part['type']}.delta", **place, "delta": piece} for piece in pieces),
            {"type": f"response.{part['type']}.done", **place, "text": part["text"]},
            {"type": "response.content_part.done", **place, "part": part},
            {"type": "response.output_item.done", **index, "item": output[-1]},
        ]
    if reply.has_own_call:
        own = {"type": "function_call", "id": "fc", "call_id": "own", "name": "find_train", "arguments": "{}"}
        events.append({"type": "response.output_item.added", "output_index": len(output), "item": own})
        output.append(own)
    whole = empty | {"output": output, "status": "completed", "usage": {"input_tokens": 9, "output_tokens": TOKENS}}
    if reply.is_cut:
        whole |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    events.append({"type": f"response.{whole['status']}", "response": whole})
    return whole, [event | {"sequence_number": number} for number, event in enumerate(events)]


_WRITERS = {"chat": _chat, "responses": _responses, "messages": _messages, "ollama": _ollama}


def cut_up(text, draw, longest=12):
    """Split a text, or bytes, at random places."""
    pieces, at = [], 0
    while at < len(text):
        pieces.append(text[at : (at := at + draw.randint(1, longest))])
    return pieces


def rewriter_for(api, body, format=None):
    reader = APIS[PATHS[api].removeprefix("/v1")](Judge(body, body.get("tools", []), format, body["model"]))
    return StreamRewriter(reader) if body["stream"] else WholeRewriter(reader)


def rewritten(api, body, chunks, format=None):
    """What the client gets for these bytes, and the decision."""
    rewriter = rewriter_for(api, body, format)
    return b"".join([*map(rewriter.feed, chunks), rewriter.finish()]), rewriter.decision


def samples(format):
    """One call, and two calls after reasoning and text, as the format writes them. Nothing follows the calls."""
    call = {"type": "function", "function": {"name": "find_train", "arguments": json.dumps(ARGUMENTS)}}
    write = partial(unrender.render, format=format, tools=request("chat")["tools"])
    if not format.spec.calls:
        return []
    one, more = {"role": "assistant", "tool_calls": [call]}, {"reasoning_content": "Hm.", "tool_calls": [call, call]}
    try:
        with_text = write(one | more | {"content": "Let me look."})
        return [write(one), write(one | more) if with_text.rstrip().endswith("look.") else with_text]
    except unrender.RenderError:
        return [write(one)]

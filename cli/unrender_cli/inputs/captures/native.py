"""The endpoints of Ollama (`/api/chat`, `/api/generate`) and llama.cpp (`/completion`) that are their own."""

from unrender_cli.core.lookup import Object, text_at
from unrender_cli.core.servers import Server
from unrender_cli.inputs.captures.open_replies import OpenReplies
from unrender_cli.inputs.captures.openai import add_details

_TOKENS_HELD_BACK = 4  # Those of one character come in one chunk.


def read_ollama(body: Object, replies: OpenReplies) -> None:
    if body.get("done_reason") in ("load", "unload"):
        return
    pending = replies.get("ollama", body=body)
    if (text := text_at(body, "response")) is None:
        pending.parse().add_openai(body.get("message"))
    else:
        pending.add(text)
        pending.prompt = None  # The request's prompt is the user's text, before the template.
        if body.get("thinking") or body.get("tool_calls"):  # Ollama took these out of the text.
            pending.parse().add_openai(body)
            pending.fields_shown = ()
    if body["done"]:
        pending.set_finish(body.get("done_reason"))
        replies.end("ollama")


def read_llamacpp(body: Object, replies: OpenReplies) -> None:
    key = ("llamacpp", str(body.get("index")))
    is_new = key not in replies.open
    pending = replies.get(key, body=body)
    is_chunk = not (body["stop"] and body["content"])
    if is_new and is_chunk and isinstance(count := body.get("tokens_predicted"), int) and count > _TOKENS_HELD_BACK:
        replies.mark_late_start(key)
    pending.add(body["content"])
    if body["stop"]:
        pending.set_model(model := text_at(body, "model"))
        pending.server = Server("llamacpp", model=model)
        pending.set_finish("length" if body.get("stopped_limit") else body.get("stop_type"))
        add_details(pending, body)
        replies.end(key)

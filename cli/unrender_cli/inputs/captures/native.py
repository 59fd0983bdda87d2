"""The endpoints of Ollama (`/api/chat`, `/api/generate`) and llama.cpp (`/completion`) that are their own."""

from unrender_cli.inputs.captures.openai import add_details
from unrender_cli.inputs.captures.replies import Replies
from unrender_cli.values import Object, text_at


def read_ollama(body: Object, replies: Replies) -> None:
    if body.get("done_reason") in ("load", "unload"):
        return
    draft = replies.get("ollama", model=text_at(body, "model"))
    if (text := text_at(body, "response")) is None:
        draft.parse().add_openai(body.get("message"))
    else:
        draft.add(text)
        draft.generation.prompt = None  # The request's prompt is the user's text, before the template.
        if body.get("thinking") or body.get("tool_calls"):  # Ollama took these out of the text.
            draft.parse().add_openai(body)
            draft.generation.server_fields = ()
    if body["done"]:
        draft.set_finish(body.get("done_reason"))
        replies.end("ollama")


def read_llamacpp(body: Object, replies: Replies) -> None:
    key = ("llamacpp", str(body.get("index")))
    draft = replies.get(key)
    draft.add(body["content"])
    if body["stop"]:
        draft.set_model(text_at(body, "model"))
        draft.set_finish("length" if body.get("stopped_limit") else body.get("stop_type"))
        add_details(draft, body)
        replies.end(key)

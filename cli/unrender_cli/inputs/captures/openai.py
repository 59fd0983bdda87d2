"""OpenAI's chat and text completions, whole or streamed."""

from typing import Any

from unrender_cli.inputs.captures.replies import Replies
from unrender_cli.inputs.draft import Draft
from unrender_cli.values import Object, dig, text_at


def read(body: Object, replies: Replies) -> None:
    request_id = text_at(body, "id")
    for position, choice in enumerate(body["choices"]):
        index = number if isinstance(number := dig(choice, "index"), int) else position
        key, reason = (request_id, index), dig(choice, "finish_reason")
        message, delta, text = dig(choice, "message"), dig(choice, "delta"), text_at(choice, "text")
        says_something = message or text or (isinstance(delta, dict) and any(delta.values()))
        if not (says_something or key in replies.open or (reason and text is not None)):
            continue  # Some servers send their usage figures in one more, empty chunk.
        draft = replies.get(
            key, f"{request_id}/{index}" if request_id and index else request_id, text_at(body, "model")
        )
        if message or delta:
            draft.parse().add_openai(message or delta, is_delta=not message)
        elif text is not None:
            draft.add(text)
        if stop_string := text_at(choice, "stop_reason") or text_at(choice, "matched_stop"):
            draft.note("stop_string", stop_string)
        if index == 0 and "__verbose" in body:
            add_details(draft, body["__verbose"])
            if not draft.pieces and (raw := text_at(body, "__verbose", "content")):
                draft.add(raw)
        if reason or message:
            draft.set_finish(reason)
            replies.end(key)


def add_details(draft: Draft, details: Any) -> None:
    """What llama.cpp adds to a reply: under `__verbose`, or at the top on its own endpoint."""
    draft.set_prompt(dig(details, "prompt"))
    if stop_string := text_at(details, "stopping_word"):
        draft.note("stop_string", stop_string)

"""Asks a server to list the tokens that it generated, and rebuilds the model's raw text from the reply."""

import re
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache

from unrender.message import Message
from unrender_cli.core.generation import Generation, Source, Text
from unrender_cli.core.lookup import Object, dig, list_at, text_at
from unrender_cli.core.servers import KnownServer
from unrender_cli.inputs.events import read_client_error
from unrender_cli.inputs.pending import whole_characters

Detokenize = Callable[[list[int]], str | None]

_INVALID_REQUEST = (400, 422)
_AFTER_GENERATING = ("parse_error", "unknown_tool", "tool_choice_ignored")  # Topics in inputs/events/topics.toml.
_PROMPT_TOKENS = 16  # Enough to see whether the prompt opens reasoning.
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")


def keys_to_add(path: str, request: Object, server: KnownServer) -> tuple[Object, str | None]:
    """Give the keys that make the server list its tokens, or no keys and the reason why that cannot work."""
    if path.endswith("/responses") and server.responses_text_keys:
        return dict(server.responses_text_keys), None
    is_forced = request.get("tool_choice") == "required" or isinstance(request.get("tool_choice"), dict)
    if not path.endswith("/chat/completions") and not (server.own_chat_path and path.endswith(server.own_chat_path)):
        return {}, f"{server.title} returns the generated tokens only for chat completions"
    if request.get("stream") and not server.lists_tokens_in_streams:
        return {}, f"{server.title} returns all tokens only in a non-streamed reply"
    if request.get("n") not in (None, 1):
        return {}, "the request asks for more than one completion (`n` is above 1)"
    if is_forced and server.forces_calls_as_json:
        return {}, "tool_choice forces a call, which the server does not generate in the model's own format"
    return dict(server.token_keys), None


def is_clear_refusal(keys: Collection[str], status: int, error: Object, text: str) -> bool:
    """Whether an error says that the request is invalid, or names an added key."""
    statuses = status, dig(error, "error", "code"), error.get("code")
    return any(key in text for key in keys) or any(each in _INVALID_REQUEST for each in statuses)


def came_after_generating(error: Object) -> bool:
    """Whether an error is about the model's text. A second generation could succeed, and hide that fault."""
    return read_client_error(error, Source("", 0)).topic in _AFTER_GENERATING


def detokenized(answer: object) -> str | None:
    """Read an answer to /detokenize, of llama.cpp or of vLLM."""
    return text_at(answer, "content") or text_at(answer, "prompt")


def with_raw_text(generation: Generation, events: list[Object], detokenize: Detokenize) -> Generation | None:
    """Give the generation with its text, or None if the tokens cover less than the client received."""
    if response := next((each for event in events if (each := _with_messages(event))), None):
        asked, written = (text_at(response, key, 0, "message") for key in ("input_messages", "output_messages"))
        return None if written is None else generation._replace(text=Text(written)).with_request(prompt=asked)
    ids = [id for event in events for id in list_at(event, "choices", 0, "token_ids")]
    entries = [] if ids else [entry for event in events for entry in _listed_tokens(event)]
    count = len(ids or entries)
    if entries and generation.finish == "stop" and not _token_text(entries[-1]):
        entries.pop()  # The end token.
    pieces, hidden = ([detokenize(ids)], []) if ids else _spelled(entries, detokenize)
    if None in pieces:
        return generation  # `detokenize` has reported the cause.
    chunks = [piece for piece in whole_characters([piece or "" for piece in pieces]) if piece]
    sent = generation.received or Message()
    raw = _with_split_characters("".join(chunks), sent)
    if raw is None or not count or not _is_complete(raw, count, events, generation):
        return None
    is_chunked = len(chunks) > 1 and raw == "".join(chunks)
    text = Text(raw, chunks if is_chunked else None, hidden_tokens=" ".join(dict.fromkeys(hidden)))
    if ids and (prompt := list_at(events[0], "prompt_token_ids")):
        generation = generation.with_request(prompt=detokenize(prompt[-_PROMPT_TOKENS:]), is_prompt_partial=True)
    elif raw.strip() and raw.strip() == sent.reasoning.strip():
        # Nothing else shows that the prompt opened reasoning.
        generation = generation.with_request(prompt="<think>", is_prompt_partial=True)
    stops = dig(generation.request.body, "stop") or dig(generation.request.body, "options", "stop")
    hit = (stop for stop in (stops if isinstance(stops, list) else [stops]) if isinstance(stop, str) and stop in raw)
    return generation._replace(text=text, stop_string=generation.stop_string or next(filter(None, hit), None))


def _spelled(entries: list[Object], detokenize: Detokenize) -> tuple[list[str | None], list[str]]:
    """Return the text of each token, and the control tokens that llama.cpp hid from its parser by giving no text."""
    spell = cache(lambda id: detokenize([id]))
    pieces = [_token_text(each) or (spell(each["id"]) if isinstance(each.get("id"), int) else "") for each in entries]
    return pieces, [piece for piece, entry in zip(pieces, entries, strict=True) if piece and not _token_text(entry)]


def _with_messages(event: Object) -> Object | None:
    """Give the response in an event of the Responses API, if it has vLLM's copy of the generated text."""
    response = event.get("response", event)
    return response if list_at(response, "output_messages") else None


def _listed_tokens(event: Object) -> list[Object]:
    entries = list_at(event, "logprobs") or list_at(event, "choices", 0, "logprobs", "content")
    return [entry for entry in entries if isinstance(entry, dict)]


def _token_text(entry: Object) -> str:
    with suppress(TypeError, ValueError):
        if listed := list_at(entry, "bytes"):
            return bytes(listed).decode(errors="surrogateescape")
    return text_at(entry, "token") or ""


def _with_split_characters(raw: str, sent: Message) -> str | None:
    """Restore characters from the message. Ollama lists a token that is part of a character as U+FFFD."""
    if "\ufffd" not in raw:
        return raw
    texts = [sent.reasoning, sent.content or "", *map(str, sent.calls)]
    whole = deque(_NOT_ASCII.findall("\n".join(texts)))
    parts: list[str] = []
    end = 0
    for found in _NOT_ASCII.finditer(raw):
        start, is_broken, _ = found[0].partition("\ufffd")
        if whole and whole[0].startswith(start) and whole[0].endswith(found[0].rpartition("\ufffd")[2]):
            parts += raw[end : found.start()], whole.popleft()
            end = found.end()
        elif is_broken:
            return None
    return "".join(parts) + raw[end:]


def _is_complete(raw: str, listed: int, events: list[Object], generation: Generation) -> bool:
    """Test that all tokens are listed. Hosted APIs list only the content, and some servers only what they parsed."""
    counts = (dig(event, "usage", "completion_tokens") or event.get("eval_count") for event in reversed(events))
    if isinstance(generated := next(filter(None, counts), None), int):
        if listed + 1 >= generated:  # The end token may be missing.
            return True
        # The tokens of one character may be listed as one token, and those of a stop string may be left out.
        slack = 1 + len(raw.encode(errors="replace")) - len(raw)
        if listed + slack < generated and "stop" not in (generation.request.body or ()):
            return False
    elif not generation.server.known.lists_tokens_in_streams:
        return False
    sent = generation.received or Message()
    reasoning, content = ("".join(text.split()) for text in (sent.reasoning, sent.content or ""))
    has_names = all(call.name in raw for call in sent.calls)
    return has_names and len("".join(raw.split())) >= len(reasoning) + len(content) + bool(reasoning and content)

"""The generated text, from the tokens that a reply lists."""

import re
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from unrender_cli.core.generation import Generation
from unrender_cli.core.lookup import Object, dig, list_at, text_at
from unrender_cli.inputs.pending import whole_characters

Detokenize = Callable[[list[int]], str | None]

_PROMPT_TOKENS = 16  # Enough to see whether the prompt opens reasoning.
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")


def add_raw_text(generation: Generation, events: list[Object], detokenize: Detokenize) -> bool:
    """Give the generation its text, unless the tokens cover less than the client received."""
    is_ids = any(list_at(event, "choices", 0, "token_ids") for event in events)
    hidden: list[str] = []
    if is_ids:
        ids = [id for event in events for id in list_at(event, "choices", 0, "token_ids")]
        count, pieces = len(ids), [detokenize(ids)]
    else:
        entries = [entry for event in events for entry in _listed(event)]
        count = len(entries)
        if entries and generation.finish == "stop" and not _text(entries[-1]):
            entries.pop()  # The end token.
        spell = cache(lambda id: detokenize([id]))
        # llama.cpp gives no text for a control token that it hides from its parser.
        pieces = [_text(entry) or (spell(entry["id"]) if isinstance(entry.get("id"), int) else "") for entry in entries]
        hidden = [piece for piece, entry in zip(pieces, entries, strict=True) if piece and not _text(entry)]
    if None in pieces:
        return True  # `detokenize` has reported the cause.
    chunks = [piece for piece in whole_characters([piece or "" for piece in pieces]) if piece]
    sent = generation.server_message or {}
    raw = _with_split_characters("".join(chunks), sent)
    if raw is None or not count or not _is_complete(raw, count, events, generation):
        return False
    generation.raw = raw
    generation.chunks = chunks if len(chunks) > 1 and raw == "".join(chunks) else None
    if hidden:
        generation.server_notes["hidden_tokens"] = " ".join(dict.fromkeys(hidden))
    if is_ids and (prompt := list_at(events[0], "prompt_token_ids")):
        generation.prompt = detokenize(prompt[-_PROMPT_TOKENS:])
    elif raw.strip() and raw.strip() == (sent.get("reasoning_content") or "").strip():
        generation.prompt = "<think>"  # Nothing else shows that the prompt had opened the reasoning.
    stops = dig(generation.request, "stop") or dig(generation.request, "options", "stop")
    for stop in stops if isinstance(stops, list) else [stops]:
        if stop and isinstance(stop, str) and stop in raw:
            generation.server_notes.setdefault("stop_string", stop)
    return True


def _listed(event: Object) -> list[Object]:
    entries = list_at(event, "logprobs") or list_at(event, "choices", 0, "logprobs", "content")
    return [entry for entry in entries if isinstance(entry, dict)]


def _text(entry: Object) -> str:
    with suppress(TypeError, ValueError):
        if listed := list_at(entry, "bytes"):
            return bytes(listed).decode(errors="surrogateescape")
    return text_at(entry, "token") or ""


def _texts(message: Object) -> list[str]:
    calls: list[Any] = message.get("tool_calls") or []
    texts = [message.get("reasoning_content"), message.get("content")]
    return [text or "" for text in (*texts, *(part for call in calls for part in call["function"].values()))]


def _with_split_characters(raw: str, sent: Object) -> str | None:
    """Restore characters from the message. Ollama lists a token that is part of a character as U+FFFD."""
    if "\ufffd" not in raw:
        return raw
    whole = deque(_NOT_ASCII.findall("\n".join(_texts(sent))))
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
    """Whether all tokens are listed. Hosted APIs list only the content, and some servers only what they parsed."""
    counts = (dig(event, "usage", "completion_tokens") or event.get("eval_count") for event in reversed(events))
    if isinstance(generated := next(filter(None, counts), None), int):
        # The end token may be missing, and the tokens of one character may be listed as one.
        slack = 1 + len(raw.encode(errors="replace")) - len(raw)
        if listed + 1 >= generated or (listed + slack < generated and "stop" not in (generation.request or ())):
            return listed + 1 >= generated
    elif generation.server.name == "llamacpp":
        return False
    sent = generation.server_message or {}
    reasoning, content = ("".join(text.split()) for text in _texts(sent)[:2])
    has_names = all(call["function"]["name"] in raw for call in sent.get("tool_calls", ()))
    return has_names and len("".join(raw.split())) >= len(reasoning) + len(content) + bool(reasoning and content)

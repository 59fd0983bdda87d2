"""What the body of a request says."""

from typing import Any

from unrender_cli.core.lookup import list_at

# The name of each API, as in the record's key `api`, and its paths.
API_PATHS = {
    "openai": ("/chat/completions", "/v1/completions"),
    "responses": ("/v1/responses",),
    "anthropic": ("/v1/messages",),
    "ollama": ("/api/chat", "/api/generate"),
    "llamacpp": ("/completion",),
}


def asks_a_model(body: Any) -> bool:
    return isinstance(body, dict) and not body.keys().isdisjoint(("messages", "input", "prompt"))


def tools_of(body: Any) -> list[Any] | None:
    """The tools that a request offers: none if it is a chat request without any, unknown if it is something else."""
    is_chat = isinstance(body, dict) and not body.keys().isdisjoint(("messages", "input"))
    return list_at(body, "tools") or list_at(body, "functions") or ([] if is_chat else None)


def api_of_path(text: str) -> str | None:
    """Name the API whose path is in a line of a log."""
    return next((api for api, paths in API_PATHS.items() if any(path in text for path in paths)), None)


def api_of_request(body: Any) -> str | None:
    """Guess the API from a request's shape, for an input that does not state the API."""
    match body:
        case {"input": _}:
            return "responses"
        case {"tools": [{"input_schema": _}, *_]} | {"messages": _, "system": _}:
            return "anthropic"
        case dict() if not body.keys().isdisjoint(("max_tokens", "max_completion_tokens", "tool_choice")):
            return "openai"
        case dict() if not body.keys().isdisjoint(("options", "think", "keep_alive")):
            return "ollama"
    return "openai" if asks_a_model(body) else None

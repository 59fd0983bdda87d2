"""Tells the bodies of the APIs apart by their shape, without loading their readers."""

from typing import Any

MISPLACED_ERROR = "error parsing tool call"  # The key under which a stream of Ollama 0.11 gives the cause.
_BESIDE_CHOICES = {"choices", "id", "object", "created", "model", "usage", "system_fingerprint", "timings"}
_BESIDE_ERROR = {"error", "type", "request_id"}
_BESIDE_TYPED_ERROR = _BESIDE_ERROR | {"user_id", "id", "object", "status", "status_code", "code", "sequence_number"}


def api_of(value: Any) -> str | None:
    """Name the API of a response body or a stream event. The error body of any API gives "error"."""
    if isinstance(value, dict) and value.keys() == {MISPLACED_ERROR}:
        return "error"
    if not isinstance(value, dict) or value.keys().isdisjoint(("choices", "object", "type", "done", "stop", "error")):
        return None
    match value:
        case {"choices": [{"delta": dict()} | {"message": dict()} | {"finish_reason": _}, *_]}:
            return "openai"
        case {"choices": [dict(), *_] | [], "object": str()} | {"choices": [], "id": _} | {"choices": [], "usage": _}:
            return "openai"
        case {"choices": [{"text": str()} | {"index": int()}, *_]} if value.keys() <= _BESIDE_CHOICES:
            return "openai"  # With other keys beside them, the choices are those of a quiz or a form.
        case {"object": "response"}:
            return "responses"
        case {"type": str(name)} if name.startswith("response."):
            return "responses"
        case {"type": "message", "stop_reason": _} | {"type": "message_start" | "message_delta" | "message_stop"}:
            return "anthropic"
        case {"type": "content_block_start" | "content_block_delta" | "content_block_stop" | "ping"}:
            return "anthropic"
        case {"done": bool(), "model": _}:
            return "ollama"
        case {"content": str(), "stop": bool()}:
            return "llamacpp"
        case {"error": str() | dict()} if value.keys() <= _BESIDE_ERROR:
            return "error"
        case {"error": {"message": str()}} if value.keys() <= _BESIDE_TYPED_ERROR:
            return "error"
        case {"type": "error", "message": _} | {"object": "error"}:
            return "error"
    return None


def is_batch_line(value: Any) -> bool:
    match value:
        case {"custom_id": _, "response": dict() | None} | {"custom_id": _, "result": {"type": str()}}:
            return True
    return False

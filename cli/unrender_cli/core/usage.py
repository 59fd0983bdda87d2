"""Reads the token counts and the token limit of every API."""

from typing import Any

from unrender_cli.core.generation import Generation, Usage
from unrender_cli.core.lookup import dig

LIMIT_KEYS = ("max_completion_tokens", "max_output_tokens", "n_predict", "max_tokens")
_PROMPT_KEYS = ("prompt_tokens", "input_tokens", "prompt_eval_count", "tokens_evaluated")
_COMPLETION_KEYS = ("completion_tokens", "output_tokens", "eval_count", "tokens_predicted")
_CACHE_KEYS = ("cache_read_input_tokens", "cache_creation_input_tokens")  # The Messages API counts these apart.
_MAX_COUNT = 1 << 40


def read_usage(counts: Any) -> Usage:
    """Read a `usage` object, or a body that has its counts at the top. Some servers send 0 for "unknown"."""
    if not isinstance(counts, dict):
        return Usage()
    prompt = _count(counts, *_PROMPT_KEYS) + sum(_count(counts, key) for key in _CACHE_KEYS)
    return Usage(prompt or None, _count(counts, *_COMPLETION_KEYS) or None, _count(counts, "limit") or None)


def limit_of(body: Any) -> int | None:
    """Give the token limit of a request, or of a reply of the Responses API, which repeats the limit."""
    return _count(body, *LIMIT_KEYS) or _count(dig(body, "options"), "num_predict") or None


def with_limit(generation: Generation) -> Generation:
    """Add the request's token limit. A reply that reached the limit was ended by it, whatever its finish reason."""
    usage = generation.usage
    if not usage.completion_tokens:
        return generation
    usage = usage._replace(limit=usage.limit or limit_of(generation.request.body))
    return generation._replace(
        usage=usage, finish="length" if usage.completion_tokens == usage.limit else generation.finish
    )


def _count(counts: Any, *keys: str) -> int:
    values = map(counts.get, keys) if isinstance(counts, dict) else ()
    return next((value for value in values if type(value) is int and 0 < value < _MAX_COUNT), 0)

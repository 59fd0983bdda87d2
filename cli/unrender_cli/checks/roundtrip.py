"""Checks that the chat template renders a parsed message back to the text that the model wrote."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from unrender import Format, Result
from unrender.errors import TemplateError
from unrender.templates.markup import shared_length
from unrender.templates.roundtrip import Mismatch, RoundTrip
from unrender.templates.turns import Turns
from unrender_cli.checks.findings import FAULTS, Finding
from unrender_cli.comparison.messages import calls_of
from unrender_cli.core.generation import ALL_FIELDS, Generation
from unrender_cli.parsing.chunking import load_tokenizer, tokens

_CONTEXT = 16  # Characters before the difference. Twice as many are shown after it.
_TOKEN_CONTEXT = 256
_TOKENS_SHOWN = 3


class RoundTripCheck:
    def __init__(self, turns: Turns, format: Format, tokenizer: str | None) -> None:
        self._trip = RoundTrip(turns, format)
        self._tokenizer = load_tokenizer(tokenizer) if tokenizer else None

    def examine(self, generation: Generation, result: Result) -> Iterator[Finding]:
        # A text that is cut or broken cannot render back, and already has a finding.
        is_valid = not any(found.severity == "error" for found in result.diagnostics)
        is_complete = result.finish_reason != "length" and all(
            each.severity == "note" for each in generation.diagnostics
        )
        if generation.raw is None or not (is_valid and is_complete):
            return
        try:
            ours = self._trip.mismatch(generation.raw, result.message, generation.prompt)
            if ours:
                yield Finding(FAULTS["round-trip"], self._describe(ours))
            sent = generation.server_message
            if sent and generation.server_fields == ALL_FIELDS:
                theirs = self._trip.mismatch(generation.raw, _with_ids(sent, result), generation.prompt)
                if theirs and theirs != ours:
                    yield Finding(FAULTS["round-trip.server_parse"], self._describe(theirs))
        except TemplateError as error:
            yield Finding(FAULTS["round-trip.not_rendered"], str(error))

    def _describe(self, miss: Mismatch) -> str:
        start, end = max(miss.at - _CONTEXT, 0), miss.at + 2 * _CONTEXT
        written, rendered = (_quoted(text[start:end]) for text in (miss.written, miss.rendered))
        detail = f"the model wrote {written}, the template writes {rendered}"
        if not self._tokenizer:
            return detail
        start, end = max(miss.at - _TOKEN_CONTEXT, 0), miss.at + _TOKEN_CONTEXT
        left, right = (tokens(text[start:end], self._tokenizer) for text in (miss.written, miss.rendered))
        same = shared_length(left, right)
        written, rendered = (" ".join(map(_quoted, each[same:][:_TOKENS_SHOWN])) or "nothing" for each in (left, right))
        return f"{detail}; in tokens, {written} against {rendered}"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _with_ids(sent: Mapping[str, Any], result: Result) -> dict[str, Any]:
    """The server's message in the usual shape, with our id for a call whose id the log leaves out."""
    ids = [call.get("id") for call in sent.get("tool_calls") or ()]
    ours = dict(enumerate(call["id"] for call in result.message.get("tool_calls", ())))
    calls = [
        {"id": ids[call.index] or ours.get(call.index), "function": {"name": call.name, "arguments": call.arguments}}
        for call in calls_of(sent)
    ]
    return {**sent, "tool_calls": calls}

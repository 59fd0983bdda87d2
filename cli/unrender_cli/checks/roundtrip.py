"""Checks that the chat template renders a parsed message back to the text that the model wrote."""

import json
from collections.abc import Iterator

from unrender import Format
from unrender.comparison import ALL_FIELDS, by_name, by_name_and_arguments, match_calls
from unrender.errors import TemplateError
from unrender.message import Call, Message
from unrender.templates.markup import shared_length
from unrender.templates.roundtrip import Mismatch, RoundTrip
from unrender.templates.turns import Turns
from unrender_cli.checks import rendered_request
from unrender_cli.checks.findings import FAULTS, Finding
from unrender_cli.parsing.chunking import load_tokenizer, tokens
from unrender_cli.parsing.parsed import Parsed

_CONTEXT = 16  # Characters before the difference. Twice as many are shown after it.
_TOKEN_CONTEXT = 256
_TOKENS_SHOWN = 3


class RoundTripCheck:
    def __init__(self, turns: Turns, format: Format, tokenizer: str | None) -> None:
        self._turns, self._trip = turns, RoundTrip(turns, format)
        self._tokenizer = load_tokenizer(tokenizer) if tokenizer else None

    def examine(self, parsed: Parsed) -> Iterator[Finding]:
        yield from rendered_request.examine(self._turns, parsed)
        generation, result = parsed.generation, parsed.result
        # A text that is cut or broken cannot come back, and is a finding already.
        is_valid = not any(found.severity == "error" for found in result.diagnostics)
        if generation.text is None or not is_valid or result.finish_reason == "length" or parsed.input_warnings:
            return
        raw, prompt, reply = generation.text.raw, generation.request.prompt, generation.reply
        try:
            ours = self._trip.mismatch(raw, parsed.message, prompt)
            if ours:
                yield Finding(FAULTS["round-trip"], self._describe(ours))
            if reply and reply.fields_shown == ALL_FIELDS:
                theirs = self._trip.mismatch(raw, _with_our_ids(reply.message, parsed.message), prompt)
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


def _with_our_ids(sent: Message, ours: Message) -> Message:
    """Give our id to each of the server's calls whose id the log leaves out."""
    partners = match_calls(sent.calls, ours.calls, (by_name_and_arguments, by_name))
    ids = {index: ours.calls[partner].id for index, partner in partners.items()}
    calls = (Call(call.name, call.arguments_json, call.id or ids.get(at, "")) for at, call in enumerate(sent.calls))
    return sent._replace(calls=tuple(calls))

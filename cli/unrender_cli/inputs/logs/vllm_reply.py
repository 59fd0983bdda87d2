"""One reply in vLLM's log, and what its lines show of the server's parse.

The lines are those of `entrypoints/openai/chat_completion/serving.py`. A chat delta is its content, `[reasoning: …]`
and `[tool_calls: ARGUMENTS]`, joined by a space. A whole chat reply is its content or, if it has none,
`[tool_calls: name(arguments), …]`. The Rust front end logs every API in this way, except text completions, and also
ends a stream with such a whole reply.
"""

import re

from unrender_cli.core.generation import Source
from unrender_cli.core.lookup import decode_at, dig
from unrender_cli.core.message_builder import PIECE_WEIGHT
from unrender_cli.inputs.logs.python_logs import most_tokens
from unrender_cli.inputs.pending import Pending

_CALLS, _REASONING = "[tool_calls: ", "[reasoning: "
_CUT = "vLLM cut {} short in its log: raise or remove --max-log-len"
_UNLOGGED_CALLS = "the client also got tool calls, but vLLM does not log the calls of a reply that has content"
_REST = "the log lacks the part of the text that the server's parser had read before it failed"
_NEXT_CALL = re.compile(r"\s*+\{")


class LoggedReply(Pending):
    def __init__(self, source: Source, kind: str) -> None:
        super().__init__(source, kind)
        self.deltas: list[str] = []
        self.choices = 1  # Those that are still to come. They share an id.
        self.has_start = self.is_received = self.is_complete = self.ended_with_calls = False
        self.is_old_layout = False  # Version 0.11 logs arguments bare, and no reasoning.
        self.is_from_rust = False

    def has_text(self) -> bool:
        return bool(self.deltas or self.is_complete)

    def wants_tool_parser(self) -> bool:
        return bool(self.tools) and dig(self.body, "tool_choice") != "none"

    def has_lines_after_text(self) -> bool:
        """Whether the line of a whole reply comes before its parser's error, or before its token counts."""
        return self.id.startswith(("resp_", "cmpl-") if self.is_from_rust else "resp_")

    def add_delta(self, text: str) -> None:
        self.deltas.append(text)
        self.weight += len(text) + PIECE_WEIGHT

    def next_choice(self) -> "LoggedReply":
        """The same request, for the line of its next choice."""
        reply = LoggedReply(self.source, "vllm")
        reply.id, reply.id_given = self.id, self.id_given
        reply.server, reply.time, reply.format_hint = self.server, self.time, self.format_hint
        reply.tools, reply.prompt, reply.body = self.tools, self.prompt, self.body
        reply.choices, reply.usage = self.choices - 1, self.usage._replace(completion_tokens=None)
        return reply

    def complete(self, text: str, is_streamed: bool, limit: int | None, *, knows_limit: bool) -> None:
        """Take the line with the whole text. `limit` is `--max-log-len`, which leaves no mark."""
        sent = "".join(self.deltas)
        self.is_complete = True
        self.may_be_cut = sent != text and not (knows_limit and len(text) != limit)
        is_cut = len(text) == limit or (self.choices == 1 and len(sent) > len(text) > 0 and sent.startswith(text))
        if is_cut:
            self.add_input_warning("cut-log", _CUT.format("this text"), len(text))
        if self._is_chat() and (self.is_from_rust or not is_streamed):
            self._add_whole_parse(text)
            self._add_logged_reasoning()
            return
        self.pieces = self.deltas if text and sent == text else [text]
        if self.choices > 1:
            self.finish = None  # It may be another choice's.
        if not (self.finish or self.may_be_cut or is_cut) and most_tokens(text) < (self.usage.limit or 0):
            self.finish = "stop"  # A stream's last delta, which has the finish reason, is not logged if it is empty.
        if self.choices == 1 and self._is_chat() and self.deltas and not is_cut:
            self._add_streamed_parse(text)

    def break_off(self) -> None:
        """A stream that was broken off has deltas, but no line with the whole text."""
        if self._is_chat():  # These name no tool, so the calls are left out.
            for content, reasoning, _ in map(_parts, self.deltas):
                self.parse().add_text(content, reasoning)
            self.fields_shown = ()
        else:
            self.pieces = self.deltas
        self.mark_unfinished()

    def _is_chat(self) -> bool:
        return not self.id.startswith("cmpl-") if self.is_from_rust else self.id.startswith("chatcmpl-")

    def _add_logged_reasoning(self) -> None:
        if reasoning := "".join(_parts(delta)[1] for delta in self.deltas):
            self.parse().add_text(None, reasoning)
            self.fields_shown += ("reasoning_content",)

    def _add_streamed_parse(self, text: str) -> None:
        if self.pieces is self.deltas:
            content, reasoning, arguments = text, "", ""
        else:
            content, reasoning, arguments = map("".join, zip(*map(_parts, self.deltas), strict=True))
            if not self._shows_whole_parse(text, is_tagged=bool(reasoning or arguments)):
                return
        message = self.parse()
        message.add_text(content, reasoning)
        for index, each in enumerate(_split_arguments(arguments)):
            message.add_call(index, None, None, each)
        # A request can ask for no reasoning.
        self.fields_shown = ("content", "reasoning_content", "arguments") if reasoning else ("content", "arguments")
        if reasoning.strip() == text.strip() and self.finish != "stop" and self.prompt is None:
            self.prompt = "<think>"  # So the prompt, which is logged only at DEBUG, opened the block.

    def _shows_whole_parse(self, text: str, *, is_tagged: bool) -> bool:
        if not self.has_start or (self.is_old_layout and not is_tagged) or _CALLS in text or _REASONING in text:
            return False
        last_words = re.findall(r"\w+", "".join(_parts(self.deltas[-1])))[-2:]
        return not self.may_be_cut or all(word in text for word in last_words)

    def _add_whole_parse(self, text: str) -> None:
        message = self.parse()
        if not text.startswith(_CALLS):
            message.add_text(text)
            self.fields_shown = ("content",)
            if self.ended_with_calls:
                self.has_unlogged_calls = True
                remark = _UNLOGGED_CALLS if self.is_from_rust else f"{_UNLOGGED_CALLS}: stream the request"
                self.add_input_warning("cut-log", remark, len(text), "note")
            if self.is_from_rust and self.event("parse_error"):
                self.add_input_warning("elided", _REST)
            return
        self.fields_shown = ("content", "tool_calls", "arguments")
        start = len(_CALLS)
        while (opener := text.find("(", start)) >= 0:
            try:
                end = decode_at(text, opener + 1)[1]
            except (ValueError, RecursionError):
                end = len(text.removesuffix(")]"))
            message.add_call(start, None, text[start:opener], text[opener + 1 : end])
            start = end + len("), ")
        if not text.endswith(")]") and not self.input_warnings:
            self.add_input_warning("cut-log", _CUT.format("these calls"))

    def set_finish(self, reason: object) -> None:
        super().set_finish(reason)
        self.ended_with_calls = reason in ("tool_calls", "tool_use")


def _parts(delta: str) -> tuple[str, str, str]:
    """A delta's content, reasoning and arguments."""
    rest, arguments = _without_last(_CALLS, delta)
    content, reasoning = _without_last(_REASONING, rest)
    return content, reasoning, arguments


def _without_last(label: str, delta: str) -> tuple[str, str]:
    before, found, inside = f" {delta}".partition(f" {label}")
    return (before[1:], inside[:-1]) if found and inside.endswith("]") else (delta, "")


def _split_arguments(text: str) -> list[str]:
    """The arguments of several calls stand one after another."""
    calls, start, text = [], 0, text.rstrip()
    while start < len(text):
        try:
            end = decode_at(text, text.index("{", start))[1]
        except (ValueError, RecursionError):
            end = len(text)
        if not _NEXT_CALL.match(text, end):
            end = len(text)
        calls.append(text[start:end].strip())
        start = end
    return calls

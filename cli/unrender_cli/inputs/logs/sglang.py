"""SGLang's request log, in its text form and its JSON form. It has raw text and never the server's parse."""

import re
from typing import Any

from unrender_cli.inputs.draft import Draft, tools_of
from unrender_cli.inputs.logs.base import LogReader, Origin, Unclaimed, rule
from unrender_cli.inputs.values import PYTHON_STRING, dig, json_object, list_at, python_value, text_at

_TIME = r"\[\d{4}-\d\d-\d\d [\d:.]+[ \w]*\] "
_FINISHED = r'Finish: obj=|\{"timestamp": "[^"]*", "event": "request\.finished"'
_KEPT = 1024  # At level 2 a long text keeps this much of its start and of its end.
_TEXT = rf"({PYTHON_STRING})(?: \.\.\. ({PYTHON_STRING}))?"
# Strings are matched whole, so that nothing inside a prompt or a reply is taken for a key.
_FIELDS = re.compile(
    rf"(\brid=|\btext=|'text': |'finish_reason': \{{'type': |'matched': ){_TEXT}|'completion_tokens': (\d{{1,12}})|{PYTHON_STRING}"
)


class Reader(LogReader[Draft]):
    PROOF = re.compile(rf"^ *(?:{_TIME})?(?:{_FINISHED})", re.M)
    SIGN = re.compile(
        rf'^ *(?:{_TIME})?(?:{_FINISHED}|Receive(?: OpenAI)?: obj=|\{{"timestamp": "[^"]*", "event": "request\.'
        r"|server_args=|(?:Prefill|Decode) batch)",
        re.M,
    )
    HEAD = rf" *+(?:{_TIME})?+"
    ADVICE = "start SGLang with --log-requests --log-requests-level 3"

    def __init__(self, origin: Origin, first_lines: str) -> None:
        super().__init__(origin, first_lines)
        self._hint: str | None = None
        self._incremental = False
        self._tools: Unclaimed[list[Any]] = Unclaimed()

    @rule(r"server_args=(.*)")
    def _started(self, arguments: str) -> None:
        found = dict(re.findall(r"\b(tool_call_parser|model_path)='([^']+)'", arguments))
        self._hint = found.get("tool_call_parser") or found.get("model_path")
        self._incremental = bool(re.search(r"\b(?:incremental_streaming|stream)_output=True", arguments))

    @rule(r"Receive OpenAI: obj=(.*)")
    def _request(self, body: str) -> None:
        self._tools.add(tools_of(python_value(body)))

    @rule(rf"Receive: obj=.*?\brid=({PYTHON_STRING})")
    def _received(self, request_id: str) -> None:
        self._open(request_id[1:-1])

    @rule(r"Finish: obj=(.*)")
    def _finished(self, fields: str) -> None:
        request_id = prompt = None
        outputs: list[dict[str, Any]] = []
        for key, head, tail, tokens in _FIELDS.findall(fields):
            value = python_value(head) if head else None
            if key == "rid=":
                request_id = request_id or value
            elif key == "text=":
                prompt = python_value(tail) if tail else value
            elif key == "'text': ":
                parts = [value or "", python_value(tail) or ""] if tail else [value or ""]
                outputs.append({"parts": parts})
            elif outputs and (key or tokens):
                outputs[-1]["tokens" if tokens else "matched" if "matched" in key else "reason"] = value or int(
                    tokens or 0
                )
        for output in outputs:
            self._emit(request_id, prompt, **output)

    @rule(r'(\{"timestamp": .*)')
    def _event(self, line: str) -> None:
        event = json_object(line)
        request_id = text_at(event, "rid")
        match event.get("event"):
            case "request.received.openai":
                self._tools.add(tools_of(event.get("obj")))
            case "request.received" if request_id:
                self._open(request_id)
            case "request.finished":
                for out in list_at(event, "out") or [event.get("out")]:
                    if (text := text_at(out, "text")) is not None:
                        is_cut = len(text) == 2 * _KEPT + 3 and text.startswith("...", _KEPT)
                        ending, tokens = (
                            dig(out, "meta_info", "finish_reason"),
                            dig(out, "meta_info", "completion_tokens"),
                        )
                        self._emit(
                            request_id,
                            text_at(event, "obj", "text"),
                            [text[:_KEPT], text[-_KEPT:]] if is_cut else [text],
                            text_at(ending, "type"),
                            text_at(ending, "matched"),
                            tokens if isinstance(tokens, int) else 0,
                        )

    def close(self, key: str) -> None:
        del self.open[key]

    def _open(self, request_id: str) -> None:
        draft = self.open[request_id] = Draft(self.source(), "sglang")
        draft.set_tools(self._tools.claim_all())

    def _emit(
        self,
        request_id: str | None,
        prompt: str | None,
        parts: list[str],
        reason: str | None = None,
        matched: str | None = None,
        tokens: int = 0,
    ) -> None:
        draft = Draft(self.source(), "sglang", request_id)
        if received := self.open.pop(request_id or "", None):
            draft.set_tools(received.generation.tools)
        draft.set_prompt(prompt)
        draft.set_model(self._hint)
        draft.set_finish(reason)
        draft.add(text := "...".join(parts))
        if matched:
            draft.note("stop_string", matched)
        if reason == "abort":
            draft.note("disconnect", "finish_reason: abort")
        if len(parts) > 1:
            advice = "SGLang left out the middle of this text, at the three dots: use --log-requests-level 3"
            draft.generation.doubt("cut-log", advice, len(parts[0]))
        elif tokens > 3 * len(text.encode(errors="replace")) + 3 or (self._incremental and tokens > len(text) + 1):
            draft.generation.doubt("cut-log", f"SGLang logged only the last delta of a stream of {tokens} tokens")
        self.done.append(draft.close())

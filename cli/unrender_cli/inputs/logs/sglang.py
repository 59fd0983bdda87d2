"""SGLang's log, with its requests in text form or JSON form. It has raw text and never the server's parse."""

import re
from typing import Any

from unrender_cli.core.generation import Source
from unrender_cli.core.lookup import PYTHON_STRING, Object, dig, json_object, list_at, python_value, text_at
from unrender_cli.core.servers import Server
from unrender_cli.core.usage import read_usage
from unrender_cli.inputs.events.rows import known_texts
from unrender_cli.inputs.logs.base import SUDDEN_END, UVICORN_ANSWER, LogContext, LogReader
from unrender_cli.inputs.logs.python_logs import most_tokens, settings_in, with_exception
from unrender_cli.inputs.logs.scanner import END, SAVED_REPLY_START, rule
from unrender_cli.inputs.logs.unclaimed import UnclaimedRequests
from unrender_cli.inputs.pending import Pending

_TIME = r"\[\d{4}-\d\d-\d\d [\d:.]++[ \w]*+\] "
_FINISHED = r'Finish: obj=|\{"timestamp": "[^"]*", "event": "request\.finished"'
_OWN_WORDS = rf"\[http_server\] |{known_texts('sglang')}"
_NOT_ITS_TEXT = f"{SUDDEN_END}|{SAVED_REPLY_START}"
_KEPT = 1024  # At level 2 a long text keeps this much of its start and of its end.
_WARM_UP = "The capital city of France is"  # srt/entrypoints/http_server.py
_TOKENIZER_KEYS = {"add_special_tokens", "tokens"}  # Only requests to /tokenize and /detokenize have these.
_KEYS = {
    "rid=": "id",
    "text=": "prompt",
    "'text': ": "text",
    "'finish_reason': {'type': ": "reason",
    "'matched': ": "matched",
    "'message': ": "message",
    "'status_code': ": "status",
    "'prompt_tokens': ": "prompt_tokens",
    "'completion_tokens': ": "completion_tokens",
    "'max_new_tokens': ": "limit",
}
# Every string is matched whole, so that nothing inside a prompt or a reply is taken for a key.
_FIELD = re.compile(
    rf"(?<!\w)({'|'.join(map(re.escape, _KEYS))})\[?({PYTHON_STRING}|\d+)(?: \.\.\. ({PYTHON_STRING}))?|{PYTHON_STRING}"
)
_BODY = re.compile(rf"""(?:[^'"=]++|{PYTHON_STRING})*+""")  # It ends at the `=` of `multimodal=` or `headers=`.


class _Request(Pending):
    def __init__(self, source: Source, request_id: str | None) -> None:
        super().__init__(source, "sglang", request_id)
        self.samples = 0  # Those still to come, if it asks for several. Each gets a new id.


class Reader(LogReader[_Request]):
    REPLY_LINE = re.compile(rf"^ *(?:{_TIME})?(?:{_FINISHED})", re.M)
    ANY_LINE = re.compile(
        rf'^ *(?:(?:{_TIME})?(?:{_FINISHED}|Receive(?: OpenAI)?: obj=|\{{"timestamp": "[^"]*", "event": "request\.'
        rf"|server_args=|(?:Prefill|Decode) batch)|{_TIME}(?:{_OWN_WORDS}))",
        re.M,
    )
    HEAD = rf" *+(?:{_TIME})?+"
    OTHER_RECORD = _TIME
    TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:[\d:.]+")
    ADVICE = "start SGLang with --log-requests --log-requests-level 3"

    def __init__(self, context: LogContext, first_lines: str) -> None:
        super().__init__(context, first_lines)
        self._bodies = UnclaimedRequests()
        self._has_default_context = False  # The default is the model's largest context.

    # A request's lines

    @rule(r"Receive OpenAI: obj=(.*)")
    def _request(self, line: str) -> None:
        found = _BODY.match(line)
        body = (found[0] if found else line).removesuffix(", multimodal").removesuffix(", headers")
        if " ... " in body:  # At level 2 a long string is two, with dots between them.
            body = re.sub(rf"({PYTHON_STRING})|( \.\.\. )", lambda part: part[1] or " '...' ", body)
        self._add_body(python_value(body))
        self.is_verbose = True  # Only from level 2.

    @rule(rf"Receive: obj=.*?\brid=(?:({PYTHON_STRING})|\[([^\]\n]*+)\])")
    def _received(self, literal: str | None, several: str) -> None:
        self._open([literal[1:-1]] if literal else re.findall(r"'([^']*)'", several))

    @rule(r"Finish: obj=(.*)")
    def _finished(self, fields: str) -> None:
        if not fields.rstrip().endswith(("}", "]")):
            self.report_cut_line()
        request: Object = {}
        outputs: list[Object] = []
        for key, literal, tail in _FIELD.findall(fields):
            if (name := _KEYS.get(key)) == "text":
                outputs.append({"tail": python_value(tail) if tail else None})
            if name:
                value = python_value(tail if name == "prompt" and tail else literal)
                (outputs[-1] if outputs else request).setdefault(name, value)
        self._end([request | output for output in outputs] or [request])

    @rule(r'(\{"timestamp": .*)')
    def _event(self, line: str) -> None:
        event = json_object(line)
        ids = [each for each in list_at(event, "rid") or [event.get("rid")] if isinstance(each, str)]
        match event.get("event"):
            case "request.received.openai":
                self._add_body(event.get("obj"))
            case "request.received":
                self._open(ids)
            case "request.finished":
                request = {"id": dig(ids, 0), "prompt": dig(event, "obj", "text")}
                request["limit"] = dig(event, "obj", "sampling_params", "max_new_tokens")
                self._end([request | _json_output(out) for out in list_at(event, "out") or [event.get("out")]])

    @rule(UVICORN_ANSWER)
    def _answered(self, line: str, status: str) -> None:
        self.close_ended()
        self.served += not self.is_verbose
        if status >= "400":
            self._bodies = UnclaimedRequests()
        self.answered(status, line)

    # Other lines

    @rule(r"server_args=(.*)")
    def _started(self, arguments: str) -> None:
        self.close_all()
        self.recover()
        flags = settings_in(arguments)
        known = {name: value for name, value in flags.items() if value != "auto"}
        parsers = known.get("tool_call_parser"), known.get("reasoning_parser")
        self.server = Server("sglang", None, flags.get("model_path"), *parsers)
        self._has_default_context = flags.get("context_length") == "None"
        self.is_quiet = flags.get("log_requests") == "False" or flags.get("log_requests_level") in ("0", "1")
        self.is_verbose = "log_requests" in flags and not self.is_quiet

    @rule(r"max_total_num_tokens=.*?context_len=(\d{1,9})")
    def _sized(self, size: str) -> None:
        self.describe(context_size=int(size), max_context=int(size) if self._has_default_context else None)

    @rule(r"(?:Prefill|Decode) batch")
    def _batched(self) -> None:
        self.start_next_request()

    @rule(rf"((?:(?<=\] )(?!INFO: )|{SUDDEN_END}).*+(?:\n(?! *+{_TIME}|INFO: |{END}|{_NOT_ITS_TEXT}).*+){{0,999}}+)")
    def _said(self, record: str) -> None:
        """SGLang prints no level, so any other record may be an error."""
        if "Traceback (most recent" in record:
            event, words = with_exception(record.split("\n"), self.find_event)
        else:
            event, words = self.find_event(record), record
        if event is None and record.startswith(("[http_server] Error", "Error in request")):
            event = self.read_event(words, "error")
        if event is None:
            return
        ended = [request for request in self.open.values() if request.pieces]
        # A whole reply is parsed after its line, a stream before it, and a prompt is cut before either.
        is_of_reply = event.topic in ("parse_error", "unknown_tool")
        affected = ended if ended and is_of_reply else [each for each in self.open.values() if not each.pieces]
        if "no complete call" in record and any(request.event("unknown_tool") for request in affected):
            return  # SGLang says this whenever it has dropped the only call.
        goes_on = is_of_reply or event.topic in ("prompt_truncated", "context_full")
        self.report(event, affected[0] if goes_on and len(affected) == 1 else None)

    # Requests

    def has_ended(self, pending: _Request) -> bool:
        return bool(pending.pieces)

    def close(self, key: str) -> None:
        self.emit(self.open.pop(key))

    def _add_body(self, body: Any) -> None:
        if not (isinstance(body, dict) and body.keys() & _TOKENIZER_KEYS):
            self._bodies.add(body)

    def _open(self, ids: list[str]) -> None:
        self.close_ended()
        if ids and not ids[0].startswith("HEALTH_CHECK"):
            if ids[0] in self.open:
                self.close(ids[0])
            request = self.open[ids[0]] = self.begin(_Request(self.source(), ids[0]))
            request.samples = len(ids) if len(ids) > 1 else 0
            request.tools, request.body = self._bodies.tools.value, self._bodies.body.value
            self._bodies = UnclaimedRequests()
            request.context_weight = len(str(request.body or ""))

    def _end(self, outputs: list[Object]) -> None:
        """Each has the names in `_KEYS`, and a `tail` if the middle of the text was left out."""
        self.close_ended()
        request_id = text_at(outputs, 0, "id") or ""
        received = self.open.pop(request_id, None)
        is_prefill = outputs[0].get("reason") == "length" and outputs[0].get("completion_tokens") == 0
        if is_prefill or request_id.startswith("HEALTH_CHECK") or outputs[0].get("prompt") == _WARM_UP:
            return
        received = received or self._parent()
        for index, fields in enumerate(outputs):
            request = self.open[f" {index}"] = self.begin(_Request(self.source(), request_id))
            if received:
                request.body, request.tools, request.events = received.body, received.tools, [*received.events]
            self._fill(request, fields)
            if not request.pieces:
                self.close(f" {index}")

    def _parent(self) -> _Request | None:
        """The request for several samples that this one belongs to, if those that are open agree on their tools."""
        parents = [(key, request) for key, request in self.open.items() if request.samples]
        if not parents:
            return None
        key, oldest = parents[0]
        oldest.samples -= 1
        if not oldest.samples:
            del self.open[key]
        if len(parents) > 1:
            for _, request in parents:
                request.body = None
        return oldest if all(other.tools == oldest.tools for _, other in parents) else None

    def _fill(self, request: _Request, fields: Object) -> None:
        text, tail = text_at(fields, "text"), text_at(fields, "tail")
        if is_aborted := fields.get("reason") == "abort":
            words = f"finish_reason: abort, {fields.get('message') or 'no message'}"
            is_error = fields.get("status") not in (None, 499)
            self.report(
                self.find_event(words) or self.read_event(words, "error" if is_error else "disconnect"), request
            )
        if text is None or (is_aborted and not text):
            return
        request.add(text if tail is None else f"{text}...{tail}")
        request.set_prompt(fields.get("prompt"))
        request.set_model(self.server.tool_parser or self.server.model)
        request.set_finish(fields.get("reason"))
        if matched := text_at(fields, "matched"):
            request.set_stop_string(matched)
        request.set_usage(read_usage(fields))
        tokens = request.usage.completion_tokens or 0
        if tail is not None:
            advice = "SGLang left out the middle of this text, at the three dots: use --log-requests-level 3"
            request.add_input_warning("cut-log", advice, len(text))
        elif tokens > most_tokens(text):
            request.add_input_warning("cut-log", f"SGLang logged only the last delta of a stream of {tokens} tokens")


def _json_output(out: Any) -> Object:
    text, ending = text_at(out, "text"), dig(out, "meta_info", "finish_reason")
    fields = {"text": text, "reason": dig(ending, "type"), "matched": dig(ending, "matched")}
    fields |= {"message": dig(ending, "message"), "status": dig(ending, "status_code")}
    if text and len(text) == 2 * _KEPT + 3 and text.startswith("...", _KEPT):
        fields |= {"text": text[:_KEPT], "tail": text[-_KEPT:]}
    return fields | {key: dig(out, "meta_info", key) for key in ("prompt_tokens", "completion_tokens")}

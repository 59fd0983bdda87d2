"""vLLM's log, from its Python front end or its Rust front end.

Both log the raw text of a text completion. The Python one also logs it for a stream and for the Responses API. All
other replies are logged only as parsed.
"""

import re

from unrender_cli.core.generation import InputProblem, Item, ServerEvent, Source, Usage
from unrender_cli.core.lookup import PYTHON_STRING, dig, json_object, python_value
from unrender_cli.core.servers import Server
from unrender_cli.inputs.events import with_short_words
from unrender_cli.inputs.logs.base import ENDPOINT, SUDDEN_END, UVICORN_ANSWER, LogContext, LogReader
from unrender_cli.inputs.logs.python_logs import EXCEPTION, settings_in, with_exception
from unrender_cli.inputs.logs.scanner import rule
from unrender_cli.inputs.logs.vllm_reply import LoggedReply

_PLACE = r"\d\d-\d\d [\d:.]++ \[?\S+\.(?:py|rs):\d++\]"
_LOGGER = rf"(?:DEBUG|INFO|WARNING|ERROR|CRITICAL) {_PLACE} "
_PROCESS = r"(?:\(\w++ pid=\d++\) )"
_RESPONSE = r"Generated response (\S+?)(?: \(streaming (\w+)\))?: output: "
_RECEIVED = r"(?:Received request (\S+):|Request (\S+) details:)"
# How the Rust front end starts a request's lines. The groups are the request's id and the ids of its choices.
_SPAN = r"\w++\{request_id=([^\s}]++)([^}\n]*+)\}: "
_RUST_RESPONSE = rf'{_SPAN}generated response (?:stream="(\w++)" )?output='
_ENGINE_ID = r"(?:\d++_)?(\S+?)(?:-[0-9a-f]{8})?"  # The group is the id that the front end gave the request.
# Each line of a record has the record's prefix.
_ALARM = rf"(?P<prefix>(?:WARNING|ERROR|CRITICAL) {_PLACE})(.*+(?:\n *+{_PROCESS}?+(?P=prefix).*+){{0,999}}+(?:\n\Z)?+)"
_NO_LINE = (
    "vLLM logs no output for a non-streamed reply that has only reasoning or is empty; stream the request to see it"
)
_RUST_ESCAPE = re.compile(r"\\(?:u\{([0-9a-f]{1,5}|10[0-9a-f]{4})\}|(.))")
_RUST_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "0": "\0"}


class Reader(LogReader[LoggedReply]):
    REPLY_LINE = re.compile(rf"^ *{_PROCESS}?(?:{_LOGGER})?(?:{_RESPONSE}|{_RUST_RESPONSE})", re.M)
    ANY_LINE = re.compile(
        rf"^ *(?:{_PROCESS}?{_LOGGER}|\((?:APIServer|EngineCore|RustFrontend)\w* pid=\d+\) "
        rf"|Received request \S+: p(?:rompt|arams): |{_RESPONSE})",
        re.M,
    )
    HEAD = rf" *+{_PROCESS}?+(?:(?:DEBUG|INFO) {_PLACE} )?+"
    OTHER_RECORD = "INFO: "
    TIME = re.compile(r"\d\d-\d\d \d\d:[\d:.]+")
    ADVICE = (
        "start vLLM with --enable-log-requests --enable-log-outputs, and with VLLM_LOGGING_LEVEL=DEBUG for the prompt "
        "and the tools"
    )

    def __init__(self, context: LogContext, first_lines: str) -> None:
        super().__init__(context, first_lines)
        self._hint: str | None = None
        self._max_length: int | None = None
        self._knows_flags = self._has_text = False
        self._parser_error: ServerEvent | None = None  # The line of a whole chat reply comes after this error.
        self._last_whole = ""  # The key of a complete reply that waits for the lines after its text.
        self._last_failed = ""  # The same for a request that the Rust front end has reported an error for.
        self._has_default_context = False  # The default is the model's largest context.
        self._unlogged: list[Source] = []  # The first request that got no line for its reply.

    def advice(self) -> str:
        return _NO_LINE if self.is_verbose and self._unlogged else super().advice()

    # A request's lines from the Python front end

    @rule(rf"{_RESPONSE}({PYTHON_STRING})(?:, (output_token_ids: .*, )?finish_reason: (\w+))?")
    def _response(
        self, request_id: str, stage: str | None, literal: str, token_ids: str | None, reason: str | None
    ) -> None:
        reply = self._reply(request_id)
        reply.is_old_layout = bool(token_ids)
        if token_ids and stage != "delta":
            reply.set_usage(Usage(completion_tokens=self._count(token_ids.removesuffix(", "))))
        self._take_output(reply, stage, python_value(literal) or "", reason)

    @rule(_RESPONSE)
    def _cut_response(self, request_id: str, stage: str | None) -> None:
        self._reply(request_id).has_start = False  # So its deltas are not all that was sent.
        self.report_cut_line()

    @rule(r"Generated response (\S+)(?: \(streaming complete\))? details: output_token_ids: (.*)")
    def _response_tokens(self, request_id: str, token_ids: str) -> None:
        self._reply(request_id).set_usage(Usage(completion_tokens=self._count(token_ids)))

    @rule(r"Request (\S+) JSON body: (.*)")
    def _request(self, request_id: str, body: str) -> None:
        reply = self._reply(request_id)
        reply.set_request(json_object(body), len(body))
        reply.has_start = True
        if isinstance(choices := dig(reply.body, "n"), int):
            reply.choices = choices

    @rule(rf"Received request (\S+): (?:prompt: (?:{PYTHON_STRING}|None), )?params: (?:None|PoolingParams)")
    def _received_no_generation(self, request_id: str) -> None:
        """Such as a request for tokens or for an embedding."""
        self.open.pop(_key(request_id), None)

    @rule(
        rf"{_RECEIVED}(?: prompt: (?:({PYTHON_STRING})|None))?(?:, prompt_token_ids: (\[[\d, ]*+\]))?"
        r"(?:,? params: \w+\(n=(\d{1,4})(?:.*? max_tokens=(\d{1,9}))?)?"
    )
    def _received(
        self,
        received_id: str | None,
        detailed_id: str,
        literal: str | None,
        token_ids: str | None,
        choices: str | None,
        limit: str | None,
    ) -> None:
        reply = self._reply(received_id or detailed_id)
        reply.has_start = reply.is_received = True
        reply.choices = int(choices or reply.choices)
        if literal and isinstance(prompt := python_value(literal), str) and len(prompt) != self._max_length:
            reply.set_prompt(prompt)
        prompt_tokens = self._count(token_ids) if token_ids and self._knows_flags else None
        reply.set_usage(Usage(prompt_tokens, limit=_number(limit)))

    @rule(UVICORN_ANSWER)
    def _answered(self, line: str, status: str) -> None:
        self._give_up_parser_error()
        self._close_last_whole()
        self.served += not (self.is_verbose or self.open)
        last = next(reversed(self.open.values()), None)
        if status == "400" and last and not (last.is_received or last.deltas):  # Its body is all that was logged.
            self.open.popitem()
            if last.wants_tool_parser() and self.server.tool_parser == "" and not self.is_explained():
                self.report(self.read_event(line, "no_tool_parser"))
        self.answered(status, line)

    # A request's lines from the Rust front end

    @rule(rf"{_RUST_RESPONSE}({PYTHON_STRING})?(?: finish_reason=\W?(\w+))?")
    def _rust_response(
        self, request_id: str, engine_ids: str, stage: str | None, literal: str | None, reason: str | None
    ) -> None:
        if literal is None:
            self.report_cut_line()
            return
        reply = self._reply(request_id)
        reply.is_from_rust, reply.server = True, reply.server._replace(logging="parse only")
        if stage != "delta" or engine_ids.count("=") <= 1:  # The deltas of several choices are mixed.
            self._take_output(reply, stage, _RUST_ESCAPE.sub(_unescaped, literal[1:-1]), reason)

    @rule(rf"{_SPAN}[\w ]+ finished (?:stream=true )?model=(.*?) prompt_tokens=(\d{{1,9}}) output_tokens=(\d{{1,9}})")
    def _rust_finished(self, request_id: str, _: str, model: str, prompt: str, output: str) -> None:
        """This line comes before the reply's text, except for a whole text completion or response."""
        self.describe(model=self.server.model or model)
        reply = self.open.get(_key(request_id)) or self._reply(request_id)
        reply.is_received = True
        reply.set_usage(Usage(int(prompt), int(output)))
        if reply.is_complete:
            self.close(_key(request_id))

    @rule(rf'HTTP response client=\S+ (method=POST uri="{ENDPOINT}" version=\S+ status=(\d{{3}}))')
    def _rust_answered(self, line: str, status: str) -> None:
        self._close_last_whole()
        failed = self.open.get(self._last_failed)
        if failed and (status == "500" or self.has_ended(failed)):
            self.close(self._last_failed)
        self.served += not self.is_verbose
        self.answered(status, line)

    @rule(rf"(WARNING|ERROR) {_PLACE} {_SPAN}(.*)")
    def _rust_alarmed(self, level: str, request_id: str, _: str, words: str) -> None:
        self.describe(logging="parse only")
        event = self.read_event(words) if level == "ERROR" else self.find_event(words)
        if level == "ERROR":
            self._last_failed = _key(request_id)
        # The parser also fails on the remains of a request that the engine has ended.
        if event and not (reply := self._reply(request_id)).event("error"):
            self.report(event, reply)

    @rule(rf"ERROR {_PLACE} (?:request\{{.*?\}}: )?response failed classification=")
    def _rust_repeated_status(self) -> None:
        """The access line that follows has the status too."""

    # Errors and warnings

    @rule(rf"((?:Aborted request(?:\(s\))? {_ENGINE_ID}|Request (\S+) aborted)\.)$")
    def _aborted(self, line: str, engine_id: str | None, request_id: str) -> None:
        self._broke_off(self.read_event(line, "disconnect"), engine_id or request_id)

    @rule(rf'(auto-aborting request due to dropped stream request_id="{_ENGINE_ID}")')
    def _rust_aborted(self, line: str, request_id: str) -> None:
        self._broke_off(self.read_event(line, "disconnect"), request_id)

    @rule(rf"(?:ERROR {_PLACE} (?=.*internal error during))?(Request (\S+) failed.*)")
    def _request_failed(self, line: str, request_id: str) -> None:
        self._broke_off(self.read_event(line), request_id)
        self.mark_reported("disconnect", _reply_id(request_id))  # vLLM now aborts the request itself.

    @rule(rf"ERROR {_PLACE} (.* for request {_ENGINE_ID}\. Terminating request\.)")
    def _terminated(self, line: str, request_id: str) -> None:
        self.report(self.read_event(line), self._reply(request_id))

    @rule(r"create_error_response called with (.*)")
    def _refused(self, error: str) -> None:
        if not self.is_explained():
            self.report(self.read_event(error))

    @rule(_ALARM)
    def _alarmed(self, prefix: str, record: str) -> None:
        lines = [line.rpartition(prefix)[2].removeprefix(" ") for line in record.split("\n")]
        if self.server.tool_parser is None and (parser := re.search(r"(\w+)_tool_parser\.py", prefix)):
            self.describe(tool_parser=parser[1])
        event, words = with_exception(lines, self.find_event)
        if prefix.startswith("WARNING"):
            self._report_message(event)
        elif event or re.search(r"parser\.py", prefix):
            self._report_message(event or self.read_event(words, "parse_error"))
        elif not self.failure:
            self.remember_possible_cause(self.read_event(words, "error"))

    @rule(rf"((?:{SUDDEN_END}|{EXCEPTION}|Error |EngineCore |AsyncLLM |Worker).*)")
    def _said_without_level(self, line: str) -> None:
        self._report_message(self.find_event(line))

    # Lines about the server

    @rule(r"(?:vLLM (?:API )?server|[^\w\n]++) version (\d++\.\d++\.\d++\S*?),?(?: |$)")
    def _greeted(self, version: str) -> None:
        self.describe(version=version)

    @rule(r"non-default args: (.*)")
    def _started(self, arguments: str) -> None:
        if any(reply.deltas for reply in self.open.values()):
            self.report_restart()
        self.close_all()
        self.recover()
        flags = settings_in(arguments)
        model, parser = flags.get("model") or flags.get("model_tag"), flags.get("tool_call_parser", "")
        self._hint = parser or model
        self.server = Server("vllm", self.server.version, model, reasoning_parser=flags.get("reasoning_parser", ""))
        self.describe(tool_parser=parser if "enable_auto_tool_choice" in flags else "")
        self.describe(context_size=_number(flags.get("max_model_len")))
        self._has_default_context = "max_model_len" not in flags
        self._max_length, self._knows_flags = _number(flags.get("max_log_len")), True
        self.is_verbose = "enable_log_outputs" in flags
        self.is_quiet = not self.is_verbose

    @rule(r'using (tool|reasoning) parser parser_name="([^"\n]++)"')
    def _chose_parser(self, kind: str, name: str) -> None:
        """The Rust front end needs no flag to parse calls."""
        self.describe(**{f"{kind}_parser": name})
        self._hint = self.server.tool_parser or self._hint

    @rule(r"Using max model len (\d{1,9})")
    def _sized(self, size: str) -> None:
        self.describe(context_size=int(size), max_context=int(size) if self._has_default_context else None)

    # Requests

    def pause(self) -> list[Item]:
        items = super().pause()
        self._give_up_parser_error()
        return items + self._take_done()

    def finish(self) -> list[Item]:
        items = super().finish()
        if self.is_verbose and self._has_text:
            items += [
                InputProblem(source, f"this request has no reply in the log: {_NO_LINE}", False)
                for source in self._unlogged
            ]
        return items

    def has_ended(self, pending: LoggedReply) -> bool:
        return pending.is_complete or (pending.is_received and pending.event("error") is not None)

    def close_all(self) -> None:
        self._give_up_parser_error()
        super().close_all()

    def close(self, key: str) -> None:
        reply = self.open.pop(key)
        if not reply.is_complete and reply.deltas:
            reply.break_off()
        elif reply.is_received and not (reply.is_complete or reply.events or self.failure or self._unlogged):
            self._unlogged.append(reply.source)
        self._has_text = self._has_text or reply.has_text()
        reply.format_hint = self._hint or self.server.tool_parser or reply.format_hint
        if not reply.pieces:
            reply.server = self.with_log_level(reply.server)
        self.emit(reply)

    def _reply(self, request_id: str) -> LoggedReply:
        self._close_last_whole()
        if (key := _key(request_id)) not in self.open:
            self.open[key] = self.begin(LoggedReply(self.source(), "vllm"))
        reply = self.open[key]
        reply.id = _reply_id(request_id)
        return reply

    def _close_last_whole(self) -> None:
        if self._last_whole in self.open:
            self.close(self._last_whole)
        self._last_whole = ""

    def _take_output(self, reply: LoggedReply, stage: str | None, text: str, reason: str | None) -> None:
        if not reply.deltas:
            reply.id_given, reply.source = True, self.source()
        if self._parser_error and not stage:
            reply.add_event(with_short_words(self._parser_error))
            self._parser_error = None
        reply.set_finish(reason)
        reply.is_streamed = bool(stage or reply.deltas)
        if reason in ("abort", "error"):
            self.report(
                self.read_event(f"finish_reason: {reason}", "disconnect" if reason == "abort" else "error"), reply
            )
        self.is_verbose = True
        if stage == "delta":
            reply.add_delta(text)
            return
        reply.complete(text, bool(stage), self._max_length, knows_limit=self._knows_flags)
        key = _key(reply.id)
        if not stage and reply.has_lines_after_text():
            self._last_whole = key
            return
        self.close(key)
        if reply.choices > 1:
            self.open[key] = reply.next_choice()

    def _count(self, token_ids: str) -> int | None:
        """Count the ids in a printed list, unless `--max-log-len` has cut the list."""
        count = token_ids.rstrip(",)").count(",") + 1
        return count if re.search(r"\d,?[])]$", token_ids[-3:]) and count != self._max_length else None

    def _broke_off(self, event: ServerEvent, request_id: str) -> None:
        reply = self.open.get(_key(request_id))
        self.report(event, None if event.topic == "crash" else reply, _reply_id(request_id))
        if _key(request_id) in self.open:
            self.close(_key(request_id))

    def _report_message(self, event: ServerEvent | None) -> None:
        """A stream's parser fails again with every token."""
        streams = [reply for reply in self.open.values() if reply.is_received or reply.deltas]
        if event is None or event.topic != "parse_error":
            self.report(event)
        elif "stream" in event.words.partition(" … ")[0] and len(streams) == 1:
            self.report(event, streams[0])
        elif whole := self.open.get(self._last_whole):
            self.report(event, whole)
        elif self.mark_reported(event.topic):
            self._give_up_parser_error()
            self._parser_error = event

    def _give_up_parser_error(self) -> None:
        if self._parser_error:
            self.announce(self._parser_error)
            self._parser_error = None


def _reply_id(request_id: str) -> str:
    """The engine's request for a text completion or for a response has a number after the id."""
    if request_id.startswith("resp_"):
        return re.sub(r"(?<!^resp)_\d{1,3}$", "", request_id)
    return request_id.removesuffix("-0") if request_id.startswith("cmpl-") else request_id


def _key(request_id: str) -> str:
    """The line with the request's body gives the id without its prefix."""
    return _reply_id(request_id).removeprefix("chat").removeprefix("cmpl-")


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else _RUST_CONTROLS.get(escape[2], escape[2])


def _number(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"[0-9]{1,12}", text) else None

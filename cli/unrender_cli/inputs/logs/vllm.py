"""vLLM's log. Streamed replies and text completions are logged raw, other chat replies only as parsed."""

import re

from unrender_cli.core.generation import InputProblem, Item, ServerEvent, Source
from unrender_cli.core.lookup import PYTHON_STRING, dig, json_object, python_value
from unrender_cli.core.servers import Server
from unrender_cli.inputs.events import with_short_words
from unrender_cli.inputs.logs.base import SUDDEN_END, UVICORN_ANSWER, LogContext, LogReader
from unrender_cli.inputs.logs.python_logs import EXCEPTION, settings_in, with_exception
from unrender_cli.inputs.logs.scanner import rule
from unrender_cli.inputs.logs.vllm_reply import LoggedReply

_PLACE = r"\d\d-\d\d [\d:.]++ \[?\S+\.py:\d++\]"
_LOGGER = rf"(?:DEBUG|INFO|WARNING|ERROR|CRITICAL) {_PLACE} "
_PROCESS = r"(?:\(\w++ pid=\d++\) )"
_RESPONSE = r"Generated response (\S+?)(?: \(streaming (\w+)\))?: output: "
_RECEIVED = r"(?:Received request (\S+):|Request (\S+) details:)"
# Each line of a record has the record's prefix.
_ALARM = rf"(?P<prefix>(?:WARNING|ERROR|CRITICAL) {_PLACE})(.*+(?:\n *+{_PROCESS}?+(?P=prefix).*+){{0,999}}+(?:\n\Z)?+)"
_NO_LINE = "vLLM logs no output for a whole reply that has only reasoning or is empty; stream the request to see it"


class Reader(LogReader[LoggedReply]):
    REPLY_LINE = re.compile(rf"^ *{_PROCESS}?(?:{_LOGGER})?{_RESPONSE}", re.M)
    ANY_LINE = re.compile(
        rf"^ *(?:{_PROCESS}?{_LOGGER}|\((?:APIServer|EngineCore)\w* pid=\d+\) "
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
        self._parser_error: ServerEvent | None = None  # The line of a whole reply follows its parser's error at once.
        self._unlogged: list[Source] = []  # The first request that got no line for its reply.

    def advice(self) -> str:
        return _NO_LINE if self.is_verbose and self._unlogged else super().advice()

    # A request's lines

    @rule(rf"{_RESPONSE}({PYTHON_STRING})(?:, (output_token_ids: .*, )?finish_reason: (\w+))?")
    def _response(
        self, request_id: str, stage: str | None, literal: str, token_ids: str | None, reason: str | None
    ) -> None:
        reply, text = self._reply(request_id), python_value(literal) or ""
        if not reply.deltas:
            reply.id, reply.id_given, reply.source = request_id, True, self.source()
        if self._parser_error and not stage:
            reply.add_event(with_short_words(self._parser_error))
            self._parser_error = None
        reply.set_finish(reason)
        if reason in ("abort", "error"):
            self.report(
                self.read_event(f"finish_reason: {reason}", "disconnect" if reason == "abort" else "error"), reply
            )
        self.is_verbose = True
        if stage == "delta":
            reply.add_delta(text, is_old_layout=bool(token_ids))
            return
        reply.complete(text, bool(stage), self._max_length, knows_limit=self._knows_flags)
        self.close(_key(request_id))
        if reply.choices > 1:
            self.open[_key(request_id)] = reply.next_choice()

    @rule(_RESPONSE)
    def _cut_response(self, request_id: str, stage: str | None) -> None:
        self._reply(request_id).has_start = False  # So its deltas are not all that was sent.
        self.report_cut_line()

    @rule(r"Request (\S+) JSON body: (.*)")
    def _request(self, request_id: str, body: str) -> None:
        reply = self._reply(request_id)
        reply.set_request(json_object(body), len(body))
        reply.has_start = True
        if isinstance(choices := dig(reply.body, "n"), int):
            reply.choices = choices

    @rule(rf"{_RECEIVED}(?: prompt: ({PYTHON_STRING}))?(?:,? params: \w+\(n=(\d{{1,4}}))?")
    def _received(self, received_id: str | None, detailed_id: str, literal: str | None, choices: str | None) -> None:
        request_id = received_id or detailed_id
        reply = self._reply(request_id.removesuffix("-0") if request_id.startswith("cmpl-") else request_id)
        reply.has_start = reply.is_received = True
        reply.id, reply.choices = request_id, int(choices or reply.choices)
        if literal and isinstance(prompt := python_value(literal), str) and len(prompt) != self._max_length:
            reply.set_prompt(prompt)

    @rule(UVICORN_ANSWER)
    def _answered(self, line: str, status: str) -> None:
        self._give_up_parser_error()
        self.served += not (self.is_verbose or self.open)
        last = next(reversed(self.open.values()), None)
        if status == "400" and last and not (last.is_received or last.deltas):  # Its body is all that was logged.
            self.open.popitem()
            if last.wants_tool_parser() and self.server.tool_parser == "" and not self.is_explained():
                self.report(self.read_event(line, "no_tool_parser"))
        self.answered(status, line)

    # Errors and warnings

    @rule(r"((?:Aborted request(?:\(s\))? (\S+?)(?:-[0-9a-f]{8})?|Request (\S+) aborted)\.)$")
    def _aborted(self, line: str, engine_id: str | None, request_id: str) -> None:
        self._broke_off(self.read_event(line, "disconnect"), engine_id or request_id)

    @rule(r"(Request (\S+) failed.*)")
    def _request_failed(self, line: str, request_id: str) -> None:
        self._broke_off(self.read_event(line), request_id)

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
        self._max_length, self._knows_flags = _number(flags.get("max_log_len")), True
        self.is_verbose = "enable_log_outputs" in flags
        self.is_quiet = not self.is_verbose

    @rule(r"Using max model len (\d{1,9})")
    def _sized(self, size: str) -> None:
        self.describe(context_size=int(size))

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
        self.emit(reply)

    def _reply(self, request_id: str) -> LoggedReply:
        if (key := _key(request_id)) not in self.open:
            self.open[key] = self.begin(LoggedReply(self.source(), "vllm"))
        return self.open[key]

    def _broke_off(self, event: ServerEvent, request_id: str) -> None:
        reply = self.open.get(_key(request_id))
        self.report(event, None if event.topic == "crash" else reply, request_id)
        if _key(request_id) in self.open:
            self.close(_key(request_id))

    def _report_message(self, event: ServerEvent | None) -> None:
        """A stream's parser fails again with every token."""
        streams = [reply for reply in self.open.values() if reply.is_received or reply.deltas]
        if event is None or event.topic != "parse_error":
            self.report(event)
        elif "stream" in event.words.partition(" … ")[0] and len(streams) == 1:
            self.report(event, streams[0])
        elif self.mark_reported(event.topic):
            self._give_up_parser_error()
            self._parser_error = event

    def _give_up_parser_error(self) -> None:
        if self._parser_error:
            self.announce(self._parser_error)
            self._parser_error = None


def _key(request_id: str) -> str:
    """The line with the request's body gives the id without its prefix."""
    return request_id.removeprefix("chat").removeprefix("cmpl-")


def _number(text: str | None) -> int | None:
    return int(text) if text and re.fullmatch(r"[0-9]{1,12}", text) else None

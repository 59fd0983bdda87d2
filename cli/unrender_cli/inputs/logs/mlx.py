"""The log of mlx-lm's server. DEBUG has the request, each token, and the parse of a reply that is not streamed.

No line names its request, and no line ends a stream. The lines are those of `mlx_lm/server.py`.
"""

import re

from unrender_cli.core.generation import Source, Topic, Usage
from unrender_cli.core.lookup import dig, json_object, text_at
from unrender_cli.core.usage import limit_of, read_usage
from unrender_cli.inputs.captures.servers import server_of
from unrender_cli.inputs.events.rows import known_texts
from unrender_cli.inputs.logs.base import ENDPOINT, SUDDEN_END, LogContext, LogReader
from unrender_cli.inputs.logs.python_logs import with_exception
from unrender_cli.inputs.logs.scanner import END, SAVED_REPLY_START, rule
from unrender_cli.inputs.logs.unclaimed import UnclaimedRequests
from unrender_cli.inputs.pending import Pending

_TIME = r"\d{4}-\d\d-\d\d \d\d:[\d:,]++"
_ACCESS = r"\S++ - - \[[^\]\n]++\] "
_OWN_WORDS = (
    r"DEBUG - (?:Incoming Request Body: |Starting (?:stream|completion):|Outgoing Response: )"
    rf"|INFO - (?:Starting httpd at |Prompt processing progress: |Prompt Cache: )|\w++ - {known_texts('mlx')}"
)
_JSON = r"(\{.*+(?:\n(?:[\t ].*+|\}|\Z))*+)"
_TRACEBACK = rf"(?:\n(?!{_TIME} - |{_ACCESS}|-{{40}}|{END}).*+){{0,999}}+"
# What follows a newline in a token is short. A longer line is the output of some library.
_TOKEN = rf"(.*+(?:\n(?!{SUDDEN_END}|{SAVED_REPLY_START})(?:[ \t\r]*+|.{{1,7}})$)*+)"
_DEFAULT_LIMIT = 512  # Of `--max-tokens`, which the log does not show.
_END_TOKEN_TEXTS = ("", " ")  # The end token has no text, but the detokenizer may have held back a space.
_MIXED = "requests overlap here, and mlx-lm does not say which request a token belongs to"
_KEY = "reply"


class _Reply(Pending):
    def __init__(self, source: Source, is_streamed: bool) -> None:
        super().__init__(source, "mlx")
        self.is_streamed = is_streamed
        self.overlaps = False

    def has_end_token(self) -> bool:
        return bool(self.pieces) and self.pieces[-1] in _END_TOKEN_TEXTS

    def has_reached_limit(self) -> bool:
        return len(self.pieces) == (limit_of(self.body) or _DEFAULT_LIMIT)


class Reader(LogReader[_Reply]):
    ANY_LINE = re.compile(rf"^ *(?:{_TIME} - (?:{_OWN_WORDS})|\S+ UserWarning: mlx_lm\.server )", re.M)
    REPLY_LINE = re.compile(rf"^ *{_TIME} - DEBUG - (?:Starting (?:stream|completion):|Outgoing Response: )", re.M)
    HEAD = rf" *+(?:{_TIME} - )?+"
    OTHER_RECORD = rf"{_TIME} - |{_ACCESS}"
    OPEN_TEXT = "DEBUG - (?!Incoming |Starting |Outgoing )"
    VERBATIM = True
    TIME = re.compile(_TIME)
    ADVICE = "start mlx_lm.server with --log-level DEBUG"

    def __init__(self, context: LogContext, first_lines: str) -> None:
        super().__init__(context, first_lines)
        self._requests = UnclaimedRequests()
        self._is_generating = False  # Since the last request came in, tokens have been logged with no end token.

    @rule(rf"DEBUG - Incoming Request Body: {_JSON}")
    def _request(self, body: str) -> None:
        self._requests.add(json_object(body))
        self.is_verbose, self._is_generating = True, False

    @rule(r"DEBUG - Starting (stream|completion):$")
    def _started(self, kind: str) -> None:
        reply = self.begin(_Reply(self.source(), kind == "stream"))
        earlier = self.open.get(_KEY)
        if earlier is None:
            reply.overlaps = self._is_generating
        elif not self.has_ended(earlier) and (self._is_generating or not (earlier.is_streamed and earlier.pieces)):
            reply.overlaps = earlier.overlaps = True
        self.close_all()
        self.recover()
        reply.set_request(self._requests.body.claim())
        reply.set_tools(self._requests.tools.claim())
        self.open[_KEY] = reply

    @rule("INFO - Prompt processing progress: ")
    def _progressed(self) -> None:
        if (reply := self.open.get(_KEY)) and reply.pieces:  # Those tokens are an earlier request's.
            reply.overlaps = True

    @rule(rf"DEBUG - Outgoing Response: {_JSON}")
    def _response(self, text: str) -> None:
        body, reply = json_object(text), self.open.get(_KEY)
        if not (choice := dig(body, "choices", 0)):
            self.report_cut_line()
            return
        usage = read_usage(body.get("usage"))
        if reply and not reply.is_streamed:
            del self.open[_KEY]
            self._is_generating = False
        if reply is None or reply.is_streamed or reply.overlaps:
            reply = self.begin(_Reply(self.source(), is_streamed=False))
        if len(reply.pieces) != usage.completion_tokens:
            reply.pieces = []  # Some are missing, or are another request's.
        reply.id, reply.id_given = text_at(body, "id") or "", True
        reply.parse().add_openai(dig(choice, "message") or {"content": dig(choice, "text")})
        reply.set_finish(dig(choice, "finish_reason"))
        reply.set_usage(usage)
        self.describe(version=server_of(body).version)
        reply.server = self.server._replace(model=text_at(body, "model"))
        self.emit(reply)

    @rule(rf"DEBUG -(?: |$){_TOKEN}")
    def _token(self, text: str) -> None:
        self._is_generating = text not in _END_TOKEN_TEXTS
        if reply := self.open.get(_KEY):
            reply.add(text)

    @rule(rf'{_ACCESS}("POST {ENDPOINT} HTTP/[\d.]+" (\d{{3}}))')
    def _answered(self, line: str, status: str) -> None:
        """The server sends the status before it generates."""
        self.served += not self.is_verbose
        if status >= "400":
            self.close_ended()
            self._requests.drop_one()
        self.answered(status, line)

    @rule(rf"(WARNING|ERROR) - (.*+{_TRACEBACK})")
    def _alarmed(self, level: str, record: str) -> None:
        event, words = with_exception(record.split("\n"), self.find_event)
        if event is None and level == "ERROR":
            event = self.read_event(words, "error")
        reply = self.open.get(_KEY)
        self.report(event, reply if event and event.topic == "parse_error" and reply and not reply.overlaps else None)

    @rule(rf"Exception occurred during processing of request from .*+({_TRACEBACK})")
    def _request_failed(self, traceback: str) -> None:
        """The server has closed the connection."""
        exception = traceback.rstrip().rpartition("\n")[2]
        topic: Topic | None = "parse_error" if "tool_formatter(" in traceback else None
        if exception.startswith(("BrokenPipeError", "ConnectionResetError")):
            topic = "disconnect"
        reply = self.open.get(_KEY)
        self.report(self.read_event(exception, topic), reply if reply and not reply.overlaps else None)
        if reply and not reply.overlaps:
            self.close(_KEY)

    @rule(rf"({SUDDEN_END}.*)")
    def _died(self, line: str) -> None:
        self.engine_error(line)

    def has_ended(self, pending: _Reply) -> bool:
        return bool(pending.is_streamed) and (pending.has_end_token() or pending.has_reached_limit())

    def close(self, key: str) -> None:
        reply = self.open.pop(key)
        if reply.overlaps and not reply.is_streamed:
            return  # Its response will show the server's parse.
        reply.server = reply.server._replace(model=text_at(reply.body, "model"))
        if reply.overlaps:
            reply.add_input_warning("interleaved-log", _MIXED)
        elif reply.has_end_token() or reply.has_reached_limit():
            reply.set_finish("stop" if reply.has_end_token() else "length")
            reply.set_usage(Usage(completion_tokens=len(reply.pieces)))
        else:
            reply.mark_unfinished()
        self.emit(reply)

"""Ollama's log. No line names its request, so replies that overlap cannot be told apart."""

import re
from collections import deque
from contextlib import suppress
from datetime import datetime
from itertools import count

from unrender.comparison import ALL_FIELDS
from unrender.text.markers import MARKER
from unrender_cli.core.generation import Item, ServerEvent, Source
from unrender_cli.core.message_builder import MessageBuilder
from unrender_cli.core.servers import Server
from unrender_cli.inputs.logs.base import (
    CUT_LINE,
    ENDPOINT,
    ENGINE_ERROR,
    START_MISSING,
    SUDDEN_END,
    LogContext,
    LogReader,
)
from unrender_cli.inputs.logs.scanner import rule
from unrender_cli.inputs.pending import Pending, whole_characters
from unrender_cli.inputs.slog import VALUE, fields_of, seconds_of, unquoted

_SIGN = r"time=\S+ level=[A-Z]+ source=\S+\.go:\d+ msg="
_CALL = r"\{(?:ID:(\S*) )?Function:\{Index:\d+ Name:(.*?) Arguments:"
_ENGINE_REFUSAL = r"(?:send_error: task id = \d+, error|[\w()]++: got exception): "
_CONTEXT_RAN_OUT = r"(?=slot context shift|stop processing.*truncated = 1$)"
_FAILURE = "error load|failed to|Load failed|post predict|client connection|timed out|model req"
# The most frequent lines, which no rule wants: those for each token, and for each key and tensor of a model.
_UNWANTED = r'"(?:forwardBatch|computeBatch|builtin parser empty|key with type)|create_tensor: '
_MIXED = "requests overlap here and Ollama's log does not name them, so this text may mix several replies"
_GO_STRUCT = "{object <nil> "
_MAX_HELD = 16
_MAX_RUNNERS = 64
_SLACK = 0.02  # Seconds by which a request's duration may outlast its last piece.


class _Request(Pending):
    def __init__(self, source: Source) -> None:
        super().__init__(source, "ollama")
        self.decoded: list[str] = []  # The new engine's tokens, for models that have no built-in parser.
        self.started = False  # The log has the line of its start.
        self.had_company = self.overlaps = self.ended = self.lacks_first_start = self.is_damaged = False
        self.end_time: float | None = None
        self.runner_stopped_at = -1  # How many pieces it had when a runner was stopped.

    def has_text(self) -> bool:
        return bool(self.pieces or self.decoded)

    def shows_more_than_text(self) -> bool:
        """Whether the server's parse starts with words, or has a call, that are not in the text."""
        parse, text = self.message or MessageBuilder(), "".join(self.pieces)
        parts = [*parse.reasoning[:1], *parse.content[:1], *{call.name for call in parse.calls.values()}]
        return any(part.strip() not in text for part in parts)


class Reader(LogReader[_Request]):
    ANY_LINE = re.compile(rf'^ *(?:{_SIGN}|\[GIN\] \d{{4}}/.*"/(?:api|v1)/)', re.M)
    REPLY_LINE = re.compile(rf'^ *{_SIGN}(?:"builtin parser input"|decoded |"[^"\n]* parsing failed")', re.M)
    HEAD = (
        r" *+(?:time=[^ \n]++ level=(?:(?P<is_warning>WARN|ERROR)|[A-Z]++) (?:source=[^ \n]++ )?+msg=)?+"
        rf"(?(is_warning)|(?!{_UNWANTED}))"  # Refused early for speed.
    )
    OTHER_RECORD = r"\[GIN\] |(?:llama|load|ggml|print)\w*+: "
    TIME = re.compile(r"(?<=time=)\S+|\d{4}/\d\d/\d\d - [\d:]+")
    ADVICE = (
        "start Ollama with OLLAMA_DEBUG=2. "
        "Even then it logs text only for chat requests to a model that has a built-in parser"
    )

    def __init__(self, context: LogContext, first_lines: str) -> None:
        super().__init__(context, first_lines)
        self._keys = map(str, count())
        self._runners: dict[str, Server] = {}  # By the path of the model's file.
        self._takes_turns = self._has_many_runners = self._logs_starts = self._is_unfiltered = False
        self._unanswered: deque[_Request] = deque(maxlen=_MAX_HELD)  # Done, but their [GIN] line is still to come.
        # Those with no line for their start. A later line may show that they are cut or mixed.
        self._held: deque[_Request] = deque()

    def advice(self) -> str:
        if self.is_verbose:
            return "Ollama logs text only for chats with a model that has a built-in parser; use `unrender proxy --raw`"
        is_old = re.match(r"0\.[12]?\d\.", self.server.version or "")
        return self.ADVICE + ", or on the new engine (OLLAMA_NEW_ENGINE=1)" * bool(is_old)

    # A request's lines

    @rule(rf'"builtin parser input" parser=(\S*) content=({VALUE})')
    def _parser_input(self, parser: str, piece: str) -> None:
        request = self._current()
        if not request.pieces:
            request.set_model(name := unquoted(parser))
            request.server = request.server._replace(tool_parser=name)
        request.add(unquoted(piece))

    @rule(rf'"builtin parser output" parser=\S* content=({VALUE}) thinking=({VALUE}) toolCalls=({VALUE}) done=(\w+)')
    def _parser_output(self, content: str, thinking: str, calls: str, done: str) -> None:
        request = self._current()
        message = request.parse()
        message.add_text(unquoted(content), unquoted(thinking))
        for call_id, name in re.findall(_CALL, unquoted(calls)) if calls != "[]" else ():
            message.add_call(len(message.calls), call_id, name, None)
        if done == "true":
            with suppress(ValueError):
                request.end_time = datetime.fromisoformat(self.time() or "").timestamp()
            self._unanswered.append(request)
            self._end_oldest()

    @rule(rf'"qwen events parsed" events=(?="\[\{{raw:)({VALUE})')
    def _parser_found_calls(self, events: str) -> None:
        """An excerpt may have only this line, with the text between the tags of each call (qwen3coder.go)."""
        request = self._current()
        if not (request.server.tool_parser or request.decoded):
            for event in re.split(r"\} \{(?=raw:|content:)", unquoted(events)[2:-2]):
                kind, _, text = event.partition(":")
                request.add(f"<tool_call>{text}</tool_call>" if kind == "raw" else text)

    @rule(r'"builtin parser (?:in|out)put')
    def _cut_line(self) -> None:
        self._current().is_damaged = True

    @rule(rf"decoded string=({VALUE}) from=\[\d+\]")
    def _decoded(self, piece: str) -> None:
        request = self._current()
        request.decoded.append(unquoted(piece))
        request.weight += len(piece) + 64

    @rule(rf'"hit stop token" .* stop=({VALUE})$')
    def _stopped(self, value: str) -> None:
        """A model's end tokens are stop strings too."""
        if (request := self._sole()) and not MARKER.fullmatch(stop := unquoted(value)):
            request.set_stop_string(stop)

    @rule(r'"(?:completion request" images=|llama-server (?:completion|chat) request")')
    def _started(self) -> None:
        self._start()

    @rule(rf'"completion request" prompt=({VALUE})')
    def _prompted(self, prompt: str) -> None:
        """At TRACE this follows the line of the start, unless the log was filtered."""
        waiting = (each for each in self.open.values() if each.started and not (each.prompt or each.pieces))
        request = next(waiting, None) or self._start()
        request.set_prompt(text := unquoted(prompt))
        self.is_verbose = True
        if (at := text.find(_GO_STRUCT)) >= 0:
            self.report(self.find_event(text[max(at - 60, 0) : at + 100].replace("\n", " ")), request)

    @rule(rf'\[GIN\] [^|\n]*\| *(\d{{3}}) *\| *(\S*) *\|.*POST +"{ENDPOINT}"')
    def _answered(self, status: str, duration: str) -> None:
        line = " ".join(self.match[0].split())
        self.served += bool(self.open) or not self.is_verbose
        if status == "200" and self._unanswered:
            self._look_back(self._unanswered.popleft(), seconds_of(duration))
        elif self.open and (status in ("200", "499") or status >= "500"):
            self._break_off(self._current(), status, line)
        elif refused := next((key for key, each in self.open.items() if each.events and not each.has_text()), None):
            self.close(refused)
        self.answered(status, line)
        self.recover()

    @rule(r'"after processing request finished event" .*refCount=0$')
    def _idle(self) -> None:
        """A request for structured output starts two completions and ends one."""
        self._is_unfiltered = True
        while self.open and (self._current().had_company or not self._current().has_text()):
            self._end_oldest()
        self._release(0)

    @rule(r'"(?:loading cache slot|context for request finished)"')
    def _scheduled(self) -> None:
        self._is_unfiltered = True

    # Errors and warnings

    @rule(r'("truncating (?:input|native chat) messages.*)')
    def _shortened(self, line: str) -> None:
        """This comes before the line of the request's start."""
        self.report(self.read_event(line, "prompt_truncated"), self._open())

    @rule(r'("(?:truncating input prompt|context limit hit).*)')
    def _truncated(self, line: str) -> None:
        self.report(self.read_event(line, "prompt_truncated"), self._sole())

    @rule(r'(?=".*fail|".*error)("[^"\n]*(?:pars\w+ failed|on done failed|(?:error|failed)[ \w]* pars)[^"\n]*".*)')
    def _parser_failed(self, line: str) -> None:
        request = self._sole()
        self.report(self.find_event(line) or (self.read_event(line, "parse_error") if request else None), request)

    @rule(r'("aborting \w+ request due to client.*)')
    def _left_the_queue(self, line: str) -> None:
        waiting = [key for key, request in self.open.items() if not request.has_text()]
        for key in waiting:  # It was one of these.
            self.open[key].prompt = self.open[key].tools = None
        if waiting:
            self.close(waiting[-1])
        self.report(self.read_event(line, "disconnect"))

    @rule(r'"(?:(stopping llama[ -]server)|prediction aborted, token repeat limit)')
    def _stopping(self, is_runner: str | None) -> None:
        for request in self.open.values():
            if is_runner:
                request.runner_stopped_at = len(request.pieces)
            else:
                request.finish = "length"

    @rule(rf"(?:srv +{_ENGINE_REFUSAL}|slot +[\w()]++: id +\d+ \| task \d+ \| {_CONTEXT_RAN_OUT})(.*)")
    def _engine_warned(self, line: str) -> None:
        """From version 0.30, the lines of the llama-server that Ollama runs."""
        event, request = self.find_event(line), self._sole()
        if event and not (event.topic == "context_full" and request and request.events):
            self.report(event, request)

    @rule(rf"((?:{ENGINE_ERROR}|{SUDDEN_END}|Error: ).*)")
    def _broke_down(self, line: str) -> None:
        self.engine_error(line)

    @rule(rf'("(?:llama[ -]\w++ (?:term|process|\w+ error)|{_FAILURE}).*)')
    def _failed(self, line: str) -> None:
        self.report(self.find_event(line))

    # Lines about the server and its models

    @rule(r'(?:"server config"|\S++ \S++ routes\.go:\d++: INFO server config).*?OLLAMA_DEBUG:(\S*)')
    def _configured(self, level: str) -> None:
        if any(request.has_text() for request in self.open.values()):
            self.report_restart()
        self.close_all()
        self.recover()
        self.server, self.is_verbose = Server("ollama"), level == "DEBUG-4"
        self.is_quiet = not self.is_verbose

    @rule(r'"Listening on \S+ \(version (\d+\.\d+\.\d+[\w.-]*)\)')
    def _listening(self, version: str) -> None:
        self.describe(version=None if version == "0.0.0" else version)

    @rule(r"llama_model_loader: - kv +\d+: +general\.name str += (.+)")
    def _named_model(self, name: str) -> None:
        self.describe(model=name)

    @rule(r'"template selection" model=(\S+)')
    def _chose_template(self, name: str) -> None:
        self.describe(model=_short_name(name))

    @rule(r"llama_\w+: n_ctx_(?:per_)?seq += (\d{1,9})")
    def _made_context(self, size: str) -> None:
        self.describe(context_size=int(size))

    @rule(r'(?:print_info: n_ctx_train += (\d{1,9})|"starting (?:runner|llama[ -]server)")')
    def _trained_context(self, size: str | None) -> None:
        """Not every runner logs the size, so a new runner clears the size of the last model."""
        self.describe(max_context=int(size) if size else None)

    @rule(r'"finished setting up"(.*)')
    def _loaded(self, line: str) -> None:
        runner = fields_of(line)
        size = int(digits) if re.fullmatch(r"[0-9]{1,9}", digits := runner.get("runner.num_ctx", "")) else None
        self.describe(model=_short_name(runner.get("runner.name", "")) or self.server.model, context_size=size)
        self._takes_turns = runner.get("runner.parallel") == "1"
        if len(self._runners) >= _MAX_RUNNERS:
            self._runners.clear()
        self._runners[runner.get("runner.model", "")] = self.server
        self.recover()

    @rule(r'"loaded runners" count=(\d+)')
    def _counted_runners(self, number: str) -> None:
        self._has_many_runners = number != "1"

    @rule(rf'"evaluating already loaded" model=({VALUE})')
    def _reused(self, path: str) -> None:
        self.server = self._runners.get(unquoted(path), self.server)

    @rule(r"((?(is_warning).*|(?!)))")
    def _other_warning(self, line: str) -> None:
        self.report(self.find_event(line), self._sole())

    # Requests

    def pause(self) -> list[Item]:
        items = super().pause()
        self._release(0)
        return items + self._take_done()

    def close_all(self) -> None:
        super().close_all()
        self._release(0)

    def close(self, key: str) -> None:
        request = self.open.pop(key)
        request.pieces = whole_characters(request.pieces or request.decoded)
        if not request.pieces:
            request.message = None
        elif not request.ended:
            request.message = None
            request.mark_unfinished()
        if key == "0" and request.pieces and not request.started:
            request.lacks_first_start = True
        self._held.append(request)
        self._release(_MAX_HELD if request.pieces and not self._logs_starts else 0)

    def _release(self, keep: int) -> None:
        while len(self._held) > keep:
            request = self._held.popleft()
            if request.overlaps and request.pieces:
                request.add_input_warning("interleaved-log", _MIXED)
                request.message = request.prompt = request.tools = None
            elif request.lacks_first_start:
                self._weigh_missing_start(request, bool(request.decoded) or request.shows_more_than_text())
            if request.is_damaged:
                request.add_input_warning("damaged-log", f"a line of this generation {CUT_LINE}")
                request.message = None
            if request.message and request.message.calls:  # Their arguments show as a pointer.
                request.fields_shown = tuple(name for name in ALL_FIELDS if name != "arguments")
            self.emit(request)

    def _weigh_missing_start(self, request: _Request, is_evident: bool) -> None:
        """Every version that logs text logs the start too, so the log is cut or was filtered."""
        if is_evident or self._logs_starts or self._is_unfiltered:
            request.add_input_warning("cut-log", START_MISSING)
        else:
            request.add_input_warning("cut-log", "the log does not show this generation's start", severity="note")

    def _look_back(self, request: _Request, duration: float) -> None:
        """With no line for its start, a request's duration shows which others it overlapped."""
        if request.started or request.end_time is None:
            return
        for other in self._held:
            if other is not request and (other.end_time or 0) > request.end_time - duration + _SLACK:
                request.overlaps = other.overlaps = True

    def _break_off(self, request: _Request, status: str, line: str) -> None:
        """End a request that did not reach `done=true`. A stream has the status 200, however it ends."""
        is_broken = bool(request.pieces) and not request.overlaps
        if self.is_explained() or request.event("parse_error") or request.finish:
            if status >= "500":
                event = ServerEvent("error", f"HTTP status {status}", self.source(), self.server, status=int(status))
                request.add_event(event._replace(reached_client=True))
        elif (is_broken or status >= "500") and request.runner_stopped_at == len(request.pieces):
            self.report(self.read_event(f"the runner stopped in the middle of a reply: {line}", "crash"), request)
        elif is_broken and not request.pieces[-1]:  # The empty piece is the last, so the text is whole.
            self.report(self.read_event(f"the parser gave no result: {line}", "parse_error"), request)
        elif is_broken and (status == "200" or (self._is_unfiltered and self._parser_kept_up())):
            self.report(
                self.read_event(f"the request ended before the reply was complete: {line}", "disconnect"), request
            )
        elif status == "500" and request.prompt and not request.has_text():  # At this level every failure has a line.
            self.report(self.read_event(f"the request ended with no error in the log: {line}", "disconnect"), request)
        else:
            self.answered(status, line, request)
            self.mark_reported("error")
        request.message = None  # The parser did not get to the end.
        request.ended = not request.event("crash")
        self.close(next(iter(self.open)))

    def _parser_kept_up(self) -> bool:
        """Whether it answered its last input. With no error of the parser's, a 500 is for a client that left."""
        text = self.match.string
        last = text.rfind('msg="builtin parser ', 0, self.match.start())
        return last >= 0 and not text.startswith('msg="builtin parser input', last)

    def _start(self) -> _Request:
        self._logs_starts = True
        self._release(0)
        last = next(reversed(self.open.values()), None)
        request = last if last and not (last.started or last.has_text()) else self._open()
        request.started = True
        for other in self.open.values() if len(self.open) > 1 else ():
            other.had_company = True
            other.overlaps = other.overlaps or self._has_many_runners or not self._takes_turns
        return request

    def _open(self) -> _Request:
        request = self.open[next(self._keys)] = self.begin(_Request(self.source()))
        return request

    def _current(self) -> _Request:
        return next(iter(self.open.values())) if self.open else self._open()

    def _sole(self) -> _Request | None:
        """The request that is being served, if there is no doubt which."""
        return next((request for request in self.open.values() if not request.overlaps), None)

    def _end_oldest(self) -> None:
        self._current().ended = True
        self.close(next(iter(self.open)))


def _short_name(name: str) -> str:
    """A model's name as its user types it."""
    return re.sub(r"^[^/]+/library/|^registry\.ollama\.ai/", "", unquoted(name))

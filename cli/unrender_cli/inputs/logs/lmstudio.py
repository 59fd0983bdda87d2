"""LM Studio: `lms log stream` has raw text, as text or as JSON; the server's own log has only its parse.

A log file has the time, the level and the message on one line. The Developer Logs put the message on the next.
"""

import re

from unrender_cli.core.generation import Generation
from unrender_cli.core.lookup import Object, dig, json_object, text_at
from unrender_cli.inputs.events.rows import known_texts
from unrender_cli.inputs.logs.base import LogContext
from unrender_cli.inputs.logs.logged_bodies import BodyReader
from unrender_cli.inputs.logs.scanner import lines_until, rule
from unrender_cli.inputs.pending import Pending

_TIME = r"\d{4}-\d\d-\d\d \d\d:[\d:.]++"
_LEVEL = r"\[(?:INFO|DEBUG|WARN|ERROR)\]"
_TAG = r"(?:\[[^\]\n]{1,200}+\] *+){0,2}+"  # The model, or the part of the program.
_STAMP = rf"(?:\[{_TIME}\] ?|{_TIME} {{1,2}}){_LEVEL}"
_RECORD = rf"(?:\[{_TIME}\] ?{_LEVEL}|{_STAMP} *(?:\r?$|\[LM STUDIO|Received request: |{_TAG}Generated p))"
_EVENT = r"timestamp: .*\ntype: "
_JSON_EVENT = r'\{"timestamp": ?\d+, ?"data":'
_INDENTED_JSON = r"(\{.*+(?:\n[ \t].*+)*+(?:\n\}|\n\Z)?)"
_STATS = re.compile(r"\nstopReason: (\w+)(?:\n\w+: .*)*\Z")


class Reader(BodyReader):
    ANY_LINE = re.compile(rf"^(?:{_RECORD}|(?:timestamp: .*\n)?type: llm\.prediction\.|{_JSON_EVENT})", re.M)
    REPLY_LINE = re.compile(
        rf"^(?:{_STAMP}\s*{_TAG}(?:Generated p\w+: |Failed to generate a tool)|type: llm\.prediction\.|{_JSON_EVENT})",
        re.M,
    )
    HEAD = rf"(?:{_STAMP}(?! *+$))?+ *+(?:(?!{_STAMP}){_TAG})?+"
    OTHER_RECORD = _STAMP
    OPEN_TEXT = "Model Output:"
    TIME = re.compile(_TIME)
    ADVICE = "run `lms log stream --source model --filter input,output --json`"

    def __init__(self, context: LogContext, first_lines: str) -> None:
        super().__init__(context, first_lines)
        self._time: str | None = None
        self._is_running = self._has_refused_call = False

    def time(self) -> str | None:
        return super().time() or self._time

    @rule(rf"({_JSON_EVENT}.*)")
    def _json_event(self, line: str) -> None:
        record = json_object(line)
        if isinstance(event := record.get("data"), dict):
            self._time = str(record.get("timestamp"))
            self._event(event)

    @rule(r"timestamp: (.*)")
    def _event_time(self, time: str) -> None:
        self._time = time

    @rule(r"type: (llm\.prediction\.\w+)" + lines_until(_EVENT))
    def _text_event(self, kind: str, record: str) -> None:
        key = kind.rpartition(".")[2]
        header, found, text = record.partition(f"\n{key}:\n")
        fields = dict(re.findall(r"\b(\w++): (.*)", header))
        text = text.removesuffix("\n").removesuffix("\n")
        if stats := _STATS.search(text):
            text, fields["stopReason"] = text[: stats.start()], stats[1]
        if found:
            self._event({**fields, "type": kind, key: text, "stats": fields})

    @rule(rf"{_STAMP} *+$")
    def _stamped(self) -> None:
        self._time = super().time()

    @rule(rf"Received (?:request: POST|POST request) to \S+ with body:? +{_INDENTED_JSON}")
    def _request(self, body: str) -> None:
        self.requests.add(json_object(body))

    @rule(r"(?:(Running (?:chat )?completion)|Finished streaming)")
    def _running(self, has_begun: str | None) -> None:
        self._is_running = bool(has_begun)
        self.served += not has_begun
        self.start_next_request()
        self.recover()

    @rule(rf"Generated (?:prediction|packet|response): +{_INDENTED_JSON}")
    def _response(self, body: str) -> None:
        for reply in self.replies_in(body):
            if not (self._has_refused_call and _is_blank(reply)):  # The refused call stands for it.
                self.done.append(reply)
            self._is_running = self._has_refused_call = False

    @rule(r"(?=Failed to (?:generate a|parse) tool call)" + lines_until(_STAMP))
    def _refused_call(self, record: str) -> None:
        self._name_model()
        self.announce(self.read_event(record, "parse_error"))
        if isinstance(quoted := self.done[-1], Generation):
            self.done[-1] = self.requests.add_to(quoted)._replace(format_hint=self.server.model)
            self._has_refused_call = True

    @rule(r"(Client disconnected.*)")
    def _disconnected(self, line: str) -> None:
        """It says so too when a client hangs up after the whole reply."""
        if self._is_running:
            self._is_running = False
            self.report(self.read_event(line, "disconnect"))

    @rule(rf"((?:Error|Failed to load|{known_texts('lmstudio')}).*)")
    def _failed(self, line: str) -> None:
        if event := self.find_event(line):
            self._name_model()
            self.requests.drop_one()
            self.report(event._replace(server=self.server))

    def _name_model(self) -> None:
        """A message about a model starts with its name."""
        if named := re.match(rf"\n(?:{_STAMP})?+ *\[(?!LM STUDIO)([^\]\s]+)\]", self.match[0]):
            self.describe(model=named[1])

    def _event(self, event: Object) -> None:
        if (prompt := text_at(event, "input")) is not None:
            self.prompt.add(prompt)
        elif (text := text_at(event, "output")) is not None:
            pending, model = self.begin(Pending(self.source(), "lmstudio")), text_at(event, "modelIdentifier")
            pending.add(text)
            pending.set_prompt(self.prompt.claim())
            pending.set_model(model)
            pending.server = self.server._replace(model=model)
            pending.set_finish(dig(event, "stats", "stopReason"))
            self.emit(pending)


def _is_blank(reply: Generation) -> bool:
    return not any(reply.received or ())

"""LM Studio: `lms log stream` has raw text, as text or as JSON; the server's own log files have only its parse."""

import re

from unrender_cli.inputs.draft import Draft
from unrender_cli.inputs.logs.base import LogReader, Origin, Unclaimed, lines_until, rule
from unrender_cli.inputs.logs.echo import Echo
from unrender_cli.values import Object, dig, json_object, text_at

_SERVER = r"\[\d{4}-\d\d-\d\d [\d:.]+\] ?\[(?:INFO|DEBUG|WARN|ERROR)\](?: ?\[[^\]\n]*\])? *"
_EVENT = r"timestamp: .*\ntype: "
_JSON_EVENT = r'\{"timestamp": ?\d+, ?"data":'
_INDENTED_JSON = r"(\{.*+(?:\n[ \t].*+)*+(?:\n\}|\n\Z)?)"
_STATS = re.compile(r"\nstopReason: (\w+)(?:\n\w+: .*)*\Z")


class Reader(LogReader[Draft]):
    SIGN = re.compile(rf"^(?:{_SERVER}|(?:timestamp: .*\n)?type: llm\.prediction\.|{_JSON_EVENT})", re.M)
    PROOF = re.compile(rf"^(?:{_SERVER}Generated p\w+: |type: llm\.prediction\.|{_JSON_EVENT})", re.M)
    HEAD = rf"(?:{_SERVER})?+"
    ADVICE = "run `lms log stream --source model --filter input,output --json`"
    VERBATIM = True

    def __init__(self, origin: Origin, first_lines: str) -> None:
        super().__init__(origin, first_lines)
        self._echo = Echo("lmstudio")
        self._prompt: Unclaimed[str] = Unclaimed()

    @rule(rf"({_JSON_EVENT}.*)")
    def _json_event(self, line: str) -> None:
        if isinstance(event := json_object(line).get("data"), dict):
            self._event(event)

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

    @rule(rf"Received (?:request: POST|POST request) to \S+ with body:? +{_INDENTED_JSON}")
    def _request(self, body: str) -> None:
        self._echo.request(body)

    @rule(rf"Generated (?:prediction|packet|response): +{_INDENTED_JSON}")
    def _response(self, body: str) -> None:
        self.done += self._echo.response(body, self.source())

    def close_all(self) -> None:
        self.done += self._echo.finish()

    def _event(self, event: Object) -> None:
        if (prompt := text_at(event, "input")) is not None:
            self._prompt.add(prompt)
        elif (text := text_at(event, "output")) is not None:
            draft = Draft(self.source(), "lmstudio")
            draft.add(text)
            draft.set_prompt(self._prompt.claim())
            draft.set_model(text_at(event, "modelIdentifier"))
            draft.set_finish(dig(event, "stats", "stopReason"))
            self.done.append(draft.close())

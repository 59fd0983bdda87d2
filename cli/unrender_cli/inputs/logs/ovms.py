"""OpenVINO Model Server's log. TRACE has the raw text of replies that are not streamed, DEBUG has every parse."""

import re

from unrender_cli.core.lookup import json_object
from unrender_cli.inputs.events.rows import known_texts
from unrender_cli.inputs.logs.base import SUDDEN_END
from unrender_cli.inputs.logs.logged_bodies import BodyReader
from unrender_cli.inputs.logs.scanner import lines_until, rule
from unrender_cli.inputs.pending import Pending

_LINE = r"\[\d{4}-\d\d-\d\d [\d:.]+\]\[\d+\]\[\w+\]\[\w+\]\[[^\]\s]+:\d+\] "
_REST = lines_until(_LINE)


class Reader(BodyReader):
    ANY_LINE = re.compile(rf"^{_LINE}", re.M)
    REPLY_LINE = re.compile(
        rf"^{_LINE}(?:Raw model output|Complete unary response|Generated \w+ streaming response)", re.M
    )
    HEAD = rf"(?:{_LINE}|(?=data: |{SUDDEN_END}))"
    OPEN_TEXT = "Raw model output:|input text:"
    TIME = re.compile(r"\d{4}-\d\d-\d\d [\d:.]+")
    ADVICE = "start OpenVINO Model Server with --log_level TRACE"

    @rule(f"Request body: {_REST}")
    def _request(self, body: str) -> None:
        self.requests.add(json_object(body))

    @rule(f"Pipeline input text: {_REST}")
    def _prompted(self, prompt: str) -> None:
        self.prompt.add(prompt)

    @rule(f"Raw model output: ?{_REST}")
    def _output(self, text: str) -> None:
        pending = self.begin(Pending(source := self.source(), "ovms"))
        pending.add(text)
        self.open[f"{self._thread()} {source.line}"] = pending

    @rule(r"Complete unary response: (\{.*)")
    def _response(self, body: str) -> None:
        """One thread logs the raw text of each choice, and then the response."""
        replies = self.replies_in(body)
        keys = [key for key in self.open if key.startswith(f"{self._thread()} ")]
        while len(keys) > len(replies):
            self.close(keys.pop(0))
        for index, key in enumerate(keys):
            output = self.open.pop(key).close()
            replies[index] = replies[index]._replace(text=output.text, source=output.source)
        self.done += replies

    @rule(r"(?:Generated \w+ streaming response: (?:data: )?|data: )(\{.*)")
    def _event(self, event: str) -> None:
        self.done += self.replies_in(event)

    @rule(rf"((?:{known_texts('ovms')}|{SUDDEN_END}).*)")
    def _failed(self, line: str) -> None:
        if event := self.find_event(line):
            self.requests.drop_one()
            self.prompt.claim()
            self.report(event)
            self.start_next_request()

    def has_ended(self, pending: Pending) -> bool:
        return True

    def close(self, key: str) -> None:
        self.emit(self.open.pop(key))

    def _thread(self) -> str:
        return self.match[0].split("][", 2)[1]

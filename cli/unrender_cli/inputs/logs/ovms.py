"""OpenVINO Model Server's log. TRACE has the raw text of replies that are not streamed, DEBUG has every parse."""

import re

from unrender_cli.inputs.draft import Draft
from unrender_cli.inputs.logs.base import LogReader, Origin, Unclaimed, lines_until, rule
from unrender_cli.inputs.logs.echo import Echo

_LINE = r"\[\d{4}-\d\d-\d\d [\d:.]+\]\[\d+\]\[\w+\]\[\w+\]\[[^\]\s]+:\d+\] "
_REST = lines_until(_LINE)


class Reader(LogReader[Draft]):
    SIGN = re.compile(rf"^{_LINE}", re.M)
    PROOF = re.compile(rf"^{_LINE}(?:Raw model output|Complete unary response|Generated \w+ streaming response)", re.M)
    HEAD = rf"(?:{_LINE}|(?=data: ))"
    ADVICE = "start OpenVINO Model Server with --log_level TRACE"
    VERBATIM = True

    def __init__(self, origin: Origin, first_lines: str) -> None:
        super().__init__(origin, first_lines)
        self._echo = Echo("ovms")
        self._prompt: Unclaimed[str] = Unclaimed()

    @rule(f"Request body: {_REST}")
    def _request(self, body: str) -> None:
        self._echo.request(body)

    @rule(f"Pipeline input text: {_REST}")
    def _prompted(self, prompt: str) -> None:
        self._prompt.add(prompt)

    @rule(f"Raw model output: ?{_REST}")
    def _output(self, text: str) -> None:
        draft = Draft(source := self.source(), "ovms")
        draft.add(text)
        self.open[f"{self._thread()} {source.line}"] = draft

    @rule(r"(?:Complete unary response: |Generated \w+ streaming response: |(?=data: ))(?:data: )?(\{.*)")
    def _response(self, body: str) -> None:
        replies = self._echo.response(body, self.source())
        prompt = self._prompt.claim() if replies else None
        # One thread logs the raw text of each choice, and then the response.
        keys = (
            [key for key in self.open if key.startswith(f"{self._thread()} ")] if "unary" in self.match[0][:200] else []
        )
        for key in keys[: max(0, len(keys) - len(replies))]:
            self.close(key)
        texts = [self.open.pop(key) for key in keys if key in self.open]
        for reply, text in zip(replies, texts, strict=False):
            reply.raw, reply.source = text.pieces[0], text.generation.source
        for reply in replies:
            draft = Draft(reply.source, "ovms")
            draft.generation = reply
            draft.set_prompt(prompt)
        self.done += replies

    def has_ended(self, draft: Draft) -> bool:
        return True

    def close(self, key: str) -> None:
        self.done.append(self.open.pop(key).close())

    def close_all(self) -> None:
        super().close_all()
        self.done += self._echo.finish()

    def _thread(self) -> str:
        return self.match[0].split("][", 2)[1]

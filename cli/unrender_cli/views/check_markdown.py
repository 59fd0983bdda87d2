"""The report of `check` in Markdown, to be posted. It has no prompt, no credential, no address and no home folder."""

import os
import re
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from itertools import groupby

from unrender import Result
from unrender_cli.checks.findings import Fault, Finding
from unrender_cli.checks.report import Report, Tally
from unrender_cli.core.generation import Generation
from unrender_cli.core.lookup import dig, strings_in
from unrender_cli.core.secrets import Known, mask_private
from unrender_cli.core.secrets.posting import credentials_in
from unrender_cli.core.servers import Server
from unrender_cli.core.stdio import printable
from unrender_cli.views.markdown import code_block

_PROMPT = "[prompt]"
_SHARED_CHARS = 12  # A passage of this length that is also in the prompt counts as a quote from the prompt.
_SHORTEST_MESSAGE = 4
# The details of these kinds quote the conversation.
_ABOUT_THE_HISTORY = ("broken-history", "repeated-call", "split-turn", "reasoning-not-sent-back")
_PROMPT_KEYS = ("messages", "input", "prompt", "system", "instructions")
_NOT_TEXT_KEYS = ("role", "type", "name", "tool_calls")
# An error in a log may print the request that it refuses.
_PRINTED_REQUEST = re.compile(
    r"""\b((?:messages|content|prompt|input|input_value|text|instructions|system)\\?["']?\s*[:=]\s*)\\?["'\[{].*""",
    re.DOTALL,
)
_ADDRESS = re.compile(r"(?i)\bhttps?://(?!(?:github\.com|huggingface\.co|ollama\.com)/)[^\s/\"')]++")
_MARKS = {True: "works", False: "FAILS", None: "note"}


class MarkdownReport:
    """Keeps the first evidence for each fault, because only the generation shows what must be taken out of it."""

    def __init__(self) -> None:
        self._evidence: dict[Fault, list[str]] = {}
        self._server = Server()

    def add(self, findings: Sequence[Finding], generation: Generation | None, result: Result | None = None) -> None:
        if generation:
            self._server = self._server.completed_by(generation.server)
        for finding in findings:
            if finding.event:
                self._server = self._server.completed_by(finding.event.server)
            if finding.fault not in self._evidence:
                self._evidence[finding.fault] = list(_evidence(finding, generation, result))

    def text(self, report: Report) -> str:
        server = report.live.server if report.live else self._server
        steps = [f"{_MARKS[step.works]:<6}{step.name}" for step in (report.live.steps if report.live else ())]
        counts = f"Faulty generations: {report.faulty:,} of {report.generations:,}." * bool(report.faulty)
        sections = {
            f"Verdict: {report.outcome}": [report.verdict, counts],
            "Versions": list(_versions(server, report)),
            "Steps": steps,
            "Findings": [line for tally in report.tallies() for line in (*self._finding(tally, report), " ")][:-1],
            "Not checked": [entry.partition(": ")[0] for entry in report.not_checked],
        }
        blocks = {title: [_safe(line).rstrip() for line in lines if line] for title, lines in sections.items()}
        return "\n".join(f"### {title}\n\n{code_block(*lines)}\n" for title, lines in blocks.items() if lines)

    def _finding(self, tally: Tally, report: Report) -> Iterator[str]:
        fault = tally.fault
        yield f"{fault.severity}[{fault.kind}]: {fault.summary}"
        yield f"  side: {' or '.join((fault.side, *fault.other_sides))}"
        yield f"  count: {report.how_often(tally) or tally.count}"
        yield from self._evidence.get(fault, ())
        yield f"  next step: {fault.next_step}"
        yield from (f"  fix: {line}" for line in (tally.fix or "").splitlines())
        yield from (f"  tried: {trial.change} {'works' if trial.works else 'fails'}" for trial in tally.tried or ())


def _versions(server: Server, report: Report) -> Iterator[str]:
    yield f"unrender: {version('unrender')}"
    if server.name:
        yield f"server: {server.known.title} {server.version or '(add its version)'}"
    model = server.model or ""
    facts = {
        "model": re.split(r"[/\\]", model.rstrip("/"))[-1] if re.match(r"[/~.]|\w:\\|\w+://", model) else model,
        "tool parser": "none" if server.tool_parser == "" else server.tool_parser,
        "reasoning parser": "none" if server.reasoning_parser == "" else server.reasoning_parser,
        "context": server.context_size,
        "format": ", ".join(report.formats),
    }
    yield from (f"{name}: {value}" for name, value in facts.items() if value)


def _evidence(finding: Finding, generation: Generation | None, result: Result | None) -> Iterator[str]:
    if finding.fault.kind in _ABOUT_THE_HISTORY:
        return
    known, prompts = Known(), []
    if generation:
        body = generation.request.body
        sent = generation.received.to_openai() if generation.received else None
        known = credentials_in(body, sent, result and result.message)
        prompts = list(strings_in([dig(body, key) for key in _PROMPT_KEYS], _NOT_TEXT_KEYS))
        prompts = prompts or [generation.request.prompt or ""]
    for label, text in (("evidence", finding.detail), ("quote", finding.quote)):
        if text:
            text = _PRINTED_REQUEST.sub(rf"\1{_PROMPT}", text) if label == "quote" else text
            shown = _without_passages(mask_private(text, known)[:400], prompts)
            yield f"  {label}: {shown}".replace("\n", "↵")


def _without_passages(text: str, prompts: list[str]) -> str:
    whole, is_quoted = "\n".join(prompts), [False] * len(text)
    for start in range(len(text) - _SHARED_CHARS + 1):
        if text[start : start + _SHARED_CHARS] in whole:
            is_quoted[start : start + _SHARED_CHARS] = [True] * _SHARED_CHARS
    runs = groupby(zip(is_quoted, text, strict=True), key=lambda pair: pair[0])
    text = "".join(_PROMPT if quoted else "".join(character for _, character in run) for quoted, run in runs)
    for short in {prompt for prompt in prompts if _SHORTEST_MESSAGE <= len(prompt) < _SHARED_CHARS}:
        text = re.sub(rf"(?<![\w\[]){re.escape(short)}(?!\w)", _PROMPT, text) if short in text else text
    return text


def _safe(line: str) -> str:
    home = os.path.expanduser("~").rstrip("/")
    line = re.sub(rf"(?<![\w/]){re.escape(home)}(?![\w.-])", "~", line) if home else line
    return printable(_ADDRESS.sub("http://[address]", mask_private(line)))

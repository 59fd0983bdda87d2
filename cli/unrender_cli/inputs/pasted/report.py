"""Reads a paste as a whole: chooses the parts that show what happened, and adds the requests and the server to them."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from typing import Any

from unrender_cli.core.generation import BugReport, Generation, InputProblem, Item, ServerEvent, Source, SpanUse
from unrender_cli.core.lookup import json_object, text_at
from unrender_cli.core.servers import Server
from unrender_cli.inputs.blocks import as_shown
from unrender_cli.inputs.kinds import PASTE_LIMIT
from unrender_cli.inputs.pasted.errors import is_request_error
from unrender_cli.inputs.pasted.hints import server_in
from unrender_cli.inputs.pasted.literals import TooDeepError
from unrender_cli.inputs.pasted.marked import has_call
from unrender_cli.inputs.pasted.observed import observed_in
from unrender_cli.inputs.pasted.parts import PastePart, parts_of, printed_parts
from unrender_cli.inputs.pasted.prose import PROGRAMMING, is_code, is_printed, is_prose
from unrender_cli.inputs.pasted.snippet import unquoted
from unrender_cli.inputs.pasted.values import BARE_TEXTS, TEXT_USES, PartKind, Value

_ABOUT_A_MODEL = (
    r"(?i)\b(?:llm|openai|anthropic|litellm|gpt|curl|traceback|models?\b(?!\.\w)|tool.?(?:call|use|choice)|function.call"
    r"|chat.?complet|max.tokens|context (?:length|size|window))|/v1/(?:chat|messages|responses)|/api/(?:chat|generate)"
)
_SENTENCE_ON_CODE = r"[^`:\n]*+`[^`\n]++` \w++ \w"
_REPORT_WORDS = r"(?i)\b(?:bug|issue|reproduc\w+|expected|actual|instead|version|environment|problem|fails?|leaks?)\b"


def read(text: str, source: Source, *, expects_report: bool = False) -> list[Item]:
    """Read the evidence in a text, and skip the prose."""
    if len(text) > PASTE_LIMIT:
        return [
            InputProblem(source, f"the paste is over {PASTE_LIMIT >> 20} MiB: save only the log or the reply in a file")
        ]
    try:
        return Paste(as_shown(text), source, expects_report=expects_report).items()
    except TooDeepError as error:
        return [InputProblem(source, str(error))]


def read_printed(text: str, source: Source, server: Server) -> list[Item]:
    """Read the replies and errors that a client got from this server."""
    if len(text) > PASTE_LIMIT:
        return [
            InputProblem(source, f"a reply in this log is over {PASTE_LIMIT >> 20} MiB: save only that reply in a file")
        ]
    try:
        found = observed_in(printed_parts(text, source), is_report=False)
    except TooDeepError as error:
        return [InputProblem(source, str(error))]
    return [item._replace(server=item.server.completed_by(server)) for item in found]


class Paste:
    """A text that was scanned for evidence. Its properties help to tell a paste from a model's answer."""

    def __init__(self, text: str, source: Source, *, expects_report: bool) -> None:
        self._text, self._source, self._expects_report = text, source, expects_report
        self._parts = list(parts_of(text, source.file, is_report=expects_report))
        may_be_cut = expects_report and len(self._parts) > 1 and not text.rstrip().endswith(("`", "}", "]", ">", ")"))
        if may_be_cut and (last := self._parts[-1]).values and not has_call(last.text):
            cut = [piece._replace(is_elided=True) if isinstance(piece, Value) else piece for piece in last.evidence]
            self._parts[-1] = last._replace(evidence=cut)
        self._used = _parts_to_read(self._parts)
        self._outcomes = list(filter(_shows_an_outcome, self._used))
        self._prose = [part.text for part in self._parts if part.kind == PartKind.PROSE]
        self._has_prose = is_prose("".join(self._prose)) or text.startswith("title:\t")
        self._found = observed_in(self._used, is_report=self._has_prose)

    @property
    def has_generation(self) -> bool:
        return any(isinstance(item, Generation) for item in self._found)

    @property
    def has_known_error(self) -> bool:
        return any(isinstance(item, ServerEvent) and not item.is_vague for item in self._found)

    @property
    def has_evidence(self) -> bool:
        """Whether there is more than marked-up text and code, which a model may have written itself."""
        if not self._found or self._is_json_answer() or self._is_about_another_program():
            return False
        return any(part.kind != PartKind.GENERATION and not _is_last_resort(part) for part in self._outcomes)

    @property
    def is_report(self) -> bool:
        """Whether a Markdown file is a bug report, and not a model's answer."""
        if not (self._found and self._prose) or self._is_about_another_program():
            return False
        last = self._parts[-1]
        ends_like_a_reply = last.kind == PartKind.GENERATION and not (last.span.is_block or self._text.startswith("#"))
        if self._expects_report and not ends_like_a_reply:
            return True
        is_in_blocks = all(part.span.is_block and not _is_last_resort(part) for part in self._outcomes)
        return self.has_evidence or is_in_blocks or bool(re.search(_REPORT_WORDS, "".join(self._prose)))

    @property
    def is_evidence_alone(self) -> bool:
        """Whether only short labels and marks stand beside the evidence."""
        parts = self._parts
        is_curl = self._text.lstrip("$ \n").startswith("curl") and any("request" in part.uses for part in parts)
        beside = "x".join(part.text for part in parts if not part.evidence)
        if not is_curl and (not self.has_evidence or is_code(beside)):
            return False
        if len(parts) == 1 and parts[0].kind == PartKind.STRING and unquoted(parts[0].text.strip()):
            return False  # A lone string literal is read as a snippet.
        return not any(map(_may_be_an_answer, parts, [None, *parts]))

    @property
    def leaves_out_text(self) -> bool:
        """Whether any word is not read. The field names of server-sent events do not count."""
        texts = (part.text for part in self._parts if not part.evidence or part.role == "expected")
        return any(re.search(r"[^\W\d]{3}", re.sub(r"b?'?(?:data|event): ?\S*", "", text)) for text in texts)

    @cached_property
    def server(self) -> Server:
        """What the prose, the commands and the errors say about the server."""
        around = (part for part in self._parts if not part.evidence or part.kind in (PartKind.LOG, PartKind.ERROR))
        return server_in("\n".join(part.text for part in around), "\n".join(self._prose))

    def items(self) -> list[Item]:
        server = self.server
        values = [(part, value) for part in self._parts if part.evidence for value in part.values]
        requests = [(part, value) for part, value in values if value.use == "request"]
        request_lines = [part.source.line for part, _ in requests]
        tool_lists = [value for _, value in values if value.use == "tools"]
        are_complete = not any(listed.is_elided for listed in tool_lists)
        tools = [tool for listed in tool_lists for tool in listed.value]
        items: list[Item] = [*self._span_uses()]
        for item in self._found:
            if isinstance(item, Generation):
                if requests:  # Take the last request above the reply, or else the first request.
                    item = _with_request(item, *requests[max(bisect_right(request_lines, item.source.line) - 1, 0)])
                if tools and are_complete and not item.request.tools:
                    item = item.with_request(tools=tools)
                item = item._replace(format_hint=item.server.completed_by(server).tool_parser or item.format_hint)
            # A hosted API passes on the words of the server that it runs.
            own = item.server._replace(name=None) if server.known.is_hosted else item.server
            items.append(item._replace(server=own.completed_by(server)))
        is_short_report = self._text.startswith("# ") and self._prose and server.name
        if (self._has_prose or is_short_report) and self._expects_report:
            items.append(BugReport(self._source, server))
        elif not self.has_generation and not (self._found and self._expects_report):
            what = "an error, which `unrender check` explains" if self._found else "a request" if requests else None
            message = f"this text has no reply of a model{f', only {what}' if what else ''}"
            items.append(InputProblem(self._source, f"{message}; for raw output, use `--input text`", fatal=not what))
        return items

    def _is_about_another_program(self) -> bool:
        """Code and documentation often show an error object. It is evidence only where the text is about a model."""
        if self.has_generation or self.has_known_error:
            return False
        is_about_a_model = bool(re.search(_ABOUT_A_MODEL, self._text)) or self.server != Server()
        topics = {item.topic for item in self._found if isinstance(item, ServerEvent)} - {"error"}
        beside = "".join(part.text for part in self._parts if not part.evidence)
        if self._expects_report and topics:
            is_lone_call_error = "rejected_call" in topics and not beside.strip()
            return not (is_about_a_model or is_lone_call_error or re.search(r"(?i)\btools?\b|工具", self._text))
        if not re.search(r"\w", beside) and not any(part.span.is_block for part in self._parts):
            # A command that should have printed a log may fail, and name the server's container.
            return not ("{" in self._text or is_request_error(self._text))
        # Many APIs name their errors in this way, so in prose the name counts only if the prose reports a problem.
        is_typed = re.search(r"_error\b", self._text) and (re.search(_REPORT_WORDS, beside) or not is_prose(beside))
        return not (is_typed or is_about_a_model)

    def _is_json_answer(self) -> bool:
        """A model may answer with JSON that has a marker in a string, or that is itself a call."""
        text = self._parts[0].text.strip() if len(self._parts) == 1 else ""
        value = json_object(f'{{"value": {text}}}').get("value")
        if not value:
            return False
        is_text_only = isinstance(value, dict) and self._parts[0].uses <= TEXT_USES
        return is_text_only or ("role" not in value and "content" not in value and has_call(text))

    def _span_uses(self) -> Iterator[SpanUse]:
        """Say how each part was used. Neighbouring parts with the same use are joined."""
        used, server = set(map(id, self._used)), self.server
        listed = (part for part in self._parts if part.evidence or (part.span.is_block and part.text == part.span.text))
        for (_, use, what), group in groupby(listed, lambda part: (part.span.line, *_use_of(part, id(part) in used))):
            parts = list(group)
            last = parts[-1]
            requests = (each.value for each in last.values if each.use == "request" and _is_complete(last, each))
            yield SpanUse(parts[0].source, last.last_line, use, what, next(requests, None))
        names = {"": server.name, "version ": server.version, "model ": server.model}
        names |= {"tool parser ": server.tool_parser, "reasoning parser ": server.reasoning_parser}
        if hints := ", ".join(label + name for label, name in names.items() if name):
            yield SpanUse(self._source, self._text.rstrip().count("\n") + 1, "hints", hints)


def _parts_to_read(parts: list[PastePart]) -> list[PastePart]:
    """Leave out prompts and expected output. Leave out the last resorts too, if other parts show what happened."""
    candidates = [part for part in parts if not _is_expected(part) and not _is_prompt(part)]
    preferred = [part for part in candidates if not _is_last_resort(part)]
    outcomes = list(filter(_shows_an_outcome, preferred))
    if not outcomes:
        return candidates
    if all(part.uses == {"event"} for part in outcomes):  # A quoted call may be the reply that failed. History is not.
        return [part for part in candidates if part.kind == PartKind.QUOTATION or not _is_last_resort(part)]
    return preferred


def _use_of(part: PastePart, is_used: bool) -> tuple[str, str]:
    if part.uses & {"request", "tools"} and not (is_used and _shows_an_outcome(part)):
        return "request", "a request" if "request" in part.uses else "the tools"
    if _is_expected(part):
        return "left out", "expected output"
    if part.evidence and is_used:
        return "error" if part.uses == {"event"} else "generation", part.kind
    return "left out", "a prompt" if _is_prompt(part) else "history" if "history" in part.uses else part.kind


def _is_expected(part: PastePart) -> bool:
    """Nobody expects an error, so a word such as "should" near an error does not count."""
    return part.role == "expected" and part.kind != PartKind.ERROR


def _is_prompt(part: PastePart) -> bool:
    return part.role == "request" and bool(part.evidence) and part.uses <= TEXT_USES


def _shows_an_outcome(part: PastePart) -> bool:
    return bool(part.evidence and part.uses - {"request", "tools"})


def _is_last_resort(part: PastePart) -> bool:
    """Whether evidence counts only if no other part shows a reply: code, a quoted or sketched call, or history."""
    if not part.evidence:
        return False
    uses = part.uses
    in_code = part.in_code and part.kind != PartKind.ERROR
    is_history = bool(uses & {"history", "request"}) and "body" not in uses
    return in_code or is_history or part.kind in (PartKind.QUOTATION, PartKind.SKETCH)


def _may_be_an_answer(part: PastePart, before: PastePart | None) -> bool:
    """Whether a part looks like something that a model wrote: prose, code, or markup without a label."""
    if part.in_code or (not part.evidence and part.kind != PartKind.PROMPTS and is_prose(part.text)):
        return True
    if part.span.language in (*PROGRAMMING, "yaml", "yml"):
        is_source = not is_printed(part.text) if part.evidence else "=" in part.text[-3:]
        if is_source:
            return True
    if part.kind in BARE_TEXTS and not part.span.is_block:
        return not (re.match(r"\s*+[\w ]{1,30}:", part.text) or (before and before.evidence))
    return part.kind == PartKind.ERROR and _is_in_a_sentence(part, before)


def _is_in_a_sentence(error: PastePart, before: PastePart | None) -> bool:
    """A pasted error stands by itself. A model's answer may name an error too, but in a sentence."""
    if (before and not before.evidence and before.text.endswith("`")) or re.match(_SENTENCE_ON_CODE, error.text):
        return True
    if isinstance(error.evidence[0], Generation) and error.text.lstrip().lower().startswith(("error", "fail")):
        return False
    return bool(re.match(r"\s*+(?:[A-Za-z',]++ ){5}", error.text))


def _is_complete(part: PastePart, request: Value) -> bool:
    """Code, or a request with a gap, may not show all the tools."""
    return not (request.is_elided or part.in_code)


def _with_request(generation: Generation, part: PastePart, request: Value) -> Generation:
    body: dict[str, Any] = request.value
    tools, known = body.get("tools"), generation.request
    if _is_complete(part, request):
        generation = generation.with_request(body=known.body or body)
        if known.tools is None and "messages" in body and isinstance(tools, list | None):
            generation = generation.with_request(tools=tools or (None if "functions" in body else []))
    if re.search(r"\d", model := text_at(body, "model") or ""):
        generation = generation._replace(server=generation.server.completed_by(Server(model=model)))
    return generation

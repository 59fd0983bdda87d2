"""A paste read as a whole: which of its parts were observed, and what the others add to them."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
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
from unrender_cli.inputs.pasted.values import BARE_TEXTS, PartKind, Value

_ABOUT_A_MODEL = (
    r"(?i)\b(?:llm|openai|anthropic|litellm|gpt|curl|traceback|models?\b(?!\.\w)|tool.?(?:call|use|choice)|function.call"
    r"|chat.?complet|max.tokens|context (?:length|size|window))|/v1/(?:chat|messages|responses)|/api/(?:chat|generate)"
)
_SENTENCE_ON_CODE = r"[^`:\n]*+`[^`\n]++` \w++ \w"
_SOUNDS_LIKE_A_REPORT = re.compile(
    r"(?i)\b(?:bug|issue|reproduc\w+|expected|actual|instead|version|environment|problem|fails?|leaks?)\b"
)


def read(text: str, source: Source, *, expects_report: bool = False) -> list[Item]:
    """Read the evidence in a text, and skip the prose."""
    if len(text) > PASTE_LIMIT:
        return [InputProblem(source, f"the paste is over {PASTE_LIMIT >> 20} MiB: save the log or reply by itself")]
    try:
        paste = Paste(as_shown(text), source, expects_report=expects_report)
    except TooDeepError as error:
        return [InputProblem(source, str(error))]
    return paste.items()


def read_printed(text: str, source: Source, server: Server) -> list[Item]:
    """Read the replies and errors that a client got from this server."""
    if len(text) > PASTE_LIMIT:
        return [InputProblem(source, f"a reply in this log is over {PASTE_LIMIT >> 20} MiB: save it by itself")]
    try:
        found = observed_in(printed_parts(text, source), is_report=False)
    except TooDeepError as error:
        return [InputProblem(source, str(error))]
    return [item._replace(server=item.server.completed_by(server)) for item in found]


class Paste:
    def __init__(self, text: str, source: Source, *, expects_report: bool) -> None:
        self._expects_report = expects_report
        self._text, self._source = text, source
        self._parts = list(parts_of(text, source.file, is_report=expects_report))
        if expects_report and len(self._parts) > 1 and not text.rstrip().endswith(("`", "}", "]", ">", ")")):
            last = self._parts[-1]  # The report itself may be cut.
            cut = (piece._replace(is_elided=True) if isinstance(piece, Value) else piece for piece in last.evidence)
            self._parts[-1] = last if has_call(last.text) else last._replace(evidence=tuple(cut))
        candidates = [part for part in self._parts if not _is_expected(part) and not _is_prompt(part)]
        used = [part for part in candidates if not part.evidence or not _is_last_resort(part)]
        # An error may follow from a turn of the history, which is then still no reply.
        if not any(map(_shows_an_outcome, used)):
            used = candidates
        elif not any(map(_shows_a_reply, used)):
            used = [
                part
                for part in candidates
                if part.kind == PartKind.QUOTATION or not part.evidence or not _is_last_resort(part)
            ]
        self._used = used
        prose = "".join(part.text for part in self._parts if part.kind == PartKind.PROSE)
        self._has_prose = is_prose(prose) or text.startswith("title:\t")
        self._found = observed_in(self._used, is_report=self._has_prose)

    @property
    def has_generation(self) -> bool:
        return any(isinstance(item, Generation) for item in self._found)

    @property
    def has_known_error(self) -> bool:
        return any(isinstance(item, ServerEvent) and not item.is_vague for item in self._found)

    @property
    def has_evidence(self) -> bool:
        """Whether there is more than marked-up text and code, which a model may well have written as they stand."""
        shown = (part for part in self._used if _shows_an_outcome(part) and not _is_last_resort(part))
        if not self._found or self._is_json_answer() or self._is_about_another_program():
            return False
        return any(part.kind != PartKind.GENERATION for part in shown)

    @property
    def is_report(self) -> bool:
        """Whether a Markdown file is a bug report, and not a model's answer."""
        prose = "".join(part.text for part in self._parts if part.kind == PartKind.PROSE)
        if not (self._found and prose) or self._is_about_another_program():
            return False
        shown = [part for part in self._used if _shows_an_outcome(part)]
        is_set_off = all(part.span.is_block and not _is_last_resort(part) for part in shown)
        last = self._parts[-1]
        is_model_output = last.kind == PartKind.GENERATION and not (last.span.is_block or self._text.startswith("#"))
        if self._expects_report and not is_model_output:  # A model's text ends with its call.
            return True
        return self.has_evidence or is_set_off or bool(_SOUNDS_LIKE_A_REPORT.search(prose))

    @property
    def is_evidence_alone(self) -> bool:
        """Whether nothing stands beside the evidence but short labels and marks."""
        is_asked = any(_has_value(part, "request") for part in self._parts) and self._text.lstrip("$ \n").startswith(
            "curl"
        )
        if not (self.has_evidence or is_asked):
            return False
        if len(self._parts) == 1 and self._parts[0].kind == PartKind.STRING and unquoted(self._parts[0].text.strip()):
            return False  # A lone string literal is read as a snippet.
        if not is_asked and is_code("x".join(part.text for part in self._parts if not part.evidence)):
            return False
        for part, before in zip(self._parts, [None, *self._parts], strict=False):
            if part.in_code or (
                part.kind in BARE_TEXTS and not part.span.is_block and not _follows_label(part, before)
            ):
                return False
            if part.kind != PartKind.PROMPTS and not part.evidence and is_prose(part.text):
                return False
            if part.span.language in (*PROGRAMMING, "yaml", "yml") and not (
                is_printed(part.text) if part.evidence else "=" not in part.text[-3:]
            ):
                return False
            if part.kind == PartKind.ERROR and not _starts_like_an_error(part, before):
                return False
        return True

    @property
    def leaves_out_text(self) -> bool:
        parts = (part for part in self._parts if not part.evidence or part.role == "expected")
        return any(re.search(r"[^\W\d]{3}", _without_syntax(part.text)) for part in parts)

    @cached_property
    def server(self) -> Server:
        """What the prose, the commands and the errors say of the server."""
        around = (part for part in self._parts if not part.evidence or part.kind in (PartKind.LOG, PartKind.ERROR))
        prose = (part for part in self._parts if part.kind == PartKind.PROSE)
        return server_in("\n".join(part.text for part in around), "\n".join(part.text for part in prose))

    def items(self) -> list[Item]:
        server = self.server
        given = [(part, piece) for part in self._parts for piece in part.evidence if isinstance(piece, Value)]
        requests = [(part.source.line, shown, part.in_code) for part, shown in given if shown.use == "request"]
        tools = [tool for _, shown in given if shown.use == "tools" for tool in shown.value]
        are_whole = not any(shown.is_elided for _, shown in given if shown.use == "tools")
        items: list[Item] = [*self._uses(server)]
        lines = [line for line, _, _ in requests]
        for item in self._found:
            if isinstance(item, Generation):
                if requests:
                    item = _with_request(item, *requests[max(bisect_right(lines, item.source.line) - 1, 0)][1:])
                if tools and are_whole and not item.request.tools:
                    item = item.with_request(tools=tools)
                item = item._replace(format_hint=item.server.completed_by(server).tool_parser or item.format_hint)
            # A hosted API passes on the words of the server that it runs.
            own = item.server._replace(name=None) if server.known.is_hosted else item.server
            items.append(item._replace(server=own.completed_by(server)))
        if self._has_prose and self._expects_report:
            items.append(BugReport(self._source, server))
        elif not self.has_generation and not (self._found and self._expects_report):
            what = "an error, which `unrender check` explains" if self._found else "a request" if requests else None
            message = f"this paste holds no reply of a model{f', only {what}' if what else ''}"
            items.append(InputProblem(self._source, f"{message}; for raw output, use `--input text`", fatal=not what))
        return items

    def _is_about_another_program(self) -> bool:
        """Code and documentation often show an error object. It is evidence only where the text is about a model."""
        if not all(isinstance(item, ServerEvent) and item.is_vague for item in self._found):
            return False
        is_about_a_model = bool(re.search(_ABOUT_A_MODEL, self._text)) or self.server != Server()
        if self._expects_report and any(
            isinstance(each, ServerEvent) and each.topic != "error" for each in self._found
        ):
            return not (is_about_a_model or re.search(r"(?i)\btools?\b|工具", self._text))
        beside = "".join(part.text for part in self._parts if not part.evidence)
        if not re.search(r"\w", beside) and not any(part.span.is_block for part in self._parts):
            # A command that should have printed a log may fail, and name the server's container.
            return not ("{" in self._text or is_request_error(self._text))
        # Many APIs name their errors in this way, so in prose the name counts only if the prose reports a problem.
        is_typed = re.search(r"_error\b", self._text) and (_SOUNDS_LIKE_A_REPORT.search(beside) or not is_prose(beside))
        return not (is_typed or is_about_a_model)

    def _is_json_answer(self) -> bool:
        """A model may answer with JSON that has a marker in a string, or that is itself a call."""
        text = self._parts[0].text.strip() if len(self._parts) == 1 else ""
        value = json_object(f'{{"value": {text}}}').get("value")
        if not value:
            return False
        is_text_only = isinstance(value, dict) and all(_is_text(piece) for piece in self._parts[0].evidence)
        return is_text_only or ("role" not in value and "content" not in value and has_call(text))

    def _uses(self, server: Server) -> Iterator[SpanUse]:
        """Say how each part was used. Neighbouring parts with the same use are joined."""
        used, last = set(map(id, self._used)), None
        for part in self._parts:
            if not part.evidence and not (part.span.is_block and part.text == part.span.text):
                continue
            use = SpanUse(part.source, part.last_line, *_use_of(part, id(part) in used), _request_in(part))
            if last and (last[0], last[1].use, last[1].what) == (part.span.line, use.use, use.what):
                use = use._replace(source=last[1].source)
            elif last:
                yield last[1]
            last = part.span.line, use
        yield from last[1:] if last else ()
        names = {"": server.name, "version ": server.version, "model ": server.model}
        names |= {"tool parser ": server.tool_parser, "reasoning parser ": server.reasoning_parser}
        if hints := ", ".join(label + name for label, name in names.items() if name):
            yield SpanUse(self._source, self._text.rstrip().count("\n") + 1, "hints", hints)


def _request_in(part: PastePart) -> dict[str, Any] | None:
    values = (piece for piece in part.evidence if isinstance(piece, Value) and not (piece.is_elided or part.in_code))
    return next((shown.value for shown in values if shown.use == "request"), None)


def _use_of(part: PastePart, is_used: bool) -> tuple[str, str]:
    if _has_value(part, "request", "tools") and not (is_used and _shows_an_outcome(part)):
        return "request", "a request" if _has_value(part, "request") else "the tools"
    if _is_expected(part):
        return "left out", "expected output"
    if not part.evidence:
        return "left out", part.kind
    if not is_used:
        return "left out", "a prompt" if _is_prompt(part) else "history" if _has_value(part, "history") else part.kind
    return "error" if all(isinstance(piece, ServerEvent) for piece in part.evidence) else "generation", part.kind


def _has_value(part: PastePart, *uses: str) -> bool:
    return any(isinstance(piece, Value) and piece.use in uses for piece in part.evidence)


def _is_text(piece: object) -> bool:
    return isinstance(piece, Value) and piece.is_text


def _is_expected(part: PastePart) -> bool:
    """Nobody expects an error, so a word such as "should" near an error does not count."""
    return part.role == "expected" and part.kind != PartKind.ERROR


def _is_prompt(part: PastePart) -> bool:
    return part.role == "request" and bool(part.evidence) and all(map(_is_text, part.evidence))


def _shows_an_outcome(part: PastePart) -> bool:
    return any(not isinstance(piece, Value) or piece.use not in ("request", "tools") for piece in part.evidence)


def _shows_a_reply(part: PastePart) -> bool:
    return _shows_an_outcome(part) and not all(isinstance(piece, ServerEvent) for piece in part.evidence)


def _is_last_resort(part: PastePart) -> bool:
    """Whether a part counts only if no other part shows a reply: code, a quoted or sketched call, or history."""
    is_history = _has_value(part, "history", "request") and not _has_value(part, "body")
    return (
        (part.in_code and part.kind != PartKind.ERROR)
        or part.kind in (PartKind.QUOTATION, PartKind.SKETCH)
        or is_history
    )


def _follows_label(part: PastePart, before: PastePart | None) -> bool:
    return bool(re.match(r"\s*+[\w ]{1,30}:", part.text) or (before and before.evidence))


def _starts_like_an_error(part: PastePart, before: PastePart | None) -> bool:
    """Whether an error stands by itself. A model's answer may name an error too, but in a sentence."""
    if (before and not before.evidence and before.text.endswith("`")) or re.match(_SENTENCE_ON_CODE, part.text):
        return False
    return not re.match(r"\s*+(?:[A-Za-z',]++ ){5}", part.text) or (
        isinstance(part.evidence[0], Generation) and part.text.lstrip().lower().startswith(("error", "fail"))
    )


def _without_syntax(text: str) -> str:
    return re.sub(r"b?'?(?:data|event): ?\S*", "", text)


def _with_request(generation: Generation, request: Value, in_code: bool) -> Generation:
    """Add a request to a generation. Code, or a request with a gap, may not show all the tools."""
    body: dict[str, Any] = request.value
    tools, known = body.get("tools"), generation.request
    if not (request.is_elided or in_code):
        generation = generation.with_request(body=known.body or body)
        if known.tools is None and "messages" in body and isinstance(tools, list | None):
            generation = generation.with_request(tools=tools or (None if "functions" in body else []))
    if re.search(r"\d", model := text_at(body, "model") or ""):
        generation = generation._replace(server=generation.server.completed_by(Server(model=model)))
    return generation

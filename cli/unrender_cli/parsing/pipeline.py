"""From files and options to generations, and from a generation to its format and result."""

import json
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, TypeVar

import unrender
from unrender import Detection, Diagnostic, Format, Result, Tools, ToolsError, UnrenderError
from unrender.message import Message
from unrender.text.json_text import dumps
from unrender_cli import inputs
from unrender_cli.core import secrets, stdio
from unrender_cli.core.generation import (
    BugReport,
    Generation,
    InputProblem,
    OtherMessage,
    RowEnd,
    RowStart,
    ServerEvent,
    SpanUse,
)
from unrender_cli.core.lookup import decode
from unrender_cli.core.options import Options
from unrender_cli.core.request import tools_of
from unrender_cli.core.usage import with_limit
from unrender_cli.parsing.recovery import normalize

if TYPE_CHECKING:
    from unrender_cli.models import Model

T = TypeVar("T")


class Pipeline:
    """One run of a command. What cannot be read is reported with its place and skipped, and `status` becomes 2."""

    def __init__(self, options: Options, *, expects_report: bool = False) -> None:
        self._expects_report = expects_report and (options.kind == "paste" or not options.declares_generation)
        self.options = options
        self.status = 0
        self.on_message: Callable[[OtherMessage], None] | None = None  # Told of a conversation's other messages.
        self.on_event: Callable[[ServerEvent], None] | None = None  # Without it, they are passed over.
        self.on_span: Callable[[SpanUse], None] | None = None  # Likewise.
        self.on_report: Callable[[BugReport], None] | None = None  # Likewise.
        self.on_row: Callable[[RowStart | RowEnd], None] | None = None  # Likewise.
        self.on_note: Callable[[InputProblem], None] | None = None  # Takes advice in place of standard error.
        self.on_wait: Callable[[], None] = stdio.flush  # Called before a pipe is read.
        self.format = format_named(options.format) if options.format else None
        self.model: Model | None = None
        if options.template:
            from unrender_cli import models

            self.model = models.Model(options.template)
            self.format = self.format or self.model.format()
        self._definitions: list[Any] | None = None
        self._tools: Tools | None = None
        if options.tools:
            self._definitions, self._tools = _read_tools(options.tools)

    def read(self, files: Sequence[str] | None, on_bytes: Callable[[int], None] | None = None) -> Iterator[Generation]:
        """The generations that `--id` selects, with `--tools` and `--prompt` put in."""
        options = self.options
        if not files and sys.stdin.isatty():
            stdio.say("unrender: no file given, so reading standard input; paste the text, then press Ctrl-D")
        unseen = dict.fromkeys(options.ids or (), "")  # With a hint for each.
        passed_over: OtherMessage | None = None
        is_empty = True
        for item in inputs.read(
            files or ["-"],
            kind=options.kind,
            field=options.field,
            expects_report=self._expects_report,
            on_bytes=on_bytes,
            on_wait=self.on_wait,
        ):
            if isinstance(item, InputProblem):
                self.report(item)
            elif isinstance(item, ServerEvent):
                if self.on_event and (not options.ids or item.id in options.ids):
                    unseen.pop(item.id, None)
                    self.on_event(item)
            elif isinstance(item, SpanUse):
                if self.on_span:
                    self.on_span(item)
            elif isinstance(item, BugReport):
                if self.on_report and not options.ids:
                    self.on_report(item)
            elif isinstance(item, RowStart | RowEnd):
                if self.on_row:
                    self.on_row(item)
            elif isinstance(item, OtherMessage):
                if self.on_message and not options.ids:
                    self.on_message(item)
                else:
                    passed_over = item
            elif not options.ids or item.id in options.ids:
                unseen.pop(item.id, None)
                is_empty = False
                yield secrets.conceal(with_limit(self._with_options(item)))
            elif (task := item.id.rpartition("/")[2]) in unseen:
                unseen[task] = unseen[task] or f"; did you mean {item.id}?"
        if passed_over and is_empty and not unseen:
            self.report(InputProblem(passed_over.source, "this conversation has no assistant message", fatal=False))
        for missing, hint in unseen.items():
            stdio.say(f"unrender: error: no generation has the id {missing}{hint}")
            self.status = 2

    def _with_options(self, generation: Generation) -> Generation:
        if self._definitions is not None:
            generation = generation.with_request(tools=self._definitions)
        return generation if self.options.prompt is None else generation.with_request(prompt=self.options.prompt)

    def each(
        self,
        files: Sequence[str] | None,
        work: Callable[[Generation], T],
        on_bytes: Callable[[int], None] | None = None,
    ) -> Iterator[tuple[Generation, T]]:
        """Do `work`, such as `self.parse`, on every generation. One that it refuses is reported, and the rest go on."""
        return self.each_of(self.read(files, on_bytes), work)

    def each_of(
        self, generations: Iterable[Generation], work: Callable[[Generation], T]
    ) -> Iterator[tuple[Generation, T]]:
        for generation in generations:
            try:
                done = work(generation)
            except UnrenderError as error:
                self.report(InputProblem(generation.source, f"[{generation.id}] {error}"))
            else:
                yield generation, done

    def report(self, problem: InputProblem) -> None:
        problem = problem._replace(message=secrets.hide_credentials(problem.message))
        if self.on_note and not problem.fatal:
            self.on_note(problem)
            return
        stdio.flush()
        place = secrets.hide_credentials(str(problem.source))  # A URL may have been given for a file.
        stdio.say(f"{place}: {'error' if problem.fatal else 'note'}: {problem.message}")
        if problem.fatal:
            self.status = 2

    def format_of(self, generation: Generation) -> Format | None:
        """The format that an option or the record binds the generation to."""
        return self.format or (unrender.get_format(generation.format) if generation.format else None)

    def tools_of(self, generation: Generation) -> Tools | None:
        definitions = generation.request.tools
        return self._tools or (None if definitions is None else Tools(definitions))

    def detect(self, generation: Generation) -> Detection:
        if generation.text and generation.text.quoted_part:
            return Detection(self.parse(generation).format, "the server's error names the parser that the server used")
        return unrender.detect(
            text_of(generation),
            tools=self.tools_of(generation),
            prompt=generation.request.prompt if generation.text else None,
            format=self.format_of(generation),
            hint=generation.format_hint,
        )

    def parse(self, generation: Generation) -> Result:
        """The generation's message, with what the input says about its evidence among the diagnostics."""
        format, tools, seed = self.format_of(generation), self.tools_of(generation), seed_of(generation)
        text = generation.text
        if text is None:
            result = normalize(generation, format, tools, seed)
        elif text.quoted_part:
            from unrender_cli.parsing import quoted

            return quoted.without_markers(self.parse(quoted.with_markers(generation)), generation)
        else:
            result = unrender.parse(
                text.raw,
                format,
                tools=tools,
                prompt=generation.request.prompt,
                finish=generation.finish,
                seed=seed,
                hint=generation.format_hint,
            )
            if self.model and not self.options.format:
                from unrender_cli.models.fit import misfit

                result.diagnostics += filter(None, [misfit(text.raw, result, tools)])
        if generation.input_warnings or generation.may_be_cut:
            explained = [explain(diagnostic, generation) for diagnostic in result.diagnostics]
            return replace(result, diagnostics=[*generation.input_warnings, *explained])
        return result

    def parser(self, kind: Callable[..., T], generation: Generation, found: Detection) -> T:
        """A `Parser` or a `DeltaStream` that streams the generation to the same message as `parse` gives."""
        return kind(
            found.format,
            tools=self.tools_of(generation),
            prompt=generation.request.prompt,
            in_reasoning=found.in_reasoning or None,
            seed=seed_of(generation),
        )


def text_of(generation: Generation) -> str:
    """The text that a generation's diagnostics point into."""
    return generation.text.raw if generation.text else (generation.received and generation.received.content) or ""


def seed_of(generation: Generation) -> str:
    """What made-up call ids derive from: the same for the same input, and different between replies."""
    reply = generation.text.raw if generation.text else dumps((generation.received or Message()).to_openai())
    return blake2b(stdio.to_utf8(f"{generation.id}\n{reply}"), digest_size=8).hexdigest()


def explain(diagnostic: Diagnostic, generation: Generation) -> Diagnostic:
    """Name both causes of a cut-off call where the log cannot tell them apart."""
    if diagnostic.code != "cut-off-call" or not generation.may_be_cut or generation.finish:
        return diagnostic
    causes = "the log gives no finish reason: either the token limit was reached or the logger shortened the text"
    return replace(diagnostic, message=f"{diagnostic.message.rstrip('.')}; {causes}")


def format_named(name: str) -> Format:
    """The format that the user means by a name or a spec file."""
    if not name.endswith(".toml"):
        try:
            return unrender.get_format(name)
        except UnrenderError:
            if not os.path.exists(name):
                raise
    with warnings.catch_warnings(record=True, action="always", category=unrender.SpecWarning) as remarks:
        format = unrender.load_format(inputs.read_text(name), origin=name)
    for remark in remarks:
        stdio.say(f"unrender: warning: {remark.message}")
    return format


def _read_tools(path: str) -> tuple[list[Any], Tools]:
    text = inputs.read_text(path)
    try:
        document = decode(text)
        definitions = document.get("tools", tools_of(document)) if isinstance(document, dict) else document
        if not isinstance(definitions, list):
            raise ToolsError("expected a list of tools, or a request body")
        return definitions, Tools(definitions)
    except json.JSONDecodeError as error:
        raise ToolsError(f"{path}:{error.lineno}:{error.colno}: the tools are not JSON: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise ToolsError(f"{path}: {error}") from None

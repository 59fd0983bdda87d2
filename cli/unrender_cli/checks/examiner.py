"""Runs the checks on an input, and records what was checked and what the input does not show."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING

from unrender import Result
from unrender_cli.checks import history, model, prompt, request, server, server_events, stray_markup
from unrender_cli.checks.coverage import Coverage
from unrender_cli.checks.findings import FAULTS, Finding, cause_first, in_dataset
from unrender_cli.checks.remedies import with_remedy
from unrender_cli.checks.report import Report
from unrender_cli.core.generation import BugReport, Generation, OtherMessage, RowEnd, RowStart, ServerEvent, Source
from unrender_cli.core.lookup import Object
from unrender_cli.core.servers import Server
from unrender_cli.core.stdio import shortened
from unrender_cli.parsing.parsed import Parsed
from unrender_cli.parsing.pipeline import Pipeline

if TYPE_CHECKING:
    from unrender_cli.checks.roundtrip import RoundTripCheck

_MAX_MESSAGES = 200
_RECENT_CALLS = 64
_REPEATS_TO_NOTE = 5

Check = Callable[[Parsed], Iterator[Finding]]

# Each list adds what can be judged when the input shows more of what the model wrote.
_WITHOUT_THE_TEXT: Sequence[Check] = (server.reported, history.broken, stray_markup.stray_marker)
_WITHOUT_THE_END = (
    *_WITHOUT_THE_TEXT,
    stray_markup.markup_in_calls,
    stray_markup.missed_stop,
    model.tools_misused,
    server.stripped_markers,
    model.repetition,
)
_ALL = (
    *_WITHOUT_THE_END,
    request.none_offered,
    prompt.tools_not_in_prompt,
    prompt.too_few_tokens,
    request.no_tool_parser,
    request.tool_choice,
    history.loop,
    model.malformed,
    model.cut_off,
    model.no_answer,
    model.split_turn,
    model.wrong_form,
    model.disguised_call,
    stray_markup.invented_result,
    server.wrong_parser,
    server.wrong_format,
    server.parsed_differently,
    server.empty_reply,
)
# If a part of a pasted text was left out, the remaining markers and the finish reason can still be checked.
_ELIDED = (
    *_WITHOUT_THE_TEXT,
    request.no_tool_parser,
    server.wrong_parser,
    server.leaked_in_part,
    model.cut_off,
    server.only_reasoning,
)


def examine(pipeline: Pipeline, generation: Generation, result: Result) -> list[Finding]:
    """Check one generation alone. Return its findings, causes first, each with its fix."""
    parsed = _for_checks(pipeline, generation, result)
    return _finalize(parsed, _run_checks(parsed))


def kinds_found(pipeline: Pipeline, generation: Generation) -> set[str]:
    return {finding.fault.kind for finding in examine(pipeline, generation, pipeline.parse(generation))}


def _for_checks(pipeline: Pipeline, generation: Generation, result: Result) -> Parsed:
    return Parsed(pipeline, generation, model.without_markers_in_code(result, generation))


def _run_checks(parsed: Parsed) -> list[Finding]:
    checks: Sequence[Check] = _ALL
    found: list[Finding] = []
    if parsed.input_warnings:
        checks = _WITHOUT_THE_TEXT if parsed.is_damaged else _ELIDED if parsed.is_elided else _WITHOUT_THE_END
        found += _input_warnings(parsed)
    for check in checks:
        found += check(parsed)
    return found


def _input_warnings(parsed: Parsed) -> Iterator[Finding]:
    for warning in parsed.input_warnings:
        if warning.code == "elided":
            yield Finding(FAULTS["elided"], warning.message)
        elif warning.code != "unfinished":
            yield Finding(FAULTS["damaged-log"], warning.message)
        elif not parsed.generation.client_error:  # An error shows how it ended.
            yield Finding(FAULTS["unfinished"], warning.message)


def _finalize(parsed: Parsed, found: list[Finding]) -> list[Finding]:
    """Drop the findings that another finding explains better, sort the rest, and add their fixes."""
    if not found:
        return found
    remaining = cause_first({finding.fault: 1 for finding in found})
    for fault in list(remaining):
        if fault in remaining:
            remaining = [other for other in remaining if other is fault or other.kind not in fault.replaces]
    kept = [finding for fault in remaining for finding in found if finding.fault == fault]
    if parsed.is_row:
        return [replace(finding, fault=in_dataset(finding.fault)) for finding in kept]
    first, *rest = [with_remedy(finding, parsed.generation.server, parsed) for finding in kept]
    if first.fault.kind in ("wrong-parser", "no-tool-parser"):  # The same fix also removes the effects.
        rest = [_with_fix_of(each, first) if each.fault.kind in first.fault.causes else each for each in rest]
    return [first, *rest]


def _with_fix_of(effect: Finding, cause: Finding) -> Finding:
    return replace(effect, fault=effect.fault.with_next_step(cause.fault.next_step), fix=cause.fix, workaround=None)


class Examiner:
    """Checks the generations, server errors and messages of one input in order, and keeps the report."""

    def __init__(
        self, pipeline: Pipeline, ignored: Collection[str] = (), round_trip: "RoundTripCheck | None" = None
    ) -> None:
        self._pipeline = pipeline
        self._round_trip = round_trip
        self._report = Report(ignored=ignored)
        self.coverage = Coverage(has_template=round_trip is not None)
        self._recent: deque[int] = deque(maxlen=_RECENT_CALLS)  # A hash of each generation's calls.
        self._identical_count = 0  # How many generations in a row made the same calls.
        # If the input is a conversation: its messages so far, and the position of the latest message.
        self._messages: deque[Object] = deque(maxlen=_MAX_MESSAGES)
        self._history_check, self._place = history.HistoryCheck(), Source("", 0)
        self._can_pair = True
        self._unlisted = 0  # How many of the latest messages `conversation` has not yet given.
        self._is_row = False
        self._has_input_options = pipeline.options.declares_generation
        self._reasoning_check = history.ReasoningCheck()

    def examine(
        self, generation: Generation, result: Result, revise: Callable[[list[Finding]], list[Finding]] | None = None
    ) -> list[Finding]:
        """`revise` is for a caller that has measured more than the generation shows."""
        parsed = _for_checks(self._pipeline, generation, result)
        found = _run_checks(parsed)
        if self._pipeline.model and not self._pipeline.options.format:
            parsed, found = self._with_detection(parsed, found)
        if self._round_trip:
            found += self._round_trip.examine(parsed)
        if generation.origin.is_turn or self._is_row:
            of_history = self._check_turn(parsed)
            if any(each.fault is FAULTS["broken-history.encoded_twice"] for each in of_history):
                # That is why the call cannot be read.
                found = [each for each in found if each.fault.kind != "malformed"]
            found += of_history
        else:
            self._can_pair = False
            found += self._reasoning_check.examine(parsed) if parsed.history else self._repeats(parsed)
        self.coverage.add(parsed)
        self._report.is_recognized = self._report.is_recognized or self._has_input_options or _is_recognized(parsed)
        return self._report.add(parsed, _finalize(parsed, revise(found) if revise else found))

    def take_findings(self, source: Source, findings: Iterable[Finding], server: Server) -> list[Finding]:
        """Add findings on a live server that belong to no generation."""
        return self._report.add_findings("", source, [with_remedy(each, server, api="openai") for each in findings])

    def take_event(self, event: ServerEvent) -> list[Finding]:
        finding = server_events.explain(event, event.server)
        self.coverage.add_event(event)
        return self._report.add_findings(
            event.id, event.source, [with_remedy(finding, event.server)] if finding else []
        )

    def take_message(self, other: OtherMessage) -> list[Finding]:
        found = self._add_message(other.message, other.source)
        return self._report.add_findings("", other.source, found)

    def take_report(self, report: BugReport) -> list[Finding]:
        """Check the setup that a bug report describes, unless a call shows more."""
        from unrender_cli.checks import setup

        self.coverage.add_bug_report(report.server)
        found = [] if self._report.tools else setup.examine(report.server)
        return self._report.add_findings("", report.source, found)

    def take_row(self, edge: RowStart | RowEnd) -> None:
        """Start a new conversation, because each row of a data set is separate."""
        self._history_check, self._can_pair, self._is_row = history.HistoryCheck(), True, isinstance(edge, RowStart)
        self._messages.clear()

    def conversation(self, generation: Generation, result: Result) -> list[Object] | None:
        """Give the messages before the generation that was last examined, or None if the input has none.

        The messages that were given for an earlier turn of the same conversation are not given again.
        """
        if generation.origin.is_turn or self._is_row:
            unlisted, self._unlisted = self._unlisted, 0
            return list(self._messages)[-unlisted:-1] if len(self._messages) > 1 else None
        parsed = _for_checks(self._pipeline, generation, result)
        return parsed.history or list(history.rendered_history(parsed))[::-1] or None

    def report(self) -> Report:
        report = self._report
        report.checked, report.has_unread_input = self.coverage.checked(), self._pipeline.status == 2
        report.doubt = self.coverage.doubt()
        is_unknown_text = report.generations and not report.is_recognized
        report.not_checked = [] if is_unknown_text else self.coverage.not_checked()
        if live := report.live:
            if live.steps:  # They measure what `coverage` must guess.
                report.checked, report.doubt = "this server's setup", live.doubt
            report.not_checked = live.not_checked or self.coverage.missing_raw_text()
        return report

    def _with_detection(self, parsed: Parsed, found: list[Finding]) -> tuple[Parsed, list[Finding]]:
        """Check again with the detected format, because a template may read another format's call as text."""
        detecting = copy(self._pipeline)
        detecting.format = detecting.model = None
        detected = _for_checks(detecting, parsed.generation, detecting.parse(parsed.generation))
        if len(parsed.calls) > len(detected.calls):  # The template knows a format that the catalog does not.
            return parsed, found
        without_template = _run_checks(detected)
        kinds = {finding.fault.kind for finding in without_template}
        if len(parsed.calls) < len(detected.calls):  # The template misses calls, so ignore its parse.
            found = [finding for finding in found if finding.fault.side == "template"]
        hides = kinds.intersection
        return detected, without_template + [
            each for each in found if not hides((each.fault.kind, *each.fault.replaces))
        ]

    def _check_turn(self, parsed: Parsed) -> list[Finding]:
        generation = parsed.generation
        # A rendered conversation may hold a result as a user's turn, and a lost call would leave its result alone.
        saved = generation.saved.message
        is_lost = not (saved and saved.calls) and parsed.codes & {"broken-call", "cut-off-call"}
        self._can_pair = generation.origin.has_call_ids and not is_lost
        # Calls that stand in the text as markup have no ids, so the order pairs them.
        without_ids = parsed.message._replace(calls=tuple(call._replace(id="") for call in parsed.calls))
        message = (saved if saved and saved.calls else without_ids).to_openai()
        found = list(history.loop_in(reversed(self._messages), parsed.calls)) if parsed.calls else []
        return found + self._add_message(message, generation.source)

    def _add_message(self, message: Object, source: Source) -> list[Finding]:
        """Add a message to the conversation. A system or user message at a new position may start a new request."""
        role = message.get("role")
        if source != self._place and role in ("system", "user"):
            self._history_check = history.HistoryCheck()
            if self._can_pair or role == "system" or source.file != self._place.file:
                self._messages.clear()
        self._place = source
        self._messages.append(message)
        self._unlisted += 1
        found = self._history_check.add(message)
        return [found] if found and self._can_pair else []

    def _repeats(self, parsed: Parsed) -> Iterator[Finding]:
        """Find a loop of calls without the request. Reading a prompt is slow, so do that only for a repeated call."""
        key = hash(tuple((call.name, call.arguments) for call in parsed.calls))
        was_seen = key in self._recent
        self._identical_count = self._identical_count + 1 if was_seen and key == self._recent[-1] else 1
        self._recent.append(key)
        if not parsed.calls or parsed.input_warnings:
            return
        asked = parsed.generation.request.prompt or ""
        if asked.count(parsed.calls[0].name) > 1:
            if was_seen or parsed.text.rpartition("</think>")[2].strip()[-200:] in asked:
                yield from history.loop_in(history.rendered_history(parsed), parsed.calls)
        elif parsed.generation.server.name and not asked and self._identical_count == _REPEATS_TO_NOTE:
            yield Finding(FAULTS["repeated-call.results_not_shown"], shortened(str(parsed.calls[0])))


def _is_recognized(parsed: Parsed) -> bool:
    """Tell whether the text shows any sign of a model. Any text at all parses as a plain answer."""
    if not parsed.generation.origin.is_plain_text or parsed.result.diagnostics:
        return True
    if (parsed.message.content or "").strip() != parsed.text.strip():
        return True
    from unrender_cli.inputs.pasted.marked import markers_in

    return bool(markers_in(parsed.text))

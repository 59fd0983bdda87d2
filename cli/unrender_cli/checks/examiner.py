"""Examines the generations, incidents and messages of one input in their order, and keeps the report on them."""

from collections import deque
from collections.abc import Collection, Iterator
from copy import copy
from typing import TYPE_CHECKING

from unrender import Result
from unrender_cli.checks import history, troubles
from unrender_cli.checks.coverage import Coverage
from unrender_cli.checks.examination import findings_on, settled
from unrender_cli.checks.faults.model import REPEATED_UNSEEN
from unrender_cli.checks.faults.request import ENCODED_TWICE
from unrender_cli.checks.findings import Finding
from unrender_cli.checks.remedies import with_remedy
from unrender_cli.checks.report import Report
from unrender_cli.checks.subject import Subject
from unrender_cli.core.generation import Generation, Incident, OtherMessage, RowEnd, RowStart, Source
from unrender_cli.core.lookup import Object
from unrender_cli.core.stdio import shortened
from unrender_cli.parsing.pipeline import Pipeline

if TYPE_CHECKING:
    from unrender_cli.checks.roundtrip import RoundTripCheck

_CONVERSATIONS = ("request", "transcript")  # The kinds of input whose generations are turns among other messages.
_MOST_MESSAGES = 200
_RECENT_CALLS = 64
_REPEATS_TO_NOTE = 5


class Examiner:
    def __init__(
        self, pipeline: Pipeline, ignored: Collection[str] = (), round_trip: "RoundTripCheck | None" = None
    ) -> None:
        self._pipeline = pipeline
        self._round_trip = round_trip
        self._report = Report(ignored=ignored)
        self.coverage = Coverage(has_template=round_trip is not None)
        self._recent: deque[int] = deque(maxlen=_RECENT_CALLS)  # A hash of each generation's calls.
        self._in_a_row = 0  # How many of the latest are alike.
        # Of an input that is a conversation: its messages so far, and where the latest stands.
        self._messages: deque[Object] = deque(maxlen=_MOST_MESSAGES)
        self._pairing, self._place = history.Pairing(), Source("", 0)
        self._can_pair = True
        self._unlisted = 0  # How many of the latest messages `conversation` has not yet given.
        self._is_row = False
        options = pipeline.options
        self._is_declared = bool(options.kind or options.format or options.tools or options.template)

    def examine(self, generation: Generation, result: Result) -> list[Finding]:
        subject = Subject(self._pipeline, generation, result)
        found = findings_on(subject)
        if self._pipeline.model and not self._pipeline.options.format:
            subject, found = self._with_detection(subject, found)
        if self._round_trip:
            found += self._round_trip.examine(generation, result)
        if generation.first_kind in _CONVERSATIONS or self._is_row:
            of_history = self._as_a_turn(subject)
            if any(each.fault is ENCODED_TWICE for each in of_history):  # That is why the call cannot be read.
                found = [each for each in found if each.fault.kind != "malformed"]
            found += of_history
        else:
            self._can_pair = False
            found += () if subject.history else self._repeats(subject)
        self.coverage.add(subject)
        self._report.is_recognized = self._report.is_recognized or self._is_declared or _is_recognized(subject)
        return self._report.add(generation, result, settled(subject, found))

    def take_incident(self, incident: Incident) -> list[Finding]:
        finding = troubles.explained(incident.topic, incident.quote, incident.server)
        self.coverage.add_incident(incident)
        return self._report.add_findings(incident.id, incident.source, [with_remedy(finding, incident.server)])

    def take_message(self, other: OtherMessage) -> list[Finding]:
        found = self._add_message(other.message, other.source)
        return self._report.add_findings("", other.source, found)

    def take_row(self, edge: RowStart | RowEnd) -> None:
        """Each row of a data set is a conversation of its own."""
        self._pairing, self._can_pair, self._is_row = history.Pairing(), True, isinstance(edge, RowStart)
        self._messages.clear()

    def conversation(self, generation: Generation, result: Result) -> list[Object] | None:
        """Give the messages before the generation that was last examined, or None if the input has none.

        The messages that were given for an earlier turn of the same conversation are not given again.
        """
        if generation.first_kind in _CONVERSATIONS or self._is_row:
            unlisted, self._unlisted = self._unlisted, 0
            return list(self._messages)[-unlisted:-1] if len(self._messages) > 1 else None
        subject = Subject(self._pipeline, generation, result)
        return subject.history or list(history.rendered_history(subject))[::-1] or None

    def report(self) -> Report:
        report = self._report
        report.checked, report.has_unread_input = self.coverage.checked(), self._pipeline.status == 2
        is_unknown_text = report.generations and not report.is_recognized
        report.not_checked = [] if is_unknown_text else self.coverage.not_checked()
        return report

    def _with_detection(self, subject: Subject, found: list[Finding]) -> tuple[Subject, list[Finding]]:
        """A template must not hide a finding, as one would that reads another format's call as text."""
        detecting = copy(self._pipeline)
        detecting.format = detecting.model = None
        detected = Subject(detecting, subject.generation, detecting.parse(subject.generation))
        if len(subject.calls) > len(detected.calls):  # The template knows a format that the catalog does not.
            return subject, found
        anyway = findings_on(detected)
        kinds = {finding.fault.kind for finding in anyway}
        if len(subject.calls) < len(detected.calls):  # Then what it makes of the text says nothing of the server.
            found = [finding for finding in found if finding.fault.side == "template"]
        hides = kinds.intersection
        return detected, anyway + [each for each in found if not hides((each.fault.kind, *each.fault.replaces))]

    def _as_a_turn(self, subject: Subject) -> list[Finding]:
        generation = subject.generation
        # A rendered conversation may hold a result as a user's turn, and a lost call would leave its result alone.
        sent = generation.recorded_message or {}
        is_lost = not sent.get("tool_calls") and subject.codes & {"broken-call", "cut-off-call"}
        self._can_pair = generation.kind == "request" and not is_lost
        # Calls that stand in the text as markup have no ids, so the order pairs them.
        calls = [{"function": {"name": call.name, "arguments": call.arguments}} for call in subject.calls]
        message = sent if sent.get("tool_calls") else subject.result.message | {"tool_calls": calls}
        found = list(history.loop_in(reversed(self._messages), subject.calls)) if subject.calls else []
        return found + self._add_message(message, generation.source)

    def _add_message(self, message: Object, source: Source) -> list[Finding]:
        """The messages of a request share one place, so a system's or user's message at another may start the next."""
        role = message.get("role")
        if source != self._place and role in ("system", "user"):
            self._pairing = history.Pairing()
            if self._can_pair or role == "system" or source.file != self._place.file:
                self._messages.clear()
        self._place = source
        self._messages.append(message)
        self._unlisted += 1
        found = self._pairing.add(message)
        return [found] if found and self._can_pair else []

    def _repeats(self, subject: Subject) -> Iterator[Finding]:
        """A loop where no request shows it. Reading a prompt is dear, so only a call seen before leads to that."""
        key = hash(tuple((call.name, call.arguments) for call in subject.calls))
        is_familiar = key in self._recent
        self._in_a_row = self._in_a_row + 1 if is_familiar and key == self._recent[-1] else 1
        self._recent.append(key)
        if not subject.calls or subject.doubts:
            return
        prompt = subject.generation.prompt or ""
        if prompt.count(subject.calls[0].name) > 1:
            if is_familiar or subject.text.rpartition("</think>")[2].strip()[-200:] in prompt:
                yield from history.loop_in(history.rendered_history(subject), subject.calls)
        elif subject.generation.server.name and not prompt and self._in_a_row == _REPEATS_TO_NOTE:
            yield Finding(REPEATED_UNSEEN, shortened(str(subject.calls[0])))


def _is_recognized(subject: Subject) -> bool:
    """Whether anything shows that a model wrote this. Any text at all can be read as an answer with no markers."""
    if subject.generation.kind not in ("text", "snippet") or subject.result.diagnostics:
        return True
    if (subject.result.message["content"] or "").strip() != subject.text.strip():
        return True
    from unrender_cli.inputs.pasted.marked import markers_in

    return bool(markers_in(subject.text))

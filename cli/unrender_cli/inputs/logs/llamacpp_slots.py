"""The lines of llama-server's slots, each of which names its task, and the table of those tasks."""

import re
from collections import deque
from itertools import islice
from typing import Any

from unrender_cli.core.generation import ServerEvent, Topic
from unrender_cli.core.lookup import Object, json_object
from unrender_cli.inputs.events import with_short_words
from unrender_cli.inputs.logs.base import LogContext, LogReader
from unrender_cli.inputs.logs.llamacpp_task import Task
from unrender_cli.inputs.logs.scanner import rule

TASK = r": id[ 0-9]++\| task (\d{1,18}+) \| "
MAX_WAITING = 32  # Of finished tasks, and of lines that wait for their task.
# A token can hold newlines, but what follows them in it is never a word and a space, as in a record.
_PIECE = r"(.*(?:\n(?![^\w\n]*+\w\S*+ ).*){0,256})(?:'$|\Z)"
_TOKEN = r"(\d{1,18}+), n_remaining = -?+\d++, next token: ++(\d++) '"
_ONE_LINE_TOKEN = re.compile(rf" = {_TOKEN}(.*)'$", re.MULTILINE)
_WHOLE_LINE = r".*+(?=\n[0-9. D]*+(?:slot|srv) )"
_MAY_QUOTE = 16  # How many of the latest tasks are searched for a line.


class SlotReader(LogReader[Task]):
    def __init__(self, context: LogContext, first_lines: str) -> None:
        super().__init__(context, first_lines)
        self._model: str | None = None
        self._template_events: dict[Topic, ServerEvent] = {}
        self._foreign_template: ServerEvent | None = None
        self._control_tokens: dict[str, str] = {}
        self._logs_bodies = self._echoes_text = self._saw_token = False
        self._prefill: deque[str] = deque(maxlen=MAX_WAITING)
        self._parses: deque[Object] = deque(maxlen=MAX_WAITING)
        self._errors: list[ServerEvent] = []  # On a reply whose task is not yet known.
        self._warnings: dict[Topic, ServerEvent] = {}  # On a request that has no task yet.
        self._whole_texts: dict[str, Task] = {}

    @rule(rf"(?P<head>slot process_toke{TASK}n_){_WHOLE_LINE}(?:\n[0-9. D]*+(?P=head){_WHOLE_LINE})++")
    def _tokens(self, head: str, number: str) -> None:
        """Lines of one task in a row. As a rule all but the first can be added at once."""
        tokens = _ONE_LINE_TOKEN.findall(self.match[0])
        for index, token in enumerate(tokens):
            self._token(number, *token)
            if index == 0 and (task := self.open.get(number)) and task.add_following(tokens):
                return

    @rule(rf"slot +process_toke{TASK}n_\w+ = {_TOKEN}{_PIECE}")
    def _token(self, number: str, counter: str, token: str, piece: str) -> None:
        task, count = self.open.get(number), int(counter)
        if task is None or count != task.count + 1 or count == 1:
            if self._is_model_text():
                return
            task = self._task_at(number, count)
        task.count = count
        if not piece and task.finish != "stop":  # A control token, but not the one that ends the text.
            piece = self._control_tokens.get(token, "")
            task.hidden_tokens[piece or f"#{token}"] = None
        task.add(piece)

    @rule(rf"slot +process_toke{TASK}(stopped (?:by \w+|due to .*))(?:, n_\w+ = (\d{{1,18}}))?")
    def _stopped(self, number: str, reason: str, count: str | None) -> None:
        if not self._is_model_text():
            task = self._task(number)
            task.set_finish("stop" if reason == "stopped by EOS" else "length")
            if reason.startswith("stopped due"):
                self.report(self.find_event(reason), task)
            task.last_due = int(count or 0)

    @rule(rf"slot +launch_slot_{TASK}processing task")
    def _launched(self, number: str) -> None:
        if not self._is_model_text():
            task = self._task(number, is_new=True)
            task.launched = task.was_announced = True
            task.set_prompt(None if task.prompt else "".join(self._prefill))
            self._prefill.clear()
            self.recover()
            self.start_next_request()

    @rule(rf"slot +[\w()]++{TASK}((?:input truncated|slot context shift).*)")
    def _truncated(self, number: str, line: str) -> None:
        if not self._is_model_text():
            self.report(self.read_event(line, "prompt_truncated"), self._task(number))

    @rule(rf"slot +launch_slot_{TASK}launching slot : (\{{.*)")
    def _described(self, number: str, slot: str) -> None:
        """Later builds say `task -1` here, and describe the slot's previous task."""
        if (task := self.open.get(number)) and not task.count:
            task.set_prompt(json_object(slot).get("prompt"))

    @rule(rf"slot +release{TASK}(.*)")
    def _released(self, number: str, line: str) -> None:
        is_truncated = line.endswith("truncated = 1")
        if (number in self.open or is_truncated) and not self._is_model_text():
            task = self._task(number)
            task.released = True
            if is_truncated and not task.event("prompt_truncated"):
                self.report(self.read_event(line, "context_full"), task)
            self._close_if_complete(number)
            # In a filtered log, the lines that a finished task waits for never come.
            if len(self.open) > MAX_WAITING:
                for overdue in [key for key, other in self.open.items() if other.released][:-MAX_WAITING]:
                    self.close(overdue)

    # Tasks

    def has_ended(self, pending: Task) -> bool:
        return pending.released or (bool(pending.finish) and pending.count > 0)

    def close(self, key: str) -> None:
        task = self.open[key]
        if task.count and not task.removed and self.has_ended(task):
            self._claim_parse(task)
        del self.open[key]
        if task.count:
            task.format_hint = self._model or task.format_hint
            task.complete(self._whole_texts, filter(None, [*self._template_events.values(), self._foreign_template]))
        self.served += task.released and not self.is_verbose
        self.emit(task)
        if not self.open:
            self._parses.clear()

    def close_all(self) -> None:
        super().close_all()
        for text in list(self._whole_texts):
            self._give_up_text(text)
        self._give_up_warnings()

    def _give_up_warnings(self) -> None:
        self._warnings.pop("forced_json", None)
        self.done += map(with_short_words, self._warnings.values())
        self._warnings.clear()

    def _give_up_text(self, text: str) -> None:
        """In an excerpt with no token line at all, the text that was parsed is all there is."""
        pending = self._whole_texts.pop(text)
        if not self._saw_token:
            pending.add(text)
            pending.set_model(self._model)
            pending.mark_unfinished()
            self.done.append(pending.close())

    def _task(self, number: str, *, is_new: bool = False) -> Task:
        if is_new and (old := self.open.get(number)) and (old.count or old.released):  # The server was restarted.
            self.close(number)
        if number not in self.open:
            task = self.open[number] = self.begin(Task(self.source(), self.context, number))
            while is_new and self._warnings:
                task.add_event(with_short_words(self._warnings.popitem()[1]))
        return self.open[number]

    def _task_at(self, number: str, count: int) -> Task:
        """The task of a token that does not just follow the one before."""
        task = self._task(number, is_new=number in self.open and count <= self.open[number].count)
        if not task.count:
            task.source = self.source()
            task.time = task.time or self.time()
        if task.count or task.launched:
            task.lost += count - task.count - 1
        else:
            task.lacks_start = count > 1
        task.launched = self._saw_token = True
        return task

    def _named(self, number: str) -> Task | None:
        return None if number not in self.open or self._is_model_text() else self.open[number]

    def _is_model_text(self) -> bool:
        """Whether this line is part of a reply, which some builds log whole and unescaped after every token."""
        if not self._echoes_text:
            return False
        text, start = self.match.string, self.match.start()
        line = text[start : text.index("\n", start + 1)]
        line = line[: max(len(line) - 4, 20)]  # The reply may be a token ahead of the token lines.
        recent = islice(reversed(self.open.values()), _MAY_QUOTE)
        return any(task.weight > len(line) and line in task.text() for task in recent)

    def _having(self, count: Any, tasks: list[Task]) -> list[Task]:
        """The one task with this many tokens, if there is just one."""
        matching = [task for task in tasks if task.count == count and self.has_ended(task)]
        return matching if len(matching) == 1 else []

    def _claim_parse(self, task: Task) -> None:
        has_rivals = any(other is not task and other.count and not other.removed for other in self.open.values())
        if self._parses:
            parse = task.likeliest(self._parses) if has_rivals or len(self._parses) > 1 else self._parses[0]
            if parse:
                self._parses.remove(parse)
                task.parse().add_openai(parse)
        if not (task.message and has_rivals):
            task.add_errors(self._errors)
            self._errors = []

    def _close_if_complete(self, number: str) -> None:
        task = self.open[number]
        is_complete = task.removed and (task.answered or not self._logs_bodies)
        if task.released and (is_complete or not task.count):
            self.close(number)

"""Parsers in another process: an engine or another unrender in its worker, or the user's own command."""

import json
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from unrender import UnrenderError
from unrender.message import Message
from unrender_cli.backends.contract import Backend, CannotStart, Failure, Outcome
from unrender_cli.backends.environments import Environment
from unrender_cli.backends.jobs import engine_job
from unrender_cli.backends.process import Ended, Process
from unrender_cli.backends.replies import deltas_of
from unrender_cli.backends.requests import Api, ClientRequest
from unrender_cli.core import stdio
from unrender_cli.core.lookup import dig
from unrender_cli.core.options import Settings
from unrender_cli.core.stdio import shortened
from unrender_cli.inputs.records import checked_message
from unrender_cli.parsing.parsed import Parsed

_SETUP_SECONDS = 180  # For imports, which do not count as parse time.
_SILENT_SECONDS = 2  # After this time, a command is assumed to be waiting for the end of its input.
_LAUNCH = "import sys; sys.path.append(sys.argv[1]); from adapters.worker import main; main(*sys.argv[2:])"


class _External(Backend):
    """Keeps one process for the whole run, and starts another only after a hang or a crash."""

    needs_text = True

    def __init__(self, name: str, settings: Settings) -> None:
        self.name, self.settings = name, settings
        self.process: Process | None = None

    def _outcome(self, parts: Iterator[dict[str, Any]], streamed: bool) -> Outcome:
        """Collect the parts of a reply. A reply has a `message`, `deltas`, `events`, or an `error` and `failure`."""
        reply: dict[str, Any] = {}
        try:
            for part in parts:
                reply |= part
        except TimeoutError:
            self.close()
            return Outcome.timed_out(self.name, streamed, self.settings.timeout, tuple(reply.get("parsers", ())))
        except Ended as ended:
            self.close()
            reply |= {"error": str(ended)}
        names = tuple(reply.get("parsers", ()))
        if "failure" in reply:
            return Outcome.failed(self.name, streamed, Failure(reply["failure"]), reply["error"], names)
        if "message" in reply:
            return Outcome(self.name, streamed, Message.read(reply["message"]), names=names)
        deltas, error = reply.get("deltas", []), reply.get("error")
        if "events" in reply:
            read, error = deltas_of(Api(reply["api"]), reply["events"])
            deltas = [(sys.maxsize, delta) for delta in read]
        outcome = Outcome.of_deltas(self.name, streamed, deltas, error, names)
        return replace(outcome, omitted=tuple(reply.get("omitted", ())))

    def close(self) -> None:
        if self.process:
            self.process.stop()
            self.process = None


class Worker(_External):
    """An engine in a worker process. With `source`, its code comes from there, and not from the environment."""

    def __init__(
        self, name: str, engine: str, environment: Environment, settings: Settings, source: Path | None = None
    ) -> None:
        super().__init__(name, settings)
        self.engine = engine
        self.needs_format = engine != "unrender" and not (settings.tool_parsers or settings.reasoning_parsers)
        self.command = [str(environment.python), "-I", "-c", _LAUNCH, str(Path(__file__).parent), engine]
        self.command += [str(source)] if source else []
        self._has_noted_grammar = False

    def parse(self, case: Parsed, chunks: list[str] | None = None) -> Outcome:
        return self._outcome(self._send(self._job(case, chunks)), chunks is not None)

    def stream_finishing_with_text(self, case: Parsed, chunks: list[str]) -> Outcome | None:
        if self.engine == "unrender":
            return None
        parts = self._send(self._job(case, chunks) | {"finishes_with_text": True})
        return replace(self._outcome(parts, streamed=True), finishes_with_text=True)

    def run_test(self, source: str) -> Outcome:
        """Run a test file on the engine. The outcome's `error` is the test's, and empty if the test passes."""
        return self._outcome(self._send({"test": source}), streamed=False)

    def _send(self, job: dict[str, Any]) -> Iterator[dict[str, Any]]:
        process = self.process or self._start()
        process.send(json.dumps(job).encode())
        try:
            reply: dict[str, Any] = json.loads(process.receive(_SETUP_SECONDS))
        except (TimeoutError, Ended) as error:
            self.close()
            reply = {"failure": Failure.HARNESS_FAULT, "error": f"the worker failed before the parse began: {error}"}
        yield reply | {"omitted": job.get("omitted", ())}
        if "error" not in reply:  # The parse has begun, so the timeout applies now.
            yield json.loads(process.receive(self.settings.timeout))

    def _start(self) -> Process:
        self.process = process = Process(self.command)
        try:
            self.version = json.loads(process.receive(_SETUP_SECONDS))["version"]
        except (TimeoutError, Ended) as error:
            self.close()
            raise CannotStart(f"unrender's worker for {self.name} did not start: {error}") from None
        return process

    def _job(self, case: Parsed, chunks: list[str] | None) -> dict[str, Any]:
        if self.engine != "unrender":
            if case.tool_choice[0] == "required" and not self._has_noted_grammar:
                self._has_noted_grammar = True
                stdio.say(
                    f"unrender: note: {self.name} runs here without its grammar. "
                    "When tool_choice forces a call, a real server may make the model write other text."
                )
            return engine_job(self.engine, case, chunks, self.settings)
        # What this version detected is withheld, since detection may be what changed.
        generation, bound = case.generation, case.pipeline.format_of(case.generation)
        given = {
            "format": bound and bound.name,
            "format_hint": generation.format_hint,
            "prompt": generation.request.prompt,
        }
        return case.record(chunks) | given | ({"spec": bound.source} if bound and not bound.builtin else {})


class Command(_External):
    """The user's own program, which answers each record with one line."""

    def __init__(self, name: str, command: str, settings: Settings) -> None:
        super().__init__(name, settings)
        try:
            self.command = shlex.split(command)
        except ValueError as error:
            raise UnrenderError(f"{name}: {error}") from None
        if not self.command or not shutil.which(self.command[0]):
            raise UnrenderError(f"{name}: there is no such program")
        self.answers_at_once = True

    def parse(self, case: Parsed, chunks: list[str] | None = None) -> Outcome:
        return self._outcome(self._ask(case, chunks), chunks is not None)

    def _ask(self, case: Parsed, chunks: list[str] | None) -> Iterator[dict[str, Any]]:
        body = ClientRequest.read(case.generation.request.body).to_body()
        record = case.record(chunks) | ({"request": body} if body else {})
        yield self._read(self._exchange(json.dumps(record).encode()))

    def _read(self, line: bytes) -> dict[str, Any]:
        try:
            reply = json.loads(line)
            if isinstance(reply, dict) and reply.get("error"):
                unsupported = reply.get("failure") == Failure.UNSUPPORTED
                return {"error": str(reply["error"])} | ({"failure": Failure.UNSUPPORTED} if unsupported else {})
            is_message = isinstance(reply, dict) and reply.keys() & {"role", "content", "tool_calls"}
            return {"message": checked_message(reply if is_message else dig(reply, "message"), "`message`")}
        except (ValueError, RecursionError) as error:
            self.close()  # The command's next line could be the rest of this answer.
            said = shortened(line.decode(errors="replace").strip())
            return {"failure": Failure.HARNESS_FAULT, "error": f"the answer is not a record ({error}): {said}"}

    def _exchange(self, record: bytes) -> bytes:
        if self.process:
            self.process.send(record)
            with suppress(Ended):  # A command may exit after each record. Only a new process must answer.
                return self.process.receive(self.settings.timeout)
            self.close()
        self.process = process = Process(self.command)
        process.send(record)
        wait_seconds = min(_SILENT_SECONDS, self.settings.timeout / 2) if self.answers_at_once else 0
        if wait_seconds:
            with suppress(TimeoutError):
                return process.receive(wait_seconds)
        # A command that holds its output back until its input ends gets a process for each record.
        process.end_input()
        line = process.receive(self.settings.timeout - wait_seconds)
        self.answers_at_once = False
        self.close()
        return line

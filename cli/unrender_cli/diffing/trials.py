"""`check --try`: runs a faulty generation on the server's real parsers, to find a change that works."""

import re
import shlex
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import NamedTuple

from unrender import UnrenderError
from unrender.writing.turn import write
from unrender_cli.backends import open_backend
from unrender_cli.backends.builtin import Ours
from unrender_cli.backends.contract import Backend, CannotStart, Failure
from unrender_cli.backends.exchange import Exchange
from unrender_cli.checks.families import family_of
from unrender_cli.checks.findings import Fault, Finding
from unrender_cli.checks.releases import blames_parser, may_be_streamed, version_of
from unrender_cli.checks.remedies import repair_offer
from unrender_cli.checks.report import Report, Tally, Trial
from unrender_cli.core import extras, stdio
from unrender_cli.core.generation import Generation, Text
from unrender_cli.core.options import Settings
from unrender_cli.diffing.cases import with_leaked_text
from unrender_cli.diffing.discrepancies import run
from unrender_cli.models.sources import is_model_id
from unrender_cli.parsing.chunking import chunker
from unrender_cli.parsing.parsed import Parsed
from unrender_cli.parsing.pipeline import Pipeline


class Parsers(NamedTuple):
    """A server's parsers. As in `Server`, None is unknown, and an empty name is no parser."""

    tool: str | None
    reasoning: str | None


class Trials:
    """Keeps the first generation of each finding that blames a parser, and tries them when the input has ended."""

    def __init__(self, pipeline: Pipeline) -> None:
        with extras.importing("engines", "--try"):
            import uv  # noqa: F401
        self._pipeline = pipeline
        self._first: dict[Fault, Generation] = {}

    def add(self, generation: Generation, findings: Sequence[Finding]) -> None:
        for finding in findings:
            if finding.fault not in self._first and blames_parser(finding, Parsed(self._pipeline, generation)):
                self._first[finding.fault] = generation

    def run(self, report: Report) -> None:
        """Fill in `tried` of every finding, and replace each fix with the first change that worked."""
        searches: dict[int, Search] = {}  # Findings about the same generation share a search.
        for tally in report.tallies():
            tally.tried = []
            if generation := self._first.get(tally.fault):
                if id(generation) not in searches:
                    searches[id(generation)] = Search(self._pipeline, generation, tally.fix or "")
                    searches[id(generation)].run()
                searches[id(generation)].advise(tally)
        if not searches:
            stdio.say("unrender: note: the input shows no fault of a parser, so --try has nothing to test")


class Search:
    """The runs of one generation: on the input's release, with its other parsers, and on the newest release."""

    def __init__(self, pipeline: Pipeline, generation: Generation, advised_flags: str) -> None:
        self.case = Parsed(pipeline, _with_official_model(_runnable(generation, pipeline)))
        self._original = Parsed(pipeline, generation)
        self.server, self.known = generation.server, generation.server.known
        self.own = Parsers(self.server.tool_parser, self.server.reasoning_parser)
        self.advised = advised_flags.split()
        self.tried: list[Trial] = []
        self.obstacle = ""  # The latest reason why something could not be run.
        self.works_unchanged = False
        self.last_release = ""

    def run(self) -> None:
        engine, version = self.known.engine, version_of(self.server.version)
        if not engine:
            self._skip("the input does not show a server whose parsers unrender can run")
        elif self.case.generation.raw is None or self.case.is_damaged or self.case.is_elided:
            self._skip("the input does not show the complete output")
        else:
            if version:
                self._on_release(f"{engine}=={self.server.version}", is_own=True)
            if not self.works_unchanged:
                self._on_release(engine, is_own=False)

    def _on_release(self, name: str, *, is_own: bool) -> None:
        try:
            with closing(open_backend(name, Settings())) as backend:
                version, found = version_of(self.server.version), version_of(backend.name.partition("==")[2])
                if not is_own and version and found and found <= version:
                    return  # The newest release that can be installed would be no upgrade.
                for parsers in self._choices():
                    self._try(backend, parsers, is_own=is_own)
                    if self.works_unchanged or (not is_own and self.tried and self.tried[-1].works):
                        return
        except (UnrenderError, CannotStart) as error:
            self._skip(str(error))

    def _choices(self) -> list[Parsers]:
        """List the server's own parsers, and then the others that suit the format."""
        own, exchange = self.own, Exchange(self.case)
        tools, reasoning = exchange.parser_names(self.server.name or "")
        tools.sort(key=lambda name: name not in self.advised)
        reasoning.sort(key=lambda name: name not in self.advised)
        lacks_own = own.tool == "" or (own.tool is None and self.known.needs_tool_parser)
        choices = [] if lacks_own and tools else [own]
        choices += [own._replace(tool=name) for name in tools]
        if self.known.reasoning_flags and own.reasoning is not None:
            # A reasoning parser can take a plain answer for reasoning, so only a text with reasoning gets one.
            tool = own.tool if own.tool in tools or not tools else tools[0]
            choices += [Parsers(tool, name) for name in (reasoning if exchange.thinking else [""])]
        return list(dict.fromkeys(choices))

    def _try(self, backend: Backend, parsers: Parsers, *, is_own: bool) -> None:
        backend.settings = Settings(
            tool_parsers=[parsers.tool] if parsers.tool else [],
            reasoning_parsers=[] if parsers.reasoning is None else [parsers.reasoning or "none"],
        )
        flags = self._flags(parsers)
        change = " ".join(flags if is_own and flags else [backend.name, *flags])
        stdio.say(f"Trying {' '.join([backend.name, *flags])}")
        comparison = run(self.case, [Ours(), backend], chunker() if may_be_streamed(self.case) else None)
        failed = next((outcome for outcome in comparison.outcomes if outcome.failure), None)
        if failed and failed.failure not in (Failure.EXCEPTION, Failure.TIMEOUT, Failure.UNSUPPORTED):
            self._skip(f"{backend.name}: {failed.error}")
            return
        works = not failed and not any(found.counts(strict=False) for found in comparison.discrepancies())
        stdio.say("  works" if works else "  does not work")
        self.tried.append(Trial(change, works))
        self.works_unchanged, self.last_release = works and is_own and not flags, backend.name

    def _flags(self, parsers: Parsers) -> list[str]:
        """Give the flags that differ from the server's own."""
        flags = [self.known.tool_flags.format(parsers.tool)] if parsers.tool != self.own.tool else []
        if parsers.reasoning != self.own.reasoning:
            flag = self.known.reasoning_flags.format(shlex.quote(parsers.reasoning or self.own.reasoning or ""))
            flags.append(flag if parsers.reasoning else f"without {flag}")
        return flags

    def _skip(self, reason: str) -> None:
        stdio.say(f"  not run: {reason}")
        self.obstacle = reason

    def advise(self, tally: Tally) -> None:
        tally.tried, title, step = self.tried, self.known.title, tally.fault.next_step
        working = next((trial.change for trial in self.tried if trial.works), None)
        if self.works_unchanged:
            step = (
                f"{working} gave the right message for this text, so your server differs from it in something else, "
                f"such as the template or the model's files. {step}"
            )
        elif working:
            release, _, flags = working.partition(" ") if "==" in working else ("", "", working)
            step, tally.fix = f"{self._action(release, flags)} This gave the right message for the same text.", working
        elif self.tried:
            step = f"Nothing that was tried works. Report the bug to {title}: `unrender shrink` writes the report."
            step += repair_offer(self._original)
            command = re.sub(r"^unrender diff", "unrender shrink", tally.reproduce or "")
            tally.fix = re.sub(r"--with \S+", f"--with {self.last_release}", command) or None
        else:
            reason = self.obstacle or f"no release of {title} to try can be installed"
            step += f" Nothing could be tried: {reason.rstrip('.')}."
        tally.fault = replace(tally.fault, next_step=step)

    def _action(self, release: str, flags: str) -> str:
        title, version = self.known.title, release.partition("==")[2]
        if not release:
            is_unknown = self.own.tool is None
            return f"Make sure that {title} uses this parser." if is_unknown else f"Change {title}'s parser as shown."
        condition = "" if version_of(self.server.version) else " if yours is older"
        return f"Upgrade {title} to {version}{condition}{', and change its parser as shown' if flags else ''}."


def _with_official_model(generation: Generation) -> Generation:
    """Replace a file's name with the family's repository, from which a missing chat template can be fetched."""
    server = generation.server
    family = family_of(name := server.model or generation.format_hint)
    if server.known.derives_parser_from_template and family and family.repository and not is_model_id(name or ""):
        return generation._replace(server=server._replace(model=family.repository))
    return generation


def _runnable(generation: Generation, pipeline: Pipeline) -> Generation:
    """Return the text that the model wrote. If the server removed a call's markers, write them again."""
    case = Parsed(pipeline, generation := with_leaked_text(generation, pipeline))
    if generation.text and case.calls and "missing-markers" in case.codes:
        with suppress(UnrenderError):  # The format may have no way to write these values.
            text = Text(write(case.result.format.spec, case.message))
            stdio.say(f"{generation.source}: note: [{generation.id}] is run with its missing markers added")
            return generation.with_request(prompt=None)._replace(text=text)
    return generation

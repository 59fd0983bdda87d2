"""The shared base of llama.cpp and Ollama: builds a scripted model from generations, and requests each text."""

import json
import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import accumulate, dropwhile
from pathlib import Path

from unrender import UnrenderError
from unrender.text.markers import MARKER, any_of
from unrender_cli.backends.adapters.tokenizer import keep_whole
from unrender_cli.backends.contract import Backend, Failure, Outcome, PrefetchJob, Refusal, TimedDelta
from unrender_cli.backends.exchange import Exchange
from unrender_cli.backends.process import Ended
from unrender_cli.backends.replies import deltas_of
from unrender_cli.backends.requests import Api, conversation
from unrender_cli.backends.servers.local_server import HttpReply, LocalServer
from unrender_cli.backends.servers.scripted_model import ScriptedModel
from unrender_cli.core.lookup import Object
from unrender_cli.core.options import Settings
from unrender_cli.core.stdio import to_utf8
from unrender_cli.core.usage import read_usage
from unrender_cli.parsing.chunking import chunker
from unrender_cli.parsing.parsed import Parsed

QUESTION = "Go"
_LONGEST_TEXT = 32_000  # Tokens. Attention makes the model's time grow with the square of that.
_SECONDS_PER_TOKEN = 0.002  # Added to the timeout, since this time is the model's and not the parser's.
_HISTORY_TURNS = 2  # Each byte of a prompt is a token, so only the last turns of the assistant are sent.
_DEFAULT_BOS, _DEFAULT_EOS = "<|begin_of_script|>", "<|end_of_script|>"


@dataclass(frozen=True)
class RequestPlan:
    """How a server is asked for one generation."""

    request: Object  # Without the messages and the limit.
    names: tuple[str, ...]
    longest_prompt: int  # In tokens, with no padding.
    opens_reasoning: bool | None = None  # Whether the server's parser starts inside reasoning, if that matters.
    api: Api = Api.CHAT
    history: tuple[Object, ...] = ()
    omitted: tuple[str, ...] = ()

    def body(self, padding: int = 0) -> Object:
        """Build the request with its messages. Each letter of padding is one more token."""
        return self.request | conversation(self.api, QUESTION + "o" * padding, self.history)


@dataclass(frozen=True)
class ScriptEntry:
    """A text in the script. `ends` has the character offset after each token."""

    tokens: tuple[str, ...]
    earliest: int  # The first position in the script at which the text may start.
    is_cut: bool = False  # The token limit ends it, and not the end token.
    ends: tuple[int, ...] = field(default=(), compare=False)
    special: Mapping[str, bool] = field(default_factory=dict, compare=False)

    @property
    def limit(self) -> int:
        """The token limit, which keeps a model that leaves this text from running into the next."""
        return len(self.tokens) + (not self.is_cut)

    def fed(self, tokens: int) -> int:
        """Convert a number of tokens to a number of characters. The end token counts as one character."""
        return self.ends[min(tokens, len(self.ends) - 1)]


class ScriptedServer(Backend):
    """A server with a scripted model. Loading a model is slow, so each script holds many prefetched texts."""

    needs_text = prefetches = True
    own_api: Api  # The API that `generate` uses.
    script_size: int  # In tokens. A longer script is loaded less often, and makes each prompt longer.

    def __init__(self, name: str, binary: Path, settings: Settings) -> None:
        self.name, self.binary, self.settings = name, binary, settings
        self.model = ScriptedModel({}, _DEFAULT_BOS, _DEFAULT_EOS)
        self.starts: dict[ScriptEntry, int] = {}
        self.split_markers: set[str] = set()  # Markers that turned out to be no single token.
        self._template: str | None = None
        self._server: LocalServer | None = None
        self._upcoming: Sequence[PrefetchJob] = ()
        self._prompt_sizes: dict[tuple[Api, str], int] = {}

    @abstractmethod
    def start(self, server: LocalServer) -> None:
        """Start the server with `self.model`."""

    @abstractmethod
    def model_changed(self) -> None:
        """Make sure that the next request uses the new `self.model`."""

    @abstractmethod
    def plan(self, exchange: Exchange) -> RequestPlan:
        """Plan the request for a generation. May query the server, and may raise a Refusal."""

    @abstractmethod
    def generate(self, plan: RequestPlan, entry: ScriptEntry, streamed: bool) -> tuple[list[TimedDelta], str | None]:
        """Return the deltas and any error of the server. Raises a Refusal if the server generated other text."""

    @abstractmethod
    def verify(self, entry: ScriptEntry, reply: HttpReply) -> None:
        """Raise a Refusal if the server generated other text, for a reply of another API than `own_api`."""

    @abstractmethod
    def measure_prompt(self, plan: RequestPlan) -> int:
        """Count the tokens in the prompt of a request to `own_api`, with no padding."""

    def prepare(self, plan: RequestPlan) -> None:
        """Make the server ready for the request."""

    def chat_template(self, case: Parsed) -> str | None:
        """Return the chat template for the model's file."""
        return None

    def prefetch(self, upcoming: Sequence[PrefetchJob]) -> None:
        self._upcoming = upcoming

    def parse(self, case: Parsed, chunks: list[str] | None = None) -> Outcome:
        streamed, names = chunks is not None, tuple[str, ...]()
        try:
            if (template := self.chat_template(case)) != self._template:
                self._template = template
                self.load([], case)
            plan = self.plan(exchange := Exchange(case))
            names, entry = plan.names, _script_entry(exchange, plan, chunks, self.split_markers)
            if entry not in self.starts:
                self.load([entry, *self._upcoming_entries(case)], case)
            self.prepare(plan)
            generate = self.generate if plan.api is self.own_api else self._generate_on_other_api
            deltas, error = generate(plan, entry, streamed)
            return replace(Outcome.of_deltas(self.name, streamed, deltas, error, names), omitted=plan.omitted)
        except Refusal as refusal:
            return Outcome.failed(self.name, streamed, refusal.failure, str(refusal), names)
        except TimeoutError:
            self.close()
            return Outcome.timed_out(self.name, streamed, self.settings.timeout, names)
        except Ended as ended:
            self.close()
            return Outcome.of_deltas(self.name, streamed, [], str(ended), names)

    def _generate_on_other_api(
        self, plan: RequestPlan, entry: ScriptEntry, streamed: bool
    ) -> tuple[list[TimedDelta], str | None]:
        """These APIs list no tokens, so the place of each delta in the text is unknown."""
        reply = self.chat(plan, {plan.api.limit_key: entry.limit, "stream": streamed}, entry)
        if not streamed:
            self.check_position(entry, read_usage(reply.body.get("usage")).prompt_tokens)
        self.verify(entry, reply)
        deltas, error = deltas_of(plan.api, reply.objects)
        return [(entry.fed(entry.limit), delta) for delta in deltas], reply.error or error

    def _measure_on_other_api(self, plan: RequestPlan) -> int:
        reply = self.server.post(plan.api, plan.body() | {plan.api.limit_key: 1, "stream": False})
        if reply.error or not (size := read_usage(reply.body.get("usage")).prompt_tokens):
            raise request_refused(f"{plan.api}: {reply.error or 'the reply has no count of tokens'}")
        return size

    @property
    def server(self) -> LocalServer:
        if not self._server:
            self._server = LocalServer()
            try:
                self.start(self._server)
            except BaseException:
                self.close()
                raise
        return self._server

    def load(self, entries: Sequence[ScriptEntry], case: Parsed) -> None:
        """Make the model that outputs these entries."""
        named = case.pipeline.model.files.tokens if case.pipeline.model else {}
        eos = named.get("eos_token") or next(iter(case.detection.format.spec.end), _DEFAULT_EOS)
        special = {marker: is_control for entry in entries for marker, is_control in entry.special.items()}
        if any(eos in entry.tokens for entry in entries):  # The end token is a marker in another format's text.
            eos = _DEFAULT_EOS
        self.model = ScriptedModel(special, named.get("bos_token") or _DEFAULT_BOS, eos, self._template)
        in_order = sorted(dict.fromkeys(entries), key=lambda entry: entry.earliest)
        self.starts = {entry: self.model.add(entry.tokens, entry.earliest) for entry in in_order}
        self._prompt_sizes.clear()
        self.model_changed()

    def chat(self, plan: RequestPlan, more: Object, entry: ScriptEntry) -> HttpReply:
        """Request an entry. The message is padded so that the prompt ends where the entry starts."""
        if (key := (plan.api, json.dumps(plan.body()))) not in self._prompt_sizes:
            measure = self.measure_prompt if plan.api is self.own_api else self._measure_on_other_api
            self._prompt_sizes[key] = measure(plan)
        start = self.starts[entry]
        seconds = self.settings.timeout + (start + entry.limit) * _SECONDS_PER_TOKEN
        return self.server.post(plan.api, plan.body(start - self._prompt_sizes[key]) | more, seconds)

    def check_position(self, entry: ScriptEntry, prompt_tokens: int | None) -> None:
        if prompt_tokens not in (None, self.starts[entry]):
            raise Refusal(Failure.NOT_RUN, "unrender cannot control the length of this template's prompt")

    def close(self) -> None:
        if self._server:
            self._server.stop()
            self._server = None

    def _upcoming_entries(self, current: Parsed) -> list[ScriptEntry]:
        entries: dict[ScriptEntry, None] = {}
        size = 0
        for case, chunks in dropwhile(lambda upcoming: upcoming[0].generation != current.generation, self._upcoming):
            with suppress(Refusal, UnrenderError):  # `parse` reports the error when it reaches this case.
                if case.generation.raw is not None and self.chat_template(case) == self._template:
                    entry = _script_entry(exchange := Exchange(case), self.plan(exchange), chunks, self.split_markers)
                    size += 0 if entry in entries else len(entry.tokens)
                    if size > self.script_size and case.generation != current.generation:
                        break
                    entries[entry] = None
        return list(entries)


def last_turns(history: tuple[Object, ...]) -> tuple[Object, ...]:
    starts = [place for place, message in enumerate(history) if message["role"] == "assistant"]
    return history[starts[-_HISTORY_TURNS:][0] :] if starts else ()


def request_refused(error: str | None) -> Refusal:
    return Refusal(Failure.NOT_RUN, f"the server refuses the request before any text is generated: {error}")


def text_forbidden(reason: str) -> Refusal:
    return Refusal(Failure.CONSTRAINED, f"the server does not let a model write this text: {reason}")


def _script_entry(
    exchange: Exchange, plan: RequestPlan, chunks: list[str] | None, split_markers: set[str]
) -> ScriptEntry:
    """Split a text into tokens: one for each chunk, except that a marker is always a separate token."""
    case = exchange.case
    special = {marker: flag for marker, flag in exchange.added_tokens.items() if marker not in split_markers}
    chunks = exchange.without_end(list(chunker()(case.generation, exchange.format)) if chunks is None else chunks)
    lead, skipped = exchange.adapted_to(plan.opens_reasoning)
    starts = accumulate(map(len, chunks), initial=0)
    chunks = [lead, *(chunk[max(skipped - start, 0) :] for chunk, start in zip(chunks, starts, strict=False))]
    tokens = []
    for chunk in keep_whole(chunks, special):
        for piece in filter(None, re.split(f"({any_of(special)})", chunk)):
            # llama.cpp ends a generation at any token with the name of an end token, so split such a piece.
            is_lookalike = piece not in special and MARKER.fullmatch(piece)
            tokens += [piece[0], piece[1:]] if is_lookalike else [piece]
    if len(tokens) > _LONGEST_TEXT:
        raise Refusal(Failure.NOT_RUN, f"a scripted model can write at most {_LONGEST_TEXT:,} tokens")
    ends = tuple(accumulate([*map(len, tokens), 1], initial=skipped - len(lead)))
    is_cut = case.generation.finish == "length" and bool(tokens)
    return ScriptEntry(tuple(to_utf8(token).decode() for token in tokens), plan.longest_prompt, is_cut, ends, special)

"""One run against a server: connects, sends requests, and turns each reply into a checked generation."""

import time
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from functools import partial
from typing import Protocol, Self

from unrender import Result, UnrenderError
from unrender_cli.checks import Examiner, rendered_request
from unrender_cli.checks.findings import FAULTS, Finding
from unrender_cli.checks.report import LiveRun
from unrender_cli.core import secrets, stdio
from unrender_cli.core.generation import LIVE, Generation, ServerEvent, Source
from unrender_cli.core.lookup import Object, json_object
from unrender_cli.core.servers import Server
from unrender_cli.core.usage import with_limit
from unrender_cli.inputs.captures.exchange import Ending, events_in, read_exchange, refusal
from unrender_cli.inputs.events import error_text
from unrender_cli.live import about, raw_text
from unrender_cli.live.endpoint import KEY_VARIABLE, Endpoint, Reply, TimedOutError, UnavailableError
from unrender_cli.parsing.pipeline import Pipeline

SHORT_WAIT, LONG_WAIT = 120, 600  # Seconds for a reply to a short prompt, and to a prompt of any length.
_PAUSES = (1, 2, 4, 8)  # Seconds before each new try, if the server is busy and does not name a time.
_LONGEST_PAUSE = 30  # Of all the pauses for one request together.
_BUSY = {429: "limits the rate of requests", 503: "is busy or is still loading a model"}
_MODELS_LISTED = 30

Revise = Callable[[list[Finding]], list[Finding]]


class Listener(Protocol):
    def step(self, text: str) -> None: ...
    def generation(self, generation: Generation, result: Result, found: Sequence[Finding]) -> None: ...
    def findings(self, source: Source, found: Sequence[Finding]) -> None: ...


class Session:
    """If the server stops answering inside a `with` block, the block ends, and the report says why."""

    def __init__(
        self, url: str, timeout: float | None, pipeline: Pipeline, examiner: Examiner, listener: Listener
    ) -> None:
        self.endpoint, self._timeout = Endpoint.with_users_key(url), timeout
        self.endpoint.quick_seconds = min(self.endpoint.quick_seconds, timeout or SHORT_WAIT)
        self.pipeline, self._examiner, self.listener = pipeline, examiner, listener
        self.run = examiner.report().live = LiveRun()
        self.about = about.AnyServer(self.endpoint, [])
        self.requests_left: float = float("inf")  # Counts only the requests that may generate.
        self._servers: dict[str, Server] = {}
        self._loaded_models: set[str] = set()
        self._takes_keys: dict[tuple[str, bool], bool] = {}  # Whether a path, streamed or not, accepts added keys.
        self._can_render = True
        self._count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> bool:
        if isinstance(error, KeyboardInterrupt):
            self.run.stopped = "it was stopped with Ctrl-C"
        elif isinstance(error, UnavailableError):
            stdio.flush()
            stdio.say(f"unrender: error: {self.endpoint.origin}: {error}")
            self.run.stopped = str(error).partition(". ")[0]
        return isinstance(error, UnavailableError)

    # The server and its models

    def connect(self) -> None:
        """Make sure that the URL is a model API. This sends only GET requests."""
        self.listener.step("Asking the server about itself")
        reply = self._with_retries(lambda: about.ask_for_models(self.endpoint))
        if not (server := about.identify(self.endpoint, reply)):
            answer = "is not a list of models" if reply.status == 200 else f"has the status {reply.status}"
            raise UnavailableError(f"this is not a model API: the answer to GET /v1/models {answer}. Nothing was sent")
        self.about = server

    def choose_model(self, wanted: str | None) -> str:
        names = self.about.models()
        if wanted and (listed := self.about.listed_name(wanted)):
            return listed
        if wanted and not (self.about.name and names):  # A provider may accept names that it does not list.
            return wanted
        if not wanted and len(only := names if len(names) == 1 else self.about.loaded_models()) == 1:
            return only[0]
        raise self._which_model(f"the server has no model {wanted}" if wanted else "the server has several models")

    def _which_model(self, problem: str) -> UnavailableError:
        if not (names := self.about.models()):
            return UnavailableError("the server lists no model. Download or load a model, or name it with --model")
        more = [f"and {len(names) - _MODELS_LISTED:,} more"] * (len(names) > _MODELS_LISTED)
        return UnavailableError("\n  ".join([f"{problem}. Choose with --model:", *names[:_MODELS_LISTED], *more]))

    def server(self, model: str) -> Server:
        if model not in self._servers:
            self._servers[model] = self.about.describe(model)
        self.run.server = self._servers[model]
        return self.run.server

    def _server_after(self, model: str, generation: Generation) -> Server:
        """Add what a reply shows. Some servers give their name only in a reply, or know the context size only now."""
        server = self.server(model)
        if model not in self._loaded_models and not generation.was_refused:
            self._loaded_models.add(model)
            if server.context_size is None and (context := self.about.loaded_context(model)):
                server = self.about.describe(model)._replace(context_size=context)
        # Several servers word an error alike, so only a reply shows which server this is.
        self._servers[model] = server if generation.was_refused else server.completed_by(generation.server)
        return self.server(model).completed_by(generation.server)

    def lint(self, model: str) -> None:
        """Report the faults of the server's chat template that a user of this server would meet."""
        if not (source := (server := self.server(model)).chat_template):
            return
        from unrender.templates.sandbox import ChatTemplate
        from unrender_cli.checks.chat_template import findings_on_server

        self.listener.step("Checking the chat template")
        try:
            for place, finding in findings_on_server(ChatTemplate(source, "<template>"), server.name):
                self.listener.findings(place, self._examiner.take_findings(place, [finding], server))
        except UnrenderError as error:
            self.run.not_checked.append(f"the chat template: unrender cannot render it ({error})")

    def render(self, request: Object) -> str | None:
        """The prompt for a chat request, if the server shows it."""
        if not self._can_render:
            return None
        if self.about.generates_to_render:
            self._spend_request()
        prompt = self.about.render(request | {"stream": False})
        self._can_render = prompt is not None or not self.about.generates_to_render
        return prompt

    def complete(self, model: str, prompt: str, limit: int) -> Generation | None:
        """Have the model continue a prompt with no parser, if the server offers that."""
        if not (completion := self.about.completion(model, prompt, limit)):
            return None
        path, request = completion
        reply = self.post(self.endpoint.root + path, request, LONG_WAIT)
        return self.read(request, reply)[0] if reply.status == 200 else None

    def dropped_messages(self, request: Object) -> list[Finding] | None:
        """Find the messages that the server's prompt lacks. None means that it shows no prompt."""

        def render(marked: list[Object]) -> str | None:
            return self.render(request | {"messages": rendered_request.with_both_reasoning_keys(marked)})

        return rendered_request.missing_from(render, request["messages"], tools=[])

    # Sending

    def post(self, path: str, request: Object, seconds: float) -> Reply:
        def send() -> Reply:
            self._spend_request()
            try:
                return self.endpoint.send(path, request, self._timeout or seconds)
            except TimedOutError as error:
                raise TimedOutError(f"{error}. To wait longer, pass --timeout SECONDS") from None

        reply = self._with_retries(send)
        is_unlisted = self.about.models() and self.about.listed_name(model := request["model"]) is None
        if is_unlisted and (reply.status == 404 or (reply.status == 400 and model in reply.text)):
            raise self._which_model(f"the server has no model {model}")
        return reply

    def _spend_request(self) -> None:
        if self.requests_left < 1:
            raise UnavailableError(
                "the server was busy too often, and the retries used up this test's requests. Try again later"
            )
        self.requests_left -= 1

    def _with_retries(self, send: Callable[[], Reply]) -> Reply:
        """Send, and try again if the server is busy. Raises UnavailableError if no later request could work either."""
        left: float = _LONGEST_PAUSE
        for usual in (*_PAUSES, None):
            if (reply := send()).status not in _BUSY:
                break
            asked = reply.headers.get("Retry-After", "").strip()
            pause = int(asked) if asked.isdecimal() and len(asked) < 10 else usual
            if usual is None or pause is None or (left := left - pause) < 0:
                when = f"in {pause:,} s" if pause else "later"
                raise UnavailableError(f"the server {_BUSY[reply.status]} ({self._refusal(reply)}). Try again {when}")
            stdio.say(f"unrender: note: the server {_BUSY[reply.status]}; trying again in {pause} s")
            time.sleep(pause)
        if reply.status in (401, 402, 403):
            problem = "did not accept the key" if self.endpoint.has_key else "asks for a key"
            raise UnavailableError(f"the server {problem} ({self._refusal(reply)}). Put the key in {KEY_VARIABLE}")
        if reply.status // 100 == 3:
            target = stdio.shortened(reply.headers.get("Location", "another address").partition("?")[0])
            target = secrets.hide_credentials(target, secrets.Known(self.endpoint.keys))
            raise UnavailableError(f"the server redirects to {target}, and unrender follows no redirect")
        return reply

    def _refusal(self, reply: Reply) -> str:
        return secrets.hide_credentials(refusal(reply.status, reply.text), secrets.Known(self.endpoint.keys))

    def generate(self, path: str, request: Object, seconds: float) -> tuple[list[Generation], list[Object]]:
        """Send a request, and ask for the raw text too. Return its generations, and the reply's events."""
        model, kind = request["model"], (path, bool(request.get("stream")))
        keys = raw_text.keys_to_add(path, request, self.server(model).known)[0]
        added = {key: value for key, value in keys.items() if not request.get(key) and self._takes_keys.get(kind, True)}
        reply = self.post(path, request | added, seconds)
        if added and kind not in self._takes_keys:
            if _may_refuse(added, reply):
                refused, reply = reply, self.post(path, request, seconds)
                self._takes_keys[kind] = _error_text(reply) == _error_text(refused)  # The keys were not the cause.
            elif _error_in(reply) is None:
                self._takes_keys[kind] = True
        events = list(events_in(reply.text))
        generations = self.read(request, reply)
        if keys and len(generations) == 1 and generations[0].text is None and generations[0].finish:
            detokenize = partial(self._detokenize, model)
            generations = [raw_text.with_raw_text(generations[0], events, detokenize) or generations[0]]
        return generations, events

    def read(self, request: Object, reply: Reply) -> list[Generation]:
        ending = Ending(reply.failure or (refusal(reply.status, reply.text) if reply.status >= 400 else None))
        source = Source(f"<{LIVE}>", self._count + 1)
        generations = read_exchange(request, events_in(reply.text), LIVE, source, ending, self.endpoint.keys)
        if not generations:
            raise UnavailableError(
                f"the server's reply does not match any API that unrender knows ({self._refusal(reply)})"
            )
        if reply.status >= 400:  # An API's error need not repeat its status.
            events = tuple(event._replace(status=reply.status) for event in generations[0].events)
            generations = [generations[0]._replace(events=events)]
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        return [
            with_limit(each._replace(server=self._server_after(request["model"], each), time=now, id_given=False))
            for each in generations
        ]

    def _detokenize(self, model: str, ids: list[int]) -> str | None:
        return raw_text.detokenized(self.endpoint.ask("/detokenize", {"model": model, "tokens": ids}))

    # Checking

    def check(self, generation: Generation, id: str, revise: Revise = list) -> list[Finding]:
        """Add a generation to the report. `revise` may add to its findings, or take some away."""
        self._count += 1
        generation = secrets.conceal(generation._replace(id=id, source=Source(f"<{LIVE}>", self._count)))
        if (words := generation.server.known.forced_json_prompt) and words in (generation.request.prompt or ""):
            event = ServerEvent("forced_json", words, generation.source)
            generation = generation._replace(events=(*generation.events, event))

        def revised(found: list[Finding]) -> list[Finding]:
            # A saved input may lack the end of a reply, but this reply was read to its end.
            no_end = Finding(FAULTS["broken-stream.no_end"], "a client gets an incomplete reply")
            return revise([no_end if each.fault.kind == "unfinished" else each for each in found])

        for _, result in self.pipeline.each_of([generation], self.pipeline.parse):
            found = self._examiner.examine(generation, result, revised)
            self.listener.generation(generation, result, found)
            return found
        return []

    def report(self, findings: Iterable[Finding]) -> None:
        """Add findings on the server, which belong to no generation."""
        source = Source(f"<{LIVE}>", 0)
        self.listener.findings(source, self._examiner.take_findings(source, findings, self.run.server))


def _error_in(reply: Reply) -> Object | None:
    """The error that came in place of any generated output. A stream may have it after the status 200."""
    if reply.status >= 400:
        return json_object(reply.text)
    first = next(events_in(reply.text), {})
    return first if first.get("error") else None


def _error_text(reply: Reply) -> str | None:
    return None if (error := _error_in(reply)) is None else error_text(error)


def _may_refuse(keys: Object, reply: Reply) -> bool:
    if (error := _error_in(reply)) is None or raw_text.came_after_generating(error):
        return False
    return raw_text.is_clear_refusal(keys, reply.status, error, reply.text)

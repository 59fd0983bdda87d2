"""`--requests`: reads the requests in any input, and sends them to the server again."""

from collections.abc import Sequence
from typing import NamedTuple

from unrender import UnrenderError
from unrender.message import Call
from unrender_cli.checks import rendered_request
from unrender_cli.checks.findings import Finding, is_faulty
from unrender_cli.core import stdio
from unrender_cli.core.generation import Generation, RowEnd, RowStart
from unrender_cli.core.lookup import Object, dig, list_at, text_at
from unrender_cli.core.message_builder import read_message
from unrender_cli.core.request import api_of_request, asks_a_model
from unrender_cli.core.usage import limit_of
from unrender_cli.inputs.transcripts.requests import messages_of
from unrender_cli.live import raw_text
from unrender_cli.live.session import LONG_WAIT, Session
from unrender_cli.parsing.pipeline import Pipeline

_SAMPLING_KEYS = ("temperature", "top_p", "seed", "stop", "chat_template_kwargs")
_NO_SUCH_API = "this server does not have its API, so "


class UserRequest(NamedTuple):
    body: Object
    api: str | None  # A key of `API_PATHS`.


def _read_requests(pipeline: Pipeline, files: Sequence[str]) -> list[UserRequest]:
    """Read the requests that the input holds alone, and those that it holds with their replies."""
    requests: dict[int, UserRequest] = {}  # By the body's identity, since several items may share a request.
    without_request = 0

    def add(body: Object, api: str | None = None) -> None:
        if asks_a_model(body):
            requests[id(body)] = UserRequest(body, api or api_of_request(body))

    def take_row(edge: RowStart | RowEnd) -> None:
        if isinstance(edge, RowEnd) and not pipeline.options.ids:
            add(edge.row)

    pipeline.on_row, pipeline.on_message = take_row, lambda _: None
    pipeline.on_span = None if pipeline.options.ids else lambda span: add(span.request or {})
    pipeline.on_note = lambda note: (
        None if "no reply" in note.message else stdio.say(f"{note.source}: note: {note.message}")
    )
    for generation in pipeline.read(files):
        add(generation.request.body or {}, generation.request.api)
        without_request += not (generation.request.body or generation.origin.is_turn)
    if pipeline.status:
        raise UnrenderError("some of --requests could not be read, so nothing was sent")
    if not requests:
        raise UnrenderError("--requests holds no request. `unrender proxy` records the requests of any client")
    if without_request:
        stdio.say(f"unrender: note: --requests has no request for {without_request:,} of its generations")
    return list(requests.values())


def as_chat(body: Object) -> Object:
    """Write a request of any API as a chat request for a whole reply."""
    if api_of_request(body) == "openai" and not any(map(_has_own_shape, list_at(body, "messages"))):
        return {key: value for key, value in body.items() if key != "stream_options"} | {"stream": False}
    messages = [_with_text_arguments(message) for message in messages_of(body)]
    chat = {"model": body["model"], "messages": messages, "stream": False}
    settings = body | (options if isinstance(options := body.get("options"), dict) else {})
    chat |= {key: settings[key] for key in _SAMPLING_KEYS if key in settings}
    if tools := rendered_request.chat_tools(body):
        chat["tools"] = tools
    choice = body.get("tool_choice")
    if name := text_at(choice, "name"):
        chat["tool_choice"] = {"type": "function", "function": {"name": name}}
    elif mode := text_at(choice) or text_at(choice, "type"):
        chat["tool_choice"] = {"any": "required", "required": "required", "none": "none"}.get(mode, "auto")
    return chat | ({"max_tokens": limit} if (limit := limit_of(body)) else {})


def _has_own_shape(message: Object) -> bool:
    """Whether a message has a call in the shape of Anthropic's or Ollama's API."""
    has_block = any(text_at(part, "type") == "tool_use" for part in list_at(message, "content"))
    return has_block or isinstance(dig(message, "tool_calls", 0, "function", "arguments"), dict)


def _with_text_arguments(message: Object) -> Object:
    if calls := read_message(message).calls if message.get("role") == "assistant" else ():
        listed = [Call(call.name, call.arguments, call.id or f"call{at:05}") for at, call in enumerate(calls)]
        return message | {"tool_calls": [call.to_openai() for call in listed]}
    return message


class RequestsRun:
    def __init__(self, session: Session, model: str | None, repeat: int, only_chat: bool) -> None:
        self._session, self._model, self._repeat, self._only_chat = session, model, repeat, only_chat
        self._without_raw_text = 0

    def run(self, files: Sequence[str]) -> None:
        session = self._session
        requests = _read_requests(session.pipeline, files)
        session.connect()
        session.run.has_rates = True
        requests = list(map(self._with_model, requests))
        for number, request in enumerate(requests, 1):
            session.server(request.body["model"])
            for round in range(1, self._repeat + 1):
                times = f", try {round:,} of {self._repeat:,}" * (self._repeat > 1)
                session.listener.step(f"Sending request {number:,} of {len(requests):,}{times}")
                self._send(request, f"{number}.{round}" if self._repeat > 1 else str(number))
        for model in dict.fromkeys(request.body["model"] for request in requests):
            session.lint(model)
        if self._without_raw_text:
            how = "--as-chat sends each request as a non-streamed chat request, which is a new generation"
            session.run.not_checked.append(f"the model's raw output in streams and in other APIs: {how}")

    def _with_model(self, request: UserRequest) -> UserRequest:
        """A request keeps its own model if the server has that model, unless --model is given."""
        own = None if self._model else self._session.about.listed_name(text_at(request.body, "model") or "")
        return request._replace(body=request.body | {"model": own or self._session.choose_model(self._model)})

    def _path_of(self, request: UserRequest) -> str | None:
        """The path of the request's own API, or None if this server does not have that API."""
        endpoint, is_chat = self._session.endpoint, "messages" in request.body
        if request.api == "ollama":
            own = self._session.run.server.known.own_chat_path
            return endpoint.root + (own if is_chat else "/api/generate") if own else None
        if request.api == "llamacpp":
            return f"{endpoint.root}/completion"
        usual = "/chat/completions" if is_chat else "/completions"
        return endpoint.api + {"responses": "/responses", "anthropic": "/messages"}.get(request.api or "", usual)

    def _send(self, request: UserRequest, id: str) -> None:
        session, body, path = self._session, request.body, self._path_of(request)
        is_chat = path == session.endpoint.chat_path
        chat = as_chat(body) if (not is_chat or body.get("stream")) and messages_of(body) else None
        if chat and (self._only_chat or path is None):
            self._send_as_chat(chat, id, "" if self._only_chat else _NO_SUCH_API)
            return
        path = path or f"{session.endpoint.api}/completions"
        generations = session.generate(path, body, LONG_WAIT)[0]
        error = generations[0].client_error
        if chat and not is_chat and error and error.status in (404, 405):
            self._send_as_chat(chat, id, _NO_SUCH_API)
            return
        found = [finding for each in generations for finding in self._check(each, id, is_chat)]
        server = session.run.server
        if chat and server.known.engine and raw_text.keys_to_add(path, body, server.known)[1]:
            if is_faulty(found) and not error and self._repeat == 1:  # With --repeat, it would distort the rates.
                self._send_as_chat(chat, f"{id}-as-chat", "its reply has a fault and no raw output, so ")
            else:
                self._without_raw_text += 1

    def _send_as_chat(self, chat: Object, id: str, why: str) -> None:
        stdio.say(
            f"unrender: note: [{id}] {why}the request is sent as a non-streamed chat request. This is a new generation"
        )
        for generation in self._session.generate(self._session.endpoint.chat_path, chat, LONG_WAIT)[0]:
            self._check(generation, id, True)

    def _check(self, generation: Generation, id: str, is_chat: bool) -> list[Finding]:
        """Add what the server's own prompt shows, if the server renders a prompt without a generation."""
        session, body = self._session, generation.request.body or {}
        can_render = is_chat and not (session.about.generates_to_render or generation.was_refused)
        if not (can_render and (prompt := session.render(body))):
            return session.check(generation, id)
        missing = session.dropped_messages(body | {"messages": messages_of(body)}) or []
        generation = generation.with_request(prompt=prompt, is_prompt_partial=False)
        return session.check(generation, id, lambda found: found + missing)

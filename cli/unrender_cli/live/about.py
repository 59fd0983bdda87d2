"""Adapters for what each server says about itself: its release, its models, their settings, and its prompts."""

import re
from functools import cached_property
from typing import Any
from urllib.parse import quote

from unrender.text.markers import MARKER
from unrender_cli.core.lookup import Object, dig, list_at, text_at
from unrender_cli.core.servers import SERVERS, Server
from unrender_cli.inputs.slog import unquoted
from unrender_cli.live.endpoint import Endpoint, Reply

_PROMPT_KEYS = ("model", "messages", "tools", "tool_choice", "chat_template_kwargs", "reasoning_effort")


def ask_for_models(endpoint: Endpoint) -> Reply:
    """GET the list of models. Set `endpoint.api`, if the list is not under /v1."""
    reply = endpoint.send(f"{endpoint.api}/models")
    if _models_in(reply) is None and not endpoint.names_v1 and reply.status in (200, 404):
        # Some providers have no version in their path, or another version.
        second = endpoint.send(f"{endpoint.root}/models")
        if _models_in(second) is not None or second.status in (401, 403):
            endpoint.api, reply = endpoint.root, second
    return reply


def _models_in(reply: Reply) -> list[Object] | None:
    match reply.json:
        case {"object": "list", "data": None | []}:  # Ollama writes null if it has no model.
            return []
        case {"data": [_, *_] as models} | ([{"object": "model"}, *_] as models):
            are_models = all(text_at(model, "id") or text_at(model, "owned_by") for model in models)
            return list(models) if are_models else None
    return None


class AnyServer:
    """An OpenAI-compatible server. The subclasses add what a known server reports. None always means "unknown"."""

    name: str | None = None
    ignores_model_name = False  # If it has one model, any name reaches that model.
    generates_to_render = False  # An old release answers `render` with a generation.

    def __init__(self, endpoint: Endpoint, models: list[Object]) -> None:
        self.endpoint, self._models = endpoint, {name: model for model in models if (name := text_at(model, "id"))}

    def is_recognized(self) -> bool:
        """Ask the server whether this adapter fits it. This is used if `owned_by` names no known server."""
        return False

    def models(self) -> list[str]:
        return list(self._models)

    def loaded_models(self) -> list[str]:
        return []

    def listed_name(self, model: str) -> str | None:
        """Give the name under which the server lists a model."""
        names = (name for name, entry in self._models.items() if model in (name, *list_at(entry, "aliases")))
        only = next(iter(self._models)) if self.ignores_model_name and len(self._models) == 1 else None
        return next(names, only)

    def describe(self, model: str) -> Server:
        entry = self._models.get(model)
        context = _size(entry, "max_model_len") or _size(entry, "context_length") or _size(entry, "context_window")
        is_hosted = re.search(SERVERS["hosted"].name_pattern, self.endpoint.host)
        return Server(self.name or ("hosted" if is_hosted else None), model=model, context_size=context)

    def loaded_context(self, model: str) -> int | None:
        """The context size, on a server that knows it only after a request has loaded the model."""
        return None

    def cuts_long_prompts(self, model: str) -> bool | None:
        """Whether the server silently cuts a prompt that is too long. Otherwise it refuses the request."""
        return None

    def render(self, request: Object) -> str | None:
        """The prompt for a chat request."""
        return None

    def stop_strings(self, model: str) -> list[str]:
        """The stop strings that the server adds to each request."""
        return []

    def completion(self, model: str, prompt: str, limit: int) -> tuple[str, Object] | None:
        """The path and the body of a request that continues a prompt with no parser. Only end markers stop the text."""
        return None

    def unknown_tokens(self, model: str, markers: list[str]) -> list[str]:
        """The markers that are known not to be tokens of the model."""
        return []


class LlamaCpp(AnyServer):
    """tools/server/README.md. A router passes a request on to the model that it names (server-models.cpp)."""

    name = "llamacpp"

    def __init__(self, endpoint: Endpoint, models: list[Object]) -> None:
        super().__init__(endpoint, models)
        self.ignores_model_name = not any("status" in model for model in models)
        self._answers: dict[str, Any] = {}

    def _props(self, model: str = "") -> Any:
        query = "" if self.ignores_model_name or not model else f"?model={quote(model, '', errors='replace')}"
        if not self._answers.get(query):
            self._answers[query] = self.endpoint.ask(f"/props{query}")
        return self._answers[query]

    def is_recognized(self) -> bool:
        return dig(self._props(), "default_generation_settings") is not None

    def loaded_models(self) -> list[str]:
        return [name for name, entry in self._models.items() if dig(entry, "status", "value") == "loaded"]

    def describe(self, model: str) -> Server:
        props, entry = self._props(model), self._models.get(model)
        if props and dig(entry, "status") and not dig(entry, "meta"):  # A router has just loaded the model.
            entries = list_at(self.endpoint.ask("/v1/models"), "data")
            entry = next((each for each in entries if dig(each, "id") == model), None)
        build = re.fullmatch(SERVERS["llamacpp"].fingerprint, text_at(props, "build_info") or "")
        supports_tools = dig(props, "chat_template_caps", "supports_tools")
        # If a model has a second template for tools, the capabilities may be those of the first.
        tool_template = text_at(props, "chat_template_tool_use")
        return Server(
            self.name,
            build[1] if build else None,
            model,
            context_size=self.loaded_context(model),
            chat_template=tool_template or text_at(props, "chat_template"),
            max_context=_size(entry, "meta", "n_ctx_train"),
            template_has_tools=supports_tools if isinstance(supports_tools, bool) and not tool_template else None,
        )

    def loaded_context(self, model: str) -> int | None:
        return _size(self._props(model), "default_generation_settings", "n_ctx")

    def cuts_long_prompts(self, model: str) -> bool | None:
        """Only builds from before `chat_template_caps` may cut a prompt."""
        return False if dig(self._props(model), "chat_template_caps") else None

    def render(self, request: Object) -> str | None:
        return text_at(self.endpoint.ask("/apply-template", request), "prompt")

    def unknown_tokens(self, model: str, markers: list[str]) -> list[str]:
        def count(text: str) -> int:
            return len(list_at(self.endpoint.ask("/tokenize", {"model": model, "content": text}), "tokens"))

        own_end = text_at(self._props(model), "eos_token")
        return [marker for marker in markers if count(marker) > 1] if own_end and count(own_end) == 1 else []


class Ollama(AnyServer):
    """docs/api.md and api/types.go. The `owned_by` of a model is its namespace."""

    name = "ollama"
    generates_to_render = True

    @cached_property
    def _version(self) -> str | None:
        return text_at(self.endpoint.ask("/api/version"), "version")

    def is_recognized(self) -> bool:
        return self._version is not None

    def _running(self) -> dict[str | None, Any]:
        entries = list_at(self.endpoint.ask("/api/ps"), "models")
        return {text_at(entry, "name") or text_at(entry, "model"): entry for entry in entries}

    def loaded_models(self) -> list[str]:
        return [name for name in self._running() if name and name in self._models]

    def listed_name(self, model: str) -> str | None:
        return next((name for name in self._models if name.lower() in (model.lower(), f"{model.lower()}:latest")), None)

    def describe(self, model: str) -> Server:
        version, shown = self._version, self.endpoint.ask("/api/show", {"model": model})
        if text_at(shown, "remote_host"):  # A cloud model, whose settings are the provider's.
            return Server("hosted", model=model)
        parser = re.search(r"(?m)^PARSER (\S+)$", text_at(shown, "modelfile") or "")
        info = dig(shown, "model_info")
        largest = _size(info, f"{text_at(info, 'general.architecture')}.context_length")
        return Server(self.name, version, model, parser[1] if parser else None, max_context=largest)

    def loaded_context(self, model: str) -> int | None:
        """Models with the same weights share a runner, which keeps the name of the first (server/sched.go)."""
        running = self._running()
        only = next(iter(running.values())) if len(running) == 1 else None
        return _size(running.get(model, only), "context_length")

    def cuts_long_prompts(self, model: str) -> bool | None:
        return True

    def render(self, request: Object) -> str | None:
        body = request | {"_debug_render_only": True, "stream": False, "max_tokens": 1}
        return text_at(self.endpoint.ask("/v1/chat/completions", body), "_debug_info", "rendered_template")

    def stop_strings(self, model: str) -> list[str]:
        """server/routes.go writes each parameter on a line, with its value as a quoted Go string."""
        parameters = text_at(self.endpoint.ask("/api/show", {"model": model}), "parameters") or ""
        return [unquoted(value) for value in re.findall(r'(?m)^stop +(".+")$', parameters)]

    def completion(self, model: str, prompt: str, limit: int) -> tuple[str, Object] | None:
        markers = [stop for stop in self.stop_strings(model) if MARKER.fullmatch(stop)]
        options = {"temperature": 0, "num_predict": limit, "stop": markers}
        return "/api/generate", {"model": model, "prompt": prompt, "raw": True, "stream": False, "options": options}

    def unknown_tokens(self, model: str, markers: list[str]) -> list[str]:
        shown = self.endpoint.ask("/api/show", {"model": model, "verbose": True})
        tokens = list_at(shown, "model_info", "tokenizer.ggml.tokens")
        return [marker for marker in markers if tokens and marker not in tokens]


class Vllm(AnyServer):
    """entrypoints/serve/tokenize/protocol.py. By default the server does not report its parsers or its template."""

    name = "vllm"

    def describe(self, model: str) -> Server:
        return super().describe(model)._replace(version=text_at(self.endpoint.ask("/version"), "version"))

    def cuts_long_prompts(self, model: str) -> bool | None:
        return False

    def render(self, request: Object) -> str | None:
        body = {key: request[key] for key in _PROMPT_KEYS if key in request}
        if not (tokens := list_at(self.endpoint.ask("/tokenize", body), "tokens")):
            return None
        body = {"model": request["model"], "tokens": tokens, "skip_special_tokens": False}
        answer = self.endpoint.ask("/detokenize", body)
        return text_at(answer, "prompt") or text_at(answer, "text")


class Sglang(Vllm):
    """srt/entrypoints/http_server.py."""

    name = "sglang"
    ignores_model_name = True

    @cached_property
    def _settings(self) -> Any:
        return self.endpoint.ask("/server_info", seconds=1)  # It waits for the scheduler, which may be busy.

    def describe(self, model: str) -> Server:
        info = self.endpoint.ask("/model_info")
        tool_parser, reasoning_parser = (
            (text_at(info, key) or "") if isinstance(info, dict) and key in info else None
            for key in ("tool_call_parser", "reasoning_parser")
        )
        own = Server(self.name, text_at(self._settings, "version"), model, tool_parser, reasoning_parser)
        return own.completed_by(AnyServer.describe(self, model))

    def cuts_long_prompts(self, model: str) -> bool | None:
        return cuts if isinstance(cuts := dig(self._settings, "allow_auto_truncate"), bool) else None


class LmStudio(AnyServer):
    """The REST API in LM Studio's docs: /api/v1/models, and /api/v0/models before 0.4."""

    name = "lmstudio"

    def _entries(self) -> dict[str | None, Any]:
        entries = list_at(self.endpoint.ask("/api/v1/models"), "models")
        entries = entries or list_at(self.endpoint.ask("/api/v0/models"), "data")
        usable = (entry for entry in entries if _size(entry, "max_context_length"))
        return {text_at(entry, "key") or text_at(entry, "id"): entry for entry in usable}

    @cached_property
    def _first_entries(self) -> dict[str | None, Any]:
        return self._entries()

    def is_recognized(self) -> bool:
        return bool(self._first_entries)

    def models(self) -> list[str]:
        types = {name: text_at(self._first_entries.get(name), "type") or "" for name in self._models}
        return [name for name in self._models if not types[name].startswith("embedding")]

    def loaded_models(self) -> list[str]:
        entries = ((name, self._first_entries.get(name)) for name in self.models())
        return [name for name, each in entries if dig(each, "loaded_instances") or dig(each, "state") == "loaded"]

    def describe(self, model: str) -> Server:
        return Server(self.name, model=model, max_context=_size(self._first_entries.get(model), "max_context_length"))

    def loaded_context(self, model: str) -> int | None:
        entry = self._entries().get(model)
        return _size(entry, "loaded_instances", 0, "config", "context_length") or _size(entry, "loaded_context_length")


def identify(endpoint: Endpoint, list_of_models: Reply) -> AnyServer | None:
    """Choose the adapter, with GET requests only. Return None if the reply is not that of a model API."""
    if (models := _models_in(list_of_models)) is None:
        return None
    owner = text_at(models, 0, "owned_by")
    servers = [kind(endpoint, models) for kind in (Ollama, LlamaCpp, LmStudio, Vllm, Sglang)]
    found = next((server for server in servers if server.name == owner), None)
    return found or next((server for server in servers if server.is_recognized()), AnyServer(endpoint, models))


def _size(value: Any, *path: str | int) -> int | None:
    size = dig(value, *path)
    return size if type(size) is int and 0 < size < 1 << 40 else None

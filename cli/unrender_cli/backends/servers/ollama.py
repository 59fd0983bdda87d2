"""Ollama: a stock `ollama serve`, whose parser is a built-in one or is derived from a Go template."""

import json
import re
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from unrender_cli.backends.contract import Failure, Refusal, TimedDelta
from unrender_cli.backends.exchange import Exchange, chat_template_of
from unrender_cli.backends.requests import Api, offer, thinking_switch
from unrender_cli.backends.servers.base import (
    QUESTION,
    RequestPlan,
    ScriptedServer,
    ScriptEntry,
    last_turns,
    request_refused,
    text_forbidden,
)
from unrender_cli.backends.servers.local_server import HOST, HttpReply, LocalServer
from unrender_cli.core.lookup import Object, dig, list_at, text_at
from unrender_cli.core.options import Settings
from unrender_cli.core.usage import read_usage

FROM_TEMPLATE = "template"  # In place of a parser's name.
_BARE_PROMPT = "{{ range .Messages }}{{ .Content }}{{ end }}"  # A built-in parser does not look at the prompt.
_RENDERER_SIZE = 1500  # Characters that a built-in renderer may write beside the tools.
_ROOM_FOR_A_TEMPLATE = 2  # A factor on the size of the template and the tools.


class _Modelfile(NamedTuple):
    parser: str = ""
    template: str = _BARE_PROMPT
    renderer: str = ""

    @property
    def name(self) -> str:
        return f"scripted-{sha256(repr(self).encode()).hexdigest()[:12]}"


class Ollama(ScriptedServer):
    own_api = Api.OLLAMA
    script_size = 6000

    def __init__(self, name: str, binary: Path, settings: Settings) -> None:
        super().__init__(name, binary, settings)
        self.needs_format = not settings.tool_parsers
        self._digest = ""  # Of the model, once the server has it.
        self._created: set[_Modelfile] = set()
        self._modelfiles: dict[str, _Modelfile] = {}
        self._capabilities: dict[_Modelfile, list[str]] = {}
        self._start_states: dict[tuple[_Modelfile, bool, str, str], bool | None] = {}

    def start(self, server: LocalServer) -> None:
        self.model_changed()
        variables = {
            "OLLAMA_HOST": f"{HOST}:{server.port}",
            "OLLAMA_MODELS": str(server.folder / "models"),
            "OLLAMA_NO_CLOUD": "1",
            "OLLAMA_NUM_PARALLEL": "1",
            "OLLAMA_MAX_LOADED_MODELS": "1",
        }
        server.start(self.name, [str(self.binary), "serve"], variables, "/")

    def model_changed(self) -> None:
        self._digest = ""
        self._created.clear()

    def plan(self, exchange: Exchange) -> RequestPlan:
        modelfile = self._choose(exchange)
        self._modelfiles[modelfile.name] = modelfile
        asked = exchange.request.without("chat_template_kwargs")  # Ollama has its own switch for thinking.
        api, history = asked.api or Api.OLLAMA, last_turns(asked.history)
        plain: Object = {"model": modelfile.name, "tools": exchange.bare_tools}
        request = {"model": modelfile.name} | offer(api, exchange.bare_tools)
        # Without `think`, Ollama switches thinking on. Only its own renderer is sure to tell the model so.
        is_default = not (modelfile.renderer or exchange.default_switches(self.settings))
        if "thinking" in self._capabilities_of(modelfile) and not is_default:
            is_free = exchange.request.thinking is None or self.settings.is_exact
            plain["think"] = exchange.thinking if is_free else exchange.request.thinking
            request |= {} if asked.has_thinking_switch else thinking_switch(api, plain["think"])
        longest = len(QUESTION) + (len(json.dumps(history)) if history else 0)
        if modelfile.renderer or not modelfile.parser:
            own_text = _RENDERER_SIZE if modelfile.renderer else len(modelfile.template)
            longest += _ROOM_FOR_A_TEMPLATE * (own_text + len(json.dumps(plain)))
        plan = RequestPlan(plain, (modelfile.parser or FROM_TEMPLATE,), longest, None, Api.OLLAMA, history)
        opens = self._opens_reasoning(plan, exchange)
        return replace(plan, request=request | asked.options, opens_reasoning=opens, api=api, omitted=asked.omitted)

    def prepare(self, plan: RequestPlan) -> None:
        self._create(self._modelfiles[plan.request["model"]])

    def verify(self, entry: ScriptEntry, reply: HttpReply) -> None:
        generated = reply.body.get("eval_count", read_usage(reply.body.get("usage")).completion_tokens)
        if reply.error:
            self.close()  # After a parser's error, the next request can hang forever.
        elif reply.body.get("done") is False:
            raise text_forbidden("Ollama stops a model that repeats a token")
        elif generated is not None and generated < len(entry.tokens):
            written = "".join(entry.tokens[:generated])[-30:]
            raise text_forbidden(f"Ollama stopped the model after {written!r}")

    def generate(self, plan: RequestPlan, entry: ScriptEntry, streamed: bool) -> tuple[list[TimedDelta], str | None]:
        self.verify(entry, reply := self._ask(plan, entry, streamed))
        deltas, generated = [], 0
        for event in reply.objects:  # Releases before 0.12.11 list no tokens.
            generated += len(list_at(event, "logprobs"))
            if "message" in event:
                for call in list_at(event, "message", "tool_calls"):
                    call["function"].setdefault("index", 0)  # Older releases leave out a 0.
                is_known = generated and not event.get("done")
                deltas.append((entry.fed(generated if is_known else entry.limit), event["message"]))
        return deltas, reply.error

    def _ask(self, plan: RequestPlan, entry: ScriptEntry, streamed: bool) -> HttpReply:
        self.prepare(plan)
        more = {"stream": streamed, "logprobs": streamed, "options": {"num_predict": entry.limit}}
        reply = self.chat(plan, more, entry)
        if reply.status == 400:
            raise request_refused(reply.error)
        self.check_position(entry, reply.body.get("prompt_eval_count"))
        return reply

    def measure_prompt(self, plan: RequestPlan) -> int:
        modelfile = self._modelfiles[plan.request["model"]]
        if modelfile.parser and not (modelfile.renderer or plan.history):
            return len(QUESTION)
        reply = self.server.post(plan.api, plan.body() | {"stream": False, "options": {"num_predict": 1}})
        if reply.error:
            raise request_refused(reply.error)
        return int(reply.body["prompt_eval_count"])

    def _choose(self, exchange: Exchange) -> _Modelfile:
        """Choose the first Modelfile that supports tools in this release, and reasoning too if the model reasons."""
        given = chat_template_of(exchange.case, may_fetch=False)
        own = given if given and ".ToolCalls" in given else None
        built_in = exchange.own_tool_parser("ollama") or exchange.parser_names("ollama")[0]
        names = self.settings.tool_parsers or ([] if own else built_in) or [FROM_TEMPLATE]
        template = own or _go_template(exchange)
        choices = [_Modelfile(name, renderer=self.settings.renderer) for name in names if name != FROM_TEMPLATE]
        if template and (FROM_TEMPLATE in names or not self.settings.tool_parsers):
            # A built-in parser may be for other models of the format: `qwen3` is not for Qwen 2.5.
            is_for_others = exchange.case.model and not any(map(exchange.name_similarity, names))
            place = 0 if is_for_others and not (self.settings.tool_parsers or exchange.case.alias) else len(choices)
            choices.insert(place, _Modelfile(template=template))
        usable = [choice for choice in choices if "tools" in self._capabilities_of(choice)]
        if not usable:
            wanted = f"named {' or '.join(names)}" if choices else f"for the format {exchange.format.name}"
            advice = "pass --tool-parser with a Modelfile's PARSER, or -f and --template with its Go template"
            raise Refusal(Failure.UNSUPPORTED, f"Ollama has no parser {wanted}; {advice}")
        thinking = (choice for choice in usable if "thinking" in self._capabilities_of(choice))
        return next(thinking, usable[0]) if exchange.thinking or exchange.request.thinking else usable[0]

    def _capabilities_of(self, modelfile: _Modelfile) -> list[str]:
        if modelfile not in self._capabilities:
            self._create(modelfile)
            shown = self.server.post("/api/show", {"model": modelfile.name}).body
            # Releases before 0.6.4 list none, and have no built-in parsers.
            self._capabilities[modelfile] = shown.get("capabilities", [] if modelfile.parser else ["tools"])
        return self._capabilities[modelfile]

    def _opens_reasoning(self, plan: RequestPlan, exchange: Exchange) -> bool | None:
        """Test whether the parser starts inside reasoning, as it would after its own model's prompt."""
        if self.settings.renderer:
            self.prepare(plan)
            request = plan.body() | {"options": {"num_predict": 1}, "_debug_render_only": True}
            prompt = text_at(self.server.post(plan.api, request).body, "_debug_info", "rendered_template")
            return exchange.format.opens_reasoning(prompt or "")
        if "think" not in plan.request or not exchange.closer or self.settings.is_exact:
            return None
        last_role = plan.history[-1]["role"] if plan.history else ""  # Some parsers start elsewhere after a result.
        key = self._modelfiles[plan.request["model"]], plan.request["think"], exchange.closer, last_role
        if key not in self._start_states:
            probe = ScriptEntry(("Hm.", exchange.closer, "Hello."), plan.longest_prompt)
            self.load([probe], exchange.case)
            reasoning = text_at(self._ask(plan, probe, False).body, "message", "thinking")
            self._start_states[key] = bool(reasoning)
        return self._start_states[key]

    def _create(self, modelfile: _Modelfile) -> None:
        server = self.server
        if not self._digest:
            self.model.write(path := server.folder / "model.gguf")
            self._digest = f"sha256:{sha256(path.read_bytes()).hexdigest()}"
            server.post(f"/api/blobs/{self._digest}", path.read_bytes())
        if modelfile not in self._created:
            parameters = {"temperature": 0, "top_k": 1, "repeat_penalty": 1, "num_thread": 1, "num_gpu": 0}
            parameters["num_ctx"] = self.model.context_size
            model = {"model": modelfile.name, "files": {"model.gguf": self._digest}, "parameters": parameters}
            reply = server.post("/api/create", model | modelfile._asdict())
            if reply.error or dig(reply.body, "status") != "success":
                raise Refusal(Failure.NOT_RUN, f"Ollama cannot create the model: {reply.error or reply.body}")
            self._created.add(modelfile)


def _go_template(exchange: Exchange) -> str | None:
    """Write a Go template from which Ollama derives a parser. Works only for calls that are JSON objects."""
    calls = next(iter(exchange.variant.spec.calls), None)
    if not calls or calls.body != "object" or any(layout.text for layout in calls.open):
        return None
    opener, closer = (tags[0].text.lstrip() if tags else "" for tags in (calls.section_open, calls.section_close))
    if opener and (spaced := re.search(rf"{re.escape(opener.strip())} ?", exchange.text)) and calls.brackets:
        opener = spaced[0]  # Templates differ in the space before the list, which Ollama reads as part of the tag.
    name, arguments = (json.dumps(keys[0]) for keys in (calls.name_keys, calls.arguments_keys))
    call = "{" + name + ': "{{ .Function.Name }}", ' + arguments + ": {{ .Function.Arguments }}}"
    listed = "{{ range .ToolCalls }}" + call + "{{ end }}"
    reasoning = exchange.opener.strip() + "{{ .Thinking }}" + exchange.closer.strip()
    return (
        "{{ if .Tools }}{{ end }}{{ range .Messages }}"
        + ("{{ if .Thinking }}" + reasoning + "{{ end }}" if exchange.thinking and exchange.opener else "")
        + "{{ .Content }}{{ if .ToolCalls }}"
        + (f"{opener}[{listed}]{closer}" if calls.brackets else opener + listed + closer)
        + "{{ end }}{{ end }}"
    )

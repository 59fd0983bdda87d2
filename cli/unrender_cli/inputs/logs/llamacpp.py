"""llama-server's log.

The slot's lines name their task. The HTTP thread's lines (the request, the parse, the response) do not, so they are
tied to a task by the `add task` and `remove task` lines around them, and by their content where requests overlap.
"""

import re

import orjson

from unrender_cli.core.generation import ServerEvent
from unrender_cli.core.lookup import Object, dig, json_object, list_at, text_at
from unrender_cli.core.servers import Server
from unrender_cli.core.usage import read_usage
from unrender_cli.inputs.captures.bodies import add_details
from unrender_cli.inputs.captures.servers import server_of
from unrender_cli.inputs.events import error_text, with_short_words
from unrender_cli.inputs.events.rows import known_texts
from unrender_cli.inputs.logs.base import ENDPOINT, ENGINE_ERROR, SUDDEN_END, LogContext
from unrender_cli.inputs.logs.llamacpp_slots import MAX_WAITING, TASK, SlotReader
from unrender_cli.inputs.logs.llamacpp_task import Task
from unrender_cli.inputs.logs.scanner import lines_until, rule
from unrender_cli.inputs.logs.thinning import Noise
from unrender_cli.inputs.logs.unclaimed import Unclaimed

_STAMP = r"(?:[\d.]++ )?+(?:[DIWE] )?+"
_RECORD = r"(?:slot|srv|que|res|cmn) +[\w~()]{3,12}: |Pars(?:ing|ed) (?:input with|PEG input|chat message|message: )"
_OTHER_RECORD = r"(?:set|clear|adapters|common|llama)_\w+: |Grammar [st]|Partial parse: |request: \{|data stream, "
_NEXT_RECORD = rf"[\d.]{{12,}} [DIWE] |{_STAMP}(?:{_RECORD}|{_OTHER_RECORD})"
_TO_NEXT_RECORD = lines_until(_NEXT_RECORD)
_FAILURE = r"(?:srv +[\w()]++|main|start|common_init\w*+): (?:failed to |exiting due|couldn't bind|instance name=)"
_KNOWN_ERROR = rf"(?(is_routine)(?!))(?:(?:srv +)?[\w()]++: )?{known_texts('llamacpp')}"
_NOISE = (
    r"que  |set_(?:adapters_lora|embeddings): |adapters_lora_are|clear_adapter_lora: |res          send: "
    r"|srv  (?:update_slots|process_sing|        send): |slot update_(?:batch: |slots: [ \w]++\|[ \w]++\| slot decode)"
    r"|Grammar still awaiting trigger after token \d++ \(`[ \w]"
)
# Other frequent lines that no rule wants: Ollama's own, and most of those on a model's tensors, layers and settings.
_UNWANTED = (
    r"time=\d|create_tensor: loading |llama_model_loader: - |load_tensors: layer |llama_kv_cache: layer "
    r"|graph_reserve: reserving |print_info: (?!general\.name|EOG token|n_ctx_train)"
)
# Most debug and info lines start with the name of a function or a setting. The rules want only these names.
_WANTED_NAMES = (
    r"common_(?:sampler_init|chat_peg|params_print)|print_info|llama_\w++: n_ctx_|load: control|log_info|build"
    r"|request|tool_mode|supports_tools|\w++: chat template"
)
_CHUNK = r"(?:srv +operator\(\): http: streamed chunk|data stream, to_send): "
_MID_STREAM = r'data: \{\\?"choices\\?":\[\{\\?"finish_reason\\?":null'
# llama.cpp makes each of these an end token if the model has it (src/llama-vocab.cpp).
_ALWAYS_END_TOKENS = ("<|eot_id|>", "<|im_end|>", "<end_of_turn>")
_VERBOSE = 5  # The level from which tokens are logged.


class Reader(SlotReader):
    ANY_LINE = re.compile(
        rf'^ *{_STAMP}(?:{_RECORD}|llama_\w+: |system_info: n_threads|got exception: \{{"|common_chat_\w+: )'
        r"|^build: \d++ \(\w++\) with ",
        re.M,
    )
    REPLY_LINE = re.compile(rf"^ *{_STAMP}(?:slot +process_toke{TASK}n_\w+ = \d|srv +update_chat_: Parsing chat)", re.M)
    HEAD = (
        r"[0-9. ]*+(?:(?:(?P<is_routine>[DI])|[WE]) ++)?+"  # The time and the level.
        rf"(?!\n|{_NOISE}|{_UNWANTED})(?(is_routine)(?!(?=[a-z_]++: )(?!{_WANTED_NAMES})))"  # Refused early for speed.
        # These two have no newline, so the next record starts in mid-line. With no parser there is no parse to read.
        rf"(?:(?:Grammar triggered on token .*?`\)|No parser definition .*?parser\.(?!{_STAMP}Parsed)){_STAMP})*+"
    )
    OTHER_RECORD = _NEXT_RECORD
    NOISE = Noise("que    start_loop: ", _NOISE, _CHUNK + _MID_STREAM, _STAMP, f"{_RECORD}|{_OTHER_RECORD}")
    OPEN_TEXT = r"next token: +\d+ '(?!.+'\r)|Parsing |prompt: '|unparsed "
    TIME = re.compile(r"(?<!\S)\d+\.\d\d\.\d{3}\.\d{3}")
    ADVICE = "start llama-server with -v (--verbose)"

    def __init__(self, context: LogContext, first_lines: str) -> None:
        super().__init__(context, first_lines)
        self._stream_ended = self._logs_chunks = False
        self._version: str | None = None
        self._early_request: Unclaimed[str] = Unclaimed()
        self._prompt: Unclaimed[str] = Unclaimed()
        self._late_request = ""
        self._end_tokens: set[str] = set()

    # The HTTP thread's lines

    @rule(r"(?:srv [ \w()]+: converted )?request: (\{.*)")
    def _request_first(self, body: str) -> None:
        self._early_request.add(body)

    @rule(r"srv +params_from_: (Chat format: (?:(peg)|(Generic))?)")
    def _chat_format(self, line: str, is_derived: str | None, is_generic: str | None) -> None:
        if is_generic:
            self._warnings["forced_json"] = self.read_event(line, "forced_json")
        self._logs_bodies = True  # The builds that write this line write the bodies too.
        if not is_derived:  # Such a build lists the tools itself where the template does not, or warns of sound ones.
            self._warnings.pop("no_tool_support", None)

    @rule(r"srv +params_from_: Generation prompt: '((?s:.){0,999}?)(?:'$|\Z)")
    def _generation_prompt(self, prompt: str) -> None:
        self._prompt.add(prompt)

    @rule(r"common_sampler_init: prefill token: \d+ = (.*(?:\n$)*)")
    def _prefilled(self, piece: str) -> None:
        self._prefill.append(piece)

    @rule(r"(?:res|srv) +add_waiting_: add task (\d{1,18}) to")
    def _added(self, number: str) -> None:
        if not self._is_model_text():
            task = self._task(number, is_new=True)
            task.set_prompt(self._prompt.claim_all())
            if request := self._early_request.claim_all():
                task.set_request(json_object(request), len(request))

    @rule(f"srv +update_chat_: Parsing chat message: {_TO_NEXT_RECORD}")
    def _text_so_far(self, text: str) -> None:
        self._echoes_text = True
        if not text or (self._saw_token and not any(task.lacks_start for task in self.open.values())):
            return
        shorter = next((known for known in self._whole_texts if text.startswith(known)), None)
        known = self._whole_texts.pop(shorter) if shorter else self.begin(Task(self.source(), self.context, ""))
        self._whole_texts[text] = known
        if len(self._whole_texts) > MAX_WAITING:
            self._give_up_text(next(iter(self._whole_texts)))

    @rule(r'Parsed message: (\{"role".*)')
    def _parsed(self, message: str) -> None:
        if not self._is_model_text() and (parse := json_object(message)):
            self._parses.append(parse)

    @rule(f"common_chat_peg_parse: (?=unparsed ){_TO_NEXT_RECORD}")
    def _unparsed(self, line: str) -> None:
        if self._saw_token:
            self._errors.append(self.read_event(line, "parse_error"))
            self._echoes_text = True
            self.mark_reported("parse_error")
        else:
            for task in self.open.values():
                task.clear_disconnect()
            self.report(self.read_event(line, "parse_error"))

    @rule(_CHUNK + r"(?:data|error): (?=\{)")
    def _chunk(self) -> None:
        text, start, self._logs_chunks = self.match.string, self.match.end(), True
        is_last = text.startswith(('{"error"', '{"code"', '{"choices":[{"finish_reason":"', '{"choices":[],'), start)
        if not is_last and self._model is not None:
            return
        chunk = _reply(text[start : text.index("\n", start)])
        self._model = self._model or text_at(chunk, "model") or ""
        self._take_version(chunk)
        if "error" in chunk or "code" in chunk:
            self._errors.append(self._client_error(error_text(chunk)))
        elif "__verbose" in chunk:
            for task in self._having(dig(chunk, "__verbose", "tokens_predicted"), list(self.open.values())):
                add_details(task, chunk["__verbose"])

    @rule(_CHUNK + r"event: .*+(?:\n(?=data: |event: |$).*+)*+")
    def _named_events(self) -> None:
        """These lines repeat the tokens. Without this rule they would be read as a reply that a client saved."""

    @rule(r"srv +operator\(\): http: stream ended")
    def _stream_end(self) -> None:
        self._stream_ended = True

    @rule(r"srv +send_error: task id = (\d+), error: (.*)")
    def _failed(self, number: str, error: str) -> None:
        if not self._is_model_text():
            task = self.open.get(number)
            self.report(event := self.read_event(error), task if task and task.count else None, number)
            if task:
                task.add_event(with_short_words(event._replace(reached_client=True)))

    @rule(r"srv +\w+: (cancel task, id_task = (\d+))")
    def _cancelled(self, line: str, number: str) -> None:
        if (task := self._named(number)) and not (task.released or task.finish or self._errors):
            if not task.event("error"):
                task.add_event(self.read_event(line, "disconnect")._replace(id=task.id))
            task.answered = task.answered or task.had_offer

    @rule(r"(?:res|srv) +remove_waiti: remove task (\d+) from")
    def _removed(self, number: str) -> None:
        if (task := self._named(number)) and not task.removed:
            task.removed = True
            task.answered = task.answered or bool(task.streamed) or (self._stream_ended and task.had_offer)
            self._stream_ended = False
            self._claim_parse(task)
            self._close_if_complete(number)

    @rule(r"srv +log_server_r: request: +(\{.*)")
    def _request_last(self, body: str) -> None:
        self._logs_bodies = self.is_verbose = True
        self._late_request = body

    @rule(r"srv +log_server_r: response: ?(.*)")
    def _response(self, text: str) -> None:
        request, self._late_request = self._late_request, ""
        if not request:
            return
        if not text:
            streamed = json_object(request)
            for task in self.open.values():
                task.add_candidate_request(streamed, len(request))
            return
        self._take_version(body := _reply(text))
        tasks = [task for task in self.open.values() if task.removed and not task.answered]
        if len(tasks) > max(1, len(list_at(body, "choices"))):
            tasks = self._having(dig(body, "usage", "completion_tokens") or dig(body, "usage", "output_tokens"), tasks)
        for task in tasks:
            self._answer(task, request, body, is_alone=len(tasks) == 1)
        for number in list(self.open):
            self._close_if_complete(number)

    # Errors and warnings with no task

    @rule(r"(?:srv +[\w()]++: )?got exception: (.*)")
    def _raised(self, body: str) -> None:
        if self._is_model_text():
            return
        event = self.read_event(error_text(json_object(body) or {"message": body}))
        self._give_up_warnings()
        tasks = reversed(self.open.values())
        if task := next((task for task in tasks if task.is_waiting_for_error()), None):
            task.add_errors([event._replace(reached_client=True)])
            self.mark_reported(event.topic)
        else:
            self._early_request.claim()
            if event.topic != "parse_error":  # A warning may already have reported a parser's error.
                self.start_next_request()
            self.report(event)

    @rule(r"((?:Wrong type supplied for parameter|Template supports tool calls).*|Forcing pure content template)")
    def _warned(self, line: str) -> None:
        if not self._is_model_text() and (event := self.find_event(line)):
            self._warnings[event.topic] = event

    @rule(rf"srv +log_server_r: ((?:done )?request: POST {ENDPOINT} \S+ (\d{{3}}))")
    def _answered(self, line: str, status: str) -> None:
        if not self._is_model_text():
            self.answered(status, line)

    # Lines about the server and its model

    @rule(r"(?:(?:\w++ ++\w++: )?common_params_print_info: )?build(?:_info)?:? b?([1-9]\d{3,5})[ -]")
    def _built(self, number: str) -> None:
        """A packaged build counts its packager's commits, and so has a small number, which is false."""
        self._version = f"b{number}"

    @rule(r"(?:log_info|cmn +common_param: \w+): verbosity = (\d{1,10})")
    def _verbosity(self, level: str) -> None:
        self.is_quiet, self.is_verbose = int(level) < _VERBOSE, int(level) >= _VERBOSE

    @rule(r"srv +[\w()]++: (?:operator\(\): )?cleaning up before exit")
    def _exiting(self) -> None:
        if not self._is_model_text():
            self.close_all()

    @rule(r"srv +load_model: loading model '(.*)'")
    def _loading(self, path: str) -> None:
        if self._is_model_text():
            return
        if any(task.launched and task.was_announced and not self.has_ended(task) for task in self.open.values()):
            self.report_restart()
        self.close_all()
        self.recover()
        self._model, self._template_events, self._control_tokens = re.split(r"[/\\]", path)[-1], {}, {}
        self._end_tokens, self._foreign_template = set(), None
        self.server = Server("llamacpp", self._version, self._model)

    @rule(r"print_info: general\.name += (.+)")
    def _named_model(self, name: str) -> None:
        if not self._model or self._model.startswith(("sha256", "model.", "ggml-model")):
            self._model = name
            self.describe(model=name)

    @rule(r"(?:slot|srv) +(?:load_model|init): .*?(?:new slot, n_ctx|n_ctx_slot) = (\d{1,9})")
    def _slot_made(self, size: str) -> None:
        self.describe(context_size=int(size))
        self.recover()

    @rule(r"(?:srv +)?\w++: chat template, chat_template: " + lines_until(f", example_format: |{_NEXT_RECORD}"))
    def _template_shown(self, template: str) -> None:
        self.describe(chat_template=template)

    @rule(r"print_info: EOG token += \d++ '(.*)'$")
    def _end_token(self, token: str) -> None:
        self._end_tokens.add(token)

    @rule(r"(?:(?:srv +)?\w++: chat template)?, example_format: " + _TO_NEXT_RECORD)
    def _example_shown(self, example: str) -> None:
        foreign = next((token for token in _ALWAYS_END_TOKENS if token in example), None)
        if foreign and self._end_tokens and foreign not in self._end_tokens and "Hi there" + foreign in example:
            words = (
                f"the template ends a turn with {foreign}, "
                f"but the model ends it with {' or '.join(sorted(self._end_tokens))}"
            )
            self._foreign_template = self.read_event(words, "wrong_template")
            self.report(self._foreign_template)

    @rule(r"(?:print_info: n_ctx_train += |llama_\w++: n_ctx_\w++ \(\d++\) [<>] n_ctx_train \()(\d{1,9})")
    def _trained_context(self, size: str) -> None:
        self.describe(max_context=int(size))

    @rule(r"(?:(tool_mode: NONE)|tool_mode: |Using specialized template)")
    def _template_analysed(self, no_tool_parser: str | None) -> None:
        self._template_events = {"tool_mode": self.read_event(no_tool_parser, "tool_mode")} if no_tool_parser else {}

    @rule(r"(supports_tools: false)")
    def _template_lacks_tools(self, line: str) -> None:
        self._template_events["no_tool_support"] = self.read_event(line, "no_tool_support")

    @rule(r"load: control token: +(\d+) '(.*)' is not")
    def _control_token(self, token: str, text: str) -> None:
        self._control_tokens[token] = text

    @rule(r"Grammar still awaiting trigger after token (\d{1,7}) \(`([<\[].{2,99}?)`\)$")
    def _awaiting(self, token: str, text: str) -> None:
        self._control_tokens[token] = text

    @rule(rf"(?={ENGINE_ERROR}|{SUDDEN_END}|{_FAILURE}|{_KNOWN_ERROR})(.*)")
    def _broke_down(self, line: str) -> None:
        if not self._is_model_text():
            self.engine_error(line)

    def _saved_reply(self, text: str) -> None:
        """A logged chunk may hold several events, each on its own line."""
        if not (self._logs_chunks and text.startswith(("data: ", "error: "))) and not self._is_model_text():
            super()._saved_reply(text)

    def _take_version(self, reply: Object) -> None:
        """An excerpt lacks the line that names the build, but each reply names it too."""
        if not self.server.version and (version := server_of(reply).version):
            self.describe(version=version)
            for task in self.open.values():
                task.server = task.server._replace(version=version)

    def _client_error(self, words: str) -> ServerEvent:
        return self.read_event(words)._replace(reached_client=True)

    def _answer(self, task: Task, request: str, body: Object, *, is_alone: bool) -> None:
        task.answered = True
        task.set_request(json_object(request), len(request))
        add_details(task, body.get("__verbose", body))
        if "error" in body:
            task.add_errors([self._client_error(error_text(body))])
        if is_alone:
            task.final_text = text_at(body, "__verbose", "content") or text_at(body, "choices", 0, "text")
            task.set_usage(read_usage(body.get("usage")))
            task.take_reply(dig(body, "choices", 0, "message"))


def _reply(text: str) -> Object:
    """A reply is full of figures, none of which is kept, so the faster decoder will do."""
    try:
        body = orjson.loads(text)
    except orjson.JSONDecodeError:
        return json_object(text)
    return body if isinstance(body, dict) else {}

"""The built-in run: asks for a call and sends its result, then measures what reaches the prompt and the context."""

import re
import time
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from unrender.message import Call, Message
from unrender.text.markers import MARKER
from unrender_cli.checks import rendered_request
from unrender_cli.checks.findings import FAULTS, Finding
from unrender_cli.checks.report import Step
from unrender_cli.core.generation import Generation, ServerEvent, Source
from unrender_cli.core.lookup import Object, dig, list_at
from unrender_cli.core.stdio import shortened
from unrender_cli.inputs.transcripts.families import family_of
from unrender_cli.live import STEP_NAMES
from unrender_cli.live.endpoint import TimedOutError
from unrender_cli.live.session import LONG_WAIT, SHORT_WAIT, Session

_MOST_REQUESTS = 20
_CALL_LIMIT, _ANSWER_LIMIT, _REASONING_LIMIT = 128, 64, 1024  # Tokens. The last is for a model that needs more.
_QUICK_SECONDS = 10  # If a reply is this quick, trying the higher limit costs little.
_AGENT_TOKENS = 16_000
_TIGHT_CONTEXT = 1024  # A server may drop messages of these short requests to fit a smaller context.
_WORDS = " red sun day sea"  # Each word is one token in all usual tokenizers.
_PADDING = _WORDS * 10

_NAME = "get_weather"
_PARAMETERS = {"city": {"type": "string"}, "hour": {"type": "integer"}}
_SCHEMA = {"type": "object", "properties": _PARAMETERS, "required": list(_PARAMETERS)}
_FUNCTION = {"name": _NAME, "description": "Get the weather in a city.", "parameters": _SCHEMA}
_TOOLS = [{"type": "function", "function": _FUNCTION}]
# The question does not name the tool, so a call proves that the model saw the tools.
_QUESTION = "Look up the weather. The city is Paris and the hour is 15."
_RESULT = "Sunny, 21 degrees."
# Mistral's templates accept only an id of nine letters and digits.
_CALL = Message("", "", (Call.of(_NAME, {"city": "Paris", "hour": 15}, "call00001"),)).to_openai()

_TOOLS_STEP, _RESULT_STEP, _CONTEXT_STEP = "Tools reach the model", "Results reach the model", STEP_NAMES["long-prompt"]
_NOT_COUNTED = "the server does not return its prompts or usable token counts"
_FULL = "this cannot be tested, because the context is too small"
# The usual checks infer these kinds from one generation. This run measures them in steps of their own.
_MEASURED = ("tools-not-in-prompt", "prompt-truncated")


class Turn(NamedTuple):
    """A checked reply."""

    generation: Generation
    fault: Finding | None  # Its first warning or error.
    message: Object  # As the server wrote it, if the reply was whole.

    @property
    def calls(self) -> tuple[Call, ...]:
        return self.generation.received.calls if self.generation.received else ()

    @property
    def is_cut(self) -> bool:
        return self.generation.finish == "length"


def _question(padding: str = "") -> list[Object]:
    return [{"role": "user", "content": _QUESTION + padding}]


def _with_result(turn: Object = _CALL, result: str = _RESULT, padding: str = "") -> list[Object]:
    ids = [dig(call, "id") for call in list_at(turn, "tool_calls")]
    return [*_question(padding), turn, *({"role": "tool", "tool_call_id": id, "content": result} for id in ids)]


class BuiltinRun:
    def __init__(self, session: Session, model: str | None) -> None:
        session.connect()
        self._session, self._model, self._run = session, session.choose_model(model), session.run
        self._settings: Object = {"temperature": 0}
        self._limit_key, self._needs_more_tokens = "max_tokens", False
        self._prompts: dict[int, str | None] = {}  # By the number of messages.
        self._count_question = cache(lambda: self._count(_question(), has_tools=False))
        self._complete = cache(lambda prompt: session.complete(self._model, prompt, self._limit(_REASONING_LIMIT)))
        self._reasoning_notes: list[Finding] = []
        session.requests_left = _MOST_REQUESTS

    def run(self) -> None:
        self._session.server(self._model)
        try:
            whole = self._call(stream=False)
        except TimedOutError:  # A wrong template can make a model write on and on, and the prompt needs no generation.
            self._prompts[1] = self._session.render(self._request(_question(), 1))
            self._read_prompt(has_called=False)
            self._check_turn_end()
            raise
        # The other requests have the same tools. But a server that fails may do better in a stream.
        if _is_rejected(whole.generation):
            self._run.not_checked.append("streams, results and long prompts: the server refused the first request")
        else:
            self._session.listener.step("Checking what reaches the model")
            has_tools = self._read_prompt(has_called=bool(whole.calls))
            if has_tools is None:
                has_tools = self._compare_counts(has_called=bool(whole.calls))
            self._check_turn_end()
            self._explain_no_call([whole, self._call(stream=True)], has_tools)
            # The server's own message goes back, since some providers require their signatures in it.
            is_usable = whole.calls and not whole.fault and all(call.id for call in whole.calls)
            history = _with_result(whole.message if is_usable and list_at(whole.message, "tool_calls") else _CALL)
            self._answer(history, stream=False)
            self._answer(history, stream=True)
        self._session.lint(self._model)
        self._check_context(may_send=not whole.generation.client_error)
        template = self._run.server.chat_template
        may_reason = not template or re.search("think|reason|analysis|thought", template, re.IGNORECASE)
        if may_reason or (whole.generation.received and whole.generation.received.reasoning):
            self._session.report(self._reasoning_notes)

    def _step(self, name: str, works: bool | None, detail: str, *findings: Finding) -> None:
        self._run.steps.append(Step(name, works, detail))
        self._run.steps.sort(key=lambda step: step.name not in (_TOOLS_STEP, _RESULT_STEP))  # Causes come first.
        self._session.report(findings)

    def _request(self, messages: list[Object], limit: int, *, has_tools: bool = True) -> Object:
        tools = {"tools": _TOOLS} if has_tools else {}
        return {"model": self._model, "messages": messages, **tools, **self._settings, self._limit_key: limit}

    def _limit(self, usual: int) -> int:
        limit, context = _REASONING_LIMIT if self._needs_more_tokens else usual, self._run.server.context_size
        return min(limit, context // 3 + 1) if context else limit

    # A call, and the answer to its result

    def _call(self, *, stream: bool) -> Turn:
        self._session.listener.step(f"Asking for a tool call{', streamed' * stream}")
        id = "call-streamed" if stream else "call"
        name, turn = STEP_NAMES[id], self._turn(id, _question(), stream)
        if turn.fault:
            self._step(name, False, turn.fault.fault.summary)
        elif turn.calls:
            self._step(name, True, shortened(str(turn.calls[0]), 80))
        else:
            self._step(
                name,
                None,
                "no call within the token limit" if turn.is_cut else "the model answered with text and made no call",
            )
        return turn

    def _answer(self, history: list[Object], *, stream: bool) -> None:
        self._session.listener.step(f"Sending the tool's result{', streamed' * stream}")
        id = "result-streamed" if stream else "result"
        name, turn = STEP_NAMES[id], self._turn(id, history, stream)
        if turn.fault:
            self._step(name, False, turn.fault.fault.summary)
        elif _has_answer(turn.generation):
            self._step(name, True, "")
        else:
            self._step(name, None, "no answer within the token limit" if turn.is_cut else "the model gave no answer")

    def _turn(self, id: str, messages: list[Object], stream: bool) -> Turn:
        generation, events = self._generate(messages, stream)
        if len(messages) not in self._prompts and not _is_rejected(generation):
            self._prompts[len(messages)] = self._session.render(self._request(messages, 1))
        if prompt := self._prompts.get(len(messages)):
            generation = generation.with_request(prompt=prompt, is_prompt_partial=False)
            generation = generation if messages[1:] else self._with_unparsed_text(generation, prompt)
        usage, context = generation.usage, generation.server.context_size
        is_full = context and (usage.prompt_tokens or 0) + (usage.completion_tokens or 0) >= context - 1
        if is_full and generation.finish == "length":
            words = f"the prompt and the reply fill the context of {context:,} tokens"
            generation = generation._replace(events=(ServerEvent("context_full", words, generation.source),))
        excused = set() if is_full else {"token limit"}  # This run chose the low limit itself.
        if len(messages) > 1:
            excused.add("model")  # Any answer to a tool result is valid.

        def revise(found: list[Finding]) -> list[Finding]:
            kept = [each for each in found if each.fault.side not in excused and each.fault.kind not in _MEASURED]
            if any(each.fault.kind == "wrong-parser" for each in kept) and generation.client_error:
                kept = [each for each in kept if each.fault.kind not in ("server-error", "dropped-call")]
            too_small = FAULTS["context-overflow.short_request"]  # This request is not to blame.
            return [replace(each, fault=too_small) if each.fault.kind == too_small.kind else each for each in kept]

        faults = [each for each in self._session.check(generation, id, revise) if not each.fault.is_note]
        message = dig(events, 0, "choices", 0, "message")
        sent = {key: value for key, value in message.items() if value is not None} if isinstance(message, dict) else {}
        return Turn(generation, faults[0] if faults else None, {"content": "", **sent, "role": "assistant"})

    def _with_unparsed_text(self, generation: Generation, prompt: str) -> Generation:
        """Explain a reply with no call by the text that the model writes with no parser and no stop string.

        The temperature is 0, so the model writes the same text again.
        """
        if (generation.received and generation.received.calls) or generation.finish == "length":
            return generation
        if error := generation.client_error:
            # An error with no known cause may come from the parser.
            whole = self._complete(prompt) if error.topic == "error" and not generation.text else None
            if whole and whole.finish == "stop":
                return generation._replace(text=whole.text, input_warnings=())
            return generation
        stops = [stop for stop in self._session.about.stop_strings(self._model) if not MARKER.fullmatch(stop)]
        if stops and (whole := self._complete(prompt)) and whole.text:
            hits = [stop for stop in stops if stop in whole.text.raw]
            return generation._replace(stop_string=min(hits, key=whole.text.raw.index, default=None))
        return generation

    def _generate(self, messages: list[Object], stream: bool) -> tuple[Generation, list[Object]]:
        """Send a request. Send it again if the server refused one of its settings, or the token limit was too low."""
        request = self._request(messages, self._limit(_ANSWER_LIMIT if messages[1:] else _CALL_LIMIT)) | {
            "stream": stream
        }
        start, seconds = time.monotonic(), LONG_WAIT if self._needs_more_tokens else SHORT_WAIT
        (generation, *_), events = self._session.generate(self._session.endpoint.chat_path, request, seconds)
        lacks_call = not (messages[1:] or (generation.received and generation.received.calls))
        is_unfinished = not _has_answer(generation) or (lacks_call and time.monotonic() - start < _QUICK_SECONDS)
        error = generation.client_error.words if generation.was_refused and generation.client_error else ""
        if "max_completion_tokens" in error and "context" not in error and self._limit_key == "max_tokens":
            self._limit_key = "max_completion_tokens"
        elif "temperature" in error and self._settings:
            self._settings = {}
        elif generation.finish == "length" and is_unfinished and not self._needs_more_tokens:
            self._needs_more_tokens = True
        else:
            return generation, events
        return self._generate(messages, stream)

    def _explain_no_call(self, turns: list[Turn], has_tools: bool | None) -> None:
        silent = [turn for turn in turns if not (turn.calls or turn.fault)]
        if not silent or has_tools is False:
            return
        if any(turn.is_cut for turn in silent):
            reason = "the token limit of this test ended the reply before any call"
        elif len(silent) == 1 and any(turn.calls for turn in turns) and not silent[0].generation.text:
            mode = "without" if turns[0].calls else "with"
            reason = f"the model made a call only {mode} streaming, and the server does not return its raw output"
        elif has_tools is None:
            reason = f"the model made no call, and nothing shows that the tools reached the model: {_NOT_COUNTED}"
        else:
            generation = silent[0].generation
            fault = FAULTS["no-call"] if generation.text else FAULTS["no-call.no_raw_text"]
            answer = (generation.received and generation.received.content) or ""
            self._session.report([Finding(fault, f"the reply is {shortened(answer, 120)!r}")])
            return
        self._run.doubt = f"Cannot tell: {reason}. Send a request of your own with --requests FILE."

    # What reaches the prompt

    def _read_prompt(self, *, has_called: bool) -> bool | None:
        """Have the server render a conversation. Tell whether the prompt has the tools, or None if there is none."""
        history = _with_result(_CALL | {"reasoning_content": _PADDING})
        prompt = self._prompts.get(1)  # Some templates list the tools only if the user's message is the last.
        if not prompt or (found := self._session.dropped_messages(self._request(history, 1))) is None:
            return None
        if has_tools := _NAME in prompt or has_called:
            self._step(_TOOLS_STEP, True, "")
        else:
            detail = f"the prompt does not name the tool {_NAME}"
            self._step(_TOOLS_STEP, False, detail, Finding(FAULTS["tools-not-in-prompt"], detail))
        dropped = [each for each in found if not each.fault.is_note]
        if dropped and (self._run.server.context_size or _TIGHT_CONTEXT) < _TIGHT_CONTEXT:
            self._step(_RESULT_STEP, None, _FULL)
        else:
            self._step(_RESULT_STEP, not dropped, dropped[0].detail if dropped else "", *dropped)
            self._reasoning_notes += [each for each in found if each.fault.is_note]
        return has_tools

    def _count(self, messages: list[Object], *, has_tools: bool = True) -> int | None:
        return self._one_token(messages, SHORT_WAIT, has_tools=has_tools).usage.prompt_tokens

    def _one_token(self, messages: list[Object], seconds: float, *, has_tools: bool) -> Generation:
        session, request = self._session, self._request(messages, 1, has_tools=has_tools)
        return session.read(request, session.post(session.endpoint.chat_path, request, seconds))[0]

    def _compare_counts(self, *, has_called: bool) -> bool | None:
        """Find what the template drops, from token counts. Return whether the tools reach the model, or None.

        A part that adds no tokens is dropped. But if a longer question adds none either, the counts prove nothing.
        """
        bare = self._count_question()
        with_tools = bare and self._count(_question())
        has_tools = _grows(bare, with_tools)
        if has_tools is False and not _grows(with_tools, self._count(_question(_PADDING))):
            has_tools = None
        counts = f"the prompt has {bare} tokens without the tools, and {with_tools} with them"
        if has_tools or has_called:  # Some gateways do not count the tools.
            self._step(_TOOLS_STEP, True, counts if has_tools else "the model called the tool")
        elif has_tools is None and self._run.server.template_has_tools is not False:
            self._step(_TOOLS_STEP, None, _NOT_COUNTED)
        else:
            has_tools, counts = (
                False,
                counts if has_tools is False else "the server says that its chat template does not support tools",
            )
            self._step(_TOOLS_STEP, False, counts, Finding(FAULTS["tools-not-in-prompt"], counts))
        short = bare and self._count(_with_result())
        long = short and self._count(_with_result(result=_RESULT + _PADDING))
        has_result = _grows(short, long)
        if has_result is False and not _grows(short, self._count(_with_result(padding=_PADDING))):
            has_result = None
        counts = f"the prompt has {short} tokens with a short result, and {long} with a long result"
        if has_result is None:
            self._step(_RESULT_STEP, None, _FULL if _grows(bare, short) else _NOT_COUNTED)
        else:
            dropped = [] if has_result else [Finding(FAULTS["message-dropped"], counts)]
            self._step(_RESULT_STEP, has_result, counts, *dropped)
            history = rendered_request.with_both_reasoning_keys(_with_result(_CALL | {"reasoning_content": _PADDING}))
            if _grows(short, self._count(history)) is False:
                counts = f"the prompt has {short} tokens, and earlier reasoning adds none"
                self._reasoning_notes.append(Finding(FAULTS["message-dropped.reasoning"], counts))
        return has_called or has_tools

    def _check_turn_end(self) -> None:
        """Report another model's template: it ends each turn with a marker that is no token of this model."""
        prompt = self._prompts.get(1) or ""
        family = family_of(prompt) or family_of(prompt.partition(">")[2])  # Skip the model's own start token.
        markers = [marker for marker in family[0].end if marker in prompt] if family else []
        if markers and self._session.about.unknown_tokens(self._model, markers) == markers:
            detail = f"the template ends a turn with {markers[0]}, which is not a token of this model"
            self._step("Template fits the model", False, detail, Finding(FAULTS["wrong-template"], detail))

    # The size of the context

    def _check_context(self, *, may_send: bool) -> None:
        server = self._run.server
        context, cuts = server.context_size, self._session.about.cuts_long_prompts(self._model)
        if context and context >= _AGENT_TOKENS:
            self._step(_CONTEXT_STEP, True, f"{context:,} tokens")
        elif context and (cuts is not None or _is_largest(context, server.max_context)):
            self._small_context(context, bool(cuts), f"the context has {context:,} tokens")
        elif may_send:
            self._send_long_prompt()

    def _send_long_prompt(self) -> None:
        if not (short := self._count_question()):
            self._step(_CONTEXT_STEP, None, "the server does not report its context size or token counts")
            return
        self._session.listener.step(f"Sending {_AGENT_TOKENS:,} tokens. On a CPU this takes minutes")
        text = f"Say OK.{_WORDS * (_AGENT_TOKENS // len(_WORDS.split()))}"
        try:
            generation = self._one_token([{"role": "user", "content": text}], LONG_WAIT, has_tools=False)
        except TimedOutError as error:
            self._step(_CONTEXT_STEP, None, str(error))
            return
        counted, error_event = generation.usage.prompt_tokens, generation.client_error
        if error_event and (error_event.topic == "context_overflow" or error_event.status in (400, 413, 422)):
            context = error_event.context_size or self._run.server.context_size
            size = f"the context has {context:,} tokens" if context else "the server refused a long prompt"
            self._small_context(context, False, size, error_event.words)
        elif error_event:
            self._step(_CONTEXT_STEP, False, "the server failed on a long prompt")
            self._session.check(generation.with_request(body=None), "long-prompt")
        elif not counted or counted == short:
            self._step(_CONTEXT_STEP, None, "the server gives no usable token counts")
        elif counted >= 0.9 * _AGENT_TOKENS:
            self._step(_CONTEXT_STEP, True, f"the server read {counted:,} tokens")
        else:
            context = max(counted, self._run.server.context_size or 0)
            self._small_context(context, True, f"the server read only {counted:,} tokens of a long prompt")

    def _small_context(self, context: int | None, cuts: bool, evidence: str, quote: str | None = None) -> None:
        largest = self._run.server.max_context
        detail = f"{evidence}, and a coding agent sends about {_AGENT_TOKENS:,}"
        if _is_largest(context, largest):
            fault = FAULTS["prompt-truncated.model_limit"]
        elif not cuts:
            fault = FAULTS["prompt-truncated.refused"]
        elif context and context < _TIGHT_CONTEXT:
            fault = FAULTS["prompt-truncated.tiny_context"]
        else:
            fault = FAULTS["prompt-truncated.small_context"]
        if largest and (context or 0) < largest < _AGENT_TOKENS:
            detail += f". This model supports at most {largest:,}"
        needed = min(_AGENT_TOKENS, largest - 1) if largest else _AGENT_TOKENS  # So that the fix fits the model.
        event = ServerEvent("prompt_truncated", detail, Source("", 0), prompt_tokens=needed, context_size=context)
        finding = Finding(fault, detail, quote, event=event)
        self._step(_CONTEXT_STEP, None if finding.fault.is_note else False, detail, finding)


def _grows(before: int | None, after: int | None) -> bool | None:
    """Whether a request with more text got a higher count. A template may add a few tokens for a part that it drops."""
    return after > before + 3 if before and after else None


def _is_largest(context: int | None, largest: int | None) -> bool:
    return bool(context and largest and context >= largest)


def _is_rejected(generation: Generation) -> bool:
    """Whether the server did not accept the request. It is not a rejection if the server failed on the request."""
    error = generation.client_error if generation.was_refused else None
    return bool(error and (error.topic in ("no_tool_parser", "no_tool_support") or 400 <= (error.status or 0) < 500))


def _has_answer(generation: Generation) -> bool:
    sent = generation.received
    return bool(sent and (sent.calls or (sent.content or "").strip()))

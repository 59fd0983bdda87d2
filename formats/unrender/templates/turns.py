"""Writes one assistant turn with a chat template, and extracts that turn from the conversation."""

import json
import re
from contextlib import suppress
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

from unrender.errors import LimitError, TemplateError
from unrender.message import Call, Message
from unrender.templates import markup
from unrender.templates.probes import ANSWER, IDS, KEYS, NAMES, TEXT, THOUGHT, TOOLS, probe_calls
from unrender.templates.sandbox import ChatTemplate

NAMED_ID = "functions.{name}:{index}"

# The settings of the thinking switch, under all of its usual names.
THINKING: dict[str, dict[str, Any]] = {
    "on": {"enable_thinking": True, "thinking": True, "thinking_mode": "enabled", "reasoning_effort": "high"},
    "default": {},
    "off": {"enable_thinking": False, "thinking": False, "thinking_mode": "disabled"},
}
_QUESTION = "ZqQuestion"
FILLER = "ZqFiller"  # The content of a call for a template that fails without text. It is removed after rendering.
_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking", "tool_plan")
_MAX_TURN_CHARS = 20_000
_MAX_VARIABLES = 8


class MessageStyle(NamedTuple):
    """The shape in which a template expects a message."""

    arguments_as_text: bool = False
    no_content: str | None = ""  # The content of a message that has only calls.
    named_ids: bool = False  # The template writes only the id, so the id must hold the name.
    reasoning_as_part: bool = False  # Reasoning is an item in the list `content`, and has no key of its own.


class Turns:
    """Writes turns with a chat template. `prompts` has the generation prompt for each thinking setting."""

    def __init__(self, template: ChatTemplate) -> None:
        self.template = template
        self.style = MessageStyle()
        self.call_error: TemplateError | None = None  # Why the template writes no calls, if it says.
        self._prompt_prefixes: dict[str, str] = {}  # What a setting puts before its prompt, such as `/nothink`.
        self._tools: list[Any] | None = None
        self.own_variables: dict[str, str] = {}  # Variables that the template needs and no request has.
        self.prompts = self._find_prompts()
        self._setting = next(iter(self.prompts))
        self.max_calls = self._find_call_style()
        self._find_reasoning_style()

    @property
    def takes_tools(self) -> bool:
        return self._tools is not None

    @cached_property
    def lead(self) -> str:
        """The text between the user's words and the turn: the generation prompt without any prefill."""
        messages = [Message(ANSWER), Message(ANSWER, THOUGHT)]
        messages += [Message(calls=probe_calls())] if self.max_calls else []
        texts = [*sorted(self.prompts.values(), key=len), *filter(None, map(self._render_turn, messages))]
        lead = markup.shared_start(*texts)
        last = markup.last_word(lead)
        next_words = [markup.first_word(markup.without_start(text, lead)) for text in texts]
        has_prefill = markup.without_start(self.prompts[self._setting], lead).strip()
        if not has_prefill and any(word.startswith(THOUGHT) or markup.are_paired(last, word) for word in next_words):
            return lead[: lead.rindex(last)]  # Reasoning is opened in every prompt and in every turn.
        return lead

    @cached_property
    def role(self) -> str:
        """The part of the lead that announces the assistant, after the end of the user's turn."""
        added = markup.after(self.lead, self._probe([], self._setting) or "") or ""  # By `add_generation_prompt`.
        return added if added.strip() else markup.without_start(self.lead, markup.first_word(self.lead))

    @cached_property
    def prefills(self) -> dict[str, str]:
        """For each setting, the beginning of the turn that the prompt already holds."""
        return {setting: markup.without_start(prompt, self.lead) for setting, prompt in self.prompts.items()}

    def write(self, message: Message, setting: str | None = None) -> str:
        """Write the turn with the template, including its end token."""
        setting = setting or self._setting
        turn = markup.without_start(self._render([self.shape(message)], setting), self.lead)
        # Some templates add a prompt for another turn. The end token before that prompt belongs to this turn.
        prompt, prefix = self.prompts[setting], self._prompt_prefixes[setting]
        end = markup.first_word(prompt)
        for extra in (prompt, prefix + end):
            repeated = markup.shared_end(extra, turn)
            turn = markup.without_end(turn, markup.without_start(repeated, end) if repeated == extra else repeated)
        return turn

    def attempt(self, message: Message) -> str:
        """Write a short message. Return "" if the template refuses it."""
        try:
            return self._check_length(self.write(message))
        except TemplateError:
            return ""

    def followed(self, message: Message, role: str) -> str:
        """Write the turn with a message from `role` after it, up to an unknown end token or that message's text."""
        reply = {"role": role, "content": _QUESTION} | ({"tool_call_id": IDS[0]} if role == "tool" else {})
        unknown = {} if self.template.tokens["eos_token"] else {"eos_token": _QUESTION}
        text = self._probe([self.shape(message), reply], self._setting, **unknown) or ""
        return markup.without_start(text, self.lead).partition(_QUESTION)[0]

    def _find_tools(self) -> str:
        """Offer as many of the tools as the template can describe. Return the default prompt."""
        for tools in (TOOLS, TOOLS[:2], None):
            self._tools = tools
            try:
                return self._usual_prompt()
            except TemplateError as error:
                self.call_error = self.call_error or error
        raise TemplateError(str(self.call_error))

    def _usual_prompt(self) -> str:
        """Render the default prompt. A missing variable that the template needs, such as a date, is set to ""."""
        while True:
            try:
                return self._check_length(self._render([], "default", add_generation_prompt=True))
            except TemplateError as error:
                needed = re.search(r"'(\w+)' is undefined$", str(error))
                if not needed or needed[1] in self.own_variables or len(self.own_variables) == _MAX_VARIABLES:
                    raise
                self.own_variables[needed[1]] = ""

    def _find_prompts(self) -> dict[str, str]:
        usual = self._find_tools()
        prompts = {}
        for setting in THINKING:
            if (prompt := self._probe([], setting, add_generation_prompt=True)) is not None:
                start = max(prompt.rfind(markup.first_word(usual)), 0)
                self._prompt_prefixes[setting] = prompt[:start].rstrip()
                prompts[setting] = prompt.removeprefix(self._prompt_prefixes[setting])
        return prompts

    def _find_call_style(self) -> int:
        """Find the style in which the template writes calls best. Return how many a turn can hold: 0, 1 or 2."""
        scores = self._score_call_styles("", None)
        if not scores and self.call_error:
            scores = self._score_call_styles(FILLER)
        self.style = max(scores, key=scores.__getitem__, default=MessageStyle())
        if not scores:
            return 0
        return 2 if self._render_turn(Message(calls=probe_calls(2))).count(TEXT) == 2 * len(KEYS) else 1

    def _score_call_styles(self, *no_contents: str | None) -> dict[MessageStyle, tuple[bool, bool]]:
        """Score each style that gets a call written: the arguments should not be escaped, nor be a Python dict."""
        scores = {}
        for named_ids, as_text, no_content in product((False, True), (False, True), no_contents):
            self.style = MessageStyle(as_text, no_content, named_ids)
            try:
                text = self._render([self.shape(Message(calls=probe_calls()))], self._setting)
            except TemplateError as error:
                if self.style == MessageStyle():
                    self.call_error = error
                continue
            if TEXT in text and NAMES[0] in markup.without_start(text, self.prompts[self._setting]):
                scores[self.style] = (f'\\"{TEXT}' not in text, f"'{KEYS[0]}'" not in text)
                if all(scores[self.style]):
                    break
        return scores

    def _find_reasoning_style(self) -> None:
        if THOUGHT not in self._render_turn(Message(ANSWER, THOUGHT)):
            self.style = self.style._replace(reasoning_as_part=True)
            text = self._render_turn(Message(ANSWER, THOUGHT))
            is_printed_list = f"'{THOUGHT}'" in text or f'"{THOUGHT}"' in text
            self.style = self.style._replace(reasoning_as_part=THOUGHT in text and not is_printed_list)

    def shape(self, message: Message) -> dict[str, Any]:
        """Convert the message to the dictionary that the template expects."""
        style = self.style
        shaped: dict[str, Any] = {"role": "assistant", "content": message.content or ""}
        if message.calls:
            shaped["content"] = message.content or style.no_content
            shaped["tool_calls"] = [self._shape_call(call, index) for index, call in enumerate(message.calls)]
        if message.reasoning and style.reasoning_as_part:
            thought = {"type": "thinking", "thinking": message.reasoning}
            shaped["content"] = [thought, {"type": "text", "text": message.content or ""}]
        elif message.reasoning:
            shaped |= dict.fromkeys(_REASONING_KEYS, message.reasoning)
        return shaped

    def _shape_call(self, call: Call, index: int) -> dict[str, Any]:
        style = self.style
        needs_name = style.named_ids and call.name not in call.id
        arguments = call.arguments
        with suppress(ValueError, RecursionError):  # Servers decode the arguments for the template, if they can.
            arguments = json.loads(arguments)
        if style.arguments_as_text:
            arguments = json.dumps(arguments, ensure_ascii=False)
        return {
            "id": NAMED_ID.format(name=call.name, index=index) if needs_name else call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": arguments},
        }

    def _render_turn(self, message: Message) -> str:
        return self._probe([self.shape(message)], self._setting) or ""

    def _probe(self, messages: list[Any], setting: str, **variables: Any) -> str | None:
        with suppress(TemplateError):
            return self._check_length(self._render(messages, setting, **variables))
        return None

    def _check_length(self, text: str) -> str:
        if len(text) > _MAX_TURN_CHARS:
            name = self.template.name
            raise LimitError(f"{name}: the template writes over {_MAX_TURN_CHARS:,} characters for one turn")
        return text

    def _render(self, messages: list[Any], setting: str, **variables: Any) -> str:
        """Render a conversation, and return the text after the user's question."""
        usual = {"tools": self._tools, "add_generation_prompt": False, **THINKING[setting], **self.own_variables}
        text = self.template.render(messages=[{"role": "user", "content": _QUESTION}, *messages], **usual | variables)
        if _QUESTION not in text:
            name = self.template.name
            raise TemplateError(f"{name}: this is not a chat template: it does not write the user's message")
        return text.partition(_QUESTION)[2].removeprefix(self._prompt_prefixes.get(setting, "")).replace(FILLER, "")

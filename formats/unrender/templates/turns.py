"""Has a chat template write one assistant turn, and cuts that turn out of the conversation."""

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
_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking", "tool_plan")
_MOST_MARKUP = 20_000
_MOST_VARIABLES = 8


class Manner(NamedTuple):
    """How a template wants a message."""

    arguments_as_text: bool = False
    no_content: str | None = ""
    named_ids: bool = False  # It writes the id alone, which has to hold the name.
    reasoning_as_part: bool = False


class Turns:
    """`prompts` holds the generation prompt, from the user's last word on, for each setting that the template takes."""

    def __init__(self, template: ChatTemplate) -> None:
        self.template = template
        self.manner = Manner()
        self.call_error: TemplateError | None = None  # Why the template writes no calls, if it says.
        self._asides: dict[str, str] = {}  # What a setting puts before its prompt, such as `/nothink`.
        self._tools: list[Any] | None = None
        self.own_variables: dict[str, str] = {}  # Those that it cannot do without, and that no request has.
        self.prompts = self._learn_prompts()
        self._setting = next(iter(self.prompts))
        self.most_calls = self._learn_calls()
        self._learn_reasoning()

    @property
    def takes_tools(self) -> bool:
        return self._tools is not None

    @cached_property
    def lead(self) -> str:
        """What stands between the user's words and the turn: the generation prompt, less any prefill."""
        messages = [Message(ANSWER), Message(ANSWER, THOUGHT)]
        messages += [Message(calls=probe_calls())] if self.most_calls else []
        texts = [*sorted(self.prompts.values(), key=len), *filter(None, map(self._whole, messages))]
        lead = markup.shared_start(*texts)
        last = "".join(markup.words(lead)[-1:])
        next_words = [word for text in texts for word in markup.words(markup.without_start(text, lead))[:1]]
        is_bare = not markup.without_start(self.prompts[self._setting], lead).strip()
        if is_bare and any(word.startswith(THOUGHT) or markup.are_paired(last, word) for word in next_words):
            return lead[: lead.rindex(last)]  # Reasoning is opened in every prompt and in every turn.
        return lead

    @cached_property
    def role(self) -> str:
        """The part of the lead that announces the assistant, after the end of the user's turn."""
        asked_for = markup.after(self.lead, self._probe([], self._setting) or "") or ""
        return asked_for if asked_for.strip() else markup.without_start(self.lead, *markup.words(self.lead)[:1])

    @cached_property
    def prefills(self) -> dict[str, str]:
        """For each setting, the beginning of the turn that the prompt already holds."""
        return {setting: markup.without_start(prompt, self.lead) for setting, prompt in self.prompts.items()}

    def write(self, message: Message, setting: str | None = None) -> str:
        """The turn as the template writes it, with its end token."""
        setting = setting or self._setting
        turn = markup.without_start(self._render([self.shape(message)], setting), self.lead)
        # Some templates go on to prompt for another turn, unasked. The end token before that is this turn's.
        prompt, aside = self.prompts[setting], self._asides[setting]
        end = "".join(markup.words(prompt)[:1])
        for extra in (prompt, aside + end):
            again = markup.shared_end(extra, turn)
            turn = markup.without_end(turn, markup.without_start(again, end) if again == extra else again)
        return turn

    def attempt(self, message: Message) -> str:
        """As `write`, for a short message. The result is empty if the template refuses it."""
        try:
            return self._short(self.write(message))
        except TemplateError:
            return ""

    def followed(self, message: Message, role: str) -> str:
        """All that the template writes from the turn on, up to an unknown end token or the next message's text."""
        reply = {"role": role, "content": _QUESTION} | ({"tool_call_id": IDS[0]} if role == "tool" else {})
        unknown = {} if self.template.tokens["eos_token"] else {"eos_token": _QUESTION}
        text = self._probe([self.shape(message), reply], self._setting, **unknown) or ""
        return markup.without_start(text, self.lead).partition(_QUESTION)[0]

    def _learn_tools(self) -> str:
        """Offer as many of the tools as the template can describe. The result is its usual prompt."""
        for tools in (TOOLS, TOOLS[:2], None):
            self._tools = tools
            try:
                return self._usual_prompt()
            except TemplateError as error:
                self.call_error = self.call_error or error
        raise TemplateError(str(self.call_error))

    def _usual_prompt(self) -> str:
        """A variable that the template needs and a request does not have, such as a date, gets an empty text."""
        while True:
            try:
                return self._short(self._render([], "default", add_generation_prompt=True))
            except TemplateError as error:
                needed = re.search(r"'(\w+)' is undefined$", str(error))
                if not needed or needed[1] in self.own_variables or len(self.own_variables) == _MOST_VARIABLES:
                    raise
                self.own_variables[needed[1]] = ""

    def _learn_prompts(self) -> dict[str, str]:
        usual = self._learn_tools()
        prompts = {}
        for setting in THINKING:
            if (prompt := self._probe([], setting, add_generation_prompt=True)) is not None:
                start = max(prompt.rfind("".join(markup.words(usual)[:1])), 0)
                self._asides[setting] = prompt[:start].rstrip()
                prompts[setting] = prompt.removeprefix(self._asides[setting])
        return prompts

    def _learn_calls(self) -> int:
        """Find the manner in which calls show best. The result is how many show in one turn: 0, 1 or 2."""
        shown: dict[Manner, tuple[bool, ...]] = {}
        for named_ids, as_text, no_content in product((False, True), (False, True), ("", None)):
            self.manner = Manner(as_text, no_content, named_ids)
            try:
                text = self._render([self.shape(Message(calls=probe_calls()))], self._setting)
            except TemplateError as error:
                if self.manner == Manner():
                    self.call_error = error
                continue
            if TEXT in text and NAMES[0] in markup.without_start(text, self.prompts[self._setting]):
                shown[self.manner] = (f'\\"{TEXT}' not in text, f"'{KEYS[0]}'" not in text)
                if all(shown[self.manner]):
                    break
        self.manner = max(shown, key=shown.__getitem__, default=Manner())
        return 2 if shown and self._whole(Message(calls=probe_calls(2))).count(TEXT) == 4 else int(bool(shown))

    def _learn_reasoning(self) -> None:
        if THOUGHT not in self._whole(Message(ANSWER, THOUGHT)):
            self.manner = self.manner._replace(reasoning_as_part=True)
            text = self._whole(Message(ANSWER, THOUGHT))
            is_printed_list = f"'{THOUGHT}'" in text or f'"{THOUGHT}"' in text
            self.manner = self.manner._replace(reasoning_as_part=THOUGHT in text and not is_printed_list)

    def shape(self, message: Message) -> dict[str, Any]:
        """The message in the manner that the template wants."""
        manner = self.manner
        shaped: dict[str, Any] = {"role": "assistant", "content": message.content or ""}
        if message.calls:
            shaped["content"] = message.content or manner.no_content
            shaped["tool_calls"] = [self._shape_call(call, index) for index, call in enumerate(message.calls)]
        if message.reasoning and manner.reasoning_as_part:
            parts = [
                {"type": "thinking", "thinking": message.reasoning},
                {"type": "text", "text": message.content or ""},
            ]
            shaped["content"] = parts
        elif message.reasoning:
            shaped |= dict.fromkeys(_REASONING_KEYS, message.reasoning)
        return shaped

    def _shape_call(self, call: Call, index: int) -> dict[str, Any]:
        manner = self.manner
        needs_name = manner.named_ids and call.name not in call.id
        arguments = call.arguments
        with suppress(ValueError, RecursionError):  # Servers decode the arguments for the template, if they can.
            arguments = json.loads(arguments)
        if manner.arguments_as_text:
            arguments = json.dumps(arguments, ensure_ascii=False)
        return {
            "id": NAMED_ID.format(name=call.name, index=index) if needs_name else call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": arguments},
        }

    def _whole(self, message: Message) -> str:
        return self._probe([self.shape(message)], self._setting) or ""

    def _probe(self, messages: list[Any], setting: str, **variables: Any) -> str | None:
        with suppress(TemplateError):
            return self._short(self._render(messages, setting, **variables))
        return None

    def _short(self, text: str) -> str:
        if len(text) > _MOST_MARKUP:
            raise LimitError(f"{self.template.name}: the template writes over {_MOST_MARKUP:,} characters for one turn")
        return text

    def _render(self, messages: list[Any], setting: str, **variables: Any) -> str:
        """What the template writes after the user's question."""
        usual = {"tools": self._tools, "add_generation_prompt": False, **THINKING[setting], **self.own_variables}
        text = self.template.render(messages=[{"role": "user", "content": _QUESTION}, *messages], **usual | variables)
        if _QUESTION not in text:
            raise TemplateError(f"{self.template.name}: this is no chat template: it does not write the user's message")
        return text.partition(_QUESTION)[2].removeprefix(self._asides.get(setting, ""))

"""One task of llama-server: its tokens, and what can be told from them once it has ended."""

import re
from collections.abc import Iterable
from operator import itemgetter
from typing import Any

from unrender_cli.core.generation import ServerEvent, Source
from unrender_cli.core.lookup import Object, dig, list_at, text_at
from unrender_cli.core.message_builder import PIECE_WEIGHT
from unrender_cli.core.request import tools_of
from unrender_cli.inputs.events import with_short_words
from unrender_cli.inputs.logs.base import START_MISSING, LogContext
from unrender_cli.inputs.logs.unclaimed import Unclaimed
from unrender_cli.inputs.pending import Pending, whole_characters

_LAG = 8  # How many tokens the HTTP thread's lines may be behind the slot's.


class Task(Pending):
    def __init__(self, source: Source, context: LogContext, number: str) -> None:
        super().__init__(source, context.kind)
        self.id = f"{context.port}/{number}" if context.port and number else number
        self.in_journal = context.in_journal
        self.count = 0  # The number of the last token.
        self.lacks_start = False
        self.last_due = 0  # The number of the last token, where another line gives it.
        self.lost = 0  # Tokens whose lines are missing.
        self.launched = self.was_announced = self.released = self.removed = self.answered = False
        self.streamed: bool | None = None
        self.is_chat = True
        self.offers: Unclaimed[Object] = Unclaimed()  # The gist of the streamed requests that may be this one.
        self.sole_offer: Object | None = None
        self.had_offer = False
        self.final_text: str | None = None  # As a response body gives it.

    def text(self) -> str:
        return "".join(self.pieces)

    def add_following(self, tokens: list[tuple[str, str, str]]) -> bool:
        """Add the tokens after the first, which has been added, unless one of them is missing or has no text."""
        counters, _, pieces = zip(*tokens, strict=True)
        if int(counters[0]) != self.count or int(counters[-1]) != self.count + len(tokens) - 1 or not all(pieces):
            return False
        self.pieces += pieces[1:]
        self.weight += sum(map(len, pieces)) + PIECE_WEIGHT * len(pieces)
        self.count += len(tokens) - 1
        return True

    def set_request(self, body: Any, size: int = 0) -> None:
        super().set_request(body, size)
        self.streamed = bool(dig(body, "stream"))
        self.is_chat = tools_of(body) is not None

    def add_candidate_request(self, request: Object, size: int) -> None:
        """A streamed request is logged just after its first token, with nothing to say whose it is."""
        if self.streamed is None and self.launched and not (self.had_offer and self.count > _LAG):
            tools = tools_of(request)
            self.offers.add({"prompt": request.get("prompt")} if tools is None else {"messages": True, "tools": tools})
            self.sole_offer = None if self.had_offer else request
            self.had_offer = True
            self.context_weight += size

    def drop_context(self) -> None:
        super().drop_context()
        self.sole_offer = None

    def add_errors(self, errors: Iterable[ServerEvent]) -> None:
        for error in errors:
            self.clear_disconnect()
            self.add_event(with_short_words(error))

    def clear_disconnect(self) -> None:
        """The server cancels a task after an error too, and then the client has not left."""
        self.events = [event for event in self.events if event.topic != "disconnect"]

    def is_waiting_for_error(self) -> bool:
        """Whether the HTTP thread has let go of its text without a parse or an answer."""
        return self.count > 0 and self.removed and not (self.message or self.answered)

    def take_reply(self, message: Any) -> None:
        """The parse in a response, which alone has the calls' ids."""
        if message and not self.message:
            self.parse().add_openai(message)
        elif self.message:
            for call, sent in zip(self.message.calls.values(), list_at(message, "tool_calls"), strict=False):
                call.id = text_at(sent, "id") or call.id

    def likeliest(self, parses: Iterable[Object]) -> Object | None:
        """The parse whose words are most like this task's, if at least half of them are in its text."""
        own = _words(self.text())
        scored = [(_words(" ".join(_texts_of(parse))), parse) for parse in parses]
        fitting = [(len(words ^ own), parse) for words, parse in scored if 2 * len(words & own) >= len(words)]
        return min(fitting, key=itemgetter(0))[1] if fitting else None

    def complete(self, whole_texts: Iterable[str], template_events: Iterable[ServerEvent]) -> None:
        """`whole_texts` are the latest that the log gave as a reply so far, of any task."""
        self.pieces = whole_characters(self.pieces)
        if self.streamed is None and (request := self.offers.claim()):
            self.set_request(self.sole_offer or request)
            self.body = self.sole_offer
        for event in template_events:
            self.events = [*(other for other in self.events if other.topic != event.topic), event]
        if self.event("no_tool_support") and not self._lacked_tools():
            self.events = [event for event in self.events if event.topic != "no_tool_support"]
        if self.tools == []:  # Then no call can leak.
            self.events = [event for event in self.events if event.topic != "no_tool_parser"]
        if not self.is_chat:
            self.message = None  # It is logged, but the client gets the raw text.
        if not self.finish and not self.event("disconnect"):
            has_failed = self.event("error") or self.event("crash") or self.event("context_full")
            if (self.released or self.message) and not has_failed:
                self.set_stop_string("the generation stopped without an end token, and before the token limit")
                self.finish = "stop"
            else:
                self.mark_unfinished()
        if self.lacks_start:
            self._restore_start(whole_texts)
        self._weigh_damage()

    def _lacked_tools(self) -> bool:
        """llama.cpp misjudges some templates, so a tool's name in the prompt or the reply overrules it."""
        names = [text_at(tool, "function", "name") or text_at(tool, "name") for tool in self.tools or ()]
        shown = f"{self.prompt}{self.text()}"
        return bool(names) and not any(name and name in shown for name in names)

    def _restore_start(self, whole_texts: Iterable[str]) -> None:
        if self.final_text:
            self.pieces = [self.final_text]
            return
        text = self.text()
        for lag in range(min(_LAG, len(self.pieces))):
            known = "".join(self.pieces[: len(self.pieces) - lag])
            for whole in whole_texts:
                if known and (whole.endswith(known) or (not lag and text in whole)):
                    self.pieces.insert(0, whole[: whole.rfind(known)])
                    return
        self.add_input_warning("cut-log", START_MISSING)

    def _weigh_damage(self) -> None:
        text, lost = self.text(), self.lost + max(0, self.last_due - self.count)
        # A character that the token limit cut in two is no damage.
        garbled = "\ufffd" in (text[:-1] if self.finish == "length" else text)
        thinned = self.in_journal and "\n" in text
        if not (lost or garbled or thinned):
            return
        warn = self.add_input_warning
        parsed = [*self.message.content, *self.message.reasoning] if self.message else []
        if self.final_text and not self.hidden_tokens:
            if text != self.final_text:
                self.pieces = [self.final_text]
                warn("damaged-log", "the token lines are damaged, so the logged response was used", severity="note")
        elif lost:
            warn("damaged-log", f"the log lacks the lines of {lost} of this generation's tokens")
        elif garbled and not any("\ufffd" in part for part in parsed):
            warn("damaged-log", "the log lost some bytes of a character", text.index("\ufffd"))
        elif thinned and not self.hidden_tokens and any(part.strip() not in text for part in parsed):
            warn("damaged-log", "journald dropped empty lines or white space from this generation")
        elif thinned:
            warn("damaged-log", "journald drops empty lines, so newlines may be missing here", severity="note")


def _texts_of(parse: Object) -> Iterable[str]:
    calls = (text_at(call, "function", key) for call in list_at(parse, "tool_calls") for key in ("name", "arguments"))
    return filter(None, [text_at(parse, "content"), text_at(parse, "reasoning_content"), *calls])


def _words(text: str) -> set[str]:
    """Without escapes, since a parse and a raw text may spell a string differently."""
    return set(re.findall(r"\w+", re.sub(r"\\(?:u[0-9a-fA-F]{4}|.)", " ", text)))

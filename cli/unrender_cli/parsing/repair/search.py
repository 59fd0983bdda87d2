"""Looks for calls that end a text and are not quoted, while the text arrives."""

import re
from dataclasses import dataclass, field

from unrender import Format, Tools
from unrender.leaks import Calls, CallsReader, Flaw, Marker, markers_of
from unrender_cli.parsing.repair.markdown import Markdown

_MOST_CHARACTERS = 4 << 20  # Of the calls of one reply.
_MOST_TRIES = 50  # Each try may read the rest of the text, so a limit keeps the cost linear.
_NOT_SPACE = re.compile(r"\S")
_FENCE = re.compile(r"(`{3,9}|~{3,9})[\w+-]{0,20}+[ \t\r]{0,9}+\n\s{0,99}+")
_START_OF_FENCE = re.compile(r"(?:`{1,2}|~{1,2}|(?:`{3,9}|~{3,9})[\w+-]{0,20}+[ \t\r]{0,9}+)\Z")
_MENTION = re.compile(r"[<\[][^\s<>|]+[>\]] \w+(?:,? \w|[.,:;]\s)")  # A marker, and then a sentence goes on.
_LONGEST_MENTION = 80
_IN_A_FENCE_CLOSER = "`~ \t\r\n"

TOO_LONG = "the call is too long for the proxy to buffer"
_MID_SENTENCE = "the call is in the middle of a sentence"
_REASONS: dict[Flaw, str] = {
    "followed": "more text follows the call",
    "incomplete": "the call is incomplete or malformed",
    "guessed": "a value of the call would have to be guessed",
    "misnamed": "the tool's name would have to be guessed",
}


@dataclass(slots=True)
class _Candidate:
    """A place where calls may start, with the text from there on."""

    reader: CallsReader
    start: int
    is_unmarked: bool = False
    is_mid_sentence: bool = False
    means_call: bool = False  # The marker only opens calls, so any other text after it is a broken call.
    fence: str = ""
    beginning: str = ""
    pieces: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)  # The end of the text, while that may be the fence's closer.

    def feed(self, text: str) -> bool:
        """Add text. Return whether it may still be calls that can be repaired."""
        self.pieces.append(text)
        if len(self.beginning) < _LONGEST_MENTION and not self.reader.has_call:
            self.beginning += text[:_LONGEST_MENTION]
            if _MENTION.match(self.beginning, 0, _LONGEST_MENTION):
                return False
        if self.fence and (body := text.rstrip(_IN_A_FENCE_CLOSER)):
            text, self.unread = "".join(self.unread) + body, [text[len(body) :]]
        elif self.fence:
            self.unread.append(text)
            return True
        return self.reader.feed(text) and not (self.is_mid_sentence and self.reader.has_call)


class CallSearch:
    """The first call that is not quoted decides.

    If that call cannot be repaired, no later call is repaired, since a later call may be a value of the first.
    """

    def __init__(self, format: Format | None, tools: Tools | None, *, is_answer: bool) -> None:
        self._markers, self._tools = markers_of(format), tools
        self._unmarked_starts = self._markers.unmarked_starts(tools or ()) if is_answer else ()
        self._markdown = Markdown()
        self._rest = ""  # The end of the text, in which a marker may be starting.
        self._candidate: _Candidate | None = None
        self._tries = 0
        self._is_at_answer_start = is_answer
        self._thinking: frozenset[str] = frozenset()  # The `pairs` of the think tag that is open.
        self._has_think_tags = self._is_refused = False
        self.size = 0
        self.start: int | None = None  # Where calls that can be repaired may start.
        self.reason = ""  # Why a call cannot be repaired.

    def feed(self, text: str) -> None:
        self.size += len(text)
        if self._candidate and self.size - self._candidate.start > _MOST_CHARACTERS:
            self._candidate, self.start, self._tries = None, None, _MOST_TRIES
            self._refuse(TOO_LONG)
        while text:
            if not self._candidate:
                text = self._search(self._rest + text)
            elif self._candidate.feed(text):
                # After a mention of a marker, a real call may start before the mention is known to be no call.
                at = max(self._candidate.start + 1 - self.size + len(text), 0)
                if self.start is None and (marker := self._markers.search(text, at)):
                    self.start = self.size - len(text) + marker.start
                return
            else:
                text = self._drop(self._candidate, self._candidate.reader.flaw)

    def finish(self, hint: str | None) -> Calls | None:
        """Return the calls that end the text. They start at `start`."""
        while candidate := self._candidate:
            read = candidate.reader.finish(hint)
            flaw = read.flaw or self._flaw_without_markers(candidate, read)
            if not (flaw or candidate.is_mid_sentence):
                return read
            candidate.reader.has_call |= bool(read.calls)
            rest = self._drop(candidate, flaw or "followed")
            if flaw == "followed":  # A think tag may show that these calls were a draft of later calls.
                self.size -= len(rest)
                self.feed(rest)
        return None

    def _flaw_without_markers(self, candidate: _Candidate, read: Calls) -> Flaw | None:
        if candidate.is_unmarked and any(map(self._markers.may_open, read.texts)):
            return "followed"
        return None if "".join(candidate.unread).strip() == candidate.fence else "incomplete"

    def _search(self, text: str) -> str:
        """Skip to the next place where calls may start. Return the text from that place on."""
        self._rest, self.start, at = "", None, 0
        while at < len(text) and self._tries < _MOST_TRIES:
            marker = self._markers.search(text, at)
            if self._is_at_answer_start and (first := _NOT_SPACE.search(text, at)):
                self._markdown.add(text[at : first.start()])
                at = first.start()
                if not (marker and marker.start == at) and (body := self._try_unmarked(text[at:])) is not None:
                    return body
            if marker is None:
                self._markdown.add(text[at:])
                break
            self._markdown.add(text[at : marker.start])
            if marker.kind == "partial":
                self._rest = text[marker.start :]
                may_open = self._markers.may_open(self._rest) and self._may_start_here(self._rest)
                may_be_unmarked = self._is_at_answer_start and self._may_be_unmarked(self._rest)
                if (may_open or may_be_unmarked) and not self._quotation():
                    self.start = self.size - len(self._rest)
                break
            self._is_at_answer_start, at = False, marker.end
            if self._is_quoting_a_turn(marker, text[marker.start : at]):
                self._refuse(_MID_SENTENCE)
                self._has_think_tags = True  # So that no closer ends the refusal.
                self._markdown.add(text[marker.start : at])
            elif marker.kind != "opener":
                self._take_tag(marker, text[marker.start : at])
            elif self._try_opener(marker, text[marker.start : at], self.size - len(text) + marker.start):
                return text[marker.start :]
        return ""

    def _try_unmarked(self, text: str) -> str | None:
        """Return the text to read as a call with no markers, "" to wait for more text, or None if it is no call."""
        fence = _FENCE.match(text)
        opener, body = (fence[0], text[fence.end() :]) if fence else ("", text)
        if not (self._may_be_unmarked(body) or _START_OF_FENCE.match(text)) or self._quotation():
            self._is_at_answer_start = False
            return None
        self.start = self.size - len(text)
        if not body.startswith(self._unmarked_starts):
            self._rest = text
            return ""
        reader = CallsReader(self._markers.unmarked, self._tools)
        self._candidate = _Candidate(reader, self.start, True, fence=fence[1] if fence else "", pieces=[opener])
        self._is_at_answer_start = False
        return body

    def _may_be_unmarked(self, text: str) -> bool:
        """Whether a text starts like a call with no markers, or may still grow into such a start."""
        return any(text.startswith(start) or start.startswith(text) for start in self._unmarked_starts)

    def _try_opener(self, marker: Marker, opener: str, start: int) -> bool:
        is_in_place, is_word = self._may_start_here(opener), opener[0].isalpha()
        if self._is_refused or (is_word and not is_in_place):
            self._markdown.add(opener)
        elif quotation := self._quotation():
            self._markdown.add(opener)
            self.reason = f"the call is inside {quotation}"
        else:
            reader = CallsReader(marker.formats, self._tools)
            means_call = is_in_place and not (is_word or any(each.spec.messages.open for each in marker.formats))
            self._candidate = _Candidate(reader, start, is_mid_sentence=not is_in_place, means_call=means_call)
            self.start = start if is_in_place else None
        return self._candidate is not None

    def _is_quoting_a_turn(self, marker: Marker, tag: str) -> bool:
        """Whether a marker of a turn is in the middle of a sentence. The calls of that turn are then quoted too."""
        is_header = any(each.spec.messages.open for each in marker.formats)
        is_of_turn = is_header or marker.kind in ("think", "think-close", "answer")
        is_after_word = self._markdown.ends_with(" ") and not self._may_start_here(tag)
        return is_of_turn and tag[0] in "<[" and is_after_word and not (self._is_refused or self._quotation())

    def _may_start_here(self, opener: str) -> bool:
        """Whether calls may start here. A word such as `Action:` must start a line, as any sentence may start so."""
        markdown = self._markdown
        is_in_place = markdown.is_at_line_start or (markdown.is_after_sentence and not opener[0].isupper())
        return is_in_place and not self._is_refused

    def _quotation(self) -> str:
        return "think tags" if self._thinking else self._markdown.quotation()

    def _take_tag(self, marker: Marker, tag: str) -> None:
        is_text = self._markdown.ends_with("`") if self._thinking else bool(self._markdown.quotation())
        # A closer with no opener shows that the prompt opened the reasoning.
        closes = marker.pairs & self._thinking or not (self._has_think_tags or tag[0].isalpha())
        if marker.kind == "think-close" and closes and not is_text:
            self._is_refused &= self._has_think_tags
            self._markdown, self._thinking, self._has_think_tags = Markdown(), frozenset(), True
            self._is_at_answer_start = bool(self._unmarked_starts)
        elif marker.kind == "think" and not is_text:
            self._thinking, self._has_think_tags = self._thinking or marker.pairs, True
        else:
            ends_line = marker.kind.endswith("close") or self._markdown.is_at_line_start
            self._markdown.add("\n" if ends_line and not (is_text or tag[0].isalpha()) else tag)

    def _drop(self, candidate: _Candidate, flaw: Flaw) -> str:
        """Give up a candidate. Return the text that has to be searched again."""
        if candidate.reader.has_call or candidate.means_call:
            self._refuse(_MID_SENTENCE if candidate.is_mid_sentence else _REASONS[flaw])
        self._candidate, self.start, self._tries = None, None, self._tries + 1
        text = "".join(candidate.pieces)
        self._markdown.add(text[0])
        return text[1:]

    def _refuse(self, reason: str) -> None:
        self._is_refused, self.reason = True, reason

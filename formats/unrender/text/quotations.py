"""Markdown's code spans and fences, in which a marker is only quoted.

A Markdown parser would not do: the text arrives in pieces, and models open fences in the middle of a line.
"""

import re
from bisect import bisect
from typing import Final

from unrender.text.markers import is_mention

# Verdicts on the code that was open at a marker.
UNWATCHED: Final = 0
OPEN: Final = 1
CLOSED: Final = 2  # The fence has closed, and only whitespace has followed.
QUOTED: Final = 3  # The span has closed, or the fence has and text follows.
UNCLOSED: Final = 4  # It never closes.

_TOKEN: Final = re.compile(r"[`<](?:(?<=`)`{0,15}+|(?<=<)/?s>)")
_MENTIONED_FENCE: Final = re.compile(r"""[.,;)"']|[ \t]{1,4}+(?:\S{1,20}+[ \t]\S|[a-z]{1,20}+[.,;:)]\s)""")
_INNER_FENCE: Final = re.compile(r"[\w+-]{1,20}+\r?\n")
_FENCE_LINE: Final = re.compile(r"(?m)^[ \t]*+`{3,}+|(?<!`)`{3,}+[\w+-]*+[ \t\r]*+(?:$|[<\[])")
_NO_CLOSER: Final = re.compile(r"""[A-Za-z"']""")
_OPENS_A_FENCE: Final = re.compile(r"(?:(?<=[:：]\n)|(?<=[:：]\n\n))`++\n\S|`++[A-Za-z]")
_OPENS_A_SPAN: Final = re.compile(r"(?<=\s)`++[A-Za-z0-9]")
_NOT_SPACE: Final = re.compile(r"\S")
_AHEAD: Final = 48  # No pattern above looks further.
_BEHIND: Final = 17  # The longest run of backticks, and a character.
_MAX_PIECES: Final = 8


class Prose:
    """Tracks which code span or fence is open in a text. It scans in batches, since few pieces hold code."""

    def __init__(self) -> None:
        self.opener = ""  # The backticks that are open.
        self.may_hold_code = False
        self.is_fence = False
        self.is_struck = False  # HTML's `<s>` is open, whose closer looks like an end token.
        self.verdict = UNWATCHED
        self._has_inner_fence = False  # Models put fences inside a fenced Markdown file, all of one length.
        self._closed_at = 0
        self._pieces: list[str] = []
        self._behind = ""

    def add(self, text: str) -> None:
        if "`" in text:
            self.may_hold_code = True
        self._pieces.append(text)
        if len(self._pieces) > _MAX_PIECES:
            self.read(None)

    def read(self, following: str | None) -> None:
        """Scan the added pieces. `following` represents the next marker: "" at the end, and None if unknown."""
        pos = len(self._behind)
        text = self._behind + "".join(self._pieces)
        stop = max(len(text) - _AHEAD, pos) if following is None else len(text)
        if self.opener or self.verdict or "`" in text or "s>" in text:
            whole = text + (following or "")
            while pos < stop:
                pos = self.scan(whole, pos, stop)
            stop = pos
            if following and self.verdict == CLOSED:
                self.verdict = QUOTED
        self._behind = text[:stop][-_BEHIND:]
        self._pieces = [text[stop:]] if stop < len(text) else []

    @property
    def ends_a_line(self) -> bool:
        """Whether the text before the current marker ends with a line break."""
        self.read("<")
        return self._behind.endswith("\n")

    def ends_with(self, character: str) -> bool:
        return (self._pieces[-1] if self._pieces else self._behind).endswith(character)

    @property
    def has_just_opened_a_span(self) -> bool:
        """Whether the last thing read is the opener of a code span. Three backticks in mid-line may be one."""
        before = self._behind.rstrip("`")
        return self._behind == before + self.opener and not (self.is_fence and before[-1:] in "\n")

    def look_ahead(self, text: str, pos: int, is_complete: bool) -> tuple[int, int]:
        """Return the verdict on the open code in `text` from `pos` on, and the offset of its closer."""
        probe = Prose()
        probe.opener, probe.is_fence, probe.verdict = self.opener, self.is_fence, OPEN
        probe.scan(text, pos, len(text) if is_complete else len(text) - _AHEAD)
        return probe.verdict, probe._closed_at

    def scan(self, text: str, pos: int, stop: int) -> int:
        """Read the tokens that start before `stop`, or up to a final verdict. Return where to continue."""
        is_watched = self.verdict in (OPEN, CLOSED)
        while pos < stop and not (is_watched and self.verdict >= QUOTED):
            if self.verdict == CLOSED:
                if _NOT_SPACE.search(text, pos, stop) is None:
                    return stop
                self.verdict = QUOTED
                continue
            found = _TOKEN.search(text, pos, stop + _AHEAD)
            at = found.start() if found and found.start() < stop else stop
            if self.opener and not self.is_fence and self._span_is_abandoned(text, pos, at):
                self._end(UNCLOSED)
            pos = at
            if found and at < stop:
                pos = found.end()
                self._take(found[0], text, at, pos)
        return pos

    def _span_is_abandoned(self, text: str, pos: int, end: int) -> bool:
        """Whether an open span ends unclosed: at the end of its line, or at a blank line if it holds a call."""
        if self.verdict == OPEN:
            return text.find("\n\n", max(pos - 1, 0), end) >= 0
        return text.find("\n", pos, end) >= 0

    def _take(self, token: str, text: str, start: int, end: int) -> None:
        if token[0] == "<":
            if not self.opener:
                self.is_struck = token == "<s>"
            return
        if self.opener:
            closes = token.startswith(self.opener) if self.is_fence else token == self.opener
            if (
                self.verdict == OPEN
                and closes
                and (_OPENS_A_FENCE if self.is_fence else _OPENS_A_SPAN).match(text, start)
            ):
                self._end(UNCLOSED)
            else:
                if closes:
                    self._close(text, start, end)
                return
        self.is_fence = len(token) >= 3 and not _MENTIONED_FENCE.match(text, end)
        self.opener, self._has_inner_fence = token, False

    def _close(self, text: str, start: int, end: int) -> None:
        if self.is_fence and _NO_CLOSER.match(text, end):
            self._has_inner_fence = self._has_inner_fence or bool(_INNER_FENCE.match(text, end))
        elif self._has_inner_fence and self.verdict != OPEN:
            self._has_inner_fence = False
        else:
            self._closed_at = start
            self._end(CLOSED if self.is_fence else QUOTED)

    def _end(self, verdict: int) -> None:
        self.opener = ""
        if self.verdict == OPEN:
            self.verdict = verdict


class Quotations:
    """Finds which markers of a complete text are quoted. Ask about the markers from left to right."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._has_code = "`" in text
        self._prose = Prose()
        self._pos = 0
        self._quoted_until = 0
        self._fence_lines: list[int] | None = None

    def holds(self, start: int, end: int, in_last_fence: bool = True) -> bool:
        """Whether the marker stands in quotes, in a code span or in a closed fence.

        Without `in_last_fence`, a fence that ends the text quotes nothing.
        """
        if start < self._quoted_until or self.is_mention(start, end):
            return True
        if not self._opener_at(start):
            return False
        verdict, closer = self._prose.look_ahead(self._text, start, True)
        if verdict == QUOTED or (verdict == CLOSED and in_last_fence):
            self._quoted_until = closer
            return True
        self._prose.opener = ""
        return False

    def is_mention(self, start: int, end: int) -> bool:
        """Whether the marker stands alone between quotes or backticks, and not between two pieces of code."""
        if not is_mention(self._text, start, end):
            return False
        return self._text[end] != "`" or bool(self._backticks_around(start, end) and self._opener_at(start))

    def holds_closer(self, start: int, end: int, in_reasoning: bool) -> bool:
        """Whether a closer of reasoning is quoted. If it is not, a new text begins after it.

        Unless the closer is known to be `in_reasoning`, any code can quote it, if that code clearly ends after it.
        """
        if in_reasoning:
            opener = self._opener_at(start)
            is_quoted = bool(opener) and opener == self._backticks_around(start, end)
        else:
            is_quoted = self.is_mention(start, end) or (self.holds(start, end) and self._needs_an_opener(end))
        if not is_quoted:
            self._prose.opener, self._quoted_until = "", 0
        return is_quoted

    def _needs_an_opener(self, start: int) -> bool:
        """Whether the text from `start` on closes code that it does not open, as a complete answer would not."""
        text = self._text
        if not self._prose.is_fence:
            rest = text[max(start, self._quoted_until - _AHEAD) : self._quoted_until]
            return rest.isspace() or not rest.endswith(" ")
        if self._fence_lines is None:
            self._fence_lines = [found.end() for found in _FENCE_LINE.finditer(text)]
        return (len(self._fence_lines) - bisect(self._fence_lines, start + 1)) % 2 == 1

    def _backticks_around(self, start: int, end: int) -> str:
        """Return the backticks on both sides of a marker, or "" if the two sides differ."""
        before, after = self._text[max(start - _BEHIND, 0) : start], self._text[end : end + _BEHIND]
        run = before[len(before.rstrip("`")) :]
        return run if len(run) == len(after) - len(after.lstrip("`")) else ""

    def _opener_at(self, place: int) -> str:
        if self._has_code:
            self._pos = self._prose.scan(self._text, self._pos, place)
        return self._prose.opener

"""A cursor over a text that arrives in chunks. It alone decides what has to wait for more.

Readers are generators. They ask the scanner about the text at the cursor, and yield when the answer is `MORE`.
"""

import re
from collections.abc import Generator
from functools import lru_cache
from io import StringIO
from typing import Final, TypeVar

from unrender.engine.scan.patterns import MORE, NOTHING, Choice, Rule
from unrender.errors import LimitError, UnrenderError
from unrender.text.end_tokens import EndTokens

_Result = TypeVar("_Result")
Reader = Generator[None, None, _Result]

MAX_GENERATION: Final = 64 * 1024 * 1024
TOO_LONG: Final = "the generation is longer than the limit of 64 MiB"

_MAX_RESCANNED_CHARS: Final = 512
_MAX_CACHED_CHARS: Final = 100
_NO_END_TOKENS: Final = EndTokens(())
_NO_MATCH_YET: Final = next(re.finditer("", ""))


def _find(choice: Choice, text: str, pos: int, is_anchored: bool) -> re.Match[str] | None:
    return choice.growing.match(text, pos) if is_anchored else choice.growing.search(text, pos)


_find_cached: Final = lru_cache(maxsize=4096)(_find)  # The same markers, names and keys come in every stream.


class Scanner:
    """The cursor. Several attributes are public because readers use them for each token."""

    def __init__(self, endings: EndTokens = _NO_END_TOKENS) -> None:
        self.text = ""  # The part of the input that is in view.
        self.base = 0  # The offset of `text` in the input.
        self.pos = 0
        self.done = False
        self.finish: str | None = None  # Why the generation ended. Only for a reader at the very end.
        self.ending = ""  # Kept out of view: end tokens, or a few characters that may become a marker.
        self.found = _NO_MATCH_YET  # The last match.
        self.run = ""  # The text that the last search passed.
        self.keeping = 0  # How many readers need `since` to reach back to where they began.
        self.kept: StringIO | None = None
        self._kept_from = 0
        self._endings = endings
        self._backlog: list[str] = []
        self._backlog_size = 0

    def push(self, chunk: str) -> bool:
        """Add input. False means that the readers need not look yet."""
        undecided = len(self.text) + len(self.ending)
        if self.done or self.base + undecided + self._backlog_size + len(chunk) > MAX_GENERATION:
            raise self._refusal()
        if undecided > _MAX_RESCANNED_CHARS:
            # To keep the cost linear, a long undecided text is scanned again only after it has grown by an eighth.
            self._backlog.append(chunk)
            self._backlog_size += len(chunk)
            if self._backlog_size * 8 < undecided:
                return False
            chunk = self._take_backlog()
        if self.ending or not self._endings.first_characters.isdisjoint(chunk):
            self.text, self.ending = self._endings.split_growing(self.text + self.ending + chunk)
        else:
            self.text += chunk  # This copy is cheap: the text is short, or has grown by an eighth.
        return True

    def close(self, chunk: str, finish: str | None) -> None:
        """Add the last of the input."""
        if self.done:
            raise self._refusal()
        if self.text or self.ending:
            chunk = self.text + self.ending + self._take_backlog() + chunk
        self.text, self.ending = self._endings.split(chunk)
        self.done = True
        self.finish = finish

    def _take_backlog(self) -> str:
        backlog = "".join(self._backlog)
        self._backlog, self._backlog_size = [], 0
        return backlog

    def _refusal(self) -> UnrenderError:
        return UnrenderError("this Parser has finished; create a new Parser") if self.done else LimitError(TOO_LONG)

    def release(self) -> str:
        """Discard the consumed text, unless a reader keeps it. Return the text that is still undecided."""
        text, pos = self.text, self.pos
        if not self.keeping:
            self.kept = None
        elif self.kept is None:
            self.kept, self._kept_from = StringIO(newline=""), self.base
        if pos:
            if self.kept is not None:
                self.kept.write(text[:pos])
            self.base += pos
            self.text, self.pos = text[pos:], 0
        return self.text or self.ending

    def rewind(self, start: int) -> None:
        """Go back into kept text. Only for input that is complete."""
        self.text = self.since(start) + self.take_rest()
        self.base, self.pos, self.kept = start, 0, None

    @property
    def stopped(self) -> bool:
        """Whether the input is complete, and it was the model that ended it."""
        return self.done and (self.finish == "stop" or (self.finish is None and bool(self.ending)))

    @property
    def offset(self) -> int:
        return self.base + self.pos

    @property
    def held(self) -> int:
        return len(self.text) - self.pos + len(self.ending) + self._backlog_size

    def since(self, start: int) -> str:
        """Return the input from an offset to the cursor."""
        if start >= self.base or self.kept is None:
            return self.text[start - self.base : self.pos]
        self.kept.seek(start - self._kept_from)
        return self.kept.read() + self.text[: self.pos]

    def behind(self) -> str:
        """Return the three characters before the cursor, as far as they are kept."""
        return self.since(max(self.offset - 3, self.base if self.kept is None else self._kept_from))

    def match(self, choice: Choice, ahead: int = 0) -> Rule:
        """Return the rule that matches at the cursor, or `ahead` characters after it. Consume nothing."""
        text, pos = self.text, self.pos + ahead
        if self.done:
            found = (choice.compiled_complete or choice.complete).match(text, pos)
        elif pos == len(text):
            return MORE
        else:
            found = (_find_cached if len(text) <= _MAX_CACHED_CHARS else _find)(choice, text, pos, True)
        if found is None:
            return NOTHING
        self.found = found
        return choice.rules[found.lastindex or 0]

    def search(self, choice: Choice) -> Rule:
        """Move to the next place where a rule matches or still may. `run` is the text passed on the way."""
        text, pos = self.text, self.pos
        if pos >= len(text):
            found = None
        elif self.done:
            found = (choice.compiled_complete or choice.complete).search(text, pos)
        else:
            found = (_find_cached if len(text) <= _MAX_CACHED_CHARS else _find)(choice, text, pos, False)
        if found is None:
            self.run, self.pos = text[pos:], len(text)
            return NOTHING if self.done else MORE
        self.found = found
        self.pos = start = found.start()
        self.run = text[pos:start]
        return choice.rules[found.lastindex or 0]

    def accept(self, rule: Rule) -> None:
        """Consume the last match."""
        self.pos = self.found.end(rule.last_group)

    def captured(self, rule: Rule, name: str) -> str | None:
        group = rule.groups.get(name)
        return self.found[group] if group else None

    def take(self, run: re.Pattern[str]) -> str:
        """Consume what `run` matches at the cursor. A run may stop anywhere and go on with the next chunk."""
        found = run.match(self.text, self.pos) if self.pos < len(self.text) else None
        if found is None:
            return ""
        taken = found[0]
        self.pos += len(taken)
        return taken

    def take_rest(self) -> str:
        rest = self.text[self.pos :]
        self.pos = len(self.text)
        return rest

    def ran_out(self, choice: Choice, ahead: int = 0) -> bool:
        """Whether nothing matched only because the input ended too soon."""
        if not self.done:
            return False
        found = choice.growing.match(self.text, self.pos + ahead)
        return self.pos + ahead == len(self.text) if found is None else choice.rules[found.lastindex or 0] is MORE

"""Runs a reader's rules over blocks of a log.

A reader is a set of methods marked with `@rule`. The rules' patterns are joined into one, which runs over a whole
block, so a line that no rule wants costs no Python at all.
"""

import re
from collections.abc import Callable
from typing import ClassVar, TypeVar

from unrender_cli.core.generation import InputProblem, Item, Source
from unrender_cli.inputs.blocks import LIMIT, OVER_LIMIT, Backlog, Block
from unrender_cli.inputs.logs.terminal import without_colour

Handler = TypeVar("Handler", bound=Callable[..., None])

END = "\0end of input"  # A line that is put after the last, so that the last record ends as the others do.
_SNIFF_CHARS = 512  # Enough, as a rule, to see whose lines a block holds.
_LONG = 1 << 17
_REPLY_KEY = "id|choices|object|created(?:_at)?|model|role|message|type|index|content|error|tool_calls|finish_reason"
# How a reply starts that a client has saved: as JSON, as an event of a stream, or as a printed object.
SAVED_REPLY_START = rf"""(?:[A-Za-z ]{{1,30}}+: )?(?:\[?\s*+\{{\s*+(?:["'](?:{_REPLY_KEY})["']|\Z)|[A-Z]\w++\(\w++=)"""
_SAVED_REPLY_GOES_ON = rf"""[ \t]++["'{{\[}}\])]|[}}\])]|data: |event: |$|{SAVED_REPLY_START}"""


def rule(pattern: str) -> Callable[[Handler], Handler]:
    """Call this method, with the pattern's groups, for each line that has the pattern after the reader's `HEAD`.

    A pattern stops before its last newline. One that spans lines also matches at `\\Z`, and then waits for more.
    """

    def mark(handler: Handler) -> Handler:
        handler.__dict__["pattern"] = pattern
        return handler

    return mark


def lines_until(next_record: str) -> str:
    """A pattern with one group: all text up to the next record."""
    return rf"(.*+(?:\n(?!{next_record}|{END}).*+)*+)"


class RuleScanner:
    ANY_LINE: ClassVar[re.Pattern[str]]  # Any line of this server.
    OTHER_RECORD: ClassVar[str] = "(?!)"  # The start of a line that is no sign, since others write the like.
    HEAD: ClassVar[str] = ""  # What comes before the message on a line. Its only groups are named ones.
    OPEN_TEXT: ClassVar[str] = "(?!)"  # Found in a line that may end in a model's text, and so in its CR.
    VERBATIM: ClassVar[bool] = False  # The server writes no colour codes, so one may be the model's.

    _pattern: ClassVar[str]
    _handlers: ClassVar[dict[int | None, tuple[Callable[..., None], tuple[int, ...]]]]

    def __init_subclass__(cls) -> None:
        """Join the rules, those of a base class first. An empty group at the end of each tells which one matched."""
        super().__init_subclass__()
        members = (member for base in reversed(cls.__mro__) for member in vars(base).values())
        rules = [method for method in members if callable(method) and hasattr(method, "pattern")]
        own_lines = "|".join(f"(?:{method.pattern})()" for method in rules) or "(?!)"
        saved_reply = rf"(?={SAVED_REPLY_START})(?!{cls.OTHER_RECORD})(.*+(?:\n(?={_SAVED_REPLY_GOES_ON}).*+)*+)()"
        cls._pattern = rf"\n(?:{cls.HEAD}(?:{own_lines})|{saved_reply})"
        cls._handlers, marker = {}, cls.HEAD.count("(?P<")
        for method in [*rules, cls._saved_reply]:
            first, marker = marker + 1, marker + method.__code__.co_argcount
            cls._handlers[marker] = method, (marker, marker, *range(first, marker))  # Two extra, to get a tuple.

    def __init__(self, locate: Callable[[int], Source], first_lines: str) -> None:
        self.done: list[Item] = []
        self.saved_replies: list[tuple[Source, str]] = []  # Lines amid the log that the server did not write.
        self.match: re.Match[str]  # Of the rule that is running.
        self._locate = locate
        self._backlog = Backlog()
        self._long_record = ""  # The start of the record that fills the backlog, while it is known to go on.
        self._strips_colour = not (self.VERBATIM and self.ANY_LINE.search(first_lines))
        self._returns = int(first_lines.count("\r\n") == first_lines.count("\n"))  # CRs before each newline.
        self._counted = self._line = 0

    @classmethod
    def wrote(cls, text: str) -> bool:
        return any(cls.ANY_LINE.search(without_colour(part)) for part in (text[:_SNIFF_CHARS], text))

    @classmethod
    def starts_record(cls, line: str) -> bool:
        return bool(cls.ANY_LINE.match(line) or re.match(cls.OTHER_RECORD, line))

    def scan(self, block: Block) -> None:
        text = self._with_plain_newlines(without_colour(block.text) if self._strips_colour else block.text)
        if self._long_record and self._goes_on(text):
            self._stow(text)
        else:
            self._long_record = ""
            if self._backlog.add(Block(text, block.line)):
                self._run_rules()

    def scan_rest(self) -> None:
        """Take the last record to be whole."""
        self._run_rules(f"{END}\n")

    def source(self) -> Source:
        """Where the running rule's line is."""
        return self._locate(self._match_line())

    def _saved_reply(self, text: str) -> None:
        self.saved_replies.append((self.source(), text))

    def _match_line(self) -> int:
        start = self.match.start()
        self._line += self.match.string.count("\n", self._counted, start)
        self._counted = start
        return self._line

    def _with_plain_newlines(self, text: str) -> str:
        """Line ends may change in mid-file. A model's own CRs stay, so only a line without its text shows a change."""
        if "\r" not in text or "\r\n" not in text:  # The search for one character is much faster.
            self._returns = 0
            return text
        lines, ending = text.split("\n"), "\r" * self._returns + "\n"
        if self._returns and text.count(ending) == len(lines) - 1 and f"\r{ending}" not in text:
            return text.replace(ending, "\n")
        for index, line in enumerate(lines[:-1]):
            returns = len(line) - len(line.rstrip("\r"))
            if returns < self._returns or (returns > self._returns and self._is_servers_own(line)):
                self._returns = returns
            lines[index] = line[: len(line) - self._returns]
        return "\n".join(lines)

    def _is_servers_own(self, line: str) -> bool:
        return bool(self.ANY_LINE.match(line.rstrip("\r"))) and not re.search(self.OPEN_TEXT, line)

    def _goes_on(self, text: str) -> bool:
        """Whether all these lines belong to the long record, which is told without putting it together."""
        abridged = f"{self._long_record}\n{text}"
        match = re.match(self._pattern, abridged, re.MULTILINE)
        return match is not None and match.end() == len(abridged)

    def _stow(self, text: str) -> None:
        self._backlog.stow(text)
        if self._backlog.size > LIMIT:
            self.done.append(InputProblem(self._locate(self._backlog.line), f"this record {OVER_LIMIT}"))
            self._backlog, self._long_record = Backlog(), ""

    def _run_rules(self, ending: str = "") -> None:
        self._long_record = ""
        text = f"\n{self._backlog.text()}{ending}"
        self._counted, self._line, self._backlog = 0, self._backlog.line, Backlog()
        handlers, size = self._handlers, len(text)
        for match in re.finditer(self._pattern, text, re.MULTILINE):
            self.match = match
            if match.end() < size:
                handler, groups = handlers[match.lastindex]
                handler(self, *match.group(*groups)[2:])
            elif size - match.start() > LIMIT:
                self.done.append(InputProblem(self.source(), f"this record {OVER_LIMIT}"))
            elif not ending:
                self._backlog = Backlog(text[match.start() + 1 :], self._match_line())
                if self._backlog.size > _LONG:
                    self._long_record = text[match.start() : match.start() + _SNIFF_CHARS].rstrip("\n")

"""The rows of the TOML files in this folder, and how a message is matched with them."""

import re
from collections import Counter
from functools import cache, cached_property

from unrender_cli.core.generation import COMMON_WORDS, GENERAL_FORM, WRAPPER, Explanation
from unrender_cli.core.lookup import Object, load_table
from unrender_cli.core.servers import SERVERS, known_server
from unrender_cli.inputs import slog

# The files that are no server's. Each program passes on the words of those before it.
_OTHER_WRITERS = ("any", "hosted", "gateways", "clients")
_GENERAL = {"forms": GENERAL_FORM, "wordings": COMMON_WORDS}  # The files of errors that any program may write.
_PLACEHOLDERS = {
    "<prompt>": r"(?P<prompt>\d{1,12})",
    "<context>": r"(?P<context>\d{1,12})",
    "<tool>": r"(?P<tool>.{1,200})",
    "<name>": r"(?P<tool>\S{1,200})",
    "<parser>": r"(?:(?<![\w.-])(?P<parser>[\w.-]{1,40}+))?",
    "<generated>": r"(?P<generated>(?s:.*))",
    "<shortest>": r"(?P<generated>(?s:.*?))",
    "<line>": r"(?P<generated>[^\n]*)",
    "<quoted>": rf"(?P<quoted>{slog.VALUE})",
}
# A message may have been printed inside a string, or typed again.
_IN_PLAIN_TEXT = {"…": r".{0,300}?", **dict.fromkeys("'\"`", r"""\\{0,7}+['"`‘’“”]""")}
_NOT_LITERAL = re.compile(f"({'|'.join([*_PLACEHOLDERS, *_IN_PLAIN_TEXT])})")
_START_CHARS = 14
_DISTINCT_CHARS = 36
# A message is similar to a text if it has this many of the text's runs of words, and this share of them.
_RUN_WORDS, _FEWEST_RUNS, _SIMILAR_SHARE, _SIMILAR_CHARS = 3, 4, 0.4, 600
SEARCHED_CHARS = 4000  # A program says what is wrong within this many characters. After them it only quotes.


class Row:
    """One known message. Its patterns are compiled only when a message holds one of its keywords."""

    def __init__(self, writer: str, keys: Object) -> None:
        self.writer, self.keys = writer, keys
        text = keys.get("text", ())
        texts = [text] if isinstance(text, str) else text
        # People cut a long message before its details.
        self.texts: list[str] = [each.rstrip(": ") if len(each) > _DISTINCT_CHARS else each for each in texts]
        self.keywords: list[str] = keys.get("keywords") or [
            max(_NOT_LITERAL.split(each), key=len) for each in self.texts
        ]

    @cached_property
    def sources(self) -> list[str]:
        """The regular expressions of this row."""
        if "pattern" in self.keys:
            return [re.sub("|".join(_PLACEHOLDERS), lambda name: _PLACEHOLDERS[name[0]], self.keys["pattern"])]
        special = _PLACEHOLDERS | _IN_PLAIN_TEXT
        return [
            "".join(special.get(part) or re.escape(part) for part in _NOT_LITERAL.split(text)) for text in self.texts
        ]

    @property
    def starts(self) -> list[str]:
        """Regular expressions for how the texts start. These compile much faster than the complete texts."""
        firsts = [_NOT_LITERAL.split(text)[0] for text in self.texts]
        if not firsts or min(map(len, firsts)) < _START_CHARS:
            return self.sources
        return [re.escape(first[:_START_CHARS]) for first in firsts]

    @cached_property
    def distance(self) -> int:
        """How far the words are from the cause. The innermost program knows best what went wrong."""
        if self.keys.get("is_wrapper"):
            return WRAPPER
        if self.writer in _GENERAL:
            return _GENERAL[self.writer]
        if self.writer in _OTHER_WRITERS:
            return 2 + _OTHER_WRITERS.index(self.writer)
        return int(all(known.runs != self.writer for known in SERVERS.values()))

    @property
    def explanation(self) -> Explanation | None:
        keys = self.keys
        if "cause" not in keys:
            return None
        return Explanation(keys["cause"], keys["side"], tuple(keys.get("other_sides", ())), keys.get("next_step", ""))

    def search(self, message: str) -> re.Match[str] | None:
        """The known words must start early, so that the cost stays linear. What they quote may go on."""
        for pattern in map(_compiled, self.sources):
            if len(message) <= SEARCHED_CHARS or "part" not in self.keys:
                matches = pattern.finditer(message, 0, SEARCHED_CHARS)
                found = next((each for each in matches if not _is_template_source(message, each.start())), None)
            else:
                found = pattern.search(message[:SEARCHED_CHARS] + message[-SEARCHED_CHARS:])
                found = found and pattern.match(message, found.start())
            if found:
                return found
        return None


def _is_template_source(message: str, start: int) -> bool:
    """A pasted chat template holds the words of every error that it can raise."""
    return bool(re.search(r"raise_exception\([^)\n]*\Z", message[max(start - 100, 0) : start]))


def best_match(message: str, server: str | None) -> tuple[Row, re.Match[str]] | None:
    """Find the row for a message. If the server is known, the texts of other servers are not tried."""
    head = message[:SEARCHED_CHARS]
    matches: dict[str, tuple[Row, re.Match[str]]] = {}
    for row in dict.fromkeys([row for keyword, row in _keywords(server) if keyword in head]):
        if row.writer not in matches and (found := row.search(message)):
            matches[row.writer] = row, found
    return min(matches.values(), key=_rank, default=None)


def similar_row(message: str, server: str | None) -> Row | None:
    """Find a row whose text the message nearly has. Releases reword their errors, and people shorten them."""
    words = _words(message[:_SIMILAR_CHARS])
    if len(words) < _RUN_WORDS + 1:
        return None
    runs, index = _runs(words), _runs_of_texts(server)
    hits = Counter(text for run in runs for text in index.get(run, ()))
    shares = {text: count / text[1] for text, count in hits.items() if count >= _FEWEST_RUNS}
    best = max(shares, key=shares.__getitem__, default=None)
    return best[0] if best and shares[best] >= _SIMILAR_SHARE else None


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z_]++", text.lower())


def _runs(words: list[str]) -> dict[tuple[str, ...], None]:
    return dict.fromkeys(zip(*(words[at:] for at in range(_RUN_WORDS)), strict=False))


@cache
def _runs_of_texts(server: str | None) -> dict[tuple[str, ...], list[tuple[Row, int, str]]]:
    """For each run of words, the texts that have it, each with its row and its number of runs."""
    index: dict[tuple[str, ...], list[tuple[Row, int, str]]] = {}
    for row in dict.fromkeys(row for _, row in _keywords(server) if row.distance < GENERAL_FORM):
        for text in () if "part" in row.keys else row.texts:
            for run in (runs := _runs(_words(re.sub(r"<\w+>", " ", text)))):
                index.setdefault(run, []).append((row, len(runs), text))
    return index


def _rank(match: tuple[Row, re.Match[str]]) -> tuple[bool, int, int]:
    """A row that quotes the model wins, since what the model wrote may fit any row. Then the innermost program wins."""
    row, found = match
    return "part" not in row.keys, row.distance, found.start()


@cache
def all_keywords() -> list[str]:
    """Every known message holds one of these."""
    return list(dict.fromkeys(keyword for keyword, _ in _keywords(None)))


def known_texts(server: str) -> str:
    """Give a lookahead for a line that may start with a text of this server. A log reader thus follows the table."""
    rows = (row for row in rows_of(server) if row.keys.get("starts_line", row.distance < WRAPPER))
    patterns = "|".join(dict.fromkeys(start for row in rows for start in row.starts))
    on_one_line = re.sub(r"(?<!\\)\((?:\?P<\w+>|\?s:|(?!\?))", "(?:", patterns).replace(r"\Z", "$")
    return f"(?={on_one_line})" if patterns else "(?!)"


@cache
def rows_of(writer: str) -> list[Row]:
    """Read a program's file. The rows that quote the model come first, and wrappers last."""
    try:
        rows = [Row(writer, keys) for keys in load_table(__file__, f"{writer}.toml").get("rows", ())]
    except FileNotFoundError:  # No error of this server is known.
        return []
    return sorted(rows, key=lambda row: ("part" not in row.keys, "is_wrapper" in row.keys))


@cache
def _keywords(server: str | None) -> list[tuple[str, Row]]:
    writers = (
        [*filter(None, [known_server(server).runs]), server, "any"]
        if server
        else [*SERVERS, *_OTHER_WRITERS, *_GENERAL]
    )
    rows = (row for writer in dict.fromkeys(writers) for row in rows_of(writer))
    return [(keyword, row) for row in rows if server or "only_in_log" not in row.keys for keyword in row.keywords]


_compiled = cache(re.compile)

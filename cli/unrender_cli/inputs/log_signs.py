"""Whether lines of a server or of an HTTP exchange make the input a log, or are only quoted in it."""

import re
from collections import Counter
from collections.abc import Callable

from unrender_cli.inputs.blocks import BlockReader
from unrender_cli.inputs.kinds import KINDS, candidate_kinds, load
from unrender_cli.inputs.pasted.marked import outside_calls
from unrender_cli.inputs.pasted.prose import is_prose

_MARKER_FIRST = r"\s*+(?:<(?!details|summary|pre>|code>|!--)[^\s>]+>|\[(?:[A-Z_]{5,}|INST)\](?! *\d))"
_FENCE = r"(?ms)^ {0,3}(```++|~~~++).*?\n(.*?)^ {0,3}\1[ \t\r]*+$"
_LEAD_CHARS = 1 << 16  # Characters to look at before the first line of a log.


def opens_with_marker(text: str) -> bool:
    return bool(re.match(_MARKER_FIRST, text))


class LogSigns:
    """Counts each line kind's lines. One is enough if it is the first, or if it holds a reply.

    But a reply can quote a log, so it takes three of the others amid prose, and ten in a text that starts with a
    model's marker. Lines inside a call's value never count.
    """

    def __init__(self, file: str, kind: str | None) -> None:
        self._file, self._kind = file, kind
        self._lines: Counter[str] = Counter()
        self._opening = ""
        self._are_quoted = False
        self.name = ""  # Of the kind that was found.
        self.follows_prose = False

    def reader(self, lines: str, head: Callable[[], str], *, is_whole: bool) -> BlockReader | None:
        """A reader for the input, if these new lines show its kind. `head` gives all of the input so far."""
        is_first, self._opening = not self._opening, self._opening or lines.lstrip()[:100]
        if self._are_quoted or not (names := candidate_kinds(lines, [self._kind] if self._kind else KINDS)):
            return None
        from unrender_cli.inputs.logs import Log, survey

        wrappers, line_counts = survey(lines, names)
        for name, seen in line_counts.items():
            self._lines[name] += seen.lines
            at_start = bool(self._kind) or (is_first and seen.at_start)
            needed = 1 if at_start or seen.has_reply else 3
            if self._lines[name] < (10 if not self._kind and opens_with_marker(self._opening) else needed):
                continue
            if not at_start and self._is_quoted(name, head(), is_whole):
                self._are_quoted = True
                return None
            self.name = name
            return load(name).Reader(self._file) if name == "http" else Log(self._file, wrappers, self._kind)
        return None

    def _is_quoted(self, name: str, text: str, is_whole: bool) -> bool:
        if is_in_a_call(text, name):
            return True
        lead = _lead(text, name)
        is_fenced = "```" in lead or "~~~" in lead
        self.follows_prose = bool(re.match(r"[\s#*]*+(?:[\w',]++ ){3}", lead) or is_fenced) and is_prose(
            lead[:_LEAD_CHARS]
        )
        if name == "http":
            return self.follows_prose or (is_fenced and (not is_whole or is_prose(re.sub(_FENCE, "", text))))
        if is_fenced and not is_whole and len(text) < _LEAD_CHARS:
            return True  # No live log has a fence, so the end is worth waiting for.
        fences = list(re.finditer(_FENCE, text[:_LEAD_CHARS])) if is_fenced and self._lines[name] <= 2 else []
        if not fences or not text[fences[-1].end() :].strip():
            return False
        return not _has_lines(re.sub(_FENCE, "", text[:_LEAD_CHARS]) + text[_LEAD_CHARS:], name)


def is_in_a_call(text: str, name: str) -> bool:
    """Whether all the lines of this kind are what a call writes."""
    lead = _lead(text, name)
    return outside_calls(lead) != lead and not _has_lines(outside_calls(text), name)


def _lead(text: str, name: str) -> str:
    first = load(name).Reader.ANY_LINE.search(text)
    return text[: first.start() if first else _LEAD_CHARS]


def _has_lines(text: str, name: str) -> bool:
    from unrender_cli.inputs.logs import survey

    return name in survey(text, [name])[1]

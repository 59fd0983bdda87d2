"""Tells whether the end of a text is inside a quotation, while the text arrives.

This is stricter than a Markdown parser, and than `parse`: what may be a quotation counts as a quotation.
"""

import re
from copy import copy

_LOOKAHEAD = 160  # No token, with what it looks at, is longer.
_TOKEN = re.compile(
    r"\n(?P<indent>[ \t]{0,40}+)(?P<lead>(?:>[ \t]{0,4}+|(?:[-*+]|\d{1,3}[.)])[ \t]{1,4}+){0,8}+)(?P<blank>(?=\r?\n))?"
    r"|(?P<run>`{1,40}+|~{3,40}+)(?P<last>(?=[ \t\r]{0,40}+\n))?"
    r"|<!--|-->|</?(?i:pre|code|blockquote|thinking|tool_response|tool_result)(?=[\s>])"
)
_CODE_INDENT = 4
_LINE_START = re.compile(r"\n[ \t]*\Z")
_SENTENCE_END = re.compile(r"""[.!?…。！？؟।]["'”’»）」)*_]{0,3}[ \t]*\Z""")
_NO_SENTENCE_END = re.compile(r"(?i)(?:\b(?:e\.g|i\.e|vs|cf|ex)|\n[ \t]*\d+)\.\W*\Z")


class Markdown:
    def __init__(self) -> None:
        self._text = "\n"  # The part that has not been scanned, since more text could change its tokens.
        self._fence = self._span = self._html_closer = ""
        self._fence_indent = self._indent = 0
        self._is_on_fence_line = self._is_in_quote = False
        self._line_text_start = 0  # Where the current line's text starts, after its indent.

    def add(self, text: str) -> None:
        self._text += text
        if len(self._text) > 3 * _LOOKAHEAD:
            self._scan(len(self._text) - _LOOKAHEAD)

    def quotation(self) -> str:
        """Name the quotation that is open at the end of the text, or return ""."""
        end = copy(self)
        end._scan(len(self._text))
        kinds = {
            "a fence": end._fence,
            "an HTML comment or a quoting tag": end._html_closer,
            "a code span": end._span,
            "a block quote": end._is_in_quote,
            "an indented block": end._indent >= _CODE_INDENT,
        }
        return next((name for name, is_open in kinds.items() if is_open), "")

    def ends_with(self, text: str) -> bool:
        return self._text.endswith(text)

    @property
    def is_at_line_start(self) -> bool:
        return bool(_LINE_START.search(self._text[-40:]))

    @property
    def is_after_sentence(self) -> bool:
        end = self._text[-40:]
        return bool(_SENTENCE_END.search(end)) and not _NO_SENTENCE_END.search(end)

    def _scan(self, stop: int) -> None:
        for token in _TOKEN.finditer(self._text):
            if token.start() >= stop:
                break
            stop = max(stop, token.end())
            if token["indent"] is not None:
                self._start_line(token)
            elif token["run"]:
                self._take_run(token)
            elif not self._fence:
                self._take_html(token[0].lower())
        self._text, self._line_text_start = self._text[stop:], self._line_text_start - stop

    def _start_line(self, token: re.Match[str]) -> None:
        self._indent, self._line_text_start = len(token["indent"].expandtabs(_CODE_INDENT)), token.end("indent")
        self._is_on_fence_line = False
        if token["blank"] is not None and ">" not in token["lead"]:
            self._span, self._is_in_quote = "", False
        elif ">" in token["lead"] and not self._fence:
            self._is_in_quote = True  # The next lines continue the quote even without a `>`, up to a blank line.

    def _take_run(self, token: re.Match[str]) -> None:
        run, starts_line = token["run"], token.start() == self._line_text_start
        if not self._fence:
            if len(run) >= 3 and (starts_line or not (self._span or self._is_in_quote)):
                self._fence, self._fence_indent, self._span = run, self._indent, ""
                self._is_on_fence_line = True
            elif run[0] == "`" and self._span in ("", run):
                self._span = "" if self._span else run
        elif self._is_on_fence_line:
            self._fence = "" if run == self._fence and run[0] == "`" else self._fence
        elif starts_line and run.startswith(self._fence) and self._indent < self._fence_indent + _CODE_INDENT:
            # With a language, or left of its opener, this may open another fence. No later closer can be trusted then.
            self._fence = "" if token["last"] is not None and self._indent >= self._fence_indent else "unclear"

    def _take_html(self, tag: str) -> None:
        if self._html_closer:
            self._html_closer = "" if tag == self._html_closer else self._html_closer
        elif not (self._span or tag.startswith(("</", "-"))):
            self._html_closer = "-->" if tag == "<!--" else f"</{tag[1:]}"

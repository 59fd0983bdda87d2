"""Cuts a paste into code blocks and prose. Headings and labels give each span a role, such as "expected"."""

import html
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

Role = Literal["observed", "raw", "expected", "request", ""]

_MAY_BE_MARKDOWN = r"```|~~~|(?m:^ {0,3}(?:#{1,6} |>))|:\**\n\n(?: {4}|\t)"
_BOLD_LINE = r"(?m)^(?:(?:\*\*|__)[^\n*]{1,100}+\*{0,2}[:：?]?|.{0,20}<summary>.{1,200}</summary>)[ \t]*+$"
_PREFORMATTED = r"(?:(?<=<pre>)|(?<=<code>))[^<]++(?=</(?:pre|code)>)"
_BOLD_LEVEL = 7  # A bold line counts as a heading below Markdown's six levels.
_LAST_SENTENCE = r"(?s:.*)(?:[.!?] |[。\n])(?=.*?\w)"
_LABEL_CHARS = 300
# The last cue in a label decides. The first line skips phrases such as "as expected", which are no cues.
_CUES = (
    r"(?i)\b(?:as|than|not) (?:\w+ )?expected|\bshould(?:n't| not)|符合预期"
    r"|(?P<expected>\bexpect(?:ed|s|ing|ation)?\b|\bshould\b|\bought\b|\bdesired\b|\bsupposed to\b|\bideally\b"
    r"|\b(?:instead of|rather than)(?: \w+){0,3}? (?:this|like|following)\W*$|\b(?:instead of|rather than)\W*$"
    r"|(?:^\W*|\b(?:the|a) )(?:correct|proper|right)\b|\bwould (?:be|like|look)\b|\bI want\b|\bwanted\b|^\W*after\W*$"
    r"|\b(?:after|with) (?:the |this |my )?(?:fix|patch|change|PR)\b|\bproposed\b|\bsuggested\b"
    r"|期望|预期|期待|应该|正确的|标准的|希望|기대|예상|\berwartet|\battendu|\besperad[oa]|\bожида)"
    r"|(?P<observed>\bactual(?:ly)?\b|\bobserved\b|\bgot\b|\bbut\b|\bhowever\b|\binstead\b(?! of)|\bunexpected"
    r"|\bcurrent(?:ly)?\b|\bhappen(?:s|ed)\b|(?<!should )\breceived\b|^\W*before\W*$|实际|実際|실제|\btatsächlich)"
)
# A label for text that no parser has seen. "It prints raw XML" is no such label.
_RAW_LABEL = (
    r"(?i)\braw[ _](?:model[ _]|llm[ _]|generated[ _])?(?:output|generation|completion|tokens)\b|\bbefore pars"
    r"|(?:^\W*|\bthe )raw(?:[ _]text)?(?: is| was)?\W*$|原始(?:输出|生成)"
)
_SUBJECTS = (
    r"(?i)(?P<request>\b(?:prompts?|templates?|grammar|modelfile|input|request|instructions?)\b|提示词|模板|请求)"
    r"|\b(?:outputs?|respon\w++|repl(?:y|ies)|returns?|results?|generat\w++|writes|emits|answers?|gets?)\b|输出|返回"
)


class Span(NamedTuple):
    text: str
    line: int
    is_block: bool = False  # A fenced or indented block. Any other span is prose, which may hold evidence too.
    role: Role = ""
    language: str = ""
    in_report: bool = False  # The text is known or expected to be a bug report, so any error in it counts.


def role_of(lead: str) -> Role:
    """Give the role that the last sentence of this prose gives to the block after it."""
    lead = lead[-_LABEL_CHARS:].rstrip()
    sentence = lead[before.end() :] if (before := re.match(_LAST_SENTENCE, lead)) else lead
    cues = [cue.lastgroup for cue in re.finditer(_CUES, sentence) if cue.lastgroup]
    if cues and cues[-1] == "expected":
        return "expected"
    if re.search(_RAW_LABEL, sentence):
        return "raw"
    if cues:
        return "observed"
    subjects = [subject.lastgroup for subject in re.finditer(_SUBJECTS, sentence)]
    return "request" if subjects and subjects[-1] else ""


def spans(text: str) -> Iterator[Span]:
    """Yield each span, with the role from its label or else from its headings."""
    headings: list[tuple[int, Role]] = []
    label: Role = ""
    for span, level in _with_bold_headings(_pieces(text)):
        if level:
            role = "" if level == 1 and span.line == 1 else role_of(span.text)  # A title is not a label.
            headings = [*(above for above in headings if above[0] < level), (level, role)]
            label = ""
        section: Role = next((role for _, role in reversed(headings) if role), "")
        if span.is_block:
            yield span._replace(role=label or section)
        elif span.text.strip():
            unescaped = re.sub(_PREFORMATTED, lambda found: html.unescape(found[0]), span.text)
            yield span._replace(role=section, text=unescaped)
            label = "" if level else role_of(span.text)


def _with_bold_headings(pieces: Iterator[tuple[Span, int]]) -> Iterator[tuple[Span, int]]:
    """Issue forms write their questions in bold, and a folded part has a summary."""
    for span, level in pieces:
        line, end = span.line, 0
        for bold in () if span.is_block or level else re.finditer(_BOLD_LINE, span.text):
            yield Span(before := span.text[end : bold.start()], line), 0
            line, end = line + before.count("\n"), bold.end()
            yield Span(bold[0], line), _BOLD_LEVEL
        yield span._replace(text=span.text[end:], line=line), level


def _pieces(text: str) -> Iterator[tuple[Span, int]]:
    """Yield all of the text in spans, each with its heading level or 0."""
    if not re.search(_MAY_BE_MARKDOWN, text):
        yield Span(text, 1), 0
        return
    from markdown_it import MarkdownIt

    # Markers would be read as HTML, and a line that someone drew between events as a heading's underline.
    markdown = MarkdownIt("commonmark").disable(["html_block", "lheading", "reference", "inline"])
    lines, done = text.split("\n"), 0
    tokens = markdown.parse(text.replace("\r", "\ue000"))  # A stray CR would count as a line.
    fences = {token.map[0] for token in tokens if token.type == "fence" and token.map}
    for token in tokens:
        first, end = token.map or (-1, -1)
        if first < done:
            continue
        content = token.content.replace("\ue000", "\r")
        if token.type == "fence":
            piece = _fenced(content, token.info.strip(), first + 1), 0
        elif token.type == "heading_open":
            piece = Span(lines[first], first + 1), len(token.markup)
        elif token.type == "code_block" and lines[max(first - 2, 0)].rstrip("* ").endswith(":"):
            piece = Span(content, first + 1, is_block=True), 0
        elif token.type == "blockquote_open" and fences.isdisjoint(range(first, end)) and ">>>" not in lines[first]:
            piece = Span("\n".join(re.sub(r"^ *> ?", "", line) for line in lines[first:end]), first + 1), 0
        else:
            continue
        yield Span("\n".join(lines[done:first]), done + 1), 0
        yield piece
        done = end
    yield Span("\n".join(lines[done:]), done + 1), 0


def _fenced(content: str, info: str, line: int) -> Span:
    """People also start the text on the fence's own line, and end it there."""
    content = content.rstrip().removesuffix("```") if content.count("```") == 1 else content
    if re.search(r"""\A[<\[{]|[({=]['"\w]*['"=]""", info) and not re.match(r"\w+ \w+=", info):
        return Span(f"{info}\n{content}", line, is_block=True)
    return Span(content, line + 1, is_block=True, language=info.lower())

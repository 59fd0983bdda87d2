"""A paste cut into blocks and the prose between them, and what its headings and labels say of each."""

import html
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

Role = Literal["observed", "raw", "expected", "request", ""]

_MAY_BE_MARKDOWN = r"```|~~~|(?m:^ {0,3}(?:#{1,6} |>))|:\**\n\n(?: {4}|\t)"
_BOLD_LINE = re.compile(
    r"^(?:(?:\*\*|__)[^\n*]{1,100}+\*{0,2}[:：?]?|.{0,20}<summary>.{1,200}</summary>)[ \t]*+$", re.MULTILINE
)
_PREFORMATTED = re.compile(r"(?:(?<=<pre>)|(?<=<code>))[^<]++(?=</(?:pre|code)>)")
_BOLD_LEVEL = 7
_LAST_SENTENCE = re.compile(r"(?s:.*)(?:[.!?] |[。\n])(?=.*?\w)")
_LEAD = 300  # So many characters before a block can be its label.
# The last of these in a label decides. A group without a name is a phrase that only looks like the next.
_CUES = re.compile(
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
_SUBJECTS = re.compile(
    r"(?i)(?P<request>\b(?:prompts?|templates?|grammar|modelfile|input|request|instructions?)\b|提示词|模板|请求)"
    r"|\b(?:outputs?|respon\w++|repl(?:y|ies)|returns?|results?|generat\w++|writes|emits|answers?|gets?)\b|输出|返回"
)


class Span(NamedTuple):
    text: str
    line: int
    is_block: bool = False  # A fence, a quotation or an indented block. Otherwise prose, in which evidence may stand.
    role: Role = ""
    language: str = ""
    in_report: bool = False  # The text is known or expected to be a bug report, so any error in it counts.


def role_of(lead: str) -> Role:
    """What the last sentence of this prose says of the block that follows it."""
    lead = lead[-_LEAD:].rstrip()
    sentence = lead[before.end() :] if (before := _LAST_SENTENCE.match(lead)) else lead
    cues = [cue.lastgroup for cue in _CUES.finditer(sentence) if cue.lastgroup]
    if cues and cues[-1] == "expected":
        return "expected"
    if re.search(_RAW_LABEL, sentence):
        return "raw"
    if cues:
        return "observed"
    subjects = [subject.lastgroup for subject in _SUBJECTS.finditer(sentence)]
    return "request" if subjects and subjects[-1] else ""


def spans(text: str) -> Iterator[Span]:
    """Each span with the role that its label gives it, or else its heading."""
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
            yield span._replace(role=section, text=_PREFORMATTED.sub(lambda found: html.unescape(found[0]), span.text))
            label = "" if level else role_of(span.text)


def _with_bold_headings(pieces: Iterator[tuple[Span, int]]) -> Iterator[tuple[Span, int]]:
    """Issue forms write their questions in bold, and a folded part has a summary."""
    for span, level in pieces:
        line, end = span.line, 0
        for bold in () if span.is_block or level else _BOLD_LINE.finditer(span.text):
            yield Span(before := span.text[end : bold.start()], line), 0
            line, end = line + before.count("\n"), bold.end()
            yield Span(bold[0], line), _BOLD_LEVEL
        yield span._replace(text=span.text[end:], line=line), level


def _pieces(text: str) -> Iterator[tuple[Span, int]]:
    """All of the text, each piece with its level if it is a heading."""
    if not re.search(_MAY_BE_MARKDOWN, text):
        yield Span(text, 1), 0
        return
    from markdown_it import MarkdownIt

    # Markers would pass for HTML, and the lines that people draw between events for a heading's underline.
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

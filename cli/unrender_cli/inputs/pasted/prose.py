"""Tells written prose and code from short labels and from the lines that a terminal prints."""

import re

from unrender_cli.inputs.kinds import RECORD_START

PROGRAMMING = ("python", "py", "javascript", "js", "typescript", "ts", "go", "rust", "java", "ruby", "php")

_PROGRAM_LINE = (
    r"(?m)^[ \t]*+(?:import [\w{]|from [\w.]++ import |(?:async )?(?:def|func|function|fn) \w|class \w++[:( ]|print\("
    r"|console\.log\(|(?:const|let|var) [\w{]|for \w.{0,80}:$|assert |[\w.\[\]]++ :?= [\[{]\s*+$"
    r"|\w++ = (?:await )?\w++\.[\w.]++\("
    r"|(?:return|raise|throw|yield) (?:x|[\w.]++\(|new )|(?:if|catch) ?\(.{0,200}\) ?\{"
    r"|[\w.]++\.(?:append|push|status|json|send)\()"
)
_COMMAND = (
    r"(?:\S{0,80} ?\S{0,80}[$%❯>#] ?)?(?:curl(?:\.exe)? +['\"]?(?:[-\d$]|http|localhost)"
    r"|(?:python3?|node|uv|npx|go) \S)"
)
_MACHINE_LINE = (
    rf"{RECORD_START}|\s*+(?:{_COMMAND}|(?:\S{{0,80}}@\S{{0,80}}|PS \S+|\(\S+\) \S*)?[$❯](?: |$)"
    rf"|>>> |In \[\d|--?\w[\w-]*+(?: |$)"
    r"""|% Total |Dload |[<>*] |[{}] \[\d+ bytes|HTTP/\d|[A-Za-z]\w*+-[\w-]++: """
    r"""|(?i:date|server|connection): |data: |event: """
    r"""|Traceback \(most|File "|at \S+ \(|at \S+:\d|During handling of|The above exception"""
    r"""|[\w.]++(?:Error|Exception)\b[: ])"""
)
_INTRODUCES_AN_EXAMPLE = r"(?i)\b(?:here|example|sample|sure|like|e\.g|try|use|usage|you)\b|例如|示例"
_WORD = r"(?<![\w./:=-])[A-Za-z']{2,}+(?![\w/=-]|\.\w)|[^\W\x00-\x7f]{1,2}"
_LONGEST_LABEL = 4  # In words.


def is_code(text: str) -> bool:
    return "Traceback (most" not in text and bool(re.search(_PROGRAM_LINE, text))


def is_printed(value: str) -> bool:
    """Whether a value has what a server or a library adds, and someone who writes code would leave out."""
    return bool(re.search(r"(?i)finish|usage|kwargs|done|stop_?reason|\bid\b|created|<\W?[\w|]|\[TOOL|error", value))


def is_prose(text: str) -> bool:
    """Whether this text, which stands before, between or after evidence, is more than labels and marks."""
    has_traceback, labels = "Traceback (most" in text, 0
    for line in text.split("\n"):
        if re.match(_MACHINE_LINE, line) or (has_traceback and line.startswith("  ")):
            continue
        bare = line.strip(" \t*_#`")
        if not (words := len(re.findall(_WORD, bare[:300]))):
            continue
        is_mark = re.match(r"[-=<←(\[.…]|//", bare) and not bare.startswith("- ")
        is_sentence = re.search(r"(?<!\.)[.!?。]$|[a-z][.!?] [A-Z]", bare) or re.search(_INTRODUCES_AN_EXAMPLE, bare)
        labels += 1
        if labels > 6 or (words > 12 if is_mark else words > _LONGEST_LABEL or is_sentence):
            return True
    return False

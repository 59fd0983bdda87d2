"""Recognizes a request that was pasted with its key and without a reply. Read as an answer, it would be printed."""

import re

from unrender_cli.core.secrets import hide_credentials

_CLUES = ("/v1", "/api/", "/completion", "generate", "messages", "OpenAI(", "Anthropic(")
_ASKS_A_MODEL = (
    r"/v1(?:beta)?(?:/(?:chat|messages|responses|models)|/?(?:[\s\"']|\Z))|/api/chat|/completion|[/:]generate"
    r"|\bmessages\\?[\"']? ?[:=]\s*+@?[\[(]|(?:OpenAI|Anthropic)\("
)
_SENTENCE = r"(?m)^[*\d. -]{0,6}[A-Z][\w',]*+(?: [\w',`-]++){2}|^[A-Z][a-z][\w ',]*+[.:!]$|[。：]"
# How a person tells of a request, and a model does not.
_REPORTED = (
    r"(?i)\b(?:I|we) (?:sen[dt]|r[au]n|tried|g[eo]t|called|used|(?:am|are) \w+ing)\b|\b(?:my|our) (?:request|call|curl)"
)


def is_request_with_key(text: str) -> bool:
    """Whether a text asks a model and holds a credential. A model that writes such code also explains the code."""
    if not any(map(text.__contains__, _CLUES)) or not re.search(_ASKS_A_MODEL, text):
        return False
    around_code = "\n".join(text.split("```")[::2])
    if re.search(_SENTENCE, around_code) and not re.search(_REPORTED, around_code):
        return False
    if hide_credentials(text) == text:
        return False
    from unrender_cli.inputs.pasted.marked import is_marked_up

    return not is_marked_up(text)

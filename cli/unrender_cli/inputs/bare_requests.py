"""Recognizes a request that was pasted with its key and without a reply. Read as an answer, it would be printed."""

import re

from unrender_cli.core.secrets import hide_credentials

_CLUES = ("/v1", "/api/", "/chat/", "messages", "OpenAI(", "Anthropic(", ":generate")
_ASKS_A_MODEL = (
    r"/v1(?:beta)?(?:/(?:chat|messages|responses|completions|models)|/?[\s\"'])|/api/(?:chat|generate)|/chat/completions"
    r"|\bmessages\\?[\"']? ?[:=]\s*+@?[\[(]|(?:OpenAI|Anthropic)\("
)
_SENTENCE = r"(?:[^\W\d_][\w',`-]*+ ){3}|[.!?:]\s*+\Z"


def is_request_with_key(text: str) -> bool:
    """Whether a text asks a model and holds a credential. A model explains such code, and puts it in a fence."""
    if not any(map(text.__contains__, _CLUES)) or not re.search(_ASKS_A_MODEL, text):
        return False
    around_code = text.split("```")[::2]
    if len(around_code) > 1 and any(re.search(_SENTENCE, part) for part in around_code):
        return False
    if hide_credentials(text) == text:
        return False
    from unrender_cli.inputs.pasted.marked import is_marked_up

    return not is_marked_up(text)

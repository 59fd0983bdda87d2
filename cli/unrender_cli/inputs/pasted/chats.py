"""Finds the replies in a copy of a chat window or a terminal."""

import html
import re
from collections.abc import Iterator
from typing import NamedTuple

from unrender.message import Call, Message
from unrender_cli.core.lookup import json_object
from unrender_cli.inputs.pasted.marked import is_marked_up

_COMMAND = r"(?:.{0,80}[$%#>] ?)?(?:\S{0,80}/)?(?:ollama run|llama-cli|lms chat|mlx_lm.chat)\b"
_SPEAKERS = r"(?i:[*#\[ ]{0,4}(?:(?P<user>user|you|human|me)|assistant|ai|bot|model)(?: said)?[*\]]{0,2}[:：]\*{0,2}\s)"
_BANNER = r"={5,80} (?:(?P<user>Human|Tool|System)|Ai) Message ={5,80}\n"  # LangChain's `pretty_print`.
_BANNER_CALL = r"(?m)^  (\S++) \((\S*)\)\n Call ID: .*+\n  Args:((?:\n    .*+)*+)"
# How programs show the reasoning that they have taken out of a reply.
_THOUGHTS = (
    r"Thinking\.\.\.\n(?P<thought>.*?)\n\.\.\.done thinking\.\n?",  # Ollama.
    r"\[Start thinking\]\n(?P<thought>.*?)\[End thinking\]",  # llama-cli.
    r"<details\b[^>]{0,200}+>\s*+<summary>\W{0,4}(?i:thought|thinking|reasoning)[^<]{0,60}+</summary>"
    r"(?P<thought>.*?)</details>",
    r"(?:Thought|Reasoned|Thinking) for [\w .]{1,30}+\n(?P<thought>)",
)
_FOLDED_CALL = r"""<details type="tool_calls"((?: \w++="[^"]*+")++)>\s*+<summary>[^<]*+</summary>\s*+</details>"""
# Ollama's last prompt, a question in words, or Python's echo of an object.
_SESSION = (
    r"\n>>> ?(?:Send a message.*+|/bye)?\s*+\Z|\A>>> [^\n(=]{1,500}(?:[?？]|(?: [a-z]++){3}\.?)\n"
    r"|\A>>> (?:print\()?[\w.\[\]]++\)?\n[A-Z]\w++\("
)
# What `mlx_lm.generate` prints around the text.
_RULE = "==========\n"
_MLX_LEAD = r"\s*+\Z|.{0,200}\bmlx_lm\b"
_MLX_STATISTICS = r"(?:(?:Prompt|Generation|Peak memory): \d.*+\s*+)++"
_STATISTICS = r"\n\s*+(?:total duration: |\[ Prompt: )"


class ChatReply(NamedTuple):
    start: int
    text: str
    message: Message | None  # Given if the program shows the reasoning or the calls in its own way.
    is_raw: bool = False  # The program has no parser.


def start_of_copy(block: str) -> int:
    """Find where the chat starts. A terminal may show other commands first."""
    first = re.search(rf"(?m)^(?:{_COMMAND}|{_BANNER})", block)
    return first.start() if first else 0


def replies(text: str) -> list[ChatReply]:
    """Find the replies in a copy of a chat. Any other text has none."""
    lead, _, rest = text.partition(_RULE)
    generated, _, statistics = rest.rpartition(f"\n{_RULE}")
    if generated and re.match(_MLX_LEAD, lead) and re.fullmatch(_MLX_STATISTICS, statistics):
        return [ChatReply(len(lead + _RULE), generated, None, is_raw=True)]
    turns = list(_assistant_turns(text))
    if not (turns or re.match(r"\s*+(?:<details|Think|Thought|Reasoned|\[Start)", text)):
        return []
    found = [
        ChatReply(start + len(shown) - len(shown.lstrip()), shown.strip(), _displayed_message(shown.strip()))
        for start, shown in turns or [(0, text)]
    ]
    return [reply for reply in found if reply.text and (turns or reply.message)]


def _assistant_turns(text: str) -> Iterator[tuple[int, str]]:
    """Find the assistant's turns. A model may write a dialogue too, so prompts alone are not enough."""
    opening = text.lstrip()
    if re.match(_COMMAND, opening) or opening.startswith(">>> "):
        prompt = r">>>(?: .*+(?:\n\.\.\. .*+)*+|$)" if "\n>>>" in f"\n{text}" else rf">(?: .*+|$)|{_COMMAND}.*\".*+"
        turns = _split(text, rf"(?P<user>{prompt})", after_user=True)
        is_copy = not opening.startswith(">>> ") or bool(re.search(_SESSION, opening))
    elif re.match(_BANNER, opening):
        turns, is_copy = _split(text, _BANNER), True
    else:
        first = re.match(_SPEAKERS, opening)
        turns, is_copy = _split(text, _SPEAKERS) if first and first["user"] else [], False
    if is_copy or any(_displayed_message(shown.strip()) or is_marked_up(shown) for _, shown in turns):
        yield from ((start, re.split(_STATISTICS, shown)[0]) for start, shown in turns)


def _split(text: str, speaker: str, *, after_user: bool = False) -> list[tuple[int, str]]:
    marks = list(re.finditer(f"(?m)^{speaker}", text))
    ends = [mark.start() for mark in marks[1:]] + [len(text)]
    return [
        (mark.end(), text[mark.end() : end])
        for mark, end in zip(marks, ends, strict=False)
        if after_user or not mark["user"]
    ]


def _displayed_message(shown: str) -> Message | None:
    """Read the reasoning and the calls as a chat program displays them. Gives None if the text has neither."""
    content, reasoning, calls = shown, None, []
    for pattern in _THOUGHTS:
        if folded := re.match(pattern, content, re.DOTALL):
            reasoning, content = folded["thought"].strip(), content[folded.end() :]
            if reasoning.startswith((">", "&gt;")):
                reasoning = re.sub(r"(?m)^> ?", "", html.unescape(reasoning))
    for folded in re.finditer(_FOLDED_CALL, content):  # Open WebUI.
        given = {name: html.unescape(value) for name, value in re.findall(r'(\w++)="([^"]*+)"', folded[1])}
        arguments = json_object(f'{{"text": {given.get("arguments")}}}').get("text")
        calls.append(Call.read({"id": given.get("id"), "name": given.get("name"), "arguments": arguments}))
    content, _, listed = re.sub(_FOLDED_CALL, "", content).partition("Tool Calls:\n  ")
    for name, id, lines in re.findall(_BANNER_CALL, f"  {listed}"):
        calls.append(Call.of(name, dict(re.findall(r"    (\S+): (.*)", lines)), id))
    if listed and not calls:
        return None
    if shown.startswith("Thinking\n") and is_marked_up(shown):  # A heading, with nothing to show where it ends.
        return Message(shown.removeprefix("Thinking\n"))
    return Message(content.strip(), reasoning or "", tuple(calls)) if calls or reasoning is not None else None

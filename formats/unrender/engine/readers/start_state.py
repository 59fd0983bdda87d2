"""Whether a generation starts inside reasoning: by the end of its prompt, or else by its own text."""

import re
from collections.abc import Callable, Iterable
from typing import Final

from unrender.diagnostics import Diagnostic
from unrender.engine.emitter import Emitter
from unrender.engine.grammar.turn import Block, Grammar
from unrender.engine.readers.turn import trial_parse
from unrender.engine.scan.patterns import Choice
from unrender.events import Arguments
from unrender.text.quotations import Quotations

# A token that ends a turn or begins one, in any family's spelling.
_TURN_TOKEN: Final = re.compile(r"<[|｜]|[|｜]>|\[/?INST\]|<(?:start|end)_of_|\]~b\]|</?(?:user|assistant|role)>")
_CLOSER_WITH_FENCE: Final = re.compile(r"\n?```(?=<)")  # As DeepSeek V3 ends a call.
_BEFORE_A_PREFILL: Final = re.compile(r"""(?:\A|[^\w\s`'".,]|\n|assistant)\s*\Z""", re.IGNORECASE)


def open_block(grammar: Grammar, prompt: str) -> tuple[Block, str] | None:
    """Find the reasoning that the prompt's last turn leaves open, and its opener as written."""
    for block in grammar.blocks:
        for trigger in block.opener_triggers:
            at = prompt.rfind(trigger)
            if at >= 0 and (opener := block.opener.complete.match(prompt, at)):
                rest = prompt[opener.end() :]
                if not rest or rest.isspace() or _is_prefill(block, prompt[max(at - 32, 0) : at], rest):
                    return block, opener[0]
    return None


def _is_prefill(block: Block, before: str, rest: str) -> bool:
    """Whether `rest` is the beginning of the reasoning, rather than what follows a mention or a closed block."""
    closed = any(layout.text.strip().partition("{")[0] in rest for layout in block.pair.close)
    return not closed and not _TURN_TOKEN.search(rest) and bool(_BEFORE_A_PREFILL.search(before))


def starts_in_reasoning(grammar: Grammar, text: str) -> bool:
    """Whether a closer of reasoning stands outside any call and before any opener."""
    first = grammar.first_think_marker.complete.search(text)
    if first is None or (first.start() == 0 and grammar.first_think_marker.rules[first.lastindex or 0].kind == "think"):
        return False
    closer = unquoted(grammar, grammar.first_think_marker, text)
    if closer is None or grammar.first_think_marker.rules[closer.lastindex or 0].kind == "think":
        return False
    if grammar.in_messages:
        return grammar.reply_start.first(text) is None
    if not (grammar.unmarked_heads.first(text) or grammar.valid_heads.complete.search(text, 0, closer.start())):
        return True
    # Only a parse can tell whether the closer is inside a call: then it is in the arguments or in a cut-off call.
    events = trial_parse(grammar, text).events
    in_calls = [e.text for e in events if isinstance(e, Arguments | Diagnostic) and e.text]
    return text.count(closer[0]) > sum(part.count(closer[0]) for part in in_calls)


def unquoted(grammar: Grammar, choice: Choice, text: str) -> re.Match[str] | None:
    """Find the first marker of `choice` that is not clearly quoted."""
    first = choice.complete.search(text)
    if first is None or not Quotations(text).holds(*first.span()):
        return first
    quotations = Quotations(without_backticks_in_calls(text, [(grammar, first.end())]))
    matches = choice.complete.finditer(text)
    return next((found for found in matches if not quotations.holds_closer(*found.span(), in_reasoning=False)), None)


def call_places(emitter: Emitter, faults: tuple[str, ...]) -> list[tuple[int, int]]:
    """List the spans of the calls in a trial parse: complete calls, and calls with one of these codes."""
    faulty = [(each.start, each.end) for each in emitter.events if isinstance(each, Diagnostic) and each.code in faults]
    return sorted([*emitter.call_spans, *faulty])


def without_backticks_in_calls(text: str, starts: Iterable[tuple[Grammar, int]]) -> str:
    """Overwrite the backticks in calls, since they open and close nothing. Each grammar is tried from its start on."""
    trials = [(trial_parse(grammar, text[start:]), start) for grammar, start in starts]
    # Half a call in a quotation runs to the end of the text, over the complete calls of another format.
    for trial, start in [each for each in trials if each[0].complete_calls] or trials:
        spans = []
        for begin, end in call_places(trial, ("cut-off-call", "broken-call")):
            fence = _CLOSER_WITH_FENCE.match(text, start + end)
            spans.append((start + begin, fence.end() if fence else start + end))
        text = rewrite_spans(text, spans, lambda call: call.replace("`", "_"))
    return text


def rewrite_spans(text: str, spans: Iterable[tuple[int, int]], rewrite: Callable[[str], str]) -> str:
    """Apply `rewrite` to each span of the text. The spans must be sorted, and may overlap."""
    pieces, done = [], 0
    for begin, end in spans:
        begin = max(begin, done)
        pieces += [text[done:begin], rewrite(text[begin:end])]
        done = max(begin, end)
    return "".join(pieces) + text[done:]

"""What the end of a prompt says about where the generation starts."""

import re

from unrender.engine.grammar import Block, Grammar

# A token that ends a turn or begins one, in any family's spelling.
_TURN_TOKEN = re.compile(r"<[|｜]|[|｜]>|\[/?INST\]|<(?:start|end)_of_|\]~b\]|</?(?:user|assistant|role)>")
_BEFORE_A_PREFILL = re.compile(r"(?:\A|[>\]\n:▷]|assistant)\s*\Z", re.IGNORECASE)


def open_block(grammar: Grammar, prompt: str) -> tuple[Block, str] | None:
    """The reasoning that the prompt's last turn leaves open, with its opener as written."""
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

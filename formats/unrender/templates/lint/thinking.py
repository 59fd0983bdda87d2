"""Checks that the thinking switch of a template works in each kind of conversation."""

import re

from unrender.templates.lint.conversations import Conversations, Flaw, Probe, Prompt, excerpt, first
from unrender.templates.lint.examples import ASKED, FOLLOW_UP, WITH_SYSTEM
from unrender.templates.sandbox import TemplateFailure
from unrender.templates.turns import THINKING

# A use of the usual switch. Its other names also have other meanings, such as a key of a message.
_READS_SWITCH = re.compile(r"(?<![\w.])enable_thinking\b(?!\s*+=[^=])")


def thinking_flaw(conversations: Conversations, has_calls: bool) -> Flaw | None:
    names = [name for name in THINKING["off"] if name in conversations.source]
    if not names:
        return None
    probes = [
        Probe("a request without tools", ASKED[:1], {"tools": None}),
        Probe("a request with tools", ASKED[:1]),
        Probe("a system message", WITH_SYSTEM),
        Probe("a second question", FOLLOW_UP),
        *([Probe("a tool result", conversations.call_and_result())] if has_calls else []),
    ]
    pairs = []
    for probe in probes:
        if conversations.text(probe.messages, **probe.variables):  # If not, another check reports the failure.
            on, off = (_switched(probe, setting, names) for setting in ("on", "off"))
            try:
                pairs.append((conversations.render(on), conversations.render(off)))
            except TemplateFailure:
                return first(conversations.check(each, lambda _: None, "crash", may_refuse=True) for each in (on, off))
    if _READS_SWITCH.search(conversations.source) or any(on.text != off.text for on, off in pairs):
        return _compare(pairs, opener=conversations.reasoning_markers[0])
    return None


def _switched(probe: Probe, setting: str, names: list[str]) -> Probe:
    variables = {**probe.variables, **{name: THINKING[setting][name] for name in names}}
    return probe._replace(subject=f"{probe.subject} and thinking {setting}", variables=variables)


def _compare(pairs: list[tuple[Prompt, Prompt]], opener: str) -> Flaw | None:
    """Compare the prompts with thinking on and off. `opener` is the marker that opens reasoning."""
    # A switch that acts through the system message may leave out some conversations on purpose.
    has_effect = any(on.text != off.text for on, off in pairs)
    changes_ending = any(_ending(on) != _ending(off) for on, off in pairs)
    for on, off in pairs:
        subject, end = off.probe.subject, len(off.text) - 1
        if opener and off.text.rstrip().endswith(opener):
            detail = f"with {subject}, the prompt still opens reasoning: {excerpt(off.text, end, 40)}"
            return off.flaw("thinking-switch", detail, end)
        if on.text == off.text:
            is_fault = not has_effect or (changes_ending and off.probe.messages[-1]["role"] == "user")
            detail = f"with {subject}, the prompt is the same as with thinking on"
            return off.flaw("thinking-switch" if is_fault else "thinking-switch-limited", detail, end)
    return None


def _ending(prompt: Prompt) -> str:
    return prompt.text.rpartition(prompt.probe.messages[-1]["content"])[2]

"""Writes a complete turn: reasoning, content and calls, with the markup between them."""

from unrender.engine.grammar.turn import THINK_TAGS
from unrender.errors import RenderError
from unrender.message import Call, Message
from unrender.spec import Layout, Spec
from unrender.writing.calls import CallWriter, fill

_EXAMPLE = Message("Let me look.", "The timetable will say.", (Call("find_train", '{"to": "Bergen", "seats": 2}'),))


def write(
    spec: Spec,
    message: Message,
    *,
    seed: str | int | None = "",
    opener: str = "",
    unescaped: bool = False,
    after_calls: str = "",
) -> str:
    """Write the turn without its end token.

    `opener` is the reasoning opener that the prompt ends with, if any. `after_calls` is text that follows the calls.
    """
    content, reasoning, calls = message.content or "", message.reasoning, message.calls
    if calls and not spec.calls:
        raise RenderError(f"the {spec.name} format cannot express tool calls")
    if reasoning and spec.messages.open and not spec.reasoning:
        raise RenderError(f"the {spec.name} format cannot express reasoning")
    ends_at_call = bool(reasoning) and has_unclosed_reasoning(spec)
    if calls and (spec.render.content_last or has_unmarked_calls(spec) or ends_at_call):
        content, after_calls = "", content + after_calls
    thought = [_reasoning(spec, reasoning, opener)] if reasoning or opener else []
    sections = CallWriter(spec, seed, unescaped).sections(calls) if calls else []
    opening, closing = _wrapper(spec, Message(content, reasoning, calls))
    if spec.messages.open:
        before = [spec.render.lead + opening + content + closing] if opening or content else []
        after = [fill(spec, spec.content.open) + after_calls] if after_calls else []
        start, end = fill(spec, spec.messages.open), fill(spec, spec.messages.close)
        called = [((spec.render.after_call or end) + start).join([*sections, *after])] if sections or after else []
        return (end + start).join([*thought, *before, *called]) + spec.render.ending
    rest = _joined(spec, sections, follows_text=bool(content) or ends_at_call)
    if after_calls:
        rest += after_calls if spec.render.content_last or not spec.newlines else f"\n{after_calls}"
    rest = rest + closing if spec.render.wrapper_holds_calls else closing + rest
    text = "".join([*thought, opening, content, rest, spec.render.ending])
    return text if opener or text.startswith(spec.render.lead) else spec.render.lead + text


def example(spec: Spec, message: Message = _EXAMPLE) -> str:
    """Write the parts of the message that the format supports."""
    calls = message.calls if spec.calls else ()
    has_reasoning = spec.reasoning and not (message.content and has_unclosed_reasoning(spec))
    content = "" if calls and has_unmarked_calls(spec) else message.content
    return write(spec, Message(content, message.reasoning if has_reasoning else "", calls))


def has_unclosed_reasoning(spec: Spec) -> bool:
    """Whether the format's reasoning has no closer, so that only a call ends it."""
    return bool(spec.reasoning) and not (spec.reasoning[0].close or spec.messages.open)


def has_unmarked_calls(spec: Spec) -> bool:
    """Whether the format's calls have no marker, so that they count only at the start of a reply."""
    calls = spec.calls[0]
    has_head = bool(calls.open) and not calls.open[0].text.startswith("{name}")
    return not (spec.messages.open or calls.section_open or has_head)


def _reasoning(spec: Spec, text: str, opener: str) -> str:
    pairs = spec.reasoning or (THINK_TAGS,)
    pair = next((pair for pair in pairs if fill(spec, pair.open).strip() == opener.strip()), pairs[0])
    return ("" if opener else fill(spec, pair.open)) + text + fill(spec, pair.close)


def _wrapper(spec: Spec, message: Message) -> tuple[str, str]:
    """Return the opener and the closer of the content, if this message needs them."""
    render = spec.render
    is_needed = {
        "with_text": bool(message.content),
        "unless_calls": bool(message.content or not message.calls),
        "always": True,
        "after_reasoning": bool(message.reasoning and (message.content or render.wrapper_holds_calls)),
    }[render.wrapper]
    if not (is_needed and spec.content.open):
        return "", ""
    opening = (Layout(render.preamble),) if message.calls and render.preamble else spec.content.open
    return fill(spec, opening), fill(spec, spec.content.close)


def _joined(spec: Spec, sections: list[str], follows_text: bool) -> str:
    if not sections:
        return ""
    if spec.render.gap_needs_text and sections[0].startswith("\n"):
        first, *others = sections
        sections = [first if follows_text else first.lstrip("\n"), *("\n" + other.lstrip("\n") for other in others)]
    return ("" if spec.calls[0].section_open else spec.calls[0].separator).join(sections)

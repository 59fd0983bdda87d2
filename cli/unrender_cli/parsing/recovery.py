"""Parses a capture that holds only a server's parse, to get the message that the raw text would have given."""

import re
from functools import partial

import unrender
from unrender import Diagnostic, Format, Result, Tools
from unrender.comparison import by_name_and_arguments
from unrender.message import Call, Message
from unrender.values import MalformedValueError, read_arguments
from unrender_cli.core.generation import Generation

_CLOSER_ENDS_LINE = r"(?i)/[\w:]{0,9}think\w{0,9}[>\]▷] *\n"


def normalize(generation: Generation, format: Format | None, tools: Tools | None, seed: str) -> Result:
    """Recover what leaked into the text fields, and keep those of the server's calls that are complete."""
    sent = generation.received or Message()
    texts, diagnostics, format = _read_texts(sent, generation, format, tools, seed)
    calls = []
    for number, call in enumerate(sent.calls, 1):
        arguments, diagnostic = _complete_arguments(call, generation.finish == "length" and number == len(sent.calls))
        if diagnostic:
            diagnostics.append(diagnostic)
        if arguments is not None:
            index = len(texts.calls) + number - 1
            calls.append(Call(call.name, arguments, call.id or unrender.call_id(format, seed, index, call.name)))
    if texts.calls:  # Some servers parse a call and also leave its text in the content.
        parsed = set(map(by_name_and_arguments, calls))
        calls[:0] = [call for call in texts.calls if by_name_and_arguments(call) not in parsed]

    message = Message(texts.content or None, texts.reasoning, tuple(calls), sent.extra)
    is_cut = generation.finish == "length" or any(found.code == "cut-off-call" for found in diagnostics)
    has_calls = calls or (generation.reply and generation.reply.has_unlogged_calls)
    return Result(
        message.to_openai(), "length" if is_cut else "tool_calls" if has_calls else "stop", diagnostics, format
    )


def _read_texts(
    sent: Message, generation: Generation, format: Format | None, tools: Tools | None, seed: str
) -> tuple[Message, list[Diagnostic], Format]:
    """Give the content and the reasoning exactly as sent, unless markup leaked into them."""
    content, reasoning = sent.content or "", sent.reasoning
    read = partial(
        unrender.parse,
        format=format,
        tools=tools,
        # If the server has taken the reasoning out, no text starts inside reasoning, unless the server stopped early.
        prompt="" if reasoning and not re.search(_CLOSER_ENDS_LINE, content) else None,
        finish="stop" if sent.calls else generation.finish,
        seed=seed,
        hint=generation.format_hint,
    )
    result = read(content)
    found = Message.read(result.message)
    if (found.content or "").strip() != content.strip():
        leak = _leak(found, result.format, "content", len(content))
        return found._replace(reasoning=reasoning + found.reasoning), [leak, *result.diagnostics], result.format
    if reasoning and not (content.strip() or sent.calls or generation.finish == "length"):
        # Nothing follows the reasoning, so its block never closed, and a call at its end is a call.
        thought = read(reasoning)
        inner = Message.read(thought.message)
        if inner.calls and reasoning.lstrip().startswith((inner.content or "").strip()):
            leak = _leak(inner, thought.format, "reasoning", 0)
            return Message(content, inner.content or "", inner.calls), [leak], thought.format
    return Message(content, reasoning, found.calls), result.diagnostics, result.format


def _leak(found: Message, format: Format, field: str, end: int) -> Diagnostic:
    names = dict.fromkeys(call.name for call in found.calls)
    what, outcome = (f"a call to {', '.join(names)}", "recovered") if names else ("markup", "removed")
    message = f"the server left {what} in the {field}, in the {format.name} format; it was {outcome}"
    return Diagnostic("leaked-markup", "warning", message, 0, end)


def _complete_arguments(call: Call, at_the_limit: bool) -> tuple[str | None, Diagnostic | None]:
    """Give a call's arguments as one JSON object, or None if the call must be dropped."""
    name, text = call.name, call.arguments
    if not name and not at_the_limit:
        return None, Diagnostic("broken-call", "error", "a call has no name", 0, 0, text)
    if not text.strip() and not at_the_limit:
        return "{}", None
    try:
        arguments, repairs = read_arguments(text)
    except MalformedValueError as error:
        if error.is_cut or at_the_limit:
            message = f"the call to {name} ends inside its arguments"
            return None, Diagnostic("cut-off-call", "error", message, 0, 0, text)
        return None, Diagnostic("broken-call", "error", f"the arguments of {name} are not a JSON object", 0, 0, text)
    if not repairs:
        return text, None
    message = f"the arguments of {name} were repaired: {repairs[0].message}"
    return arguments, Diagnostic("repaired-value", "warning", message, 0, 0, text)

"""Checks that calls, their values and their results reach the prompt, in each shape that clients send."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

from unrender.comparison import Kind
from unrender.format import Format
from unrender.message import Call, Message
from unrender.read_back import read_back
from unrender.templates.lint.conversations import (
    ASKED,
    CALLS,
    KEY,
    PREAMBLE,
    RESULTS,
    VALUES,
    ChatMessage,
    Conversations,
    Flaw,
    Prompt,
    excerpt,
    given,
    results_of,
    tool,
)
from unrender.templates.probes import SINGLE_VALUES, described_schema
from unrender.templates.sandbox import TemplateFailure

_ARGUMENTS = [*({KEY: value} for value in SINGLE_VALUES), {KEY: "Ghent", "seats": 2}, {}]


def first_call_flaw(conversations: Conversations) -> Flaw | None:
    """Check that the simplest call reaches the prompt. If not, the other checks of calls are pointless."""
    judge = partial(_lost_call, conversations, "")
    return given("a call", conversations.judged_turn(conversations.turn(CALLS[0]), judge, "calls-crash", "unsupported"))


def call_flaws(conversations: Conversations, has_markers: bool) -> Iterator[Flaw | None]:
    """Check arguments, content, parallel calls and results. Calls without markers allow no text beside them."""
    yield from _argument_flaws(conversations)
    yield from _content_flaws(conversations, has_markers)
    yield from _parallel_and_result_flaws(conversations)


def _lost_call(conversations: Conversations, when: str, prompt: Prompt) -> Flaw | None:
    if VALUES[0] in prompt.text:
        return None
    return Flaw("calls-dropped", f"the call is not in the prompt{when}", prompt.messages)


def _argument_flaws(conversations: Conversations) -> Iterator[Flaw | None]:
    def with_arguments(arguments: object) -> ChatMessage:
        turn = conversations.turn(CALLS[0])
        turn["tool_calls"][0]["function"]["arguments"] = arguments
        return turn

    def judge(shape: str, prompt: Prompt) -> Flaw | None:
        at = prompt.text.rfind(VALUES[0])
        if at < 0:
            return conversations.flaw(
                "arguments-dropped", f"given as {shape}, their values are left out", prompt, CALLS[0].name
            )
        detail = f"given as {shape}, they are written as {excerpt(prompt.text, at, 16, 16)}"
        if f'\\"{VALUES[0]}' in prompt.text:
            return conversations.flaw("arguments-encoded-twice", detail, prompt, at)
        if f"{{'{KEY}': '" in prompt.text:
            return conversations.flaw("arguments-as-python", detail, prompt, at)
        return None

    arguments = CALLS[0].decode_arguments()
    as_object = with_arguments(arguments)
    flaw = conversations.judged_turn(as_object, partial(judge, "an object"), "object-arguments-crash")
    yield given("arguments as an object", flaw)
    # A template has no filter that decodes JSON, so it can take text only where it writes the arguments as JSON.
    written = conversations.turns.attempt(Message(calls=CALLS[:1]))
    is_json = f'{{"{KEY}":"{VALUES[0]}"}}' in "".join(written.split())
    crash = "text-arguments-crash" if is_json else "unsupported"
    flaw = conversations.judged_turn(
        with_arguments(json.dumps(arguments)), partial(judge, "text"), crash, "unsupported"
    )
    yield given("arguments as text", flaw)


def _content_flaws(conversations: Conversations, has_markers: bool) -> Iterator[Flaw | None]:
    def judge_no_content(when: str, prompt: Prompt) -> Flaw | None:
        at = prompt.text.find("None", prompt.text.find(ASKED[0]["content"]))
        if at >= 0 and prompt.text.count("None") > conversations.render(ASKED[:1]).text.count("None"):
            return conversations.flaw("null-content", f"the prompt has {excerpt(prompt.text, at)}", prompt, at)
        return _lost_call(conversations, when, prompt)

    def judge_text(prompt: Prompt) -> Flaw | None:
        if PREAMBLE in prompt.text:
            return _lost_call(conversations, " when text stands beside it", prompt)
        kind = "text-dropped" if has_markers else "unsupported"
        return conversations.flaw(
            kind, f'the text beside the call, "{PREAMBLE}", is not in the prompt', prompt, VALUES[0]
        )

    turn = conversations.turn(CALLS[0])
    without = {key: value for key, value in turn.items() if key != "content"}
    shapes = {"null": turn | {"content": None}, "empty": turn | {"content": ""}, "left out": without}
    flaws = (
        given(
            f"content that is {word}",
            conversations.judged_turn(shape, partial(judge_no_content, f" when its content is {word}"), "null-content"),
        )
        for word, shape in shapes.items()
    )
    yield next(filter(None, flaws), None)
    flaw = conversations.judged_turn(turn | {"content": PREAMBLE}, judge_text, "calls-crash", "unsupported")
    yield given("text beside a call", flaw)


def _parallel_and_result_flaws(conversations: Conversations) -> Iterator[Flaw | None]:
    def judge_calls(prompt: Prompt) -> Flaw | None:
        kept = [value for value in VALUES if value in prompt.text]
        if len(kept) == len(VALUES):
            return None
        which = "first" if kept == [VALUES[0]] else "last"
        detail = f"only the {which} of two calls is in the prompt" if kept else "neither call is in the prompt"
        return conversations.flaw("parallel-calls-dropped", detail, prompt, "".join(kept))

    def judge_results(prompt: Prompt) -> Flaw | None:
        given = [message["content"] for message in prompt.messages[2:]]
        kept = [result for result in given if result in prompt.text]
        lost = next((result for result in given if result not in kept), None)
        detail = f'the result "{lost}" is not in the prompt'
        return conversations.flaw("results-dropped", detail, prompt, "".join(kept)) if lost else None

    one, two = conversations.turn(CALLS[0]), conversations.turn(*CALLS)
    parallel = conversations.judged_turn(two, judge_calls, "calls-crash", "unsupported")
    yield given("two calls in a turn", parallel)
    # OpenAI's results have no name.
    result = {"role": "tool", "tool_call_id": one["tool_calls"][0]["id"], "content": RESULTS[0]}
    if flaw := conversations.judged([ASKED[0], one, result], judge_results, "calls-crash"):
        yield given("a result", flaw)
    elif not parallel:
        yield given(
            "two results", conversations.judged([ASKED[0], two, *results_of(two)], judge_results, "calls-crash")
        )


def value_flaws(conversations: Conversations, format: Format) -> Iterator[Flaw]:
    """Check that each value can be read back, by the `format` that was derived from the template."""
    for arguments in _ARGUMENTS:
        call = Call.of(CALLS[0].name, arguments, CALLS[0].id)
        messages, shown = [ASKED[0], conversations.turn(call)], _show(arguments)
        try:
            text = conversations.turns.write(Message(calls=(call,)))
            kind, outcome = _judge_value(call, text, format)
            if kind:
                near = KEY if KEY in text else call.name
                detail = f"{shown} is written as {excerpt(text, text.find(near), 0, 36)}, {outcome}"
                yield conversations.flaw(kind, detail, conversations.render(messages), near)
        except TemplateFailure as failure:
            yield Flaw("calls-crash", f"given {shown}, the template fails: {failure.reason}", messages, failure.line)


def _judge_value(call: Call, text: str, format: Format) -> tuple[str, str]:
    """Read the call back from its text. Return the kind of flaw, if any, and what happens to the arguments."""
    arguments = call.decode_arguments()
    tools = [tool(call.name, None, {key: described_schema(value) for key, value in arguments.items()})]
    back = read_back(Message(calls=(call,)), text, format, tools=tools, prompt="")
    if len(back.message.calls) != 1:
        return "value-changed", "and the call cannot be read"
    if any(difference.kind is not Kind.NAME_CHANGED for difference in back.call_differences):
        parsed = back.message.calls[0].decode_arguments()
        return "value-changed", f"which is read as {_show(parsed)}" if parsed else "so it is lost"
    if repair := next((diagnostic for diagnostic in back.diagnostics if diagnostic.code == "repaired-value"), None):
        return "value-changed", f"which few parsers can read: {repair.message}"
    value = arguments.get(KEY, "")
    if isinstance(value, list | dict | None) and repr(value) in text and format.spec.calls[0].body != "python":
        return "value-as-python", "which is Python and not JSON"
    return "", ""


def _show(arguments: dict[str, Any]) -> str:
    return json.dumps(arguments[KEY] if arguments.keys() == {KEY} else arguments, ensure_ascii=False, sort_keys=True)

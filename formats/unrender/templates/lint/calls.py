"""Whether calls and their results reach the prompt, in each shape in which clients send them."""

import json
from collections.abc import Iterator
from functools import partial

from unrender.message import Message
from unrender.templates.lint.conversations import (
    ASIDE,
    ASKED,
    CALLS,
    KEY,
    RESULTS,
    VALUES,
    ChatMessage,
    Conversations,
    Flaw,
    Prompt,
    excerpt,
    given,
    results_of,
)


def first_call_flaw(conversations: Conversations) -> Flaw | None:
    """If the plainest call does not show, there is nothing more to learn about calls."""
    judge = partial(_lost_call, conversations, "")
    return given("a call", conversations.judged_turn(conversations.turn(CALLS[0]), judge, "calls-crash", "unsupported"))


def call_flaws(conversations: Conversations, has_markers: bool) -> Iterator[Flaw | None]:
    """Where calls have no markers, they are the whole reply, so no text can stand beside them."""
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
        if ASIDE in prompt.text:
            return _lost_call(conversations, " when text stands beside it", prompt)
        kind = "text-dropped" if has_markers else "unsupported"
        return conversations.flaw(kind, f'the text beside the call, "{ASIDE}", is not in the prompt', prompt, VALUES[0])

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
    flaw = conversations.judged_turn(turn | {"content": ASIDE}, judge_text, "calls-crash", "unsupported")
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

"""Checks that calls, their values and their results reach the prompt, in each shape that clients send."""

import json
import re
from collections.abc import Iterator
from typing import Any

from unrender.comparison import Kind
from unrender.format import Format
from unrender.message import Call, Message
from unrender.read_back import read_back
from unrender.templates import markup
from unrender.templates.lint.conversations import Conversations, Flaw, Probe, Prompt, Shape, excerpt, failure_flaw
from unrender.templates.lint.examples import ASKED, CALLS, KEY, PREAMBLE, RESULTS, VALUES, ChatMessage, tool
from unrender.templates.probes import SINGLE_VALUES, described_schema
from unrender.templates.sandbox import TemplateFailure

_ARGUMENTS = [*({KEY: value} for value in SINGLE_VALUES), {KEY: "Ghent", "seats": 2}, {}]
_RESULT_MARKER = re.compile("(?:tool|function).?(?:response|result|output)", re.IGNORECASE)
_MAX_MARKERS = 50


def first_call_flaw(conversations: Conversations) -> Flaw | None:
    """Check that the simplest call reaches the prompt. If not, the other checks of calls are pointless."""
    probe = _probe("a call", conversations.turn(CALLS[0]))
    return conversations.check_call(probe, _lost_call, "calls-crash", may_refuse=True)


def call_flaws(conversations: Conversations) -> Iterator[Flaw | None]:
    yield _call_closed_by_opener(conversations)
    yield from _argument_flaws(conversations)
    yield from _content_flaws(conversations)
    yield from _parallel_and_result_flaws(conversations)


def _probe(subject: str, turn: ChatMessage, shape: Shape | None = None) -> Probe:
    return Probe(subject, [ASKED[0], turn], shape=shape)


def _lost_call(prompt: Prompt) -> Flaw | None:
    detail = f"the prompt leaves out {prompt.probe.subject}"
    return None if VALUES[0] in prompt.text else prompt.flaw("calls-dropped", detail)


def _call_closed_by_opener(conversations: Conversations) -> Flaw | None:
    """Check that a call between tags ends with `</tag>`, and not with a second `<tag>`."""
    probe = _probe("a call", conversations.turn(CALLS[0]))
    before, _, after = conversations.text(probe.messages).rpartition(ASKED[0]["content"])[2].rpartition(VALUES[0])
    for tag in re.findall(r"<(\w++)>", after)[:_MAX_MARKERS]:
        if f"<{tag}>" in before and f"</{tag}>" not in before + after and f"</{tag}>" in conversations.source:
            detail = f"a call ends with `<{tag}>` in place of `</{tag}>`"
            return conversations.render(probe).flaw("call-not-closed", detail, f"<{tag}>")
    return None


def _argument_flaws(conversations: Conversations) -> Iterator[Flaw | None]:
    def probe(shape: Shape, arguments: object) -> Probe:
        turn = conversations.turn(CALLS[0])
        turn["tool_calls"][0]["function"]["arguments"] = arguments
        return _probe(shape, turn, shape)

    def judge(prompt: Prompt) -> Flaw | None:
        at, subject = prompt.text.rfind(VALUES[0]), prompt.probe.subject
        if at < 0:
            detail = f"with {subject}, the values are not in the prompt"
            return prompt.flaw("arguments-dropped", detail, CALLS[0].name)
        detail = f"with {subject}, the prompt has {excerpt(prompt.text, at, 16, 16)}"
        if f'\\"{VALUES[0]}' in prompt.text:
            return prompt.flaw("arguments-encoded-twice", detail, at)
        if f"{{'{KEY}': '" in prompt.text:
            # The template does read the object, so no server passes it text instead.
            return prompt.flaw("arguments-as-python", detail, at)._replace(shapes=())
        return None

    arguments = CALLS[0].decode_arguments()
    yield conversations.check_call(probe("arguments as an object", arguments), judge, "object-arguments-crash")
    # A template has no filter that decodes JSON, so it can take text only where it writes the arguments as JSON.
    written = conversations.turns.attempt(Message(calls=CALLS[:1]))
    is_json = f'{{"{KEY}":"{VALUES[0]}"}}' in "".join(written.split())
    crash = "text-arguments-crash" if is_json else "unsupported"
    yield conversations.check_call(probe("arguments as text", json.dumps(arguments)), judge, crash, may_refuse=True)


def _content_flaws(conversations: Conversations) -> Iterator[Flaw | None]:
    def judge_no_content(prompt: Prompt) -> Flaw | None:
        at = prompt.text.find("None", prompt.text.find(ASKED[0]["content"]))
        if at >= 0 and prompt.text.count("None") > conversations.text(ASKED[:1]).count("None"):
            detail = f"with {prompt.probe.subject}, the prompt has {excerpt(prompt.text, at)}"
            return prompt.flaw("null-content", detail, at)
        return _lost_call(prompt)

    def check_no_content(probe: Probe, crash: str) -> Flaw | None:
        return conversations.check_call(probe, judge_no_content, crash)

    def judge_text(prompt: Prompt) -> Flaw | None:
        if PREAMBLE in prompt.text:
            return _lost_call(prompt)
        return prompt.flaw("text-dropped", f'the text "{PREAMBLE}" is not in the prompt', VALUES[0])

    turn = conversations.turn(CALLS[0])
    empty = _probe("a call whose content is an empty string", turn | {"content": ""})
    without_key = {key: value for key, value in turn.items() if key != "content"}
    null = _probe("a call whose content is null", turn | {"content": None}, "null content")
    missing = _probe("a call without the key `content`", without_key, "null content")
    as_list = _probe("a call whose content is an empty list", turn | {"content": []}, "empty list as content")
    if flaw := check_no_content(empty, "calls-crash"):
        yield flaw
    else:
        yield check_no_content(null, "null-content") or check_no_content(missing, "null-content")
        yield check_no_content(as_list, "empty-list-content")
    with_text = _probe("a call that has text beside it", turn | {"content": PREAMBLE})
    yield conversations.check_call(with_text, judge_text, "calls-crash", may_refuse=True)


def _parallel_and_result_flaws(conversations: Conversations) -> Iterator[Flaw | None]:
    def judge_calls(prompt: Prompt) -> Flaw | None:
        kept = [value for value in VALUES if value in prompt.text]
        if len(kept) == len(VALUES):
            return _list_without_commas(prompt)
        which = "first" if kept == [VALUES[0]] else "last"
        detail = f"only the {which} of two calls is in the prompt" if kept else "neither of two calls is in the prompt"
        flaw = prompt.flaw("parallel-calls-dropped", detail, "".join(kept))
        # The line that writes a call is right. The fault is in an earlier line, which chooses the calls.
        lines = conversations.source.split("\n")[: flaw.line or 0]
        choosing = [number for number, line in enumerate(lines, 1) if "tool_calls" in line]
        return flaw._replace(line=choosing[-1]) if choosing else flaw

    def judge_results(prompt: Prompt) -> Flaw | None:
        sent = [message["content"] for message in prompt.probe.messages[2:]]
        kept = [result for result in sent if result in prompt.text]
        if lost := next((result for result in sent if result not in kept), None):
            detail = f'the result "{lost}" is not in the prompt'
            return prompt.flaw("results-dropped", detail, "".join(kept))
        return _unused_result_marker(conversations.source, prompt)

    one, two = conversations.turn(CALLS[0]), _probe("two calls in one message", conversations.turn(*CALLS))
    parallel = conversations.check_call(two, judge_calls, "calls-crash", may_refuse=True)
    yield parallel
    # OpenAI's results have no name.
    result = {"role": "tool", "tool_call_id": one["tool_calls"][0]["id"], "content": RESULTS[0]}
    if flaw := conversations.check(Probe("a tool result", [ASKED[0], one, result]), judge_results, "calls-crash"):
        yield flaw
    elif not parallel:
        probe = Probe("two tool results", conversations.call_and_result(*CALLS))
        yield conversations.check(probe, judge_results, "calls-crash")


def _list_without_commas(prompt: Prompt) -> Flaw | None:
    """Check that a JSON list of calls has a comma between two calls."""
    text = prompt.text
    first, second = text.rfind(VALUES[0]), text.rfind(VALUES[1])
    opener = text.rfind("[", 0, first)
    is_in_list = opener >= 0 and "]" not in text[opener:first] and text[opener + 1 : first].lstrip().startswith("{")
    if not is_in_list or not (joint := re.search(r"\}\s*+\{", text[first:second])):
        return None
    at = first + joint.start()
    return prompt.flaw("parallel-calls-joined", f"two calls are written as {excerpt(text, at)}", at)


def _unused_result_marker(source: str, prompt: Prompt) -> Flaw | None:
    """Check that a template that has markers for a result uses them for a message with the role `tool`."""
    literals = [text for text in re.split("[\"']", source) if _RESULT_MARKER.search(text)]
    markers = [marker for text in literals for marker in markup.markers(text)]
    # With a space or a brace, the text is Jinja's own syntax or a pattern for `format`.
    markers = [marker for marker in markers if _RESULT_MARKER.search(marker) and not re.search("[ {]", marker)]
    if not markers or any(marker in prompt.text for marker in markers[:_MAX_MARKERS]):
        return None
    at = prompt.text.find(RESULTS[0])
    detail = f"the template has the marker `{markers[0]}`, but writes a result as {excerpt(prompt.text, at)}"
    return prompt.flaw("result-markers-unused", detail, at)._replace(shapes=("result in a tool message",))


def value_flaws(conversations: Conversations, format: Format) -> Iterator[Flaw]:
    """Check that each value can be parsed back, by the `format` that was derived from the template."""
    for arguments in _ARGUMENTS:
        call = Call.of(CALLS[0].name, arguments, CALLS[0].id)
        probe = _probe(f"the value {_show(arguments)}", conversations.turn(call))
        try:
            text = conversations.turns.write(Message(calls=(call,)))
            kind, outcome = _judge_value(call, text, format)
            if kind:
                near = KEY if KEY in text else call.name
                detail = f"{probe.subject} is written as {excerpt(text, text.find(near), 0, 36)}, {outcome}"
                yield conversations.render(probe).flaw(kind, detail, near)
        except TemplateFailure as failure:
            yield failure_flaw("calls-crash", probe, failure)


def _judge_value(call: Call, text: str, format: Format) -> tuple[str, str]:
    """Read the call back from its text. Return the kind of flaw, if any, and what happens to the arguments."""
    arguments = call.decode_arguments()
    tools = [tool(call.name, "", {key: described_schema(value) for key, value in arguments.items()})]
    back = read_back(Message(calls=(call,)), text, format, tools=tools, prompt="")
    if len(back.message.calls) != 1:
        return "value-changed", "so the call cannot be parsed"
    if any(difference.kind is not Kind.NAME_CHANGED for difference in back.call_differences):
        parsed = back.message.calls[0].decode_arguments()
        if arguments == {KEY: None} and not parsed:  # Some formats cannot tell null from the string "null".
            return "unsupported", "so the argument is left out"
        return "value-changed", f"which is parsed as {_show(parsed)}" if parsed else "so the value is lost"
    if repair := next((diagnostic for diagnostic in back.diagnostics if diagnostic.code == "repaired-value"), None):
        return "value-changed", f"which most parsers reject: {repair.message}"
    value = arguments.get(KEY, "")
    if isinstance(value, list | dict | None) and repr(value) in text and format.spec.calls[0].body != "python":
        return "value-as-python", "which is Python and not JSON"
    return "", ""


def _show(arguments: dict[str, Any]) -> str:
    return json.dumps(arguments[KEY] if arguments.keys() == {KEY} else arguments, ensure_ascii=False, sort_keys=True)

"""Bug reports, and answers that only look like them."""

import html
import json

import pytest

from cli.generations import server_message, server_notes
from unrender_cli.core.generation import Generation, InputProblem, ServerEvent, SpanUse
from unrender_cli.core.servers import Server
from unrender_cli.inputs import read
from unrender_cli.inputs.pasted.hints import server_in

HEADER = "title:\tNo call\nstate:\tOPEN\nlabels:\t\n--\n"
SEEN = '<tool_call>\n{"name": "seen", "arguments": {}}\n</tool_call>'
WISHED = SEEN.replace("seen", "wished")
TOOL = {"type": "function", "function": {"name": "seen", "parameters": {"type": "object", "properties": {}}}}
REQUEST = {"model": "qwen3:8b", "messages": [{"role": "user", "content": "Go"}], "tools": [TOOL]}
BODY = json.dumps({"choices": [{"message": {"role": "assistant", "content": SEEN}, "finish_reason": "stop"}]})
TOKEN_LINE = "slot process_toke: id  0 | task 5 | n_decoded = 1, n_remaining = 9, next token:    70 'Hi'"


def fenced(text, language=""):
    return f"\n```{language}\n{text}\n```\n"


@pytest.mark.parametrize(
    "report",
    [
        f"### Expected\n{fenced(WISHED)}### Actual\n{fenced(SEEN)}",
        f"**Expected behavior**\nA call.\n\nLike so:{fenced(WISHED)}**Logs**{fenced(SEEN)}",
        f"It should return:{fenced(WISHED)}I expected that, but got:{fenced(SEEN)}",
        f"Instead of a call I see this:{fenced(SEEN)}instead of:{fenced(WISHED)}",
        f"It does not work as expected:{fenced(SEEN)}With the fix:{fenced(WISHED)}",
        "Both:" + fenced("# Expected:\n" + WISHED + "\n\n# Actual:\n" + SEEN),
        f"Expected: {WISHED}\nActual: {SEEN}\n\nThanks for looking.",
        f"The reply is:\n\n{SEEN}\n\nI have no idea why.",
        "The reply is:\n\n> " + SEEN.replace("\n", "\n> ") + "\n\nWhy?",
        "The reply is:\n\n    " + SEEN.replace("\n", "\n    ") + "\n\nWhy?",
        "1. Ask.\n2. See this:\n   ```\n   " + SEEN.replace("\n", "\n   ") + "\n   ```\n3. Despair.",
        f"<details><summary>Expected</summary>{fenced(WISHED)}</details>\n<details><summary>Output</summary>\n"
        f"{fenced(BODY)}</details>",
        f"My system prompt:{fenced(WISHED)}The answer:{fenced(BODY)}",
        "The model writes `" + SEEN.replace("\n", "") + "` into the chat.",
        "The `<tool_call>` tag shows. "
        + fenced("import parser\n\ntext = '''" + SEEN + "'''\nprint(parser(text))", "py"),
        f"The parser looks for{fenced('<tool_call><function=<name>> ... </tool_call>')}and misses{fenced(SEEN)}",
        f"Raw:{fenced(SEEN)}And from the API:{fenced(BODY)}",
        f"It gives:\n```{BODY}\n```",
        f"It gives ```{BODY}``` every time.",
        f"It gives:{fenced(BODY)}".replace("\n", "\r\n"),
    ],
)
def test_only_what_was_observed_is_read(report, replies):
    assert replies(HEADER + report) == [(("seen", {}),)]


def test_a_report_gives_its_request_and_its_server(read_input):
    request = f"curl localhost:8000/v1/chat/completions -H 'Authorization: Bearer abc' -d '{json.dumps(REQUEST)}'"
    report = f"vLLM 0.11.2, with `--tool-call-parser mistral`.{fenced(request)}{fenced(BODY)}Expected:{fenced(WISHED)}"
    *spans, generation = read_input(report, kind="paste")
    assert (generation.request.tools, generation.request.body) == ([TOOL], REQUEST)
    assert generation.server == Server("vllm", "0.11.2", "qwen3:8b", "mistral")
    assert [(span.source.line, span.last_line, span.use) for span in spans] == [
        (3, 3, "request"),
        (7, 7, "generation"),
        (11, 13, "left out"),
        (1, 14, "hints"),
    ]


@pytest.mark.parametrize(
    ("script", "tools"),
    [
        (f"import openai\ntools = [{TOOL!r}]\nask(model='m', messages=[], tools=tools)", [TOOL]),
        ("import openai\nask(model='m', messages=[{'role': 'user', 'content': 'Go'}], tools=TOOLS)", None),
        ('{"model": "m", "messages": [{"role": "user", "content": "Go"}], "tools": [...]}', None),
        ('{"model": "m", "messages": [{"role": "user", "content": "Go"}], ...}', None),
    ],
)
def test_tools_are_known_only_where_they_are_shown(script, tools, generations):
    assert [generation.request.tools for generation in generations(HEADER + fenced(script) + fenced(BODY))] == [tools]


@pytest.mark.parametrize(
    ("prose", "server"),
    [
        ("### Ollama version\n\n0.12.3\n\n### Model\n\ngpt-oss:20b", Server("ollama", "0.12.3", "gpt-oss:20b")),
        ("version: 7100 (c49daff)\nllama-server -m a/Mini-Q4.gguf", Server("llamacpp", "b7100", "Mini-Q4.gguf")),
        ("vLLM Version   : 0.10.1.dev5+gabc\nIt works in Ollama, and vLLM fails.", Server("vllm")),
        (
            "python -m sglang.launch_server --model-path a/b \\\n --reasoning-parser=glm45\nsglang: 0.5.2",
            Server("sglang", "0.5.2", "a/b", None, "glm45"),
        ),
        ("Python 3.12.1 on Windows", Server()),
    ],
)
def test_hints(prose, server):
    assert server_in(prose, prose) == server


@pytest.mark.parametrize(
    "prose", ["The call shows up as plain text:", "Members get this:", "Voici ce que je vois :", "返回了"]
)
def test_a_call_in_a_report_has_leaked_whatever_the_prose_says(prose, generations):
    [leaked] = generations(f"{HEADER}{prose}{fenced(SEEN)}")
    assert (leaked.raw, server_message(leaked)["content"]) == (None, SEEN)


@pytest.mark.parametrize("label", ["Raw output:", "### Raw model output", "This is the text before parsing:"])
def test_a_call_under_a_label_for_raw_output_has_not_leaked(label, generations):
    [raw] = generations(f"{HEADER}{label}{fenced(SEEN)}")
    assert (raw.raw, server_message(raw)) == (SEEN, None)


def test_a_call_that_the_report_also_shows_parsed_has_not_leaked(generations):
    parsed = '{"role": "assistant", "tool_calls": [{"function": {"name": "seen", "arguments": "{}"}}]}'
    found = generations(f"{HEADER}The client gets:{fenced(parsed)}It is slow. The model wrote:{fenced(SEEN)}")
    assert [generation.raw for generation in found if generation.raw] == [SEEN]


@pytest.mark.parametrize(
    ("text", "topic"),
    [
        ("openai.BadRequestError: Error code: 400 - {'error': {'message': 'No.'}}", "error"),
        ("ollama._types.ResponseError: gemma3 does not support tools (status code: 400)", "no_tool_support"),
        (HEADER + 'I get {"error":{"message":"Failed to parse input at pos 8: ... }}\n\nAlways.', "parse_error"),
        ("curl: (52) Empty reply from server", "error"),
        (f"{HEADER}I get `tools param requires --jinja flag` each time.", "no_tool_parser"),
    ],
)
def test_an_error_is_an_incident(text, topic, read_input):
    found = [item for item in read_input(text) if not isinstance(item, SpanUse)]
    assert [type(item) for item in found] == [ServerEvent, InputProblem]
    assert (found[0].topic, found[1].fatal) == (topic, False)


def test_a_curl_command_without_its_reply_is_not_printed(read_input):
    found = read_input(f"curl localhost:8000 -H 'Authorization: Bearer abc123' -d '{json.dumps(REQUEST)[:-30]}")
    assert "only a request" in found[-1].message and "abc123" not in repr(found)


ANSWERS = [
    f"The server answers like this:{fenced(BODY, 'json')}",
    f"Here is one:{fenced(BODY, 'json')}",
    f"Response:{fenced(BODY, 'json')}Read `content` from it.",
    f"## Streaming\n\nEach event has a delta.{fenced('data: ' + BODY)}Join them.",
    f"Each token gets a line:{fenced(TOKEN_LINE)}Search for the task.",
    "`ChatCompletion(id='a', choices=[Choice(message=Message(content='Hi'))])` is what Python prints.",
    "The error 'tools param requires --jinja flag' goes away once you restart with that flag.",
    "If the request exceeds the available context size, shorten it.",
    "ValueError: this is raised when a value has the right type and is still wrong.",
    "openai.APIError: the base class of all errors.\nCatch it last, since it hides the others.",
    fenced('message = {"role": "assistant", "content": "Hi"}', "python").strip(),
    fenced("messages.push({ role: 'assistant', content: reply });", "js").strip(),
    fenced("AIMessage(content=reply)", "python").strip(),
    fenced("- role: user\n  content: Hi\n- role: assistant\n  content: Hello", "yaml").strip(),
    fenced("curl http://localhost:8000/v1/chat/completions -d '" + json.dumps(REQUEST) + "'", "sh").strip(),
    fenced('{"name": "Ada", "role": "admin"}', "json").strip(),
    '{"title": "Tags", "body": "<think>a</think> hides the reasoning"}',
    '{"text": "Closed today", "confidence": 0.9}',
    '{"title": "Note", "content": "Buy milk", "reasoning": "It is gone"}',
    '{"message": {"text": "Hello"}, "status": "ok"}',
    "[send(role='assistant', content='Hi')]",
    '{"name": "log", "arguments": {"role": "assistant", "content": "Hi"}}',
    f"Saving it.\n<tool_call>\n<function=save>\n<parameter=text>\n{BODY}\n</parameter>\n</function>\n</tool_call>",
    "Saving it.\n<tool_call>\n<function=save>\n<parameter=text>\n"
    + f"{TOKEN_LINE}\n" * 30
    + "</parameter>\n</function>",
    "Saving it.\n<tool_call>save<arg_key>text</arg_key><arg_value>\n" + f"data: {BODY}\n\n" * 30,
    "The error `error parsing tool call: raw='{', err=unexpected end of JSON input` means that the JSON was cut.",
    ">>> sorted([2, 1])\n[1, 2]",
    "User: Hi\nAssistant: Hello, how can I help?",
    "<details><summary>Solution</summary>\nIt is 4.\n</details>",
    "Thinking about it, the train is the better choice.",
    "Write &lt;think&gt; and &lt;/think&gt; to show the tags.",
    r"In JSON, \u003cthink\u003e and \u003c/think\u003e stand for the tags.",
    "name,role\nAda,assistant",
    "<html><head><title>Timetable</title></head></html>",
]


@pytest.mark.parametrize("answer", ANSWERS)
def test_an_answer_that_talks_about_evidence_stays_one_generation(answer, read_input):
    *notes, generation = read_input(answer)
    assert (generation.origin.input_kind, generation.raw) == ("text", answer.strip())
    assert all(isinstance(note, InputProblem) and not note.fatal for note in notes)


def test_prose_with_evidence_names_the_option(read_input):
    note, _ = read_input(ANSWERS[0])
    assert "--input paste" in note.message


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        (f"It fails:{fenced(BODY)}Why?", "paste"),
        (f"I will look it up.\n\n{SEEN}", "text"),
        (f"<think>Hm.</think>It is:{fenced(BODY)}", "text"),
        ("# Trains\n\nThey run hourly.", "text"),
    ],
)
def test_a_markdown_file_is_a_report_if_it_shows_evidence(text, kind, tmp_path):
    (tmp_path / "a.md").write_text(text)
    assert [item.origin.input_kind for item in read([str(tmp_path / "a.md")]) if isinstance(item, Generation)] == [kind]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{'a': " * 200, "deeper than the limit of 100"), ("a\n" * (9 << 20), "16 MiB"), ("It is slow.", "no reply")],
    ids=["deep", "long", "empty"],
)
def test_a_paste_is_refused(text, cause, read_input):
    [problem] = read_input(text, kind="paste")
    assert problem.fatal and cause in problem.message


def test_an_error_that_a_client_repeats_is_quoted_to_its_first_end(generations):
    error = "error parsing tool call: raw='pwd', err=invalid character 'p' looking for beginning of value"
    first, *_ = generations(f"Error: {error} {json.dumps({'error': error})}")
    assert first.raw == "pwd"


def test_pieces_of_a_call_are_joined_without_the_deltas_round_them(replies):
    piece = "ChoiceDeltaToolCall(index=0, id=None, function=ChoiceDeltaToolCallFunction(arguments={!r}, name={!r}))\n"
    assert replies(piece.format('{"a":', "seen") + piece.format(" 1}", None)) == [(("seen", {"a": 1}),)]


def test_a_call_that_came_in_place_of_tool_calls_was_sent_as_text(generations):
    [generation] = generations(f"{HEADER}It writes{fenced(SEEN)}instead of putting it in `tool_calls`.")
    assert server_message(generation)["content"] == SEEN


SESSION = ">>> When does it leave?\nThinking...\nLook it up.\n...done thinking.\n\nAt nine.\n\n>>> Send a message\n"


@pytest.mark.parametrize(
    "copy",
    [
        SESSION.replace(" ", "\xa0"),
        SESSION.replace("\n", "\r\n", 2),
        "".join(f"{line:<40}\n" for line in SESSION.splitlines()),
        SESSION.replace("Thinking...", "\x1b[?25l\x1b[90mThinking...\x1b[0m"),
    ],
    ids=["web page", "mixed line ends", "padded lines", "colours"],
)
def test_a_copy_is_read_as_it_was_shown(copy, replies):
    assert replies(copy) == [("Look it up.", "At nine.")]


@pytest.mark.parametrize("lead", ["", "$ mlx_lm.generate --model m --prompt Hi\nFetching 9 files\n"])
def test_what_mlx_prints_is_raw_text(lead, generations):
    raw = f"<think>Hm.</think>{SEEN}"
    [generation] = generations(f"{lead}==========\n{raw}\n==========\nPrompt: 9 tokens\nGeneration: 31 tokens\n")
    assert (generation.raw, server_message(generation)) == (raw, None)


def test_html_that_a_report_shows_preformatted_is_unescaped(replies):
    body = html.escape(json.dumps({"role": "assistant", "content": SEEN}), quote=False)
    assert replies(f"{HEADER}I get this.\n\n<pre>\n{body}\n</pre>\n") == [(("seen", {}),)]


@pytest.mark.parametrize(
    "error",
    [
        "agents.exceptions.ModelBehaviorError: Invalid JSON input for tool seen: {}",
        "AI_InvalidToolInputError: Invalid input for tool seen: JSON parsing failed: Text: {}.\nError message: Bad",
    ],
)
def test_a_clients_error_shows_the_arguments_that_it_got(error, generations):
    [generation] = generations(error.format('{"a": 1}{"a": 2}'))
    assert server_message(generation)["tool_calls"][0]["function"] == {"name": "seen", "arguments": '{"a": 1}{"a": 2}'}


def test_a_value_that_pydantic_shortened_is_no_generation(read_input):
    items = read_input(
        "ValidationError: 1 validation error for list[FunctionDefinition]\n"
        "  Invalid JSON: expected value [type=json_invalid, input_value='<tool_call>{\"na...}}</tool_call>']"
    )
    assert [item.topic for item in items if isinstance(item, Generation | ServerEvent)] == ["parse_error"]


def test_a_raw_text_and_the_servers_calls_are_one_generation(run):
    raw = '<think>Hm.</think>[TOOL_CALLS]seen[ARGS]{"a": "x<"}'
    parsed = json.dumps({"tool_calls": [{"function": {"name": "seen", "arguments": '{"a": "x"}'}}]})
    report = run("check", stdin=f"{HEADER}The model writes{fenced(raw)}and the server sends{fenced(parsed)}").only
    assert (report["generations"], [each["kind"] for each in report["findings"]]) == (1, ["changed-value"])


def test_a_quoted_call_is_what_an_error_that_shows_none_is_about(generations):
    error = fenced("[2026-02-01 10:00:00] Error in detect_and_parse: list index out of range")
    [generation] = generations(f"{HEADER}It logs{error}for `[TOOL_CALLS]seen[ARGS]{{}}`")
    assert (generation.raw, list(server_notes(generation))) == ("[TOOL_CALLS]seen[ARGS]{}", ["parse_error"])


def test_a_quotation_of_what_nothing_ran_is_a_report(replies, tmp_path):
    quotation = "".join(f"> {line}\n" for line in SEEN.split("\n"))
    (path := tmp_path / "a.md").write_text(f"I see:\n\n{quotation}\nNothing is executed.\n")
    [generation] = (item for item in read([str(path)], expects_report=True) if isinstance(item, Generation))
    assert server_message(generation)["content"] == SEEN


def test_a_tree_that_a_call_writes_keeps_its_bars(replies):
    tree = "src\n├── a\n│   └── b.py"
    call = f"<tool_call>\n<function=seen>\n<parameter=text>\n{tree}\n</parameter>\n</function>\n</tool_call>"
    assert replies(f"{HEADER}It writes{fenced(call)}") == [(("seen", {"text": tree}),)]


@pytest.mark.parametrize(("floor", "kinds"), [(3, []), (30, ["changed-value"])])
def test_raw_output_is_compared_with_a_reply_that_has_text_beside_its_call(run, tmp_path, floor, kinds):
    raw = 'I will book it.\n<tool_call>\n{"name": "book_room", "arguments": {"floor": 3}}\n</tool_call>'
    call = {"id": "c1", "type": "function", "function": {"name": "book_room", "arguments": f'{{"floor": {floor}}}'}}
    reply = json.dumps({"role": "assistant", "content": "I will book it.\n", "tool_calls": [call]})
    text = f"# Wrong floor\n\nRaw model output:\n\n```\n{raw}\n```\n\nThe API returns:\n\n```json\n{reply}\n```\n"
    (path := tmp_path / "report.md").write_text(text)
    report = run("check", str(path)).only
    assert (report["generations"], [finding["kind"] for finding in report["findings"]]) == (1, kinds)


def test_a_report_with_only_valid_raw_output_is_sent_to_the_real_parser(run, tmp_path):
    raw = '<tool_call>\n{"name": "book_room", "arguments": {"floor": 3}}\n</tool_call>'
    (path := tmp_path / "report.md").write_text(f"# Lost call\n\nvLLM 0.11.0. Raw model output:\n\n```\n{raw}\n```\n")
    done = run("check", str(path))
    assert (done.only["outcome"], done.err) == ("inconclusive", "")
    assert "unrender diff FILE --with vllm" in done.only["verdict"]

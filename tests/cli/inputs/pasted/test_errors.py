"""An error with no row is judged by its form, and an error with no known form blames nobody."""

import pytest

PACKAGES = "/home/guest/env/lib/python3.12/site-packages"


def traceback(error, *paths):
    frames = "".join(f'  File "{path}", line 7, in run\n    go()\n' for path in paths)
    return f"Traceback (most recent call last):\n{frames}{error}"


@pytest.fixture
def first(run, tmp_path):
    def first(evidence):
        (path := tmp_path / "report.md").write_text(f"# A tool call fails\n\nI get this:\n\n```\n{evidence}\n```\n")
        done = run("check", str(path))
        assert done.status == 1 and "guest" not in done.out
        return done.only["findings"][0]

    return first


@pytest.mark.parametrize(
    ("evidence", "side", "words"),
    [
        (traceback("KeyError: 7", f"{PACKAGES}/vllm/tool_parsers/acme.py"), "server", "parser"),
        (
            traceback("ValueError: odd", f"{PACKAGES}/mlx_lm/tool_parsers/a.py", "/usr/lib/python3.12/json/decoder.py"),
            *("server", "parser"),
        ),
        (traceback("TypeError: odd", f"{PACKAGES}/jinja2/environment.py", "<template>"), "template", "template"),
        (traceback("KeyError: 'id'", f"{PACKAGES}/litellm/llms/acme/chat.py"), "request", "gateway"),
        (traceback("IndexError: odd", f"{PACKAGES}/sglang/srt/serving.py"), "server", "own code"),
        (traceback("AttributeError: odd", "/home/guest/agent/loop.py"), "request", "client"),
        ("TypeError: odd\n    at readCalls (/home/guest/agent/calls.js:3:9)", "request", "client"),
        (
            traceback("openai.BadRequestError: Error code: 400 - odd", f"{PACKAGES}/openai/_base.py"),
            "request",
            "refused",
        ),
        ("openai.InternalServerError: Error code: 503 - {'error': {'message': 'odd'}}", "server", "overloaded"),
        ("Error: 401 Unauthorized", "request", "API key"),
        ("rooms\n  Input should be a valid list [type=list_type, input_value='[1]', input_type=str]", "model", "type"),
        ("params/floor must be integer", "model", "type"),
        ("'floor' is a required property", "model", "lacks"),
        ("SyntaxError: Unterminated string in JSON at position 4000", "token limit", "truncated"),
        ("Error: the flux is misaligned", "unknown", "does not know"),
    ],
)
def test_the_form_of_an_error_shows_its_side(evidence, side, words, first):
    finding = first(evidence)
    assert finding["side"] == side and words in finding["summary"]


def test_an_unknown_error_blames_nobody(run):
    report = run("check", stdin={"error": {"message": "the flux is misaligned"}}).only
    assert report["findings"][0]["side"] == "unknown" and "fault" not in report["verdict"]
    assert report["finish_reasons"] == {}


def test_the_words_nearest_to_the_cause_win(first):
    known = "request (900 tokens) exceeds the available context size (512 tokens)"
    evidence = f"{traceback('RuntimeError: step failed', '/srv/agent/loop.py')}\nlitellm.BadRequestError: {known}"
    assert first(evidence)["kind"] == "context-overflow"


@pytest.mark.parametrize("prose", ["Ich bekomme immer {} und weiß nicht weiter.", "调用工具时出现 {} 怎么办？"])
def test_a_known_error_is_found_in_any_prose(prose, run):
    done = run("check", stdin=prose.format("tiny:latest does not support tools"))
    assert done.only["findings"][0]["kind"] == "no-tool-support"


def test_a_pasted_template_holds_no_error(run, tmp_path):
    source = (
        "{% if messages[0].role != 'system' %}\n"
        "{{ raise_exception('System message must be at the beginning.') }}\n{% endif %}"
    )
    (path := tmp_path / "report.md").write_text(f"# Is this model's template right?\n\n```\n{source}\n```\n")
    assert run("check", str(path)).only["findings"] == []


def test_an_answer_that_explains_an_error_of_another_program_is_parsed(run):
    answer = f"Your script fails because the list is empty:\n\n```\n{traceback('IndexError: odd', 'a.py')}\n```"
    assert run("parse", stdin=answer).only["content"] == answer
    assert run("check", stdin=answer).only["findings"] == []


def test_a_shortened_error_is_matched_with_its_row(first):
    finding = first("APIError: reasoning in thinking mode must be passed back")
    assert finding["side"] == "request" and "reasoning_content" in finding["next_step"]


def test_common_words_count_in_an_error_but_not_in_a_sentence(run, tmp_path):
    def kinds(line):
        (path := tmp_path / "report.md").write_text(f"# My agent stops\n\nI use a small model with it.\n\n{line}\n")
        return [finding["kind"] for finding in run("check", str(path)).only["findings"]]

    assert kinds('Invalid arguments for tool "book_room":') == ["rejected-call"]
    assert kinds("Could it be that the model sends invalid arguments for tools like this one?") == []


@pytest.mark.parametrize(("model", "side"), [("GLM-5", "server"), ("Qwen3-8B", "model")])
def test_invalid_json_is_the_servers_if_the_model_writes_none(model, side, run, tmp_path):
    error = "JSONDecodeError: Expecting ',' delimiter: line 1 column 9 (char 8)"
    (path := tmp_path / "report.md").write_text(f"# Tool calls of {model} fail\n\nI get this:\n```\n{error}\n```\n")
    assert run("check", str(path)).only["findings"][0]["side"] == side


def test_an_error_under_the_word_should_still_counts(run, tmp_path):
    text = "# Tools should work\n\nIt should not say this:\n\n## Expected\n```\ntiny does not support tools\n```\n"
    (path := tmp_path / "report.md").write_text(text)
    assert run("check", str(path)).only["findings"][0]["kind"] == "no-tool-support"


def test_an_error_about_truncated_json_needs_no_words_around_it(run):
    report = run("check", stdin="SyntaxError: Unterminated string in JSON at position 812\n").only
    assert [(each["kind"], each["side"]) for each in report["findings"]] == [("rejected-call", "token limit")]

from pathlib import Path

ACME = str(Path(__file__).parents[3] / "samples/templates/acme.jinja")


def calling(arguments, **more):
    call = {"type": "function", "function": {"name": "find_train", "arguments": arguments}}
    return {"role": "assistant", "content": None, "tool_calls": [call], **more}


def arguments_of(done):
    return [line["tool_calls"][0]["function"]["arguments"] for line in done.lines]


def test_a_record_holds_the_tools_that_give_the_types_back(run):
    arguments = '{"platform": "7", "fare": 1.50}'
    rendered = run("render", "-f", "qwen3_coder", stdin=calling(arguments))
    assert rendered.only["format"] == "qwen3_coder"
    assert arguments_of(run("parse", stdin=rendered.out)) == [arguments]


def test_a_raw_text_is_converted(run):
    raw = '<tool_call>{"name": "f", "arguments": {"a": 1}}</tool_call>'
    done = run("render", "-f", "glm47", "-o", "text", stdin=raw)
    assert (done.out, done.err) == ("<tool_call>f<arg_key>a</arg_key><arg_value>1</arg_value></tool_call>", "")


def test_a_message_that_cannot_be_carried_is_named_and_the_rest_go_on(run):
    bad = calling('{"to": "x</arg_value><arg_key>b</arg_key><arg_value>y"}')
    done = run("render", "-f", "glm47", stdin=[bad, calling("{}")])
    assert (done.status, done.only["raw"]) == (2, "<tool_call>find_train</tool_call>")
    assert "<stdin>:1: error" in done.err
    assert "cannot carry the argument `to` of find_train" in done.err


def test_whitespace_that_the_markup_swallows_is_noted(run):
    done = run("render", "-f", "hermes", stdin=calling("{}", content="Yes.\n"))
    assert (done.status, "whitespace at the ends of the content" in done.err) == (0, True)


def test_a_template_writes_it_and_numbers_keep_their_digits(run):
    done = run("render", "--template", ACME, "-o", "text", stdin=calling('{"fare": 1.50}'))
    assert done.out.strip() == '<use tool="find_train">\n<with key="fare">1.50</with>\n</use>'


def test_the_format_must_be_named(run):
    done = run("render", stdin=calling("{}"))
    assert (done.status, "with -f" in done.err) == (2, True)


def test_a_terminal_gets_no_control_characters(screen):
    for output in ("pretty", "text"):
        shown = screen("render", "-f", "glm47", "-o", output, stdin={"role": "assistant", "content": "a\x1b[2Jb"})
        assert "2Jb" in shown
        assert "\x1b[2J" not in shown

import json
from pathlib import Path

import pytest
from tokenizers import Regex, Tokenizer, models, pre_tokenizers

import unrender
from library.templates.authoring import ACME, chat, field
from unrender.message import Message
from unrender.templates.derive import derive
from unrender.templates.roundtrip import RoundTrip
from unrender.templates.sandbox import ChatTemplate
from unrender.templates.turns import Turns

CALL = '<use tool="book">\n<with key="seats">[1, 2]</with>\n</use>'
SWITCHED = chat(
    "<mull>{{ m.reasoning_content }}</mull>{{ m.content }}", prefill="<mull>{{ '</mull>' if not enable_thinking }}"
)


def difference(source, raw, prompt=None):
    """What the model wrote and what the template writes, from where they part."""
    turns = Turns(ChatTemplate(source))
    format = derive(turns).format
    message = Message.read(unrender.parse(raw, format, prompt=prompt).message)
    miss = RoundTrip(turns, format).mismatch(raw, message, prompt)
    return miss and (miss.written[miss.at :], miss.rendered[miss.at :].removesuffix("\n"))


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        (f"Look:\n\n{CALL}", None),
        (f"Look:\n\n{CALL}<|acme_end|>\n", None),
        ("<ponder>\nHm.\n</ponder>\n\nYes.\n", None),
        (f"Look:\n{CALL}", (CALL, f"\n{CALL}<|acme_end|>")),
        (f"{CALL}\n<|acme_end|>", ("\n<|acme_end|>", "<|acme_end|>")),
        (CALL.replace(", ", ","), ("2]</with>\n</use>", " 2]</with>\n</use><|acme_end|>")),
        (CALL.removesuffix("\n</use>"), ("", "\n</use><|acme_end|>")),
    ],
)
def test_the_first_difference(raw, expected):
    assert difference(Path(ACME).read_text(), raw) == expected


@pytest.mark.parametrize(
    ("raw", "prompt"),
    [
        ("Hm.</mull>Yes.", None),
        ("Hm.</mull>Yes.", "<mull>"),
        ("Yes.", None),
        ("Yes.", "<|user|>Well?<|done|><|bot|><mull></mull>"),
    ],
)
def test_the_prefill_is_part_of_the_turn(raw, prompt):
    assert difference(SWITCHED, raw, prompt) is None


def test_a_prefill_that_the_template_does_not_write_back():
    source = chat(field("reasoning_content", "<mull>", "</mull>") + "{{ m.content }}")
    assert difference(source, "Yes.", "<|bot|><mull></mull>") == ("<mull></mull>Yes.", "Yes.<|done|>")


def findings(done):
    return [(found["kind"], found["side"], found["examples"][0]["detail"]) for found in done.only["findings"]]


def test_check_shows_whitespace_and_tokens(run, tmp_path):
    tokenizer = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r":\n*|\w+|."), "isolated")
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    done = run("check", "--template", ACME, "--tokenizer", tmp_path, stdin=f"Look:\n{CALL}")
    [(kind, side, detail)] = findings(done)
    assert (done.status, kind, side) == (1, "round-trip", "template")
    assert detail.startswith(r'the model wrote "Look:\n<use ')
    assert r'the template writes "Look:\n\n<use ' in detail
    assert detail.endswith(r'in tokens, ":\n" "<" "use" against ":\n\n" "<" "use"')


def test_the_servers_parse_is_rendered_too(run):
    function = {"name": "book", "arguments": json.dumps({"seats": [1, 2]})}
    sent = {"role": "assistant", "content": "Look:\n\n", "tool_calls": [{"function": function}]}
    done = run("check", "--template", ACME, stdin={"raw": f"Look:\n\n{CALL}", "server_message": sent})
    [(kind, side, detail)] = findings(done)
    assert (kind, side) == ("round-trip", "server")
    assert r'writes "Look:\n\n\n\n<use' in detail


def test_a_cut_off_call_is_not_rendered(run):
    done = run("check", "--template", ACME, stdin={"raw": f"Look:\n{CALL[:30]}", "finish": "length"})
    assert [kind for kind, _, _ in findings(done)] == ["cut-off"]


def test_a_message_that_the_template_refuses(run, tmp_path):
    source = chat("{{ raise_exception('too loud') if '!' in m.content else m.content }}")
    (tmp_path / "quiet.jinja").write_text(source)
    [(kind, _, detail)] = findings(run("check", "--template", tmp_path / "quiet.jinja", stdin="Yes!"))
    assert kind == "round-trip"
    assert detail.endswith("quiet.jinja: line 1: too loud")

import shlex
import sys

import pytest

# Our own parser, with a fault put in.
FAULTY = """
import json, re, sys, unrender
for line in sys.stdin:
    record = json.loads(line)
    raw, chunks = record["raw"], record.get("chunks")
    {fault}
    message = unrender.parse(raw, record["format"], tools=record["tools"], prompt=record.get("prompt")).message
    print(json.dumps({{"message": message}}), flush=True)
"""
TWO_FAULTS = 'raw = raw.replace("&amp;", "&").replace("<</arg_value>", "</arg_value>" if chunks else "<</arg_value>")'


@pytest.fixture
def faulty(tmp_path):
    def faulty(fault):
        (tmp_path / "parser.py").write_text(FAULTY.format(fault=fault))
        return f"cmd:{shlex.join([sys.executable, str(tmp_path / 'parser.py')])}"

    return faulty


def test_the_seed_decides_the_corpus(run_process):
    one, again, other = (run_process("fuzz", "-f", "hermes", "--count", "9", "--seed", seed) for seed in "112")
    assert one.out == again.out != other.out
    assert len(one.lines) == 9
    assert all(record.keys() >= {"raw", "format", "tools", "expected"} for record in one.lines)


def test_a_correct_parser_has_no_findings(run):
    done = run("fuzz", "-f", "qwen3_coder", "--with", "unrender")
    assert (done.status, done.out) == (0, "")
    assert done.err.startswith("0 different")


def test_each_fault_is_one_finding_in_its_smallest_case(run, faulty):
    parser = faulty(TWO_FAULTS)
    done = run("fuzz", "-f", "glm47", "--with", parser, "--seed", "5")
    call = "<tool_call>f<arg_key>a</arg_key><arg_value>{}</arg_value></tool_call>"
    assert done.status == 1
    assert {(found["cause"], found["raw"], found["results"][1]["streamed"]) for found in done.lines} == {
        ("HTML in a string", call.format("&amp;"), False),
        ("a string that ends in the start of a marker", call.format("x<"), True),
    }
    assert run("diff", "--with", parser, stdin=done.out).err.startswith("2 different")


def test_a_fault_of_the_plainest_reply_hides_no_other(run, faulty):
    parser = faulty('raw = raw.replace("&amp;", "&") if "</think>" in raw else "Hm."')
    causes = [found["cause"] for found in run("fuzz", "-f", "glm47", "--with", parser).lines if found["strict"]]
    assert causes[:2] == ["the plainest reply", "HTML in a string"]


def test_a_parser_that_is_only_less_tolerant_is_labelled_so_and_listed_last(run, faulty):
    parser = faulty('raw = raw.replace("&amp;", "&").replace("</tool_call>" * 2, "</tool_call>!")')
    lines = run("fuzz", "-f", "glm47", "--with", parser).lines
    assert [(line["cause"], line["strict"]) for line in lines] == [
        ("HTML in a string", True),
        ("a doubled `</tool_call>`", False),
    ]


@pytest.mark.parametrize(
    ("format", "fault", "cause"),
    [
        ("seed_oss", """raw = "" if re.search(r">[\\[{].*(?<![\\w])'", raw) else raw""", "Python's literals"),
        ("hermes", 'raw = re.sub(r\'(: ".*)<(.*")\', r"\\1\\2", raw)', "`<` in a string"),
    ],
)
def test_many_values_with_one_fault_are_one_cause(run, faulty, format, fault, cause):
    lines = run("fuzz", "-f", format, "--with", faulty(fault), "--count", "400").lines
    [line] = [line for line in lines if line["strict"]]
    assert line["cause"].startswith(cause)


def test_a_parser_with_no_reasoning_is_not_blamed_for_it(run, faulty):
    done = run("fuzz", "-f", "glm47", "--with", faulty('raw = raw.rpartition("</think>")[2]'), "--count", "150")
    assert "reasoning was not tested" in done.err
    assert not any("reasoning" in line["cause"] for line in done.lines)


def test_a_terminal_shows_the_cause_and_the_chunks(screen, faulty):
    shown = screen("fuzz", "-f", "glm47", "--with", faulty(TWO_FAULTS), stdin="", columns=120)
    assert "a string that ends in the start of a marker" in shown
    assert "<arg_value>┊x┊<┊</arg_value>" in shown


@pytest.mark.engines
def test_sglang_streams_a_value_with_the_markup_after_it(run):
    done = run("fuzz", "-f", "glm47", "--with", "sglang==1.0.1", "--seed", "7")
    assert any("x<</arg_value>" in (each["right"] or "") for found in done.lines for each in found["differences"])

"""A bug report that shows no call may still name a setup that cannot work."""

import pytest

CODER = "Qwen/Qwen3-Coder-30B-A3B-Instruct"


@pytest.mark.parametrize(
    ("setup", "kinds"),
    [
        (f"vllm serve {CODER} --tool-call-parser mistral", ["wrong-parser"]),
        (f"vllm serve {CODER} --tool-call-parser qwen3_xml", []),
        (f"vllm serve {CODER} --tool-call-parser mistral, and also --tool-call-parser qwen3_coder", []),
        ("Ollama 0.6.2 with qwen3-coder:30b", ["old-release"]),
        ("Ollama 0.24.0 with qwen3-coder:30b, and before that Ollama 0.6.2", []),
        ("the Python client ollama 0.6.2 with qwen3-coder:30b", []),
    ],
)
def test_the_setup_that_a_report_names(setup, kinds, run, tmp_path):
    (path := tmp_path / "report.md").write_text(f"# No tool ever runs\n\nThis is what I use: {setup}\n")
    report = run("check", str(path)).only
    assert [finding["kind"] for finding in report["findings"]] == kinds
    assert report["outcome"] == ("faulty" if kinds else "inconclusive")

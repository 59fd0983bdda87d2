"""Real documents in the reasoning, the prose and a value. Their fences, backticks and tildes lose nothing.

Set `UNRENDER_GENERATIONS` for a longer run.
"""

import os
import re
import sysconfig
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from random import Random

import pytest

import unrender
from library.judge import FORMATS, ROOT, calls, split, stream, tool, write

GENERATIONS = int(os.environ.get("UNRENDER_GENERATIONS", "800"))
TOOLS = unrender.Tools([tool("save_file", text="string")])
TESTED = [
    *("hermes", "qwen3_coder", "glm47", "deepseek_v3", "deepseek_v32", "kimi_k2", "kimi_k3", "minimax_m2"),
    *("seed_oss", "lfm2", "apertus", "gemma4", "mistral", "cohere_command3", "openai", "solar_open"),
]
# A text that holds markers may rightly be read otherwise.
MARKER = re.compile("|".join({re.escape(m) for name in FORMATS for m in unrender.get_format(name).markers}))
LAST_FENCE = re.compile(r"\s*```+[\w+-]*\Z")  # If it opens straight before a call, it is markup.
RST_HEADING = re.compile(r"(?m)^(?:~~~+|={4,}|-{4,})$")


@cache
def documents():
    """The lines of Markdown, reStructuredText and Python files, by kind."""
    packages = sorted(each.read_text("METADATA") or "" for each in distributions())
    docs = [path.read_text(encoding="utf-8") for path in sorted(ROOT.glob("docs/*.md"))]
    library = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    python = [path.read_text(encoding="utf-8", errors="replace") for path in library]
    kinds = [
        [text for text in docs + packages if "```" in text],
        [text for text in packages + python if RST_HEADING.search(text) and "```" not in text],
        [text for text in python if "`" in text or "~~~" in text],
    ]
    return [[[line for line in text.splitlines() if not MARKER.search(line)] for text in kind] for kind in kinds]


def excerpt(draw):
    """Some lines around a backtick or a tilde. Like a draft, they may begin or end inside a fence."""
    lines = draw.choice(draw.choice(documents()))
    middle = draw.choice([at for at, line in enumerate(lines) if "`" in line or "~~~" in line] or [len(lines)])
    return "\n".join(lines[max(middle - draw.randrange(20), 0) : middle + draw.randrange(1, 20)]).strip()


def drafted(draw, text):
    return draw.choice(["A draft:\n\n{}", "A draft:\n\n{}\n\nGood.", "So:\n```markdown\n{}\n```"]).format(text)


def generation(seed):
    """A format, a prompt, a text, and the answer and the calls that the text holds."""
    draw = Random(seed)
    format, document = draw.choice(TESTED), excerpt(draw)
    first, second = (draw.choice([document, excerpt(draw)]) for _ in range(2))
    reasoning = draw.choice([None, drafted(draw, first), drafted(draw, first)])
    due = [("save_file", {"text": text}) for text in [document, second][: draw.randrange(3)]]
    content = drafted(draw, second) if not due or draw.random() < 0.5 else None
    raw, prompt = write(format, *due, reasoning=reasoning, content=content), None
    if reasoning and draw.random() < 0.5:
        start = raw.index(reasoning)
        raw, prompt = raw[start:], draw.choice([raw[:start], None])
    return format, prompt, raw, content, due


def losses(seed):
    """What goes wrong with one generation, with its format named and detected."""
    format, prompt, raw, content, due = generation(seed)
    draw = Random(seed)
    answer = (LAST_FENCE.sub("", content) if due else content).strip() if content else None
    for name in format, None:
        options = {"tools": TOOLS, "prompt": prompt, "seed": "test"}
        result = unrender.parse(raw, name, **options)
        found = unrender.detect(raw, format=result.format, prompt=prompt)
        chunks = split(raw, [draw.randrange(len(raw)) for _ in range(len(raw) // draw.choice([4, 60]))])
        if stream(chunks, result.format, in_reasoning=found.in_reasoning, **options) != result:
            yield name, "the stream differs"
        if calls(result) != due:
            yield name, "a call is lost"
        if content and answer not in (result.message["content"] or ""):
            yield name, "the answer is lost"


@pytest.mark.parametrize("part", range(4))
def test_no_call_and_no_answer_is_lost(part):
    assert [(seed, loss) for seed in range(part, GENERATIONS, 4) for loss in losses(seed)] == []

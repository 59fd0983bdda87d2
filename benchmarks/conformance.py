"""Count each parser's correct results on the canitoolcall fixtures, judged by that suite's own checks.

python benchmarks/conformance.py vllm==0.36.0 llama.cpp==b9222 --templates llama.cpp/models/templates
"""

from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from canitoolcall import checks, fixtures, results
from canitoolcall.adapters.base import ReplayInput

from unrender.message import Message
from unrender_cli.backends import engine_named, open_backends
from unrender_cli.backends.contract import Backend, Outcome
from unrender_cli.core.generation import Generation, Request, Source, Text, origin_of
from unrender_cli.core.options import Options, Settings
from unrender_cli.core.servers import Server
from unrender_cli.diffing.discrepancies import run_all
from unrender_cli.parsing.chunking import chunker
from unrender_cli.parsing.parsed import Parsed
from unrender_cli.parsing.pipeline import Pipeline

FAMILIES = fixtures.load_families()
Suite = list[tuple[Any, Parsed]]
# The file in llama.cpp's models/templates for each model that has its own there, or that of a sibling.
TEMPLATES = {
    "deepseek-ai/DeepSeek-V3.1": "deepseek-ai-DeepSeek-V3.1",
    "deepseek-ai/DeepSeek-V3.2": "deepseek-ai-DeepSeek-V3.2",
    "deepseek-ai/DeepSeek-V4-Flash": "deepseek-ai-DeepSeek-V4",
    "google/gemma-4-31B-it": "google-gemma-4-31B-it",
    "meta-llama/Llama-3.3-70B-Instruct": "meta-llama-Llama-3.1-8B-Instruct",
    "mistralai/Devstral-Small-2507": "unsloth-mistral-Devstral-Small-2507",
    "mistralai/Ministral-3-14B-Instruct-2512": "mistralai-Ministral-3-14B-Reasoning-2512",
    "mistralai/Ministral-3-14B-Reasoning-2512": "mistralai-Ministral-3-14B-Reasoning-2512",
    "mistralai/Mistral-Small-3.2-24B-Instruct-2506": "Mistral-Small-3.2-24B-Instruct-2506",
    "moonshotai/Kimi-K2-Instruct-0905": "Kimi-K2-Instruct",
    "moonshotai/Kimi-K3": "Kimi-K3",
    "openai/gpt-oss-20b": "openai-gpt-oss-120b",
    "Qwen/Qwen3-0.6B": "Qwen-Qwen3-0.6B",
    "Qwen/Qwen3-Coder-30B-A3B-Instruct": "Qwen3-Coder",
    "Qwen/Qwen3-Coder-Next": "Qwen3-Coder",
    "Qwen/Qwen3.5-9B": "Qwen3.5-4B",
    "zai-org/GLM-4.5": "GLM-4.6",
    "zai-org/GLM-4.7": "GLM-4.7-Flash",
}


@dataclass(order=True)
class Score:
    streamed: int = 0  # Correct both whole and streamed.
    whole: int = 0
    supported: int = 0


def suites_by_model(templates: Path | None) -> dict[str, Suite]:
    pipeline, suites = Pipeline(Options()), defaultdict(list)
    for fixture in fixtures.load_fixtures():
        given = ReplayInput.from_fixture(fixture, FAMILIES[fixture.family])
        template = templates / f"{TEMPLATES[given.model]}.jinja" if templates and given.model in TEMPLATES else None
        generation = Generation(
            fixture.id,
            Source(fixture.family, 1),
            origin_of("text"),
            Text(given.text),
            format=given.model,
            request=Request(list(fixture.tools), given.generation_prompt),
            finish="length" if given.truncated else "stop",
            server=Server(chat_template=template.read_text() if template else None),
        )
        suites[given.model].append((fixture, Parsed(pipeline, generation)))
    return suites


def is_correct(fixture: Any, whole: Outcome, stream: Outcome | None = None) -> bool:
    """Outer whitespace does not count, as in the suite's published results."""

    def result(outcome: Outcome) -> Any:
        message = outcome.message or Message()
        calls = tuple(results.ParsedToolCall(call.name, call.arguments_json) for call in message.calls)
        return results.ParseResult(message.content, message.reasoning or None, calls, outcome.error or None)

    seen = results.Observation(result(whole), {"token": result(stream)} if stream else {})
    status = checks.case_status(checks.run_checks(fixture, FAMILIES[fixture.family], seen))
    return status in (results.Status.PASS, results.Status.SOFT_PASS)


def scores(backend: Backend, suite: Suite) -> Iterator[Score]:
    """One model's score with the default choice, and with each tool parser that the engine has for its format."""
    cases = [case for _, case in suite]
    if backend.needs_template and not cases[0].generation.server.chat_template:
        return
    engine = engine_named(backend.name)
    for name in [None, *(cases[0].found.format.engine_names(engine[0].name)[0] if engine else ())]:
        backend.settings = Settings(tool_parsers=(name,) if name else ())
        score = Score()
        for (fixture, _), comparison in zip(suite, run_all(cases, [backend], chunker()), strict=True):
            outcomes = comparison.outcomes
            if all(not outcome.failure or outcome.failure.blames_parser for outcome in outcomes):
                score.supported += 1
                score.whole += is_correct(fixture, outcomes[0])
                score.streamed += is_correct(fixture, *outcomes)
        yield score


def main(names: list[str], templates: Path | None) -> None:
    suites = suites_by_model(templates).values()
    print("| Parser | Fixtures it supports | Correct whole | Correct whole and streamed |\n| --- | --: | --: | --: |")
    with open_backends(["unrender", *names], Settings()) as backends:
        for backend in backends:
            best = [astuple(max(scores(backend, suite), default=Score())) for suite in suites]
            streamed, whole, supported = map(sum, zip(*best, strict=True))
            shares = (f"{correct} ({correct / max(supported, 1):.0%})" for correct in (whole, streamed))
            print(f"| `{backend.name}` | {supported} | {' | '.join(shares)} |", flush=True)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", metavar="PARSER", help="As --with takes it.")
    parser.add_argument("--templates", type=Path, help="For llama.cpp: the folder models/templates of its source.")
    main(**vars(parser.parse_args()))

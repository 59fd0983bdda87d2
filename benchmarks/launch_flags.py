"""Run each model family's replies through the real engines, with the launch flags that `unrender formats` prints.

python -m benchmarks.launch_flags [--templates FOLDER] [--family PATTERN] [vllm==0.36.0 ollama …]

The status is 1 if a line starts with WRONG. Each such line is something to change in checks/families.toml.
"""

import re
import sys
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import unrender
from unrender import Format, Tools, UnrenderError
from unrender.comparison import ALL_FIELDS, Kind, compare
from unrender.message import Call, Message
from unrender.rendering import rendering
from unrender.templates.render import TemplateWriter
from unrender.templates.turns import THINKING
from unrender.writing.schemas import tools_for
from unrender_cli.backends import engine_named, open_backend
from unrender_cli.backends.contract import Backend, CannotStart, Failure, Outcome
from unrender_cli.checks.families import Family, Reasons, all_families, family_of, table
from unrender_cli.checks.launch import Launch, fitting_family, launch_flags, reasons_of
from unrender_cli.core.generation import Generation, Request, Source, Text, origin_of
from unrender_cli.core.lookup import Object
from unrender_cli.core.options import Options, Settings
from unrender_cli.core.servers import SERVERS, Server
from unrender_cli.diffing.discrepancies import run_all
from unrender_cli.models import Model
from unrender_cli.parsing.chunking import chunker
from unrender_cli.parsing.parsed import Parsed
from unrender_cli.parsing.pipeline import Pipeline

ANSWER, THOUGHT = "The lamp in the hall is off.", "The user wants more light."
CALLS = (Call.of("set_lamp", {"room": "front hall", "level": 70}),)
TOOLS = tools_for(CALLS, 2)
MESSAGES = {
    "plain answer": Message(ANSWER),
    "call": Message(calls=CALLS),
    "reasoned answer": Message(ANSWER, THOUGHT),
    "reasoned call": Message(None, THOUGHT, CALLS),
}
PLAIN, REASONED = ["plain answer", "call"], ["reasoned answer", "reasoned call"]
CALL_FIELDS = ("tool_calls", "arguments")
# Formats whose reasoning parsers read plain think tags, and so may serve any model.
THINK_TAG_FORMATS = ("hermes", "deepseek_v3", "deepseek_v31")

# Where a model generates other text than its template writes for an earlier turn: a pattern and its replacement.
AS_GENERATED = {
    # The model names the recipient after the channel (SGLang, srt/function_call/gpt_oss_detector.py).
    "gpt-oss": (r"( to=\S+)(<\|channel\|>commentary) json", r"\2\1 <|constrain|>json"),
    # Mistral's grammar for generation has no call id (mistral-common, guidance/grammar_factory.py).
    "Mistral Small 3.2": (r"\[CALL_ID\]\w+", ""),
    # SGLang's own prompt does not open the message (srt/parser/inkling_renderer.py).
    ("Inkling", "sglang"): ("^", "<|message_model|>"),
}
# These servers switch thinking on by default, although the template does not. So only "on" and "off" are run.
OWN_DEFAULT = {
    ("DeepSeek V4", "vllm"),  # tokenizers/deepseek_v4.py
    ("Hy3", "sglang"),  # srt/parser/hunyuan_reasoning.py
}

Verdict = tuple[str, str]  # "works", "limited", "source" or "WRONG", and the details.


class CannotRun(Exception):
    """The parser needs something that is not here, such as the model's tokenizer."""


@dataclass
class Reply:
    """A message, and the text that a model writes for it."""

    message: Message
    case: Parsed


def switches(model: Model, setting: str) -> Object:
    """Find the switches that give this template the setting. A client has no reason to send the others."""
    render = partial(
        model.turns.template.render, messages=[{"role": "user", "content": "Go"}], add_generation_prompt=True
    )
    every, source = THINKING[setting], model.turns.template.source
    named = (name for name in every if re.search(rf"\b{name}\b", source))
    with suppress(UnrenderError):
        return {name: every[name] for name in named if render(**{name: every[name]}) == render(**every)} or every
    return every


def make_reply(family: Family, server: str, model: Model | None, setting: str, label: str) -> Reply:
    """Write a message with the chat template. Where the template leaves a part out, write it with the spec."""
    format, message = unrender.get_format(family.format), MESSAGES[label]
    prompt = model.turns.prompts[setting] if model else ""
    text = rendering(message, format, Tools(TOOLS), prompt, 0).text
    if model:
        with suppress(UnrenderError):
            text = TemplateWriter(model.turns, format).rendering(message, Tools(TOOLS), prompt, 0).text
    for key in (family.name, (family.name, server)):
        text = re.sub(*AS_GENERATED[key], text) if key in AS_GENERATED else text
    generation = Generation(
        f"{label}, thinking {setting}",
        Source(family.name, 1),
        origin_of("text"),
        Text(text),
        request=Request(TOOLS, prompt, {"chat_template_kwargs": switches(model, setting) if model else {}}),
        server=Server(chat_template=model and model.files.chat_template),
        format=format.name,
        finish="stop",
    )
    return Reply(message, Parsed(Pipeline(Options()), generation))


def replies_of(family: Family, server: str, model: Model) -> list[Reply]:
    """Write what the model may reply, under each setting of the thinking switch that its template has."""
    format, prompts = unrender.get_format(family.format), model.turns.prompts
    if family.reasons == "never":
        labels = {"default": PLAIN}
    elif family.reasons == "always":  # A plain answer is one whose reasoning the model closes at once.
        labels = {"default": REASONED + PLAIN if format.opens_reasoning(prompts["default"]) else REASONED}
    else:
        labels = {"on": REASONED, "off": PLAIN}
        if len(set(prompts.values())) > 1 and (family.name, server) not in OWN_DEFAULT:
            labels["default"] = PLAIN if prompts["default"] == prompts["off"] else REASONED
    return [make_reply(family, server, model, each, label) for each in prompts for label in labels.get(each, ())]


class Engine:
    """One release of an engine, which counts its runs."""

    def __init__(self, backend: Backend) -> None:
        self.backend, self.runs = backend, 0
        named = engine_named(backend.name)
        servers = [name for name, known in SERVERS.items() if named and known.engine == named[0].name]
        if not servers:
            raise UnrenderError(f"{backend.name} is not a server that takes launch flags")
        self.server, self.known = servers[0], SERVERS[servers[0]]

    def is_new_enough(self, flags: Launch) -> bool:
        engine, version, _ = engine_named(self.backend.name)
        return not (flags.since and version) or engine.version(version) >= engine.version(flags.since)

    def faults(self, flags: Launch, replies: list[Reply], fields: tuple[str, ...] = ALL_FIELDS) -> list[str]:
        """Run the replies whole and streamed, and describe each message that did not come back."""
        if not (flags.tools or flags.reasoning):
            return []
        tools, reasoning, renderer = (
            text and text.split()[-1] for text in (flags.tools, flags.reasoning, flags.renderer)
        )
        self.backend.settings = Settings([tools or "none"], [reasoning or "none"], 60, True, renderer or "")
        try:
            comparisons = list(run_all([reply.case for reply in replies], [self.backend], chunker()))
        except CannotStart as error:  # llama.cpp refuses to start with some templates.
            return [str(error)]
        faults = []
        for reply, ran in zip(replies, comparisons, strict=True):
            for outcome in ran.outcomes:
                is_refused = self.known.derives_parser_from_template and "refuses the request" in outcome.error
                if outcome.failure in (Failure.NOT_RUN, Failure.HARNESS_FAULT) and not is_refused:
                    raise CannotRun(outcome.error.partition("\n")[0])
                self.runs += 1
                if fault := describe_fault(reply, outcome, fields):
                    faults.append(f"{reply.case.generation.id}, {'streamed' if outcome.streamed else 'whole'}: {fault}")
        return faults

    def other_flags(self, family: Family, flags: Launch, part: str) -> Iterator[Launch]:
        """Yield the flags with each parser that might read the calls, or the reasoning."""
        if self.known.derives_parser_from_template:
            yield flags._replace(tools=self.known.tool_flags)
        elif part == "calls" or not self.known.reasoning_flags:
            names = unrender.get_format(family.format).engine_names(self.server)[0]
            yield from (flags._replace(tools=self.known.tool_flags.format(name)) for name in names)
        else:
            formats = map(unrender.get_format, (family.format, *THINK_TAG_FORMATS))
            names = dict.fromkeys(name for format in formats for name in format.engine_names(self.server)[1])
            yield from (flags._replace(reasoning=self.known.reasoning_flags.format(name)) for name in names)


def describe_fault(reply: Reply, outcome: Outcome, fields: tuple[str, ...]) -> str | None:
    if outcome.message is None:
        return f"{outcome.failure}: {' '.join(outcome.error.split())}"
    differences = (
        each for each in compare(reply.message, outcome.message, fields=fields) if each.kind != Kind.WHITESPACE
    )
    return "; ".join(f"{each.kind}: {each.path} is {each.right!r}" for each in differences) or None


def shown(flags: Launch) -> str:
    return " ".join(filter(None, [flags.renderer, flags.tools, flags.reasoning])) or "no flags"


def verify(engine: Engine, family: Family, model: Model) -> Iterator[Verdict]:
    """Yield a verdict on the family's flags, and then anything else that is wrong with its row."""
    format, server, known = unrender.get_format(family.format), engine.server, engine.known
    flags, replies = launch_flags(format, server, family.name, None), replies_of(family, server, model)
    if not engine.is_new_enough(flags):
        yield "source", flags.note
        return
    parsers = family.servers.get(server)
    works = {"calls": bool(flags.tools)}
    if family.reasons != "never":
        is_printed = bool(flags.reasoning if known.reasoning_flags else flags.tools)
        works["reasoning"] = is_printed and not (parsers and "reasoning" in parsers.fails)

    if parsers or known.derives_parser_from_template:
        faults = engine.faults(flags, *expected(replies, works))
        verdict = "WRONG" if faults else "works" if all(works.values()) else "limited"
        yield verdict, "\n    ".join([f"{shown(flags)}  {flags.note}".strip(), *faults])
        if server not in family.run_on:
            yield "WRONG", f"add {server} to run_on"
        if not all(works.values()) and not (parsers and parsers.fails):
            yield "WRONG", "say in `fails` what the server cannot read"
    else:
        faults = []
    for part in works:
        if faults or not works[part]:
            yield from search(engine, family, flags, replies, works | {part: True}, part)

    reasons = reasons_of(model, format)
    if not fitting_family(format, family.name, reasons):
        yield "WRONG", f"the template says that the model reasons {reasons}"
    if not known.derives_parser_from_template:
        yield from verify_unknown(engine, format, reasons, replies)


def expected(replies: list[Reply], works: dict[str, bool]) -> tuple[list[Reply], tuple[str, ...]]:
    """Choose the replies and the fields that must come back, if only some parts work."""
    chosen = [reply for reply in replies if works["calls"] or not reply.message.calls]
    return chosen, ALL_FIELDS if works.get("reasoning", True) else CALL_FIELDS


def search(
    engine: Engine, family: Family, flags: Launch, replies: list[Reply], works: dict[str, bool], part: str
) -> Iterator[Verdict]:
    """Try the other parsers for a part that fails, since a new release may have one that works."""
    if not engine.known.reasoning_flags:  # One parser reads both parts.
        if part == "reasoning" and not (flags.tools and works["calls"]):
            return
        if not engine.known.derives_parser_from_template:  # A parser without reasoning would switch reasoning off.
            works = dict.fromkeys(works, True)
    for other in engine.other_flags(family, flags, part):
        with suppress(CannotRun):
            if not engine.faults(other, *expected(replies, works)):
                yield "WRONG", f"these flags read the {part}: {shown(other)}"


def verify_unknown(engine: Engine, format: Format, reasons: Reasons | None, replies: list[Reply]) -> Iterator[Verdict]:
    """Run the flags for a model of the same format whose name is unknown. They must lose no call and no answer."""
    calls, answers = ([reply for reply in replies if bool(reply.message.calls) == kind] for kind in (True, False))
    without_evidence = launch_flags(format, engine.server, None, None)
    for flags in dict.fromkeys([without_evidence, launch_flags(format, engine.server, None, reasons)]):
        if engine.is_new_enough(flags):
            faults = engine.faults(flags, calls, CALL_FIELDS) if flags.tools else []
            # Without a reasoning parser, the answer still holds the reasoning.
            has_reasoning_parser = flags.reasoning or flags.tools != without_evidence.tools
            readable = [each for each in answers if has_reasoning_parser or each.case.text.strip() == ANSWER]
            faults += engine.faults(flags, readable, ("content",))
            if faults:
                yield "WRONG", "\n    ".join([f"for an unknown {format} model: {shown(flags)}", *faults])


def verify_without_template(engine: Engine, family: Family) -> Iterator[Verdict]:
    """Test what needs no template: that the parsers exist, and that the tool parser reads the spec's call."""
    flags = launch_flags(None, engine.server, family.name, None)
    faults = []
    if flags.tools and engine.is_new_enough(flags) and not engine.backend.needs_template:
        call = [make_reply(family, engine.server, None, "default", "call")]
        faults = [fault for fault in engine.faults(flags, call, ()) if Failure.UNSUPPORTED in fault]
        if engine.known.reasoning_flags or family.reasons == "never":
            faults += engine.faults(flags._replace(reasoning=None), call, CALL_FIELDS)
    yield "WRONG" if faults else "source", "\n    ".join([f"no template for {shown(flags)}", *faults])


def verdicts_on(engine: Engine, family: Family, model: Model | None) -> Iterator[Verdict]:
    try:
        yield from verify(engine, family, model) if model else verify_without_template(engine, family)
    except CannotRun as error:
        yield "WRONG" if engine.server in family.run_on else "source", f"cannot be run here: {error}"


def model_of(family: Family, templates: Path | None) -> Model | None:
    """Read the family's template from the folder, by the file's name, or else from Hugging Face."""
    files = (str(path) for path in sorted(templates.iterdir()) if family_of(path.name) == family) if templates else None
    try:
        source = next(files, None) if files else family.repository
        model = Model(source) if source else None
        return model if model and model.turns else None
    except UnrenderError as error:
        print(f"{family.name}: {error}", file=sys.stderr)
        return None


def main(releases: list[str], templates: Path | None, family: str) -> int:
    families = [each for each in all_families() if re.search(family, each.name, re.IGNORECASE)]
    verdicts: Counter[str] = Counter()
    with ExitStack() as stack:
        engines = [Engine(stack.enter_context(closing(open_backend(name, Settings())))) for name in releases]
        for each in families:
            model = model_of(each, templates)
            for engine in engines:
                for verdict, details in verdicts_on(engine, each, model):
                    verdicts[verdict] += 1
                    print(f"{verdict:<8}{each.name} on {engine.backend.name}: {details}", flush=True)
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common())
    print(f"{len(families)} families, {sum(engine.runs for engine in engines)} runs: {counts}")
    if not verdicts.keys() - {"source"}:
        print("Nothing was verified: no family with a template could be run.", file=sys.stderr)
        return 2
    return int("WRONG" in verdicts)


if __name__ == "__main__":
    recorded = [f"{SERVERS[server].engine}=={release}" for server, release in table()["releases"].items()]
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("releases", nargs="*", default=recorded, help="As --with takes them. Default: the table's.")
    parser.add_argument("--templates", type=Path, help="A folder of chat templates, each named after its model.")
    parser.add_argument("--family", default="", help="Run only the families whose name matches this pattern.")
    try:
        sys.exit(main(**vars(parser.parse_args())))
    except (UnrenderError, OSError, re.error) as error:
        parser.error(str(error))

"""The machine outputs of `parse -o completion`, `detect` and `formats`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from unrender import Detection, Format, Result
from unrender_cli.core.generation import Generation
from unrender_cli.core.records import finish_reason, place

if TYPE_CHECKING:
    from unrender_cli.checks.families import Family, Reasons
    from unrender_cli.checks.launch import Launch


def completion(generation: Generation, result: Result) -> dict[str, Any]:
    reason = finish_reason(generation, result)
    choice = {"index": 0, "message": result.message, "logprobs": None, "finish_reason": reason}
    return envelope("chat.completion", generation, result.format) | {"choices": [choice]}


def envelope(kind: str, generation: Generation, format: Format) -> dict[str, Any]:
    """Build the fields around the choices of an OpenAI object. `created` is 0, so that output is repeatable."""
    return {"id": generation.id, "object": kind, "created": 0, "model": format.name}


def detection(generation: Generation, found: Detection) -> dict[str, Any]:
    return {
        "id": generation.id,
        "source": place(generation.source),
        "input": generation.origin.input_kind,
        "format": found.format.name,
        "in_reasoning": found.in_reasoning,
        "evidence": found.evidence,
        "runners_up": [format.name for format in found.runners_up],
    }


def description(format: Format, *, whole: bool) -> dict[str, Any]:
    fields = {
        "name": format.name,
        "description": format.description,
        "aliases": format.aliases,
        "reasoning_aliases": format.reasoning_aliases,
        "models": format.models,
    }
    return fields | {"example": format.example(), "spec": format.source} if whole else fields


def launch(flags: "Mapping[str, Launch]", family: "Family | None", reasons: "Reasons | None") -> dict[str, Any]:
    """Build the fields of `formats` that depend on the model."""
    return {
        "launch": {
            server: {"tools": each.tools, "reasoning": each.reasoning}
            | ({"renderer": each.renderer} if each.renderer else {})
            for server, each in flags.items()
            if each.tools or each.reasoning
        },
        "launch_notes": {server: each.note for server, each in flags.items() if each.note},
        "run_on": {server: each.run_on for server, each in flags.items() if each.run_on},
        "reasons": family.reasons if family else reasons,
        "family": family and {"name": family.name, "repository": family.repository, "ollama_name": family.ollama_name},
    }

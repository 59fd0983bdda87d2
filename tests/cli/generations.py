"""Builds a generation for a test, and shows its parts as a record has them."""

from unrender_cli.core.generation import Source, origin_of
from unrender_cli.core.records import evidence_fields
from unrender_cli.core.servers import Server
from unrender_cli.inputs.records import Reader


def generation_of(raw, *, kind="text", server=None, diagnostics=(), follows=None, **keys):
    """The other keys are those of a saved record."""
    [generation] = Reader().take({"version": 1, "id": "1", "raw": raw, **keys}, Source("log", 1))
    known = {"server": server or Server(), "input_warnings": tuple(diagnostics), "follows": follows}
    return generation._replace(origin=origin_of(kind), **known)


def server_message(generation):
    return evidence_fields(generation).get("server_message")


def server_notes(generation):
    return evidence_fields(generation).get("server_notes", {})


def chunks_of(generation):
    return generation.text and generation.text.chunks

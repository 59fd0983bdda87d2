"""`fuzz` on a terminal."""

from collections.abc import Sequence

from rich.text import Text

from unrender import Format
from unrender.text.json_text import dumps
from unrender_cli.core.generation import Generation
from unrender_cli.fuzzing.merging import Cause
from unrender_cli.views import diff
from unrender_cli.views.terminal import console, draw_raw_text, fields, marked_up, plain, visible

_TITLES = {
    True: "Wrong results",
    False: "Less tolerant: the text has one meaning, but the template or the server's grammar would not write it",
}


def draw_case(generation: Generation, mutations: str, format: Format) -> None:
    draw_raw_text(_heading(generation, mutations), generation, format)


def draw_causes(causes: Sequence[Cause], format: Format, most_drawn: int | None) -> None:
    """Draw the first causes with their cases, and name the others."""
    for number, cause in enumerate(causes):
        case = cause.case
        if not number or case.recipe.is_strict != causes[number - 1].case.recipe.is_strict:
            console().print(plain(_TITLES[case.recipe.is_strict], "bold underline"), "")
        if most_drawn is None or number < most_drawn:
            _draw_cause(cause, format, full=most_drawn is None)
        else:
            console().print(_heading(case.discrepancy.case.generation, case.name) + f": {case.discrepancy.kinds[0]}")
    if most_drawn is not None and len(causes) > most_drawn:
        console().print("--full shows an example of every cause", style="quiet")


def _draw_cause(cause: Cause, format: Format, full: bool) -> None:
    discrepancy = cause.case.discrepancy
    generation = discrepancy.case.generation
    rows = {"prompt": Text(visible(generation.request.prompt))} if generation.request.prompt else {}
    if discrepancy.chunks is None:
        rows["text"] = marked_up(visible(generation.raw or ""), format)
    else:
        rows["chunks"] = Text("┊", "quiet").join(marked_up(visible(chunk), format) for chunk in discrepancy.chunks)
    schemas = {
        tool["function"]["name"]: tool["function"]["parameters"].get("properties", {})
        for tool in generation.request.tools or ()
    }
    if len(schemas) > 1 or any(schema != {"type": "string"} for each in schemas.values() for schema in each.values()):
        rows["tools"] = plain(dumps(schemas))
    if generation.request.body:
        rows["request"] = plain(dumps(generation.request.body))
    if names := dict.fromkeys(other.name for other in cause.others if other.name != cause.case.name):
        rows["also with"] = plain("\n".join(names))
    console().print(_heading(generation, cause.case.name))
    console().print(fields(rows), diff.sides(discrepancy, full), "")


def _heading(generation: Generation, mutations: str) -> Text:
    return Text.assemble(plain(f"[{generation.id}]  ", "quiet"), plain(mutations, "bold"))

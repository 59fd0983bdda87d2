"""`fuzz` on a terminal."""

from rich.text import Text

from unrender import Format
from unrender.text.json_text import dumps
from unrender_cli.core.generation import Generation
from unrender_cli.fuzzing.causes import Failed
from unrender_cli.views import diff
from unrender_cli.views.terminal import console, draw_raw_text, fields, marked_up, plain, visible


def draw_case(generation: Generation, mutations: str, format: Format) -> None:
    draw_raw_text(_heading(generation, mutations), generation, format)


def draw_cause(cause: Failed, format: Format, full: bool) -> None:
    recipe, discrepancy = cause
    generation = discrepancy.case.generation
    rows = {"prompt": Text(visible(generation.request.prompt))} if generation.request.prompt else {}
    if discrepancy.chunks is None:
        rows["text"] = marked_up(visible(generation.raw or ""), format)
    else:
        rows["chunks"] = Text("┊", "quiet").join(marked_up(visible(chunk), format) for chunk in discrepancy.chunks)
    schemas = [tool["function"]["parameters"]["properties"] for tool in generation.request.tools or ()][:1]
    if schemas and any(schema != {"type": "string"} for schema in schemas[0].values()):
        rows["schema"] = plain(dumps(schemas[0]))
    console().print(_heading(generation, str(recipe)))
    console().print(fields(rows), diff.sides(discrepancy, full), "")


def _heading(generation: Generation, mutations: str) -> Text:
    return Text.assemble(plain(f"[{generation.id}]  ", "quiet"), plain(mutations, "bold"))

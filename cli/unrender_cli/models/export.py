"""`-o response-template`, and the remarks that go with what `derive` prints."""

import json
from typing import TYPE_CHECKING

from unrender import Format
from unrender_cli.core import stdio

if TYPE_CHECKING:
    from unrender.templates.turns import Turns


def print_response_template(format: Format, turns: "Turns | None" = None) -> None:
    """Print the format as a response template. `turns` is the chat template that it came from, if any."""
    from unrender.templates.export import export

    exported = export(format, turns)
    text = json.dumps(exported.template, ensure_ascii=False, indent=2)
    stdio.write(f"{text if stdio.printable(text) == text else json.dumps(exported.template, indent=2)}\n".encode())
    say_remarks(exported.found, exported.missing)


def say_remarks(found: list[str], missing: list[str]) -> None:
    stdio.flush()
    for label, remarks in (("found", found), ("missing", missing)):
        for remark in remarks:
            stdio.say(f"{label}: {remark}")

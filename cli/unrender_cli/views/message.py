"""A message as a panel."""

from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.panel import Panel
from rich.table import Column, Table
from rich.text import Text

from unrender import Result
from unrender.message import Message
from unrender.text.json_text import dumps, loads
from unrender_cli.core.generation import Generation, Source
from unrender_cli.core.records import finish_reason
from unrender_cli.core.stdio import as_text, printable
from unrender_cli.views.terminal import counted, place, plain, tail

_MOST_LINES, _MOST_CHARACTERS = 40, 3000
_ROOM_FOR_TWO = 110
_FIELD_LABELS = {
    "content": "content",
    "reasoning_content": "reasoning",
    "tool_calls": "calls",
    "arguments": "arguments",
}


def draw(
    console: Console, generation: Generation, result: Result, *, full: bool = False, received: bool = False
) -> None:
    facts = plain(f" {result.format.name} · {finish_reason(generation, result) or 'refused'}", "not dim")
    title = Text.assemble(plain(f"[{generation.id}]", "bold not dim"), facts)
    side_by_side = received and console.width >= _ROOM_FOR_TWO
    where = tail(place(generation.source, generation.id), console.width // (1 + side_by_side) - 8)
    panels = [
        _panel(title, where, Message.read(result.message), full),
        *([_received_panel(generation, full)] if received else []),
    ]
    if side_by_side:
        row = Table.grid(Column(ratio=1), Column(ratio=1), expand=True)
        row.add_row(*panels)
        console.print(row)
    else:
        console.print(*panels)


def _received_panel(generation: Generation, full: bool) -> Panel:
    title = plain("the client received", "not dim")
    if (message := generation.received) is None:
        return _panel(title, "", Message(), full, "(the input does not show it)")
    unseen = [label for field, label in _FIELD_LABELS.items() if field not in generation.fields_shown]
    return _panel(title, f"not shown in full: {', '.join(unseen)}" if unseen else "", message, full)


def draw_other(console: Console, source: Source, message: dict[str, Any], *, full: bool = False) -> None:
    """Draw a message that is not the assistant's."""
    shown = {key: as_text(value) for key, value in message.items() if value and key != "tool_calls"}
    where = tail(printable(str(source)), console.width - 8)
    console.print(_panel(plain(message["role"], "not dim"), where, Message.read(shown), full))


def _panel(title: Text, subtitle: str, message: Message, full: bool, empty: str = "(an empty message)") -> Panel:
    rows = Table.grid(padding=(0, 2))
    rows.add_column(no_wrap=True, min_width=len("reasoning"))
    rows.add_column(overflow="fold")
    if message.reasoning:
        rows.add_row(Text("reasoning", "reasoning"), _folded(message.reasoning, "quiet", full))
    if message.content:
        rows.add_row(Text("content", "content"), _folded(message.content, "", full))
    for index, call in enumerate(message.calls):
        name = Text.assemble(plain(call.name, "bold"), "  ", plain(call.id, "quiet"))
        rows.add_row(Text(f"call {index}", "call"), Text("\n").join([name, *_arguments(call.arguments, full)]))
    for key, value in message.extra.items():
        rows.add_row(plain(key, "content"), _folded(as_text(value), "", full))

    return Panel(
        rows if rows.row_count else Text(empty, "quiet"),
        title=title,
        title_align="left",
        subtitle=Text(subtitle) or None,
        subtitle_align="right",
        border_style="quiet",
    )


def _arguments(arguments: str, full: bool) -> Iterator[Text]:
    """Yield a line of JSON for each argument. A string of several lines is shown as those lines."""
    try:
        members = loads(arguments).items()
    except (ValueError, RecursionError, AttributeError):  # A server may send anything.
        yield from [_folded(arguments, "", full)] if arguments else ()
        return
    for key, value in members:
        label = plain(f"{key}:", "arguments")
        if isinstance(value, str) and "\n" in value:
            lines = _folded(value, "", full).split("\n", allow_blank=True)
            yield Text("\n").join([label, *(Text.assemble(("│ ", "quiet"), line) for line in lines)])
        else:
            yield Text.assemble(label, " ", _folded(dumps(value), "", full))


def _folded(text: str, style: str, full: bool) -> Text:
    if full or (len(text) <= _MOST_CHARACTERS and text.count("\n") <= _MOST_LINES):
        return plain(text, style)
    start = "\n".join(text[: _MOST_CHARACTERS // 4].split("\n")[: _MOST_LINES // 4])
    end = "\n".join(text[-_MOST_CHARACTERS // 10 :].split("\n")[-_MOST_LINES // 10 :])
    gap = f"\n⋮ {counted(len(text) - len(start) - len(end), 'more character')} (--full shows them)\n"
    return Text.assemble(plain(start, style), (gap, "held"), plain(end, style))

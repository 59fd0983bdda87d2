"""Generations one by one, with their findings: a line for each, or the conversation that led up to each."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from unrender import Result
from unrender.message import Message
from unrender_cli.checks.findings import Finding
from unrender_cli.core.generation import Generation
from unrender_cli.core.lookup import Object
from unrender_cli.core.records import finish_reason
from unrender_cli.core.stdio import as_text
from unrender_cli.views import message
from unrender_cli.views.terminal import head, plain, print_wrapped, tail


def draw_generation(console: Console, generation: Generation, result: Result, findings: Sequence[Finding]) -> None:
    """Draw one line: time, id, model, finish reason, calls and findings, as far as the input shows them."""
    calls = ", ".join(call.name for call in Message.read(result.message).calls)
    cells = [
        (generation.time, "quiet"),
        (f"[{generation.id}]", "bold"),
        (tail(generation.server.model or "", 30), "quiet"),
        ("cut" if result.finish_reason == "length" != generation.finish else finish_reason(generation, result), ""),
        (head(calls, 60), "call"),
        *dict.fromkeys((finding.fault.kind, finding.fault.severity) for finding in findings),
    ]
    line = Text("  ").join(plain(text.replace("\n", "↵"), style) for text, style in cells if text)
    if line.cell_len > console.width and console.file.isatty():
        print_wrapped(console, line, "")
    else:
        console.print(line, soft_wrap=True)


def draw_conversation(
    console: Console,
    generation: Generation,
    result: Result,
    findings: Sequence[Finding],
    before: Sequence[Object] | None,
    *,
    full: bool,
) -> None:
    """Draw the earlier messages and then the reply. Unless `full`, each earlier message gets one line."""
    if before is None:
        console.print("The input does not show the conversation before this turn.", style="quiet")
    for earlier in before or ():
        calls = (
            [str(call) for call in Message.read(earlier).calls] if isinstance(earlier.get("tool_calls"), list) else []
        )
        text = "\n".join(filter(None, [as_text(earlier.get("content") or ""), *calls]))
        role = f"{head(as_text(earlier.get('role')), 9):<9}  "
        shown = plain(text if full else text[: 4 * console.width].replace("\n", "↵"), "call" if calls else "")
        console.print(
            Text.assemble(plain(role, "quiet"), shown), no_wrap=not full, overflow="fold" if full else "ellipsis"
        )
    message.draw(console, generation, result, full=full)
    for finding in findings:
        label = (f"{finding.fault.severity}[{finding.fault.kind}]", finding.fault.severity)
        console.print(Text.assemble(label, ": ", plain(finding.fault.summary)))
    console.line()

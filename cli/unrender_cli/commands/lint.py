"""`unrender lint`."""

from unrender_cli.commands.derive import Template
from unrender_cli.commands.options import FailOn, Full, Ignore, PrettyOrJson, refuse_unknown_kinds
from unrender_cli.models import Model


def lint(
    template: Template,
    output: PrettyOrJson = None,
    fail_on: FailOn = "warning",
    ignore: Ignore = None,
    full: Full = False,
) -> int:
    """Find bugs in a chat template by rendering small test conversations with it.

    Each finding gives the smallest conversation that shows the bug, the affected servers, and the line if it is known.
    A bug that vLLM, SGLang, llama.cpp and Ollama all work around is only a note.

    The exit status is 1 when there are warnings or errors.

    Example: unrender lint chat_template.jinja
    """
    from unrender_cli.checks.chat_template import LINT_KINDS, report_on
    from unrender_cli.views.check_output import show_report

    refuse_unknown_kinds(ignore, LINT_KINDS)
    report = report_on(Model(template).turns, ignore or ())
    show_report(report, output, full=full)
    return report.status(fail_on)

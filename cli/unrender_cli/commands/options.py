"""The options that commands share, each declared once."""

import functools
import inspect
from collections.abc import Callable, Collection
from inspect import Parameter
from typing import Annotated, Any, Literal, get_args

import typer

import unrender
from unrender_cli import inputs
from unrender_cli.core.options import Options, Settings

_FORMS = (
    "llama.cpp, ollama, vllm, sglang, transformers (each also with ==VERSION or @PATH), "
    "unrender, recorded, unrender@GIT-URL@REF or cmd:COMMAND"
)


def format_names() -> list[str]:
    return [format.name for format in unrender.all_formats()]


def _input_option(
    *names: str, metavar: str, help: str, choices: Callable[[], list[str]] | None = None, kind: Any = str
) -> Any:
    option = typer.Option(*names, metavar=metavar, help=help, autocompletion=choices, rich_help_panel="Input")
    return Annotated[kind | None, option]


# How the command line takes each field of `Options`.
_OPTIONS = {
    "format": _input_option(
        "-f",
        "--format",
        metavar="NAME",
        help="The model's format: a format name, a server's parser name, a model name or a spec file. Default: detect.",
        choices=format_names,
    ),
    "template": _input_option(
        "--template",
        metavar="SOURCE",
        help="Get the format from a model's template. Give a chat or response template, tokenizer_config.json, "
        "a GGUF file, a model folder or a Hugging Face id.",
    ),
    "tools": _input_option(
        "--tools", metavar="FILE", help="The tools that the model was offered: a JSON list, or a request body."
    ),
    "prompt": _input_option(
        "--prompt", metavar="TEXT", help="The end of the prompt. It shows whether the output starts inside reasoning."
    ),
    "kind": _input_option(
        "--input",
        metavar="KIND",
        help="The kind of input, such as text, paste, dataset or vllm. Default: detect.",
        choices=lambda: list(inputs.KINDS),
    ),
    "field": _input_option(
        "--field", metavar="PATH", help="The key that holds the output in each row of a data set, such as runs.0.reply."
    ),
    "ids": _input_option("--id", metavar="ID", help="Use only this generation. Repeatable.", kind=list[str]),
}

Files = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="FILE",
        help=(
            "Server logs, saved responses, bug reports, records or raw model output. With no file, or -, "
            "read standard input."
        ),
        show_default=False,
    ),
]
Chunk = Annotated[
    str,
    typer.Option(
        "--chunk",
        metavar="HOW",
        help=(
            "How to split the text into chunks: auto (as recorded, or else about one token each), char, whole, "
            "a number of characters, or random:SEED."
        ),
        autocompletion=lambda: ["auto", "char", "whole", "random:1"],
    ),
]
Tokenizer = Annotated[
    str | None,
    typer.Option(
        "--tokenizer",
        metavar="SOURCE",
        help="Split the text into the model's real tokens. Give a tokenizer.json, a model folder or a Hugging Face id.",
    ),
]
ReasoningKey = Annotated[
    Literal["reasoning_content", "reasoning", "thinking"],
    typer.Option("--reasoning-key", help="The key to print the reasoning under, in messages and deltas."),
]
Received = Annotated[
    bool,
    typer.Option("--received", help="Also show the message that the server sent to the client, if the input has it."),
]
Full = Annotated[bool, typer.Option("--full", help="Do not shorten long text in the pretty output.")]


def output_option(in_a_pipe: str) -> Any:
    """Declare the `-o` of a command whose default on a terminal is `pretty`."""
    return typer.Option(
        "-o", "--output", help=f"The output format. Default: pretty on a terminal, {in_a_pipe} in a pipe."
    )


PrettyOrJson = Annotated[Literal["pretty", "json"] | None, output_option("json")]


def _known_names() -> list[str]:
    from unrender_cli import backends  # `replay` needs the backends only with --with.

    return backends.known_names()


def _parser_option(name: str, metavar: str, help: str, **more: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=help, rich_help_panel="Parsers", **more)


With = Annotated[
    list[str] | None,
    _parser_option(
        "--with",
        "PARSER",
        f"A parser to run: {_FORMS}. Repeatable. A single parser is compared with unrender.",
        autocompletion=_known_names,
    ),
]
OtherParser = Annotated[
    str | None,
    _parser_option("--with", "PARSER", f"Also show the deltas of this parser: {_FORMS}.", autocompletion=_known_names),
]
Releases = Annotated[
    list[str] | None,
    _parser_option(
        "--with",
        "RELEASE",
        "Give this twice, as ENGINE==VERSION: first a release with the old result, "
        "then a release with the new result. ENGINE alone means its newest release.",
        autocompletion=_known_names,
    ),
]
# How the command line takes each field of `Settings`.
_SETTINGS = {
    "tool_parsers": Annotated[
        list[str] | None,
        _parser_option(
            "--tool-parser",
            "NAME",
            "The tool parser that the engine should use. Repeatable: each engine uses the first name that it knows.",
        ),
    ],
    "reasoning_parsers": Annotated[
        list[str] | None,
        _parser_option(
            "--reasoning-parser", "NAME", "The reasoning parser that the engine should use, or none. Repeatable."
        ),
    ],
    "timeout": Annotated[
        float,
        _parser_option("--timeout", "SECONDS", "How long a parser may take on one generation.", min=0.01, max=86400),
    ],
}
Strict = Annotated[bool, typer.Option("--strict", help="Also count whitespace and other allowed differences.")]

FailOn = Annotated[
    Literal["error", "warning", "never"],
    typer.Option(
        "--fail-on", help="Exit with status 1 if a finding is at least this severe.", rich_help_panel="Exit status"
    ),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option(
        "--ignore", metavar="KIND", help="Hide this kind of finding. Repeatable.", rich_help_panel="Exit status"
    ),
]


def refuse_unknown_kinds(kinds: list[str] | None, known: Collection[str]) -> None:
    if unknown := [kind for kind in kinds or () if kind not in known]:
        raise unrender.UnrenderError(
            f"there is no finding of the kind {unknown[0]!r}; the kinds are {', '.join(sorted(known))}"
        )


_GROUPS: dict[str, tuple[type, dict[str, Any]]] = {"options": (Options, _OPTIONS), "settings": (Settings, _SETTINGS)}


def with_shared_options(command: Callable[..., int | None]) -> Callable[..., int | None]:
    """Show typer the fields of `Options` and `Settings` in place of the parameters `options` and `settings`.

    A command that has a use for only some names them: `options: Annotated[Options, "format", "tools"]`.
    """
    signature = inspect.signature(command, eval_str=True)
    groups = {name: group for name, group in _GROUPS.items() if name in signature.parameters}
    parameters = [parameter for name, parameter in signature.parameters.items() if name not in groups]
    for name, (kind, fields) in reversed(groups.items()):
        for field in get_args(signature.parameters[name].annotation)[1:] or fields:
            default = getattr(kind(), field) or None
            parameters.append(Parameter(field, Parameter.KEYWORD_ONLY, default=default, annotation=fields[field]))

    @functools.wraps(command)
    def run(**values: Any) -> int | None:
        for name, (kind, fields) in groups.items():
            given = {field: values.pop(field, None) for field in fields}
            values[name] = kind(**{field: value for field, value in given.items() if value is not None})
        return command(**values)

    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    vars(run)["__signature__"] = signature.replace(parameters=parameters)
    return run

"""All that relies on typer's internals. pyproject.toml allows only the releases that this was tested with."""

import inspect
from typing import Any, Literal, get_args, get_origin

import typer
from typer.core import TyperCommand, TyperGroup


class _PlainHelp:
    """Typer's help would show `<bool>` for a flag, `<list[str]>` for files, and a range as a formula."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        for param in ctx.command.get_params(ctx):
            param._get_constraint_help = list
            if param.param_type_name == "argument" or param.is_flag:
                param.display_type_rich = lambda ctx: None
        super().format_help(ctx, formatter)  # type: ignore[misc]


class Group(_PlainHelp, TyperGroup):
    pass


class QuickCommand(_PlainHelp, TyperCommand):
    """Skips typer's conversion of values where there is nothing to convert.

    Typer converts with pydantic, whose import takes as long as all the rest of a small parse.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        values, extra, _ = self.make_parser(ctx).parse_args(list(args))
        given = {name: value for name, value in values.items() if value not in (None, ())}
        parameters = inspect.signature(self.callback).parameters if self.callback else {}
        hints = {name: parameter.annotation for name, parameter in parameters.items()}
        own = [param for param in self.params if param.name in hints]
        needs_typer = any(param.callback or (param.required and param.name not in given) for param in own)
        if ctx.resilient_parsing or extra or needs_typer or not all(_fits(given[n], hints.get(n)) for n in given):
            try:
                return super().parse_args(ctx, args)
            except typer.BadParameter as error:
                vars(error)["message"] = error.message.removeprefix("Value error, ")  # Pydantic's words.
                raise
        ctx.params = {name: list(value) if isinstance(value, tuple) else value for name, value in given.items()}
        return []


def _fits(value: object, hint: Any) -> bool:
    """Return whether a value from the command line already has the type that `hint` asks for."""
    if get_origin(hint) is Literal:
        return value in get_args(hint)
    if get_origin(hint) is list:
        return hint == list[str] and isinstance(value, list | tuple)
    return type(value) is hint or any(_fits(value, option) for option in get_args(hint))

"""Inert stubs for what an engine imports and its parsers do not use, such as PyTorch.

Only the engine's own modules see them, and only where an unconditional import fails. So an environment with every
dependency runs as it is, and an optional import fails as the engine expects it to.
"""

import builtins
import importlib
import linecache
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name
from types import FrameType
from typing import Any

# Modules that decide what a parse gives. A stub must not replace these modules, and they must not call a stub.
_PARSER_MODULES = ("parser", "parsing", "reasoning", "function_call")

misused: list[str] = []  # For each call of a stub by a parser, the reason why that stub exists.


def is_parser(module: str) -> bool:
    return any(word in module for word in _PARSER_MODULES)


class Inert:
    """Acts as a module, class, function, decorator, type or setting. It is false and empty, and does nothing."""

    __name__ = __version__ = "0"

    def __init__(self, cause: str = "", **attributes: Any) -> None:
        vars(self).update(attributes, _cause=cause)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_cause":
            raise AttributeError(name)
        return vars(self).setdefault(name, Inert(self._cause))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1)
        if self._cause and caller.f_code.co_name != "<module>" and is_parser(caller.f_globals["__name__"]):
            misused.append(self._cause)
        decorates = len(args) == 1 and callable(args[0]) and not kwargs
        return args[0] if decorates else Inert(self._cause)

    def __mro_entries__(self, bases: object) -> tuple[type, ...]:
        return (type("Inert", (), {"__init_subclass__": lambda cls, **options: None}),)

    def __get_pydantic_core_schema__(self, source: object, handler: Any) -> Any:
        return handler(Any)

    def __bool__(self) -> bool:
        return False

    def __index__(self) -> int:
        return 0

    def __iter__(self) -> Iterator[Any]:
        return iter(())

    def _no(self, other: object) -> bool:
        return False

    def _itself(self, *_: object) -> "Inert":
        return self

    __instancecheck__ = __subclasscheck__ = __lt__ = __gt__ = _no
    __getitem__ = __setitem__ = __or__ = __ror__ = __enter__ = _itself

    def __exit__(self, *_: object) -> None:
        pass


def install(engine: str) -> None:
    """From now on, give the modules of the package `engine` a stub for each import that fails."""
    real_import, real_import_module = builtins.__import__, importlib.import_module
    failed: dict[str, Inert] = {}

    def forgiving_import(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        package = (globals or {}).get("__package__") or ""
        if package.partition(".")[0] != engine:
            return real_import(name, globals, locals, fromlist, level)
        target = resolve_name("." * level + name, package)
        if target in failed and not _is_guarded(sys._getframe(1)):
            return failed[target]
        try:
            return real_import(name, globals, locals, fromlist, level)
        except Exception as error:
            if _is_guarded(sys._getframe(1)) or (target.startswith(f"{engine}.") and is_parser(target)):
                raise
            stub = Inert(f"{target} cannot be imported ({error})")
            return stub if target in sys.modules else failed.setdefault(target, stub)

    def forgiving_import_module(name: str, package: str | None = None) -> Any:
        """The engines load PyTorch lazily too, and never expect it to be missing."""
        caller = sys._getframe(1).f_globals
        if name == "torch" and caller["__name__"].startswith(f"{engine}.") and not find_spec(name):
            return Inert("torch is not installed", __spec__=ModuleSpec(name, None))
        return real_import_module(name, package)

    builtins.__import__, importlib.import_module = forgiving_import, forgiving_import_module


def _is_guarded(frame: FrameType) -> bool:
    """Return whether the frame's current line is inside a `try` block."""
    depth = sys.maxsize
    for line in reversed(linecache.getlines(frame.f_code.co_filename)[: frame.f_lineno]):
        code = line.lstrip()
        if code and not code.startswith("#") and len(line) - len(code) < depth:
            depth = len(line) - len(code)
            if code.startswith("try:") or not depth:
                return code.startswith("try:")
    return False

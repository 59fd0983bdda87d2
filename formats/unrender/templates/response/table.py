"""An object of a template, read key by key so that an error can name its place."""

from collections.abc import Collection
from typing import Any, Final, TypeVar

from unrender.errors import SpecError

_Value = TypeVar("_Value")
_KINDS: Final = {str: "a string", bool: "true or false", list: "a list", dict: "an object"}


class Table:
    def __init__(self, given: Any, path: str = "", keys: Collection[str] = ()) -> None:
        """With `keys`, any other key is refused."""
        if not isinstance(given, dict):
            raise SpecError(f"{path or 'the template'}: expected an object")
        self.given: dict[str, Any] = given
        self._prefix = path and f"{path}."
        for key in given if keys else ():
            self.require(key in keys, key, f"unknown key; the keys here are {', '.join(keys)}")

    def path(self, key: str) -> str:
        return self._prefix + key

    def error(self, key: str, reason: str) -> SpecError:
        return SpecError(f"{self.path(key)}: {reason}")

    def require(self, condition: object, key: str, reason: str) -> None:
        if not condition:
            raise self.error(key, reason)

    def has(self, key: str) -> bool:
        return self.given.get(key) is not None

    def get(self, key: str, default: _Value) -> _Value:
        """Return the value of `key`, which must be of the default's type."""
        value: _Value = self.given[key] if self.has(key) else default
        self.require(type(value) is type(default), key, f"expected {_KINDS[type(default)]}")
        return value

    def table(self, key: str, keys: Collection[str] = ()) -> "Table":
        return Table(self.get(key, {}), self.path(key), keys)

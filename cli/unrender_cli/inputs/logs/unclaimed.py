"""What a log says about a request without naming it."""

from typing import Any, Generic, TypeVar

from unrender_cli.core.generation import Generation
from unrender_cli.core.lookup import Object
from unrender_cli.core.request import tools_of

Value = TypeVar("Value")


class Unclaimed(Generic[Value]):
    """A value is handed to a reply only if all the requests that were under way at the time agree on it."""

    def __init__(self) -> None:
        self.value: Value | None = None
        self._waiting = 0

    def add(self, value: Value | None) -> None:
        self.value = value if not self._waiting or value == self.value else None
        self._waiting += 1

    def claim(self) -> Value | None:
        value, self._waiting = self.value, max(0, self._waiting - 1)
        if not self._waiting:
            self.value = None
        return value

    def claim_all(self) -> Value | None:
        self._waiting = 0
        return self.claim()


class UnclaimedRequests:
    """Requests that differ often still agree on their tools."""

    def __init__(self) -> None:
        self.body: Unclaimed[Object] = Unclaimed()
        self.tools: Unclaimed[list[Any]] = Unclaimed()

    def add(self, body: Any) -> None:
        self.body.add(body if body and isinstance(body, dict) else None)
        self.tools.add(tools_of(body))

    def add_to(self, generation: Generation) -> Generation:
        """Give the generation with what the waiting requests agree on."""
        tools = generation.request.tools if self.tools.value is None else self.tools.value
        return generation.with_request(tools=tools, body=self.body.value)

    def drop_one(self) -> None:
        self.body.claim()
        self.tools.claim()

"""Networks and losses by name, the user's own among them."""

from collections.abc import Callable
from typing import TypeVar

from reclick.errors import InputError, suggest

_Kind = TypeVar("_Kind", bound=type)


class Registry(dict[str, _Kind]):
    def __init__(self, noun: str, built_in: dict[str, _Kind]) -> None:
        super().__init__(built_in)
        self._noun = noun
        self._built_in = frozenset(built_in)

    def register(self, name: str) -> Callable[[_Kind], _Kind]:
        """A class decorator that makes the class known as `name`."""
        if name in self._built_in:
            raise InputError(f"reclick has a {self._noun} called {name!r}. Choose another name.")

        def add(kind: _Kind) -> _Kind:
            self[name] = kind
            return kind

        return add

    def named(self, name: object) -> _Kind:
        if not isinstance(name, str) or name not in self:
            raise InputError(
                f"There is no {self._noun} {name!r}. {suggest(str(name), self)} "
                "If it is your own, import its module first, or pass --plugin."
            )
        return self[name]

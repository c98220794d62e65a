"""What every journal does.

Each event has a number, which rises, and is the time at which it came in microseconds. So no number
is used twice, even by a journal that has lost its end.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from reclick.errors import ReclickError

SECONDS_HELD = 7 * 86_400
"""A model that nobody has served or updated for so long no longer keeps events from trimming."""


class JournalError(ReclickError, OSError):
    """The journal cannot be read or written just now."""


class Event(NamedTuple):
    id: str
    """Empty if it has none."""
    record: dict[str, Any]
    arm: str | None

    @property
    def text(self) -> str:
        return json.dumps([self.record, self.arm], separators=(",", ":"))


class Entry(NamedTuple):
    """One batch."""

    position: int
    """The number of its last event."""
    previous: int
    """The position of the entry before."""
    text: str | bytes

    def numbered(self) -> Iterator[tuple[int, dict[str, Any], str | None]]:
        """Each event's number, record and arm."""
        events = json.loads(self.text)
        for number, (record, arm) in enumerate(events, self.position - len(events) + 1):
            yield number, record, arm


@dataclass(frozen=True)
class Page:
    identity: str
    head: int
    trimmed: int
    """No entry is left up to this position."""
    entries: list[Entry]

    def follows(self, position: int) -> bool:
        """Whether the entry at `position` is still where a reader left off."""
        before = self.entries[0].previous if self.entries else self.head
        return before == position or position <= self.trimmed


class Journal(ABC):
    name: str
    """Without any password."""
    kind: str

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def append(self, events: Sequence[Event]) -> int:
        """Keep all those whose ID is new, or none. Gives how many they are."""

    @abstractmethod
    def read(self, after: int, most: int) -> Page:
        """Up to `most` entries."""

    @abstractmethod
    def hold(self, reader: str, position: int) -> None:
        """Say that a model needs the events after `position`."""

    @abstractmethod
    def trim(self) -> None:
        """Drop the entries that no model needs, and their events' IDs."""

    @abstractmethod
    def close(self) -> None: ...

    def warning(self) -> str | None:
        """Why acknowledged events might be lost."""
        return None

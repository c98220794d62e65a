"""The durable stream of the events that servers are told."""

from pathlib import Path

from reclick import extras
from reclick.errors import InputError
from reclick.journal.base import Entry, Event, Journal, JournalError
from reclick.journal.sqlite import SQLiteJournal

__all__ = ["Entry", "Event", "Journal", "JournalError", "open_journal"]


def open_journal(place: str | Path | None, create: bool = False) -> Journal:
    """A file or the address of a Redis. Without either, one that ends with the process."""
    scheme, is_address, _ = str(place).partition("://")
    if not is_address:
        return SQLiteJournal(None if place is None else Path(place).expanduser(), create)
    if scheme not in ("redis", "rediss", "unix"):
        raise InputError(f"--journal takes a file or a redis:// address, and not {scheme}://.")
    extras.require("redis", by="A journal in Redis")
    from reclick.journal.redis import RedisJournal

    return RedisJournal(str(place))

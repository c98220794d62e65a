"""A journal in one SQLite file, which servers and updates on one machine may share."""

import sqlite3
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from reclick.errors import InputError, first_line
from reclick.journal.base import SECONDS_HELD, Entry, Event, Journal, JournalError, Page

_MARKS = {"application_id": int.from_bytes(b"rclk"), "user_version": 1}
_SECONDS_FOR_A_LOCK = 10
_KEPT_WITHOUT_A_FILE = 2 * 86_400 * 10**6
_TABLES = (
    "state (identity TEXT, head INTEGER, trimmed INTEGER)",
    "entries (position INTEGER PRIMARY KEY, previous INTEGER, events TEXT)",
    "ids (id TEXT PRIMARY KEY, position INTEGER) WITHOUT ROWID",
    "holds (reader TEXT PRIMARY KEY, position INTEGER, seen REAL)",
)


class SQLiteJournal(Journal):
    def __init__(self, path: Path | None, create: bool) -> None:
        """Without a path, SQLite keeps it in memory, and any overflow in a file without a name."""
        self.name, self.kind = (str(path), "sqlite") if path else ("memory", "memory")
        self._lock, self._swept = threading.Lock(), time.monotonic()
        if path and not (create or path.exists()):
            raise InputError(f"The journal {path} does not exist. Give the server's --journal.")
        try:
            self._database = sqlite3.connect(
                path.absolute() if path else "", _SECONDS_FOR_A_LOCK,
                isolation_level=None, check_same_thread=False,
            )  # fmt: skip
            self._set_up()
        except (sqlite3.Error, JournalError) as error:
            raise InputError(
                f"{path} cannot be used as a journal ({first_line(error.__cause__ or error)}). "
                "Name a new file, in a folder that exists and can be written to."
            ) from error

    def _set_up(self) -> None:
        with self._transaction("IMMEDIATE") as database:
            marks = [database.execute(f"PRAGMA {name}").fetchone()[0] for name in _MARKS]
            if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                for table in _TABLES:
                    database.execute(f"CREATE TABLE {table}")
                database.execute("INSERT INTO state VALUES (?, 0, 0)", [uuid.uuid4().hex])
                for name, value in _MARKS.items():
                    database.execute(f"PRAGMA {name} = {value}")
            elif marks != list(_MARKS.values()):
                raise sqlite3.DatabaseError("it holds other data")
        self._database.execute("PRAGMA journal_mode = WAL")
        self._database.execute("PRAGMA synchronous = FULL")

    @contextmanager
    def _transaction(self, kind: str = "DEFERRED") -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._database as database:
                database.execute(f"BEGIN {kind}")
                yield database
        except sqlite3.Error as error:
            problem = f"The journal {self.name} cannot be used ({first_line(error)})."
            raise JournalError(problem) from error

    def append(self, events: Sequence[Event]) -> int:
        texts = [event.text for event in events]
        with self._transaction("IMMEDIATE") as database:
            (head,) = database.execute("SELECT head FROM state").fetchone()
            position = max(head + len(events), time.time_ns() // 1000)
            note = "INSERT OR IGNORE INTO ids VALUES (?, ?)"
            kept = [
                text
                for event, text in zip(events, texts, strict=True)
                if not event.id or database.execute(note, (event.id, position)).rowcount
            ]
            if kept:
                entry = position, head, f"[{','.join(kept)}]"
                database.execute("INSERT INTO entries VALUES (?, ?, ?)", entry)
                database.execute("UPDATE state SET head = ?", [position])
            if self.kind == "memory" and time.monotonic() > self._swept + 3600:
                self._swept = time.monotonic()
                _drop(database, position - _KEPT_WITHOUT_A_FILE)
        return len(kept)

    def read(self, after: int, most: int) -> Page:
        query = "SELECT * FROM entries WHERE position > ? ORDER BY position LIMIT ?"
        with self._transaction() as database:
            identity, head, trimmed = database.execute("SELECT * FROM state").fetchone()
            entries = [Entry(*each) for each in database.execute(query, (after, most))]
        return Page(identity, head, trimmed, entries)

    def hold(self, reader: str, position: int) -> None:
        with self._transaction("IMMEDIATE") as database:
            database.execute("REPLACE INTO holds VALUES (?, ?, ?)", (reader, position, time.time()))

    def trim(self) -> None:
        with self._transaction("IMMEDIATE") as database:
            database.execute("DELETE FROM holds WHERE seen < ?", [time.time() - SECONDS_HELD])
            _drop(database, database.execute("SELECT min(position) FROM holds").fetchone()[0] or 0)

    def close(self) -> None:
        with self._lock:
            self._database.close()


def _drop(database: sqlite3.Connection, position: int) -> None:
    for table in ("entries", "ids"):
        database.execute(f"DELETE FROM {table} WHERE position <= ?", [position])
    database.execute("UPDATE state SET trimmed = max(trimmed, ?)", [position])

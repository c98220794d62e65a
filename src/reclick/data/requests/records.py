"""Rows as a request brings them: a mapping from column to value for each."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import polars as pl

from reclick.data.parse import clocks
from reclick.data.parse.cells import BadValueError
from reclick.data.requests.values import read_clocks, read_column, read_single
from reclick.data.schema.names import plain
from reclick.data.schema.roles import SINGLE_ROLES, Column, Schema
from reclick.data.store.builders import stored
from reclick.data.store.columns import TypedColumn
from reclick.errors import InputError, suggest

Record: TypeAlias = Mapping[str, Any]

_LONGEST_NAME = 200


class FieldError(InputError):
    """One field of a request cannot be used."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field} {problem}")
        self.field = field


@dataclass(frozen=True)
class Records:
    name: str
    rows: Sequence[Record]
    places: Sequence[int] | None
    """Where each row stood in the request. None for an object that stood in no list."""

    @classmethod
    def of(cls, name: str, rows: Sequence[Record]) -> "Records":
        return cls(name, rows, range(len(rows)))

    @classmethod
    def one(cls, name: str, row: Record) -> "Records":
        return cls(name, [row], None)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Sequence[int]) -> "Records":
        places = None if self.places is None else [self.places[row] for row in rows]
        return Records(self.name, [self.rows[row] for row in rows], places)

    @cached_property
    def keys(self) -> set[str]:
        return set().union(*self.rows)

    def spelled_as(self, schema: Schema) -> "Records":
        """With the schema's names for keys that differ from them in spelling alone."""
        names = [column.name for column in schema.columns]
        others = [key for key in self.keys.difference(names) if len(key) <= _LONGEST_NAME]
        # A record of a nested log has `ts` for the column `events.ts`.
        fields = (c.name for c in schema.columns if c.role in SINGLE_ROLES and "." in c.name)
        by_plain = {plain(name.partition(".")[2]): name for name in fields} if others else {}
        by_plain |= {plain(name): name for name in names} if others else {}
        renamed = {key: by_plain[plain(key)] for key in others if plain(key) in by_plain}
        if not renamed:
            return self
        rows = [{renamed.get(k, k): v for k, v in row.items()} | dict(row) for row in self.rows]
        return replace(self, rows=rows)

    def error(self, row: int, name: str, problem: str) -> FieldError:
        place = "" if self.places is None else f"[{self.places[row]}]"
        return FieldError(f"{self.name}{place}.{name}", problem)

    def having(self, name: str) -> list[int]:
        return [at for at, row in enumerate(self.rows) if name in row]

    def require(self, name: str, why: str) -> None:
        for at, row in enumerate(self.rows):
            if name not in row:
                hint = suggest(name, (key for key in row if len(key) <= _LONGEST_NAME))
                hint = f" Is it misspelled? {hint}" if hint.startswith("Did") else ""
                raise self.error(at, name, f"is missing: {why}.{hint}")

    def read(self, column: Column, time_format: str | None, longest: int) -> TypedColumn:
        """A row without the column counts as null there."""
        with self._values(column.name) as values:
            found = read_column(values, column, time_format, longest)
        if column.clock is None or column.clock not in self.keys:
            return found
        with self._values(column.clock, absent="00:00") as values:
            return stored(clocks.combined(found.series(), read_clocks(values)), column)

    def series(self, column: Column) -> pl.Series:
        with self._values(column.name) as values:
            return read_single(values, column)

    @contextmanager
    def _values(self, name: str, absent: str | None = None) -> Iterator[list[Any]]:
        try:
            yield [row.get(name, absent) for row in self.rows]
        except BadValueError as error:
            raise self.error(error.row, name, str(error)) from None

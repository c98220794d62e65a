"""The one table type that every reader yields."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick.errors import InputError, first_line, suggest


def words(name: str) -> tuple[str, ...]:
    """The lower-case words of a column's name: `userId` and `User ID` both give user, id."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", name)
    return tuple(re.findall(r"[^\W_]+", spaced.casefold()))


def plain(name: str) -> str:
    """A column's name without its letter case, spaces and punctuation."""
    return "".join(words(name)) or name


@dataclass(frozen=True)
class Table:
    """Rows as they were read, which remember where they came from."""

    frame: pl.DataFrame
    name: str
    origins: tuple[tuple[str, int], ...]
    """The name and the number of rows of each file, in order."""
    file_rows: pl.Series | None = None
    """Where each row stood before some were dropped."""
    whole: bool = True
    """False for a sample that leaves rows out."""

    @classmethod
    def of(cls, frame: pl.DataFrame, name: str) -> "Table":
        return cls(frame, name, ((name, frame.height),))

    @property
    def files(self) -> NDArray[np.int64]:
        """For each row, the place of its file among `origins`."""
        files = np.repeat(np.arange(len(self.origins)), [height for _, height in self.origins])
        return files if self.file_rows is None else files[self.file_rows.to_numpy()]

    def where(self, row: int) -> str:
        """The file and the row in it, counting from 1 below the header."""
        row = row if self.file_rows is None else self.file_rows[row]
        for name, height in self.origins:
            if row < height:
                return f"{name}, row {row + 1}"
            row -= height
        return self.name

    def find(self, name: str) -> str | None:
        """The column called `name`, or else the only one that differs in spelling alone."""
        if name in self.frame.columns:
            return name
        alike = [column for column in self.frame.columns if plain(column) == plain(name)]
        return alike[0] if len(alike) == 1 else None

    def require(self, name: str, purpose: str) -> str:
        found = self.find(name)
        if found is None:
            hint = suggest(name, self.frame.columns)
            raise InputError(f"{self.name} has no column {name!r} ({purpose}). {hint}")
        return found


def concatenate(tables: Sequence[Table], name: str) -> Table:
    """Stack tables that have the same columns, in whatever order."""
    first = tables[0]
    if len(tables) == 1:
        return first
    for table in tables[1:]:
        if table.frame.width > first.frame.width:
            for column in table.frame.columns:
                first.require(column, f"{table.name} has it, and the files must agree")
    columns = []
    for column in first.frame.columns:
        purpose = f"{first.name} has it, and the files must agree"
        parts = [table.frame[table.require(column, purpose)] for table in tables]
        try:
            columns.append(stack(parts))
        except pl.exceptions.PolarsError as error:
            raise InputError(
                f"Column {column!r} has types that do not mix in the files of {name} "
                f"({first_line(error)}). Write it the same way in each."
            ) from error
    origins = tuple(origin for table in tables for origin in table.origins)
    return Table(pl.DataFrame(columns), name, origins)


def stack(parts: Sequence[pl.Series]) -> pl.Series:
    """Put series end to end, under a type that loses no digits."""
    types = {part.dtype for part in parts} - {pl.Null()}
    mixable = any(t.is_nested() for t in types) or all(t in (pl.Date, pl.Datetime) for t in types)
    if len(types) > 1 and not mixable:
        parts = [part.cast(pl.String) for part in parts]
    frames = [part.to_frame("values") for part in parts]
    return pl.concat(frames, how="vertical_relaxed").to_series().alias(parts[0].name)

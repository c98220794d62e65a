"""The type that every reader yields."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick.data.schema.names import plain
from reclick.data.schema.roles import Column, Comma
from reclick.errors import InputError, first_line, suggest

Unit = Literal["line", "row"]


class Origin(NamedTuple):
    name: str
    unit: Unit = "row"


@dataclass(frozen=True)
class Chunk:
    """Rows as they were read, which remember where they came from."""

    frame: pl.DataFrame
    name: str
    origins: tuple[Origin, ...]
    """All the files of the source, in order."""
    files: NDArray[np.int64]
    """For each row, the place of its file among `origins`."""
    lines: NDArray[np.int64]
    """For each row, its line or row in that file, counted from 1."""
    format: str = "frame"
    hints: tuple[Column, ...] = ()
    """The roles that the format gives its columns."""
    time_format: str | None = None
    """How the format writes its times."""
    comma: Comma | None = None
    """What a comma marks in numbers, if the user has stated it."""
    unmended: pl.DataFrame | None = None
    """The rows as they were read, where broken ones have been emptied for scoring."""
    skips_broken: bool = False
    """Whether rows with a bad value are to be left out."""

    @classmethod
    def of(cls, frame: pl.DataFrame, name: str, first: int = 1, unit: Unit = "row") -> "Chunk":
        lines = np.arange(first, first + frame.height)
        return cls(frame, name, (Origin(name, unit),), np.zeros_like(lines), lines)

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def as_read(self) -> pl.DataFrame:
        return self.frame if self.unmended is None else self.unmended

    @property
    def hinted(self) -> dict[str, Column]:
        """The hints for the columns that are here, under the names that they have here."""
        found = ((self.find(hint.name), hint) for hint in self.hints)
        return {
            name: hint.model_copy(
                update={"name": name, "reason": hint.reason or f"as in {self.format}"}
            )
            for name, hint in found
            if name
        }

    def where(self, row: int) -> str:
        if row >= len(self):
            return self.name
        name, unit = self.origins[self.files[row]]
        return f"{name}, {unit} {self.lines[row]}"

    def take(self, rows: NDArray[np.integer] | slice) -> "Chunk":
        return replace(self, frame=self.frame[rows], files=self.files[rows], lines=self.lines[rows])

    def filter(self, keep: NDArray[np.bool_]) -> "Chunk":
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def explode(self, name: str) -> "Chunk":
        """One row for each value of a list column. An empty list gives none."""
        sizes = self.frame[name].list.len().fill_null(0).cast(pl.Int64)
        rest = replace(self, frame=self.frame.with_columns(pl.lit(None).alias(name)))
        repeated = rest.take(np.repeat(np.arange(len(self)), sizes.to_numpy()))
        values = self.frame[name].filter(sizes > 0).explode()
        return replace(repeated, frame=repeated.frame.with_columns(values))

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


def concatenate(chunks: Sequence[Chunk]) -> Chunk:
    """Stack chunks of one source."""
    last = chunks[-1]
    if len(chunks) == 1:
        return last
    columns = []
    for column in last.frame.columns:
        try:
            columns.append(stack([chunk.frame[column] for chunk in chunks]))
        except pl.exceptions.PolarsError as error:
            raise InputError(
                f"Column {column!r} has types that do not mix in the files of {last.name} "
                f"({first_line(error)}). Write it the same way in each."
            ) from error
    return replace(
        last,
        frame=pl.DataFrame(columns),
        files=np.concatenate([chunk.files for chunk in chunks]),
        lines=np.concatenate([chunk.lines for chunk in chunks]),
    )


def stack(parts: Sequence[pl.Series]) -> pl.Series:
    """Put series end to end, under a type that loses no digits."""
    if len(parts) == 1:
        return parts[0].clone()
    types = {part.dtype for part in parts} - {pl.Null()}
    mixable = any(t.is_nested() for t in types) or all(t in (pl.Date, pl.Datetime) for t in types)
    if len(types) > 1 and not mixable:
        parts = [part.cast(pl.String) for part in parts]
    frames = [part.to_frame("values") for part in parts]
    return pl.concat(frames, how="vertical_relaxed").to_series().alias(parts[0].name)

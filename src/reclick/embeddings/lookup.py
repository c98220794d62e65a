"""How a network asks for embeddings."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reclick.arrays.ragged import Ids
from reclick.data import Batch

Pooling = Literal["sum", "mean", "sqrt"]

LENGTH_EXPONENTS: dict[str, float] = {"sum": 0.0, "sqrt": 0.5, "mean": 1.0}
"""A pooled list is its sum, divided by its length to this power."""


@dataclass(frozen=True)
class Field:
    """A column of IDs in a batch."""

    name: str
    vocabulary: str
    """Fields with the same vocabulary share their tables."""


@dataclass(frozen=True)
class Lookup:
    """A request for the embeddings of some fields, side by side.

    The answer has shape (rows, fields, width), with lists pooled. With `pooling=None` it has
    shape (tokens, fields, width), and the fields must be equally long in every row.
    """

    fields: tuple[Field, ...]
    width: int
    pooling: Pooling | None = "mean"
    space: str = "main"
    """Lookups in different spaces read different tables, as for first-order weights."""

    newest: int | None = None
    """Set to pool only so many of each list's last values."""

    def table(self, field: Field) -> str:
        return f"{self.space}/{field.vocabulary}"

    def reads(self, batch: Batch) -> list["Read"]:
        return [self.read(field, batch.ids[field.name]) for field in self.fields]

    def read(self, field: Field, ids: Ids) -> "Read":
        if ids.offsets is None or self.pooling is None:
            return Read(self.table(field), field.name, ids.values)
        starts, stops = ids.offsets[:-1], ids.offsets[1:]
        if ids.owners is not None:
            starts, stops = starts[ids.owners], stops[ids.owners]
        if self.newest is not None:
            starts = np.maximum(starts, stops - self.newest)
        pooled = Pooled(starts, stops, LENGTH_EXPONENTS[self.pooling])
        return Read(self.table(field), field.name, ids.values, pooled)


class Pooled(NamedTuple):
    """For each row, the slice of a column's IDs that it pools."""

    starts: NDArray[np.int64]
    stops: NDArray[np.int64]
    exponent: float


class Read(NamedTuple):
    """What one field of a lookup takes from its table, in one batch."""

    table: str
    column: str
    ids: NDArray[np.int32]
    """All that the column has in the batch."""
    pooled: Pooled | None = None

    @property
    def rows(self) -> int:
        """Those of its answer."""
        return len(self.ids if self.pooled is None else self.pooled.starts)

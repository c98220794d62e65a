"""How a network asks for embeddings."""

from dataclasses import dataclass
from typing import Literal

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

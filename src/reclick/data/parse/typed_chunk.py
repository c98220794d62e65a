"""The typed rows of one chunk, seen through their schema."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick.data.schema.roles import Role, Schema


@dataclass(frozen=True)
class TypedChunk:
    frame: pl.DataFrame
    schema: Schema
    labels: pl.Series | None
    """None for rows that are only to be scored. All 1 for events."""
    times: pl.Series
    """Microseconds, or a stated order; null where there is neither."""
    files: NDArray[np.int64]
    """The place of each row's file among `file_names`."""
    file_names: tuple[str, ...]

    def __len__(self) -> int:
        return self.frame.height

    def get(self, role: Role) -> pl.Series | None:
        name = self.schema.name_of(role)
        return self.frame[name] if name is not None and name in self.frame.columns else None

    def __getitem__(self, role: Role) -> pl.Series:
        values = self.get(role)
        if values is None:
            raise KeyError(role)
        return values

    def take(self, run: slice) -> "TypedChunk":
        labels = None if self.labels is None else self.labels[run]
        return replace(
            self, frame=self.frame[run], labels=labels, times=self.times[run], files=self.files[run]
        )

    @property
    def needs_negatives(self) -> bool:
        return self.schema.events and self.labels is not None and bool((self.labels == 1).all())

"""Which row of a table each ID has, and how that changes from period to period."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import PositiveInt

from reclick.config import Config
from reclick.data.table import stack
from reclick.data.values import as_ids, index_of

_COLUMNS = {"id": pl.Int64, "count": pl.Int64, "seen": pl.Int64, "since": pl.Int64}


class VocabularySettings(Config):
    min_count: PositiveInt = 1
    """An ID is unknown until it has been seen this often, over all periods."""
    evict_after: PositiveInt | None = None
    """An ID loses its row when it has not been seen in this many periods. Unset: never."""
    max_ids: PositiveInt | None = None
    """The most IDs in one table. Those seen longest ago, then least often, make room."""


@dataclass(frozen=True)
class Vocabulary:
    """Each ID with its `count`, the period it was last `seen` in, and `since` which it has its row.

    The ID at place i of `frame` has row i + 1, and never moves. An evicted ID leaves a null, which
    a new one may take. IDs that have no row yet are counted in `waiting`.
    """

    frame: pl.DataFrame
    waiting: pl.DataFrame

    @classmethod
    def from_stored(cls, stored: pl.DataFrame | None = None) -> "Vocabulary":
        stored = pl.DataFrame(schema=_COLUMNS) if stored is None else stored
        has_row = pl.col("since").is_not_null()
        return cls(stored.filter(has_row), stored.filter(~has_row))

    @property
    def stored(self) -> pl.DataFrame:
        return pl.concat([self.frame, self.waiting])

    @property
    def size(self) -> int:
        return self.frame.height + 1

    @property
    def known(self) -> pl.Series:
        """The IDs that have a row, or wait for one."""
        return self.stored["id"].drop_nulls()

    def encode(self, values: pl.Series) -> NDArray[np.int32]:
        return (index_of(as_ids(values), self.frame["id"]) + 1).astype(np.int32)

    def rows_newer_than(self, period: int) -> NDArray[np.intp]:
        """The rows that have changed hands after `period`."""
        return np.flatnonzero(self.frame["since"].to_numpy() > period) + 1

    def grown(
        self, ids: list[pl.Series], period: int, settings: VocabularySettings
    ) -> "Vocabulary":
        """The vocabulary after a period whose rows hold `ids`."""
        tally = self._tallied(as_ids(stack(ids)), period)
        if settings.evict_after:
            tally = tally.filter(pl.col("seen") > period - settings.evict_after)
        # Frequent IDs first, so that the rows that most batches touch lie together in memory.
        tally = tally.sort("seen", "count", "id", descending=[True, True, False])
        earned = (pl.col("count") >= settings.min_count) | pl.col("place").is_not_null()
        most = settings.max_ids or tally.height
        tally = tally.with_columns(stays=earned & (earned.cum_sum() <= most))
        waiting = tally.filter(~pl.col("stays") & pl.col("place").is_null()).head(most)

        placed = tally.filter("stays")
        places = placed["place"].fill_null(-1).to_numpy().copy()
        size, is_new = max(self.frame.height, placed.height), places < 0
        places[is_new] = np.setdiff1d(np.arange(size), places)[: is_new.sum()]
        at = pl.repeat(None, size, dtype=pl.Int64, eager=True).scatter(
            places, np.arange(len(places))
        )
        frame = placed.with_columns(pl.col("since").fill_null(period)).select(
            pl.col(*_COLUMNS).gather(at)
        )
        frame = frame.with_columns(pl.col("count", "seen", "since").fill_null(0))
        return Vocabulary(frame, waiting.select(*_COLUMNS))

    def _tallied(self, ids: pl.Series, period: int) -> pl.DataFrame:
        """One row for each ID, old or new, with its `place` if it has one."""
        new = ids.drop_nulls().alias("id").value_counts().with_columns(seen=pl.lit(period))
        old = pl.concat(
            [self.frame.with_row_index("place"), self.waiting], how="diagonal"
        ).drop_nulls("id")
        both = pl.concat([old.drop("id"), new.drop("id")], how="diagonal_relaxed").cast(pl.Int64)
        return (
            both.with_columns(id=stack([old["id"], new["id"]]))
            .group_by("id")
            .agg(pl.col("count").sum(), pl.col("seen", "since", "place").max())
        )

"""Which row of a table each ID has, and how that changes from period to period."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

from reclick.arrays import Array
from reclick.config import Config
from reclick.data.parse.chunk import stack
from reclick.data.parse.values import as_ids, codes
from reclick.data.store.columns import Counted, IdColumn
from reclick.data.store.fingerprint import id_hashes
from reclick.data.store.index import KeyIndex

_COLUMNS = {"id": pl.Int64, "count": pl.Int64, "seen": pl.Int64, "since": pl.Int64}
_TALLY = np.dtype(
    [("count", "i8"), *((name, "i4") for name in ("source", "place", "seen", "since"))]
)
"""`source` is where its ID stands in a series. It and `place` may be -1 for none."""


class VocabularySettings(Config):
    min_count: PositiveInt = 1
    """An ID is unknown until it has been seen this often, over all periods."""
    evict_after: PositiveInt | None = None
    """An ID loses its row when it has not been seen in this many periods. Unset: never."""
    max_ids: PositiveInt | None = None
    """The most IDs in one table. Those seen longest ago, then least often, make room."""
    hash_buckets: int | None = Field(None, ge=1, lt=2**31 - 1)
    """A table with more IDs than this shares that many rows among them, by a hash of the ID."""


@dataclass(frozen=True)
class Vocabulary:
    """Each ID with its `count`, the period it was last `seen` in, and `since` which it has its row.

    The ID at place i of `frame` has row i + 1, and never moves. An evicted ID leaves a null, which
    a new one may take. IDs that have no row yet are counted in `waiting`.

    Once `hashed`, the table has a fixed size. IDs that had a row keep it, and a hash picks the row
    of any other. Rows are counted in place of IDs, and one that nothing has reached is unknown.
    """

    frame: pl.DataFrame
    waiting: pl.DataFrame
    hashed: bool = False

    @classmethod
    def from_stored(cls, stored: pl.DataFrame | None = None) -> "Vocabulary":
        stored = pl.DataFrame(schema=_COLUMNS) if stored is None else stored
        has_row = pl.col("since").is_not_null()
        hashed, stored = "hashed" in stored.columns, stored.select(*_COLUMNS)
        return cls(stored.filter(has_row), stored.filter(~has_row), hashed)

    @property
    def stored(self) -> pl.DataFrame:
        stored = pl.concat([self.frame, self.waiting])
        return stored.with_columns(hashed=True) if self.hashed else stored

    @property
    def size(self) -> int:
        return self.frame.height + 1

    @property
    def known(self) -> pl.Series:
        """The IDs that have a row, or wait for one."""
        return self.stored["id"].drop_nulls()

    def encode(self, ids: pl.Series) -> NDArray[np.int32]:
        """The rows of IDs that `as_ids` has given."""
        places = self._places(ids)
        if self.hashed:
            places = np.where(self.frame["count"].to_numpy()[places] > 0, places, -1)
        return (places + 1).astype(np.int32)

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self.frame["id"])

    def _places(self, ids: pl.Series) -> NDArray[np.int64]:
        places = self._index.find(ids)
        if not self.hashed:
            return places
        by_hash = (id_hashes(ids) % np.uint64(self.frame.height)).astype(np.int64)
        return np.where((places < 0) & ids.is_not_null().to_numpy(), by_hash, places)

    def rows_newer_than(self, period: int) -> NDArray[np.intp]:
        """The rows that went to another ID after `period`."""
        return np.flatnonzero(self.frame["since"].to_numpy() > period) + 1

    def rows_new_since(self, earlier: "Vocabulary") -> NDArray[np.intp]:
        """The rows that `earlier` did not use, or had given to another ID."""
        before = pl.concat([earlier.frame, earlier.frame.clear(self.size - earlier.size)])
        is_unused = before["count"].fill_null(0) == 0
        is_reassigned = before["id"].cast(pl.String).ne_missing(self.frame["id"].cast(pl.String))
        return np.flatnonzero((is_unused | is_reassigned).to_numpy()) + 1

    def grown(
        self, counted: list[Counted], period: int, settings: VocabularySettings
    ) -> "Vocabulary":
        """The vocabulary after a period whose columns hold the `counted` IDs."""
        met, counts = zip(*counted, strict=True)
        new = pl.DataFrame({"id": as_ids(stack(met)), "count": np.concatenate(counts)})
        if self.hashed:
            return self._shared(new, period, self.frame.height)
        ids, tally = self._tallied(new, period)
        if settings.evict_after:
            tally = tally[tally["seen"] > period - settings.evict_after]
        # Frequent IDs first, so that the rows that most batches touch lie together in memory.
        tally = tally[np.lexsort((-tally["count"], -tally["seen"]))]
        has_row, most = tally["place"] >= 0, settings.max_ids or len(tally)
        earned = has_row | (tally["count"] >= settings.min_count)
        stays = earned & (earned.cumsum() <= most)
        placed, waiting = tally[stays], tally[~stays & ~has_row][:most]
        if settings.hash_buckets and len(placed) > settings.hash_buckets:
            return self._shared(new, period, max(settings.hash_buckets, self.frame.height))

        rows, is_new = np.zeros(max(self.frame.height, len(placed)), _TALLY), placed["place"] < 0
        rows["source"], placed["since"][is_new] = -1, period
        rows[placed["place"][~is_new]] = placed[~is_new]
        rows[np.flatnonzero(rows["source"] < 0)[: is_new.sum()]] = placed[is_new]
        no_row = pl.Series("since", [], pl.Int64).clear(len(waiting))
        return Vocabulary(_as_frame(ids, rows), _as_frame(ids, waiting).replace_column(3, no_row))

    def _shared(self, new: pl.DataFrame, period: int, size: int) -> "Vocabulary":
        frame = pl.concat([self.frame, self.frame.clear(size - self.frame.height)])
        frame = frame.with_columns(pl.col("count", "seen", "since").fill_null(0))
        table = Vocabulary(frame, frame.clear(), hashed=True)
        added = pl.Series(np.bincount(table._places(new["id"]), new["count"].to_numpy(), size))
        reached = pl.lit(added) > 0
        frame = frame.with_columns(
            count=pl.col("count") + added.cast(pl.Int64),
            seen=pl.when(reached).then(period).otherwise("seen"),
            since=pl.when(reached & (pl.col("count") == 0)).then(period).otherwise("since"),
        )
        return replace(table, frame=frame)

    def _tallied(self, new: pl.DataFrame, period: int) -> tuple[pl.Series, Array]:
        """The old and the new IDs end to end, and a `_TALLY` for each distinct one, sorted."""
        old = pl.concat([self.frame, self.waiting])
        ids = stack([old["id"], new["id"]])
        code = codes(ids)
        tally = np.zeros(code.max(initial=-1) + 2, _TALLY)
        tally["source"][code], tally["place"] = np.arange(len(code)), -1
        olds, news = code[: len(old)], code[len(old) :]
        tally["place"][olds[: self.frame.height]] = np.arange(self.frame.height)
        tally["since"][olds[: self.frame.height]] = self.frame["since"].to_numpy()
        tally["seen"][olds] = old["seen"].to_numpy()
        tally["seen"][news] = period
        np.add.at(tally["count"], code, np.append(old["count"].to_numpy(), new["count"].to_numpy()))
        # The last has the nulls of evicted IDs.
        return ids, tally[:-1]


def _as_frame(ids: pl.Series, tally: Array) -> pl.DataFrame:
    numbers = {name: tally[name].astype(np.int64) for name in ("count", "seen", "since")}
    return pl.DataFrame({"id": IdColumn(tally["source"].copy(), ids).series()} | numbers)

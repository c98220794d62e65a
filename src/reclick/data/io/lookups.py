"""Tables that are joined by a key other than the user or the item, as the rows are read."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick.data.parse.chunk import Chunk
from reclick.data.parse.typed import locating, typed_column
from reclick.data.parse.values import label_numbers
from reclick.data.schema import names
from reclick.data.schema.notices import Notices
from reclick.data.schema.roles import Column
from reclick.errors import InputError

_LEAST_MATCHED = 0.9
_ID = Column(name="", role="category", reason="")


@dataclass(frozen=True)
class Lookup:
    name: str
    keys: tuple[str, ...]
    columns: pl.DataFrame
    """All but the keys, in the order of `hashes`."""
    hashes: NDArray[np.uint64]
    """Of each row's keys, sorted."""

    @classmethod
    def of(cls, table: Chunk, keys: Sequence[str], renamed: Mapping[str, str]) -> "Lookup":
        """`renamed` has the columns to keep, each with the name that it gets."""
        ids = key_ids(table, keys)
        frame = table.frame.select(pl.nth(table.frame.get_column_index(n)) for n in renamed)
        frame.columns = list(renamed.values())
        kept = ~_lack_any(ids) & is_first_copy(table.frame)
        ids, frame = ids.filter(kept), frame.filter(kept)
        if (clashes := ids.is_duplicated()).any():
            raise InputError(
                f"{table.name} has rows that disagree about {', '.join(keys)} "
                f"{', '.join(ids.filter(clashes).row(0))}. It needs one row for each."
            )
        hashes = ids.hash_rows().to_numpy()
        order = hashes.argsort()
        return cls(table.name, tuple(keys), frame[order], hashes[order])

    @property
    def key(self) -> str:
        return " and ".join(self.keys)

    @cached_property
    def lists_positives(self) -> bool:
        """Whether it has a label that is always 1, so that a row which it lacks is a negative."""
        return any(
            label_numbers(self.columns[name]).eq(1).all(ignore_nulls=False)
            for name in names.named_for("label", self.columns.columns)[:1]
        )

    def places(self, chunk: Chunk) -> pl.Series:
        """Each row's place in the table, or null."""
        wanted = key_ids(chunk, self.keys).hash_rows().to_numpy()
        at = np.minimum(self.hashes.searchsorted(wanted), len(self.hashes) - 1)
        found = self.hashes[at] == wanted if len(self.hashes) else np.zeros(len(at), bool)
        return pl.Series(at).set(pl.Series(~found), None)

    def attached(self, chunk: Chunk) -> tuple[Chunk, int]:
        """Also gives how many rows the table lacks. The columns that `chunk` has stay."""
        new = [values for values in self.columns if not chunk.find(values.name)]
        if not new or not all(map(chunk.find, self.keys)):
            return chunk, 0
        places = self.places(chunk)
        frame = chunk.frame.with_columns(values.gather(places) for values in new)
        if not self.lists_positives:
            return replace(chunk, frame=frame), places.null_count()
        label = names.named_for("label", self.columns.columns)[0]
        labels = [places.is_not_null().cast(pl.Int8).alias(label)] * (not chunk.find(label))
        return replace(chunk, frame=frame.with_columns(labels)), 0


def joined(chunks: Iterable[Chunk], lookups: Sequence[Lookup], notices: Notices) -> Iterator[Chunk]:
    rows, lacking = 0, Counter[int]()
    for chunk in chunks:
        for at, lookup in enumerate(lookups):
            chunk, count = lookup.attached(chunk)
            lacking[at] += count
        rows += len(chunk)
        yield chunk
    for at, count in (+lacking).items():
        tell = notices.warn if count > (1 - _LEAST_MATCHED) * rows else notices.note
        tell(
            f"{lookups[at].name} lacks the {lookups[at].key} of {count:,} of the {rows:,} rows of "
            f"{chunk.name}, so its columns are missing there."
        )


def key_ids(table: Chunk, keys: Sequence[str]) -> pl.DataFrame:
    columns = []
    for key in keys:
        with locating(table, name := table.require(key, "tables are joined by it")):
            columns.append(typed_column(table.frame[name], _ID, None).cast(pl.String).alias(key))
    return pl.DataFrame(columns)


def is_first_copy(frame: pl.DataFrame) -> pl.Series:
    """Exports repeat whole rows, which does no harm."""
    return frame.select(pl.exclude(pl.Object)).hash_rows().is_first_distinct()


def _lack_any(ids: pl.DataFrame) -> pl.Series:
    return ids.select(pl.any_horizontal(pl.all().is_null())).to_series()

"""Typed columns of any length, as NumPy arrays that may be memory-mapped."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick import arrays
from reclick.arrays import Array, Indices, Places
from reclick.arrays.kernels import hash_slices, pack_slices
from reclick.data.parse.times import time_part
from reclick.data.parse.values import distinct
from reclick.data.schema.roles import TimePart
from reclick.data.store.fingerprint import id_hashes, value_hashes
from reclick.data.store.index import FEW_IDS, KeyIndex

NO_TIME = np.iinfo(np.int64).max
"""Stands for a missing time, and sorts last."""

_KEYS_A_ROW = 4
_FEW_ROWS = 20_000
_HOURS = pl.Series("id", range(24))


class Counted(NamedTuple):
    """The IDs that occur in a column."""

    ids: pl.Series
    counts: NDArray[np.int64]


@dataclass(frozen=True)
class IdColumn:
    """IDs, each as its place among the sorted `keys`, or -1. Not every key need occur."""

    codes: Indices
    keys: pl.Series

    @classmethod
    def of_keys(cls, keys: pl.Series) -> "IdColumn":
        """One row for each key."""
        return cls(arrays.counting(len(keys)), keys)

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, places: Places) -> "IdColumn":
        return IdColumn(arrays.gather(self.codes, places), self.keys)

    def missing(self, block: slice) -> NDArray[np.bool_]:
        return self.codes[block] < 0

    def series(self) -> pl.Series:
        codes, missing = pl.Series(self.codes), self.codes < 0
        return self.keys.gather(codes.set(pl.Series(missing), None) if missing.any() else codes)

    def counted(self) -> Counted:
        own = self.compacted()
        counts = arrays.tally(own.codes, len(own.keys))[:-1]
        used = np.flatnonzero(counts)
        return Counted(own.keys if counts.all() else own.keys.gather(used), counts[used])

    def compacted(self) -> "IdColumn":
        """A few rows drop the keys that they do not use, so that work on them stays small."""
        return self if _KEYS_A_ROW * len(self) >= len(self.keys) else self._with_used_keys

    @cached_property
    def _with_used_keys(self) -> "IdColumn":
        used, codes = np.unique(np.append(self.codes, -1), return_inverse=True)
        return IdColumn(codes[:-1].astype(np.int32) - 1, self.keys[used[1:]])

    def marks(self) -> Array:
        """As `hashes`, but quick, and good only within this process."""
        own = self.compacted()
        return np.append(own.keys.cast(pl.String).hash().to_numpy(), np.uint64(1))[own.codes]

    def mapped(self, function: Callable[[pl.Series], Array], missing: int = -1) -> Indices:
        """For each row, the number that `function` gives for its ID. It sees each ID once."""
        own = self if len(self.keys) <= FEW_IDS else self.compacted()
        return arrays.gather(np.append(function(own.keys), missing).astype(np.int32), own.codes)

    def among(self, keys: pl.Series | KeyIndex) -> Indices:
        """Where each row's ID stands among other keys, or -1."""
        if keys is self.keys:
            return self.codes
        return self.mapped((keys if isinstance(keys, KeyIndex) else KeyIndex(keys)).find)

    def hashes(self) -> Array:
        return arrays.gather(np.append(id_hashes(self.keys), np.uint64(1)), self.codes)

    @classmethod
    def concat(cls, parts: Sequence["IdColumn"]) -> "IdColumn":
        keys = parts[0].keys
        if all(part.keys is keys for part in parts):
            return cls(arrays.concatenated([part.codes for part in parts]), keys)
        are_whole = all(p.keys.dtype == pl.Int64 and not p.keys.has_nulls() for p in parts)
        if are_whole and sum(map(len, parts)) < _FEW_ROWS:
            # For a request's few rows, the calls below would cost as much as its scoring.
            codes = np.concatenate([part.codes for part in parts]).astype(np.int32)
            ids = np.concatenate([p.keys.to_numpy()[p.codes[p.codes >= 0]] for p in parts])
            used, codes[codes >= 0] = np.unique(ids, return_inverse=True)
            return cls(codes, pl.Series(keys.name, used))
        parts = [part.compacted() for part in parts]
        index = KeyIndex(keys := distinct(*(part.counted().ids for part in parts)))
        return cls(arrays.concatenated([part.among(index) for part in parts]), keys)


@dataclass(frozen=True)
class NumberColumn:
    """Floats or vectors of them, NaN where missing; or times."""

    values: Array

    def __len__(self) -> int:
        return len(self.values)

    def take(self, places: Places) -> "NumberColumn":
        return NumberColumn(arrays.gather(self.values, places))

    def missing(self, block: slice) -> NDArray[np.bool_]:
        values = self.values[block]
        empty = np.isnan(values) if values.dtype.kind == "f" else values == NO_TIME
        return np.asarray(empty if empty.ndim == 1 else empty.all(axis=1))

    def series(self) -> pl.Series:
        values, missing = pl.Series(np.array(self.values)), self.missing(slice(None))
        return values.set(pl.Series(missing), None) if missing.any() else values

    def each_block(self, function: Callable[[pl.Series], Array]) -> Array:
        width = arrays.width_of(self.values)
        return arrays.computed(len(self), lambda at: function(self.take(at).series()), width)

    def hashes(self) -> Array:
        return self.each_block(value_hashes)

    @classmethod
    def concat(cls, parts: Sequence["NumberColumn"]) -> "NumberColumn":
        return cls(arrays.concatenated([part.values for part in parts]))


@dataclass(frozen=True)
class ListColumn:
    """Row r has the IDs `values[offsets[r] : offsets[r + 1]]`."""

    values: IdColumn
    offsets: Indices
    absent: NDArray[np.bool_]
    """Which rows have no list at all, as opposed to an empty one."""

    @classmethod
    def of(cls, values: IdColumn, lengths: Indices, absent: NDArray[np.bool_]) -> "ListColumn":
        return cls(values, arrays.offsets_of(lengths), absent)

    def __len__(self) -> int:
        return len(self.absent)

    def take(self, places: Places) -> "ListColumn":
        starts, stops = (arrays.gather(e, places) for e in (self.offsets[:-1], self.offsets[1:]))
        offsets = arrays.offsets_of(arrays.computed(len(starts), lambda at: stops[at] - starts[at]))
        if isinstance(places, slice):
            codes = self.values.codes[self.offsets[places.start] :][: offsets[-1]]
        else:
            source, spans = self.values.codes, arrays.spans(offsets)
            codes = arrays.joined(pack_slices(source, starts[at], stops[at])[0] for at, _ in spans)
        return ListColumn(
            IdColumn(codes, self.values.keys), offsets, arrays.gather(self.absent, places)
        )

    def missing(self, block: slice) -> NDArray[np.bool_]:
        return self.absent[block]

    def series(self) -> pl.Series:
        lengths, values = np.diff(self.offsets), self.values.series()
        tokens = pl.DataFrame({"row": np.repeat(np.arange(len(self)), lengths), "id": values})
        filled = tokens.set_sorted("row").group_by("row", maintain_order=True).agg("id")["id"]
        choices = pl.concat([pl.Series("id", [None, []], pl.List(values.dtype)), filled])
        return choices.gather(np.where(lengths > 0, np.cumsum(lengths > 0) + 1, ~self.absent))

    def hashes(self) -> Array:
        each = self.values.hashes()
        return arrays.computed(
            len(self), lambda at: hash_slices(each, self.offsets[at.start : at.stop + 1])
        )

    @classmethod
    def concat(cls, parts: Sequence["ListColumn"]) -> "ListColumn":
        lengths = arrays.joined(
            np.diff(part.offsets[at.start : at.stop + 1])
            for part in parts
            for at in arrays.blocks(len(part))
        )
        absent = arrays.concatenated([part.absent for part in parts])
        return cls.of(IdColumn.concat([part.values for part in parts]), lengths, absent)


TypedColumn: TypeAlias = IdColumn | NumberColumn | ListColumn


def concat(parts: Sequence[TypedColumn]) -> TypedColumn:
    """Columns of one kind, end to end."""
    return type(parts[0]).concat(parts)  # type: ignore[arg-type]


def filled(column: TypedColumn, fallback: TypedColumn) -> TypedColumn:
    """`column`, with the value of `fallback` in each row where its own is missing."""

    def sources(block: slice) -> Array:
        return np.asarray(np.arange(block.start, block.stop) + len(column) * column.missing(block))

    return concat([column, fallback]).take(arrays.computed(len(column), sources))


def time_parts(times: Array, part: TimePart) -> IdColumn:
    """The hour or the weekday of each time, as IDs."""

    def codes(block: slice) -> Array:
        own = times[block]
        return np.where(own == NO_TIME, -1, time_part(own, part)).astype(np.int32)

    return IdColumn(arrays.computed(len(times), codes), _HOURS)


def has_missing(column: TypedColumn) -> bool:
    return any(column.missing(block).any() for block in arrays.blocks(len(column)))


def values_in(column: TypedColumn) -> int:
    if isinstance(column, NumberColumn):
        return column.values.size
    return len(column) + (len(column.values) if isinstance(column, ListColumn) else 0)


def ids_of(column: TypedColumn) -> IdColumn:
    """A column of IDs, or all the IDs in a column of lists."""
    assert not isinstance(column, NumberColumn)
    return column.values if isinstance(column, ListColumn) else column

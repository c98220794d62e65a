"""Taking in a column piece by piece. The result does not depend on where the pieces are cut."""

from typing import Protocol

import numpy as np
import polars as pl

from reclick import arrays
from reclick.arrays import Array
from reclick.data.parse import lists
from reclick.data.parse.values import as_ids
from reclick.data.schema.roles import Column
from reclick.data.store.columns import NO_TIME, IdColumn, ListColumn, NumberColumn, TypedColumn
from reclick.jit import kernel


class ColumnBuilder(Protocol):
    def add(self, values: pl.Series) -> None: ...

    def finish(self) -> TypedColumn: ...


def builder_for(column: Column) -> ColumnBuilder:
    if column.role == "list":
        return ListColumnBuilder()
    if column.role in ("number", "vector", "weight", "time"):
        return NumberColumnBuilder(column.role == "time", column.width)
    return IdColumnBuilder()


def stored(values: pl.Series, column: Column) -> TypedColumn:
    builder = builder_for(column)
    builder.add(values)
    return builder.finish()


class IdColumnBuilder:
    """Numbers IDs in a hash table that lasts, so a piece costs the same however many came before.

    Whole numbers are compared as they are, and text by a 64-bit hash.
    """

    def __init__(self) -> None:
        self._codes, self._is_text = arrays.Growing(), False
        self._start()

    def _start(self) -> None:
        self._texts: list[pl.Series] = []
        self._marks, self._count = np.empty(512, np.uint64), 0
        self._slots = np.zeros(1024, np.int32)

    def _keys(self) -> pl.Series:
        if self._is_text:
            return pl.concat(self._texts, rechunk=True)
        return pl.Series("id", self._marks[: self._count].view(np.int64))

    def add(self, values: pl.Series) -> None:
        if values.dtype == pl.String and not self._is_text:
            earlier, self._is_text = self._keys(), True
            self._start()
            self._number(earlier)
        self._codes.add(self._number(values))

    def _number(self, ids: pl.Series) -> Array:
        ids = ids.cast(pl.String if self._is_text else pl.Int64)
        marks, missing = ids.hash() if self._is_text else ids, np.zeros(len(ids), bool)
        if ids.has_nulls():
            marks, missing = marks.fill_null(0), ids.is_null().to_numpy(writable=True)
        given = marks.to_numpy(writable=True).view(np.uint64)
        codes, is_new, done = np.empty(len(ids), np.int32), np.zeros(len(ids), bool), 0
        while True:
            done, self._count = _number(
                given, missing, done, self._slots, self._marks, self._count, codes, is_new
            )
            if done == len(ids):
                break
            self._grow()
        if self._is_text:
            # Text that was only filtered would keep the whole piece's buffers alive.
            self._texts.append(
                (ids.filter(pl.Series(is_new)) + " ").str.strip_suffix(" ").alias("id")
            )
        return codes

    def _grow(self) -> None:
        old, count = self._marks, self._count
        self._marks, self._slots = np.empty(2 * count, np.uint64), np.zeros(4 * count, np.int32)
        unused = np.empty(count, np.int32), np.empty(count, bool)
        _number(old, np.zeros(count, bool), 0, self._slots, self._marks, 0, *unused)

    def finish(self) -> IdColumn:
        keys = self._keys()
        self._start()
        order = keys.arg_sort().to_numpy() if self._is_text else keys.to_numpy().argsort()
        places = np.full(len(keys) + 1, -1, np.int32)
        places[order] = np.arange(len(keys))
        keys = keys.gather(order) if self._is_text else pl.Series("id", keys.to_numpy()[order])
        return IdColumn(arrays.gather(places, self._codes.finish()), keys)


class NumberColumnBuilder:
    def __init__(self, is_time: bool, width: int = 0) -> None:
        self._values, self._is_time, self._width = arrays.Growing(), is_time, width

    def add(self, values: pl.Series) -> None:
        if self._is_time:
            values = values.cast(pl.Int64).fill_null(NO_TIME)
        else:
            values = values.cast(pl.Array(pl.Float64, self._width) if self._width else pl.Float64)
        self._values.add(values.to_numpy())

    def finish(self) -> NumberColumn:
        return NumberColumn(arrays.shrunk(self._values.finish()))


class ListColumnBuilder:
    def __init__(self) -> None:
        self._ids = IdColumnBuilder()
        self._lengths, self._absent = arrays.Growing(), arrays.Growing()

    def add(self, values: pl.Series) -> None:
        flat, offsets = lists.flatten(values)
        self._ids.add(as_ids(flat))
        self._lengths.add(np.diff(offsets).astype(np.int32))
        self._absent.add(values.is_null().to_numpy())

    def finish(self) -> ListColumn:
        return ListColumn.of(self._ids.finish(), self._lengths.finish(), self._absent.finish())


@kernel
def _number(
    given: Array, missing: Array, first: int,
    slots: Array, marks: Array, count: int,
    codes: Array, is_new: Array,
) -> tuple[int, int]:  # fmt: skip
    """Fill `codes` from `first` on, until `marks` is full. Gives the rows done, and the count."""
    mask = len(slots) - 1
    for row in range(first, len(given)):
        if missing[row]:
            codes[row] = -1
            continue
        mark = given[row]
        mixed = (mark ^ (mark >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        slot = np.int64(mixed >> np.uint64(32)) & mask
        while slots[slot] and marks[slots[slot] - 1] != mark:
            slot = (slot + 1) & mask
        if not slots[slot]:
            if count == len(marks):
                return row, count
            marks[count], is_new[row] = mark, True
            count += 1
            slots[slot] = count
        codes[row] = slots[slot] - 1
    return len(given), count

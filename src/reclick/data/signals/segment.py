"""Rows of the log in time order, clicked or not, and finding those that share a key."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from reclick import arrays
from reclick.arrays import Array, Indices, Places
from reclick.arrays.groups import by_group, in_order
from reclick.arrays.kernels import first_not_below
from reclick.data.store.builders import IdColumnBuilder
from reclick.data.store.columns import IdColumn
from reclick.data.store.index import KeyIndex
from reclick.jit import helper, inlined, kernel

Key = tuple[int, ...]
"""The places of none, one or two of a segment's columns."""
USER, ITEM = 0, 1
PAIR: Key = (USER, ITEM)


class Runs(NamedTuple):
    """Rows by the key's first column, then by its second, then by time."""

    offsets: Indices
    seconds: Indices
    """The codes of the second column. Empty for a key without one."""
    times: Array


@dataclass(frozen=True)
class Segment:
    columns: tuple[IdColumn, ...]
    """The user, the item, and then any other columns that keys are made of."""
    times: Array
    positive: Array
    parts: Array
    impressions: Array | None = None
    """How many each row stands for, if rows are counts."""
    _sorted: dict[Key, tuple[Runs, Indices]] = field(default_factory=dict, init=False, repr=False)
    _indexes: dict[int, KeyIndex] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.times)

    @classmethod
    def merged(cls, pieces: Sequence["Segment"]) -> "Segment":
        """The pieces may be in any order."""
        whole = pieces[0]
        counts = [each.impressions for each in pieces if each.impressions is not None]
        if pieces[1:]:
            whole = cls(
                tuple(map(IdColumn.concat, zip(*(each.columns for each in pieces), strict=True))),
                arrays.concatenated([each.times for each in pieces]),
                arrays.concatenated([each.positive for each in pieces]),
                arrays.concatenated([each.parts for each in pieces]),
                arrays.concatenated(counts) if counts else None,
            )
        return whole.take(in_order(whole.times))

    def take(self, places: Places) -> "Segment":
        own = (arrays.gather(each, places) for each in (self.times, self.positive, self.parts))
        times, positive, parts = own
        counts = None if self.impressions is None else arrays.gather(self.impressions, places)
        columns = tuple(column.take(places) for column in self.columns)
        return Segment(columns, times, positive, parts, counts)

    def with_parts(self, parts: Array) -> "Segment":
        changed = replace(self, parts=parts)
        changed._sorted.update(self._sorted)
        return changed

    def filter(self, keep: Array) -> "Segment":
        return self if keep.all() else self.take(arrays.where(keep))

    @cached_property
    def positives(self) -> "Segment":
        return self.filter(self.positive)

    def codes(self, column: int, ids: IdColumn) -> Indices:
        """Other rows' IDs, as this segment numbers them."""
        if column not in self._indexes:
            self._indexes[column] = KeyIndex(self.columns[column].keys)
        return ids.among(self._indexes[column])

    def sorted_by(self, key: Key) -> tuple[Runs, Indices]:
        """Also gives the place here of each sorted row."""
        if key not in self._sorted:
            nothing = np.empty(0, np.int32)
            if key[1:]:
                # Moving rows within the first column's runs is far cheaper than sorting anew.
                coarse, places = self.sorted_by(key[:1])
                seconds = arrays.plain(arrays.gather(self.columns[key[1]].codes, places))
                order, times = arrays.zeros(len(self), np.int32), arrays.zeros(len(self), np.int64)
                _sort_runs(
                    coarse.offsets, arrays.plain(places), coarse.times, seconds, order, times
                )
                runs = Runs(coarse.offsets, seconds, times)
            elif key:
                first = self.columns[key[0]]
                order, offsets = by_group(first.codes, len(first.keys))
                runs = Runs(offsets, nothing, arrays.gather(self.times, order))
            else:
                order = arrays.counting(len(self))
                runs = Runs(np.array([0, len(self)], np.int32), nothing, self.times)
            self._sorted[key] = Runs(*map(arrays.plain, runs)), order
        return self._sorted[key]

    def returns(self, wait: int = 1) -> Array:
        """Whether each row's user has another with its item here, at least `wait` before it."""
        (runs, order), found = self.sorted_by(PAIR), arrays.zeros(len(self), bool)
        _mark_returns(*runs, arrays.plain(order), wait, found)
        return found

    def returns_to(self, other: "Segment") -> Array:
        """Whether each row's user has an earlier row in `other` with its item."""
        users, items = (other.codes(at, self.columns[at]) for at in PAIR)

        def found(at: slice) -> Array:
            asked = (each[at].copy() for each in (users, items, self.times))
            return _run_lengths(*other.sorted_by(PAIR)[0], *asked) > 0

        return arrays.computed(len(self), found)

    def found_in(self, other: "Segment") -> Array:
        """Whether `other` has each row too: the same user, item, time and label."""
        if not (len(self) and len(other)) or self.times[0] > other.times[-1]:
            return np.zeros(len(self), bool)
        own, known = self._hashes(), other._sorted_hashes
        return arrays.computed(
            len(self), lambda at: known.take(known.searchsorted(own[at]), mode="clip") == own[at]
        )

    def _hashes(self) -> Array:
        users, items = (self.columns[at].hashes() for at in PAIR)

        def hashes(at: slice) -> Array:
            pairs = arrays.mix(arrays.mix(users[at]) ^ items[at])
            return arrays.mix(pairs ^ self.times[at].astype(np.uint64)) ^ self.positive[at]

        return arrays.computed(len(self), hashes)

    @cached_property
    def _sorted_hashes(self) -> Array:
        hashes = self._hashes()
        hashes.sort()
        return hashes

    def stored(self) -> Iterator[pl.DataFrame]:
        step = max(arrays.VALUES_A_FILE // (len(self.columns) + 3), 1)
        for start in range(0, max(len(self), 1), step):
            some = self.take(slice(start, start + step))
            own = {"time": some.times, "positive": some.positive, "part": some.parts}
            own |= {} if some.impressions is None else {"impressions": some.impressions}
            keys = {f"key-{at}": column.series() for at, column in enumerate(some.columns)}
            yield pl.DataFrame({name: np.array(each) for name, each in own.items()} | keys)

    @classmethod
    def from_stored(cls, frames: Iterable[pl.DataFrame], columns: int) -> "Segment":
        keys = [IdColumnBuilder() for _ in range(columns)]
        own = {name: arrays.Growing() for name in ("time", "positive", "part")}
        for frame in frames:
            if "impressions" in frame.columns:
                own.setdefault("impressions", arrays.Growing())
            for at, builder in enumerate(keys):
                builder.add(frame[f"key-{at}"])
            for name, growing in own.items():
                growing.add(frame[name].to_numpy())
        return cls(tuple(each.finish() for each in keys), *(e.finish() for e in own.values()))


@inlined
def find_run(
    offsets: Array, seconds: Array, times: Array, first: int, second: int, limit: int
) -> tuple[int, int]:
    """Where the rows of one key that come before `limit` start and stop. -1 matches nothing."""
    if first < 0 or second < 0:
        return 0, 0
    start, stop = int(offsets[first]), int(offsets[first + 1])
    if len(seconds):
        start = first_not_below(seconds, start, stop, second)
        if start == stop or seconds[start] != second:
            return 0, 0
        stop = first_not_below(seconds, start, stop, second + 1)
    return start, first_not_below(times, start, stop, limit)


@helper
def find_runs(
    offsets: Array, seconds: Array, times: Array, firsts: Array, wanted: Array, nows: Array
) -> tuple[Array, Array]:
    """`find_run` up to and including each of `nows`. A query like the one before it gets -1."""
    count = len(nows)
    starts, stops, limits = np.zeros(count, np.int64), np.zeros(count, np.int64), nows + 1
    for at in range(count):
        first, second = firsts[at], wanted[at]
        if at and first == firsts[at - 1] and second == wanted[at - 1] and nows[at] == nows[at - 1]:
            starts[at] = stops[at] = -1
        elif first >= 0 and second >= 0:
            starts[at], stops[at] = offsets[first], offsets[first + 1]
    if len(seconds):
        starts = _search_together(seconds, starts, stops, wanted.astype(np.int64))
        for at in range(count):
            if starts[at] < stops[at] and seconds[starts[at]] != wanted[at]:
                stops[at] = starts[at]
        stops = _search_together(seconds, starts, stops, wanted.astype(np.int64) + 1)
    return starts, _search_together(times, starts, stops, limits)


@helper
def _search_together(values: Array, starts: Array, stops: Array, limits: Array) -> Array:
    """`first_not_below` for many. They take each step in turn, so their cache misses overlap."""
    lows, sizes = starts.copy(), stops - starts
    going, count = np.empty(len(lows) + 1, np.uint64), 0
    for at in range(len(lows)):
        going[np.uint64(count)] = at
        count += sizes[at] > 0
    while count:
        before, count = count, 0
        for nth in range(before):
            own = going[nth]
            half = sizes[own] >> 1
            is_below = np.int64(values[np.uint64(lows[own] + half)] < limits[own])
            lows[own] += (half + 1) & -is_below
            sizes[own] = (sizes[own] - is_below) >> 1
            going[np.uint64(count)] = own
            count += sizes[own] > 0
    return lows


@kernel
def _run_lengths(
    offsets: Array, seconds: Array, times: Array, users: Array, items: Array, limits: Array
) -> Array:
    lengths = np.empty(len(limits), np.int32)
    for at in range(len(limits)):
        start, stop = find_run(offsets, seconds, times, users[at], items[at], limits[at])
        lengths[at] = stop - start
    return lengths


@kernel
def _sort_runs(
    offsets: Array, places: Array, given: Array, seconds: Array, order: Array, times: Array
) -> None:
    """Sort `seconds` within each run. `order` and `times` get `places` and `given` to match."""
    for run in range(len(offsets) - 1):
        start, stop = offsets[run], offsets[run + 1]
        packed = seconds[start:stop].astype(np.int64) << 32 | np.arange(start, stop)
        packed.sort()
        for at in range(start, stop):
            old = packed[at - start] & 0xFFFFFFFF
            seconds[at], order[at], times[at] = packed[at - start] >> 32, places[old], given[old]


@kernel
def _mark_returns(
    offsets: Array, items: Array, times: Array, order: Array, wait: int, found: Array
) -> None:
    # The last run is that of the rows without a user.
    for user in range(len(offsets) - 2):
        first = offsets[user]
        for at in range(offsets[user], offsets[user + 1]):
            first = first if items[at] == items[first] else at
            if items[at] >= 0 and at > first and times[at] - times[first] >= wait:
                found[order[at]] = True

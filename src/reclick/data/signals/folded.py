"""Old rows as one sum for each key, so that a server's memory grows with keys and not with rows.

A moment after all of those rows gets the signals that they would give. An earlier one gets a key's
whole sum, unless it lies before the key's first row.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from reclick.arrays import Array, Indices
from reclick.data.parse.values import distinct
from reclick.data.signals.counts import NEVER, RECENCIES, Decay
from reclick.data.signals.log import Indexed
from reclick.data.signals.plan import Plan
from reclick.data.signals.segment import ITEM, PAIR, USER, Key, Segment
from reclick.data.store.columns import NO_TIME, IdColumn
from reclick.jit import inlined, kernel


class Totals(NamedTuple):
    keys: Array
    """Each has the code of the first column in its high half, and of the second in its low."""
    times: Array
    """(keys, 3): of the first row, the last row and the last hit."""
    sums: Array
    """(keys, 2 * scales), as of each key's last row."""
    half_lives: Array

    @classmethod
    def of(cls, rows: Indexed, codes: list[Indices], decay: Decay) -> "Totals":
        """With one entry for each row."""
        own, size = rows.segment, len(rows.segment)
        first, second = (*codes, *np.zeros((2, size), np.int32))[:2]
        known = (first >= 0) & (second >= 0)
        sizes = np.ones(size, np.float32) if own.impressions is None else own.impressions
        sums = np.column_stack([sizes, sizes * rows.hits]).repeat(decay.scales, axis=1)
        times = np.column_stack([own.times, own.times, np.where(rows.hits, own.times, -NO_TIME)])
        half_lives = np.tile(decay.half_lives, 2)
        return cls(_packed(first, second)[known], times[known], sums[known], half_lives)

    def recoded(self, places: list[Indices]) -> "Totals":
        halves = [self.keys >> 32, self.keys & 0xFFFFFFFF]
        halves[: len(places)] = (new[old] for new, old in zip(places, halves, strict=False))
        return self._replace(keys=_packed(*halves))

    def plus(self, *others: "Totals") -> "Totals":
        keys = np.unique(np.concatenate([each.keys for each in (self, *others)]))
        times = np.full((len(keys), 3), (NO_TIME, -NO_TIME, -NO_TIME))
        sums = np.zeros((len(keys), len(self.half_lives)), np.float32)
        for each in (self, *others):
            _take_in(keys.searchsorted(each.keys), *each[1:], times, sums)
        return Totals(keys, times, sums, self.half_lives)

    def add_to(self, out: Array, first: Indices, second: Indices, now: Array) -> None:
        _add(*self, first, second, now, out)

    def tally(self, first: Indices, second: Indices, now: Array) -> Array:
        """The sums at the longest half-life, in which rows since the last update hardly fade."""
        width = len(self.half_lives)
        self.add_to(out := np.zeros((width + RECENCIES, len(now)), np.float32), first, second, now)
        return out[[0, width // 2]]


@dataclass(frozen=True)
class Folded(Indexed):
    """Its segment has the few rows that are read one by one, under the codes of all."""

    @classmethod
    def of(cls, old: Indexed | None, new: Indexed, plan: Plan, most: int) -> "Folded":
        """Each user keeps its `most` newest positives."""
        parts = [*filter(None, [old]), new]
        ids = [
            distinct(*(each.segment.columns[at].keys for each in parts))
            for at in range(len(plan.columns))
        ]
        totals = {}
        for key in plan.summed:
            codes = [new.segment.columns[at].among(ids[at]) for at in key]
            found = [Totals.of(new, codes, plan.decay)]
            if isinstance(old, Folded):
                before = (IdColumn.of_keys(old.segment.columns[at].keys) for at in key)
                places = [each.among(ids[at]) for each, at in zip(before, key, strict=True)]
                found.append(old.totals(key).recoded(places))
            totals[key] = Totals.plus(*found)
        rows = _thinned(Segment.merged([replace(e.segment, impressions=None) for e in parts]), most)
        columns = tuple(IdColumn(c.among(k), k) for c, k in zip(rows.columns, ids, strict=True))
        return cls(replace(rows, columns=columns), rows.positive, {**totals})

    def totals(self, key: Key) -> Totals:
        found = self._counts[key]
        assert isinstance(found, Totals)
        return found

    def has_earlier(self, new: Segment) -> Array:
        pairs = self.totals(PAIR)
        if not len(pairs.keys):
            return np.zeros(len(new), bool)
        wanted = _packed(*(self.segment.codes(at, new.columns[at]) for at in PAIR))
        at = pairs.keys.searchsorted(wanted).clip(max=len(pairs.keys) - 1)
        return np.asarray((pairs.keys[at] == wanted) & (pairs.times[at, 0] < new.times))


def load_kernels() -> None:
    """Compiling them at the first fold would hold up a server's requests."""
    codes, times = np.zeros(1, np.int32), np.zeros((1, 3), np.int64)
    totals = Totals(times[:, 0].copy(), times, np.zeros((1, 2), np.float32), np.ones(2)).plus()
    totals.add_to(np.zeros((5, 1), np.float32), codes, codes, totals.keys)


def _packed(first: Array, second: Array) -> Array:
    return np.asarray(first.astype(np.int64) << 32 | second)


def _thinned(rows: Segment, most: int) -> Segment:
    """Each item's last row stays too, and keeps it in the catalogue."""
    keep, places = np.zeros(len(rows), bool), np.flatnonzero(rows.positive)
    runs, order = rows.positives.sorted_by((USER,))
    ends = np.repeat(runs.offsets[1:], np.diff(runs.offsets))
    keep[places[order[ends - np.arange(len(order)) <= most]]] = True
    runs, order = rows.sorted_by((ITEM,))
    keep[order[runs.offsets[1:][np.diff(runs.offsets) > 0] - 1]] = True
    return rows.filter(keep)


@kernel
def _take_in(
    places: Array, given: Array, amounts: Array, half_lives: Array, times: Array, sums: Array
) -> None:
    for row in range(len(places)):
        at = places[row]
        own = given[row, 1] if times[at, 0] == NO_TIME else times[at, 1]
        last = max(own, given[row, 1])
        for each in range(len(half_lives)):
            sums[at, each] = _decayed(sums[at, each], last - own, half_lives[each]) + _decayed(
                amounts[row, each], last - given[row, 1], half_lives[each]
            )
        times[at, 0], times[at, 1] = min(times[at, 0], given[row, 0]), last
        times[at, 2] = max(times[at, 2], given[row, 2])


@kernel
def _add(
    keys: Array, times: Array, sums: Array, half_lives: Array,
    firsts: Array, seconds: Array, nows: Array, out: Array,
) -> None:  # fmt: skip
    width, scales = len(half_lives), len(half_lives) // 2
    for row in range(len(nows)):
        wanted, now = np.int64(firsts[row]) << 32 | seconds[row], nows[row]
        at = np.searchsorted(keys, wanted)
        if at == len(keys) or keys[at] != wanted or now < times[at, 0]:
            continue
        age = max(now - times[at, 1], 0)
        for each in range(scales):
            factor = _decayed(1.0, age, half_lives[each])
            out[each, row] += sums[at, each] * factor
            out[scales + each, row] += sums[at, scales + each] * factor
        oldest = now - times[at, 0]
        out[width, row] = oldest if out[width, row] >= NEVER else max(out[width, row], oldest)
        out[width + 1, row] = min(out[width + 1, row], age)
        if times[at, 2] != -NO_TIME:
            out[width + 2, row] = min(out[width + 2, row], max(now - times[at, 2], 0))


@inlined
def _decayed(amount: float, age: int, half_life: float) -> float:
    """The floor keeps slow subnormal numbers away."""
    if age == 0:
        return amount
    left = amount * np.exp2(max(-age / half_life, -100.0))
    return float(left) if abs(left) > 1e-25 else 0.0

"""Items with scores for each of some users, and each user's best of those."""

from typing import NamedTuple

import numpy as np

from reclick.arrays import Array, Indices
from reclick.arrays.groups import changes
from reclick.jit import helper, kernel


class Picks(NamedTuple):
    """Some items of the catalogue for each of some users. No pair comes twice."""

    users: Indices
    items: Indices
    scores: Array

    @classmethod
    def of_pairs(cls, pairs: Array, scores: Array) -> "Picks":
        return cls(pairs >> 32, pairs & 0xFFFFFFFF, scores)

    @classmethod
    def summed(cls, users: Indices, items: Indices, values: Array) -> "Picks":
        """Here pairs may come twice, and an item of -1 is left out."""
        known = items >= 0
        pairs, pair = np.unique(cls(users, items, values).pairs[known], return_inverse=True)
        return cls.of_pairs(pairs, np.bincount(pair, values[known], len(pairs)))

    @property
    def pairs(self) -> Array:
        """One number for each. They sort by user, and then by item."""
        return np.asarray(self.users.astype(np.int64) << 32 | self.items)

    def take(self, places: Array) -> "Picks":
        return Picks(*(each[places] for each in self))

    def plus(self, other: "Picks") -> "Picks":
        return Picks.summed(*map(np.concatenate, zip(self, other, strict=True)))

    def are_among(self, pairs: Array) -> Array:
        """`pairs` are sorted."""
        if not len(pairs):
            return np.zeros(len(self.users), bool)
        own = self.pairs
        return np.asarray(pairs.take(pairs.searchsorted(own), mode="clip") == own)

    def without(self, pairs: Array) -> "Picks":
        return self.take(~self.are_among(pairs)) if len(pairs) else self

    def places_of_best(self, k: int) -> Indices:
        """Those of each user's k highest, for picks by user. Of equal ones, the earlier wins."""
        starts = np.append(np.flatnonzero(changes(self.users)), len(self.users))
        scores = np.fmax(self.scores, -np.inf, dtype=np.float64)
        return np.flatnonzero(_mark_best(scores, starts, min(k, len(scores))))

    def among_best(self, k: int) -> "Picks":
        """In the order that they had."""
        return self.take(self.places_of_best(k))

    def best(self, k: int) -> "Picks":
        """By user, and each one's highest first. Here the picks may come in any order."""
        found = self.among_best(k)
        order = np.lexsort((-found.scores, found.users))
        return found.take(order[ranks(found.users[order]) < k])


def ranks(users: Indices) -> Indices:
    """For sorted users, each row's place among its user's, from 0."""
    places = np.arange(len(users))
    return places - np.maximum.accumulate(places * changes(users))


@kernel
def _mark_best(scores: Array, starts: Array, k: int) -> Array:
    marks, room = np.zeros(len(scores), np.bool_), np.empty(len(scores))
    for run in range(len(starts) - 1):
        own = scores[starts[run] : starts[run + 1]]
        floor, ties = kth_highest(own, k, room), k
        for at in range(len(own)):
            ties -= own[at] > floor
        for at in range(len(own)):
            is_tied = (own[at] == floor) & (ties > 0)
            marks[starts[run] + at] = is_tied | (own[at] > floor)
            ties -= is_tied
    return marks


@helper
def kth_highest(values: Array, k: int, room: Array) -> float:
    """No value is NaN. It is infinity for a k of 0, and minus that with no more than k values.

    This is quickselect in `room`. It never branches on a value, which a CPU cannot foresee.
    """
    count = len(values)
    if not 0 < k < count:
        return -np.inf if k else np.inf
    for at in range(count):
        room[at] = values[at]
    while True:
        first, middle, last = room[0], room[count // 2], room[count - 1]
        pivot, higher, equal = max(min(first, middle), min(max(first, middle), last)), 0, 0
        for at in range(count):
            higher += room[at] > pivot
            equal += room[at] == pivot
        if higher < k <= higher + equal:
            return pivot  # type: ignore[no-any-return]
        sign, k = (1.0, k) if k <= higher else (-1.0, k - higher - equal)
        kept = 0
        for at in range(count):
            room[np.uint64(kept)] = value = room[at]
            kept += sign * value > sign * pivot
        count = kept

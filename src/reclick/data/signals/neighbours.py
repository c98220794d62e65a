"""Items that the same users chose, and how near a candidate is to a user's own items."""

from dataclasses import dataclass

import numpy as np

from reclick import arrays
from reclick.arrays import Array, Indices
from reclick.arrays.groups import by_group, changes
from reclick.jit import helper, kernel

MOST_EVENTS = 2_000_000
"""Lists are made from so many of the newest positives."""
ITEMS_A_USER = 200
LIST_LENGTH = 100
PROFILE_LENGTH = 100
"""A candidate is compared with so many of the user's newest positives."""
SUMS = 5
"""The similarities added up, the same with newer ones weighing more, the largest, and for the
first two the weights added up."""

_SHRINKAGE = 3
_MARKS = 1 << 13


@dataclass(frozen=True)
class Neighbours:
    """Each item's most similar others.

    A user with n items adds 1 / (n + 1) to each pair of them. A pair's sum is divided by the root
    of (users + 3) of the list's item, and by the fourth root of the other's. A full root would fill
    the lists of popular items with rare ones that met them once.
    """

    offsets: Indices
    items: Indices
    similarities: Array

    @classmethod
    def of(cls, users: Indices, items: Indices, count: int) -> "Neighbours":
        """From positives, oldest first, whose `items` are below `count`."""
        known = np.flatnonzero((users >= 0) & (items >= 0))[::-1]
        pairs = users[known].astype(np.int64) << 32 | items[known]
        newest = known[np.sort(np.unique(pairs, return_index=True)[1])]
        newest = newest[np.argsort(users[newest], kind="stable")]
        owners = np.cumsum(opens := changes(users[newest])) - 1
        kept = np.arange(len(newest)) - np.flatnonzero(opens)[owners] < ITEMS_A_USER
        owners, chosen = owners[kept].astype(np.int32), items[newest][kept]
        order, by_item = by_group(chosen, count)
        by_user = np.append(0, np.cumsum(np.bincount(owners)))
        damping = (np.diff(by_item[:-1]) + _SHRINKAGE) ** -0.5
        found = _best_lists(by_item, owners[order], by_user, chosen, damping)
        return cls(*(arrays.concatenated([each]) for each in found))

    def add_to(
        self, out: Array, profile: Indices, times: Array, starts: Indices, stops: Indices,
        now: Array, half_life: float, candidates: Indices,
    ) -> None:  # fmt: skip
        """Add to `out`, of shape (queries, SUMS). A query's items are a slice of `profile`."""
        lists = self.offsets, self.items, self.similarities
        _add(*lists, profile, times, starts, stops, now, half_life, candidates, out)


@kernel
def _best_lists(
    by_item: Array, users: Array, by_user: Array, items: Array, damping: Array
) -> tuple[Array, Array, Array]:
    count, room = len(damping), 0
    for item in range(count):
        room += min((by_item[item + 1] - by_item[item]) * ITEMS_A_USER, LIST_LENGTH)
    offsets, totals, touched = (
        np.zeros(count + 1, np.int64),
        np.zeros(count),
        np.empty(count, np.int32),
    )
    best, values = np.empty(room, np.int32), np.empty(room, np.float32)
    for item in range(count):
        met, first, size = 0, offsets[item], 0
        for user in users[by_item[item] : by_item[item + 1]]:
            weight = 1 / (by_user[user + 1] - by_user[user] + 1)
            for other in items[by_user[user] : by_user[user + 1]]:
                if totals[other] == 0:
                    touched[met] = other
                    met += 1
                totals[other] += weight
        for other in touched[:met]:
            value, totals[other] = (
                np.float32(totals[other] * damping[item] * np.sqrt(damping[other])),
                0,
            )
            if other != item and (size < LIST_LENGTH or value > values[first]):
                size = _push(best[first:], values[first:], size, other, value)
        offsets[item + 1] = first + size
    return offsets, best[: offsets[count]], values[: offsets[count]]


@helper
def _push(items: Array, values: Array, size: int, item: int, value: np.float32) -> int:
    """Into a heap with its least value on top, which a full heap drops. Gives the new size."""
    at = size if size < LIST_LENGTH else 0
    if size < LIST_LENGTH:
        size += 1
        while at and values[(at - 1) // 2] > value:
            items[at], values[at], at = items[(at - 1) // 2], values[(at - 1) // 2], (at - 1) // 2
    else:
        while 2 * at + 1 < size:
            child = 2 * at + 1
            if child + 1 < size and values[child + 1] < values[child]:
                child += 1
            if values[child] >= value:
                break
            items[at], values[at], at = items[child], values[child], child
    items[at], values[at] = item, value
    return size


@kernel
def _add(
    offsets: Array, items: Array, similarities: Array, profile: Array, times: Array,
    starts: Array, stops: Array, nows: Array, half_life: float, candidates: Array, out: Array,
) -> None:  # fmt: skip
    """Queries in a row with one profile walk its lists once, and meet in a small hash table."""
    room = 1024
    while room < 4 * len(candidates):
        room *= 2
    keys, sums = np.full(room, -1, np.int32), np.zeros((room, 3), np.float32)
    slots, end = np.empty(len(candidates), np.int64), 0
    marks, likely = np.zeros(_MARKS, np.uint8), np.empty(LIST_LENGTH + 1, np.int64)
    while end < len(candidates):
        row, mask = end, 1023
        start, stop, now = starts[row], stops[row], nows[row]
        while end < len(candidates) and (starts[end], stops[end], nows[end]) == (start, stop, now):
            end += 1
        while mask < 4 * (end - row) - 1:
            mask = 2 * mask + 1
        for each in range(row, end):
            slot = candidates[each] & mask
            while keys[slot] >= 0 and keys[slot] != candidates[each]:
                slot = (slot + 1) & mask
            if candidates[each] >= 0:
                keys[slot], marks[candidates[each] & (_MARKS - 1)] = candidates[each], 1
            slots[each] = slot
        weights = 0.0
        for at in range(start, stop):
            weight = np.exp2(max((times[at] - now) / half_life, -60.0))
            weights += weight
            if profile[at] < 0:
                continue
            # Few of a list's items are candidates, and this loop sifts them out with no branch.
            count, first = 0, offsets[profile[at]]
            for place in range(first, offsets[profile[at] + 1]):
                likely[np.uint64(count)] = place
                count += int(marks[items[np.uint64(place)] & (_MARKS - 1)])
            for nth in range(count):
                place = likely[nth]
                slot = items[place] & mask
                while keys[slot] >= 0 and keys[slot] != items[place]:
                    slot = (slot + 1) & mask
                if keys[slot] >= 0:
                    sums[slot, 0] += similarities[place]
                    sums[slot, 1] += similarities[place] * weight
                    sums[slot, 2] = max(sums[slot, 2], similarities[place])
        for each in range(row, end):
            if candidates[each] >= 0:
                out[each, 0] += sums[slots[each], 0]
                out[each, 1] += sums[slots[each], 1]
                out[each, 2] = max(out[each, 2], sums[slots[each], 2])
            out[each, 3] += stop - start
            out[each, 4] += weights
            marks[candidates[each] & (_MARKS - 1)] = 0
        for slot in slots[row:end]:
            keys[slot], sums[slot, 0], sums[slot, 1], sums[slot, 2] = -1, 0, 0, 0

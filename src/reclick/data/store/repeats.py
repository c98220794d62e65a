"""Telling rows that were logged more than once from rows that are equal by chance."""

import numpy as np

from reclick import arrays
from reclick.arrays import Array, Indices
from reclick.arrays.groups import by_pair, group_of_each
from reclick.data.store.rows import Rows

_FEWEST_REPEATS = 0.01
_FEWEST_DISTINCT = 0.25
"""These two are shares of the rows."""
_MOST_DISAGREEMENT = 0.25
"""As a share of what chance would give."""


def copies(rows: Rows) -> Indices | None:
    """A code that equal rows share, or None if few rows are copies.

    Rows that are equal by chance often differ in their labels, and a model should learn from them.
    A copy always has the same label, so one in the test rewards a model for its memory.
    """
    # Without a time, a repeated event cannot be told from a user who came back.
    if rows.needs_negatives and not rows.is_timed:
        return None
    count, with_labels = len(rows), _count_distinct(rows.hashes())
    if count - with_labels <= _FEWEST_REPEATS * count:
        return None
    hashes = arrays.gather(rows.store.hashes_of(rows.store.columns), rows.places)
    distinct, rate = _count_distinct(hashes), np.count_nonzero(rows.positive) / count
    by_chance = 2 * rate * (1 - rate) * (count - distinct)
    if (
        distinct < _FEWEST_DISTINCT * count
        or with_labels - distinct > _MOST_DISAGREEMENT * by_chance
    ):
        return None
    return _codes(hashes)


def alike_but_for_counts(rows: Rows) -> Indices:
    """A code that the clicks and the other impressions of one row of counts share."""
    names = rows.store.columns.keys() - {rows.schema.impressions}
    return _codes(arrays.gather(rows.store.hashes_of(names), rows.places))


def _codes(hashes: Array) -> Indices:
    ranges = arrays.computed(len(hashes), lambda at: (hashes[at] >> np.uint64(52)).astype(np.int32))
    return group_of_each(by_pair(ranges, 1 << 12, hashes))


def _count_distinct(hashes: Array) -> int:
    in_order = arrays.sorted_copy(hashes)
    pieces = (in_order[at.start : at.stop + 1] for at in arrays.blocks(len(hashes)))
    return 1 + sum(int(np.count_nonzero(piece[1:] != piece[:-1])) for piece in pieces)

"""Sorting rows into groups, in time and memory that grow no faster than the rows."""

from typing import NamedTuple

import numpy as np

from reclick import arrays
from reclick.arrays import Array, Indices, Places
from reclick.jit import kernel

_SAMPLED_A_BLOCK = 64


class Groups(NamedTuple):
    order: Indices
    offsets: Indices
    """Group g has the rows `order[offsets[g] : offsets[g + 1]]`."""


def by_group(codes: Indices, count: int, keys: Array | None = None) -> Groups:
    """Rows by their code, then by their key, then by their place. Code -1 is the last group."""
    offsets = np.zeros(count + 2, np.int32)
    np.cumsum(arrays.tally(codes, count), out=offsets[1:])
    order, free = arrays.zeros(len(codes), np.int32), offsets[:-1].copy()
    for block in arrays.blocks(len(codes)):
        _scatter(codes[block].astype(np.int32), block.start, free, order)
    if keys is not None and not _is_sorted(keys):
        for groups, rows in arrays.spans(offsets):
            own, owner = keys[order[rows]], arrays.owners(offsets, groups)
            if ((own[1:] < own[:-1]) & (owner[1:] == owner[:-1])).any():
                order[rows] = order[rows][np.lexsort((own, owner))]
    return Groups(order, offsets)


def in_order(values: Array) -> Places:
    """The places that sort `values`. Equal ones keep their order."""
    if _is_sorted(values):
        return slice(0, len(values))
    # Ranges of about a block each are sorted one at a time.
    edges = np.sort(values[:: max(arrays.BLOCK // _SAMPLED_A_BLOCK, 1)])[::_SAMPLED_A_BLOCK]
    ranges = arrays.computed(
        len(values), lambda at: edges.searchsorted(values[at]).astype(np.int32)
    )
    return by_group(ranges, len(edges) + 1, values).order


def by_pair(codes: Indices, count: int, keys: Array) -> Groups:
    """A group for each distinct pair of a code and a key, in sorted order."""
    order, offsets = by_group(codes, count, keys)
    starts = arrays.Growing()
    for groups, rows in arrays.spans(offsets):
        opens = changes(arrays.owners(offsets, groups), keys[order[rows]])
        starts.add((np.flatnonzero(opens) + rows.start).astype(np.int32))
    starts.add(offsets[-1:])
    return Groups(order, starts.finish())


def group_of_each(groups: Groups) -> Indices:
    codes = arrays.zeros(len(groups.order), np.int32)
    for some, rows in arrays.spans(groups.offsets):
        codes[groups.order[rows]] = arrays.owners(groups.offsets, some) + some.start
    return codes


def changes(*columns: Array) -> Array:
    """Whether each row differs from the one before it. The first does."""
    changed = np.zeros(len(columns[0]), bool)
    changed[:1] = True
    for column in columns:
        changed[1:] |= column[1:] != column[:-1]
    return changed


def distinct_pairs(first: Indices, second: Indices) -> Array:
    """Sorted, each as `first << 32 | second`."""
    pairs = np.sort(first.astype(np.int64) << 32 | second)
    return pairs[changes(pairs)]


def _is_sorted(values: Array) -> bool:
    pieces = (values[at.start : at.stop + 1] for at in arrays.blocks(len(values)))
    return all((piece[1:] >= piece[:-1]).all() for piece in pieces)


@kernel
def _scatter(codes: Array, first: int, free: Array, order: Array) -> None:
    for row in range(len(codes)):
        order[free[codes[row]]] = first + row
        free[codes[row]] += 1

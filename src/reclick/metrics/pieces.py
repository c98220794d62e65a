"""Going through many rows in pieces, so that a metric's temporaries stay small."""

from collections.abc import Iterator

import numpy as np

from reclick import arrays
from reclick.arrays import Array, Places

ROWS_A_PIECE = 1 << 17
"""A piece of this size also sorts faster, since it fits the processor's cache."""

_MOST_PIECES = 256
_SAMPLED_A_PIECE = 200


def in_order(count: int) -> Iterator[slice]:
    return (slice(start, start + ROWS_A_PIECE) for start in range(0, count, ROWS_A_PIECE))


def by_key(keys: Array) -> Iterator[Places]:
    """The rows of each range of keys, from the lowest on. Equal keys are never parted."""
    count = min(-(-len(keys) // ROWS_A_PIECE), _MOST_PIECES)
    if count <= 1:
        yield from in_order(len(keys))
        return
    drawn = np.random.default_rng(0).integers(len(keys), size=_SAMPLED_A_PIECE * count)
    edges = np.unique(np.sort(keys[drawn])[_SAMPLED_A_PIECE::_SAMPLED_A_PIECE])
    piece = arrays.computed(
        len(keys), lambda at: edges.searchsorted(keys[at], "right").astype(np.uint8)
    )
    for each in range(len(edges) + 1):
        if len(rows := np.flatnonzero(piece == each)):
            yield rows


def runs(*keys: Array) -> tuple[Array, Array]:
    """Where each run of rows that agree on all `keys` starts, and how long it is."""
    opens = np.zeros(len(keys[0]) + 1, bool)
    opens[[0, -1]] = True
    for each in keys:
        opens[1:-1] |= each[1:] != each[:-1]
    edges = np.flatnonzero(opens)
    return edges[:-1], np.diff(edges)

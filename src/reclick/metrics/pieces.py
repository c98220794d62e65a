"""Going through many rows in pieces, so that a metric's temporaries stay small."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

ROWS_A_PIECE = 1 << 20
_MOST_PIECES = 64


def by_key(keys: NDArray[Any]) -> Iterator[NDArray[np.intp] | slice]:
    """The rows of each range of keys, from the lowest on. Equal keys are never parted."""
    count = min(-(-len(keys) // ROWS_A_PIECE), _MOST_PIECES)
    if count <= 1:
        yield slice(None)
        return
    sample = np.sort(keys[np.random.default_rng(0).integers(len(keys), size=1000 * count)])
    edges = np.unique(sample[1000::1000])
    yield np.flatnonzero(keys < edges[0])
    for low, high in pairwise(edges):
        yield np.flatnonzero((keys >= low) & (keys < high))
    yield np.flatnonzero(~(keys < edges[-1]))


def in_order(count: int) -> Iterator[slice]:
    return (slice(start, start + ROWS_A_PIECE) for start in range(0, count, ROWS_A_PIECE))

"""The loops of the data path that NumPy cannot express without large temporaries."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from reclick.jit import kernel

Array = NDArray[Any]


@kernel
def pack_slices(values: Array, starts: Array, stops: Array) -> tuple[Array, Array]:
    """Copy slices of `values` end to end. Gives the copy and its offsets."""
    offsets = np.zeros(len(starts) + 1, np.int64)
    for row in range(len(starts)):
        offsets[row + 1] = offsets[row] + stops[row] - starts[row]
    packed = np.empty(offsets[-1], values.dtype)
    for row in range(len(starts)):
        source, target = values[starts[row] : stops[row]], packed[offsets[row] :]
        for at in range(len(source)):
            target[at] = source[at]
    return packed, offsets


@kernel
def search_slices(values: Array, starts: Array, stops: Array, limits: Array) -> Array:
    """In each sorted slice of `values`, where the first value at or past its limit stands."""
    found = np.empty(len(starts), np.int64)
    for row in range(len(starts)):
        found[row] = starts[row] + np.searchsorted(values[starts[row] : stops[row]], limits[row])
    return found


@kernel
def hash_slices(values: Array, offsets: Array) -> Array:
    """FNV-1a of each slice of unsigned integers."""
    hashes = np.empty(len(offsets) - 1, np.uint64)
    for row in range(len(hashes)):
        state = np.uint64(0xCBF29CE484222325)
        for at in range(offsets[row], offsets[row + 1]):
            state = (state ^ np.uint64(values[at])) * np.uint64(0x100000001B3)
        hashes[row] = state
    return hashes

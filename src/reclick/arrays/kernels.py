"""The loops of the data path that NumPy cannot express without large temporaries."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from reclick.jit import inlined, kernel
from reclick.kernels.lanes import prefetch

Array = NDArray[Any]

_AHEAD = 6


@kernel
def pack_slices(values: Array, starts: Array, stops: Array) -> tuple[Array, Array]:
    """Copy slices of `values` end to end. Gives the copy and its offsets."""
    offsets = np.zeros(len(starts) + 1, np.int64)
    for row in range(len(starts)):
        offsets[row + 1] = offsets[row] + stops[row] - starts[row]
    packed = np.empty(offsets[-1], values.dtype)
    for row in range(len(starts)):
        # Slices lie scattered over the log, so ask for one that comes a little later.
        later = min(row + _AHEAD, len(starts) - 1)
        for ahead in range(starts[later], min(stops[later], starts[later] + 128), 16):
            prefetch(np.int64(values.ctypes.data) + ahead * values.strides[0])
        source, target = np.uint64(starts[row]), np.uint64(offsets[row])
        for at in range(np.uint64(max(stops[row] - starts[row], 0))):
            packed[target + at] = values[source + at]
    return packed, offsets


@inlined
def first_not_below(values: Array, low: int, high: int, limit: int) -> int:
    """A kernel with `np.searchsorted` in it would import SciPy when it is loaded."""
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if values[middle] < limit else (low, middle)
    return low


@kernel
def search_slices(values: Array, starts: Array, stops: Array, limits: Array) -> Array:
    """In each sorted slice of `values`, where the first value at or past its limit stands."""
    found = np.empty(len(starts), np.int64)
    for row in range(len(starts)):
        found[row] = first_not_below(values, int(starts[row]), int(stops[row]), limits[row])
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


@kernel
def mix(state: np.uint64) -> np.uint64:
    """SplitMix64."""
    state += np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return state ^ (state >> np.uint64(31))

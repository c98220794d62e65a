"""The loops of the data path that NumPy cannot express without large temporaries."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from reclick.jit import kernel

Array = NDArray[Any]

_QUOTE, _NEWLINE, _RETURN, _SPACE = 34, 10, 13, 32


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
def count_fields(text: Array, separator: int, quoted: bool) -> tuple[Array, Array]:
    """For each record of delimited text that ends in a newline: its fields, and its first line.

    A blank line has 0 fields, and a record whose quote never closes has -1.
    """
    most = 1
    for byte in text:
        most += byte == _NEWLINE
    counts, lines = np.zeros(most, np.int32), np.ones(most + 1, np.int64)
    record, line, fields = 0, 1, 0
    inside, may_open = False, True
    for byte in text:
        line += byte == _NEWLINE
        if inside:
            inside, may_open = byte != _QUOTE, True
        elif byte == _NEWLINE:
            counts[record], lines[record + 1] = fields, line
            record, fields, may_open = record + 1, 0, True
        elif byte == _SPACE:
            may_open = False
        elif byte != _RETURN:
            inside = quoted and may_open and byte == _QUOTE
            may_open = byte == separator
            fields = max(fields, 1) + may_open
    if inside:
        counts[record] = -1
        record += 1
    return counts[:record], lines[:record]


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

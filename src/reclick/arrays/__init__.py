"""Arrays that grow with the rows: small ones in memory, large ones in memory-mapped scratch files.

Both are plain NumPy arrays. Code that makes or reads one goes through it in blocks, so that its
temporaries stay small.
"""

import math
import mmap
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import IO, Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from reclick.arrays.scratch import no_room, scratch_file

Array = NDArray[Any]
Indices = NDArray[np.integer[Any]]
"""Places of rows, or codes. Stored ones have 32 bits."""
Places: TypeAlias = Indices | slice

BLOCK = 1 << 20
MOST_BYTES_IN_MEMORY = 1 << 23
VALUES_A_FILE = 1 << 24
"""Longer rows and logs are saved in several files, each of which fits in memory."""


def blocks(count: int, width: int = 1) -> Iterator[slice]:
    """Slices that cover `count` rows of `width` values. No rows give one empty slice."""
    step = max(BLOCK // max(width, 1), 1)
    return (slice(start, min(start + step, count)) for start in range(0, max(count, 1), step))


def spans(offsets: Indices) -> Iterator[tuple[slice, slice]]:
    """Blocks of whole groups: a slice of the groups that `offsets` bound, and one of their rows."""
    first, groups = 0, len(offsets) - 1
    if not groups:
        yield slice(0, 0), slice(0, 0)
    while first < groups:
        limit = offsets.dtype.type(min(int(offsets[first]) + BLOCK, int(offsets[-1])))
        end = first + max(
            int(offsets[first : first + BLOCK + 1].searchsorted(limit, "right")) - 1, 1
        )
        yield slice(first, end), slice(int(offsets[first]), int(offsets[end]))
        first = end


def owners(offsets: Indices, groups: slice) -> NDArray[np.int64]:
    """For each row of some `groups`, its group, counted from the first of them."""
    sizes = np.diff(offsets[groups.start : groups.stop + 1])
    return np.repeat(np.arange(len(sizes)), sizes)


class Growing:
    """An array that is written once, from its start to its end."""

    def __init__(self) -> None:
        self._pieces: list[Array] = []
        self._file: IO[bytes] | None = None
        self._bytes = self.rows = 0

    def add(self, piece: Array) -> None:
        self._pieces.append(piece)
        self._bytes, self.rows = self._bytes + piece.nbytes, self.rows + len(piece)
        if self._bytes <= MOST_BYTES_IN_MEMORY:
            return
        try:
            self._file = self._file or scratch_file()
            for each in self._pieces:
                write(self._file, each)
        except OSError as error:
            raise no_room(error) from error
        self._pieces = [np.empty((0, *piece.shape[1:]), piece.dtype)]

    def finish(self) -> Array:
        first = self._pieces[0]
        if self._file is not None:
            return _mapped(self._file, first.dtype).reshape(self.rows, *first.shape[1:])
        return np.concatenate(self._pieces)


def write(file: IO[bytes], array: Array) -> None:
    rest = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
    while rest:
        rest = rest[file.write(rest) :]


def joined(pieces: Iterable[Array]) -> Array:
    growing = Growing()
    for piece in pieces:
        growing.add(piece)
    return growing.finish()


def computed(count: int, function: Callable[[slice], Array], width: int = 1) -> Array:
    """The array of `count` rows whose blocks `function` gives."""
    return joined(map(function, blocks(count, width)))


def concatenated(parts: Iterable[Array]) -> Array:
    return joined(part[block] for part in parts for block in blocks(len(part), width_of(part)))


def zeros(count: int, dtype: DTypeLike) -> Array:
    """An array to fill in any order."""
    size = count * np.dtype(dtype).itemsize
    if size <= MOST_BYTES_IN_MEMORY:
        return np.zeros(count, dtype)
    # The space is taken now: on a full disk, a write to a mapped page would kill the process.
    if hasattr(os, "posix_fallocate"):
        with suppress(OSError), scratch_file() as file:
            os.posix_fallocate(file.fileno(), 0, size)
            return _mapped(file, dtype)
    return computed(count, lambda block: np.zeros(block.stop - block.start, dtype))


def constant(shape: int | tuple[int, ...], value: Any, dtype: DTypeLike) -> Array:
    """An array that takes no room, and cannot be written to."""
    return np.broadcast_to(np.asarray(value, dtype), shape)


def plain(array: Array) -> Array:
    """Contiguous and writable, so that a kernel is compiled for one kind of array alone."""
    return array if array.flags.c_contiguous and array.flags.writeable else concatenated([array])


def is_constant(array: Array) -> bool:
    return array.size > 1 and array.strides[0] == 0


def shrunk(array: Array) -> Array:
    """A large array of one value gives its file back."""
    if array.nbytes > MOST_BYTES_IN_MEMORY and array.ndim == 1 and array.min() == array.max():
        return constant(len(array), array[0], array.dtype)
    return array


def sorted_copy(array: Array) -> Array:
    copy = concatenated([array])
    copy.sort()
    return copy


def counting(count: int) -> Indices:
    return computed(count, lambda block: np.arange(block.start, block.stop, dtype=np.int32))


def offsets_of(lengths: Indices) -> Indices:
    offsets, total = Growing(), np.zeros(1, np.int64)
    offsets.add(total)
    for block in blocks(len(lengths)):
        offsets.add(total := total[-1] + np.cumsum(lengths[block], dtype=np.int64))
    return offsets.finish()


def gather(values: Array, places: Places) -> Array:
    if isinstance(places, slice):
        return values[places]
    if is_constant(values):
        return constant((len(places), *values.shape[1:]), values[0], values.dtype)
    width = width_of(values)
    if len(places) * width * values.itemsize <= MOST_BYTES_IN_MEMORY:
        return np.ascontiguousarray(values[places])
    return computed(len(places), lambda block: values[places[block]], width)


def where(keep: NDArray[np.bool_]) -> Indices:
    return computed(len(keep), lambda at: (np.flatnonzero(keep[at]) + at.start).astype(np.int32))


def tally(codes: Indices, size: int, keep: NDArray[np.bool_] | None = None) -> NDArray[np.int64]:
    """How often each code below `size` occurs, and in one more place, how often -1 does."""
    counts = np.zeros(size + 1, np.int64)
    for block in blocks(len(codes)):
        np.add.at(counts, codes[block] if keep is None else codes[block][keep[block]], 1)
    return counts


def mix(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64: each bit of a value reaches each bit of the result."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values ^ (values >> np.uint64(31))


def width_of(array: Array) -> int:
    return math.prod(array.shape[1:])


def _mapped(file: IO[bytes], dtype: DTypeLike) -> Array:
    try:
        with file:
            return np.frombuffer(mmap.mmap(file.fileno(), 0), dtype)
    except OSError as error:
        raise no_room(error) from error

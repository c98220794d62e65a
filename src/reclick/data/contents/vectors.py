"""Tables of unit vectors, and how close a candidate is to the items of a history."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from reclick import arrays
from reclick.arrays import Array, Indices
from reclick.jit import inlined, kernel
from reclick.kernels.lanes import LANES, at_least, at_most, load, splat, store
from reclick.kernels.rows import clear_row, row_at

SLOTS = 1 << 16
"""The length of a vector of words. Each word has the place that its hash gives."""
SUMMARIES = 4
"""Of a candidate's cosines with a history: the mean, the largest, the top three's, the newest."""
_AXES = 16
_ROWS_FOR_AXES = 20_000


@dataclass(frozen=True)
class Sparse:
    """The last vector is empty, and stands for a missing one."""

    offsets: Indices
    slots: Array
    weights: Array


@dataclass(frozen=True)
class Dense:
    """The last row is zeros, and stands for a missing one."""

    units: Array
    coordinates: Array
    """Along the `Axes`."""


@dataclass(frozen=True)
class Axes:
    """The directions in which unit vectors differ most. All have one scale, so angles hold."""

    center: Array
    directions: Array
    """(width of a vector, axes)"""

    @classmethod
    def of(cls, vectors: Array) -> Self:
        units = _units(vectors[:: len(vectors) // _ROWS_FOR_AXES + 1]).astype(np.float64)
        units = units[units.any(axis=1)]
        center = units.sum(axis=0) / max(len(units), 1)
        spreads, directions = np.linalg.eigh((units - center).T @ (units - center))
        spread = max(spreads[-_AXES:].mean() / max(len(units), 1), 1e-6)
        return cls(center.astype(np.float32), (directions[:, -_AXES:] / spread**0.5).astype("f4"))

    @property
    def count(self) -> int:
        return int(self.directions.shape[1])

    def table(self, vectors: Array) -> Dense:
        def padded(at: slice) -> Array:
            return np.pad(_units(vectors[at]), ((0, at.stop > len(vectors)), (0, 0)))

        units = arrays.plain(arrays.computed(len(vectors) + 1, padded, len(self.center)))
        coordinates = np.zeros((len(units), self.count), np.float32)
        _project(units, self.center, np.ascontiguousarray(self.directions.T), coordinates)
        return Dense(units, coordinates)


def _units(vectors: Array) -> Array:
    known = np.nan_to_num(vectors.astype(np.float64), posinf=0, neginf=0)
    known /= np.abs(known).max(axis=1, keepdims=True).clip(1e-300)
    return np.asarray(known / np.linalg.norm(known, axis=1, keepdims=True).clip(1e-12), np.float32)


def compared(
    own: Sparse | Dense, wanted: Indices, others: Sparse | Dense, held: Indices,
    starts: Indices, stops: Indices,
) -> Array:  # fmt: skip
    """Row r sets `own[wanted[r]]` against `others[held[starts[r] : stops[r]]]`.

    It gets the SUMMARIES, and of dense vectors also the mean of the others' coordinates.
    """
    wanted, starts, stops = (np.array(each, np.int64) for each in (wanted, starts, stops))
    asked = arrays.plain(held), wanted, starts, stops
    if isinstance(own, Sparse) and isinstance(others, Sparse):
        out = np.zeros((len(wanted), SUMMARIES), np.float32)
        theirs = others.offsets, others.slots, others.weights
        _of_words(own.offsets, own.slots, own.weights, *theirs, *asked, out)
        return out
    assert isinstance(own, Dense) and isinstance(others, Dense)  # noqa: PT018
    out = np.zeros((len(wanted), SUMMARIES + others.coordinates.shape[1]), np.float32)
    _of_vectors(own.units, others.units, others.coordinates, *asked, out)
    return out


@kernel
def _project(units: Array, center: Array, directions: Array, out: Array) -> None:
    """A matrix product would round a row by its place in the batch."""
    for row in range(len(units)):
        for axis in range(len(directions) if units[row].any() else 0):
            total = np.float32(0)
            for at in range(len(center)):
                total += (units[row, at] - center[at]) * directions[axis, at]
            out[row, axis] = total


@inlined
def _nothing_seen() -> tuple[Any, ...]:
    """The sum of the cosines, the three largest and the last. Each lane is one candidate's."""
    return splat(0), splat(-1), splat(-1), splat(-1), splat(0)


@inlined
def _taken_in(cosines: Any, seen: tuple[Any, ...]) -> tuple[Any, ...]:
    total, first, second, third, _ = seen
    third = at_least(third, at_most(second, cosines))
    second = at_least(second, at_most(first, cosines))
    return total + cosines, at_least(first, cosines), second, third, cosines


@inlined
def _summarise(seen: tuple[Any, ...], count: int, room: Array) -> None:
    """`room` gets a row for each of the SUMMARIES."""
    total, first, second, third, last = seen
    best = first + second * splat(count > 1) + third * splat(count > 2)
    summaries = total / splat(max(count, 1)), first, best / splat(min(max(count, 1), 3)), last
    for at in range(SUMMARIES):
        store(row_at(room, at), LANES, summaries[at] if count else splat(0))


@kernel
def _of_words(
    offsets: Array, slots: Array, weights: Array,
    their_offsets: Array, their_slots: Array, their_weights: Array, held: Array,
    wanted: Array, starts: Array, stops: Array, out: Array,
) -> None:  # fmt: skip
    """Neighbouring rows with one history read it once, each in a lane of a table of their words."""
    longest = 0
    for own in wanted:
        longest = max(longest, offsets[own + 1] - offsets[own] if own >= 0 else 0)
    # Line 0 of the table stays empty, for the words that none of the rows has.
    lines, room = np.zeros(SLOTS, np.uint32), np.empty((SUMMARIES, LANES), np.float32)
    table, first = np.zeros((min(longest * LANES, SLOTS) + 1, LANES), np.float32), 0
    for end in range(1, len(wanted) + 1):
        has_room = end < min(first + LANES, len(wanted))
        if has_room and starts[end] == starts[first] and stops[end] == stops[first]:
            continue
        used = 0
        for row in range(first, end):
            for at in range(*_bounds(offsets, wanted[row])):
                if lines[slots[at]] == 0:
                    used += 1
                    lines[slots[at]] = used
                table[lines[slots[at]], row - first] += weights[at]
        seen, count = _nothing_seen(), 0
        for event in range(starts[first], stops[first]):
            (low, high), cosines = _bounds(their_offsets, held[event]), splat(0)
            for word in range(np.uint64(low), np.uint64(high)):
                line = row_at(table, lines[np.uint32(their_slots[word])])
                cosines += load(line, LANES) * splat(their_weights[word])
            if low < high:
                seen, count = _taken_in(cosines, seen), count + 1
        _summarise(seen, count, room)
        for row in range(first, end):
            for at in range(SUMMARIES if wanted[row] >= 0 else 0):
                out[row, at] = room[at, row - first]
            for at in range(*_bounds(offsets, wanted[row])):
                lines[slots[at]] = 0
        clear_row(row_at(table, 1), used * LANES)
        first = end


@inlined
def _bounds(offsets: Array, text: int) -> tuple[Any, Any]:
    """Those of a text's words. -1 has none."""
    return (np.int64(offsets[text]), np.int64(offsets[text + 1])) if text >= 0 else (0, 0)


@kernel
def _of_vectors(
    units: Array, their_units: Array, coordinates: Array, held: Array,
    wanted: Array, starts: Array, stops: Array, out: Array,
) -> None:  # fmt: skip
    room = np.empty((SUMMARIES, LANES), np.float32)
    for row in range(len(wanted)):
        own, mean, seen, count = units[wanted[row]], out[row, SUMMARIES:], _nothing_seen(), 0
        for event in range(starts[row], stops[row]):
            other = held[event]
            if other >= 0:
                theirs, cosine = their_units[other], np.float32(0)
                for at in range(len(own)):
                    cosine += own[at] * theirs[at]
                for at in range(len(mean)):
                    mean[at] += coordinates[other, at]
                seen, count = _taken_in(splat(cosine), seen), count + 1
        mean /= max(count, 1)
        _summarise(seen, count, room)
        for at in range(SUMMARIES):
            out[row, at] = room[at, 0]

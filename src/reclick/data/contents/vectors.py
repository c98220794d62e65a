"""Tables of unit vectors, and how close a candidate is to the items of a history."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from reclick import arrays
from reclick.arrays import Array, Indices
from reclick.jit import helper, inlined, kernel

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
def _take_in(cosine: float, seen: Array) -> None:
    """`seen` has the count, the sum, the three largest and the last."""
    seen[0], seen[1], seen[5] = seen[0] + 1, seen[1] + cosine, cosine
    for at in range(2, 5):
        seen[at], cosine = max(seen[at], cosine), min(seen[at], cosine)


@helper
def _summarise(seen: Array, out: Array) -> None:
    """And make `seen` ready for the next row."""
    if seen[0]:
        best = min(int(seen[0]), 3)
        out[0], out[1], out[3] = seen[1] / seen[0], seen[2], seen[5]
        out[2] = (seen[2] + seen[3] * (best > 1) + seen[4] * (best > 2)) / best
    seen[:2], seen[2:5] = 0, -1


@kernel
def _of_words(
    offsets: Array, slots: Array, weights: Array,
    their_offsets: Array, their_slots: Array, their_weights: Array, held: Array,
    wanted: Array, starts: Array, stops: Array, out: Array,
) -> None:  # fmt: skip
    spread, seen = np.zeros(SLOTS, np.float32), np.array([0.0, 0, -1, -1, -1, 0])
    for row in range(len(wanted)):
        own = wanted[row]
        if own < 0:
            continue
        for at in range(offsets[own], offsets[own + 1]):
            spread[slots[at]] += weights[at]
        for event in range(starts[row], stops[row]):
            other = held[event]
            if other >= 0 and their_offsets[other + 1] > their_offsets[other]:
                cosine = 0.0
                first, end = np.uint64(their_offsets[other]), np.uint64(their_offsets[other + 1])
                for word in range(first, end):
                    cosine += spread[np.uint32(their_slots[word])] * their_weights[word]
                _take_in(cosine, seen)
        _summarise(seen, out[row])
        for at in range(offsets[own], offsets[own + 1]):
            spread[slots[at]] = 0


@kernel
def _of_vectors(
    units: Array, their_units: Array, coordinates: Array, held: Array,
    wanted: Array, starts: Array, stops: Array, out: Array,
) -> None:  # fmt: skip
    seen = np.array([0.0, 0, -1, -1, -1, 0])
    for row in range(len(wanted)):
        own, mean = units[wanted[row]], out[row, SUMMARIES:]
        for event in range(starts[row], stops[row]):
            other = held[event]
            if other >= 0:
                theirs, cosine = their_units[other], np.float32(0)
                for at in range(len(own)):
                    cosine += own[at] * theirs[at]
                for at in range(len(mean)):
                    mean[at] += coordinates[other, at]
                _take_in(float(cosine), seen)
        mean /= max(seen[0], 1)
        _summarise(seen, out[row])

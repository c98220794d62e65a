"""Keeping the signals of rows that pass after pass reads again."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from reclick.arrays import Indices
from reclick.data.batches.samples import PairInput, Samples

_MOST_NUMBERS_OF_ROWS, _MOST_NUMBERS_OF_BATCHES = 1 << 26, 1 << 27


@dataclass(frozen=True)
class RememberedRows:
    """For rows that hold their own items. Each one's numbers are made when first asked for."""

    make: PairInput
    shape: tuple[int, int]

    @cached_property
    def _kept(self) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        return np.empty(self.shape, np.float32), np.zeros(self.shape[0], bool)

    def __call__(self, rows: Indices, items: Indices) -> NDArray[np.float32]:
        numbers, is_known = self._kept
        # Neighbouring rows read the same stretches of the log.
        if len(new := np.sort(rows[~is_known[rows]])):
            numbers[new] = self.make(new, new)
            is_known[new] = True
        return numbers[rows]


@dataclass
class RememberedBatches:
    """For pairs of a row and an item, which come again only as the very same batch."""

    make: PairInput
    room: int
    """How many more samples are kept."""
    _kept: dict[bytes, NDArray[np.float32]] = field(default_factory=dict)

    def __call__(self, rows: Indices, items: Indices) -> NDArray[np.float32]:
        pairs = (rows.astype(np.int64) << 32 | items).tobytes()
        if pairs not in self._kept:
            numbers = self.make(rows, items)
            if len(rows) > self.room:
                return numbers
            self.room -= len(rows)
            self._kept[pairs] = np.ascontiguousarray(numbers)
        # A network may change its inputs in place.
        return self._kept[pairs].copy()


def remembering_rows(samples: Samples, widths: dict[str, int]) -> Samples:
    """Events are left as they are, since their rows are also asked about with other items."""
    if samples.items is not None or len(samples) * sum(widths.values()) > _MOST_NUMBERS_OF_ROWS:
        return samples
    kept = {
        name: RememberedRows(samples.by_pair[name], (len(samples), width))
        for name, width in widths.items()
    }
    return replace(samples, by_pair=samples.by_pair | kept)


def remembering_batches(samples: Samples, widths: dict[str, int]) -> Samples:
    """For events and candidates, unless they are too many. The first batches that fit are kept."""
    # The key of a sample takes the room of two numbers.
    room = _MOST_NUMBERS_OF_BATCHES // max(sum(width + 2 for width in widths.values()), 1)
    if samples.items is None or len(samples) > room:
        return samples
    kept = {name: RememberedBatches(samples.by_pair[name], room) for name in widths}
    return replace(samples, by_pair=samples.by_pair | kept)

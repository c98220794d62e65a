"""Keeping the signals of rows that pass after pass reads again."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from reclick.arrays import Indices
from reclick.data.batches.samples import PairInput, Samples

_MOST_NUMBERS = 1 << 26


@dataclass(frozen=True)
class Remembered:
    """Each sample's numbers are worked out when they are first asked for."""

    make: PairInput
    shape: tuple[int, int]
    pairs: NDArray[np.int64] | None
    """Each sample's row and item as one number, sorted. None if rows hold their own items."""

    @cached_property
    def _kept(self) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        return np.empty(self.shape, np.float32), np.zeros(self.shape[0], bool)

    def __call__(self, rows: Indices, items: Indices) -> NDArray[np.float32]:
        numbers, is_known = self._kept
        places = rows if self.pairs is None else self.pairs.searchsorted(_pairs(rows, items))
        # Neighbouring rows read the same stretches of the log.
        if len(new := np.sort(places[~is_known[places]])):
            asked = (new, new) if self.pairs is None else np.divmod(self.pairs[new], 1 << 32)
            numbers[new] = self.make(*asked)
            is_known[new] = True
        return numbers[places]


def remembering(samples: Samples, widths: dict[str, int]) -> Samples:
    """Events are left as they are, since their rows are also asked about with other items."""
    return samples if samples.items is not None else _remembering(samples, widths, None)


def remembering_pairs(samples: Samples, widths: dict[str, int]) -> Samples:
    """For candidates that are scored as they are, and never paired anew."""
    assert samples.items is not None
    return _remembering(samples, widths, np.sort(_pairs(samples.rows, samples.items)))


def _remembering(
    samples: Samples, widths: dict[str, int], pairs: NDArray[np.int64] | None
) -> Samples:
    if len(samples) * sum(widths.values()) > _MOST_NUMBERS:
        return samples
    kept = {
        name: Remembered(samples.by_pair[name], (len(samples), width), pairs)
        for name, width in widths.items()
    }
    return replace(samples, by_pair=samples.by_pair | kept)


def _pairs(rows: Indices, items: Indices) -> NDArray[np.int64]:
    return rows.astype(np.int64) << 32 | items

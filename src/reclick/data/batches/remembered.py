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
    """For rows that hold their own items. Each is worked out when it is first asked for."""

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


def remembering(samples: Samples, widths: dict[str, int]) -> Samples:
    """Events get other negatives in each pass, and a large log would take too much memory."""
    if samples.items is not None or len(samples) * sum(widths.values()) > _MOST_NUMBERS:
        return samples
    kept = {n: Remembered(samples.by_pair[n], (len(samples), each)) for n, each in widths.items()}
    return replace(samples, by_pair=samples.by_pair | kept)

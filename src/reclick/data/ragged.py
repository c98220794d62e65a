"""Lists of different lengths, without padding."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reclick.data.kernels import pack_slices


class Ids(NamedTuple):
    """The IDs of one column in one batch."""

    values: NDArray[np.int32]
    offsets: NDArray[np.int64] | None = None
    """Row r has `values[offsets[r] : offsets[r + 1]]`. None if each row has one value."""


@dataclass(frozen=True)
class Slices:
    """A list for each row, as a slice of one array. Slices may overlap, so a log is stored once."""

    values: NDArray[Any]
    starts: NDArray[np.int64]
    stops: NDArray[np.int64]
    times: NDArray[np.int64] | None = None
    """When each of `values` happened, in microseconds, if that is known."""
    now: NDArray[np.int64] | None = None
    """When each row did."""

    def take(self, rows: NDArray[np.int64]) -> Ids:
        return Ids(*pack_slices(self.values, self.starts[rows], self.stops[rows]))

    def ages(self, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        """For each value that `take` gives: the minutes since it, or else the values after it."""
        lengths = self.stops[rows] - self.starts[rows]
        if self.times is None or self.now is None:
            ages = np.repeat(np.cumsum(lengths) - 1, lengths) - np.arange(lengths.sum())
        else:
            times, _ = pack_slices(self.times, self.starts[rows], self.stops[rows])
            ages = (np.repeat(self.now[rows], lengths) - times) / 60e6
        return np.asarray(ages, np.float32)

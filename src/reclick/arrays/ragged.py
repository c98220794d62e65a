"""Lists of different lengths, without padding."""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from reclick.arrays import Indices
from reclick.arrays.kernels import pack_slices


class Ids(NamedTuple):
    """The IDs of one column in one batch."""

    values: NDArray[np.int32]
    offsets: NDArray[np.int64] | None = None
    """Row r has `values[offsets[r] : offsets[r + 1]]`. None if each row has one value."""
    owners: NDArray[np.int64] | None = None
    """Set where samples share lists: for each, its list among `offsets`. It never falls."""

    def expanded(self) -> "Ids":
        """With a list of its own for each sample."""
        if self.offsets is None or self.owners is None:
            return self
        starts, stops = self.offsets[self.owners], self.offsets[self.owners + 1]
        return Ids(*pack_slices(self.values, starts, stops))


@dataclass(frozen=True)
class Slices:
    """A list for each row, as a slice of one array. Slices may overlap, so a log is stored once."""

    values: NDArray[Any]
    starts: Indices
    stops: Indices
    times: NDArray[np.int64] | None = None
    """When each of `values` happened, in microseconds, if that is known."""
    now: NDArray[np.int64] | None = None
    """When each row did."""

    def take(self, rows: Indices) -> Ids:
        return Ids(*pack_slices(self.values, *self._bounds(rows)))

    def _bounds(self, rows: Indices) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        return self.starts[rows].astype(np.int64), self.stops[rows].astype(np.int64)

    def ages(self, rows: Indices) -> NDArray[np.float32]:
        """For each value that `take` gives: the minutes since it, or else the values after it."""
        starts, stops = self._bounds(rows)
        lengths = stops - starts
        if self.times is None or self.now is None:
            ages = np.repeat(np.cumsum(lengths) - 1, lengths) - np.arange(lengths.sum())
        else:
            times, _ = pack_slices(self.times, starts, stops)
            ages = (np.repeat(self.now[rows], lengths) - times) / 60e6
        return np.asarray(ages, np.float32)


Encoded: TypeAlias = NDArray[Any] | Slices
"""int32 IDs of shape (rows,), float32 values of shape (rows, width), or lists of IDs."""

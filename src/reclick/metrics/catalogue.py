"""NDCG and recall of each user's top 20 from the whole catalogue."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from reclick.arrays import Indices
from reclick.metrics.bootstrap import Floats, interval, resampled
from reclick.metrics.differences import difference
from reclick.metrics.summary import CATALOGUE_METRICS, Metrics

TOP = 20
_DISCOUNTS = 1 / np.log2(np.arange(TOP) + 2)
_MOST_BUNDLES = 2000


@dataclass(frozen=True)
class Hits:
    """Where each user's list has an item that the user went on to choose."""

    found: NDArray[np.bool_]
    """(users, `TOP`)"""
    wanted: Indices
    """How many distinct items each user chose. It is at least 1."""

    @property
    def by_user(self) -> dict[str, Floats]:
        ideal = np.cumsum(_DISCOUNTS)[np.minimum(self.wanted, TOP) - 1]
        values = self.found @ _DISCOUNTS / ideal, self.found.sum(axis=1) / self.wanted
        return dict(zip(CATALOGUE_METRICS, values, strict=True))

    @property
    def metrics(self) -> Metrics:
        return {name: float(each.mean()) for name, each in self.by_user.items()}

    @property
    def deviations(self) -> dict[str, Floats]:
        """As `bootstrap.deviations`. The same users get the same resamples."""
        bundles = np.arange(len(self.wanted)) % _MOST_BUNDLES
        ratios = {
            name: (np.bincount(bundles, each), np.bincount(bundles).astype(np.float64))
            for name, each in self.by_user.items()
        }
        return {name: moves for name, _, moves in resampled(ratios)}

    @property
    def intervals(self) -> Metrics:
        moves = self.deviations
        return {name: interval(v, moves.get(name), name) for name, v in self.metrics.items()}

    def less(self, other: "Hits") -> Metrics:
        """The paired difference from other lists for the same users, by metric."""
        ours, theirs, values = self.deviations, other.deviations, other.metrics
        return {
            name: difference(name, value, values[name], ours[name] - theirs[name] if ours else None)
            for name, value in self.metrics.items()
        }

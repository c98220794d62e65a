"""All that metrics need to know of a set of rows, but for the scores."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from reclick.metrics.summary import Metrics, summarize

_MOST_BUNDLES = 1000


@dataclass(frozen=True)
class Truth:
    """The fields are as `summarize` takes them."""

    labels: NDArray[Any]
    weights: NDArray[Any]
    users: NDArray[Any] | None = None
    groups: NDArray[Any] | None = None
    real: bool = False
    _bundles_of_the_whole: tuple[NDArray[np.intp], int] | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, places: NDArray[Any], with_lists: bool = True) -> "Truth":
        """A slice, which shares the resamples of the whole."""
        users, groups = (
            codes[places] if with_lists and codes is not None else None
            for codes in (self.users, self.groups)
        )
        bundles = self.bundles[0][places], self.bundles[1]
        return Truth(self.labels[places], self.weights[places], users, groups, self.real, bundles)

    def at_most(self, rows: int) -> NDArray[np.intp]:
        """All the rows if they are that few, else those of a random share of the users."""
        bundles, count = self.bundles
        return np.flatnonzero(bundles < count * rows / max(len(self), 1))

    def measure(self, scores: NDArray[Any]) -> Metrics:
        lists = {"users": self.users, "groups": self.groups}
        return summarize(self.labels, scores, weights=self.weights, real=self.real, **lists)

    @property
    def unit(self) -> Literal["users", "groups", "rows"]:
        """What is taken to be independent. One user's rows are not."""
        if self.users is not None and (self.users >= 0).any():
            return "users"
        return "rows" if self.groups is None else "groups"

    @cached_property
    def bundles(self) -> tuple[NDArray[np.intp], int]:
        """What the bootstrap draws: each row's bundle, and the number of bundles.

        A row goes with its user, else with its group, else alone. Where those are many, they are
        dealt at random into fewer bundles, which are just as independent of each other.
        """
        if self._bundles_of_the_whole is not None:
            return self._bundles_of_the_whole
        units = np.arange(len(self))
        for codes in (self.groups, self.users):
            if codes is not None:
                after = units.max(initial=0) + 1
                units = np.where(codes >= 0, codes.astype(np.intp) + after, units)
        is_used = np.bincount(units) > 0
        dealt = np.zeros(len(is_used), np.intp)
        dealt[is_used] = np.random.default_rng(0).permutation(is_used.sum()) % _MOST_BUNDLES
        return dealt[units], min(int(is_used.sum()), _MOST_BUNDLES)

    @property
    def fingerprint(self) -> str:
        """Where it is equal, resamples are too, so that two models' can be subtracted."""
        content = np.concatenate([self.labels, self.weights, self.bundles[0]], dtype=np.float64)
        return hashlib.sha256(content.tobytes()).hexdigest()[:16]

"""All that metrics need to know of a set of rows, but for the scores."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from reclick.metrics.summary import Metrics, summarize


@dataclass(frozen=True)
class Truth:
    """The fields are as `summarize` takes them."""

    labels: NDArray[Any]
    weights: NDArray[Any]
    users: NDArray[Any] | None = None
    groups: NDArray[Any] | None = None
    real: bool = False

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, places: NDArray[Any]) -> "Truth":
        users, groups = (None if c is None else c[places] for c in (self.users, self.groups))
        return Truth(self.labels[places], self.weights[places], users, groups, self.real)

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
    def units(self) -> NDArray[np.intp]:
        """A code from 0 for each row: its user's, else its group's, else one of its own."""
        units = np.arange(len(self))
        for codes in (self.groups, self.users):
            if codes is not None:
                units = np.where(codes >= 0, codes.astype(np.intp) + units.max() + 1, units)
        return np.asarray(np.cumsum(np.bincount(units) > 0)[units] - 1)

    @property
    def fingerprint(self) -> str:
        """Where it is equal, resamples are too, so that two models' can be subtracted."""
        content = np.concatenate([self.labels, self.weights, self.units], dtype=np.float64)
        return hashlib.sha256(content.tobytes()).hexdigest()[:16]

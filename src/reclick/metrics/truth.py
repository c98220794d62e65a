"""All that metrics need to know of a set of rows, but for the scores."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from reclick import arrays
from reclick.arrays import Array, Indices

_MOST_BUNDLES = 1000


@dataclass(frozen=True)
class Truth:
    """The fields are as `summarize` takes them. They may be memory-mapped."""

    labels: Array
    weights: Array
    users: Indices | None = None
    groups: Indices | None = None
    real: bool = False
    counts: Array | None = None
    """How many equal rows each stands for. The weights hold that already."""
    are_sampled: bool = False
    """Whether a group is an event with its sampled negatives, and so is no request."""
    _bundles_of_the_whole: tuple[Indices, int] | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, places: Indices, with_lists: bool = True) -> "Truth":
        """A slice, which shares the resamples of the whole."""
        labels, weights, bundles = (
            arrays.gather(each, places) for each in (self.labels, self.weights, self.bundles[0])
        )
        users, groups = (
            arrays.gather(codes, places) if with_lists and codes is not None else None
            for codes in (self.users, self.groups)
        )
        counts = None if self.counts is None else arrays.gather(self.counts, places)
        whole = bundles, self.bundles[1]
        return Truth(labels, weights, users, groups, self.real, counts, self.are_sampled, whole)

    @property
    def has_requests(self) -> bool:
        return self.groups is not None and not self.are_sampled

    @property
    def rows(self) -> int:
        return len(self) if self.counts is None else round(self.counts.sum(dtype=float))

    def at_most(self, rows: int) -> Indices:
        """All the rows if they are that few, else those of a random share of the users."""
        bundles, count = self.bundles
        return arrays.where(bundles < min(-(-count * rows // max(len(self), 1)), count))

    @property
    def lists(self) -> list[Indices]:
        """The users and the groups, as far as any row that counts has them."""
        given = [codes for codes in (self.users, self.groups) if codes is not None]
        blocks = list(arrays.blocks(len(self)))
        return [c for c in given if any(self.weights[at][c[at] >= 0].any() for at in blocks)]

    @property
    def unit(self) -> Literal["users", "groups", "rows"]:
        """What is taken to be independent. One user's rows are not."""
        if self.users is not None and self.users.max(initial=-1) >= 0:
            return "users"
        return "rows" if self.groups is None else "groups"

    @cached_property
    def bundles(self) -> tuple[Indices, int]:
        """What the bootstrap draws: each row's bundle, and the number of bundles.

        A row goes with its user, else with its group, else alone. Where those are many, they are
        dealt at random into fewer bundles, which are just as independent of each other.
        """
        if self._bundles_of_the_whole is not None:
            return self._bundles_of_the_whole
        few = np.empty(0, np.uint64)
        for at in arrays.blocks(len(self)):
            units = np.sort(np.append(few, self._units(at)))
            if len(few := units[np.diff(units, prepend=~units[:1]) != 0]) > _MOST_BUNDLES:
                break

        def dealt(at: slice) -> Array:
            units, are_few = self._units(at), len(few) <= _MOST_BUNDLES
            return (few.searchsorted(units) if are_few else units % _MOST_BUNDLES).astype(np.int16)

        return arrays.computed(len(self), dealt), min(len(few), _MOST_BUNDLES)

    def _units(self, at: slice) -> Array:
        """A number for each row's unit, which looks random and is no other unit's."""
        units = 3 * np.arange(at.start, at.stop)
        for kind, codes in enumerate((self.groups, self.users), start=1):
            if codes is not None:
                units = np.where(codes[at] >= 0, 3 * codes[at].astype(np.int64) + kind, units)
        return arrays.mix(units.view(np.uint64))

    @property
    def fingerprint(self) -> str:
        """Rows with the same fingerprint get the same resamples, so differences are paired."""
        state = hashlib.sha256()
        for each in (self.labels, self.weights, self.bundles[0]):
            for at in arrays.blocks(len(self)):
                state.update(each[at].astype(np.float64).tobytes())
        return state.hexdigest()[:16]

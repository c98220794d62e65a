"""Which samples go into which batch: any rows, or whole users."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reclick import arrays
from reclick.arrays import Indices
from reclick.arrays.groups import by_group

MOST_ROWS_OF_A_USER = 4096
WINDOW = 1 << 22
"""How many rows are shuffled together."""
RUN = 1 << 12
"""How many neighbouring rows enter a window together."""


class BatchUsers(NamedTuple):
    codes: NDArray[np.int64]
    """Each row's user, from 0 within the batch."""
    weights: NDArray[np.float32]
    """For each of those: 0 with one class, else the same for every user of the pass."""


class BatchRows(NamedTuple):
    """The samples of one batch."""

    positions: Indices
    users: BatchUsers | None = None


def end_to_end(batches: list[BatchRows]) -> BatchRows:
    """The users of each are numbered on from those of the one before."""
    positions = np.concatenate([each.positions for each in batches])
    if not (users := [each.users for each in batches if each.users]):
        return BatchRows(positions)
    firsts = np.cumsum([0, *(len(each.weights) for each in users[:-1])])
    codes = np.concatenate([each.codes + first for each, first in zip(users, firsts, strict=True)])
    return BatchRows(positions, BatchUsers(codes, np.concatenate([e.weights for e in users])))


class ByRows:
    """Shuffled batches. Their sizes differ by one at most, so that none is a lone row.

    Runs of neighbouring rows are put in random order, and each window of that order is shuffled.
    So large data is read in long stretches, and data that fits one window is shuffled fully.
    """

    def __init__(
        self, count: int, steps: int, seed: list[int], among: Indices | None = None
    ) -> None:
        """`among` lists the rows, unless they are the first `count`."""
        self._count, self._steps, self._seed, self._among = count, steps, seed, among
        self._windows = min(max(-(-count // WINDOW), 1), steps)
        starts = np.arange(0, count, RUN)
        np.random.default_rng(seed).shuffle(starts)
        self._ends = np.cumsum(np.minimum(count - starts, RUN))
        self._shifts = np.minimum(starts + RUN, count) - self._ends

    def __len__(self) -> int:
        return self._steps

    def starting_at(self, first: int) -> Iterator[BatchRows]:
        for window in range(self._windows):
            start, end = (at * self._steps // self._windows for at in (window, window + 1))
            if end <= first:
                continue
            bounds = np.arange(start, end + 1) * self._count // self._steps
            rows = np.arange(bounds[0], bounds[-1])
            rows += self._shifts[self._ends.searchsorted(rows, "right")]
            rows = rows if self._among is None else self._among[rows].astype(np.int64)
            np.random.default_rng([*self._seed, window + 1]).shuffle(rows)
            for low, high in pairwise((bounds[max(first - start, 0) :] - bounds[0]).tolist()):
                yield BatchRows(rows[low:high])


class ByUsers:
    """Batches of whole users in random order, with about `size` rows each.

    A user with more than `most_rows` is split into equal shards, each with its share of the
    positives, which bounds a step's memory. A row of no user, coded -1, stands alone.
    """

    def __init__(
        self,
        users: Indices,
        positive: NDArray[np.bool_],
        size: int,
        random: np.random.Generator,
        most_rows: int = MOST_ROWS_OF_A_USER,
        brings_negatives: bool = False,
    ) -> None:
        """With `brings_negatives`, a row that is `positive` counts as both classes."""
        count = int(users.max()) + 1
        self._order, offsets = by_group(users, count, positive)
        present, alone = np.flatnonzero(np.diff(offsets[:-1])), np.arange(*offsets[-2:])
        starts = np.concatenate([offsets[present], alone])
        rows = np.diff(starts, append=len(users))
        negatives = rows - np.pad(arrays.tally(users, count, positive)[present], (0, len(alone)))
        shards = -(-rows // most_rows)
        for user in np.flatnonzero(shards > 1):
            for part in np.split(self._order[starts[user] :][: rows[user]], [negatives[user]]):
                random.shuffle(part)

        shuffled = random.permutation(shards.sum())
        user_of = np.repeat(np.arange(len(shards)), shards)[shuffled]
        nth, self._strides = shuffled - (np.cumsum(shards) - shards)[user_of], shards[user_of]
        self._starts, self._sizes = starts[user_of] + nth, -((nth - rows[user_of]) // self._strides)
        own_negatives = -((nth - negatives[user_of]) // self._strides)
        mixed = (own_negatives < self._sizes) & ((own_negatives > 0) | brings_negatives)
        mixed_shards = np.bincount(user_of, mixed)
        batch_of = (np.cumsum(self._sizes) - self._sizes) * -(-len(users) // size) // len(users)
        self._firsts = np.append(np.flatnonzero(np.diff(batch_of, prepend=-1)), len(user_of))
        # The divisor is the pass's mean, so a user's weight does not depend on its batch.
        users_a_batch = max(int(np.count_nonzero(mixed_shards)), 1) / len(self)
        weights = mixed / np.maximum(mixed_shards[user_of], 1) / users_a_batch
        self._weights = weights.astype(np.float32)

    def __len__(self) -> int:
        return len(self._firsts) - 1

    def starting_at(self, first: int) -> Iterator[BatchRows]:
        for step in range(first, len(self)):
            shards = slice(*self._firsts[step : step + 2])
            sizes = self._sizes[shards]
            shard = np.repeat(np.arange(len(sizes)), sizes)
            nth = np.arange(len(shard)) - (np.cumsum(sizes) - sizes)[shard]
            places = self._starts[shards][shard] + nth * self._strides[shards][shard]
            yield BatchRows(self._order[places], BatchUsers(shard, self._weights[shards]))


def by_users(
    users: Indices,
    positive: NDArray[np.bool_],
    size: int,
    random: np.random.Generator,
    most_rows: int = MOST_ROWS_OF_A_USER,
) -> list[BatchRows]:
    """All the batches of `ByUsers` at once."""
    return list(ByUsers(users, positive, size, random, most_rows).starting_at(0))


def count_users(users: Indices, positive: NDArray[np.bool_]) -> tuple[int, int]:
    """How many users have both classes, and how many have one."""
    count = int(users.max()) + 1
    rows, positives = arrays.tally(users, count)[:-1], arrays.tally(users, count, positive)[:-1]
    mixed = np.count_nonzero((positives > 0) & (positives < rows))
    return int(mixed), int(np.count_nonzero(rows) - mixed)

"""Which samples go into which batch: any rows, or whole users."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]

MOST_ROWS_OF_A_USER = 4096


class BatchUsers(NamedTuple):
    codes: Indices
    """Each row's user, from 0 within the batch."""
    weights: NDArray[np.float32]
    """For each of those: 0 with one class, else the same for every user of the pass."""


class Cut(NamedTuple):
    """The samples of one batch."""

    positions: Indices
    users: BatchUsers | None = None


def by_rows(count: int, size: int, random: np.random.Generator) -> list[Cut]:
    """Shuffled batches. Their sizes differ by one at most, so that none is a lone row."""
    return list(map(Cut, np.array_split(random.permutation(count), -(-count // size))))


def by_users(
    users: Indices,
    positive: NDArray[np.bool_],
    size: int,
    random: np.random.Generator,
    most_rows: int = MOST_ROWS_OF_A_USER,
) -> list[Cut]:
    """Batches of whole users in random order, with about `size` rows each.

    A user with more than `most_rows` is dealt into equal hands, each with its share of the
    positives, which bounds a step's memory. A row of no user, coded -1, stands alone.
    """
    users = np.where(users < 0, users.max() + 1 + np.arange(len(users)), users)
    users = np.unique(users, return_inverse=True)[1]
    rows = np.bincount(users)
    hands = -(-rows // most_rows)
    order = random.permutation(len(users))
    order = order[np.argsort((2 * users + positive)[order], kind="stable")]
    owner = users[order]
    place = np.arange(len(order)) - (np.cumsum(rows) - rows)[owner]
    shuffled = random.permutation(hands.sum())
    hand = shuffled[(np.cumsum(hands) - hands)[owner] + place % hands[owner]]

    sizes, user_of = np.bincount(hand), np.empty(len(shuffled), np.int64)
    user_of[hand] = owner
    positives = np.bincount(hand, positive[order])
    mixed = (positives > 0) & (positives < sizes)
    mixed_hands = np.bincount(user_of, mixed)
    ends = np.cumsum(sizes)
    batch_of = (ends - sizes) * -(-len(users) // size) // len(users)
    firsts = np.append(np.flatnonzero(np.diff(batch_of, prepend=-1)), len(sizes))
    # By the pass's mean number of users in a batch, so that a user's company does not matter.
    users_a_batch = max(int(np.count_nonzero(mixed_hands)), 1) / (len(firsts) - 1)
    weights = (mixed / np.maximum(mixed_hands[user_of], 1) / users_a_batch).astype(np.float32)

    by_hand = np.argsort(hand, kind="stable")
    order, hand = order[by_hand], hand[by_hand]
    return [
        Cut(order[span], BatchUsers(hand[span] - first, weights[first:end]))
        for first, end in zip(firsts[:-1], firsts[1:], strict=True)  # noqa: RUF007
        for span in [slice(ends[first] - sizes[first], ends[end - 1])]
    ]


def count_users(users: Indices, positive: NDArray[np.bool_]) -> tuple[int, int]:
    """How many users have both classes, and how many have one."""
    known = users >= 0
    rows, positives = np.bincount(users[known]), np.bincount(users[known], positive[known])
    mixed = np.count_nonzero((positives > 0) & (positives < rows))
    return int(mixed), int(np.count_nonzero(rows) - mixed)

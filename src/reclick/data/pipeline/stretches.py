"""Cutting a user's rows into stretches that see the same log, so that they can be paired.

A user's running click rate holds the labels of that user's earlier rows. Of two rows at different
moments, the later is thus rated higher just when the earlier was the click, and a pair loss would
learn the rate backwards.
"""

import numpy as np

from reclick import arrays
from reclick.arrays import Array, Indices
from reclick.arrays.groups import by_pair, group_of_each
from reclick.data.store.columns import NO_TIME
from reclick.data.store.rows import Rows


def stretches(rows: Rows, cuts: Array, length: int) -> tuple[Indices, Array]:
    """Each row's stretch, or -1 without a user; and the earliest of that stretch's `cuts`."""
    users, moments = rows.ids("user"), rows.moments()
    first = int(moments.min())
    windows = arrays.computed(len(rows), lambda at: ((moments[at] - first) // length).astype("i4"))
    found = group_of_each(by_pair(users.codes, len(users.keys), windows))
    codes = arrays.computed(len(rows), lambda at: np.where(users.codes[at] < 0, -1, found[at]))
    earliest = np.full(int(codes.max()) + 2, NO_TIME)
    for at in arrays.blocks(len(rows)):
        np.minimum.at(earliest, codes[at], cuts[at])
    return codes, arrays.computed(
        len(rows), lambda at: np.where(codes[at] < 0, cuts[at], earliest[codes[at]])
    )

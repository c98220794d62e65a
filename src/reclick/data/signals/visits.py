"""On which of a user's visits an item was chosen. A habit shows in visits better than in time."""

import numpy as np

from reclick.arrays import Array
from reclick.jit import kernel

MOST_EVENTS = 1000
"""So many of the user's newest positives are read."""
HALF_LIVES = (2.0, 8.0)
"""In visits."""
VISITS, CHOSEN, NEWEST, OLDEST, FAST, SLOW = range(SUMS := 6)
"""All the visits; those with the item; how many visits back the newest and the oldest of those
are, from 1; and those with the item again, faded at each half-life."""
NUMBERS = 7
"""How many `numbers_of` gives."""


@kernel
def add_visits(
    profile: Array, times: Array, starts: Array, stops: Array, candidates: Array,
    gap: float, after: Array, out: Array,
) -> None:  # fmt: skip
    """Add each query's slice of `profile` to `out`, of shape (queries, SUMS), newest first.

    Events at most `gap` apart are one visit. `after` has the time of the last event that was read,
    so that a later call can go on with older events.
    """
    back, start, stop = np.empty(MOST_EVENTS, np.float32), 0, 0
    known, following = np.float32(0), 0
    for row in range(len(candidates)):
        if starts[row] == stops[row]:
            continue
        state = starts[row], stops[row], out[row, VISITS], after[row]
        if state != (start, stop, known, following):
            start, stop, known, following = state
            visits, later = known, following
            for at in range(stop - 1, start - 1, -1):
                visits += visits == 0 or abs(later - times[at]) > gap
                back[at - start], later = visits, times[at]
        out[row, VISITS], after[row] = back[0], times[start]
        items, candidate, left = profile[start:stop], candidates[row], 0
        # Most candidates are not there at all, and this loop has no branch.
        for at in range(len(items)):
            left += items[at] == candidate
        at = len(items)
        while left and candidate >= 0:
            at -= 1
            if items[at] == candidate:
                left -= 1
                if back[at] != out[row, OLDEST]:
                    out[row, CHOSEN] += 1
                    out[row, NEWEST], out[row, OLDEST] = out[row, NEWEST] or back[at], back[at]
                    out[row, FAST] += np.exp2((1 - back[at]) / HALF_LIVES[0])
                    out[row, SLOW] += np.exp2((1 - back[at]) / HALF_LIVES[1])


def numbers_of(sums: Array) -> list[Array]:
    """What a network gets, before the logarithm."""
    visits, chosen, newest, oldest, fast, slow = sums.T
    shares = 10 * chosen / (visits + 1), 10 * chosen / (oldest + 1)
    return [visits, chosen, newest, *shares, fast, slow]

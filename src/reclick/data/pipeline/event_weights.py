"""How much each event counts, in training for next period's lists."""

import numpy as np

from reclick import arrays
from reclick.arrays import Array
from reclick.data.signals.plan import usual_end
from reclick.data.store.rows import Rows

_HALF_LIFE, _PERIODS = 3, 16
"""In periods. All that is older than the last of them counts as in that one."""
_FEWEST_EVENTS = 40_000


def event_weights(rows: Rows, period: int) -> Array:
    """Each user counts the same within a period, as in the metrics. Older periods count less."""
    users, end = rows.ids("user"), usual_end(rows)

    def ages(at: slice) -> Array:
        return np.asarray((end - rows.times[at]) / period).clip(0, _PERIODS - 1)

    def cells(at: slice) -> Array:
        return (users.codes[at].astype(np.int64) + 1) * _PERIODS + ages(at).astype(np.int64)

    events = arrays.zeros((len(users.keys) + 1) * _PERIODS, np.int32)
    for at in arrays.blocks(len(rows)):
        np.add.at(events, cells(at), np.int32(1))
    # Anonymous events may all be of different people.
    events[:_PERIODS] = 1
    return arrays.computed(
        len(rows),
        lambda at: (0.5 ** (ages(at) / _HALF_LIFE) / events[cells(at)]).astype(np.float32),
    )


def weight_floor(weights: Array) -> float:
    """For weights around 1. A pass then takes about as many events as the weights are worth.

    That is their effective sample size. A small log has none to spare, and is quick anyway.
    """
    squares = sum(np.square(weights[at], dtype=float).sum() for at in arrays.blocks(len(weights)))
    return float(min(squares / len(weights), len(weights) / _FEWEST_EVENTS))

"""Which rows of a run of steps are paired, as the compiled ranking losses take it."""

from typing import Any

import numpy as np

from reclick.data import Batch
from reclick.kernels.steps.plan import Pairs
from reclick.losses.ranking import RankingLoss, SmoothAUC

_NONE = np.empty(0, np.float32)
NO_PAIRS = Pairs(np.empty((0, 3), np.int64), _NONE, _NONE, _NONE, 0.0, False)


def pairs_of(batch: Batch, loss: RankingLoss[Any], epoch: int) -> Pairs:
    """The twin of `loss_by_user`. No user of `batch` may have rows in two steps."""
    assert batch.users is not None
    (users, user_weights), positive = batch.users, batch.labels[:, 0] > 0
    side, count = 2 * users + positive, 2 * len(user_weights)
    totals, sizes = np.bincount(side, batch.weights, count), np.bincount(side, minlength=count)
    has_pairs = (totals > 0)[side] & (totals > 0)[side ^ 1]
    shares = np.divide(batch.weights, totals[side], np.zeros(batch.size), where=has_pairs)
    order, places, ends = np.argsort(side, kind="stable"), np.empty_like(side), np.cumsum(sizes)
    places[order] = np.arange(batch.size)
    return Pairs(
        np.column_stack([places, (ends - sizes)[side ^ 1], ends[side ^ 1]]),
        (np.where(positive, shares, -shares) * user_weights[users]).astype(np.float32),
        shares[order].astype(np.float32),
        np.zeros(batch.size, np.float32),
        loss.settings.tau_at(epoch) if isinstance(loss, SmoothAUC) else 0.0,
        loss.settings.on == "probabilities",
    )

"""Bootstrap intervals, for about the cost of measuring once.

Each metric is written as a ratio of two sums over rows, so a resample only reweights the units'
sums. The same rows always get the same resamples, which makes any two models' paired.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reclick.metrics.ranking import RankedLists
from reclick.metrics.truth import Truth

Floats = NDArray[np.float64]
Interval = list[float] | None

LEVEL = 0.95
RESAMPLES = 1000
FEWEST_UNITS = 10
"""With fewer units of a class, a bootstrap is far too sure of itself, so there is no interval."""

_CUT_OFF = 10
_TINY = np.finfo(np.float64).eps
_RANGES = {"gini": (-1, 1), "calibration": (-np.inf, np.inf)} | dict.fromkeys(
    ("logloss", "mae", "rmse"), (0, np.inf)
)


def deviations(truth: Truth, scores: NDArray[Any]) -> dict[str, Floats]:
    """For each metric that can have an interval: its value in each resample, less its own."""
    found = {}
    for name, rows, above, below in _ratios(truth, np.asarray(scores, np.float64)):
        if (values := ratio(truth, above, below, rows)) is not None:
            values = np.sqrt(values) if name == "rmse" else values
            # A pair has two ends, so Gini moves twice as far as its rows' mean, and AUC half that.
            found[name] = (values[1:] - values[0]) * (2 if name == "gini" else 1)
    return found


def ratio(truth: Truth, above: Floats, below: Floats, rows: Any = slice(None)) -> Floats | None:
    """The ratio of two sums over `rows`: first as it is, then in each resample."""
    bundles, count = truth.bundles
    sums = np.stack([np.bincount(bundles[rows], each, count) for each in (above, below)], axis=1)
    whole = sums.sum(axis=0)
    if np.count_nonzero(sums[:, 1]) < FEWEST_UNITS or whole[1] <= 0:
        return None
    drawn = np.vstack([whole, _resamples(count) @ sums])
    values = np.full(len(drawn), whole[0] / whole[1])
    np.divide(drawn[:, 0], drawn[:, 1], out=values, where=drawn[:, 1] > 0)
    return values


def interval(value: float | None, moves: Floats | None, metric: str | None = None) -> Interval:
    """The percentile interval around `value`, kept within the range of `metric` if one is given."""
    if value is None or moves is None:
        return None
    ends = value + np.quantile(moves, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return [float(e) for e in (np.clip(ends, *_RANGES.get(metric, (0, 1))) if metric else ends)]


@lru_cache(maxsize=2)
def _resamples(count: int) -> Floats:
    """(resamples, count): how often each bundle is drawn."""
    drawn = np.random.default_rng(1).integers(count, size=(RESAMPLES, count))
    drawn += np.arange(RESAMPLES)[:, None] * count
    return np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape).astype(np.float64)


def _ratios(truth: Truth, scores: Floats) -> Iterator[tuple[str, Any, Floats, Floats]]:
    """Each metric's name, the rows that its terms belong to, and the terms of its two sums."""
    labels, weights = (np.asarray(each, np.float64) for each in (truth.labels, truth.weights))
    positive, every = labels > 0, slice(None)
    with_positives, with_negatives = (
        np.count_nonzero(np.bincount(truth.bundles[0], weights * each)) >= FEWEST_UNITS
        for each in (positive, ~positive)
    )
    if with_positives and with_negatives:
        yield "auc", every, *_pair_terms(positive.astype(np.float64), scores, weights)
    yield "calibration", every, weights * scores, weights * labels
    if truth.real:
        yield "mae", every, weights * np.abs(labels - scores), weights
        yield "rmse", every, weights * (labels - scores) ** 2, weights
        if with_positives:
            yield "gini", every, *_pair_terms(labels, scores, weights)
    elif with_positives and with_negatives:
        given_to_truth = np.maximum(np.where(positive, scores, 1 - scores), _TINY)
        yield "logloss", every, weights * -np.log(given_to_truth), weights

    by_user, by_group = (
        _ranked(positive, scores, lists, weights) for lists in (truth.users, truth.groups)
    )
    if found := by_user or by_group:
        ranked, rows = found
        each, sizes = ranked.auc(), ranked.sizes.astype(np.float64)
        yield "user_auc", rows, each, np.ones(len(rows))
        yield "gauc", rows, each * sizes, sizes
    if found := by_group or by_user:
        ranked, rows = found
        yield "mrr", rows, ranked.reciprocal_rank(), np.ones(len(rows))
        for name in ("hit", "precision", "ndcg"):
            yield f"{name}@{_CUT_OFF}", rows, getattr(ranked, name)(_CUT_OFF), np.ones(len(rows))


def _pair_terms(labels: Floats, scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Each row's share of the pairs that the scores put in order, and that the labels would.

    The rows are ranked once, as in DeLong's method. A resample's own ranking would differ only
    by a term that shrinks with the square of their number.
    """

    def agreement(order_by: Floats) -> Floats:
        _, block = np.unique(order_by, return_inverse=True)
        below_less_above = [
            (2 * np.cumsum(sums) - sums - sums.sum())[block]
            for sums in (np.bincount(block, weights), np.bincount(block, weights * labels))
        ]
        return np.asarray(weights * (labels * below_less_above[0] - below_less_above[1]))

    return agreement(scores), agreement(labels)


def _ranked(
    positive: NDArray[np.bool_], scores: Floats, lists: NDArray[Any] | None, weights: Floats
) -> tuple[RankedLists, NDArray[np.intp]] | None:
    """The lists, and one row of each that has both classes."""
    if lists is None or not len(rows := np.flatnonzero((lists >= 0) & (weights > 0))):
        return None
    lists, positive = lists[rows], positive[rows]
    sizes, positives = np.bincount(lists), np.bincount(lists, positive)
    a_row = np.zeros(len(sizes), np.intp)
    a_row[lists] = rows
    ranked = RankedLists(positive, scores[rows], lists, weights[rows])
    return ranked, a_row[(positives > 0) & (positives < sizes)]

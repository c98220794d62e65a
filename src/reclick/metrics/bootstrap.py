"""Bootstrap intervals, for about the cost of measuring once.

Each metric is written as a ratio of two sums over rows, so a resample only reweights the units'
sums. The same rows always get the same resamples, which makes any two models' paired.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reclick.metrics import pieces
from reclick.metrics.ranking import RankedLists
from reclick.metrics.truth import Truth

Floats = NDArray[np.float64]
Interval = list[float] | None
Ratio = tuple[str, Any, Floats, Floats]
"""Its name, the rows that its terms belong to, and the terms of its two sums; or a piece of it."""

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
    for name, value, moves in resampled(truth, _ratios(truth, np.asarray(scores, np.float64))):
        if name == "rmse":
            moves = np.sqrt(np.maximum(value + moves, 0)) - np.sqrt(value)
        # A pair has two ends, so Gini moves twice as far as its rows' mean, and AUC half that.
        found[name] = moves * (2 if name == "gini" else 1)
    return found


def resampled(truth: Truth, ratios: Iterable[Ratio]) -> list[tuple[str, float, Floats]]:
    """For each ratio that enough units add to: its name, its value, and its deviations."""
    (bundles, count), values, sums = truth.bundles, {}, []
    totals_of: dict[str, Any] = {}
    for name, rows, *terms in ratios:
        added = np.array([np.bincount(bundles[rows], each, count) for each in terms], np.float64)
        totals_of[name] = totals_of.get(name, 0) + added
    for name, (above, below) in totals_of.items():
        if np.count_nonzero(below) >= FEWEST_UNITS and (whole := below.sum()) > 0:
            values[name] = float(above.sum() / whole)
            # Centred and scaled, the sums lose nothing in single precision, which is faster.
            sums += [(above - values[name] * below) / whole, below / whole]
    if not sums:
        return []
    drawn = (np.array(sums, np.float32) @ _resamples(count)).astype(np.float64)
    centred, totals = drawn[::2], drawn[1::2]
    moves = np.divide(centred, totals, out=np.zeros_like(centred), where=totals > 0)
    return list(zip(values, values.values(), moves, strict=True))


def interval(value: float | None, moves: Floats | None, metric: str | None = None) -> Interval:
    """The percentile interval around `value`, kept within the range of `metric` if one is given."""
    if value is None or moves is None:
        return None
    ends = value + np.quantile(moves, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return [float(e) for e in (np.clip(ends, *_RANGES.get(metric, (0, 1))) if metric else ends)]


@lru_cache(maxsize=4)
def _resamples(count: int) -> NDArray[np.float32]:
    """(count, resamples): how often each bundle is drawn."""
    drawn = np.random.default_rng(1).integers(count, size=(count, RESAMPLES))
    cells = (drawn * RESAMPLES + np.arange(RESAMPLES)).ravel()
    return np.bincount(cells, minlength=drawn.size).reshape(drawn.shape).astype(np.float32)


def _ratios(truth: Truth, scores: Floats) -> Iterator[Ratio]:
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

    known = [e for e in (truth.users, truth.groups) if e is not None and weights[e >= 0].any()]
    if not known:
        return
    for ranked, rows in _ranked(positive, scores, known[0], weights):
        each, sizes = ranked.auc(), ranked.sizes.astype(np.float64)
        yield "user_auc", rows, each, np.ones(len(rows))
        yield "gauc", rows, each * sizes, sizes
    for ranked, rows in _ranked(positive, scores, known[-1], weights):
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
    positive: NDArray[np.bool_], scores: Floats, lists: NDArray[Any], weights: Floats
) -> Iterator[tuple[RankedLists, NDArray[np.intp]]]:
    """Some whole lists at a time, and one row of each that has both classes."""
    for piece in pieces.by_key(lists):
        rows = np.arange(len(lists)) if isinstance(piece, slice) else piece
        if not len(rows := rows[(lists[rows] >= 0) & (weights[rows] > 0)]):
            continue
        own = lists[rows] - lists[rows].min()
        sizes, positives = np.bincount(own), np.bincount(own, positive[rows])
        a_row = np.zeros(len(sizes), np.intp)
        a_row[own] = rows
        ranked = RankedLists(positive[rows], scores[rows], own, weights[rows])
        yield ranked, a_row[(positives > 0) & (positives < sizes)]

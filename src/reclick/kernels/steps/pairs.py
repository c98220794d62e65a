"""The ranking losses of a step. Each row goes through all its rivals, so no threads share a sum."""

import math
from typing import Any

from reclick.jit import helper, inlined
from reclick.kernels.lanes import FLOAT, LANES, at_least, floats_at, load, splat, total
from reclick.kernels.rows import address, exp, sigmoid_of
from reclick.kernels.steps.plan import END_RIVAL, FIRST_RIVAL, PLACE, Pairs


@helper
def note_score(pairs: Pairs, row: int, logit: float) -> None:
    score = 1 / (1 + math.exp(-logit)) if pairs.on_probabilities else logit
    pairs.scores[pairs.rows[row, PLACE]] = score


@helper
def add_slope(pairs: Pairs, row: int, gradient: int) -> float:
    """Add to the gradient of the row's logit. Gives its loss, which the positives carry."""
    factor, score = pairs.factors[row], pairs.scores[pairs.rows[row, PLACE]]
    sign, end = splat(1 if factor > 0 else -1), pairs.rows[row, END_RIVAL] if factor else 0
    losses, slopes = splat(0), splat(0)
    for at in range(pairs.rows[row, FIRST_RIVAL], end, LANES):
        gaps = sign * (splat(score) - load(address(pairs.scores) + at * FLOAT, end - at))
        shares = load(address(pairs.shares) + at * FLOAT, end - at)
        loss, slope = _smooth_auc(gaps, pairs.tau) if pairs.tau else _bpr(gaps)
        losses, slopes = losses + shares * loss, slopes + shares * slope
    by_logit = score * (1 - score) if pairs.on_probabilities else 1.0
    floats_at(gradient)[0] += factor * total(slopes) * by_logit
    return float(max(factor, 0) * total(losses))


@inlined
def _smooth_auc(gaps: Any, tau: float) -> tuple[Any, Any]:
    won = sigmoid_of(gaps * splat(1 / tau))
    return splat(0) - won, won * (won - splat(1)) * splat(1 / tau)


@inlined
def _bpr(gaps: Any) -> tuple[Any, Any]:
    """With e = exp(-|gap|), log(1 + e) is twice the series of atanh(e / (2 + e))."""
    zero = splat(0)
    small = exp(zero - at_least(gaps, zero - gaps))
    z, series = small / (splat(2) + small), splat(1 / 13)
    for power in (11, 9, 7, 5, 3, 1):
        series = series * z * z + splat(1 / power)
    return at_least(zero - gaps, zero) + splat(2) * z * series, zero - sigmoid_of(zero - gaps)

"""Bootstrap intervals, for about the cost of measuring once.

Each metric is written as a ratio of two sums over rows, so a resample only reweights the units'
sums. The same rows always get the same resamples, which makes any two models' paired.
"""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reclick.arrays import Array
from reclick.metrics.sums import RATIOS, Sums
from reclick.metrics.truth import Truth

Floats = NDArray[np.float64]
Interval = list[float] | None

LEVEL = 0.95
RESAMPLES = 1000
FEWEST_UNITS = 10
"""With fewer units of a class, a bootstrap is far too sure of itself, so there is no interval."""

_RANGES = {"gini": (-1, 1), "calibration": (-np.inf, np.inf)} | dict.fromkeys(
    ("logloss", "mae", "rmse"), (0, np.inf)
)


def deviations(truth: Truth, scores: NDArray[Any]) -> dict[str, Floats]:
    """For each metric that can have an interval: its value in each resample, less its own."""
    return deviations_of(Sums(truth, scores, by_bundle=True))


def deviations_of(sums: Sums) -> dict[str, Floats]:
    of = sums.by_bundle
    positives, negatives = (np.count_nonzero(of.get(e, 0)) for e in ("positive", "negative"))
    units = dict.fromkeys(("auc", "logloss"), min(positives, negatives)) | {"gini": positives}
    ratios = {
        name: (of[above], of[below])
        for name, (above, below) in RATIOS.items()
        if sums.ratio(name) is not None and units.get(name, FEWEST_UNITS) >= FEWEST_UNITS
    }
    found = {}
    for name, value, moves in resampled(ratios):
        if name == "rmse":
            moves = np.sqrt(np.maximum(value + moves, 0)) - np.sqrt(value)
        # A pair has two ends, so Gini moves twice as far as its rows' mean, and AUC half that.
        found[name] = moves * (2 if name == "gini" else 1)
    return found


def resampled(ratios: Mapping[str, tuple[Array, Array]]) -> list[tuple[str, float, Floats]]:
    """Each ratio's name, value and deviations, if enough bundles add to its denominator."""
    values, sums = {}, []
    for name, (above, below) in ratios.items():
        if np.count_nonzero(below) >= FEWEST_UNITS and (whole := below.sum()) > 0:
            values[name] = float(above.sum() / whole)
            # Centred and scaled, the sums lose nothing in single precision, which is faster.
            sums += [(above - values[name] * below) / whole, below / whole]
    if not sums:
        return []
    drawn = (np.array(sums, np.float32) @ _resamples(len(sums[0]))).astype(np.float64)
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

"""The few points that a plot of ROC, gain or calibration needs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from reclick.metrics.bootstrap import Floats, interval, resampled
from reclick.metrics.truth import Truth

_POINTS = 64
_BINS = 10


def curves(truth: Truth, scores: Floats) -> dict[str, Any]:
    """`roc` and `gain` have the lists `x` and `y`, or are None where they are undefined."""
    labels, weights = (np.asarray(each, np.float64) for each in (truth.labels, truth.weights))
    # Tied rows share a block, so their stretch of a curve is straight.
    _, block = np.unique(-scores, return_inverse=True)
    sizes, positives = np.bincount(block, weights), np.bincount(block, weights * (labels > 0))
    return {
        "roc": _curve(sizes - positives, positives),
        "gain": _curve(sizes, np.bincount(block, weights * labels)) if truth.real else None,
        "calibration": _bins(truth, scores, _bin_of(sizes)[block]) if weights.any() else [],
    }


def _curve(across: NDArray[Any], up: NDArray[Any]) -> dict[str, list[float]] | None:
    if across.sum() <= 0 or up.sum() <= 0:
        return None
    x, y = (np.append(0, np.cumsum(steps)) / steps.sum() for steps in (across, up))
    # Evenly spaced along the curve, which is steepest where it matters most.
    walked = x + np.append(0, np.cumsum(np.abs(up))) / np.abs(up).sum()
    marks = np.searchsorted(walked, np.linspace(0, 2, _POINTS)[:-1])
    points = np.unique([*marks, len(x) - 1])
    return {"x": x[points].round(4).tolist(), "y": y[points].round(4).tolist()}


def _bin_of(sizes: NDArray[Any]) -> Any:
    middle = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    return np.minimum(middle * _BINS, _BINS - 1).astype(np.intp)


def _bins(truth: Truth, scores: Floats, bins: Any) -> list[dict[str, Any]]:
    """Rows of about equal weight, from the lowest scores to the highest."""
    found: dict[str, dict[str, Any]] = {}
    ratios, (bundles, count) = {}, truth.bundles
    for each in range(_BINS - 1, -1, -1):
        rows = np.flatnonzero(bins == each)
        labels, weights = truth.labels[rows], truth.weights[rows].astype(np.float64)
        if weights.any():
            found[str(each)] = {
                "rows": len(rows),
                "predicted": float(np.average(scores[rows], weights=weights)),
                "observed": float(np.average(labels, weights=weights)),
                "interval": None,
            }
            if np.ptp(labels):
                above = np.bincount(bundles[rows], weights * labels, count)
                ratios[str(each)] = above, np.bincount(bundles[rows], weights, count)
    for name, observed, moves in resampled(ratios):
        found[name]["interval"] = interval(observed, moves)
    return list(found.values())

"""Metrics for real-valued labels, such as lifetime value."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def mae(labels: Floats, scores: Floats, weights: Floats) -> float:
    return float(np.average(np.abs(labels - scores), weights=weights))


def rmse(labels: Floats, scores: Floats, weights: Floats) -> float:
    return float(np.average((labels - scores) ** 2, weights=weights) ** 0.5)


def gini(labels: Floats, scores: Floats, weights: Floats) -> float | None:
    """The labels' Gini in the scores' order, over that in their own. None if all are equal."""
    if np.ptp(labels[weights > 0]) == 0:
        return None
    return _concentration(labels, scores, weights) / _concentration(labels, labels, weights)


def _concentration(labels: Floats, order_by: Floats, weights: Floats) -> float:
    _, block = np.unique(order_by, return_inverse=True)
    sizes = np.bincount(block, weights)
    middle_rank = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    return float(np.bincount(block, weights * labels) @ (middle_rank - 0.5))

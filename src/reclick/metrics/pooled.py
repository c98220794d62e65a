"""Metrics over all rows taken together."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_TINY = np.finfo(np.float64).eps


def auc(
    labels: NDArray[Any], scores: NDArray[Any], weights: NDArray[Any] | None = None
) -> float | None:
    """The chance that a positive outscores a negative, a tie counting half. None with one class."""
    weights = np.ones(len(labels)) if weights is None else weights
    _, block = np.unique(scores, return_inverse=True)
    positive = np.bincount(block, weights * labels)
    negative = np.bincount(block, weights * (1 - labels))
    pairs = positive.sum() * negative.sum()
    if pairs == 0:
        return None
    return float((positive * (np.cumsum(negative) - negative / 2)).sum() / pairs)


def logloss(labels: NDArray[Any], scores: NDArray[Any], weights: NDArray[Any]) -> float:
    """Mean binary cross-entropy of probabilities, in nats."""
    given_to_truth = np.where(labels > 0, scores, 1 - scores)
    return float(np.average(-np.log(np.maximum(given_to_truth, _TINY)), weights=weights))


def calibration(labels: NDArray[Any], scores: NDArray[Any], weights: NDArray[Any]) -> float | None:
    """Predicted over observed positives; 1 is right on average. None with no positive."""
    observed = (weights * labels).sum()
    return float((weights * scores).sum() / observed) if observed > 0 else None

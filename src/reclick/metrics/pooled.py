"""Metrics over all rows taken together."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from reclick.metrics import pieces

_TINY = np.finfo(np.float64).eps


def auc(
    labels: NDArray[Any], scores: NDArray[Any], weights: NDArray[Any] | None = None
) -> float | None:
    """The chance that a positive outscores a negative, a tie counting half. None with one class."""
    wins = positives = negatives = 0.0
    for at in pieces.by_key(scores):
        own, truth = 1.0 if weights is None else weights[at], labels[at].astype(np.float64)
        _, block = np.unique(scores[at], return_inverse=True)
        positive, negative = np.bincount(block, own * truth), np.bincount(block, own * (1 - truth))
        wins += (positive * (negatives + np.cumsum(negative) - negative / 2)).sum()
        positives, negatives = positives + positive.sum(), negatives + negative.sum()
    return float(wins / (positives * negatives)) if positives * negatives else None


def logloss(labels: NDArray[Any], scores: NDArray[Any], weights: NDArray[Any]) -> float:
    """Mean binary cross-entropy of probabilities, in nats."""
    total = 0.0
    for at in pieces.in_order(len(labels)):
        given_to_truth = np.where(labels[at] > 0, scores[at], 1 - scores[at])
        total -= (weights[at] * np.log(np.maximum(given_to_truth, _TINY))).sum()
    return float(total / weights.sum())


def calibration(labels: NDArray[Any], scores: NDArray[Any], weights: NDArray[Any]) -> float | None:
    """Predicted over observed positives; 1 is right on average. None with no positive."""
    observed = (weights * labels).sum()
    return float((weights * scores).sum() / observed) if observed > 0 else None

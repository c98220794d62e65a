"""Turning a model's raw scores on held-out rows into its calibration and its metrics."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from reclick.data import Samples
from reclick.metrics import Metric, Metrics
from reclick.metrics.bootstrap import deviations
from reclick.metrics.truth import Truth
from reclick.model.parts import Parts
from reclick.training.stopping import merit

Scores = NDArray[np.float64]

_MOST_ROWS_OF_A_CLASS = 1_000_000


class Measured(NamedTuple):
    samples: Samples
    raw: Scores
    metrics: Metrics


def measured(parts: Parts, samples: Samples, raw: Scores, recalibrate: bool) -> Measured:
    if recalibrate:
        rows, weights = _enough_to_calibrate(samples)
        labels = samples.labels[rows, 0].astype(np.float64)
        parts.calibration = parts.calibration.fitted(raw[rows], labels, weights)
    return Measured(samples, raw, parts.measure(samples, parts.calibration(raw)))


def merit_of(parts: Parts, samples: Samples, metric: Metric, raw: Scores) -> float:
    return merit(metric, parts.measure(samples, parts.calibration(raw))[metric])


def noise_between(
    parts: Parts, samples: Samples, metric: Metric, one: Scores, other: Scores
) -> float:
    """The standard error of the metric's paired difference, or 0 with too few rows to tell."""
    real = parts.pipeline.schema.real_labels
    truth = Truth(samples.labels[:, 0], samples.weights, samples.users, samples.groups, real)
    ours, theirs = (deviations(truth, parts.calibration(raw)).get(metric) for raw in (one, other))
    return 0.0 if ours is None or theirs is None else float(np.std(ours - theirs))


def _enough_to_calibrate(samples: Samples) -> tuple[NDArray[np.intp], Scores]:
    """All the rows, or a share of each class that has very many, weighted to stand for it."""
    positive = samples.positive.view(np.uint8)
    shares = (_MOST_ROWS_OF_A_CLASS / np.bincount(positive, minlength=2).clip(1)).clip(max=1)
    chances = np.random.default_rng(0).random(len(positive), np.float32)
    rows = np.flatnonzero(chances < shares.astype(np.float32)[positive])
    return rows, samples.weights[rows] / shares[positive[rows]]

"""A model's raw scores on held-out rows, and the calibration and metrics that follow."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from reclick.data import Pipeline, Rows, Samples
from reclick.evaluation.evidence import measure, truth_of
from reclick.evaluation.outcomes import deciding, shares_in_the_mean, together
from reclick.metrics import Metric, Metrics
from reclick.metrics.bootstrap import deviations
from reclick.metrics.catalogue import Hits
from reclick.metrics.summary import CATALOGUE_METRICS
from reclick.model.calibration import Calibration
from reclick.recommendation.baselines import Baselines, of_catalogue, of_rows
from reclick.recommendation.next_period import Shortlists
from reclick.training.results import objective

Scores = NDArray[np.float64]

_MOST_ROWS_OF_A_CLASS = 1_000_000


@dataclass(frozen=True)
class Measured:
    """A model's raw scores on held-out samples, and the pipeline that encoded those."""

    pipeline: Pipeline
    samples: Samples
    raw: Scores
    """Of the samples, of any shortlists, and then of the samples for each further outcome."""
    calibration: Calibration
    shortlists: Shortlists | None = None

    @cached_property
    def outcome_scores(self) -> list[Scores]:
        """The calibrated scores of the samples."""
        each = self.calibration.each
        return [c(raw) for c, raw in zip(each, _by_outcome(self.raw, self.samples), strict=True)]

    @property
    def scores(self) -> Scores:
        return self.outcome_scores[0]

    @cached_property
    def hits(self) -> Hits | None:
        if self.shortlists is None:
            return None
        return self.shortlists.hits(self.raw[len(self.samples) :][: len(self.shortlists.users)])

    @cached_property
    def metrics(self) -> Metrics:
        each = enumerate(self.outcome_scores)
        metrics = together(
            self.pipeline,
            self.samples,
            [measure(self.pipeline, self.samples, s, n) for n, s in each],
        )
        if self.shortlists is None or self.hits is None:
            return metrics
        return self.hits.metrics | self.shortlists.period.facts | metrics

    @cached_property
    def deviations(self) -> dict[str, Scores]:
        """Each metric's, under the bootstrap."""
        return self._deviations_of(0) | (self.hits.deviations if self.hits else {})

    def _deviations_of(self, outcome: int) -> dict[str, Scores]:
        truth = truth_of(self.samples, self.pipeline, outcome)
        return deviations(truth, self.outcome_scores[outcome])

    def _deciding_deviations(self, metric: Metric) -> Scores | None:
        if self.hits and metric in CATALOGUE_METRICS:
            return self.hits.deviations.get(metric)
        if metric not in self.metrics.get("mean", ()):
            return self.deviations.get(metric)
        weights = dict(enumerate(shares_in_the_mean(self.pipeline, self.samples)))
        each = {at: self._deviations_of(at).get(metric) for at in weights if weights[at]}
        if not (found := {at: moves for at, moves in each.items() if moves is not None}):
            return None
        return np.asarray(np.average([*found.values()], 0, [weights[at] for at in found]))

    def baselines(self, rows: Rows, part: int) -> Baselines:
        """`rows` are those that the samples were made from."""
        if self.shortlists and self.hits:
            return of_catalogue(self.shortlists.period, self.hits)
        return of_rows(self.pipeline, rows, part, self.samples, self.scores)

    def objective_of(self, raw: Scores, metric: Metric) -> float:
        """How other scores would do on the same samples."""
        other = replace(self, raw=raw)
        hits = other.hits if metric in CATALOGUE_METRICS else None
        return objective(metric, deciding((hits or other).metrics, metric))

    def noise_against(self, other: Scores, metric: Metric) -> float:
        """The standard error of the metric's paired difference, or 0 with too few rows to tell."""
        ours, theirs = (
            each._deciding_deviations(metric) for each in (self, replace(self, raw=other))
        )
        return 0.0 if ours is None or theirs is None else float(np.std(ours - theirs))


def _by_outcome(raw: Scores, samples: Samples) -> list[Scores]:
    size, others = len(samples), samples.labels.shape[1] - 1
    return [raw[:size], *raw[len(raw) - others * size :].reshape(others, size)]


def recalibrated(calibration: Calibration, samples: Samples, raw: Scores) -> Calibration:
    """`raw` is laid out as in `Measured`."""
    each = enumerate(zip(calibration.each, _by_outcome(raw, samples), strict=True))
    return Calibration.of(
        [_fitted(c, samples.of_outcome(at), own) if c.refit else c for at, (c, own) in each]
    )


def _fitted(calibration: Calibration, samples: Samples, raw: Scores) -> Calibration:
    """A class with very many rows is sampled, and the sample weighted to stand for all of it."""
    positive = samples.positive.view(np.uint8)
    shares = (_MOST_ROWS_OF_A_CLASS / np.bincount(positive, minlength=2).clip(1)).clip(max=1)
    chances = np.random.default_rng(0).random(len(positive), np.float32)
    rows = np.flatnonzero((chances < shares.astype(np.float32)[positive]) & (samples.weights > 0))
    labels = samples.labels[rows, 0].astype(np.float64)
    return calibration.fitted(raw[rows], labels, samples.weights[rows] / shares[positive[rows]])


def with_negatives_restored(held_out: Samples, train: Samples, rate: float) -> Samples:
    """Weight up the negatives of held-out rows, if they were down-sampled as training's were.

    They are taken to be so if their odds of a click are nearer to those than to the full log's.
    """
    is_sampled = held_out.items is not None
    if rate == 1 or not (is_sampled or _odds(held_out) > _odds(train) * rate**0.5):
        return held_out
    restored = np.where(held_out.positive, 1, 1 / rate).astype(np.float32)
    return replace(held_out, weights=held_out.weights * restored)


def _odds(samples: Samples) -> float:
    samples = samples.of_outcome(0)
    positives = float(samples.weights @ samples.labels[:, 0])
    return positives / max(float(samples.weights.sum()) - positives, 1.0)

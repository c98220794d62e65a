"""What each part of the inputs is worth: the loss in a metric when it is shuffled."""

from contextlib import suppress
from typing import Any

import numpy as np

from reclick.arrays import Indices
from reclick.data import Samples, Spelled, parts_of
from reclick.errors import InputError, suggest
from reclick.evaluation.evidence import sampling_of, truth_of
from reclick.kernels.blas import one_numpy_thread
from reclick.metrics import METRICS, Metric, Metrics, is_better
from reclick.metrics.bootstrap import Floats, deviations_of, interval
from reclick.metrics.summary import metrics_of
from reclick.metrics.sums import Sums
from reclick.model.predictor import Predictor

Importance = dict[str, Any]

_MOST_ROWS = 50_000
_FEWEST_ROWS, _MOST_SCORED, _TRAINED_A_SCORED = 500, 300_000, 2
_ORDERED: list[Metric] = [name for name in METRICS if name != "calibration"]
"""A shuffle leaves the mean score about as it was."""


@one_numpy_thread()
def importance(
    predictor: Predictor, samples: Samples, usual: str, stated: str | None = None,
    outcome: int = 0, most: int = _MOST_ROWS,
) -> Importance:  # fmt: skip
    """In the `stated` metric, or else the `usual` one if the rows have it. Largest first."""
    truth = truth_of(samples, predictor.pipeline, outcome)
    places = truth.at_most(most)
    truth, inputs = truth.take(places), Spelled.of(predictor.pipeline.as_read(samples), places)

    def measured(each: Spelled) -> tuple[Metrics, dict[str, Floats]]:
        sums = Sums(truth, predictor.outcome_scores(each.samples)[:, outcome], by_bundle=True)
        return metrics_of(sums), deviations_of(sums)

    whole, moves = measured(inputs)
    if truth.real != predictor.pipeline.schema.real_labels:
        usual = "gini" if truth.real else "auc"
    metric = _metric(whole, usual, stated)
    sign, donors = 1 if is_better(metric, 1, 0) else -1, _donors(truth.groups, len(places))
    losses, intervals = {}, {}
    for name, part in parts_of(predictor.pipeline).items():
        without, their_moves = measured(inputs.exchanged(part, donors))
        losses[name] = sign * (whole[metric] - without[metric]) + 0.0
        paired = sign * (moves[metric] - their_moves[metric]) if metric in moves else None
        intervals[name] = interval(losses[name], paired)
    order = sorted(losses, key=lambda name: -losses[name])
    return {
        "metric": metric,
        "value": whole[metric],
        "rows": whole["rows"],
        **sampling_of(samples),
        "importance": {name: losses[name] for name in order},
        "intervals": {name: intervals[name] for name in order},
    }


def for_a_report(predictor: Predictor, samples: Samples, metric: str, trained: int) -> Metrics:
    """On so few rows that it takes a small part of the time that `trained` rows took, or none."""
    most = min(trained // _TRAINED_A_SCORED, _MOST_SCORED) // len(parts_of(predictor.pipeline))
    if min(most, len(samples)) < _FEWEST_ROWS:
        return {}
    with suppress(InputError):
        return {"explained": importance(predictor, samples, metric, most=min(most, _MOST_ROWS))}
    return {}


def _metric(found: Metrics, usual: str, stated: str | None) -> Metric:
    if stated is not None and stated not in _ORDERED:
        raise InputError(f"explain cannot measure {stated!r}. {suggest(stated, _ORDERED)}")
    wanted = [stated] if stated else [usual, "rmse", "auc", "logloss"]
    defined = {str(name): name for name in _ORDERED if found[name] is not None}
    if not (usable := [defined[name] for name in wanted if name in defined]):
        name = stated or "auc"
        hint = f"Choose one of {', '.join(defined)}." if defined else "Give other rows."
        raise InputError(f"These rows have no {name}: {found['undefined'][name]}. {hint}")
    return usable[0]


def _donors(groups: Indices | None, size: int) -> Indices:
    """The rows of a request draw from one other request, so what they shared stays shared."""
    random, alone = np.random.default_rng(0), -1 - np.arange(size)
    codes = alone if groups is None else np.where(groups < 0, alone, groups)
    _, own, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    other = random.permutation(len(sizes))[own]
    places = (np.cumsum(sizes) - sizes)[other] + random.integers(sizes[other])
    return np.argsort(own, kind="stable")[places]

"""The metrics of several outcomes as one result, and the figure that chooses among passes."""

from collections.abc import Sequence

import numpy as np

from reclick.data import Pipeline, Samples
from reclick.metrics import METRICS, Metrics


def together(pipeline: Pipeline, samples: Samples, each: Sequence[Metrics]) -> Metrics:
    """The first outcome's, with all of them under `outcomes` and their weighted `mean`."""
    if not (outcomes := pipeline.schema.outcomes):
        return each[0]
    mean, shares = {}, shares_in_the_mean(pipeline, samples)
    for name in METRICS:
        weighted = zip(each, shares, strict=True)
        if found := [(m[name], share) for m, share in weighted if share and m[name] is not None]:
            values, weights = zip(*found, strict=True)
            mean[name] = float(np.average(values, weights=weights))
    by_name = {}
    for outcome, metrics, labels in zip(outcomes, each, samples.labels.T, strict=True):
        counts = {"rows": int(np.sum(~np.isnan(labels))), "positives": int(np.sum(labels > 0))}
        by_name[outcome.name] = metrics | counts
    return each[0] | {"outcomes": by_name, "mean": mean}


def shares_in_the_mean(pipeline: Pipeline, samples: Samples) -> list[float]:
    """An outcome's weight, times the root of the size of its rarer class.

    A rare outcome's metric swings the most, and in a plain mean its luck would choose the pass.
    """
    sizes = [min(np.sum(each > 0), np.sum(each <= 0) or len(each)) for each in samples.labels.T]
    return [w * float(n) ** 0.5 for w, n in zip(pipeline.outcome_weights, sizes, strict=True)]


def deciding(metrics: Metrics, metric: str) -> float | None:
    """With several outcomes, the mean over those that have the metric."""
    value: float | None = metrics.get("mean", {}).get(metric, metrics.get(metric))
    return value

"""Every metric at once, with the reason for each that is undefined."""

from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from reclick import arrays
from reclick.metrics.sums import Sums, from_ratio
from reclick.metrics.truth import Truth

RowMetric = Literal[
    "auc", "logloss", "user_auc", "gauc", "request_auc", "mrr", "hit@10", "precision@10",
    "ndcg@10", "calibration", "mae", "rmse", "gini",
]  # fmt: skip
CatalogueMetric = Literal["catalogue_ndcg", "catalogue_recall"]
Metric = Literal[RowMetric, CatalogueMetric]
METRICS: tuple[Metric, ...] = get_args(RowMetric)
"""Those that any scored rows have."""
CATALOGUE_METRICS: tuple[Metric, ...] = get_args(CatalogueMetric)
"""Those that only a later period of an event log has."""

Metrics: TypeAlias = dict[str, Any]
"""Each metric by name, the counts behind them, and `undefined`: the reason for each None."""

OTHER_LABELS = "it is for another kind of label"
NO_REQUESTS = "the rows are in no requests"


def summarize(
    labels: NDArray[Any],
    scores: NDArray[Any],
    *,
    weights: NDArray[Any] | None = None,
    users: NDArray[Any] | None = None,
    groups: NDArray[Any] | None = None,
    real: bool = False,
) -> Metrics:
    """Measure probabilities against 0/1 labels, or with `real`, predicted against true values.

    For values, the metrics of order take "above zero" as the positive class.

    `users` and `groups` are integer codes, negative where unknown. The per-user AUCs go by user
    and the ranking metrics by group; either stands in when the other is absent. `request_auc` needs
    groups. A row of weight zero counts nowhere.
    """
    weights = arrays.constant(len(labels), 1, np.float32) if weights is None else weights
    return measure(Truth(np.asarray(labels), np.asarray(weights), users, groups, real), scores)


def measure(truth: Truth, scores: NDArray[Any]) -> Metrics:
    return metrics_of(Sums(truth, np.asarray(scores)))


def auc(
    labels: NDArray[Any], scores: NDArray[Any], weights: NDArray[Any] | None = None
) -> float | None:
    """The chance that a positive outscores a negative, a tie counting half. None with one class."""
    found: float | None = summarize(labels, scores, weights=weights)["auc"]
    return found


def metrics_of(sums: Sums) -> Metrics:
    real, users = sums.truth.real, int(sums.totals["users"])
    values = {
        name: None if (ratio := sums.ratio(name)) is None else from_ratio(name, ratio)
        for name in METRICS
    }
    reasons = {
        "auc": "the rows have one class" if sums.totals["weight"] else "no row has any weight",
        "calibration": "the labels add up to 0 or less" if real else "no row is positive",
        **dict.fromkeys(("logloss", "mae", "rmse"), "no row has any weight"),
        "gini": "every label is the same",
        **dict.fromkeys(("logloss",) if real else ("mae", "rmse", "gini"), OTHER_LABELS),
    }
    if not sums.truth.has_requests:
        reasons["request_auc"] = NO_REQUESTS
    no_lists = (
        "no user or group has both classes"
        if users + sums.one_class_users
        else "there is no user or group column"
    )
    return {
        **{str(name): value for name, value in values.items()},
        "rows": sums.truth.rows,
        "users": users,
        "one_class_users": sums.one_class_users,
        "longest_list": sums.longest_list,
        "undefined": {
            name: reasons.get(name, no_lists) for name in METRICS if values[name] is None
        },
    }


def is_better(metric: Metric, value: float, than: float) -> bool:
    if metric == "calibration":
        return abs(value - 1) < abs(than - 1)
    return value < than if metric in ("logloss", "mae", "rmse") else value > than

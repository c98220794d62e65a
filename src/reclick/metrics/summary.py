"""Every metric at once, with the reason for each that is undefined."""

from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from reclick.metrics import pooled
from reclick.metrics import values as real_values
from reclick.metrics.ranking import RankedLists

Metric = Literal[
    "auc", "logloss", "user_auc", "gauc", "mrr", "hit@10", "precision@10", "ndcg@10",
    "calibration", "mae", "rmse", "gini",
]  # fmt: skip
METRICS: tuple[Metric, ...] = get_args(Metric)

Metrics: TypeAlias = dict[str, Any]
"""Each metric by name, the counts behind them, and `undefined`: the reason for each None."""

OTHER_LABELS = "it is for another kind of label"

_CUT_OFF = 10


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
    and the ranking metrics by group; either stands in when the other is absent. A row of weight
    zero counts nowhere.
    """
    labels, scores = np.asarray(labels, np.float64), np.asarray(scores, np.float64)
    weights = np.ones(len(labels)) if weights is None else np.asarray(weights, np.float64)

    positive = (labels > 0).astype(np.float64)

    def ranked(lists: NDArray[Any] | None) -> RankedLists | None:
        if lists is None or not (counted := (lists >= 0) & (weights > 0)).any():
            return None
        return RankedLists(positive[counted], scores[counted], lists[counted], weights[counted])

    by_user, by_group = ranked(users), ranked(groups)
    by_user, by_group = by_user or by_group, by_group or by_user

    values: Metrics = dict.fromkeys(METRICS)
    if weights.sum() > 0:
        values["auc"] = pooled.auc(positive, scores, weights)
        values["calibration"] = pooled.calibration(labels, scores, weights)
        if real:
            values["mae"] = real_values.mae(labels, scores, weights)
            values["rmse"] = real_values.rmse(labels, scores, weights)
            values["gini"] = real_values.gini(labels, scores, weights)
        else:
            values["logloss"] = pooled.logloss(labels, scores, weights)
    if by_user and len(by_user.sizes):
        each = by_user.auc()
        values["user_auc"] = float(each.mean())
        values["gauc"] = float(np.average(each, weights=by_user.sizes))
    if by_group and len(by_group.sizes):
        values["mrr"] = float(by_group.reciprocal_rank().mean())
        values["hit@10"] = float(by_group.hit(_CUT_OFF).mean())
        values["precision@10"] = float(by_group.precision(_CUT_OFF).mean())
        values["ndcg@10"] = float(by_group.ndcg(_CUT_OFF).mean())

    reasons = {
        "auc": "the rows have one class" if weights.any() else "no row has any weight",
        "calibration": "the labels add up to 0 or less" if real else "no row is positive",
        **dict.fromkeys(("logloss", "mae", "rmse"), "no row has any weight"),
        "gini": "every label is the same",
        **dict.fromkeys(("logloss",) if real else ("mae", "rmse", "gini"), OTHER_LABELS),
    }
    no_lists = (
        "no user or group has both classes" if by_user else "there is no user or group column"
    )
    return {
        **values,
        "rows": len(labels),
        "users": len(by_user.sizes) if by_user else 0,
        "one_class_users": by_user.skipped if by_user else 0,
        "longest_list": int(by_group.sizes.max(initial=0)) if by_group else 0,
        "undefined": {
            name: reasons.get(name, no_lists) for name in METRICS if values[name] is None
        },
    }


def is_better(metric: Metric, value: float, than: float) -> bool:
    if metric == "calibration":
        return abs(value - 1) < abs(than - 1)
    return value < than if metric in ("logloss", "mae", "rmse") else value > than

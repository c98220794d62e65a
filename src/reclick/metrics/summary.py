"""Every metric at once, with the reason for each that is undefined."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from reclick.metrics import pieces, pooled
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

    positive = labels > 0
    if users is None or not ((users >= 0) & (weights > 0)).any():
        users = groups
    if groups is None or not ((groups >= 0) & (weights > 0)).any():
        groups = users
    by_user, by_group = _ListTotals(), _ListTotals()
    for ranked in _ranked(positive, scores, users, weights):
        by_user.add_aucs(ranked)
        if groups is users:
            by_group.add_ranks(ranked)
    for ranked in _ranked(positive, scores, None if groups is users else groups, weights):
        by_group.add_ranks(ranked)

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
    values |= by_user.means() | by_group.means()

    reasons = {
        "auc": "the rows have one class" if weights.any() else "no row has any weight",
        "calibration": "the labels add up to 0 or less" if real else "no row is positive",
        **dict.fromkeys(("logloss", "mae", "rmse"), "no row has any weight"),
        "gini": "every label is the same",
        **dict.fromkeys(("logloss",) if real else ("mae", "rmse", "gini"), OTHER_LABELS),
    }
    no_lists = (
        "no user or group has both classes"
        if by_user.lists + by_user.skipped
        else "there is no user or group column"
    )
    return {
        **values,
        "rows": len(labels),
        "users": by_user.lists,
        "one_class_users": by_user.skipped,
        "longest_list": by_group.longest,
        "undefined": {
            name: reasons.get(name, no_lists) for name in METRICS if values[name] is None
        },
    }


def _ranked(
    positive: NDArray[Any], scores: NDArray[Any], lists: NDArray[Any] | None, weights: NDArray[Any]
) -> Iterator[RankedLists]:
    """Some whole lists at a time."""
    if lists is None:
        return
    for at in pieces.by_key(lists):
        if (counted := (lists[at] >= 0) & (weights[at] > 0)).any():
            yield RankedLists(*(each[at][counted] for each in (positive, scores, lists, weights)))


@dataclass
class _ListTotals:
    """Metrics added up over the lists that have both classes."""

    totals: dict[str, float] = field(default_factory=dict)
    lists: int = 0
    rows: int = 0
    longest: int = 0
    skipped: int = 0

    def add_aucs(self, ranked: RankedLists) -> None:
        each = ranked.auc()
        self._add(ranked, {"user_auc": each, "gauc": each * ranked.sizes})

    def add_ranks(self, ranked: RankedLists) -> None:
        cut = {"hit@10": ranked.hit, "precision@10": ranked.precision, "ndcg@10": ranked.ndcg}
        self._add(
            ranked, {"mrr": ranked.reciprocal_rank()} | {n: f(_CUT_OFF) for n, f in cut.items()}
        )

    def _add(self, ranked: RankedLists, values: dict[str, NDArray[Any]]) -> None:
        sizes = ranked.sizes
        self.totals = {name: self.totals.get(name, 0) + each.sum() for name, each in values.items()}
        self.lists, self.rows = self.lists + len(sizes), self.rows + int(sizes.sum())
        self.longest = max(self.longest, int(sizes.max(initial=0)))
        self.skipped += ranked.skipped

    def means(self) -> dict[str, float]:
        return {
            name: float(total / (self.rows if name == "gauc" else self.lists))
            for name, total in self.totals.items()
            if self.lists
        }


def is_better(metric: Metric, value: float, than: float) -> bool:
    if metric == "calibration":
        return abs(value - 1) < abs(than - 1)
    return value < than if metric in ("logloss", "mae", "rmse") else value > than

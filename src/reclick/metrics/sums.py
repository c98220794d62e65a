"""Every metric as a ratio of two sums over rows, which are added up piece by piece.

Kept for each bundle of rows, the same sums give the bootstrap, so no row is ranked twice.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from reclick.arrays import Array, Indices, Places
from reclick.metrics import pieces
from reclick.metrics.ranking import Floats, RankedLists
from reclick.metrics.truth import Truth

RATIOS = {
    "auc": ("pairs in order", "pairs"),
    "logloss": ("loss", "weight"),
    "user_auc": ("user_auc", "users"),
    "gauc": ("gauc", "rows of users"),
    **{n: (n, "groups") for n in ("request_auc", "mrr", "hit@10", "precision@10", "ndcg@10")},
    "calibration": ("score", "label"),
    "mae": ("error", "weight"),
    "rmse": ("squared error", "weight"),
    "gini": ("gaps in order", "gaps"),
}
"""Each metric's two sums. `from_ratio` makes the metric of their ratio."""

_CUT_OFF = 10
_TINY = np.finfo(np.float64).eps


class Sums:
    def __init__(self, truth: Truth, scores: Array, by_bundle: bool = False) -> None:
        self.truth, self._scores = truth, scores
        self.totals: dict[str, float] = defaultdict(float)
        self.by_bundle: dict[str, Floats] = {}
        self.one_class_users = self.longest_list = 0
        self._bundles = truth.bundles if by_bundle else None
        self._add_rows()
        if self.totals["positive"] and self.totals["negative"]:
            self._add_order("pairs in order", scores, of_classes=True)
        if truth.real and _labels_differ(truth):
            self._add_order("gaps in order", scores)
            self._add_order("gaps", truth.labels)
        self._add_lists()

    def ratio(self, metric: str) -> float | None:
        above, below = RATIOS[metric]
        is_defined = above in self.totals and self.totals.get(below, 0) > 0
        return self.totals[above] / self.totals[below] if is_defined else None

    def _add(self, rows: Places, terms: dict[str, Array]) -> None:
        for name, each in terms.items():
            self.totals[name] += float(each.sum())
        if self._bundles is not None:
            bundles, count = self._bundles[0][rows].astype(np.intp), self._bundles[1]
            for name, each in terms.items():
                sums = self.by_bundle.setdefault(name, np.zeros(count))
                sums += np.bincount(bundles, each, count)

    def _of(self, rows: Places) -> tuple[Floats, Floats]:
        truth = self.truth
        return truth.labels[rows].astype(np.float64), truth.weights[rows].astype(np.float64)

    def _add_rows(self) -> None:
        for at in pieces.in_order(len(self.truth)):
            (labels, weights), scores = self._of(at), self._scores[at].astype(np.float64)
            terms: dict[str, Any] = {"weight": 1, "positive": labels > 0, "negative": labels <= 0}
            terms |= {"score": scores, "label": labels}
            if self.truth.real:
                terms |= {"error": abs(labels - scores), "squared error": (labels - scores) ** 2}
            else:
                terms["loss"] = -np.log(np.where(labels > 0, scores, 1 - scores).clip(_TINY))
            self._add(at, {name: weights * each for name, each in terms.items()})
        # Each pair is counted from both of its ends.
        positive, negative = self.totals["positive"], self.totals["negative"]
        self.totals["pairs"] = 2 * positive * negative
        if of := self.by_bundle:
            of["pairs"] = of["positive"] * negative + of["negative"] * positive

    def _add_order(self, name: str, keys: Array, of_classes: bool = False) -> None:
        """For each row, how far its label is above those with a lower key, and below the others.

        The rows are ranked once, as in DeLong's method. A resample's own ranking would differ only
        by a term that shrinks with the square of their number.
        """
        # What lies below the piece, less what lies in it and above it.
        balances = [-self.totals["weight"], -self.totals["positive" if of_classes else "label"]]
        for rows in pieces.by_key(keys):
            own = keys[rows]
            order = np.argsort(own)
            rows = order if isinstance(rows, slice) else rows[order]
            (labels, weights), (starts, sizes) = self._of(rows), pieces.runs(own[order])
            labels = (labels > 0).astype(np.float64) if of_classes else labels
            below_less_above = []
            for at, each in enumerate((weights, weights * labels)):
                tied = each if len(starts) == len(rows) else np.add.reduceat(each, starts)
                through = balances[at] + 2 * np.cumsum(tied)
                below_less_above.append(np.repeat(through - tied, sizes))
                balances[at] = through[-1]
            self._add(rows, {name: weights * (labels * below_less_above[0] - below_less_above[1])})

    def _add_lists(self) -> None:
        """Two AUCs go by user and the other metrics by group. Either stands in for the other."""
        lists = self.truth.lists
        for at, codes in enumerate(lists):
            for ranked, rows in self._ranked(codes):
                ones = np.ones(len(rows))
                if at == 0:
                    each, sizes = ranked.auc(), ranked.sizes
                    terms = {"user_auc": each, "gauc": each * sizes, "rows of users": sizes}
                    self._add(rows, terms | {"users": ones})
                    self.one_class_users += ranked.skipped
                if at == len(lists) - 1:
                    terms = {"groups": ones, "precision@10": ranked.precision(_CUT_OFF)}
                    terms["mrr"], terms["hit@10"] = ranked.first_positive(_CUT_OFF)
                    if self.truth.has_requests and codes is self.truth.groups:
                        terms["request_auc"] = ranked.auc()
                    self._add(rows, terms | {"ndcg@10": ranked.ndcg(_CUT_OFF)})
                    self.longest_list = int(ranked.sizes.max(initial=self.longest_list))

    def _ranked(self, codes: Indices) -> Iterator[tuple[RankedLists, Indices]]:
        """Some whole lists at a time, and one row of each that has both classes."""
        for piece in pieces.by_key(codes):
            counts = (codes[piece] >= 0) & (self.truth.weights[piece] > 0)
            if len(rows := np.flatnonzero(counts) if isinstance(piece, slice) else piece[counts]):
                labels, weights = self._of(rows)
                sizes = self.truth.counts
                own = None if sizes is None else sizes[rows].astype(np.int64)
                ranked = RankedLists(labels > 0, self._scores[rows], codes[rows], weights, own)
                yield ranked, rows[ranked.rows]


def from_ratio(metric: str, ratio: float) -> float:
    if metric == "auc":
        return min(max((1 + ratio) / 2, 0.0), 1.0)
    return float(ratio**0.5) if metric == "rmse" else ratio


def _labels_differ(truth: Truth) -> bool:
    counted = (truth.labels[at][truth.weights[at] > 0] for at in pieces.in_order(len(truth)))
    return len({end for each in counted if len(each) for end in (each.min(), each.max())}) > 1

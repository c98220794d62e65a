"""How the simple rules do on the very users or rows that a model is measured on."""

from collections.abc import Callable
from functools import partial

import numpy as np

from reclick.arrays import Indices
from reclick.data import IdColumn, Picks, Pipeline, Rows, Rules, Samples, item_scores, ranks
from reclick.evaluation.evidence import truth_of
from reclick.metrics import METRICS, Metrics
from reclick.metrics.assessment import assess
from reclick.metrics.bootstrap import Floats
from reclick.metrics.catalogue import TOP, Hits
from reclick.recommendation.next_period import NextPeriod

Baselines = dict[str, Metrics]
"""By the rule's name: its metrics, their `intervals`, and the model's `difference` from them."""

Rule = Callable[[IdColumn, Indices], Picks]
"""It gives at least so many of each user's best."""


def of_catalogue(period: NextPeriod, model: Hits) -> Baselines:
    rules = period.rules
    firsts: dict[str, Rule | None] = {"recently popular": None}
    if rules.has_repeats:
        firsts["own items, then popular"] = lambda users, _: rules.own(users)
    firsts["item neighbours"] = rules.neighbours
    popular = np.argsort(-rules.popularity, kind="stable")
    found = {name: period.hits_of(partial(_top, rules, popular, f)) for name, f in firsts.items()}
    return {
        name: hits.metrics | {"intervals": hits.intervals, "difference": model.less(hits)}
        for name, hits in found.items()
    }


def of_rows(
    pipeline: Pipeline, rows: Rows, part: int, samples: Samples, model: Floats
) -> Baselines:
    """For impressions, or for events that have only their sampled negatives to be ranked with."""
    if (scores := item_scores(pipeline, rows, part, samples)) is None:
        return {}
    found, is_rate = assess(truth_of(samples, pipeline), model, scores), not pipeline.schema.events
    names = [n for n in METRICS if n in found["difference"]]
    names = [n for n in names if is_rate or n not in ("logloss", "calibration")]
    rule: Metrics = {name: found["against"][name] for name in names}
    rule["intervals"] = {name: found["against"]["intervals"][name] for name in names}
    rule["difference"] = {name: found["difference"][name] for name in names}
    return {"the item's click rate" if is_rate else "the item's popularity": rule} if names else {}


def _top(rules: Rules, popular: np.ndarray, first: Rule | None, rows: Rows) -> Picks:
    """The best of the `first` rule. Popular items fill what is left of each list."""
    users = rows.ids("user")
    past = np.empty(0, np.int64) if rules.has_repeats else rules.past(users).pairs
    sizes = np.minimum(TOP + np.bincount(past >> 32, minlength=len(users)), len(popular))
    owners = np.repeat(np.arange(len(users)), sizes)
    listed = [Picks(owners, popular[ranks(owners)], owners).pairs]
    if first is not None:
        listed.insert(0, first(users, sizes).without(past).best(TOP).pairs)
    found, places = np.unique(np.concatenate(listed), return_index=True)
    return Picks.of_pairs(found, -places).without(past)

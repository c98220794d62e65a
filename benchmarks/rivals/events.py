"""The rivals on an event log: three simple rules, and LightGBM on counts and neighbours.

LightGBM learns from the past's last periods, each seen from its start as the future is. It orders
a shortlist of the user's own items, their neighbours and the popular. Times are in periods.
"""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np
import polars as pl
from future_metrics import K
from future_tasks import Task
from rivals.boosting import Examples, boosted
from scipy import sparse

_HALF_LIVES = {"quarter": 0.25, "one": 1, "four": 4, "sixteen": 16, "ever": np.inf}
_PERIODS, _USERS_A_PERIOD, _NEGATIVES_KEPT = 5, 2500, 0.1
_FROM_EACH_SOURCE, _USERS_AT_ONCE = 150, 128
_PAIR = ["user", "item"]


class Log:
    """A task's past, with its users and items numbered from 0."""

    def __init__(self, task: Task) -> None:
        self.repeats, self.items = task.repeats, task.past["item"].unique().sort()
        self.users = pl.concat([task.past["user"], task.users]).unique().sort()
        self.asked = self.users.search_sorted(task.users).to_numpy()
        self.events = task.past.select(
            user=self.users.search_sorted(task.past["user"]),
            item=self.items.search_sorted(task.past["item"]),
            time=(pl.col("time") - task.cut) / task.period,
        )
        table = self.items.to_frame()
        if "item" in task.tables:
            table = table.join(task.tables["item"], on="item", how="left", maintain_order="left")
        codes = table.select(pl.exclude("item", "title").rank("dense").fill_null(0))
        self.attributes = [column.to_numpy() for column in codes]

    def lists(self, scored: pl.DataFrame) -> pl.DataFrame:
        """Each user's best pairs, by their own IDs."""
        rank = pl.col("score").rank("ordinal", descending=True).over("user")
        best = scored.with_columns(rank=rank).filter(pl.col("rank") <= K)
        return best.with_columns(user=self.users[best["user"]], item=self.items[best["item"]])


class Counts:
    """What the log holds before a moment."""

    def __init__(self, log: Log, now: float) -> None:
        self.log, age = log, pl.col("age")
        events = log.events.filter(pl.col("time") < now).with_columns(age=now - pl.col("time"))
        decayed = {name: (0.5 ** (age / life)).sum() for name, life in _HALF_LIVES.items()}
        self.pairs = (
            events.with_columns(behind=age - age.min().over("user"))
            .group_by(_PAIR)
            .agg(
                **decayed, newest=(0.25 ** pl.col("behind")).sum(), last=age.min(), first=age.max()
            )
            .with_columns(once=1.0)
            .sort(_PAIR)
        )
        self.users = self._totals("user")
        shares = pl.col(*_HALF_LIVES, "once")
        self.items = self._totals("item").with_columns(
            shares / shares.sum(), trend=(pl.col("one") + 1) / (pl.col("four") + 4)
        )
        self.popularity = self.items["one"].fill_null(0).to_numpy().astype(np.float32)
        self.matrices = {name: self._matrix(name) for name in ("once", "newest", "one", "sixteen")}

    def _totals(self, key: str) -> pl.DataFrame:
        """A row for each user or item, in order."""
        count = len(self.log.users if key == "user" else self.log.items)
        totals = self.pairs.group_by(key).agg(
            pl.sum(*_HALF_LIVES, "once"),
            pl.min("last"),
            pl.max("first"),
            returns=(pl.sum("ever") + 1) / (pl.len() + 1),
        )
        everyone = pl.select(pl.int_range(count, dtype=pl.UInt32).alias(key))
        return everyone.join(totals, on=key, how="left", maintain_order="left").drop(key)

    def _matrix(self, name: str) -> sparse.csr_array:
        values, *places = (self.pairs[each].to_numpy() for each in (name, *_PAIR))
        shape = len(self.log.users), len(self.log.items)
        return sparse.csr_array((values.astype(np.float32), tuple(places)), shape)

    @cached_property
    def _damped(self) -> sparse.csr_array:
        """Who has what, where busy users and popular items count less."""
        has = self.matrices["once"]
        by_user, by_item = (has.sum(1) + 1) ** -0.5, (has.sum(0) + 3) ** -0.5
        return (has * by_user[:, None] * by_item).tocsr()

    def neighbours(self, users: np.ndarray, weights: str) -> np.ndarray:
        """How often each item goes with each user's own, as a multiple of the user's mean."""
        alike = self._damped @ self.matrices[weights][users].T
        scores = np.ascontiguousarray((self._damped.T @ alike.toarray()).T)
        return scores / (scores.mean(1, keepdims=True) + 1e-12)

    def best(self, users: np.ndarray, scores: np.ndarray, count: int) -> pl.DataFrame:
        """Each user's `count` highest, among the items that may be recommended."""
        shape = len(users), len(self.popularity)
        # Popularity, which is a small share of all, breaks ties.
        scores = np.broadcast_to(scores, shape) + 0.01 * self.popularity
        if not self.log.repeats:
            scores[self.matrices["once"][users].nonzero()] = -np.inf
        items = np.argpartition(-scores, min(count, shape[1] - 1))[:, :count]
        found = {
            "user": np.repeat(users, items.shape[1]),
            "item": items.ravel().astype(np.uint32),
            "score": np.take_along_axis(scores, items, 1).ravel(),
        }
        return pl.DataFrame(found).filter(pl.col("score").is_finite())

    def shortlist(self, users: np.ndarray) -> pl.DataFrame:
        """For sorted users: pairs, with what the neighbours say of each."""
        near = {
            f"near_{weights}": self.neighbours(users, weights) for weights in ("once", "newest")
        }
        sources = [
            self.best(users, s, _FROM_EACH_SOURCE) for s in (*near.values(), self.popularity)
        ]
        if self.log.repeats:
            sources.append(self.pairs.filter(pl.col("user").is_in(users)))
        pairs = pl.concat(each.select(_PAIR) for each in sources).unique().sort(_PAIR)
        places = users.searchsorted(pairs["user"]), pairs["item"].to_numpy()
        return pairs.with_columns(**{name: scores[places] for name, scores in near.items()})

    def features(self, shortlist: pl.DataFrame) -> np.ndarray:
        users, items = (shortlist[key].to_numpy().astype(np.intp) for key in _PAIR)
        own = shortlist.join(self.pairs, on=_PAIR, how="left", maintain_order="left")
        own = own.drop(*_PAIR, "once").with_columns(
            gap=(pl.col("first") - pl.col("last")) / (pl.col("ever") - 1),
            share=pl.col("sixteen") / self.users["sixteen"][users],
        )
        columns = [each.cast(pl.Float32) for each in (own, self.users[users], self.items[items])]
        for codes in self.log.attributes:
            members = sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))
            for weights in ("one", "sixteen"):
                counts = (self.matrices[weights] @ members).sorted_indices()
                columns.append(counts[users, codes[items]])
        return np.column_stack(columns).astype(np.float32)


RULES: dict[str, Callable[[Counts, np.ndarray], np.ndarray]] = {
    "recently popular": lambda counts, _: counts.popularity,
    "own items, then popular": lambda counts, users: counts.matrices["sixteen"][users].toarray(),
    "item neighbours": lambda counts, users: counts.neighbours(users, "once"),
}


def rule_lists(task: Task, rule: str) -> pl.DataFrame:
    counts = Counts(log := Log(task), 0)
    found = (counts.best(users, RULES[rule](counts, users), K) for users in _blocks(log.asked))
    return log.lists(pl.concat(found))


def lightgbm_lists(task: Task, threads: int, seed: int) -> pl.DataFrame:
    log, random = Log(task), np.random.default_rng(seed)
    newest, *older = (_examples(log, -back, random) for back in range(1, _PERIODS + 1))
    trees = boosted(tuple(map(np.concatenate, zip(*older, strict=True))), newest, threads, seed)
    counts = Counts(log, 0)
    pairs = pl.concat(map(counts.shortlist, _blocks(log.asked)))
    scores = trees.predict(counts.features(pairs), num_threads=threads)
    return log.lists(pairs.select(*_PAIR, score=scores))


def _examples(log: Log, start: int, random: np.random.Generator) -> Examples:
    """The shortlists of the users who were active in one period, labelled by what they did."""
    counts = Counts(log, start)
    done = log.events.filter(pl.col("time").is_between(start, start + 1, "left"))
    active = np.intersect1d(done["user"], counts.pairs["user"])
    users = np.sort(random.permutation(active)[:_USERS_A_PERIOD])
    positives = done.select(*_PAIR, label=True).unique()
    pairs = pl.concat(map(counts.shortlist, _blocks(users)))
    labels = pairs.join(positives, on=_PAIR, how="left", maintain_order="left")["label"]
    labels = labels.is_not_null().to_numpy()
    kept = labels | (random.random(len(pairs)) < _NEGATIVES_KEPT)
    return counts.features(pairs.filter(kept)), labels[kept]


def _blocks(users: np.ndarray) -> Iterator[np.ndarray]:
    return (users[at : at + _USERS_AT_ONCE] for at in range(0, len(users), _USERS_AT_ONCE))

"""The events of a later period, as the truth for lists that are made at its start."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from reclick import arrays
from reclick.arrays import Array, Indices
from reclick.data import (
    NO_TIME,
    TRAIN,
    IdColumn,
    Picks,
    Pipeline,
    Rows,
    Rules,
    Samples,
    Schema,
    ranks,
    remembering_batches,
)
from reclick.metrics.bootstrap import Floats
from reclick.metrics.catalogue import TOP, Hits
from reclick.model.predictor import Predictor
from reclick.recommendation.recommender import Recommender, present_of

MOST_USERS = 2000
"""Each pass is validated on a sample of so many."""
_USERS_AT_ONCE = 250
_FINALISTS = 100 * MOST_USERS


@dataclass(frozen=True)
class NextPeriod:
    rules: Rules
    """They see only what came before the period."""
    users: Rows
    """One row for each user who is measured, dated at the start of the period."""
    chosen: Array
    """The users' distinct items of the period, as sorted `Picks.pairs`."""

    @classmethod
    def held_out(cls, pipeline: Pipeline, events: Rows) -> "NextPeriod | str":
        """As `of`, for rows that a run holds out. They must come after all that it trains on."""
        if events.needs_negatives and pipeline.schema.name_of("time") is None:
            return "the log has no time column"
        if events.needs_negatives and not (events.is_timed and is_later(pipeline, events)):
            return "the held-out events are not all later than the training events"
        return cls.of(pipeline, events, MOST_USERS)

    @classmethod
    def of(cls, pipeline: Pipeline, events: Rows, most: int) -> "NextPeriod | str":
        """The period, or the reason why it cannot be measured.

        Users and items count if the log has them before the period. Of more than `most` users, a
        sample is drawn. Events without times start where the log ends.
        """
        if not events.needs_negatives:
            return "the rows are labelled, and not events"
        start = _start(pipeline, events)
        for first in pipeline.schema.outcomes[:1]:
            events = events.filter(events.outcome(first) > 0)
        rules, ids = Rules.of(pipeline, start), events.ids("user")
        items = events.ids("item").among(rules.index)
        counts = arrays.tally(ids.codes, len(ids.keys), items >= 0)[:-1]
        random = np.random.default_rng(pipeline.settings.split.seed)
        codes = _known(rules, ids, random.permutation(np.flatnonzero(counts)), most)
        if not len(codes):
            return "no user with an earlier event chose an item that was known before the period"
        places = np.full(len(ids.keys) + 1, -1, np.int32)
        places[codes] = np.arange(len(codes))
        rows = arrays.where(arrays.gather(places >= 0, ids.codes))
        rows = rows[np.argsort(events.times[rows], kind="stable")]
        owners, items = places[ids.codes[rows]], items[rows]
        firsts = events.take(rows[np.unique(owners, return_index=True)[1]])
        users = _before(firsts, pipeline.schema, start)
        return cls(rules, users, np.unique(Picks(owners, items, items).pairs[items >= 0]))

    @property
    def facts(self) -> dict[str, Any]:
        return {"catalogue_users": len(self.users), "catalogue_items": len(self.rules.items)}

    @property
    def is_in_the_log(self) -> bool:
        """Whether most of the events are among those that a list leaves out as past items."""
        own = self.rules.own(self.users.ids("user"))
        return not self.rules.has_repeats and np.isin(self.chosen, own.pairs).mean() > 0.5

    def hits(self, picks: Picks) -> Hits:
        """Of each user's top 20 among `picks`."""
        top, found = picks.best(TOP), np.zeros((len(self.users), TOP), bool)
        found[top.users, ranks(top.users)] = top.are_among(self.chosen)
        return Hits(found, np.bincount(self.chosen >> 32))

    def hits_of(self, top: Callable[[Rows], Picks]) -> Hits:
        """Of the lists that `top` makes, for a few users at a time."""
        found = []
        for start in range(0, len(self.users), _USERS_AT_ONCE):
            users, items, scores = top(self.users.take(slice(start, start + _USERS_AT_ONCE)))
            found.append((users + start, items, scores))
        return self.hits(Picks(*map(np.concatenate, zip(*found, strict=True))))

    def hits_of_model(self, predictor: Predictor) -> Hits:
        """Of the lists that `recommend` gives."""
        recommender = Recommender(predictor, self.rules, self.rules.has_repeats)
        return self.hits_of(lambda users: recommender.top(users, TOP))

    def for_another(self, pipeline: Pipeline, events: Rows) -> "NextPeriod":
        """The same users, catalogue and truth, with the log of another model."""
        start = _start(pipeline, events)
        users = _before(self.users, pipeline.schema, start)
        return replace(self, rules=Rules.of(pipeline, start, self.rules.items), users=users)


@dataclass(frozen=True)
class Shortlists:
    """A period's candidates. All passes score the same ones, so their scores can be averaged."""

    period: NextPeriod
    users: Indices
    items: Indices
    samples: Samples

    @classmethod
    def of(cls, period: NextPeriod, predictor: Predictor, part: int) -> "Shortlists":
        rules = period.rules
        predictor = replace(predictor, pipeline=replace(predictor.pipeline, muted=False))
        recommender = Recommender(predictor, rules, rules.has_repeats, part, nearest=False)
        found = recommender.shortlist(period.users.ids("user"), TOP)
        return cls(period, *found, recommender.samples(period.users, *found))

    def hits(self, scores: Floats) -> Hits:
        return self.period.hits(Picks(self.users, self.items, scores))

    def finalists(self, scores: Floats) -> Indices:
        """The places of each user's best candidates, in order."""
        most = _FINALISTS // len(self.period.users)
        return Picks(self.users, self.items, scores).places_of_best(most)

    def narrowed(self, places: Indices, pipeline: Pipeline) -> "Shortlists":
        """They are few enough to keep their signals."""
        samples = self.samples.paired(*self.samples.pairs(places))
        samples = remembering_batches(samples, pipeline.own_widths)
        return Shortlists(self.period, self.users[places], self.items[places], samples)


def is_later(pipeline: Pipeline, events: Rows) -> bool:
    """Whether the model was trained on nothing after the first of the events."""
    log, first = pipeline.log, events.times.min()
    return log is None or not np.any(log.times > first, where=log.parts == TRAIN)


def _start(pipeline: Pipeline, events: Rows) -> int:
    first = int(events.times.min()) if pipeline.schema.name_of("time") else NO_TIME
    return present_of(pipeline) if first == NO_TIME else first


def _known(rules: Rules, ids: IdColumn, codes: Indices, most: int) -> Indices:
    """The first `most` of `codes` whose users have an earlier event, sorted."""
    known = codes[:0]
    for at in range(0, len(codes), most):
        some = codes[at : at + most]
        known = np.append(known, some[np.unique(rules.own(IdColumn(some, ids.keys)).users)])
        if len(known) >= most:
            break
    return np.sort(known[:most])


def _before(firsts: Rows, schema: Schema, time: int) -> Rows:
    """Of each user's first event in the period, only the user and a given history predate it."""
    names = [each.name for each in schema.given if each.history_of and firsts.has(each.name)]
    columns = {schema.keys["user"]: firsts.ids("user")} | {n: firsts.column(n) for n in names}
    return Rows.of_columns(schema, columns, len(firsts)).with_times(np.full(len(firsts), time))

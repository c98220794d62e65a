"""The events of a later period, as the truth for lists that are made at its start."""

from dataclasses import dataclass, replace

import numpy as np

from reclick import arrays
from reclick.arrays import Array, Indices
from reclick.data import TRAIN, IdColumn, NumberColumn, Picks, Pipeline, Rows, Rules, Samples
from reclick.metrics.bootstrap import Floats
from reclick.metrics.catalogue import TOP, Hits
from reclick.model.predictor import Predictor
from reclick.recommendation.recommender import Recommender, best, ranks

MOST_USERS = 2000


@dataclass(frozen=True)
class NextPeriod:
    rules: Rules
    """They see only what came before the period."""
    users: Rows
    """One row for each user who is measured, dated at the start of the period."""
    chosen: Array
    """The users' distinct items of the period, as sorted `user << 32 | item`."""

    @classmethod
    def of(cls, pipeline: Pipeline, events: Rows, most: int = MOST_USERS) -> "NextPeriod | str":
        """The period, or the reason why it cannot be measured.

        Users and items count if the log has them before the period. Of more than `most` users, a
        sample is drawn. Events without times start where the log ends.
        """
        if reason := _flaw(pipeline, events):
            return reason
        lag = round(pipeline.settings.history.lag * 1e6)
        start = int(events.times.min()) if events.is_timed else pipeline.latest + lag + 1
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
        return cls(rules, _at(firsts, start), np.unique(_pairs(owners, items)[items >= 0]))

    def hits(self, picks: Picks) -> Hits:
        """Of each user's top 20 among `picks`."""
        users, items, _ = best(picks, TOP)
        found = np.zeros((len(self.users), TOP), bool)
        found[users, ranks(users)] = np.isin(_pairs(users, items), self.chosen)
        return Hits(found, np.bincount(self.chosen >> 32))

    @property
    def sizes(self) -> dict[str, int]:
        return {"catalogue_users": len(self.users), "catalogue_items": len(self.rules.items)}


@dataclass(frozen=True)
class Shortlists:
    """A period's candidates. No weights chose them, so the scores of passes can be averaged."""

    period: NextPeriod
    users: Indices
    items: Indices
    samples: Samples

    @classmethod
    def of(cls, period: NextPeriod, predictor: Predictor, part: int) -> "Shortlists":
        rules = period.rules
        predictor = replace(predictor, pipeline=replace(predictor.pipeline, muted=False))
        recommender = Recommender(predictor, rules, rules.has_repeats, part, nearest=False)
        pairs = recommender.shortlist(period.users.ids("user"), TOP)
        return cls(period, *pairs, recommender.samples(period.users, *pairs))

    def hits(self, scores: Floats) -> Hits:
        return self.period.hits(Picks(self.users, self.items, scores))


def _flaw(pipeline: Pipeline, events: Rows) -> str | None:
    log = pipeline.log
    if not events.needs_negatives:
        return "the rows are labelled, and not events"
    if pipeline.schema.name_of("time") is None:
        return "the log has no time column"
    if log is None:
        return "the model holds no events"
    if np.any(log.times > events.times.min(), where=log.parts == TRAIN):
        return "the events are not all later than those that the model was trained on"
    return None


def _known(rules: Rules, ids: IdColumn, codes: Indices, most: int) -> Indices:
    """The first `most` of `codes` whose users have an earlier event, sorted."""
    known = codes[:0]
    for at in range(0, len(codes), most):
        some = codes[at : at + most]
        known = np.append(known, some[np.unique(rules.own(IdColumn(some, ids.keys)).users)])
        if len(known) >= most:
            break
    return np.sort(known[:most])


def _at(firsts: Rows, time: int) -> Rows:
    """Of a user's first event in the period, only the user and a given history come from before."""
    schema = firsts.schema
    names = [schema.keys["user"], *(each.name for each in schema.given if each.history_of)]
    columns = {name: firsts.column(name) for name in names if firsts.has(name)}
    columns[str(schema.name_of("time"))] = NumberColumn(np.full(len(firsts), time))
    return Rows.of_columns(schema, columns, len(firsts))


def _pairs(users: Indices, items: Indices) -> Array:
    return np.asarray(users.astype(np.int64) << 32 | items)

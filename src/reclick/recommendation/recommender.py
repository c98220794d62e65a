"""Each user's top k: a cheap shortlist from the whole catalogue, which the model then orders."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import torch

from reclick import arrays
from reclick.arrays import Array, Indices
from reclick.arrays.groups import changes
from reclick.arrays.ragged import Ids
from reclick.data import (
    ENTITIES,
    NO_TIME,
    TEST,
    Batch,
    Fresh,
    IdColumn,
    Picks,
    Pipeline,
    Query,
    Rows,
    Rules,
    Samples,
)
from reclick.embeddings import Lookup
from reclick.errors import InputError
from reclick.model.order import Order
from reclick.model.predictor import Predictor

SCORED_WHOLE = 1000
"""A catalogue of up to so many items gets no shortlist."""
_OWN, _NEIGHBOURS, _POPULAR, _NEAREST = 400, 200, 150, 50
"""How many items each source adds to the shortlist for a top 20. A larger k scales them."""
_VALUES_AT_ONCE = 1 << 23
_PAIRS_AT_ONCE = 1 << 18
_MOST_USERS_AT_ONCE = 4096


@dataclass(frozen=True)
class Recommender:
    predictor: Predictor
    rules: Rules
    repeats: bool
    """Whether a user's past items may be recommended."""
    part: int = TEST
    nearest: bool = True
    """Whether shortlists have the nearest embeddings. Without, no weights choose them."""

    def top(self, users: Rows, k: int, whole: bool = False) -> Picks:
        """By user, best first, with raw scores. `users` have their time and any context.

        With `whole`, the model scores every item of the catalogue.
        """
        pairs = self.candidates(users, k, whole)
        return Picks(*pairs, self.predictor.raw_scores(self.samples(users, *pairs))).best(k)

    def candidates(self, users: Rows, k: int, whole: bool = False) -> tuple[Indices, Indices]:
        """As `shortlist`, where the histories that `users` bring count as their own items."""
        listed = self.rules.listed(self.predictor.pipeline, users)
        return self.shortlist(users.ids("user"), k, whole, listed)

    def samples(self, users: Rows, rows: Indices, items: Indices) -> Samples:
        """For pairs of a place among `users` and one in the catalogue."""
        pipeline, (used, places) = self.predictor.pipeline, np.unique(items, return_inverse=True)
        ids = IdColumn.of_keys(self.rules.items.gather(used))
        candidates = Rows.of_columns(pipeline.schema, {pipeline.keys["item"]: ids}, len(used))
        query = Query(users, self.part, candidates, pipeline.schema.item_side)
        return pipeline.samples(query).paired(rows, places)

    def shortlist(
        self, users: IdColumn, k: int, whole: bool = False, listed: Picks | None = None
    ) -> tuple[Indices, Indices]:
        """Pairs of a user and an item, by user. Each has k, if the catalogue has so many for it."""
        rules, scale = self.rules, _scale(k)
        count, everyone = len(rules.items), np.arange(len(users))
        own = rules.own(users) if self.repeats else rules.past(users)
        own = own if listed is None else own.plus(listed)
        past = own.pairs if not self.repeats else np.empty(0, np.int64)
        if whole or _is_scored_whole(rules, count, k):
            pairs = (everyone[:, None] << 32 | np.arange(count)).ravel()
            pairs = pairs[~np.isin(pairs, past)]
            return pairs >> 32, pairs & 0xFFFFFFFF
        returns = own.without(past).among_best(_OWN * scale)
        # Popular items fill the room that own items leave, and make up for those that are barred.
        taken, barred = (np.bincount(e, minlength=len(users)) for e in (returns.users, past >> 32))
        sizes = np.minimum((_POPULAR + _OWN) * scale - taken + barred, count)
        owners = np.repeat(everyone, sizes)
        popular = self._by_popularity[np.arange(len(owners)) - (np.cumsum(sizes) - sizes)[owners]]
        near = rules.neighbours(users, _NEIGHBOURS * scale + barred)
        sources = (
            returns,
            near.without(past).among_best(_NEIGHBOURS * scale),
            Picks(owners, popular, popular).without(past),
            self._nearest(users, own, _NEAREST * scale).without(past),
        )
        pairs = np.sort(np.concatenate([each.pairs for each in sources]))
        pairs = pairs[changes(pairs)]
        return pairs >> 32, pairs & 0xFFFFFFFF

    def with_events_of(self, pipeline: Pipeline, time: int) -> "Recommender":
        """For a request that brings events. What does not depend on those is shared."""
        predictor = replace(self.predictor, pipeline=pipeline)
        return self._with(predictor=predictor, rules=self.rules.with_events_of(pipeline, time))

    def in_order(self, order: Order | None) -> "Recommender":
        return self if order is None else self._with(predictor=replace(self.predictor, order=order))

    def allowing(self, repeats: bool) -> "Recommender":
        return self if repeats == self.repeats else self._with(repeats=repeats)

    def _with(self, **changes: Any) -> "Recommender":
        """For the same weights and the same catalogue."""
        changed = replace(self, **changes)
        vars(changed).update(_by_popularity=self._by_popularity, _item_vectors=self._item_vectors)
        return changed

    @cached_property
    def _by_popularity(self) -> Indices:
        return np.argsort(-self.rules.popularity, kind="stable")

    @cached_property
    def _item_vectors(self) -> Array:
        return self._vectors(
            self.predictor.pipeline.keys["item"], IdColumn.of_keys(self.rules.items)
        )

    def _nearest(self, users: IdColumn, own: Picks, count: int) -> Picks:
        """By the inner product with the user's embedding, plus the mean of the user's items'."""
        if not self.nearest or not (items := self._item_vectors).any():
            return Picks(*np.empty((3, 0), np.intp))
        tastes = np.zeros((len(users), items.shape[1]), np.float32)
        shares = own.scores / np.bincount(own.users, own.scores)[own.users]
        np.add.at(tastes, own.users, items[own.items] * shares[:, None].astype(np.float32))
        if (
            learnt := self._vectors(self.predictor.pipeline.keys["user"], users)
        ).shape == tastes.shape:
            tastes += learnt
        step = max(_VALUES_AT_ONCE // len(items), 1)
        nearest = np.concatenate(
            [
                (torch.from_numpy(tastes[at : at + step]) @ torch.from_numpy(items).T)
                .topk(count)
                .indices
                for at in range(0, len(users), step)
            ]
        ).ravel()
        return Picks(np.repeat(np.arange(len(users)), count), nearest, nearest)

    def _vectors(self, column: str, ids: IdColumn) -> Array:
        """Those of the first bank that scores. None if the network has no one table for them."""
        predictor, (network, bank) = self.predictor, self.predictor.pairs[0]
        lookups = [
            Lookup((field,), lookup.width)
            for lookup in predictor.networks[network].lookups.values()
            for field in lookup.fields
            if field.name == column and lookup.space == "main"
        ]
        rows = np.asarray(predictor.pipeline.encode(column, ids))

        def read(at: slice) -> Array:
            nothing = np.empty((at.stop - at.start, 0), np.float32)
            batch = Batch(len(nothing), {column: Ids(rows[at])}, nothing, nothing, nothing)
            return (
                predictor.banks[bank]
                .lookup({column: lookups[0]}, batch)[column][:, 0]
                .cpu()
                .numpy()
            )

        return arrays.computed(len(ids), read, lookups[0].width) if lookups else np.empty((0, 0))


class Recommenders:
    """A model's recommender as of any time. That of the present is made once."""

    def __init__(self, predictor: Predictor) -> None:
        pipeline = predictor.pipeline
        if absent := [entity for entity in ENTITIES if entity not in pipeline.keys]:
            raise InputError(
                f"This model cannot recommend, since it has no {absent[0]} column. "
                f"Train it with --{absent[0]} COLUMN."
            )
        self.predictor, self.present = predictor, present_of(pipeline)
        rules = Rules.of(pipeline)
        self.has_events = len(rules.log.base) > 0
        self.has_repeats = rules.has_repeats or not self.has_events
        self._newest = Recommender(predictor, rules, self.has_repeats)
        self._last: tuple[int, pl.Series | None, Recommender] = self.present, None, self._newest

    def with_fresh(self, fresh: Fresh) -> "Recommenders":
        """For requests that then bring their user's events, with `Recommender.with_events_of`."""
        old, changed = self._newest, copy(self)
        changed._newest = replace(old, rules=old.rules.with_fresh(fresh.items, fresh.positives))
        added = len(changed._newest.rules.items) - len(old.rules.items)
        vectors = np.pad(old._item_vectors, ((0, added), (0, 0))) if added else old._item_vectors
        vars(changed._newest).update(_item_vectors=vectors)
        changed._last = self.present, None, changed._newest
        return changed

    @property
    def users(self) -> pl.Series:
        return self._newest.rules.users(self.predictor.pipeline)

    def users_at_once(self, k: int, whole: bool, items: pl.Series | None) -> int:
        """How many users `top` may take, so that its memory stays bounded."""
        rules = self._newest.rules
        count = len(rules.items if items is None else items)
        if not (whole or _is_scored_whole(rules, count, k)):
            count = SCORED_WHOLE * _scale(k)
        return min(max(_PAIRS_AT_ONCE // max(count, 1), 1), _MOST_USERS_AT_ONCE)

    def at(
        self, time: int, items: pl.Series | None = None, repeats: bool | None = None
    ) -> Recommender:
        """`items` are distinct, and take the place of the catalogue."""
        time, (last_time, last_items, found) = min(time, self.present), self._last
        if time != last_time or items is not last_items:
            found = self._newest
            if time < self.present:
                found = replace(found, rules=Rules.of(self.predictor.pipeline, time, items))
            elif items is not None:
                found = replace(found, rules=found.rules.over(items))
            self._last = time, items, found
        return found if repeats is None else found.allowing(repeats)


def present_of(pipeline: Pipeline) -> int:
    """The first time at which the newest event counts."""
    if not (pipeline.schema.name_of("time") and pipeline.latest):
        return NO_TIME
    return pipeline.latest + pipeline.settings.history.lag_in_microseconds + 1


def _is_scored_whole(rules: Rules, items: int, k: int) -> bool:
    """Without a log, the rules have nothing to make a shortlist from."""
    return items <= SCORED_WHOLE * _scale(k) or not len(rules.log.base)


def _scale(k: int) -> int:
    return -(-k // 20)

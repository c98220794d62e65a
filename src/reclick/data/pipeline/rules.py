"""The simple rules for recommending: what is popular, the user's own items, and their neighbours.

They give a model its shortlists, and the baselines that it has to beat.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from reclick import arrays
from reclick.arrays import Array, Indices
from reclick.arrays.kernels import pack_slices
from reclick.data.features.signals import Signals
from reclick.data.pipeline.pipeline import Pipeline
from reclick.data.signals.log import SignalLog, refreshes
from reclick.data.signals.neighbours import PROFILE_LENGTH
from reclick.data.signals.reader import newest_of_users
from reclick.data.signals.segment import ITEM, USER, Segment
from reclick.data.store.columns import NO_TIME, IdColumn
from reclick.data.store.index import KeyIndex
from reclick.errors import InputError

_RECENT_SHARE = 0.1
_OWN_OVER_POPULAR = 4
"""A user's own items fade so many times slower than popularity does."""


class Picks(NamedTuple):
    """Some items of the catalogue for each of some users. No pair comes twice."""

    users: Indices
    items: Indices
    scores: Array


@dataclass(frozen=True)
class Rules:
    log: SignalLog
    limit: int
    """They see the rows before this time."""
    items: pl.Series
    """The catalogue."""

    @classmethod
    def of(cls, pipeline: Pipeline, time: int = NO_TIME, items: pl.Series | None = None) -> "Rules":
        """Without `items`, the catalogue is all that the log has before `time`."""
        log, lag = _log_of(pipeline), round(pipeline.settings.history.lag * 1e6)
        limit = NO_TIME if time == NO_TIME or not log.moments else time - lag
        if items is None:
            seen = (each.segment for each in log.segments)
            columns = [
                s.columns[ITEM].take(slice(0, int(s.times.searchsorted(limit)))) for s in seen
            ]
            items = IdColumn.concat(columns).counted().ids
        return cls(log, limit, items)

    def with_events_of(self, pipeline: Pipeline) -> "Rules":
        """For a request that brings events. The catalogue and its popularity stay as they are."""
        newer = replace(self, log=_log_of(pipeline))
        shared = ["popularity", "index", "half_life"] + ["_places"] * (
            newer.log.base is self.log.base
        )
        vars(newer).update({name: getattr(self, name) for name in shared})
        return newer

    @cached_property
    def index(self) -> KeyIndex:
        return KeyIndex(self.items)

    @cached_property
    def _places(self) -> Indices:
        """Where each item of the stored log stands in the catalogue, with -1 for no item."""
        return np.append(self.index.find(self.log.base.columns[ITEM].keys), -1)

    @cached_property
    def half_life(self) -> float:
        """The time that the newest tenth of the rows took."""
        times = self.log.base.times[: self.log.base.times.searchsorted(self.limit)]
        return (
            max(float(times[-1] - times[int((1 - _RECENT_SHARE) * len(times))]), 1)
            if len(times)
            else 1
        )

    @cached_property
    def popularity(self) -> Array:
        """For each item of the catalogue, its positives, of which older ones count less."""
        total, segments = (
            np.zeros(len(self.items) + 1),
            [e.segment.positives for e in self.log.segments],
        )
        seen = [each.take(slice(0, int(each.times.searchsorted(self.limit)))) for each in segments]
        now = max((int(each.times[-1]) for each in seen if len(each)), default=0)
        for each in seen:
            places = each.columns[ITEM].among(self.index)
            for at in arrays.blocks(len(each)):
                np.add.at(total, places[at], np.exp2((each.times[at] - now) / self.half_life))
        return total[:-1]

    def own(self, users: IdColumn) -> Picks:
        """Each user's positives with each item, of which older ones count less."""
        found = []
        for segment in (each.segment.positives for each in self.log.segments):
            owners, places = self._positives(segment, users, NO_TIME)
            rows = segment.take(segment.sorted_by((USER,))[1][places])
            found.append((owners, rows.columns[ITEM].among(self.index), rows.times))
        owners, items, times = map(np.concatenate, zip(*found, strict=True))
        # From each user's last event, so that the items of one who has long been away stay apart.
        last = np.full(len(users), -NO_TIME)
        np.maximum.at(last, owners, times)
        halvings = (times - last[owners]) / (_OWN_OVER_POPULAR * self.half_life)
        return _summed(owners, items, np.exp2(np.maximum(halvings, -30)))

    def neighbours(self, users: IdColumn) -> Picks:
        """The similarities of items to each user's newest positives, added up."""
        log, nothing = self.log, np.empty(0, np.intp)
        found: list[tuple[Array, Array, Array]] = [(nothing, nothing, nothing)]
        lists = log.lists_for(users, np.full(len(users), self.limit))
        for each in log.segments:
            owners, places = self._positives(each.segment.positives, users, PROFILE_LENGTH)
            own = each.profiles(log.base)[places]
            for at in np.unique(lists[lists >= 0]).tolist():
                near, some = log.neighbours(at), (lists[owners] == at) & (own >= 0)
                bounds = near.offsets[own[some]], near.offsets[own[some] + 1]
                items, offsets = pack_slices(near.items, *bounds)
                values, _ = pack_slices(near.similarities, *bounds)
                found.append(
                    (np.repeat(owners[some], np.diff(offsets)), self._places[items], values)
                )
        return _summed(*map(np.concatenate, zip(*found, strict=True)))

    def _positives(self, segment: Segment, users: IdColumn, most: int) -> tuple[Indices, Indices]:
        """Each user's `most` newest: whose each is, and its place among the rows by user."""
        nows = np.full(len(users), self.limit - 1)
        codes, runs = segment.codes(USER, users), segment.sorted_by((USER,))[0]
        starts, stops = newest_of_users(*runs, arrays.plain(codes), nows, most)
        owners = np.repeat(np.arange(len(users)), stops - starts)
        return owners, np.arange(len(owners)) + (stops - np.cumsum(stops - starts))[owners]

    @cached_property
    def has_repeats(self) -> bool:
        """Whether users come back to an item. A stray few in a thousand positives do not count."""
        positives = self.log.base.positives
        if not self.log.moments:
            return bool(
                np.count_nonzero(positives.earlier_in(positives, 1) > 1) > len(positives) / 1000
            )
        return bool(np.count_nonzero(positives.earlier_in(positives)) > len(positives) / 1000)

    @property
    def users(self) -> pl.Series:
        """All that the log has."""
        return IdColumn.concat([e.segment.columns[USER] for e in self.log.segments]).counted().ids


def _summed(users: Indices, items: Indices, values: Array) -> Picks:
    known = items >= 0
    pairs, pair = np.unique(users[known].astype(np.int64) << 32 | items[known], return_inverse=True)
    return Picks(pairs >> 32, pairs & 0xFFFFFFFF, np.bincount(pair, values[known], len(pairs)))


def _log_of(pipeline: Pipeline) -> SignalLog:
    """A model without signals has at most its log of positives, which will do."""
    if isinstance(signals := pipeline.features.get("signals"), Signals):
        return signals.log
    if (log := pipeline.log) is None:
        raise InputError(
            "Recommending needs the events of users with items, and this model holds none. Train "
            "it on a log with a user and an item, without signals=false or carry=false."
        )
    timed = log.times != NO_TIME
    times = log.times if timed.any() else np.zeros(len(timed), np.int64)
    segment = Segment((log.users, log.items), times, np.ones(len(times), bool), log.parts)
    segment = Segment.merged([segment.filter(times != NO_TIME)])
    return SignalLog.of(segment, False, refreshes(segment) if timed.any() else ())

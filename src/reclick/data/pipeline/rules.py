"""The simple rules for recommending: what is popular, the user's own items, and their neighbours.

They give a model its shortlists, and the baselines that it has to beat.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from reclick import arrays
from reclick.arrays import Array, Indices
from reclick.arrays.kernels import pack_slices
from reclick.data.features.signals import Signals
from reclick.data.parse.chunk import stack
from reclick.data.parse.values import distinct
from reclick.data.pipeline.picks import Picks, kth_highest
from reclick.data.pipeline.pipeline import Pipeline
from reclick.data.schema.history_settings import LONGEST, HistorySettings
from reclick.data.schema.roles import ENTITIES
from reclick.data.signals.log import Indexed, SignalLog, refreshes
from reclick.data.signals.neighbours import LIST_LENGTH, PROFILE_LENGTH
from reclick.data.signals.segment import ITEM, USER, Segment
from reclick.data.state.events import EventLog
from reclick.data.state.tables import look_up
from reclick.data.store.columns import NO_TIME, IdColumn, ListColumn
from reclick.data.store.index import KeyIndex
from reclick.data.store.rows import Rows
from reclick.jit import kernel

_RECENT_SHARE = 0.1
_MOST_HALVINGS = 30
_NEWEST = 50
_OWN_OVER_POPULAR = 4
"""A user's own items fade so many times slower than popularity does."""


@dataclass(frozen=True)
class Rules:
    log: SignalLog
    limit: int
    """They see the rows before this time."""
    items: pl.Series
    """The catalogue."""
    lag: int = 0
    """How long before the time of the lists the limit lies."""
    events: EventLog | None = None
    """An update keeps a user's positives longer here than in `log`."""

    @classmethod
    def of(cls, pipeline: Pipeline, time: int = NO_TIME, items: pl.Series | None = None) -> "Rules":
        """Without `items`, the catalogue is all that the log has before `time`."""
        log, lag = _log_of(pipeline), pipeline.settings.history.lag_in_microseconds
        limit = _limit(log, time, lag)
        items = _known(pipeline, log, ITEM, limit) if items is None else items
        return cls(log, limit, items, lag, pipeline.log)

    def over(self, items: pl.Series) -> "Rules":
        """For other distinct items, without another pass over the log."""
        other, popularity = replace(self, items=items), np.append(self.popularity, 0)
        vars(other).update(half_life=self.half_life, popularity=popularity[self.index.find(items)])
        return other

    def with_events_of(self, pipeline: Pipeline, time: int = NO_TIME) -> "Rules":
        """For a request that brings events. The catalogue and its popularity stay as they are."""
        log = _log_of(pipeline)
        if "signals" not in pipeline.features:
            log = self.log.with_newer(log.base)
        newer = replace(self, log=log, limit=_limit(log, time, self.lag))
        vars(newer).update(popularity=self.popularity, index=self.index, half_life=self.half_life)
        if log.base is self.log.base:
            vars(newer).update(_places=self._places)
        return newer

    def with_fresh(self, items: pl.Series, positives: Sequence[EventLog]) -> "Rules":
        """With the newer `items` at the catalogue's end, and the newer `positives` in popularity.

        The newest of those items count as popular, or no shortlist would ever have them.
        """
        new = items.filter(self.index.find(items) < 0)
        fresh = replace(self, items=stack([self.items, new]) if len(new) else self.items)
        index = fresh.index if len(new) else self.index
        before = int(self.log.base.positives.times.max(initial=0))
        now = max([before, *(log.latest for log in positives)]) if self.log.moments else before
        total = np.zeros(len(fresh.items) + 1)
        halvings = min((now - before) / self.half_life, _MOST_HALVINGS)
        total[: len(self.items)] = self.popularity * 2.0**-halvings
        for log in positives:
            ages = (log.times - now).clip(max=0) / self.half_life
            total += np.bincount(log.items.among(index) % len(total), np.exp2(ages), len(total))
        if len(new):
            newest, bar = (
                total[len(self.items) : -1][-_NEWEST:],
                np.sort(total[:-1])[-2 * _NEWEST :],
            )
            np.maximum(newest, bar[0], out=newest)
        own = {"index": index, "half_life": self.half_life, "_places": self._places}
        vars(fresh).update(own, popularity=total[:-1])
        return fresh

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
        for each, owners, places in self._positives(users, NO_TIME):
            segment = each.segment.positives
            rows = segment.take(segment.sorted_by((USER,))[1][places])
            found.append((owners, rows.columns[ITEM].among(self.index), rows.times))
        owners, items, times = map(np.concatenate, zip(*found, strict=True))
        # From each user's last event, so that the items of one who has long been away stay apart.
        last = np.full(len(users), -NO_TIME)
        np.maximum.at(last, owners, times)
        halvings = (times - last[owners]) / (_OWN_OVER_POPULAR * self.half_life)
        return Picks.summed(owners, items, np.exp2(np.maximum(halvings, -_MOST_HALVINGS)))

    def past(self, users: IdColumn) -> Picks:
        """As `own`, with the events that give no signal: those within the lag, and the oldest."""
        unlagged = replace(self, limit=min(self.limit + self.lag, NO_TIME))
        vars(unlagged).update(index=self.index, half_life=self.half_life)
        own = unlagged.own(users)
        if self.events is None:
            return own
        limits, every = np.full(len(users), unlagged.limit), HistorySettings(length=LONGEST)
        starts, stops = self.events.before(users, limits, every)
        codes, offsets = pack_slices(arrays.plain(self.events.items.codes), starts, stops)
        items = IdColumn(codes, self.events.items.keys).among(self.index)
        owners = np.repeat(np.arange(len(users)), np.diff(offsets))
        return own.plus(Picks(owners, items, np.full(len(items), 2.0**-_MOST_HALVINGS)))

    def listed(self, pipeline: Pipeline, users: Rows) -> Picks | None:
        """The items in the histories that the users bring as lists, if the model reads any."""
        found = []
        for column in pipeline.schema.given:
            if column.history_of == pipeline.keys["item"]:
                lists = look_up(users, pipeline.tables, column.name)
                assert isinstance(lists, ListColumn)
                owners = np.repeat(np.arange(len(users)), np.diff(lists.offsets))
                found.append((owners, lists.values.among(self.index), np.ones(len(owners))))
        return Picks.summed(*map(np.concatenate, zip(*found, strict=True))) if found else None

    def neighbours(self, users: IdColumn, most: Indices | None = None) -> Picks:
        """The similarities of items to each user's newest positives, added up.

        With `most`, each user may have no more than so many of the highest, and their ties.
        """
        log, lists = self.log, self.log.lists_for(users, np.full(len(users), self.limit))
        most = np.full(len(users), len(self.items)) if most is None else most.astype(np.int64)
        found = [
            (owners, each.profiles(log.base)[places])
            for each, owners, places in self._positives(users, PROFILE_LENGTH)
        ]
        owners, own = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(owners, kind="stable")
        owners, own, summed = owners[order], own[order], [(np.empty(0, np.int64), np.empty(0))]
        for at in np.unique(lists[lists >= 0]).tolist():
            near, some = log.neighbours(at), (lists[owners] == at) & (own >= 0)
            known = near.offsets, near.items, near.similarities, self._places, len(self.items)
            summed.append(_add_up_lists(*known, owners[some], own[some], most))
        pairs, sums = map(np.concatenate, zip(*summed, strict=True))
        return Picks.of_pairs(pairs, sums).take(np.argsort(pairs))

    def _positives(self, users: IdColumn, most: int) -> Iterator[tuple[Indexed, Indices, Indices]]:
        """Each user's `most` newest: whose each is, and its place among a segment's by user."""
        nows = np.full(len(users), self.limit - 1)
        codes = [each.segment.codes(USER, users) for each in self.log.segments]
        for each, _, starts, stops in self.log.newest_positives(codes, nows, most):
            owners = np.repeat(np.arange(len(users)), stops - starts)
            yield each, owners, np.arange(len(owners)) + (stops - np.cumsum(stops - starts))[owners]

    @cached_property
    def has_repeats(self) -> bool:
        """Whether users come back to an item. A stray few in a thousand positives do not count."""
        returns = self.log.base.positives.returns(wait=1 if self.log.moments else 0)
        return bool(np.count_nonzero(returns) > len(returns) / 1000)

    def users(self, pipeline: Pipeline) -> pl.Series:
        """All that the model knows."""
        return _known(pipeline, self.log, USER, NO_TIME)


@kernel
def _add_up_lists(
    offsets: Array, items: Array, similarities: Array, places: Array, count: int,
    owners: Array, profiles: Array, most: Array,
) -> tuple[Array, Array]:  # fmt: skip
    """Gives pairs of an owner and a place below `count`, and their sums. `owners` are sorted."""
    longest = min(PROFILE_LENGTH * LIST_LENGTH, count)
    mask = 1
    while mask < min(2 * longest, count):
        mask = 2 * mask + 1
    slots, met = np.full(mask + 1, -1, np.int32), np.empty(longest + 1, np.int64)
    totals, room = np.empty(longest + 1), np.empty(longest)
    size = min(len(profiles) * LIST_LENGTH, len(most) * longest) + 1
    pairs, sums, done, end = np.empty(size, np.int64), np.empty(size), 0, 0
    while end < len(owners):
        owner, found = owners[end], 0
        while end < len(owners) and owners[end] == owner:
            for at in range(offsets[profiles[end]], offsets[profiles[end] + 1]):
                place = places[items[at]]
                if place < 0:
                    continue
                slot = place & mask
                while slots[slot] >= 0 and met[slots[slot]] != place:
                    slot = (slot + 1) & mask
                if slots[slot] < 0:
                    slots[slot], met[found], totals[found] = found, place, 0
                    found += 1
                totals[slots[slot]] += similarities[at]
            end += 1
        floor = kth_highest(totals[:found], most[owner], room)
        for at in range(found):
            pairs[done], sums[done] = owner << 32 | met[at], totals[at]
            done += totals[at] >= floor
        slots[:] = -1
    return pairs[:done], sums[:done]


def _limit(log: SignalLog, time: int, lag: int) -> int:
    return NO_TIME if time == NO_TIME or not log.moments else time - lag


def _known(pipeline: Pipeline, log: SignalLog, column: int, limit: int) -> pl.Series:
    """The users or the items that are known before `limit`, sorted."""
    segments = [each.segment for each in log.segments]
    early = (s.columns[column].take(slice(0, int(s.times.searchsorted(limit)))) for s in segments)
    found = [each.counted().ids for each in early]
    if "signals" not in pipeline.features:
        # Only the vocabulary has the IDs without a positive, and it has no times.
        ids = pipeline.encoder.vocabularies[pipeline.keys[ENTITIES[column]]].known
        found.append(ids.filter(KeyIndex(log.base.columns[column].counted().ids).find(ids) < 0))
    return distinct(*found)


def _log_of(pipeline: Pipeline) -> SignalLog:
    """A model without signals has at most its log of positives, which will do."""
    if isinstance(signals := pipeline.features.get("signals"), Signals):
        return signals.log
    columns = (IdColumn.of_keys(pl.Series("id", [], pl.Int64)),) * 2
    times, parts = np.empty(0, np.int64), np.empty(0, np.int8)
    if (log := pipeline.log) is not None:
        columns, times, parts = (log.users, log.items), log.times, log.parts
    is_timed = len(times) > 0 and times.max() != NO_TIME
    times = times if is_timed else np.zeros(len(times), np.int64)
    segment = Segment.merged([Segment(columns, times, np.ones(len(times), bool), parts)])
    return SignalLog.of(segment, False, refreshes(segment) if is_timed else ())

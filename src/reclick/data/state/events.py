"""The log of positive events, from which histories are cut."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick import arrays
from reclick.arrays import Array, Indices, Places
from reclick.arrays.groups import by_group, changes, distinct_pairs
from reclick.arrays.kernels import search_slices
from reclick.data.schema.history_settings import BUILT_LENGTH, HistorySettings
from reclick.data.store.builders import IdColumnBuilder, NumberColumnBuilder
from reclick.data.store.columns import NO_TIME, IdColumn, NumberColumn
from reclick.data.store.index import KeyIndex
from reclick.data.store.rows import Rows
from reclick.data.store.split import TEST, TRAIN


@dataclass(frozen=True)
class EventLog:
    """Events by user, oldest first. Those without a time come last, and enter no history."""

    users: IdColumn
    items: IdColumn
    times: Array
    parts: Array
    floor: int = -NO_TIME
    """The newest time in the whole log, if this one has only some users' events."""

    @classmethod
    def of(cls, parts: Mapping[int, Rows]) -> "EventLog":
        return _sorted([_positives(parts[part], part) for part in sorted(parts)])[0]

    @classmethod
    def from_stored(cls, frames: Iterable[pl.DataFrame]) -> "EventLog":
        users, items, times, parts = (
            IdColumnBuilder(),
            IdColumnBuilder(),
            NumberColumnBuilder(True),
            arrays.Growing(),
        )
        for frame in frames:
            users.add(frame["user"])
            items.add(frame["item"])
            times.add(frame["time"])
            parts.add(frame["part"].to_numpy())
        return cls(users.finish(), items.finish(), times.finish().values, parts.finish())

    def stored(self) -> Iterator[pl.DataFrame]:
        for start in range(0, max(len(self.times), 1), step := arrays.VALUES_A_FILE // 4):
            some = self.take(slice(start, start + step))
            ids = {"user": some.users.series(), "item": some.items.series()}
            yield pl.DataFrame(
                ids | {"time": NumberColumn(some.times).series(), "part": some.parts}
            )

    def take(self, places: Places) -> "EventLog":
        times, parts = arrays.gather(self.times, places), arrays.gather(self.parts, places)
        return EventLog(self.users.take(places), self.items.take(places), times, parts, self.floor)

    def of_users(self, users: IdColumn, newer: Sequence["EventLog"] = ()) -> "EventLog":
        """Their events alone, here and in `newer` logs, at a cost that does not grow with any."""
        own, *others = (log._own(users) for log in (self, *newer))
        if others := [log for log in others if len(log.times)]:
            own = own.with_others(others)
        floor = max(log.latest for log in (self, *newer))
        return EventLog(own.users.compacted(), own.items.compacted(), own.times, own.parts, floor)

    def _own(self, users: IdColumn) -> "EventLog":
        found = np.unique(users.among(self._user_index))
        found = found[found >= 0]
        runs = map(np.arange, self._offsets[found], self._offsets[found + 1])
        return self.take(np.concatenate([np.empty(0, np.intp), *runs]))

    def filter(self, keep: NDArray[np.bool_]) -> "EventLog":
        return self if keep.all() else self.take(arrays.where(keep))

    def seen_by(self, part: int, latest: int) -> "EventLog":
        """A log in which a row of `part`, at `latest` or before, finds no later part's event."""
        times, parts = self.times, self.parts
        leaks = (((parts[at] > part) & (times[at] < latest)).any() for at in self._blocks())
        return self.filter(parts <= part) if any(leaks) else self

    def extended(self, rows: Rows, part: int) -> "EventLog":
        """With the positives of `rows`. An event that it has already takes the earlier part."""
        return self.with_others([_positives(rows, part)], part)

    @classmethod
    def merged(cls, logs: Sequence["EventLog"]) -> "EventLog":
        return _sorted(logs)[0]

    def with_others(self, logs: Sequence["EventLog"], part: int = TEST) -> "EventLog":
        both, order = _sorted([self, *logs])
        keep = np.ones(len(order), bool)
        for _, at in arrays.spans(both._offsets):
            is_new = order[at] >= len(self.times)
            moment = np.cumsum(changes(both.users.codes[at], both.times[at]))
            news, sizes = np.bincount(moment, is_new), np.bincount(moment)
            # Few moments have both old events and new ones.
            shared = np.flatnonzero(((news > 0) & (news < sizes))[moment])
            pairs = moment[shared] << 32 | both.items.codes[at][shared]
            event = np.unique(pairs, return_inverse=True)[1]
            is_known = np.bincount(event, ~is_new[shared])[event] > 0
            earliest = np.full(len(event), part, np.int8)
            np.minimum.at(earliest, event, both.parts[at][shared])
            both.parts[at][shared] = earliest[event]
            keep[at][shared] = ~(is_known & is_new[shared])
        return both.filter(keep)

    def trimmed(self, length: int, start: int | None) -> "EventLog":
        """The events from `start` on, and each user's last `length` before it."""

        def kept(users: slice, at: slice) -> Array:
            times, user = self.times[at], arrays.owners(self._offsets, users)
            old = (times == NO_TIME) | (times < (NO_TIME if start is None else start))
            later_old = np.cumsum(np.bincount(user, old))[user] - np.cumsum(old)
            return np.asarray(~old | (later_old < length))

        return self.filter(arrays.joined(kept(*span) for span in arrays.spans(self._offsets)))

    def _blocks(self) -> Iterator[slice]:
        return arrays.blocks(len(self.times))

    @cached_property
    def _user_index(self) -> KeyIndex:
        return KeyIndex(self.users.keys)

    @cached_property
    def _offsets(self) -> Indices:
        """The last run is that of the anonymous events."""
        counts = arrays.tally(self.users.codes, len(self.users.keys))
        return np.concatenate([[0], np.cumsum(counts)])

    @cached_property
    def latest(self) -> int:
        pieces = (self.times[at] for at in self._blocks())
        latest = max(int(t.max(where=t != NO_TIME, initial=self.floor)) for t in pieces)
        return 0 if latest == -NO_TIME else latest

    def before(
        self, users: IdColumn, times: Array, settings: HistorySettings
    ) -> tuple[Indices, Indices]:
        """Where each row's history starts and stops. A row without a time sees every event."""
        codes, offsets = users.among(self._user_index), self._offsets
        starts, stops = arrays.Growing(), arrays.Growing()
        for at in arrays.blocks(len(codes)):
            user = codes[at]
            first, end = np.where(user >= 0, offsets[user], 0), offsets[user + 1]
            limits = np.where(
                times[at] == NO_TIME, NO_TIME, times[at] - settings.lag_in_microseconds
            )
            found = search_slices(self.times, first, end, limits)
            oldest = np.maximum(first, found - (settings.length or BUILT_LENGTH))
            starts.add(oldest.astype(np.int32))
            stops.add(found.astype(np.int32))
        return starts.finish(), stops.finish()

    @cached_property
    def trained_items(self) -> pl.Series:
        counts = arrays.tally(self.items.codes, len(self.items.keys), self.parts == TRAIN)
        return self.items.keys.gather(np.flatnonzero(counts))

    @cached_property
    def repeats_in_training(self) -> bool:
        return self.has_repeats(TRAIN)

    def has_repeats(self, last_part: int = TEST) -> bool:
        """Whether users come back to an item. A stray few in a thousand events do not count."""
        events = pairs = 0
        for _, at in arrays.spans(self._offsets):
            keep = (self.parts[at] <= last_part) & (self.users.codes[at] >= 0)
            users, items, times = (
                e[at][keep] for e in (self.users.codes, self.items.codes, self.times)
            )
            moments = np.cumsum(changes(users, times) | (times == NO_TIME))
            events += len(distinct_pairs(moments, items))
            pairs += len(distinct_pairs(users, items))
        return events - pairs > 0.001 * events


def _positives(rows: Rows, part: int) -> EventLog:
    """In the order of the rows."""
    rows = rows.with_other_kinds
    rows = rows.filter(rows.positive)
    parts = arrays.constant(len(rows), part, np.int8)
    log = EventLog(rows.ids("user"), rows.ids("item"), rows.times, parts)
    # An anonymous event is in no history, but its item is one that negatives are drawn from.
    return log.filter(((log.users.codes >= 0) | rows.schema.events) & (log.items.codes >= 0))


def _sorted(logs: Sequence[EventLog]) -> tuple[EventLog, Indices]:
    """Also gives the place that each event had, with the logs end to end."""
    log = EventLog(
        IdColumn.concat([each.users for each in logs]),
        IdColumn.concat([each.items for each in logs]),
        arrays.concatenated([each.times for each in logs]),
        arrays.concatenated([each.parts for each in logs]),
        max(each.floor for each in logs),
    )
    order = by_group(log.users.codes, len(log.users.keys), log.times).order
    return log.take(order), order

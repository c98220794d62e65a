"""All that signals are read from: the stored rows, and any newer ones beside them."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np

from reclick import arrays
from reclick.arrays import Array, Indices
from reclick.data.signals.counts import Counts, Decay, Summed
from reclick.data.signals.neighbours import MOST_EVENTS, Neighbours
from reclick.data.signals.segment import ITEM, USER, Key, Runs, Segment, find_run
from reclick.data.store.columns import IdColumn
from reclick.data.store.fingerprint import id_hashes
from reclick.data.store.split import TRAIN
from reclick.jit import kernel

REFRESHES = 10
"""How many sets of neighbour lists a log has: at so many moments, or for so many folds of users."""
_INDEXING_THREADS = 2
"""Each may hold a gigabyte while it makes neighbour lists."""
_INDEXING = threading.Lock()


@dataclass(frozen=True)
class Indexed:
    """A segment, with the sums and neighbour lists that have been asked of it so far."""

    segment: Segment
    hits: Array
    _counts: dict[Key, Summed] = field(default_factory=dict)
    _neighbours: dict[int, Neighbours] = field(default_factory=dict)
    _profiles: list[Indices] = field(default_factory=list)

    def counts(self, key: Key, decay: Decay) -> Summed:
        if key not in self._counts:
            self._counts[key] = Counts.of(self.segment, key, self.hits, decay)
        return self._counts[key]

    def has_earlier(self, new: Segment) -> Array:
        """Whether each of the `new` rows' users has an earlier row here with its item."""
        return new.returns_to(self.segment)

    def profiles(self, base: Segment) -> Indices:
        """The items of the positives, by user and time, as `base` numbers them."""
        if not self._profiles:
            positives = self.segment.positives
            items = positives.columns[ITEM].take(positives.sorted_by((USER,))[1])
            self._profiles.append(arrays.plain(base.codes(ITEM, items)))
        return self._profiles[0]


@dataclass(frozen=True)
class SignalLog:
    """Sums add up over segments, so a request's few events are indexed apart from the rest."""

    segments: tuple[Indexed, ...]
    of_events: bool
    """Every row of an event log is a positive, so there a hit is a user's return to an item."""
    moments: tuple[int, ...]
    """When the neighbour lists are made afresh, from the first segment. Empty without times."""

    @classmethod
    def of(cls, segment: Segment, of_events: bool, moments: tuple[int, ...]) -> "SignalLog":
        return cls((), of_events, moments)._with(segment)

    @property
    def base(self) -> Segment:
        return self.segments[0].segment

    @property
    def whole(self) -> Segment:
        pieces = [each.segment for each in self.segments]
        return Segment.merged(pieces) if pieces[1:] else pieces[0]

    def _with(self, new: Segment) -> "SignalLog":
        return replace(self, segments=(*self.segments, self.indexed(new)))

    def indexed(self, new: Segment) -> Indexed:
        """As the next segment."""
        hits = new.positive
        if self.of_events:
            hits = new.returns()
            for each in self.segments:
                hits |= each.has_earlier(new)
        return Indexed(new, hits)

    def with_newer(self, new: Segment) -> "SignalLog":
        """A row that the log has already counts once."""
        for each in self.segments:
            new = new.filter(~new.found_in(each.segment))
        return self._with(new) if len(new) else self

    def with_trained(self, new: Segment) -> "SignalLog":
        """One segment, in which the rows of `new` are training rows. No row is lost."""
        old = self.whole
        repeated, unknown = old.found_in(new), ~new.found_in(old)
        parts = arrays.computed(len(old), lambda at: np.where(repeated[at], TRAIN, old.parts[at]))
        whole = old.with_parts(parts)
        if unknown.any():
            whole = Segment.merged([whole, new.filter(unknown)])
        elif old is self.base:
            # Only the parts change, so all that is indexed still holds.
            return replace(self, segments=(replace(self.segments[0], segment=whole),))
        moments = self.moments and refreshes(whole, self.moments[-1])
        return SignalLog.of(whole, self.of_events, moments)

    def seen_by(self, part: int, latest: int) -> "SignalLog":
        """A log in which a row of `part`, at `latest` or before, finds no later part's row."""
        for each in (indexed.segment for indexed in self.segments):
            if each.parts[: each.times.searchsorted(latest)].max(initial=TRAIN) > part:
                whole = self.whole
                return SignalLog.of(whole.filter(whole.parts <= part), self.of_events, self.moments)
        return self

    def lists_for(self, users: IdColumn, limits: Array) -> Indices:
        """Which neighbour lists each row reads, or -1. No row's own event is in those."""
        if not self.moments:
            return folds(users)
        moments = np.array(self.moments)
        return arrays.computed(
            len(limits), lambda at: moments.searchsorted(limits[at], "right").astype(np.int8) - 1
        )

    def newest_positives(
        self, users: Sequence[Indices], nows: Array, most: int
    ) -> Iterator[tuple[Indexed, Runs, Indices, Indices]]:
        """Each user's `most` newest up to its now, as slices of each segment's positives by user.

        `users` has the codes of each segment. Later segments count as newer.
        """
        room = np.full(len(nows), most)
        for each, codes in reversed(list(zip(self.segments, users, strict=True))):
            if not len(each.segment.positives) and each is not self.segments[0]:
                continue
            runs = each.segment.positives.sorted_by((USER,))[0]
            starts, stops = _newest_of_users(*runs, arrays.plain(codes), nows, room)
            room -= stops - starts
            yield each, runs, starts, stops

    def index(self, keys: Sequence[Key], decay: Decay, lists: Sequence[int]) -> None:
        """Make the missing sums and neighbour lists of the stored rows, side by side."""
        base = self.segments[0]
        if base._counts.keys() >= set(keys) and base._neighbours.keys() >= set(lists):
            return
        # Batches are made on several threads, which would each do all of this.
        with _INDEXING, ThreadPoolExecutor(_INDEXING_THREADS, "reclick-signals") as pool:
            _ = self.base.positives
            sums = pool.map(lambda key: base.counts(key, decay), keys)
            _ = *pool.map(self.neighbours, lists), *sums

    def neighbours(self, at: int) -> Neighbours:
        made, positives = self.segments[0]._neighbours, self.base.positives
        if at not in made:
            end = (
                int(positives.times.searchsorted(self.moments[at]))
                if self.moments
                else len(positives)
            )
            some = positives.take(slice(max(end - MOST_EVENTS, 0), end))
            if not self.moments:
                some = some.filter(folds(some.columns[USER]) != at)
            users, items = some.columns[USER], some.columns[ITEM]
            made[at] = Neighbours.of(users.codes, items.codes, len(items.keys))
        return made[at]


def refreshes(segment: Segment, *also: int) -> tuple[int, ...]:
    """Moments with equally many rows between them, the last of them after all rows."""
    times = segment.times
    evenly = times[np.arange(1, REFRESHES) * len(times) // REFRESHES].tolist()
    return tuple(sorted({*evenly, *also, int(times[-1]) + 1}))


def folds(users: IdColumn) -> Indices:
    return users.mapped(lambda ids: id_hashes(ids) % np.uint64(REFRESHES), missing=0)


@kernel
def _newest_of_users(
    offsets: Array, seconds: Array, times: Array, users: Array, nows: Array, most: Array
) -> tuple[Array, Array]:
    starts, stops = np.empty(len(users), np.int64), np.empty(len(users), np.int64)
    start, stop = 0, 0
    for row in range(len(users)):
        if row == 0 or users[row] != users[row - 1] or nows[row] != nows[row - 1]:
            start, stop = find_run(offsets, seconds, times, users[row], 0, nows[row] + 1)
        starts[row], stops[row] = max(start, stop - most[row]), stop
    return starts, stops

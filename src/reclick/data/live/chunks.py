"""Told events in a few indexed chunks, of which a new batch rebuilds only the small ones.

Showings and actions are kept apart. A late click then leaves its showing's large chunk as it is:
the click's own chunk has the showing with its label, and a copy that counts minus one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from reclick.arrays import Array
from reclick.data.features.signals import Signals
from reclick.data.live.links import UNLINKED
from reclick.data.live.matching import as_events
from reclick.data.live.told import Told
from reclick.data.load.outcomes import as_known
from reclick.data.pipeline.pipeline import Pipeline
from reclick.data.schema.history_settings import BUILT_LENGTH
from reclick.data.schema.notices import Notices
from reclick.data.signals import neighbours, visits
from reclick.data.signals.folded import Folded
from reclick.data.signals.log import Indexed
from reclick.data.signals.segment import Segment
from reclick.data.state.events import EventLog
from reclick.data.store.index import KeyIndex
from reclick.data.store.rows import Rows
from reclick.data.store.split import TEST

KEPT = 50_000
"""So many of the newest showings stay as rows for late clicks to find, and a quarter as many
actions. Older ones are folded into sums."""
_SMALL = 1024
_RATIO = 8

Pause = Callable[[], object]
"""Is called between steps, so that requests need not wait for a whole batch."""


@dataclass(frozen=True)
class Chunk:
    told: Told
    """By time. A chunk of actions also has the showings that they may belong to."""
    indexed: Sequence[Indexed]
    """For each of the model's signals."""
    positives: EventLog | None

    @cached_property
    def _links(self) -> tuple[Array, Array]:
        links = self.told.links
        return links[order := links.argsort()], order

    def linked_to(self, links: Array) -> Array:
        """The places of the events that have any of these distinct links."""
        own, order = self._links
        starts, stops = own.searchsorted(links), own.searchsorted(links, "right")
        sizes = (stops - starts) * (links != UNLINKED)
        return np.asarray(order[np.arange(sizes.sum()) + (stops - sizes.cumsum()).repeat(sizes)])


@dataclass
class Chunks:
    pipeline: Pipeline
    """The model's own, with the newest tables."""
    signals: Sequence[Signals]
    pause: Pause
    showings: list[Chunk] = field(default_factory=list)
    actions: list[Chunk] = field(default_factory=list)
    folded: Sequence[Indexed] = ()
    folded_positives: EventLog | None = None

    def segments(self, at: int) -> tuple[Indexed, ...]:
        """Of one of the signals. Positives come in the order of time."""
        own = (*self.folded[at : at + 1], *(c.indexed[at] for c in (*self.showings, *self.actions)))
        return (*self.signals[at].log.segments, *(each for each in own if len(each.segment)))

    @property
    def positives(self) -> list[EventLog]:
        logs = (self.folded_positives, *(chunk.positives for chunk in self.actions))
        return [log for log in logs if log is not None and len(log.times)]

    def add(self, told: Told) -> None:
        links = np.unique(told.links)
        if not told.acts.all():
            self._append(self.showings, [told.take(~told.acts)])
        self.pause()
        parts = [told.take(told.acts)] if told.acts.any() else []
        # Whether an event is a return to its item depends on those before it.
        is_ordered = any(each.log.of_events for each in self.signals) and bool(parts)
        since = parts[0].rows.times.min() if is_ordered else np.inf
        for at, chunk in enumerate(self.actions):
            if chunk.told.rows.times[-1] > since or len(chunk.linked_to(links)):
                parts += [each.told for each in self.actions[at:]]
                del self.actions[at:]
                break
        if parts:
            self.pause()
            wanted = np.intersect1d(links, np.concatenate([each.links for each in parts]))
            found = ((chunk, chunk.linked_to(wanted)) for chunk in self.showings)
            parts += [chunk.told.take(places) for chunk, places in found if len(places)]
            self._append(self.actions, parts, splits=is_ordered)
        self._fold(self.showings, KEPT)
        self._fold(self.actions, KEPT // 4)

    def holds(self, items: pl.Series) -> bool:
        index, chunks = KeyIndex(items.unique()), (*self.showings, *self.actions)
        return any((chunk.told.rows.ids("item").among(index) >= 0).any() for chunk in chunks)

    def rebuild(self) -> None:
        """After a change to the attributes of items that the chunks hold."""
        for chunks in (self.showings, self.actions):
            old, chunks[:] = list(chunks), []
            for chunk in old:
                chunks.append(self._built(chunk.told, chunks))

    def _append(self, chunks: list[Chunk], parts: list[Told], splits: bool = False) -> None:
        """With `splits`, the newest events get a small chunk, which the next batch may overlap."""
        while chunks and len(chunks[-1].told) < max(_RATIO * sum(map(len, parts)), _SMALL):
            parts.append(chunks.pop().told)
        self.pause()
        whole = Told.concat(parts)
        is_long = splits and len(whole) > _RATIO * _SMALL
        for told in _cut(whole, int(whole.rows.times[-_SMALL // 2])) if is_long else [whole]:
            if len(told):
                chunks.append(self._built(told, chunks))

    def _built(self, told: Told, chunks: list[Chunk]) -> Chunk:
        """As the next of `chunks`."""
        self.pause()
        rows, copies = told.rows, None
        if chunks is self.actions:
            rows, copies = as_events(told), told.take(~told.acts).rows
        rows, copies = self._known(rows), self._known(copies) if copies else None
        indexed = []
        for at, signals in enumerate(self.signals):
            log = replace(signals.log, segments=self.segments(at))
            indexed.append(own := log.indexed(self._segment(signals, rows, copies)))
            for key in signals.plan.summed:
                self.pause()
                own.counts(key, signals.plan.decay)
        has_log = chunks is self.actions and len(self.pipeline.keys) == 2
        self.pause()
        return Chunk(told, indexed, EventLog.of({TEST: rows}) if has_log else None)

    def _known(self, rows: Rows) -> Rows:
        return as_known(rows, rows.schema, {}, "", Notices()) if rows.schema.outcomes else rows

    def _segment(self, signals: Signals, rows: Rows, copies: Rows | None) -> Segment:
        """A row that the model has already counts once."""
        pieces = []
        for sign, each in [(1, rows), (-1, copies)] if copies else [(1, rows)]:
            self.pause()
            piece = signals.segment_of(self.pipeline, each)
            if copies:
                piece = replace(piece, impressions=np.full(len(piece), sign, np.float32))
            pieces.append(piece)
        whole = Segment.merged(pieces)
        for own in signals.log.segments:
            whole = whole.filter(~whole.found_in(own.segment))
        return whole

    def _fold(self, chunks: list[Chunk], kept: int) -> None:
        """What a request of the present must not yet see stays as rows."""
        if sum(len(chunk.told) for chunk in chunks) < 2 * kept:
            return
        times = chunks[0].told.rows.times
        later = sum(len(chunk.told) for chunk in chunks[1:])
        lag = self.pipeline.settings.history.lag_in_microseconds
        wait = max([lag, *(each.delay for each in self.signals)])
        end = times[min(len(times) + later - kept, len(times) - 1)] - wait + 1
        if times.searchsorted(end) < kept // 2:
            return
        old, rest = _cut(Told.concat([chunk.told for chunk in chunks]), int(end))
        chunks.clear()
        chunk = self._built(old, chunks)
        self.folded = [
            Folded.of(self.folded[at] if self.folded else None, own, each.plan, _most(each))
            for at, (each, own) in enumerate(zip(self.signals, chunk.indexed, strict=True))
        ]
        if logs := [log for log in (self.folded_positives, chunk.positives) if log is not None]:
            length = self.pipeline.settings.history.length or BUILT_LENGTH
            self.folded_positives = EventLog.merged(logs).trimmed(length, None)
        if len(rest):
            chunks.append(self._built(rest, chunks))


def _most(signals: Signals) -> int:
    return visits.MOST_EVENTS if signals.log.of_events else neighbours.PROFILE_LENGTH


def _cut(told: Told, time: int) -> tuple[Told, Told]:
    """An action stays with its showing."""
    is_old, links = told.rows.times < time, told.links
    if told.acts.any():
        is_old |= np.isin(links, links[is_old & (links != UNLINKED)])
    return told.take(is_old), told.take(~is_old)

"""The settled part of a journal, as the data of an update."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from reclick.config import Config
from reclick.data.live.fresh import described_by
from reclick.data.live.matching import merged, partners
from reclick.data.live.told import EventBatch, Told
from reclick.data.load.kinds_of_event import settled
from reclick.data.load.outcomes import as_known, with_showings_labelled
from reclick.data.parse.chunk import stack
from reclick.data.pipeline.pipeline import Pipeline
from reclick.data.schema.notices import Notices
from reclick.data.state.tables import AttributeTable, Layer, merged_tables
from reclick.data.store.index import KeyIndex
from reclick.data.store.rows import Rows

_MOST_UNSEEN_ITEMS = 100_000


class Cursor(Config):
    """Which of a journal's events a model holds."""

    journal: str = ""
    """The journal's identity."""
    position: int = 0
    """All up to this one."""
    taken: tuple[int, ...] = ()
    """And these later ones, which are the clicks of earlier impressions."""
    items: tuple[int | str, ...] = ()
    """Those that were announced, and have had no event yet."""

    def within(self, journal: str) -> "Cursor":
        return self if journal == self.journal else Cursor(journal=journal, items=self.items)


@dataclass(frozen=True)
class Settled:
    told: Told
    end: int
    """The number of the last event before which all have settled."""
    waiting: int

    @classmethod
    def of(cls, told: Told, head: int, before: int) -> "Settled":
        """An event has settled if it, or its showing, happened `before` that time."""
        places, schema = partners(told), told.rows.schema
        times = told.rows.times if schema.name_of("time") else told.numbers
        end = int(told.numbers[times[places] >= before].min(initial=head + 1)) - 1
        is_taken = np.isin(places, places[told.numbers <= end])
        return cls(told.take(is_taken), end, int(np.count_nonzero(~is_taken)))

    def cursor(self, old: Cursor, pipeline: Pipeline, batches: Iterable[EventBatch]) -> Cursor:
        later = (n for n in (*old.taken, *np.unique(self.told.numbers).tolist()) if n > self.end)
        items = _unseen(old, pipeline, self.told.rows, batches)
        return Cursor(journal=old.journal, position=self.end, taken=tuple(later), items=items)


def _unseen(
    old: Cursor, pipeline: Pipeline, rows: Rows, batches: Iterable[EventBatch]
) -> tuple[int | str, ...]:
    named = [each.described["item"].to_series() for each in batches if "item" in each.described]
    if not (named := [*[pl.Series(old.items)] * bool(old.items), *named]):
        return ()
    items = stack(named).unique(maintain_order=True)
    known = pipeline.encoder.vocabularies[pipeline.keys["item"]].known
    for others in (known, rows.ids("item").counted().ids):
        items = items.filter(KeyIndex(others).find(items) < 0)
    return tuple(items.tail(_MOST_UNSEEN_ITEMS))


def labelled(told: Told, pipeline: Pipeline, name: str, notices: Notices) -> Rows:
    """The rows that a file of these events would give to training."""
    schema, settings = pipeline.schema, pipeline.settings
    if schema.kinds is None:
        told = merged(told)
        told = told.take(told.rows.positive) if schema.events else told
    rows = Rows(replace(told.rows.store, file_names=(name,)), told.rows.places)
    if schema.kinds is not None:
        rows = settled(rows, schema.kinds, name, notices, False, settings.history.lag)
        if schema.kinds.shown and schema.outcomes:
            delays = settings.outcomes.delay
            rows = with_showings_labelled(rows, schema.kinds, delays, name, notices)
    # The wait for settling stands in for the masks of young labels.
    return as_known(rows, schema, {}, name, notices) if schema.outcomes else rows


def with_descriptions(pipeline: Pipeline, told: Told, batches: list[EventBatch]) -> Pipeline:
    tables = dict(pipeline.tables)
    for entity in pipeline.keys:
        frames = [*described_by(told.rows, entity)]
        frames += [each.described[entity] for each in batches if entity in each.described]
        if frames := [frame for frame in frames if frame.width > 1]:
            older = tables[entity].layers if entity in tables else ()
            tables[entity] = AttributeTable((*older, Layer(merged_tables(frames))))
    return replace(pipeline, tables=tables)

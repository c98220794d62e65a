"""A model's pipeline with all that a server has been told since, as requests read it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from reclick.arrays import Array
from reclick.data.features.kind_signals import KindSignals
from reclick.data.features.signals import Signals
from reclick.data.live.chunks import Chunks, Pause
from reclick.data.live.told import EventBatch
from reclick.data.parse.chunk import stack
from reclick.data.pipeline.pipeline import Pipeline
from reclick.data.schema.roles import Entity
from reclick.data.signals.folded import load_kernels
from reclick.data.state.events import EventLog
from reclick.data.state.tables import AttributeTable, Layer, last_of_each, look_up, merged_tables
from reclick.data.store.columns import IdColumn, TypedColumn
from reclick.data.store.index import KeyIndex
from reclick.data.store.rows import Rows


@dataclass(frozen=True)
class Fresh:
    """It never changes, so a request sees a batch whole or not at all."""

    pipeline: Pipeline
    """With the newer signals and tables. Its log is still the model's own."""
    positives: Sequence[EventLog]
    items: pl.Series
    """Those that the events name, in the order in which they first came."""


class FreshEvents:
    """For one writer at a time."""

    def __init__(self, pipeline: Pipeline, items: Sequence[int | str], pause: Pause) -> None:
        """`items` belong in the catalogue though the model has no event of them."""
        self._own, self._pause = pipeline, pause
        counting = (f for f in pipeline.features.values() if isinstance(f, Signals | KindSignals))
        self._chunks = Chunks(pipeline, [s for each in counting for s in each.signals], pause)
        load_kernels()
        self._newer: dict[Entity, pl.DataFrame] = {}
        self._items = pl.Series("id", items, None if items else pl.Int64)
        self._index = KeyIndex(self._items)

    def add(self, batch: EventBatch) -> None:
        schema, rows = self._own.schema, batch.told.rows
        for entity in schema.keys:
            frames = [*self._changed(rows, entity), batch.described.get(entity)]
            self._describe(entity, [frame for frame in frames if frame is not None])
        if "item" in schema.keys:
            self._list(rows.ids("item").counted().ids)
        if len(rows) and schema.reads_events:
            self._pause()
            self._chunks.add(batch.told)

    @property
    def now(self) -> Fresh:
        chunks = self._chunks
        signals = (
            replace(each, log=replace(each.log, segments=chunks.segments(at)))
            for at, each in enumerate(chunks.signals)
        )
        features = {
            name: each.with_signals(signals) if isinstance(each, Signals | KindSignals) else each
            for name, each in self._own.features.items()
        }
        return Fresh(replace(chunks.pipeline, features=features), chunks.positives, self._items)

    def _changed(self, rows: Rows, entity: Entity) -> Iterator[pl.DataFrame]:
        """The attributes in events, which mostly repeat what the tables have."""
        schema, tables = self._own.schema, self._chunks.pipeline.tables
        key, differs = schema.keys[entity], np.zeros(len(rows), bool)
        bare = Rows.of_columns(schema, {key: rows.column(key)}, len(rows))
        for name in (column.name for column in schema.attributes(entity) if rows.has(column.name)):
            self._pause()
            own, known = rows.column(name), look_up(bare, tables, name)
            differs |= (_marks(own) != _marks(known)) & ~own.missing(slice(None))
        if (differs := differs & (rows.ids(entity).codes >= 0)).any():
            codes = rows.ids(entity).codes
            yield from described_by(rows.filter(np.isin(codes, codes[differs])), entity)

    def _describe(self, entity: Entity, frames: list[pl.DataFrame]) -> None:
        if entity == "item":
            for frame in frames:
                self._list(frame.to_series().unique(maintain_order=True))
        if not (frames := [frame for frame in frames if frame.width > 1]):
            return
        self._pause()
        older = [self._newer[entity]] if entity in self._newer else []
        self._newer[entity] = merged_tables([*older, *frames])
        tables = self._chunks.pipeline.tables
        own = self._own.tables[entity].layers if entity in self._own.tables else ()
        table = AttributeTable((*own, Layer(self._newer[entity])))
        self._chunks.pipeline = replace(self._own, tables={**tables, entity: table})
        if entity == "item" and self._chunks.holds(stack([each.to_series() for each in frames])):
            self._chunks.rebuild()

    def _list(self, items: pl.Series) -> None:
        if len(new := items.filter(self._index.find(items) < 0)):
            self._items = stack([self._items, new])
            self._index = KeyIndex(self._items)


def _marks(column: TypedColumn) -> Array:
    return column.marks() if isinstance(column, IdColumn) else column.hashes()


def described_by(rows: Rows, entity: Entity) -> Iterator[pl.DataFrame]:
    """Each attribute's last value for each key. A click may leave out what its showing gave."""
    key = rows.schema.keys[entity]
    for name in (c.name for c in rows.schema.attributes(entity) if rows.has(c.name)):
        if len(given := rows.filter(~rows.column(name).missing(slice(None)))):
            yield last_of_each(given, entity)[[key, name]]

"""Events as a client sends them, in the shape of the training log, and as typed rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from reclick.arrays import Array
from reclick.data.live.links import links_of
from reclick.data.parse.times import CALENDAR_TIMES_FROM, DAY
from reclick.data.pipeline.pipeline import Pipeline
from reclick.data.requests.events import event_columns, typed_events
from reclick.data.requests.records import Records
from reclick.data.schema.event_kinds import FIRST_OTHER
from reclick.data.schema.roles import Column, Entity, Schema
from reclick.data.store import columns
from reclick.data.store.backing import Store
from reclick.data.store.columns import NO_TIME, NumberColumn, TypedColumn
from reclick.data.store.rows import Rows

_MOST_AHEAD = DAY
"""A log may be written in local time, which is read as UTC."""


@dataclass(frozen=True)
class Told:
    """Events before any click has been matched. The rows are all of their store."""

    rows: Rows
    numbers: Array
    """Each one's place in the journal, which is also when it came, in microseconds."""
    links: Array

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, places: Array) -> "Told":
        """`places` may be a mask."""
        places = np.flatnonzero(places) if places.dtype == bool else places
        some = self.rows.take(places)
        own = {name: some.column(name) for name in some.store.columns}
        rows = _rows(some.schema, own, some.labels, some.times)
        return Told(rows, self.numbers[places], self.links[places])

    @classmethod
    def concat(cls, parts: Sequence["Told"]) -> "Told":
        """By time, and then as they came. An event that is in several parts comes once."""
        each, whole = [part.rows for part in parts], parts[0]
        if parts[1:]:
            names = dict.fromkeys(name for rows in each for name in rows.store.columns)
            own = {name: columns.concat([rows.column(name) for rows in each]) for name in names}
            labels = np.concatenate([np.asarray(rows.labels) for rows in each])
            rows = _rows(each[0].schema, own, labels, np.concatenate([r.times for r in each]))
            numbers, links = zip(*((part.numbers, part.links) for part in parts), strict=True)
            whole = cls(rows, np.concatenate(numbers), np.concatenate(links))
        # The two halves of a row of counts share their number.
        marks = 2 * whole.numbers + whole.rows.positive
        order = np.lexsort((marks, whole.rows.times))
        order = order[np.diff(marks[order], prepend=-1) != 0]
        return whole if np.array_equal(order, np.arange(len(whole))) else whole.take(order)

    def with_numbers(self, name: str) -> "Told":
        """As a column too, which stays with each row through matching."""
        rows, own = self.rows, self.rows.store.columns | {name: NumberColumn(self.numbers)}
        return replace(self, rows=_rows(rows.schema, own, rows.labels, rows.times))

    @cached_property
    def acts(self) -> Array:
        """Marks all but the showings that nothing has come of."""
        found = self.rows.positive
        for outcome in self.rows.schema.outcomes:
            found = found | (self.rows.outcome(outcome) > 0)
        return found


def _rows(schema: Schema, own: dict[str, TypedColumn], labels: Array | None, times: Array) -> Rows:
    store = Store(schema, own, labels, times, np.zeros(len(times), np.int32), ("the journal",))
    return Rows(store, slice(0, len(times)))


@dataclass(frozen=True)
class EventBatch:
    told: Told
    described: dict[Entity, pl.DataFrame]
    """The records that only give a user's or an item's attributes, with the key first."""


@dataclass(frozen=True)
class EventReader:
    pipeline: Pipeline
    columns: Sequence[Column]
    longest: int

    @classmethod
    def to_count(cls, pipeline: Pipeline, longest: int) -> Self:
        """It reads what histories and signals need."""
        schema = pipeline.schema
        visitor = schema.kinds and schema.kinds.visitor
        links = (c for c in schema.columns if c.role == "group" or c.name == visitor)
        return cls(pipeline, [*event_columns(schema), *links], longest)

    @classmethod
    def to_train(cls, pipeline: Pipeline, longest: int) -> Self:
        schema, fewer = pipeline.schema, cls.to_count(pipeline, longest).columns
        others = [c for c in schema.columns if c.role in ("position", "weight")]
        wanted = {c.name: c for c in (*schema.given, *fewer, *others)}
        return cls(pipeline, [c for c in wanted.values() if c.name != schema.impressions], longest)

    def read(self, records: Records, numbers: Array) -> EventBatch:
        """Raises FieldError. An event without a time happened when it came."""
        schema = self.pipeline.schema
        records = records.spelled_as(schema)
        about = [self._subject(row.keys()) for row in records.rows]
        described = {}
        for entity in (entity for entity in schema.keys if entity in about):
            own = records.take([at for at, each in enumerate(about) if each == entity])
            described[entity] = self._attributes(own, entity)
        places = [at for at, each in enumerate(about) if each is None]
        return EventBatch(self._told(records.take(places), numbers[places]), described)

    def _subject(self, keys: Iterable[str]) -> Entity | None:
        """Whose attributes a record gives, unless it is an event."""
        own = self._known.intersection(keys)
        # A description may be dated, but an item with nothing but a time is half an event.
        if len(own) > 2:
            own -= {self.pipeline.schema.name_of("time")}
        for entity, names in self._descriptions.items():
            if own <= names and self.pipeline.schema.keys[entity] in own:
                return entity
        return None

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset(c.name for c in self.pipeline.schema.columns if c.role != "ignored")

    @cached_property
    def _descriptions(self) -> dict[Entity, set[str]]:
        schema = self.pipeline.schema
        return {e: {key, *(c.name for c in schema.attributes(e))} for e, key in schema.keys.items()}

    def _attributes(self, records: Records, entity: Entity) -> pl.DataFrame:
        schema = self.pipeline.schema
        key = schema[schema.keys[entity]]
        wanted = [key, *(c for c in schema.attributes(entity) if c.name in records.keys)]
        own = {c.name: records.read(c, None, self.longest) for c in wanted}
        _refuse(records, own[key.name].missing(slice(None)), key.name, "is missing. Give an ID.")
        return pl.DataFrame({name: column.series() for name, column in own.items()})

    def _told(self, records: Records, numbers: Array) -> Told:
        schema, time = self.pipeline.schema, self.pipeline.schema.name_of("time")
        for entity, key in schema.keys.items():
            records.require(key, f"an event needs its {entity}")
        if schema.kinds or not (schema.events or schema.outcomes):
            records.require(schema.labels[0], "it says what happened")
        elif schema.outcomes:
            is_blank = [all(o.name not in row for o in schema.outcomes) for row in records.rows]
            _refuse(records, np.array(is_blank), schema.labels[0], "is missing. Give an outcome.")
        rows, places = typed_events(records, schema, self.columns, self.longest)
        records, numbers, own = records.take(places.tolist()), numbers[places], rows.store.columns
        labels = np.array(rows.labels)
        if item := schema.name_of("item"):
            is_needed = labels < FIRST_OTHER if schema.kinds else True
            _refuse(records, own[item].missing(slice(None)) & is_needed, item, "is missing.")
        if schema.outcomes and not schema.kinds:
            # A record with one outcome says nothing of the others.
            is_silent = np.array([schema.labels[0] not in row for row in records.rows], bool)
            labels[is_silent], first = 0, schema.outcomes[0]
            own[first.key] = NumberColumn(np.where(is_silent, np.nan, rows.outcome(first)))
        times = self._times(records, rows.times, numbers, time) if time else numbers
        own |= {time: NumberColumn(times)} if time else {}
        rows = _rows(schema, own, labels, times)
        return Told(rows, numbers, links_of(rows))

    def _times(self, records: Records, times: Array, numbers: Array, name: str) -> Array:
        is_missing = times == NO_TIME
        if 0 < self.pipeline.latest < CALENDAR_TIMES_FROM:
            problem = "must be a small number, as the times of the training log were."
            _refuse(records, times >= CALENDAR_TIMES_FROM, name, problem)
            return times
        times = np.where(is_missing, numbers, times)
        problem = "lies more than a day in the future. Check its unit and the sender's clock."
        _refuse(records, times > numbers + _MOST_AHEAD, name, problem)
        problem = "is no date. Give Unix seconds or milliseconds, or ISO 8601."
        _refuse(records, (times < CALENDAR_TIMES_FROM) & (self.pipeline.latest > 0), name, problem)
        return times


def _refuse(records: Records, is_bad: Array, name: str, problem: str) -> None:
    if is_bad.any():
        raise records.error(int(is_bad.argmax()), name, problem)

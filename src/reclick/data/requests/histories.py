"""The built histories of a request's rows, from the stored events and those that it brings."""

from dataclasses import replace

import numpy as np
import polars as pl

from reclick import arrays
from reclick.arrays import Array
from reclick.arrays.kernels import pack_slices
from reclick.arrays.ragged import Encoded, Slices
from reclick.data.features.encoder import table_of
from reclick.data.features.events import EventLog
from reclick.data.load.scoring_data import all_timed
from reclick.data.parse.chunk import stack
from reclick.data.pipeline.pipeline import Pipeline
from reclick.data.requests.attributes import Attributes, Columns
from reclick.data.requests.index import KeyIndex
from reclick.data.requests.records import FieldError, Records
from reclick.data.schema import names
from reclick.data.schema.roles import ENTITIES, Column, Schema
from reclick.data.store.backing import Store
from reclick.data.store.columns import NO_TIME, IdColumn, NumberColumn
from reclick.data.store.rows import Rows
from reclick.data.store.split import TEST


def coded(schema: Schema, columns: Columns, size: int, labels: Array | None = None) -> Rows:
    time = columns.get(schema.name_of("time") or "")
    times = time.values if isinstance(time, NumberColumn) else np.full(size, NO_TIME)
    files = arrays.constant(size, 0, np.int32)
    return Rows(Store(schema, dict(columns), labels, times, files, ("",)), slice(0, size))


def event_columns(schema: Schema) -> list[Column]:
    timing = [column for column in schema.columns if column.role == "time"]
    clocks = [schema[column.clock] for column in timing if column.clock]
    return [c for c in schema.features if c.role in ENTITIES or c.describes] + timing + clocks


def read_events(events: Records, schema: Schema, longest: int) -> Rows:
    """An event without a label is a positive."""
    events, keys = events.spelled_as(schema), [str(schema.name_of(e)) for e in ENTITIES]
    columns = {
        column.name: events.read(column, schema.time_format, longest)
        for column in event_columns(schema)
        if column.role != "ignored" and (column.name in events.keys or column.name in keys)
    }
    for entity, key in zip(ENTITIES, keys, strict=True):
        if (missing := columns[key].missing(slice(None))).any():
            raise events.error(int(missing.argmax()), key, f"is missing: give the {entity}.")
    unclaimed = events.keys - {column.name for column in schema.columns}
    others = [Column(name=n, role="label", reason="") for n in names.named_for("label", unclaimed)]
    labels = np.ones(len(events))
    for column in reversed([*(schema[name] for name in schema.labels), *others]):
        if rows := events.having(column.name):
            labels[rows] = events.take(rows).series(column).to_numpy()
    return coded(schema, columns, len(events), labels)


class Histories:
    def __init__(self, pipeline: Pipeline, attributes: Attributes) -> None:
        self._pipeline, self._attributes = pipeline, attributes
        nobody = IdColumn(np.empty(0, np.int32), pl.Series("id", dtype=pl.Int64))
        empty = EventLog(nobody, nobody, np.empty(0, np.int64), np.empty(0, np.int8))
        self._log = pipeline.log or empty
        self._users, self._items = KeyIndex(self._log.users.keys), KeyIndex(self._log.items.keys)
        self._encoded = self._encode(self._log, {})

    def of(self, rows: Rows, events: Rows | None) -> dict[str, Encoded]:
        pipeline, log, encoded, moments = self._pipeline, self._log, self._encoded, rows.moments()
        self._check_enough(events)
        users, latest = rows.ids("user"), log.latest
        if events is None or not len(events):
            users = IdColumn(self._users.find_each(users), log.users.keys)
        else:
            events = all_timed(events, latest)
            log = self._extended(users.keys, events)
            encoded = self._encode(log, events.store.columns)
            latest = int(events.times[events.positive].max(initial=latest))
        starts, stops = log.before(users, moments, pipeline.settings.history)
        times = log.times if pipeline.schema.name_of("time") else None
        now = np.where(moments == NO_TIME, latest, moments)
        return {name: Slices(ids, starts, stops, times, now) for name, ids in encoded.items()}

    def _check_enough(self, events: Rows | None) -> None:
        if events is None and self._pipeline.log is None:
            raise FieldError(
                "events",
                "is missing: this model was saved without its events (carry=false). "
                "Give the user's events, or [] if there are none.",
            )
        for column in self._pipeline.schema.built:
            name = table_of(column)
            is_known = name in (*self._attributes.stored, self._pipeline.keys["item"])
            if not is_known and events is not None and len(events) and not events.has(name):
                raise FieldError(
                    f"events[0].{name}",
                    "is missing: histories hold it, and this model was saved without its tables.",
                )

    def _extended(self, users: pl.Series, events: Rows) -> EventLog:
        """A log of these users alone. Its two halves get the same keys, so they need no join."""
        log, found, keys = self._log, self._users.find(users), self._pipeline.keys
        known = np.flatnonzero(found >= 0)
        starts, stops = log._offsets[found[known]], log._offsets[found[known] + 1]
        codes, times, parts = (
            pack_slices(values, starts, stops)[0]
            for values in (log.items.codes, log.times, log.parts)
        )
        given = events.ids("item")
        places = self._items.find(given.keys)
        unknown = np.flatnonzero(places < 0)
        places[unknown] = len(log.items.keys) + np.arange(len(unknown))
        used, items = np.unique(np.append(codes, places[given.codes]), return_inverse=True)
        ids = log.items.keys.gather(used[: len(used) - len(unknown)])
        ids = stack([ids, given.keys.gather(unknown)]) if len(unknown) else ids
        old, new = (IdColumn(each, ids) for each in np.split(items.astype(np.int32), [len(codes)]))
        owners = IdColumn(np.repeat(known, stops - starts).astype(np.int32), users)
        whose = IdColumn(KeyIndex(users).find_each(events.ids("user")), users)
        store = replace(events.store, columns={keys["user"]: whose, keys["item"]: new})
        return EventLog(owners, old, times, parts).extended(replace(events, store=store), TEST)

    def _encode(self, log: EventLog, events: Columns) -> dict[str, Array]:
        """For each history, the row of each event of `log`."""
        schema, keys = self._pipeline.schema, log.items.keys
        items = {self._pipeline.keys["item"]: IdColumn(np.arange(len(keys), dtype=np.int32), keys)}
        found = self._attributes.encode([schema[table_of(c)] for c in schema.built], items, events)
        return {
            column.name: arrays.gather(np.asarray(found[table_of(column)]), log.items.codes)
            for column in schema.built
        }

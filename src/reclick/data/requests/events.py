"""The events that a request brings."""

import numpy as np

from reclick.data.requests.records import Records
from reclick.data.schema import names
from reclick.data.schema.roles import Column, Schema, is_of_events
from reclick.data.store.rows import Rows


def event_columns(schema: Schema) -> list[Column]:
    timing = [column for column in schema.columns if column.role == "time"]
    clocks = [schema[column.clock] for column in timing if column.clock]
    return [c for c in schema.given if is_of_events(c)] + timing + clocks


def read_events(events: Records, schema: Schema, longest: int) -> Rows:
    """An event without a label is a positive."""
    events, keys = events.spelled_as(schema), schema.keys
    columns = {
        column.name: events.read(column, schema.time_format, longest)
        for column in event_columns(schema)
        if column.role != "ignored" and column.name in {*events.keys, *keys.values()}
    }
    for entity, key in keys.items():
        if (missing := columns[key].missing(slice(None))).any():
            raise events.error(int(missing.argmax()), key, f"is missing: give the {entity}.")
    unclaimed = events.keys - {column.name for column in schema.columns}
    others = [Column(name=n, role="label", reason="") for n in names.named_for("label", unclaimed)]
    labels = np.ones(len(events))
    for column in reversed([*(schema[name] for name in schema.labels), *others]):
        if rows := events.having(column.name):
            labels[rows] = events.take(rows).series(column).to_numpy()
    return Rows.of_columns(schema, columns, len(events), labels)

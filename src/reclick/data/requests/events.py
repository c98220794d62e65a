"""The events that a request brings."""

from collections.abc import Iterable

import numpy as np

from reclick.arrays import Array, Indices
from reclick.data.parse.counts import halves
from reclick.data.parse.values import as_kinds
from reclick.data.requests.records import Records
from reclick.data.schema import names
from reclick.data.schema.event_kinds import EventKinds
from reclick.data.schema.outcomes import Outcome
from reclick.data.schema.roles import Column, Schema, is_of_events
from reclick.data.store.columns import NumberColumn
from reclick.data.store.rows import Rows
from reclick.data.store.showings import matched


def event_columns(schema: Schema) -> list[Column]:
    timing = [column for column in schema.columns if column.role == "time"]
    clocks = [schema[column.clock] for column in timing if column.clock]
    return [c for c in schema.given if is_of_events(c)] + timing + clocks


def read_events(events: Records, schema: Schema, longest: int) -> Rows:
    """An event without a label is a positive."""
    events = events.spelled_as(schema)
    rows, places = typed_events(events, schema, event_columns(schema), longest)
    for entity, key in schema.keys.items():
        if (missing := rows.column(key).missing(slice(None))).any():
            at = int(places[missing.argmax()])
            raise events.error(at, key, f"is missing: give the {entity}.")
    if schema.kinds and schema.kinds.needs_matching and schema.labels[0] in events.keys:
        return with_actions_matched(rows, schema.kinds)
    return rows


def with_actions_matched(rows: Rows, kinds: EventKinds) -> Rows:
    """An action without a showing stands for one."""
    rows = Rows(matched(rows.store, kinds, keeps_orphans=True).store, rows.places)
    return rows.filter(rows.store.owners >= 0)


def typed_events(
    events: Records, schema: Schema, wanted: Iterable[Column], longest: int
) -> tuple[Rows, Indices]:
    """Also gives each row's place among the events, since one of counts makes up to two."""
    columns = {
        column.name: events.read(column, schema.time_format, longest)
        for column in wanted
        if column.role != "ignored" and column.name in {*events.keys, *schema.keys.values()}
    }
    unclaimed = events.keys - {column.name for column in schema.columns}
    others = [Column(name=n, role="label", reason="") for n in names.named_for("label", unclaimed)]
    labels = np.ones(len(events))
    for column in reversed([*(schema[name] for name in schema.labels), *others]):
        if at := events.having(column.name):
            labels[at] = events.take(at).series(column).to_numpy()
    columns |= {e.key: NumberColumn(_outcome(events, schema, e, labels)) for e in schema.outcomes}
    rows = Rows.of_columns(schema, columns, len(events), np.nan_to_num(labels))
    if schema.impressions:
        return _as_weighted_rows(rows, events, schema[schema.labels[0]])
    return rows, np.arange(len(rows))


def _outcome(events: Records, schema: Schema, outcome: Outcome, labels: Array) -> Array:
    """An outcome that an event does not name is masked."""
    found = np.full(len(events), np.nan)
    if outcome.kinds and (at := events.having(name := schema.labels[0])):
        kinds = as_kinds(events.take(at).series(Column(name=name, role="category", reason="")))
        found[at] = np.where(kinds.is_in(outcome.kinds).to_numpy(), 1, np.nan)
    elif outcome is schema.outcomes[0]:
        return labels
    elif not outcome.kinds and (at := events.having(outcome.name)):
        found[at] = events.take(at).series(schema[outcome.name]).to_numpy()
    return found


def _as_weighted_rows(rows: Rows, events: Records, label: Column) -> tuple[Rows, Indices]:
    clicks, shown = np.array(rows.labels), np.ones(len(rows))
    for values, name in ((clicks, label.name), (shown, str(label.out_of))):
        if at := events.having(name):
            values[at] = events.take(at).series(Column(name=name, role="number", reason=""))
    if not (fits := (clicks >= 0) & (clicks <= shown)).all():
        raise events.error(int(fits.argmin()), label.name, f"must be from 0 to {label.out_of}.")
    places, labels, weights = halves(clicks, shown)
    columns = {name: rows.column(name).take(places) for name in rows.store.columns}
    columns[str(label.out_of)] = NumberColumn(weights)
    return Rows.of_columns(rows.schema, columns, len(places), labels), places

"""A row's attributes: its own value, or else the one that a table has for its user or item."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import polars as pl

from reclick import arrays
from reclick.data.infer.joins import attach
from reclick.data.parse.values import index_of
from reclick.data.schema.roles import Entity
from reclick.data.store import columns
from reclick.data.store.builders import stored
from reclick.data.store.columns import TypedColumn
from reclick.data.store.rows import Rows

Tables: TypeAlias = Mapping[Entity, pl.DataFrame]
"""The attributes of users and of items, each with its key first."""


def can_look_up(rows: Rows, tables: Tables, name: str) -> bool:
    return rows.has(name) or any(name in table.columns[1:] for table in tables.values())


def look_up(rows: Rows, tables: Tables, name: str) -> TypedColumn:
    own = rows.column(name) if rows.has(name) else None
    entity = next((e for e, table in tables.items() if name in table.columns[1:]), None)
    if own is not None and (entity is None or not columns.has_missing(own)):
        return own
    assert entity is not None
    table, ids = tables[entity], rows.ids(entity)
    used = ids.counted().ids
    # One value for each ID in use, and a last one for the rows without an ID.
    at = pl.Series(np.append(index_of(used, table.to_series()), -1))
    found = stored(table[name].gather(at.set(at < 0, None)), rows.schema[name])
    places = ids.mapped(lambda each: np.arange(len(each)), missing=len(used))
    if own is None:
        return found.take(places)
    sources = arrays.computed(
        len(own),
        lambda b: np.where(own.missing(b), places[b], np.arange(b.start, b.stop) + len(found)),
    )
    return columns.concat([found, own]).take(sources)


def with_attributes(rows: Rows, tables: Tables) -> pl.DataFrame:
    """In memory, so meant for a bounded number of rows."""
    frame = rows.frame
    for table in tables.values():
        frame = attach(frame, table, table.columns[0])
    return frame


def last_of_each(rows: Rows, entity: Entity, names: list[str]) -> pl.DataFrame:
    """The key and those of `names` that the rows have, from each user's or item's last row."""
    ids = rows.ids(entity)
    last = np.full(len(ids.keys) + 1, -1, np.int32)
    for at in arrays.blocks(len(ids)):
        np.maximum.at(last, ids.codes[at], np.arange(at.start, at.stop, dtype=np.int32))
    chosen = rows.take(np.sort(last[:-1][last[:-1] >= 0]))
    return chosen.decoded([str(rows.schema.name_of(entity)), *filter(rows.has, names)])

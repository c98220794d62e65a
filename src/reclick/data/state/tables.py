"""The attributes of users and items: a row's own value, or else the one that a table has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np
import polars as pl

from reclick import arrays
from reclick.data.infer.joins import Join, one_row_each
from reclick.data.parse.chunk import stack
from reclick.data.parse.typed import conform
from reclick.data.parse.values import distinct
from reclick.data.schema.roles import Entity, Schema
from reclick.data.store.builders import stored
from reclick.data.store.columns import IdColumn, TypedColumn, filled, has_missing
from reclick.data.store.index import KeyIndex
from reclick.data.store.rows import Rows


@dataclass(frozen=True)
class Layer:
    """A frame with its key first, which is indexed and typed when it is first read."""

    frame: pl.DataFrame
    _typed: dict[str, TypedColumn] = field(default_factory=dict)

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self.frame.to_series())

    def values(self, rows: Rows, entity: Entity, name: str) -> TypedColumn:
        if name not in self._typed:
            # The added last row stands for a key that the frame lacks.
            self._typed[name] = stored(self.frame[name].extend_constant(None, 1), rows.schema[name])
        return self._typed[name].take(rows.ids(entity).among(self._index))


@dataclass(frozen=True)
class AttributeTable:
    """Later layers override earlier ones, so a request's few new values copy nothing."""

    layers: tuple[Layer, ...]

    @classmethod
    def of(cls, frame: pl.DataFrame) -> "AttributeTable":
        return cls((Layer(frame),))

    @property
    def names(self) -> set[str]:
        return {name for layer in self.layers for name in layer.frame.columns[1:]}

    @cached_property
    def frame(self) -> pl.DataFrame:
        frames = [layer.frame for layer in self.layers]
        return merged_tables(frames) if frames[1:] else frames[0]


Tables: TypeAlias = Mapping[Entity, AttributeTable]


def with_newer(
    tables: Tables, schema: Schema, parts: Sequence[Rows], joins: Sequence[Join] = ()
) -> dict[Entity, AttributeTable]:
    """With the attributes in `parts` and `joins`. Joins win, and then the earlier parts."""
    tables = dict(tables)
    for entity, key in schema.keys.items():
        columns = schema.attributes(entity)
        found = [
            last_of_each(rows, entity)
            for rows in reversed(parts)
            if any(rows.has(column.name) for column in columns)
        ]
        found += [
            one_row_each(conform(join.table, [schema[key], *columns]), join)
            for join in joins
            if join.entity == entity
        ]
        if found := [frame for frame in found if frame.width > 1]:
            older = tables[entity].layers if entity in tables else ()
            newest = merged_tables(found) if found[1:] or not older else found[0]
            tables[entity] = AttributeTable((*older, Layer(newest)))
    return tables


def look_up(rows: Rows, tables: Tables, name: str) -> TypedColumn:
    found = rows.column(name) if rows.has(name) else None
    entity = rows.schema[name].describes
    for layer in reversed(tables[entity].layers) if entity and entity in tables else ():
        if entity and name in layer.frame.columns and (found is None or has_missing(found)):
            older = layer.values(rows, entity, name)
            found = older if found is None else filled(found, older)
    return rows.column(name) if found is None else found


def described(items: pl.Series, schema: Schema, tables: Tables, name: str) -> TypedColumn:
    """The value of each of some distinct items in the column `name`."""
    rows = Rows.of_columns(schema, {schema.keys["item"]: IdColumn.of_keys(items)}, len(items))
    return look_up(rows, tables, name)


def last_of_each(rows: Rows, entity: Entity) -> pl.DataFrame:
    """The key and the attributes that the rows have, from each user's or item's last row."""
    ids = rows.ids(entity)
    last = np.full(len(ids.keys) + 1, -1, np.int32)
    for at in arrays.blocks(len(ids)):
        np.maximum.at(last, ids.codes[at], np.arange(at.start, at.stop, dtype=np.int32))
    chosen = rows.take(np.sort(last[:-1][last[:-1] >= 0]))
    names = (column.name for column in rows.schema.attributes(entity))
    return chosen.decoded([rows.schema.keys[entity], *filter(rows.has, names)])


def attach(frame: pl.DataFrame, table: pl.DataFrame, key: str) -> pl.DataFrame:
    """Add the columns of `table` to `frame`. Values that `frame` already has stay."""
    at = pl.Series(KeyIndex(table[key]).find(frame[key]))
    at = at.set(at < 0, None)
    columns = []
    for looked_up in table.get_columns():
        if looked_up.name not in frame.columns:
            columns.append(looked_up.gather(at))
        elif looked_up.name != key and (own := frame[looked_up.name]).has_nulls():
            rows = pl.int_range(len(own), eager=True)
            columns.append(
                stack([own, looked_up]).gather(rows.zip_with(own.is_not_null(), at + len(own)))
            )
    return frame.with_columns(columns)


def merged_tables(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """One row for each key, with every column. The last frame that has a key's value gives it."""
    key = frames[0].columns[0]
    merged = distinct(*(frame[key] for frame in frames)).to_frame(key)
    for frame in reversed(frames):
        merged = attach(merged, frame.filter(frame[key].is_last_distinct()), key)
    return merged

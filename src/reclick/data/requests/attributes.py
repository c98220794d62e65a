"""The encoded columns of a request's rows: their own values, or else those that are stored."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

import numpy as np

from reclick.arrays import Indices
from reclick.arrays.ragged import Encoded, Slices
from reclick.data.pipeline.pipeline import Pipeline
from reclick.data.requests.index import KeyIndex
from reclick.data.requests.values import read_column
from reclick.data.schema.roles import Column, Entity
from reclick.data.store.builders import stored
from reclick.data.store.columns import IdColumn, TypedColumn, ids_of

Columns: TypeAlias = Mapping[str, TypedColumn]


class Attributes:
    """A pipeline's tables, encoded once. A last row stands for a key that a table lacks."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._encode, self._keys = pipeline._encode, pipeline.keys
        self.stored = pipeline.looked_up
        self._indexes = {e: KeyIndex(table.to_series()) for e, table in pipeline.tables.items()}
        self._encoded: dict[str, Encoded] = {}
        for entity in self._keys:
            for column in pipeline.schema.attributes(entity):
                values = (
                    stored(pipeline.tables[entity][column.name].extend_constant(None, 1), column)
                    if column.name in self.stored
                    else read_column([None], column, None, 0)
                )
                self._encoded[column.name] = self._encode(column, values)

    def encode(
        self, columns: Iterable[Column], own: Columns, events: Columns
    ) -> dict[str, Encoded]:
        """A row's own value counts, else that of its key's last event, else the table's."""
        found: dict[str, Encoded] = {}
        places: dict[Entity, Indices] = {}
        for column in columns:
            name, entity = column.name, column.describes
            if entity is None or (name in own and not own[name].missing(slice(None)).any()):
                found[name] = self._encode(column, own[name])
                continue
            keys = ids_of(own[self._keys[entity]])
            if name in self.stored and entity not in places:
                places[entity] = self._indexes[entity].find_each(keys)
            at = places[entity] if name in self.stored else np.full(len(keys), -1)
            values = _taken(self._encoded[name], at)
            if name in events:
                at = _last_of_each(ids_of(events[self._keys[entity]]), keys)
                values = self._overlaid(values, column, events[name], at)
            if name in own:
                values = self._overlaid(values, column, own[name], np.arange(len(keys)))
            found[name] = values
        return found

    def _overlaid(self, under: Encoded, column: Column, given: TypedColumn, at: Indices) -> Encoded:
        """Each row takes the value at its place among those `given`, if there is one."""
        wins = (at >= 0) & ~given.missing(slice(None))[at]
        over = _taken(self._encode(column, given), at)
        if isinstance(under, Slices) and isinstance(over, Slices):
            values, offsets, _ = under.take(np.arange(len(at)))
            assert offsets is not None
            starts = np.where(wins, over.starts + len(values), offsets[:-1])
            stops = np.where(wins, over.stops + len(values), offsets[1:])
            return Slices(np.concatenate([values, over.values]), starts, stops)
        under, over = np.asarray(under), np.asarray(over)
        return np.where(wins if under.ndim == 1 else wins[:, None], over, under)


def _taken(values: Encoded, at: Indices) -> Encoded:
    if isinstance(values, Slices):
        return Slices(values.values, values.starts[at], values.stops[at])
    return values[at]


def _last_of_each(ids: IdColumn, wanted: IdColumn) -> Indices:
    """For each ID that is `wanted`, the last of `ids` that is the same, or -1."""
    last = np.full(len(ids.keys) + 1, -1)
    np.maximum.at(last, ids.codes, np.arange(len(ids)))
    return np.asarray(last[KeyIndex(ids.keys).find_each(wanted)])

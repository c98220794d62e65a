"""A column's embeddings, out of a model and into one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from reclick.arrays import Array, Indices
from reclick.data import IdColumn, Pipeline, Rows, as_ids, look_up, table_of
from reclick.embeddings.bank import Start
from reclick.errors import InputError, suggest
from reclick.model.predictor import Predictor


@dataclass(frozen=True)
class Vectors:
    """From a column's widest table. An ensemble's stand side by side, each in its own space."""

    column: str
    ids: pl.Series
    values: Array

    @classmethod
    def of(cls, predictor: Predictor, name: str) -> "Vectors":
        column = _table_named(predictor.pipeline, name)
        vocabulary = predictor.pipeline.encoder.vocabularies[column]
        if vocabulary.hashed:
            raise InputError(
                f"The IDs of {column!r} are hashed, so the model does not know them. "
                "Train it without vocabulary.hash_buckets."
            )
        rows = vocabulary.frame["id"].is_not_null().arg_true().to_numpy().astype(np.int64) + 1
        blocks = [
            max(own, key=lambda table: table.weights.shape[1]).weights[rows].cpu().numpy()
            for _, bank in predictor.pairs
            if (own := [t for t in predictor.banks[bank].tables.values() if t.vocabulary == column])
        ]
        if not (blocks := [each for each in blocks if each.any()]):
            raise InputError(
                f"This model has no embeddings of {column!r}, as when `auto` finds that it does "
                "better without. To get some, train it with --schedule meda."
            )
        return cls(column, vocabulary.frame["id"].drop_nulls().alias(column), np.hstack(blocks))

    @property
    def frame(self) -> pl.DataFrame:
        name = "vector" if self.column == "embedding" else "embedding"
        return pl.DataFrame([self.ids, pl.Series(name, self.values)])

    def nearest(self, to: Any, k: int) -> pl.DataFrame:
        """By cosine, without `to` itself."""
        if k < 1:
            raise InputError(f"k is {k}. Give 1 or more.")
        place = IdColumn.of_keys(as_ids(pl.Series([to], strict=False))).among(self.ids)[0]
        if place < 0:
            raise InputError(f"No training row had the {self.column} {to!r}. Give another.")
        cosines = self._units @ self._units[place]
        best = np.argsort(-cosines, kind="stable")[: k + 1]
        best = best[best != place][:k]
        return pl.DataFrame([self.ids.gather(best), pl.Series("similarity", cosines[best])])

    @cached_property
    def _units(self) -> Array:
        lengths = np.linalg.norm(self.values, axis=1, keepdims=True)
        return np.asarray(self.values / lengths.clip(1e-30))


def _table_named(pipeline: Pipeline, name: str) -> str:
    """`user` and `item` name those columns, whatever the log calls them."""
    tables = {str(entity): key for entity, key in pipeline.keys.items()}
    known = pipeline.encoder.vocabularies
    tables |= {c.name: table_of(c) for c in pipeline.schema.features if table_of(c) in known}
    if name not in tables:
        hint = suggest(name, tables) if tables else "It has no column of IDs."
        raise InputError(f"This model has no IDs in a column {name!r}. {hint}")
    return tables[name]


def starts_of(pipeline: Pipeline, columns: Sequence[str]) -> dict[str, Start]:
    """For the tables that start from these vector columns of the user or the item."""
    keys = {pipeline.keys[e]: name for name in columns if (e := pipeline.schema[name].describes)}
    return {key: partial(_given, pipeline, key, name) for key, name in keys.items()}


def _given(pipeline: Pipeline, key: str, name: str, rows: Indices) -> Array:
    ids = pipeline.encoder.vocabularies[key].frame["id"]
    has_id = (rows > 0) & np.append(ids.is_not_null(), False)[rows - 1]
    own = IdColumn.of_keys(ids.gather(rows[has_id] - 1))
    values = look_up(Rows.of_columns(pipeline.schema, {key: own}, len(own)), pipeline.tables, name)
    found = np.full((len(rows), pipeline.schema[name].width), np.nan, np.float32)
    found[has_id] = values.series().to_numpy().reshape(len(own), found.shape[1])
    return found


def start_width(pipeline: Pipeline, columns: Sequence[str], stated: int | None) -> int | None:
    """The width of the tables, if some start from `columns`."""
    usable = {c.name: c for c in pipeline.schema.given if c.role == "vector" and c.describes}
    for name in (name for name in columns if name not in usable):
        hint = suggest(name, usable) if usable else "Give a table of IDs and vectors with --join."
        raise InputError(
            f"embeddings.start names {name!r}, which is no vector of the user or the item. {hint}"
        )
    widths = {usable[name].width for name in columns}
    if len(widths) > 1 or len({usable[name].describes for name in columns}) < len(columns):
        raise InputError("embeddings.start takes one vector for each table, all of one width.")
    for width in (width for width in widths if stated not in (None, width)):
        raise InputError(f"The vectors of embeddings.start are {width} wide. Pass --dim {width}.")
    return next(iter(widths), None)

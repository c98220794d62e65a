"""A column's embeddings, and each ID's nearest."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from reclick.arrays import Array
from reclick.data import IdColumn, Pipeline, as_ids, table_of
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
                "better without. To get some, train it with --schedule meda, and without "
                "embeddings.muted."
            )
        ids = vocabulary.frame["id"].drop_nulls().alias(column)
        if predictor.pipeline.schema[column].role == "text":
            ids = ids.str.strip_prefix("#")
        return cls(column, ids, np.hstack(blocks))

    @property
    def frame(self) -> pl.DataFrame:
        name = "vector" if self.column == "embedding" else "embedding"
        return pl.DataFrame([self.ids, pl.Series(name, self.values)])

    def nearest(self, to: Any, k: int) -> pl.DataFrame:
        """By cosine, without `to` itself."""
        if not isinstance(k, Integral) or k < 1:
            raise InputError(f"k is {k}. Give a whole number, 1 or more.")
        place = IdColumn.of_keys(as_ids(pl.Series([to], strict=False))).among(self.ids)[0]
        if place < 0:
            raise InputError(
                f"The {self.column} {to!r} has no embedding: it is new, or was too rare in "
                "training. Give another."
            )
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

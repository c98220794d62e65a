"""Vocabularies and number transforms, fitted on training rows alone."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import Field

from reclick import arrays
from reclick.arrays.ragged import Encoded, Slices
from reclick.config import Config
from reclick.data.parse.numbers import comparable, parse_numbers
from reclick.data.schema.roles import Column, Schema
from reclick.data.state.vocabulary import Vocabulary, VocabularySettings
from reclick.data.store.columns import (
    Counted,
    ListColumn,
    NumberColumn,
    TypedColumn,
    ids_of,
    values_in,
)
from reclick.data.store.words import as_words, counted_words

UNKNOWN = 0
"""The row of every table that stands for an ID that is missing, or was not seen in training."""

Values = Mapping[str, TypedColumn]
"""The typed columns of some rows, by name."""

MOST_VALUES_FITTED = 1 << 22
LARGEST_COORDINATE = 1e15
"""Its square fits in single precision."""

_LARGEST = 1e300
_MOST_DEVIATIONS = 6.0


class EncodingSettings(Config):
    numbers: Literal["buckets", "scaled"] = "buckets"
    """`buckets` embeds each number's quantile; `scaled` feeds it in as a standardised value."""
    buckets: int = Field(32, ge=2)
    """The most buckets that a number gets."""


class Buckets(Config):
    """Row i + 1 holds the numbers above edge i - 1, up to and including edge i."""

    edges: tuple[float, ...]

    @classmethod
    def fit(cls, values: pl.Series, most: int) -> "Buckets":
        numbers = np.clip(values.drop_nulls().to_numpy(), -_LARGEST, _LARGEST)
        edges = np.unique(numbers)
        if len(edges) > most:
            largest = edges[-1]
            # A value that fills many quantiles, such as 0, must not take the others' buckets.
            _, first, counts = np.unique(numbers := np.sort(numbers), True, return_counts=True)
            capped = np.cumsum(np.minimum(counts, len(numbers) / most))
            edges = numbers[first[np.searchsorted(capped, capped[-1] * np.arange(1, most) / most)]]
            edges = np.unique(np.append(edges, largest))
        return cls(edges=tuple(edges[:-1].tolist()))

    @property
    def size(self) -> int:
        return len(self.edges) + 2

    def encode(self, values: pl.Series) -> NDArray[np.int32]:
        numbers = values.to_numpy()
        # Edges are values that occur, so the last digits of a copy must not move it past one.
        rows = np.searchsorted(comparable(self.edges), comparable(numbers)) + 1
        return np.where(np.isnan(numbers), UNKNOWN, rows).astype(np.int32)


class Scaler(Config):
    """A signed logarithm, standardised and clipped. A last input marks the missing rows."""

    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    is_rigid: bool = False
    """For a vector: it is only moved, and shrunk alike in all directions, so distances hold."""

    @classmethod
    def fit(cls, values: pl.Series, is_rigid: bool = False) -> "Scaler":
        numbers = np.ma.masked_invalid(_as_matrix(values, is_rigid))
        mean, deviation = numbers.mean(axis=0).filled(0.0), numbers.std(axis=0).filled(0.0)
        if is_rigid:
            deviation[:] = np.sqrt(np.mean(deviation**2))
        deviation = np.where(deviation > 1e-12, deviation, 1.0)
        return cls(
            mean=tuple(mean.tolist()), deviation=tuple(deviation.tolist()), is_rigid=is_rigid
        )

    @property
    def width(self) -> int:
        return len(self.mean) + 1

    def encode(self, values: pl.Series) -> NDArray[np.float32]:
        scaled = (_as_matrix(values, self.is_rigid) - self.mean) / self.deviation
        missing = np.isnan(scaled).all(axis=1, keepdims=True)
        # One direction may hold all of a rigid vector's spread.
        most = _MOST_DEVIATIONS * (len(self.mean) ** 0.5 if self.is_rigid else 1)
        return np.hstack([np.clip(np.nan_to_num(scaled), -most, most), missing]).astype(np.float32)


def _as_matrix(values: pl.Series, is_rigid: bool) -> NDArray[np.float64]:
    width = values.dtype.size if isinstance(values.dtype, pl.Array) else 1
    numbers = values.to_numpy().reshape(len(values), width)
    if is_rigid:
        return np.asarray(numbers.clip(-LARGEST_COORDINATE, LARGEST_COORDINATE))
    return np.asarray(np.sign(numbers) * np.log1p(np.abs(numbers)))


class Transforms(Config):
    """The parts of an encoder that are small enough for JSON."""

    buckets: dict[str, Buckets]
    scalers: dict[str, Scaler]
    scoring_position: int = UNKNOWN
    """The encoded position that every scored row is given: the top slot."""


@dataclass(frozen=True)
class Encoder:
    vocabularies: dict[str, Vocabulary]
    """By the column that owns the table. Its histories share it."""
    transforms: Transforms
    period: int = 0
    """How many periods the vocabularies have taken in."""

    @classmethod
    def start(cls, values: Values, schema: Schema, settings: EncodingSettings) -> "Encoder":
        """The number transforms, which never change, and vocabularies that are still empty."""
        vocabularies, buckets, scalers, empty = {}, {}, {}, Vocabulary.from_stored()
        for column in schema.features:
            if column.role == "number" and settings.numbers == "buckets":
                buckets[column.name] = Buckets.fit(_to_fit(values[column.name]), settings.buckets)
            elif column.role in ("number", "vector"):
                scalers[column.name] = Scaler.fit(
                    _to_fit(values[column.name]), column.role == "vector"
                )
            else:
                vocabularies[table_of(column)] = empty
        return cls(vocabularies, Transforms(buckets=buckets, scalers=scalers))

    def emptied(self) -> "Encoder":
        return Encoder(dict.fromkeys(self.vocabularies, Vocabulary.from_stored()), self.transforms)

    def grown(self, values: Values, schema: Schema, settings: VocabularySettings) -> "Encoder":
        """The encoder after one more period of training rows."""
        period, position, grown = self.period + 1, schema.name_of("position"), {}
        unhashed = settings.model_copy(update={"hash_buckets": None})
        readers = defaultdict[str, list[Column]](list)
        for column in schema.features:
            if column.name in values:
                readers[table_of(column)].append(column)
        for name, vocabulary in self.vocabularies.items():
            counted = [_counted(column, values[column.name]) for column in readers[name]]
            grown[name] = vocabulary.grown(
                counted, period, unhashed if name == position else settings
            )
        top = _top_slot(grown[position]) if position else UNKNOWN
        return Encoder(grown, self.transforms.model_copy(update={"scoring_position": top}), period)

    @property
    def sizes(self) -> dict[str, int]:
        """The number of rows in the table of each column that owns one."""
        buckets = {name: each.size for name, each in self.transforms.buckets.items()}
        return buckets | {name: each.size for name, each in self.vocabularies.items()}

    def encode(self, column: Column, values: TypedColumn, longest: int | None = None) -> Encoded:
        """Encode one column. Lists keep their `longest` last values."""
        if isinstance(values, NumberColumn):
            transforms = self.transforms.buckets | self.transforms.scalers
            return values.each_block(transforms[column.name].encode)
        vocabulary = self.vocabularies[table_of(column)]
        if column.role == "text":
            texts = ids_of(values).compacted()
            words = as_words(texts.keys)
            ends = (arrays.gather(e, texts.codes) for e in (words.offsets[:-1], words.offsets[1:]))
            return Slices(words.values.mapped(vocabulary.encode, UNKNOWN), *ends)
        rows = ids_of(values).mapped(vocabulary.encode, UNKNOWN)
        if not isinstance(values, ListColumn):
            return rows
        firsts, stops = values.offsets[:-1], values.offsets[1:]
        if not longest:
            return Slices(rows, firsts, stops)
        starts = arrays.computed(len(stops), lambda at: np.maximum(firsts[at], stops[at] - longest))
        return Slices(rows, starts, stops)


def _counted(column: Column, values: TypedColumn) -> Counted:
    return counted_words(ids_of(values)) if column.role == "text" else ids_of(values).counted()


def _to_fit(numbers: TypedColumn) -> pl.Series:
    """All of a column, or a seeded sample of a very long one."""
    most = max(MOST_VALUES_FITTED * len(numbers) // max(values_in(numbers), 1), 1)
    if len(numbers) > most:
        numbers = numbers.take(np.sort(np.random.default_rng(0).integers(len(numbers), size=most)))
    return numbers.series()


def table_of(column: Column) -> str:
    return column.history_of or column.name


def _top_slot(positions: Vocabulary) -> int:
    """The lowest position, or the commonest if they are not numbers."""
    if positions.frame.is_empty():
        return UNKNOWN
    numbers, _ = parse_numbers(positions.frame["id"])
    return (numbers.arg_min() or 0) + 1

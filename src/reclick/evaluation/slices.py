"""Cutting scored rows into slices: by a column's values, or by how often an ID was trained on."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick import arrays
from reclick.data import CALENDAR_TIMES_FROM, Pipeline, Samples

_MOST_VALUES = 12
_RANGES = 5
_SMALL_COLUMNS_SLICED = 2
_LEAST_COUNTS = {"new (cold)": 0, "1 to 2": 1, "3 to 9": 3, "10 to 99": 10, "100 or more": 100}


@dataclass(frozen=True)
class Slicing:
    column: str
    by: str
    """`frequency`, `value`, `range` or `length`."""
    names: list[str]
    codes: NDArray[Any]
    """For each sample, its place among `names`."""


def id_columns(pipeline: Pipeline) -> list[str]:
    """The columns that hold one ID a row."""
    return [
        column.name
        for column in pipeline.schema.features
        if column.name in pipeline.encoder.vocabularies
        and not (column.has_many_ids or column.role == "position")
    ]


def main_id_columns(pipeline: Pipeline) -> list[str]:
    """The user and the item, or else the two columns with the most IDs."""
    columns, sizes = id_columns(pipeline), pipeline.encoder.sizes
    largest = [c for c in sorted(columns, key=lambda c: -sizes[c]) if sizes[c] > _MOST_VALUES]
    return [c for c in pipeline.keys.values() if c in columns] or largest[:2]


def _by_table_row(samples: Samples, column: str, codes: NDArray[Any]) -> NDArray[Any]:
    """For each sample, the code that `codes` has for its ID's row in the column's table."""
    is_of_item = column in samples.by_item
    ids = np.asarray((samples.by_item if is_of_item else samples.by_row)[column])
    places = np.asarray(samples.items if is_of_item else samples.rows)
    return arrays.computed(len(samples), lambda at: codes[ids[places[at]]].astype(np.uint8))


def by_frequency(pipeline: Pipeline, samples: Samples, column: str) -> Slicing:
    """By how often training saw each sample's ID."""
    counts = np.append(0, pipeline.encoder.vocabularies[column].frame["count"].to_numpy())
    codes = np.searchsorted(list(_LEAST_COUNTS.values()), counts, side="right") - 1
    return Slicing(column, "frequency", list(_LEAST_COUNTS), _by_table_row(samples, column, codes))


def by_small_columns(pipeline: Pipeline, samples: Samples) -> list[Slicing]:
    found: list[Slicing] = []
    for column in id_columns(pipeline):
        vocabulary = pipeline.encoder.vocabularies[column]
        is_small = 1 < vocabulary.frame.height <= _MOST_VALUES and not vocabulary.hashed
        if is_small and len(found) < _SMALL_COLUMNS_SLICED:
            ids = vocabulary.frame["id"].cast(pl.String)
            codes = _by_table_row(samples, column, np.roll(np.arange(len(ids) + 1), 1))
            found.append(Slicing(column, "value", [*ids, "(new or missing)"], codes))
    return found


def by_values(values: pl.Series, role: str | None = None) -> Slicing:
    """The commonest values, or ranges of a quantity. A list goes by its length."""
    by = "value"
    if values.dtype == pl.String and role in (None, "ignored"):
        values = _as_fractions(values)
    if values.dtype.is_nested():
        lengths = values.arr.len() if values.dtype == pl.Array else values.list.len()
        values, role, by = lengths, "number", "length"
    elif values.dtype.is_float():
        values = values.fill_nan(None)
    is_quantity = (
        role in ("number", "time") or values.dtype.is_float() or values.dtype.is_temporal()
    )
    known = values.drop_nulls()
    if is_quantity and known.n_unique() > _MOST_VALUES:
        names, codes = _ranges(values, role)
        by = "range" if by == "value" else by
    else:
        tally = known.alias("value").value_counts().sort("count", "value", descending=[True, False])
        shown = tally["value"].head(_MOST_VALUES)
        shown = shown.sort() if is_quantity else shown
        names = [*(_text(value, role) for value in shown), f"({len(tally) - len(shown):,} others)"]
        codes = values.replace_strict(shown, range(len(shown)), default=len(shown)).to_numpy()
    codes = np.where(values.is_null().to_numpy(), len(names), codes)
    return Slicing(values.name, by, [*names, "(missing)"], codes.astype(np.uint8))


def _as_fractions(text: pl.Series) -> pl.Series:
    """A column that the model does not read is still text, if it came from a CSV file."""
    numbers = text.cast(pl.Float64, strict=False)
    are_numbers = numbers.null_count() == text.null_count()
    return numbers if are_numbers and (numbers != numbers.floor()).any() else text


def _ranges(values: pl.Series, role: str | None) -> tuple[list[str], NDArray[Any]]:
    ranks = values.rank("min").fill_null(1).to_numpy().astype(np.int64)
    codes = (ranks - 1) * _RANGES // (len(values) - values.null_count())
    parts = [values.filter(codes == each) for each in range(_RANGES)]
    ends = [dict.fromkeys(_text(end, role) for end in (p.min(), p.max())) for p in parts]
    return [" to ".join(each) for each in ends], codes


def _text(value: Any, role: str | None) -> str:
    if role == "time" and isinstance(value, int) and value >= CALENDAR_TIMES_FROM:
        value = datetime(1970, 1, 1) + timedelta(microseconds=value)
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M}"
    return f"{value:.6g}" if isinstance(value, float) else str(value)

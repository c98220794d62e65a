"""Another system's scores or lists, to compare a model with."""

from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from reclick.arrays import Array
from reclick.data.io import sources
from reclick.data.io.sources import Source
from reclick.data.parse.chunk import Chunk
from reclick.data.parse.counts import as_weighted_rows
from reclick.data.parse.numbers import parse_numbers
from reclick.data.parse.typed import typed_column
from reclick.data.pipeline.picks import Picks
from reclick.data.pipeline.pipeline import Pipeline
from reclick.data.schema.notices import Notices
from reclick.data.schema.roles import ENTITIES
from reclick.data.store.index import KeyIndex
from reclick.data.store.rows import Rows
from reclick.errors import InputError

Scores: TypeAlias = Source | ArrayLike


def read_other_system(pipeline: Pipeline, given: Scores, notices: Notices) -> Chunk:
    """A file, a frame, or an array, which becomes the column `score`."""
    source: Any = given
    if sources.is_file_or_frame(given):
        return sources.read(source, pipeline.settings.read.for_tables(), notices, to_score=True)
    try:
        (values,) = np.asarray(source, np.float64).reshape(len(source), -1).T
    except (TypeError, ValueError):
        raise InputError(
            "What to compare against cannot be read. Give a model, a column, a file, a frame, or "
            "an array with one number for each row."
        ) from None
    return Chunk.of(pl.DataFrame({"score": values}), "the array")


def of_measured_rows(table: Chunk, rows: Rows, pipeline: Pipeline, data: Source) -> Chunk:
    """From a score for each row of `data`, as `predict` gives them, to one for each of `rows`."""
    schema = pipeline.schema
    if schema.impressions and len(table) != len(rows):
        given = sources.read(data, pipeline.settings.read, schema=schema, to_score=True)
        if len(given) == len(table):
            numbered = replace(given, lines=np.arange(len(given)))
            return table.take(as_weighted_rows(numbered, schema[schema.labels[0]]).lines)
    return table.take(rows.places) if len(table) == len(rows.store) else table


def as_scores(table: Chunk, count: int) -> Array:
    """The column `score` or the only column, which must have a number for each of `count` rows."""
    name = table.frame.columns[0]
    if table.frame.width > 1:
        name = table.require("score", "it holds the other system's scores")
    if len(table) != count:
        raise InputError(
            f"There are {len(table):,} scores in {table.name}, and {count:,} rows to measure. Give "
            "one for each row, in order, or make them a column of the data and name that."
        )
    return _numbers(table, name)


def as_lists(table: Chunk, pipeline: Pipeline, users: pl.Series, items: pl.Series) -> Picks:
    """The lists of `users`, by their places. An item that `items` lack gets a place after them."""
    purpose = "another system's lists have a user, an item, and a rank or a score"
    keys = (pipeline.schema[pipeline.keys[each]] for each in ENTITIES)
    user, item = (
        typed_column(
            table.frame[table.find(key.name) or table.require(key.role, purpose)], key, None
        )
        for key in keys
    )
    rank = table.find("rank")
    scores = -_numbers(table, rank) if rank else _numbers(table, table.require("score", purpose))
    places, others = KeyIndex(items).find(item), item.rank("dense").fill_null(0).to_numpy()
    columns = {
        "user": KeyIndex(users).find(user),
        "item": np.where(places >= 0, places, len(items) + others),
        "score": scores,
    }
    frame = pl.DataFrame(columns).filter(pl.col("user") >= 0)
    frame = frame.group_by("user", "item", maintain_order=True).max()
    if frame.is_empty():
        raise InputError(
            f"No list in {table.name} is for a user who is measured: it has "
            f"{user.unique(maintain_order=True).head(3).to_list()}, and the events have "
            f"{users.head(3).to_list()}. Write them alike."
        )
    return Picks(*(each.to_numpy() for each in frame))


def _numbers(table: Chunk, name: str) -> Array:
    column = table.frame[name]
    values = np.full(len(column), np.nan)
    if not column.dtype.is_nested():
        values = parse_numbers(column, table.comma)[0].cast(pl.Float64).to_numpy()
    if len(bad := np.flatnonzero(~np.isfinite(values))):
        raise InputError(
            f"{table.where(bad[0])}: {name!r} is {column[int(bad[0])]!r}, which is no finite "
            "number. The other system needs one in every row."
        )
    return values

"""Tables that start from the vectors of a column: `embeddings.start`."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from reclick.arrays import Array, Indices
from reclick.data import IdColumn, Pipeline, Rows, look_up
from reclick.embeddings.bank import Start
from reclick.errors import InputError, suggest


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
    vectors = (c for c in pipeline.schema.given if c.role == "vector")
    usable = {c.name: c for c in vectors if c.describes and not c.joined_by}
    for name in (name for name in columns if name not in usable):
        hint = suggest(name, usable) if usable else "Give such a table with --join."
        raise InputError(
            f"embeddings.start names {name!r}, which is no vector of the user or the item. {hint}"
        )
    widths = {usable[name].width for name in columns}
    if len(widths) > 1 or len({usable[name].describes for name in columns}) < len(columns):
        raise InputError("embeddings.start takes one vector for each table, all of one width.")
    for width in (width for width in widths if stated not in (None, width)):
        raise InputError(f"The vectors of embeddings.start are {width} wide. Pass --dim {width}.")
    return next(iter(widths), None)

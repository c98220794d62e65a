"""From a table to typed rows, checked against a schema."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import polars as pl

from reclick.data.parse import lists
from reclick.data.parse.cells import reject
from reclick.data.parse.chunk import Chunk
from reclick.data.parse.times import time_part
from reclick.data.parse.typed_chunk import TypedChunk
from reclick.data.parse.typed_columns import conform, locating, require_filled
from reclick.data.schema import names
from reclick.data.schema.history_settings import HistorySettings
from reclick.data.schema.roles import ENTITIES, Column, Schema


def read_rows(
    table: Chunk, schema: Schema, labelled: bool, looked_up: Collection[str] = ()
) -> TypedChunk:
    """Type the columns of `table`. Those in `looked_up` may be absent: a stored table has them."""
    for column in schema.features:
        is_made = column.built or column.derived
        if not (is_made or column.role == "position" or column.name in looked_up):
            table.require(column.name, "the model was trained on it")
    columns = [column for column in _used(schema, labelled) if column.role != "label"]
    frame = conform(table, columns, schema.time_format)
    _check_sequences(table, frame, schema)
    time = schema.name_of("time")
    times = (
        frame[time]
        if time in frame.columns
        else pl.repeat(None, frame.height, dtype=pl.Int64, eager=True)
    )
    frame = frame.with_columns(
        time_part(times, column.derived).alias(column.name) for column in columns if column.derived
    )
    labels = _labels(table, schema) if labelled else None
    rows = TypedChunk(
        frame,
        schema,
        labels,
        times,
        table.files,
        tuple(Path(name).name for name, _ in table.origins),
    )
    if rows.needs_negatives:
        for entity in ENTITIES:
            require_filled(table, rows[entity], f"every event needs its {entity}")
    return rows


def check_values(table: Chunk, schema: Schema, labelled: bool) -> None:
    """Raise as `read_rows` would for a bad value, whichever columns `table` has."""
    frame = conform(table, _used(schema, labelled), schema.time_format)
    _check_sequences(table, frame, schema)
    if labelled and schema.events:
        _labels(table, schema)
    needed = ("time", *ENTITIES * schema.events) if labelled else ()
    for column in schema.columns:
        if column.role in needed and column.name in frame.columns:
            require_filled(table, frame[column.name], f"the row needs its {column.role}")


def with_order(
    table: Chunk, rows: TypedChunk, history: HistorySettings, first: int = 0
) -> TypedChunk:
    """Rows to train on: each with its time, or with its place, counted from `first`."""
    if rows.schema.name_of("time"):
        require_filled(table, rows.times, "every training row needs its time")
    elif history.ordered:
        return replace(rows, times=pl.int_range(first, first + len(rows), eager=True))
    return rows


def read_events(table: Chunk, schema: Schema) -> TypedChunk:
    """Events for histories: a user, an item, and perhaps a time, a label and attributes."""
    roles = (*ENTITIES, "time", "label")
    wanted = [column for column in schema.columns if column.role in roles or column.describes]
    for entity in ENTITIES:
        table.require(str(schema.name_of(entity)), f"an event needs its {entity}")
    schema = schema.model_copy(update={"columns": tuple(wanted), "events": True, "sequences": ()})
    return read_rows(table, schema, labelled=True, looked_up=[column.name for column in wanted])


def _used(schema: Schema, labelled: bool) -> list[Column]:
    unused = set() if labelled else {"label", "position", "weight"}
    if not (labelled or schema.built):
        unused |= {"group"} if any(c.derived for c in schema.columns) else {"group", "time"}
    return [column for column in schema.columns if column.role not in unused]


def label_column(table: Chunk, schema: Schema) -> Column | None:
    name = schema.name_of("label")
    if name and (table.find(name) or not schema.events):
        return schema[name]
    # Held-out rows may be labelled although the training events were not.
    unclaimed = set(table.frame.columns) - {column.name for column in schema.features}
    found = names.named_for("label", unclaimed)
    return Column(name=found[0], role="label", reason="") if found else None


def _labels(table: Chunk, schema: Schema) -> pl.Series:
    if (label := label_column(table, schema)) is None:
        return pl.repeat(1, table.frame.height, dtype=pl.Int8, eager=True)
    table.require(label.name, "it is the label")
    return conform(table, [label]).to_series()


def _check_sequences(table: Chunk, frame: pl.DataFrame, schema: Schema) -> None:
    for sequence in schema.sequences:
        present = [name for name in sequence if name in frame.columns]
        for name in present[1:]:
            sizes = lists.lengths(frame[name])
            with locating(table, name):
                reject(
                    sizes,
                    sizes != lists.lengths(frame[present[0]]),
                    f"values, but {present[0]!r} has another number. They describe the same "
                    "events, so make them equally long.",
                )

"""The users to recommend to and the items to choose from, as IDs, files or frames."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from reclick.data.io import sources
from reclick.data.io.sources import Source
from reclick.data.parse.chunk import Chunk, stack
from reclick.data.parse.typed import TypedChunk, read_rows, require_filled
from reclick.data.parse.values import as_ids
from reclick.data.pipeline.pipeline import Pipeline
from reclick.data.schema import names
from reclick.data.schema.notices import Notices
from reclick.data.schema.roles import Column, Entity, Schema
from reclick.data.store.columns import IdColumn
from reclick.data.store.index import KeyIndex
from reclick.data.store.rows import Rows
from reclick.errors import InputError, first_line

Ids: TypeAlias = Source | Iterable[Any] | int


class IdList(NamedTuple):
    """Each user or item once, in the order given."""

    rows: Rows
    written: pl.Series
    """The IDs as they were given."""

    @classmethod
    def of_keys(cls, schema: Schema, entity: Entity, keys: pl.Series) -> "IdList":
        columns = {schema.keys[entity]: IdColumn.of_keys(keys)}
        return cls(Rows.of_columns(schema, columns, len(keys)), keys)


def read_id_list(pipeline: Pipeline, given: Ids, entity: Entity, notices: Notices) -> IdList:
    """Users bring their context and their time along, and items their attributes."""
    schema, key, written = pipeline.schema, pipeline.keys[entity], list[pl.Series]()
    wanted = tuple(column for column in schema.columns if _belongs(schema, column, entity))
    own = schema.model_copy(update={"columns": wanted})

    def typed(chunk: Chunk) -> TypedChunk:
        if chunk.frame.width == 1:
            chunk = replace(chunk, frame=chunk.frame.to_series().to_frame(key), unmended=None)
        raw = chunk.frame[chunk.require(key, f"it names each {entity}")]
        for sequence in schema.sequences if entity == "user" else ():
            for name in sequence if any(map(chunk.find, sequence)) else ():
                if not schema[name].built:
                    chunk.require(name, f"{', '.join(sequence)} describe the same events")
        rows = read_rows(chunk, own, False, [column.name for column in wanted])
        if entity == "item":
            require_filled(chunk, rows[entity], "an item needs its ID")
        written.append(_as_written(chunk, raw, rows[entity]))
        return replace(rows, schema=schema)

    rows = Rows.of(map(typed, _chunks(pipeline, given, entity, notices)))
    firsts = np.sort(np.unique(rows.ids(entity).codes, return_index=True)[1])
    return IdList(rows.take(firsts), stack(written).gather(firsts))


def _belongs(schema: Schema, column: Column, entity: Entity) -> bool:
    if entity == "item":
        return column.name in schema.item_side
    return column.name not in schema.item_side and column.role != "group"


def _chunks(pipeline: Pipeline, given: Ids, entity: Entity, notices: Notices) -> Iterator[Chunk]:
    source: Any = given
    if not sources.is_file_or_frame(given):
        if isinstance(given, Mapping) or not isinstance(given, Iterable):
            source = [given]
        if not isinstance(source, pl.Series):
            source = source.tolist() if hasattr(source, "tolist") else list(source)
        if not (len(source) and isinstance(source[0], os.PathLike)):
            yield Chunk.of(_frame_of(source, entity), f"the list of {entity}s")
            return
    if isinstance(given, str) and re.fullmatch(r"\w[\w-]*", given) and not Path(given).exists():
        raise InputError(
            f"There is no file {given}. Name a file of {entity}s, or in Python give a list: "
            f"[{given!r}]."
        )
    settings, read = pipeline.settings.read.for_tables(), Notices()
    for at, chunk in enumerate(sources.chunks(source, settings, read, to_score=True)):
        if chunk.frame.width == 1:
            # A lone column needs no name, so no note need ask for one.
            read.notes.clear()
            if not at and chunk.origins[0].unit == "line" and chunk.format != "headerless":
                yield from _first_line(pipeline, chunk, entity, notices)
        yield chunk
    notices.notes += read.notes
    notices.warnings += read.warnings


def _first_line(
    pipeline: Pipeline, chunk: Chunk, entity: Entity, notices: Notices
) -> Iterator[Chunk]:
    """Nothing sets a header apart from a column of text, unless the model knows it for an ID."""
    key, first = pipeline.keys[entity], pl.Series(entity, chunk.frame.columns)
    if chunk.find(key) or chunk.find(entity):
        return
    if KeyIndex(pipeline.encoder.vocabularies[key].known).find(as_ids(first))[0] >= 0:
        yield Chunk.of(first.to_frame(), chunk.name, unit="line")
    elif not names.is_role_name(first[0]):
        notices.note(
            f"{chunk.name}: {first[0]!r} is taken for the column's name. If it is an ID, put a "
            f"line with {key!r} above it."
        )


def _frame_of(values: pl.Series | list[Any], entity: Entity) -> pl.DataFrame:
    try:
        if len(values) and isinstance(values[0], Mapping):
            return pl.DataFrame(values, infer_schema_length=None, strict=False)
        ids = pl.Series(entity, values, strict=False)
        if ids.dtype.is_nested() or ids.dtype == pl.Object:
            raise TypeError(f"they are of type {ids.dtype}")
    except (TypeError, ValueError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"The {entity}s cannot be read ({first_line(error)}). Give IDs, a frame or a file."
        ) from None
    return ids.to_frame()


def _as_written(chunk: Chunk, raw: pl.Series, ids: pl.Series) -> pl.Series:
    """A text file has no types, so its plain whole numbers come back as numbers."""
    is_text_file = chunk.origins[0].unit == "line" and raw.dtype == pl.String
    return ids if is_text_file and ids.cast(pl.String).equals(raw) else raw

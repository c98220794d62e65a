"""Reading the data of an update, and checking that it is like what the model was trained on."""

from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from reclick.data.io.sources import Source
from reclick.data.load.scoring_data import check_event_attributes, loader_for, refreshed
from reclick.data.parse.chunk import Chunk
from reclick.data.parse.typed import TypedChunk, read_rows, where_from
from reclick.data.pipeline.pipeline import Pipeline
from reclick.data.schema.notices import Notices
from reclick.data.schema.roles import Column
from reclick.data.store.columns import ids_of
from reclick.data.store.index import KeyIndex
from reclick.data.store.rows import Rows
from reclick.data.store.split import TEST, TRAIN, VALID
from reclick.errors import InputError


@dataclass(frozen=True)
class UpdateData:
    pipeline: Pipeline
    """The model's own, with the newer tables, and the events of any validation and test rows."""
    rows: dict[int, Rows]
    notices: Notices


def load_update(
    pipeline: Pipeline,
    data: Source | Rows,
    *,
    valid: Source | None,
    test: Source | None,
    join: Source | None,
    events: Source | None,
    notices: Notices,
) -> UpdateData:
    pipeline, rows = refreshed(pipeline, events, join, notices, TRAIN), {}
    loader, after = loader_for(pipeline, notices), pipeline.latest and pipeline.latest + 1
    typed = partial(read_rows, schema=pipeline.schema, labelled=True, looked_up=pipeline.looked_up)

    def checked(table: Chunk) -> TypedChunk:
        _check_columns(table, pipeline, has_join=join is not None)
        return typed(table)

    if isinstance(data, Rows):
        rows[TRAIN], name = data, data.store.file_names[0]
    else:
        rows[TRAIN], name = loader.load(data, checked, pipeline.settings.history, after)
    _check_values(name, rows[TRAIN], pipeline)
    for part, source in ((VALID, valid), (TEST, test)):
        if source is not None:
            rows[part], _ = loader.load(source, typed)
    pipeline = pipeline.with_tables(list(rows.values()))
    check_event_attributes(pipeline)
    for part in sorted(rows.keys() - {TRAIN}):
        pipeline = pipeline.with_events(rows[part], part)
    return UpdateData(replace(pipeline, lookups=()), rows, notices)


def _check_columns(table: Chunk, pipeline: Pipeline, has_join: bool) -> None:
    for column in pipeline.schema.columns:
        if column.role in ("outcome", "weight", "time", "group", "position"):
            why = f"the model was trained with it as the {column.role}"
            table.require(column.name, why + where_from(column))
        if column.describes and column.role != "ignored" and not (column.joined or has_join):
            table.require(column.name, f"the model reads it for each new {column.describes}")
        name = table.find(column.name)
        if name and column.role in ("list", "vector") and table.frame[name].dtype.is_numeric():
            raise _retyped(table.name, column, "single numbers", "lists")


def _check_values(name: str, rows: Rows, pipeline: Pipeline) -> None:
    if pipeline.schema.events and not rows.needs_negatives:
        raise InputError(
            f"{name} has rows with label 0, but the model was trained on events, with sampled "
            "negatives. Keep the positive rows alone, or train a new model on labelled rows."
        )
    for column in pipeline.schema.features:
        vocabulary = pipeline.encoder.vocabularies.get(column.history_of or column.name)
        if vocabulary is None or column.role == "text" or not rows.has(column.name):
            continue
        new = ids_of(rows.column(column.name)).counted().ids
        old = vocabulary.known
        if len(new) and len(old) and (KeyIndex(old).find(new) >= 0).mean() < 0.5:
            was, now = _share_of_whole_numbers(old), _share_of_whole_numbers(new)
            if abs(was - now) > 0.9:
                raise _retyped(
                    name, column, f"values like {new.sort()[0]!r}", f"ones like {old[0]!r}"
                )


def _share_of_whole_numbers(ids: pl.Series) -> float:
    text = ids.cast(pl.String)
    return float(text.str.contains(r"^(0|-?[1-9]\d*)$").sum() / len(text))


def _retyped(name: str, column: Column, now: str, before: str) -> InputError:
    return InputError(
        f"Column {column.name!r} of {name} has changed its type: it holds {now}, and the model "
        f"was trained on {before}. Write it as before, or train a new model."
    )

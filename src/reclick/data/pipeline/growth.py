"""How a pipeline takes in new events, tables and periods, and what it then forgets."""

from dataclasses import replace
from functools import partial

import polars as pl

from reclick.data.features.events import EventLog
from reclick.data.features.tables import last_of_each, look_up
from reclick.data.features.vocabulary import VocabularySettings
from reclick.data.infer import joins as attributes
from reclick.data.infer.joins import Join
from reclick.data.parse.typed import conform
from reclick.data.parse.values import distinct, index_of
from reclick.data.pipeline.pipeline import Pipeline
from reclick.data.schema.history_settings import BUILT_LENGTH
from reclick.data.schema.roles import Entity, Schema
from reclick.data.store.rows import Rows
from reclick.data.store.split import TRAIN

# Where users never repeat an item, their past also says which items are no negatives.
_EVENTS_KEPT_FOR_NEGATIVES = 1000


def attribute_tables(
    schema: Schema, parts: list[Rows], joins: list[Join]
) -> dict[Entity, pl.DataFrame]:
    """One table an entity, from the joined tables and from the columns found in the log."""
    tables = {}
    for entity, key in attributes.entity_keys(
        schema.name_of("user"), schema.name_of("item")
    ).items():
        columns = [schema[key], *schema.attributes(entity)]
        # Where the parts disagree, training has the last word.
        names = [column.name for column in columns[1:]]
        found = [last_of_each(r, entity, names) for r in reversed(parts) if any(map(r.has, names))]
        found += [
            attributes.one_row_each(conform(join.table, columns), join)
            for join in joins
            if join.entity == entity
        ]
        if found := [table for table in found if table.width > 1]:
            tables[entity] = attributes.merge(found, key)
    return tables


def with_tables(pipeline: Pipeline, parts: list[Rows], joins: list[Join]) -> Pipeline:
    tables = dict(pipeline.tables)
    for entity, table in attribute_tables(pipeline.schema, parts, joins).items():
        stored = [tables[entity]] if entity in tables else []
        tables[entity] = attributes.merge([*stored, table], pipeline.keys[entity])
    return replace(pipeline, tables=tables)


def with_events(pipeline: Pipeline, events: Rows, part: int) -> Pipeline:
    if not (pipeline.schema.events or pipeline.schema.built):
        return pipeline
    log = pipeline.log.extended(events, part) if pipeline.log else EventLog.of({part: events})
    return replace(pipeline, log=log)


def with_period(pipeline: Pipeline, rows: Rows, settings: VocabularySettings) -> Pipeline:
    """The pipeline that trains on `rows`: it has their events, and rows for their IDs."""
    grown = with_events(pipeline, rows, TRAIN)
    encoder = pipeline.encoder.grown(
        partial(look_up, rows, pipeline.tables), pipeline.schema, settings
    )
    return replace(grown, encoder=encoder)


def without_the_past(pipeline: Pipeline, rows: Rows, settings: VocabularySettings) -> Pipeline:
    """Drop what an update with `rows` has made useless, so that the model stays bounded.

    That is the events which no history from now on can hold, and what the log told about users
    and items that have no place in the vocabularies any more. Joined tables stay whole.
    """
    log = pipeline.log
    forgets = bool(settings.evict_after or settings.max_ids)
    vocabularies = {e: pipeline.encoder.vocabularies[key] for e, key in pipeline.keys.items()}
    # A hashed table has a place for every ID.
    known = {e: each.known for e, each in vocabularies.items() if forgets and not each.hashed}
    if log is not None and "user" in known:
        log = log.filter((log.users.among(known["user"]) >= 0) | (log.parts != TRAIN))
    if log is not None:
        history = pipeline.settings.history
        length = history.length or BUILT_LENGTH
        if pipeline.schema.events and not log.has_repeats():
            length = max(length, _EVENTS_KEPT_FOR_NEGATIVES)
        start = int(rows.times.min()) - round(history.lag * 1e6) if rows.is_timed else None
        log = log.trimmed(length, start)
    tables = dict(pipeline.tables)
    for entity, table in pipeline.tables.items():
        if entity in known and not any(
            column.joined for column in pipeline.schema.attributes(entity)
        ):
            logged = [(log.users if entity == "user" else log.items).counted().ids] if log else []
            needed = distinct(known[entity], *logged)
            tables[entity] = table.filter(pl.Series(index_of(table.to_series(), needed) >= 0))
    return replace(pipeline, tables=tables, log=log)

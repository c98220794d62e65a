"""Reading rows for a trained model, with whatever newer events and tables come along."""

from dataclasses import replace

from reclick.data import attributes, sources
from reclick.data.history import EventLog
from reclick.data.notices import Notices
from reclick.data.pipeline import Pipeline
from reclick.data.prepare import attribute_tables
from reclick.data.reading import read_events, read_rows, without_empty_rows
from reclick.data.rows import Rows
from reclick.data.sources import Source
from reclick.data.split import TEST
from reclick.errors import InputError


def refreshed(pipeline: Pipeline, events: Source | None, join: Source | None) -> Pipeline:
    """`pipeline` with more events in its histories, and with newer rows in its tables."""
    schema, log = pipeline.schema, pipeline.log
    if events is None and schema.built and log is None:
        raise InputError(
            "This model reads histories, but was saved without its events (carry=false). "
            "Pass them with --events."
        )
    if events is None and join is None:
        return pipeline
    rows = []
    if events is not None:
        if not schema.built:
            raise InputError(
                "This model builds no histories, so it has no use for --events. Drop it."
            )
        rows = [read_events(sources.read(events), schema)]
        newer = rows[0].events(TEST)
        # Events without a time come after all the others, in the order given.
        latest = 0 if log is None else log.latest
        untimed = newer["time"].is_null().cum_sum().cast(newer["time"].dtype) + latest
        newer = newer.with_columns(time=newer["time"].fill_null(untimed))
        log = EventLog.of([newer]) if log is None else log.extended(newer)

    joins = []
    for source in sources.each(join):
        planned = attributes.plan_join(sources.read(source), pipeline.keys)
        joins.append(attributes.as_trained(planned, schema))
    tables = dict(pipeline.tables)
    for entity, table in attribute_tables(schema, rows, joins).items():
        stored = [tables[entity]] if entity in tables else []
        tables[entity] = attributes.merge([*stored, table], pipeline.keys[entity])
    return replace(pipeline, log=log, tables=tables)


def rows_to_score(pipeline: Pipeline, data: Source, labelled: bool, notices: Notices) -> Rows:
    table = sources.read(data, allow_empty=not labelled)
    if labelled:
        table = without_empty_rows(table, notices)
    for column in pipeline.schema.built:
        if column.history_of not in (*pipeline.looked_up, pipeline.keys["item"]):
            raise InputError(
                f"This model's histories hold each item's {column.history_of!r}, but it was saved "
                "without its tables (carry=false). Pass the item table with --join."
            )
    rows = read_rows(table, pipeline.schema, labelled, pipeline.looked_up)
    if labelled and pipeline.schema.built and rows.times.has_nulls():
        notices.warn(
            f"{table.name} has rows without a time, which see all of their user's stored events. "
            "If the model stored these very events, the metrics are too high."
        )
    elif labelled and pipeline.log and pipeline.schema.built:
        unknown = rows.filter(rows.positive & (rows.times > pipeline.log.latest).to_numpy())
        if len(unknown) and (unknown.times < rows.times.max()).any():
            notices.warn(
                f"Histories end with the model's own events, so {len(unknown):,} newer positives "
                f"are not in them. To let later rows see them, pass {table.name} with --events too."
            )
    return rows

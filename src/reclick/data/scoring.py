"""Reading rows for a trained model, with whatever newer events and tables come along."""

from dataclasses import replace

from reclick.data import attributes, sources
from reclick.data.growth import with_events, with_tables
from reclick.data.notices import Notices
from reclick.data.pipeline import Pipeline
from reclick.data.reading import read_events, read_rows, without_empty_rows
from reclick.data.rows import Rows
from reclick.data.sources import Source
from reclick.data.split import TEST
from reclick.errors import InputError


def refreshed(
    pipeline: Pipeline, events: Source | None, join: Source | None, part: int = TEST
) -> Pipeline:
    """`pipeline` with more events in its histories, and with newer rows in its tables."""
    schema, found = pipeline.schema, []
    if events is not None:
        if not schema.built:
            raise InputError(
                "This model builds no histories, so it has no use for --events. Drop it."
            )
        rows = read_events(sources.read(events), schema)
        # Events without a time come after all the others, in the order given.
        untimed = rows.times.is_null().cum_sum().cast(rows.times.dtype)
        rows = replace(
            rows, times=rows.times.fill_null(untimed + (pipeline.log.latest if pipeline.log else 0))
        )
        pipeline, found = with_events(pipeline, rows, part), [rows]
    elif schema.built and pipeline.log is None:
        raise InputError(
            "This model reads histories, but was saved without its events (carry=false). "
            "Pass them with --events."
        )
    planned = (
        attributes.plan_join(sources.read(each), pipeline.keys) for each in sources.each(join)
    )
    joins = [attributes.as_trained(each, schema) for each in planned]
    return with_tables(pipeline, found, joins) if found or joins else pipeline


def check_history_attributes(pipeline: Pipeline) -> None:
    for column in pipeline.schema.built:
        if column.history_of not in (*pipeline.looked_up, pipeline.keys["item"]):
            raise InputError(
                f"This model's histories hold each item's {column.history_of!r}, but it was saved "
                "without its tables (carry=false). Pass the item table with --join."
            )


def rows_to_score(pipeline: Pipeline, data: Source, labelled: bool, notices: Notices) -> Rows:
    table = sources.read(data, allow_empty=not labelled)
    if labelled:
        table = without_empty_rows(table, notices)
    check_history_attributes(pipeline)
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

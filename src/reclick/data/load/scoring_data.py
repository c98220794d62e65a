"""Reading rows for a trained model, with whatever newer events and tables come along."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from reclick.data.infer import lookups
from reclick.data.infer.joins import as_trained, plan_join
from reclick.data.io import sources
from reclick.data.io.sources import Source
from reclick.data.load.loader import Loader
from reclick.data.parse.chunk import Chunk, stack
from reclick.data.parse.typed import TypedChunk, read_events, read_rows
from reclick.data.pipeline.pipeline import Pipeline
from reclick.data.schema.notices import Notices
from reclick.data.schema.roles import Schema
from reclick.data.state.tables import look_up
from reclick.data.store.rows import Rows
from reclick.data.store.split import NEWER
from reclick.errors import InputError, NoRowsError
from reclick.forks import check_not_forked

VALUES_A_BLOCK = 1 << 22
_VALUES_IN_A_LIST = 32

_Piece = tuple[TypedChunk, pl.DataFrame]


def loader_for(pipeline: Pipeline, notices: Notices) -> Loader:
    settings = pipeline.settings
    waits = settings.history.lag, settings.outcomes.delay
    return Loader(pipeline.schema, settings.read, notices, pipeline.lookups, *waits)


def refreshed(
    pipeline: Pipeline,
    events: Source | None,
    join: Source | None,
    notices: Notices,
    part: int = NEWER,
) -> Pipeline:
    """As `with_newer`, for rows that bring no events of their own."""
    if events is None and pipeline.needs_events:
        raise InputError(
            "This model reads histories, but was saved without its events (carry=false). "
            "Pass them with --events."
        )
    return with_newer(pipeline, events, join, notices, part)


def with_newer(
    pipeline: Pipeline,
    events: Source | None,
    join: Source | None,
    notices: Notices,
    part: int = NEWER,
) -> Pipeline:
    """`pipeline` with more events in its histories, and with newer rows in its tables."""
    check_not_forked()
    schema, given = pipeline.schema, sources.tables(join, pipeline.settings.read, notices)
    tables, by_keys = lookups.as_trained(given, schema)
    if by_keys or pipeline.lookups:
        pipeline = replace(pipeline, lookups=tuple(by_keys))
    loader = loader_for(pipeline, notices)
    if events is not None:
        if not schema.reads_events:
            raise InputError(
                "This model has no histories or signals, so it has no use for --events. Drop it."
            )
        pipeline = _with_events(pipeline, loader, events, part)
    as_written = schema.columns[0].as_written
    joins = [as_trained(plan_join(t, pipeline.keys, as_written), schema) for t in tables]
    return pipeline.with_tables([], joins) if joins else pipeline


def _with_events(pipeline: Pipeline, loader: Loader, events: Source, part: int) -> Pipeline:
    try:
        typed = partial(read_events, schema=pipeline.schema)
        rows, name = loader.load(events, typed, are_events=True)
    except NoRowsError:
        if pipeline.needs_events:
            raise
        # A quiet hour must not fail a scheduled job.
        loader.notices.warn("--events has no rows, so only the model's own events count.")
        return pipeline
    for feature in pipeline.features.values():
        for doubt in feature.doubts(pipeline, rows):
            loader.notices.warn(f"--events: {name} {doubt}")
    return pipeline.with_newer_events(rows, part)


def check_event_attributes(pipeline: Pipeline) -> None:
    for name in pipeline.lacking:
        raise InputError(
            f"This model's histories hold each item's {name!r}, but it was saved without its "
            "tables (carry=false). Pass the item table with --join."
        )


def labelled_rows(
    pipeline: Pipeline, data: Source, wanted: Sequence[str], notices: Notices
) -> tuple[Rows, pl.DataFrame]:
    """Also gives the `wanted` columns: typed if the model reads them, else as they were read."""
    check_event_attributes(pipeline)
    raw: dict[str, list[pl.Series]] = {}

    def typed(table: Chunk) -> TypedChunk:
        rows = read_rows(table, pipeline.schema, True, pipeline.looked_up)
        for name in set(wanted) - {*rows.frame.columns, *pipeline.looked_up}:
            found = table.require(name, "it was asked for")
            raw.setdefault(name, []).append(table.frame[found])
        return rows

    rows, source = loader_for(pipeline, notices).load(data, typed)
    if pipeline.schema.reads_events and (pipeline.latest or pipeline.schema.built):
        _check_histories(pipeline, rows, source, notices)
    columns = {
        name: stack(raw[name])[rows.places]
        if name in raw
        else look_up(rows, pipeline.tables, name).series()
        for name in wanted
    }
    return rows, pl.DataFrame(columns)


def _check_histories(pipeline: Pipeline, rows: Rows, name: str, notices: Notices) -> None:
    if not rows.is_timed:
        notices.warn(
            f"{name} has rows without a time, which see all of their user's stored events. "
            "If the model stored these very events, the metrics are too high."
        )
    else:
        newer = rows.times > pipeline.latest
        if (newer & (rows.times < rows.latest)).any():
            notices.warn(
                f"Histories and signals end with the model's own events, so {newer.sum():,} newer "
                f"rows are not in them. To let later rows see them, pass {name} with --events too."
            )


def blocks_to_score(
    pipeline: Pipeline, data: Source, carry: Sequence[str], notices: Notices
) -> Iterator[tuple[Rows, pl.DataFrame]]:
    """Every row of `data` in order, with the columns to `carry` as they were read.

    Where a block ends follows from the rows, so the size of chunks cannot change a last digit.
    """
    check_event_attributes(pipeline)

    def piece(table: Chunk) -> _Piece:
        carried = {n: table.as_read[table.require(n, "it is to be carried along")] for n in carry}
        rows = read_rows(table, pipeline.schema, False, pipeline.looked_up)
        return rows, pl.DataFrame(carried)

    pieces = map(piece, loader_for(pipeline, notices).chunks(data, to_score=True))
    for block in _in_blocks(pieces, _rows_a_block(pipeline.schema)):
        carried = {name: stack([frame[name] for _, frame in block]) for name in carry}
        rows = Rows.of(rows for rows, _ in block)
        yield rows, pl.DataFrame(carried)


def _rows_a_block(schema: Schema) -> int:
    given = [column for column in schema.features if not column.built]
    width = sum(_VALUES_IN_A_LIST if c.has_many_ids else c.width or 1 for c in given)
    return max(VALUES_A_BLOCK // max(width, 4), 1)


def _in_blocks(pieces: Iterable[_Piece], size: int) -> Iterator[list[_Piece]]:
    """A block has `size` rows, and then the rest of the request that is under way."""
    block: list[_Piece] = []
    for rows, carried in pieces:
        while True:
            room = size - sum(len(each) for each, _ in block)
            end = room if room > 0 else _rest_of_request(block[-1][0], rows)
            if end >= len(rows):
                block.append((rows, carried))
                break
            if end:
                block.append((rows.take(slice(0, end)), carried[:end]))
                rows, carried = rows.take(slice(end, None)), carried[end:]
            if room <= 0:
                yield block
                block = []
    yield block


def _rest_of_request(before: TypedChunk, rows: TypedChunk) -> int:
    groups = rows.get("group")
    if groups is None or (last := before["group"][-1]) is None:
        return 0
    others = groups.cast(pl.String).ne_missing(str(last)).arg_true()
    return int(others[0]) if len(others) else len(rows)

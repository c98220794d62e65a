"""Everything that happens to the user's data before the first pass."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from reclick.data import sources
from reclick.data.attributes import Join
from reclick.data.encoder import Encoder
from reclick.data.growth import attribute_tables
from reclick.data.history import EventLog
from reclick.data.infer import infer_schema
from reclick.data.notices import Notices
from reclick.data.pipeline import DataSettings, Pipeline, with_attributes
from reclick.data.reading import read_rows, with_order, without_empty_rows
from reclick.data.rows import Rows
from reclick.data.samples import Samples
from reclick.data.schema import Schema
from reclick.data.sources import Source
from reclick.data.split import TEST, TRAIN, VALID, split, training_share
from reclick.data.table import Table
from reclick.data.values import index_of
from reclick.errors import InputError

_LEAST_MATCHED = 0.9


@dataclass(frozen=True)
class Prepared:
    pipeline: Pipeline
    """What a model keeps in order to score. Its log has the events of every part."""
    rows: dict[int, Rows]
    samples: dict[int, Samples]
    """By part. Validation and test may be absent; training events lack their negatives."""
    whole: Rows
    """The training data before the split."""
    split_off: Rows | None
    split: str
    notices: Notices


def prepare(
    data: Source,
    settings: DataSettings,
    *,
    valid: Source | None = None,
    test: Source | None = None,
    join: Source | None = None,
    real_labels: bool = False,
) -> Prepared:
    notices = Notices()
    given = {
        part: without_empty_rows(sources.read(source), notices)
        for part, source in ((TRAIN, data), (VALID, valid), (TEST, test))
        if source is not None
    }
    joined = [sources.read(source) for source in sources.each(join)]
    schema, joins = infer_schema(
        given[TRAIN], joined, settings.columns, settings.history, real_labels, notices
    )

    rows = {TRAIN: _training_rows(given[TRAIN], schema, joins, settings)}
    described = [column.name for column in schema.features if column.describes]
    rows |= {
        part: read_rows(given[part], schema, True, described) for part in given if part != TRAIN
    }
    for each in joins:
        _check_match(each, rows[TRAIN], notices)
    for part in given.keys() - {TRAIN}:
        _check_overlap(rows[TRAIN], rows[part], given[part].name, notices)
    tables = attribute_tables(schema, list(rows.values()), joins)
    whole = rows[TRAIN]
    rows, split_off, how = _hold_out(rows, settings, notices)
    rows[TRAIN] = training_share(rows[TRAIN], settings.split)

    frame = with_attributes(rows[TRAIN], tables)
    encoder = Encoder.start(frame, schema, settings.encoding).grown(
        frame, schema, settings.vocabulary
    )
    log = None
    if schema.events or schema.built:
        log = EventLog.of([rows[part].events(part) for part in sorted(rows)])
    pipeline = Pipeline(schema, settings, encoder, tables, log)
    samples = pipeline.samples_by_part(rows)
    _check_trainable(samples[TRAIN], given[TRAIN].name)
    return Prepared(pipeline, rows, samples, whole, split_off, how, notices)


def _training_rows(table: Table, schema: Schema, joins: list[Join], settings: DataSettings) -> Rows:
    joined = [name for join in joins for name in join.table.frame.columns]
    # A joined column may differ from one of the log's in spelling alone; it must not be read there.
    own = [c for c in schema.columns if c.name in table.frame.columns or c.built]
    rows = read_rows(table, schema.model_copy(update={"columns": tuple(own)}), True, joined)
    return with_order(table, replace(rows, schema=schema), settings.history)


def _hold_out(
    rows: dict[int, Rows], settings: DataSettings, notices: Notices
) -> tuple[dict[int, Rows], Rows | None, str]:
    if VALID in rows:
        return rows, None, "as given"
    wanted = settings.split.model_copy(update={"test": 0}) if TEST in rows else settings.split
    parts, how = split(rows[TRAIN], wanted, notices)
    cut = {part: rows[TRAIN].filter(parts == part) for part in np.unique(parts).tolist()}
    return rows | cut, rows[TRAIN].filter(parts != TRAIN) if parts.any() else None, how


def _check_match(join: Join, rows: Rows, notices: Notices) -> None:
    ids, keys = rows[join.entity].drop_nulls(), join.table.frame[join.key].drop_nulls().unique()
    matched = index_of(ids, keys) >= 0
    if not matched.any():
        raise InputError(
            f"No {join.key} of the log is in {join.table.name}: the log has "
            f"{ids.head(3).to_list()}, the table {keys.sort().head(3).to_list()}. Write them alike."
        )
    if matched.mean() < _LEAST_MATCHED:
        notices.warn(
            f"{join.table.name} lacks the {join.key} of {1 - matched.mean():.0%} of the rows."
        )


def _check_overlap(train: Rows, held_out: Rows, name: str, notices: Notices) -> None:
    """Equal rows say little where the training rows repeat among themselves."""
    shared = [column for column in train.frame.columns if column in held_out.frame.columns]
    seen, unseen = (
        pl.DataFrame([rows.frame[c] for c in shared]).hash_rows() for rows in (train, held_out)
    )
    repeated = seen.is_duplicated().to_numpy().mean()
    overlap = unseen.is_in(seen.implode()).to_numpy().mean()
    if overlap > 0.5 + repeated:
        notices.warn(
            f"{overlap:.0%} of the rows of {name} are training rows too, so its metrics flatter. "
            "Keep the files apart, also in a folder or a glob of training data."
        )


def _check_trainable(samples: Samples, name: str) -> None:
    if not samples.weights.any():
        raise InputError(f"Every training row of {name} has weight 0. Give some a larger weight.")
    if samples.sampler is not None and not samples.sampler.drawable.any():
        raise InputError(
            f"No negative can be sampled from {name}: each user has every item. "
            "Add more items, or rows with label 0."
        )

"""Everything that happens to the user's data before the first pass."""

from dataclasses import dataclass, replace

import polars as pl

from reclick.data import attributes, sources
from reclick.data.attributes import Join
from reclick.data.conform import conform, require_filled
from reclick.data.encoder import Encoder
from reclick.data.history import EventLog
from reclick.data.infer import infer_schema
from reclick.data.notices import Notices
from reclick.data.pipeline import DataSettings, Pipeline, with_attributes
from reclick.data.reading import read_rows, without_empty_rows
from reclick.data.rows import Rows
from reclick.data.samples import Samples
from reclick.data.schema import Entity, Schema
from reclick.data.sources import Source
from reclick.data.split import TEST, TRAIN, VALID, split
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
    rows, how = _hold_out(rows, settings, notices)

    encoder = Encoder.fit(with_attributes(rows[TRAIN], tables), schema, settings.encoding)
    log = None
    if schema.events or schema.built:
        log = EventLog.of([rows[part].events(part) for part in sorted(rows)])
    pipeline = Pipeline(schema, settings, encoder, tables, log)

    samples = {}
    for part in sorted(rows):
        # No row learns of a later part's events, even where the split is not by time.
        seen = replace(pipeline, log=log.up_to(part)) if log else pipeline
        encode = seen.training_samples if part == TRAIN else seen.held_out_samples
        samples[part] = encode(rows[part])
    _check_trainable(samples[TRAIN], given[TRAIN].name)
    return Prepared(pipeline, rows, samples, how, notices)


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
        found = [
            pl.DataFrame([rows.frame[c.name] for c in columns if c.name in rows.frame.columns])
            for rows in reversed(parts)
        ]
        found += [
            attributes.one_row_each(conform(join.table, columns), join)
            for join in joins
            if join.entity == entity
        ]
        if found := [table for table in found if table.width > 1]:
            tables[entity] = attributes.merge(found, key)
    return tables


def _training_rows(table: Table, schema: Schema, joins: list[Join], settings: DataSettings) -> Rows:
    joined = [name for join in joins for name in join.table.frame.columns]
    # A joined column may differ from one of the log's in spelling alone; it must not be read there.
    own = [c for c in schema.columns if c.name in table.frame.columns or c.built]
    rows = read_rows(table, schema.model_copy(update={"columns": tuple(own)}), True, joined)
    rows = replace(rows, schema=schema)
    if schema.name_of("time"):
        require_filled(table, rows.times, "every training row needs its time")
    elif settings.history.ordered:
        return replace(rows, times=pl.int_range(len(rows), eager=True))
    return rows


def _hold_out(
    rows: dict[int, Rows], settings: DataSettings, notices: Notices
) -> tuple[dict[int, Rows], str]:
    if VALID in rows:
        return rows, "as given"
    wanted = settings.split.model_copy(update={"test": 0}) if TEST in rows else settings.split
    parts, how = split(rows[TRAIN], wanted, notices)
    cut = {part: rows[TRAIN].filter(parts == part) for part in (TRAIN, VALID, TEST)}
    return rows | {part: members for part, members in cut.items() if len(members)}, how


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
    if samples.sampler is not None and not samples.sampler.can_draw:
        raise InputError(
            f"No negative can be sampled from {name}: each user has every item. "
            "Add more items, or rows with label 0."
        )

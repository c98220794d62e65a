"""Everything that happens to the user's data before the first pass."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from reclick import arrays
from reclick.data.batches.remembered import remembering_batches, remembering_rows
from reclick.data.batches.samples import Samples
from reclick.data.infer import outcomes
from reclick.data.infer.histories import with_built
from reclick.data.infer.joins import Join
from reclick.data.infer.lookups import join_by_keys
from reclick.data.infer.schema import infer_schema
from reclick.data.io import sources
from reclick.data.io.sources import Source
from reclick.data.load.loader import Loader
from reclick.data.parse import spellings
from reclick.data.parse.chunk import Chunk
from reclick.data.parse.typed import TypedChunk, read_rows
from reclick.data.pipeline.pipeline import Pipeline
from reclick.data.schema.notices import Notices
from reclick.data.schema.roles import Schema
from reclick.data.state.relevance import helpful_attributes
from reclick.data.state.settings import DataSettings
from reclick.data.state.tables import with_newer
from reclick.data.store.index import KeyIndex
from reclick.data.store.rows import Rows
from reclick.data.store.showings import with_owners_by_pair
from reclick.data.store.split import TEST, TRAIN, VALID, split, training_share
from reclick.errors import InputError

_LEAST_MATCHED = 0.9
_FEWEST_TO_CHOOSE_BY = 20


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

    def pairing_users(self) -> "Prepared":
        """For a loss that compares a user's rows, which must then see the same signals."""
        if self.rows[TRAIN].needs_negatives or not self.pipeline.max_age:
            return self
        pipeline = replace(self.pipeline, pairs_users=True)
        train = pipeline.samples_by_part({TRAIN: self.rows[TRAIN]})[TRAIN]
        samples = self.samples | {TRAIN: remembering_rows(train, pipeline.own_widths)}
        return replace(self, pipeline=pipeline, samples=samples)

    def for_a_search(self, draws_ahead: bool) -> "Prepared":
        """Its trials make the same batches in the same epoch, and validate on the same rows."""
        widths, read_again = self.pipeline.own_widths, self.samples.keys() - {TEST}
        kept = {part: remembering_batches(self.samples[part], widths) for part in read_again}
        if draws_ahead:
            kept[TRAIN] = replace(self.samples[TRAIN], kept_draws={})
        return replace(self, samples=self.samples | kept)


def prepare(
    data: Source,
    settings: DataSettings,
    *,
    valid: Source | None = None,
    test: Source | None = None,
    join: Source | None = None,
    real_labels: bool = False,
) -> Prepared:
    notices, data = Notices(), sources.rereadable(data)
    valid, test = (None if each is None else sources.rereadable(each) for each in (valid, test))
    joined = sources.tables(join, settings.read, notices, logs=[data, valid, test])
    given = sources.TrainingSource(data, settings.read, notices, settings.columns)
    sample, columns = _decoded(given.sample()), settings.columns
    named = outcomes.named_outcomes(sample, columns.label)
    outcomes.check_settings(settings.outcomes, named)
    if named:
        sample, columns = outcomes.for_the_first(sample, columns, named)
    found = join_by_keys(sample, list(map(_decoded, joined)), columns)
    schema, joins = infer_schema(
        found.log, found.tables, columns, settings.history, real_labels, notices
    )
    schema = found.marked(schema)
    if settings.text.model and not schema.name_of("text"):
        raise InputError(
            f"text.model is set, and {sample.name} has no free text. Name its column with "
            "--set columns.text=COLUMN, join the table that has it, or drop the setting."
        )
    if named:
        schema = outcomes.with_outcomes(schema, found.log, named, settings.outcomes)
    waits = settings.history.lag, settings.outcomes.delay
    loader = Loader(schema, settings.read, notices, found.lookups, *waits)
    typed = partial(_training_rows, schema, joins)
    whole, name = loader.load(given, typed, settings.history, masks=False)
    if named:
        if settings.outcomes.delay and not schema.name_of("time"):
            raise InputError("outcomes.delay needs a time. Name one with --time, or drop it.")
        labels = {each.name: whole.outcome(each) for each in schema.outcomes}
        schema = outcomes.with_parents(schema, labels, settings.outcomes, notices)
        loader = replace(loader, schema=schema)
        whole = loader.masked(whole, name)
    for each in joins:
        _check_match(each, whole, notices)
    rows, described = {TRAIN: whole}, [c.name for c in schema.features if c.describes]
    for part, source in ((VALID, valid), (TEST, test)):
        if source is not None:
            rows[part], own = loader.load(source, lambda t: read_rows(t, schema, True, described))
            _check_overlap(whole, rows[part], own, notices)
    described_by = [each.with_other_kinds if schema.events else each for each in rows.values()]
    tables = with_newer({}, schema, described_by, joins)
    rows, split_off, how = _hold_out(rows, settings, notices)
    if VALID in rows:
        _note_few(rows[VALID], notices)
    rows[TRAIN] = training_share(rows[TRAIN], settings.split)

    if schema.built and settings.history.columns is None:
        schema = with_built(schema, helpful_attributes(rows[TRAIN].with_other_kinds, tables))
    pipeline = Pipeline.fit(schema, settings, tables, rows)
    samples = pipeline.samples_by_part(rows)
    _check_trainable(samples[TRAIN], name)
    _check_outcomes(schema, rows[TRAIN], name)
    samples = {part: remembering_rows(each, pipeline.own_widths) for part, each in samples.items()}
    return Prepared(pipeline, rows, samples, whole, split_off, how, notices)


def _decoded(table: Chunk) -> Chunk:
    return replace(table, frame=table.frame.with_columns(map(spellings.decoded, table.frame)))


def _training_rows(schema: Schema, joins: list[Join], table: Chunk) -> TypedChunk:
    joined = [name for join in joins for name in join.table.frame.columns]
    # A joined column may differ from one of the log's in spelling alone; it must not be read there.
    own = tuple(column for column in schema.columns if not column.joined)
    rows = read_rows(table, schema.model_copy(update={"columns": own}), True, joined)
    return replace(rows, schema=schema)


def _hold_out(
    rows: dict[int, Rows], settings: DataSettings, notices: Notices
) -> tuple[dict[int, Rows], Rows | None, str]:
    if VALID in rows:
        return rows, None, "as given"
    wanted = settings.split.model_copy(update={"test": 0}) if TEST in rows else settings.split
    parts, how = split(rows[TRAIN], wanted, notices)
    if rows[TRAIN].schema.kinds and how not in ("by time", "none"):
        rows = rows | {TRAIN: Rows(with_owners_by_pair(rows[TRAIN].store), rows[TRAIN].places)}
    cut = {part: rows[TRAIN].filter(parts == part) for part in (TRAIN, VALID, TEST)}
    cut = {part: each for part, each in cut.items() if len(each)}
    return rows | cut, rows[TRAIN].filter(parts != TRAIN) if parts.any() else None, how


def _note_few(valid: Rows, notices: Notices) -> None:
    positives = int(np.count_nonzero(valid.positive))
    negatives = len(valid) if valid.needs_negatives else len(valid) - positives
    fewest, kind = min((positives, "positive"), (negatives, "negative"))
    if fewest < _FEWEST_TO_CHOOSE_BY and not valid.schema.real_labels:
        notices.note(
            f"Only {fewest} of the validation rows {'is' if fewest == 1 else 'are'} {kind}, so "
            "their metrics, and what is chosen by them, are mostly chance."
        )


def _check_match(join: Join, rows: Rows, notices: Notices) -> None:
    ids, counts = rows.ids(join.entity).counted()
    keys = join.table.frame[join.key].drop_nulls().unique()
    matched = KeyIndex(keys).find(ids) >= 0
    if not matched.any():
        raise InputError(
            f"No {join.key} of the log is in {join.table.name}: the log has "
            f"{ids.head(3).to_list()}, the table {keys.sort().head(3).to_list()}. "
            "Write them alike."
        )
    if (share := counts[matched].sum() / counts.sum()) < _LEAST_MATCHED:
        notices.warn(f"{join.table.name} lacks the {join.key} of {1 - share:.0%} of the rows.")


def _check_overlap(train: Rows, held_out: Rows, name: str, notices: Notices) -> None:
    """Equal rows say little where the training rows repeat among themselves."""
    shared = list(filter(held_out.has, train.store.columns))
    seen, unseen = (rows.store.hashes_of(shared) for rows in (train, held_out))
    seen.sort()
    unseen.sort()
    twins = np.pad(seen[1:] == seen[:-1], 1)
    repeated = np.count_nonzero(twins[1:] | twins[:-1]) / len(seen)
    overlap = sum(
        np.count_nonzero(seen.searchsorted(unseen[at]) != seen.searchsorted(unseen[at], "right"))
        for at in arrays.blocks(len(unseen))
    ) / len(unseen)
    if overlap > 0.5 + repeated:
        notices.warn(
            f"{overlap:.0%} of the rows of {name} are training rows too, so its metrics flatter. "
            "Keep the files apart, also in a folder or a glob of training data."
        )


def _check_trainable(samples: Samples, name: str) -> None:
    if not samples.weights.any():
        raise InputError(f"Every training row of {name} has weight zero. Give some a larger one.")
    if samples.sampler is not None and not samples.sampler.drawable.any():
        raise InputError(
            f"No negative can be sampled from {name}: each user has every item. "
            "Add more items, or rows with label 0."
        )


def _check_outcomes(schema: Schema, rows: Rows, name: str) -> None:
    for outcome in schema.outcomes:
        labels = rows.outcome(outcome)
        known = labels[~np.isnan(labels)]
        if not len(known) or (known.min() == known.max() and not schema.events):
            found = f"is {known[0]:g} in every" if len(known) else "is masked in every"
            raise InputError(
                f"{outcome.name!r} {found} training row of {name}, so it cannot be learned. "
                "Give more rows, or drop it from --label."
            )

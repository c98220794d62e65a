"""The fitted features as a whole. Training and all ways to score get their samples here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from reclick import arrays
from reclick.arrays import Array, Indices
from reclick.data.batches.samples import Samples
from reclick.data.features import FEATURES
from reclick.data.features.base import Feature, Query, drawn_cuts
from reclick.data.infer.joins import Join
from reclick.data.io.lookups import Lookup
from reclick.data.pipeline.catalogue import catalogue_for, sampler_for
from reclick.data.pipeline.event_weights import event_weights, weight_floor
from reclick.data.pipeline.stretches import stretches
from reclick.data.pipeline.unseen import UnseenCounts, id_columns
from reclick.data.schema.roles import Schema
from reclick.data.state import tables
from reclick.data.state.encoder import Encoder, Transforms, Values
from reclick.data.state.events import EventLog
from reclick.data.state.retention import without_the_past
from reclick.data.state.settings import DataSettings
from reclick.data.state.shared import SharedState
from reclick.data.state.vocabulary import VocabularySettings
from reclick.data.store.builders import stored
from reclick.data.store.columns import NumberColumn
from reclick.data.store.rows import Rows
from reclick.data.store.split import NEWER, TEST, TRAIN


@dataclass(frozen=True)
class Pipeline(SharedState):
    features: Mapping[str, Feature]
    muted: bool = False
    """Whether the features' own numbers are all 0, since the model does better without them."""
    lookups: tuple[Lookup, ...] = ()
    """Tables by other keys, for the files that one call reads. They are never stored."""
    pairs_users: bool = False
    """Whether the run's loss compares a user's training rows with each other."""

    @classmethod
    def fit(
        cls, schema: Schema, settings: DataSettings, given: tables.Tables, parts: Mapping[int, Rows]
    ) -> "Pipeline":
        """Its log has the events of every part. All else is fitted on the training rows."""
        log = EventLog.of(parts) if schema.events or schema.built else None
        blank = Encoder({}, Transforms(buckets={}, scalers={}))
        state = SharedState(schema, settings, blank, given, log)
        features = {name: f for name, kind in FEATURES.items() if (f := kind.fit(state, parts))}
        keeps_events = any(feature.keeps_events for feature in features.values())
        schema = schema.model_copy(update={"keeps_events": keeps_events})
        unfitted = cls(schema, settings, blank, given, log, features)
        values = unfitted._to_fit(parts[TRAIN])
        encoder = Encoder.start(values, schema, settings.encoding)
        return replace(unfitted, encoder=encoder.grown(values, schema, settings.vocabulary))

    @property
    def own_widths(self) -> dict[str, int]:
        """Of the dense inputs that are no columns, by their names in `Samples.by_pair`."""
        return {own_name(name): f.width for name, f in self.features.items() if f.width}

    @property
    def max_age(self) -> int:
        """Training rows read their features at a drawn age up to this. 0 without timed signals."""
        return max(feature.max_age for feature in self.features.values())

    @property
    def latest(self) -> int:
        """The time of the newest event that it holds, or 0."""
        known = [
            self.log.latest if self.log else None,
            *(each.latest for each in self.features.values()),
        ]
        return max(filter(None, known), default=0)

    @property
    def needs_events(self) -> bool:
        """Whether it was saved without events that it reads."""
        return self.log is None and bool(self.schema.built)

    @property
    def lacking(self) -> list[str]:
        """The attributes that features need of every event, and that no table has."""
        needed = (n for f in self.features.values() for n in f.event_attributes(self.schema))
        return [name for name in needed if name not in (*self.looked_up, self.keys["item"])]

    def values(self, rows: Rows) -> Values:
        """The columns of training rows before they are encoded."""
        found = (feature.values(self, Query(rows, TRAIN)) for feature in self.features.values())
        return {name: values for each in found for name, values in each.items()}

    def _to_fit(self, rows: Rows) -> Values:
        """Negatives are drawn from the items of all kinds of event.

        If only the predicted kind's had table rows, having one would give a positive away.
        """
        if (counted := self.counted(rows)) is rows:
            return self.values(rows)
        of_items = {
            name: tables.look_up(counted, self.tables, name) for name in self.schema.item_side
        }
        return {**self.values(rows), **of_items}

    def samples(self, query: Query) -> Samples:
        """One sample for each row. With candidates, the caller says which item each one has."""
        found = {name: feature.inputs(self, query) for name, feature in self.features.items()}
        encoded = {name: each for inputs in found.values() for name, each in inputs.encoded.items()}
        rows = query.rows
        numbers = {own_name(name): each.numbers for name, each in found.items() if each.numbers}
        samples = Samples(
            {name: each for name, each in encoded.items() if name not in query.varying},
            arrays.counting(len(rows)),
            _labels(rows),
            _weights(rows),
            users=rows.codes("user"),
            groups=rows.requests(),
            by_item={name: each for name, each in encoded.items() if name in query.varying},
            by_pair=numbers,
            impressions=rows.impressions,
            wording=partial(self._words, query),
        )
        return self.as_read(samples)

    def _words(self, query: Query, rows: Indices, items: Indices) -> dict[str, list[str]]:
        found = (feature.words(self, query, rows, items) for feature in self.features.values())
        return {name: said for each in found for name, said in each.items()}

    def as_read(self, samples: Samples) -> Samples:
        """Samples of this pipeline, or of one that differs only in not being `muted`."""
        return samples.muted(self.own_widths) if self.muted else samples

    def samples_by_part(
        self, parts: Mapping[int, Rows], encoded: Samples | None = None
    ) -> dict[int, Samples]:
        """Training events come without negatives: each epoch may draw its own.

        `encoded` are the training samples under other settings of the negatives, if they are known.
        """
        found = {
            part: self._of_rows(rows, part, encoded)
            if part == TRAIN
            else self.held_out_samples(rows, part)
            for part, rows in sorted(parts.items())
        }
        # A run needs no words, and the cache stores no function.
        return {part: replace(samples, wording=None) for part, samples in found.items()}

    def held_out_samples(self, rows: Rows, part: int = TEST) -> Samples:
        """Rows to score. Events get fixed negatives, weighted to the training ratio."""
        negatives = self.settings.negatives
        count = negatives.held_out or negatives.count
        samples = self._of_rows(rows, part)
        return samples.with_negatives(count, [self.settings.split.seed], negatives.count / count)

    def _of_rows(self, rows: Rows, part: int, encoded: Samples | None = None) -> Samples:
        query = Query(rows, part, cuts=drawn_cuts(rows, self.max_age) if part == TRAIN else None)
        if not rows.needs_negatives:
            if self.pairs_users and query.cuts is not None:
                users, cuts = stretches(rows, query.cuts, self.max_age)
                return replace(self.samples(replace(query, cuts=cuts)), users=users)
            return encoded or self.samples(query)
        log = self.log or EventLog.of({TRAIN: rows})
        samples, weights = encoded or self._of_events(query, log), _weights(rows)
        assert samples.items is not None and samples.catalogue is not None  # noqa: PT018
        keys = samples.catalogue.to_series()
        sampler = sampler_for(query, samples.items, keys, log, self.settings, self.max_age > 0)
        if part == TRAIN and self.max_age and self.settings.negatives.sampling == "hard":
            own, given = event_weights(rows, self.max_age), weights
            weights = _around_one(arrays.computed(len(rows), lambda at: own[at] * given[at]))
            samples = replace(samples, weight_floor=weight_floor(weights))
        return replace(samples, weights=weights, sampler=sampler)

    def _of_events(self, query: Query, log: EventLog) -> Samples:
        """Events read their item's columns from a catalogue, just as their negatives will."""
        catalogue = catalogue_for(query.rows, log, self.tables)
        columns = {each.name: stored(each, self.schema[each.name]) for each in catalogue}
        candidates = Rows.of_columns(self.schema, columns, catalogue.height)
        samples = self.samples(replace(query, candidates=candidates, varying=self.schema.item_side))
        items = query.rows.ids("item").among(catalogue.to_series())
        return replace(samples, items=items, catalogue=catalogue)

    def unseen_shares(self, rows: Rows) -> dict[str, float]:
        """Each column's share of IDs that are new or missing."""
        values = self.values(rows)
        encoded = {name: self.encode(name, values[name]) for name in id_columns(self.schema)}
        return UnseenCounts().add(self.schema, encoded).shares

    def with_tables(self, parts: Sequence[Rows], joins: Sequence[Join] = ()) -> "Pipeline":
        parts = list(map(self.counted, parts))
        return replace(self, tables=tables.with_newer(self.tables, self.schema, parts, joins))

    def with_events(self, rows: Rows, part: int) -> "Pipeline":
        log = self.log
        if self.schema.events or self.schema.built:
            logged = min(part, TEST)
            log = log.extended(rows, logged) if log else EventLog.of({logged: rows})
        features = {name: f.with_events(self, rows, part) for name, f in self.features.items()}
        return replace(self, log=log, features=features)

    def with_newer_events(self, rows: Rows, part: int = NEWER) -> "Pipeline":
        """Events that come beside other rows. They may lack a time, and bring attributes."""
        rows = rows.timed_after(self.latest)
        return self.with_tables([rows]).with_events(rows, part)

    def with_period(self, rows: Rows, settings: VocabularySettings) -> "Pipeline":
        """The pipeline that trains on `rows`: it has their events, and table rows for their IDs."""
        encoder = self.encoder.grown(self._to_fit(rows), self.schema, settings)
        return replace(self.with_events(rows, TRAIN), encoder=encoder)

    def with_rest_of_period(self, rows: Rows) -> "Pipeline":
        """As `with_period`, but no new period begins, so no ID ages."""
        before = replace(self.encoder, period=self.encoder.period - 1)
        encoder = before.grown(self._to_fit(rows), self.schema, self.settings.vocabulary)
        return replace(self.with_events(rows, TRAIN), encoder=encoder)

    def untrained(self) -> "Pipeline":
        """With no ID and no training event in its log: each period brings its own."""
        log = self.log and self.log.filter(self.log.parts != TRAIN)
        return replace(self, encoder=self.encoder.emptied(), log=log)

    def trimmed(self, rows: Rows, settings: VocabularySettings) -> "Pipeline":
        """Without what an update with `rows` has made useless, so that the model stays bounded."""
        log, kept = without_the_past(self, rows, settings)
        features = {
            name: feature.trimmed(self, rows, settings) for name, feature in self.features.items()
        }
        return replace(self, log=log, tables=kept, features=features)


def own_name(feature: str) -> str:
    """The name of a feature's numbers among the inputs. No file can give a column this name."""
    return f"\0{feature}"


def _labels(rows: Rows) -> Array:
    """(rows, outcomes)"""
    labels = rows.labels
    if labels is not None and (outcomes := list(map(rows.outcome, rows.schema.outcomes))):
        return arrays.computed(
            len(rows), lambda at: np.column_stack([each[at] for each in outcomes]).astype("f4")
        )
    if labels is None or rows.needs_negatives:
        return arrays.constant(len(rows), labels is not None, np.float32)[:, None]
    return arrays.computed(len(rows), lambda at: labels[at].astype(np.float32))[:, None]


def _weights(rows: Rows) -> Array:
    """Around 1: only ratios matter, and the size of a step should not depend on the unit."""
    name = rows.schema.name_of("weight")
    column = rows.column(name) if name and rows.has(name) else None
    if not isinstance(column, NumberColumn):
        return arrays.constant(len(rows), 1, np.float32)
    return _around_one(column.values)


def _around_one(weights: Array) -> Array:
    size, largest = len(weights), weights.max(initial=0) or 1
    mean = sum((weights[at] / largest).sum() for at in arrays.blocks(size)) / size or 1
    return arrays.computed(size, lambda at: (weights[at] / largest / mean).astype(np.float32))

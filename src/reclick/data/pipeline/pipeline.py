"""From typed rows to samples. Training and scoring go this one way, so they cannot disagree."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import polars as pl

from reclick import arrays
from reclick.arrays import Array, Indices
from reclick.arrays.ragged import Encoded, Slices
from reclick.config import Config
from reclick.data.batches.negatives import NegativeSettings
from reclick.data.batches.samples import Samples
from reclick.data.features.encoder import UNKNOWN, Encoder, EncodingSettings, table_of
from reclick.data.features.events import EventLog
from reclick.data.features.tables import can_look_up, look_up
from reclick.data.features.vocabulary import Vocabulary, VocabularySettings
from reclick.data.infer.joins import entity_keys
from reclick.data.io.settings import ReadSettings
from reclick.data.pipeline.catalogue import catalogue_for, described, sampler_for
from reclick.data.schema.history_settings import HistorySettings
from reclick.data.schema.roles import Column, ColumnSettings, Entity, Schema
from reclick.data.store.builders import stored
from reclick.data.store.columns import NO_TIME, NumberColumn, TypedColumn, ids_of
from reclick.data.store.rows import Rows
from reclick.data.store.split import TEST, TRAIN, SplitSettings


class DataSettings(Config):
    read: ReadSettings = ReadSettings()
    columns: ColumnSettings = ColumnSettings()
    split: SplitSettings = SplitSettings()
    history: HistorySettings = HistorySettings()
    negatives: NegativeSettings = NegativeSettings()
    encoding: EncodingSettings = EncodingSettings()
    vocabulary: VocabularySettings = VocabularySettings()
    carry: bool = True
    """Whether a saved model holds its events and joined tables, so that `user,item` will do."""


@dataclass(frozen=True)
class Pipeline:
    schema: Schema
    settings: DataSettings
    encoder: Encoder
    tables: dict[Entity, pl.DataFrame]
    """The attributes of users and of items."""
    log: EventLog | None

    @property
    def keys(self) -> dict[Entity, str]:
        return entity_keys(self.schema.name_of("user"), self.schema.name_of("item"))

    @property
    def looked_up(self) -> set[str]:
        """The columns that scored rows need not have."""
        return {name for table in self.tables.values() for name in table.columns[1:]}

    def samples_by_part(self, parts: dict[int, Rows]) -> dict[int, Samples]:
        """Training events come without negatives: each epoch may draw its own."""
        return {
            part: self._samples(rows, part) if part == TRAIN else self.held_out_samples(rows, part)
            for part, rows in sorted(parts.items())
        }

    def held_out_samples(self, rows: Rows, part: int = TEST) -> Samples:
        """Rows to score. Events get fixed negatives, weighted to the training ratio."""
        negatives = self.settings.negatives
        count = negatives.held_out or negatives.count
        samples = self._samples(rows, part)
        return samples.with_negatives(count, [self.settings.split.seed], negatives.count / count)

    def unseen_counts(self, rows: Rows) -> dict[str, tuple[int, int]]:
        """For each column of IDs: how many values are missing or new, and out of how many."""
        counts = {}
        for column in self.schema.features:
            vocabulary = self.encoder.vocabularies.get(table_of(column))
            if (
                vocabulary
                and column.role != "position"
                and can_look_up(rows, self.tables, column.name)
            ):
                ids = ids_of(look_up(rows, self.tables, column.name))
                used, times = ids.counted()
                seen = times[vocabulary.encode(used) != UNKNOWN].sum()
                counts[column.name] = len(ids) - int(seen), len(ids)
        return counts

    def unseen_shares(self, rows: Rows) -> dict[str, float]:
        return {name: new / max(of, 1) for name, (new, of) in self.unseen_counts(rows).items()}

    def _samples(self, rows: Rows, part: int) -> Samples:
        item_side = self._item_columns if rows.needs_negatives else []
        moments = rows.moments()
        by_row = self._built_histories(rows, part, moments)
        for column in self.schema.features:
            if column.role == "position" and part != TRAIN:
                top = self.encoder.transforms.scoring_position
                by_row[column.name] = arrays.constant(len(rows), top, np.int32)
            elif not column.built and column not in item_side:
                by_row[column.name] = self._encode(column, look_up(rows, self.tables, column.name))
        samples = Samples(
            by_row,
            arrays.counting(len(rows)),
            _labels(rows)[:, None],
            _weights(rows),
            users=rows.codes("user"),
            groups=rows.requests(),
        )
        return self._with_catalogue(samples, rows, part) if rows.needs_negatives else samples

    def _encode(self, column: Column, values: TypedColumn) -> Encoded:
        longest = self.settings.history.length if column.history_of else None
        return self.encoder.encode(column, values, longest)

    @property
    def _item_columns(self) -> list[Column]:
        return [self.schema[self.keys["item"]], *self.schema.attributes("item")]

    @cached_property
    def _encoded_log(self) -> dict[str, Indices]:
        assert self.log is not None

        def encode(table: str, vocabulary: Vocabulary, items: pl.Series) -> Array:
            return vocabulary.encode(described(items, self.keys["item"], self.tables)[table])

        return {
            column.name: self.log.items.mapped(
                partial(encode, table, self.encoder.vocabularies[table])
            )
            for column in self.schema.built
            for table in [table_of(column)]
        }

    def _built_histories(self, rows: Rows, part: int, moments: Array) -> dict[str, Encoded]:
        if self.log is None or not self.schema.built:
            return {}
        # No row learns of a later part's events, even where the split is not by time.
        log = self.log if part == TEST else self.log.seen_by(part, rows.latest)
        encoded = (self if log is self.log else replace(self, log=log))._encoded_log
        starts, stops = log.before(rows.ids("user"), moments, self.settings.history)
        times, now = log.times if self.schema.name_of("time") else None, moments
        if not rows.is_timed:
            now = arrays.computed(
                len(rows), lambda at: np.where(moments[at] == NO_TIME, log.latest, moments[at])
            )
        return {name: Slices(ids, starts, stops, times, now) for name, ids in encoded.items()}

    def _with_catalogue(self, samples: Samples, rows: Rows, part: int) -> Samples:
        """Read the item's columns from a catalogue, for events and their negatives alike."""
        log = self.log or EventLog.of({TRAIN: rows})
        catalogue = catalogue_for(rows, log, self.tables)
        items = rows.ids("item").among(keys := catalogue.to_series())
        return replace(
            samples,
            by_item={
                column.name: self._encode(column, stored(catalogue[column.name], column))
                for column in self._item_columns
            },
            items=items,
            catalogue=catalogue,
            sampler=sampler_for(rows, part, items, keys, log, self.settings.negatives),
        )


def _labels(rows: Rows) -> Array:
    labels = rows.labels
    if labels is None or rows.needs_negatives:
        return arrays.constant(len(rows), labels is not None, np.float32)
    return arrays.computed(len(rows), lambda at: labels[at].astype(np.float32))


def _weights(rows: Rows) -> Array:
    """Around 1: only ratios matter, and the size of a step should not depend on the unit."""
    name = rows.schema.name_of("weight")
    column = rows.column(name) if name and rows.has(name) else None
    if not isinstance(column, NumberColumn):
        return arrays.constant(len(rows), 1, np.float32)
    weights, largest = column.values, column.values.max(initial=0) or 1
    mean = sum((weights[at] / largest).sum() for at in arrays.blocks(len(rows))) / len(rows) or 1
    return arrays.computed(len(rows), lambda at: (weights[at] / largest / mean).astype(np.float32))

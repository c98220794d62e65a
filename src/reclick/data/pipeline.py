"""From typed rows to samples. Training and scoring go this one way, so they cannot disagree."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick.config import Config
from reclick.data.arrays import Indices
from reclick.data.attributes import attach, entity_keys
from reclick.data.encoder import UNKNOWN, Encoder, EncodingSettings, table_of
from reclick.data.grouping import by_group
from reclick.data.history import EventLog, HistorySettings
from reclick.data.negatives import NegativeSettings, Pool, Sampler
from reclick.data.ragged import Encoded, Slices
from reclick.data.read_settings import ReadSettings
from reclick.data.rows import Rows
from reclick.data.samples import Samples
from reclick.data.schema import Column, ColumnSettings, Entity, Schema
from reclick.data.split import TRAIN, SplitSettings
from reclick.data.values import codes, distinct, index_of
from reclick.data.vocabulary import VocabularySettings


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
        samples = {}
        for part, rows in sorted(parts.items()):
            # No row learns of a later part's events, even where the split is not by time.
            seen = replace(self, log=self.log.up_to(part)) if self.log else self
            samples[part] = (
                seen._samples(rows, scoring=False) if part == TRAIN else seen.held_out_samples(rows)
            )
        return samples

    def held_out_samples(self, rows: Rows) -> Samples:
        """Rows to score. Events get fixed negatives, weighted to the training ratio."""
        negatives = self.settings.negatives
        count = negatives.held_out or negatives.count
        samples = self._samples(rows, scoring=True)
        return samples.with_negatives(count, [self.settings.split.seed], negatives.count / count)

    def unseen_shares(self, rows: Rows) -> dict[str, float]:
        """For each column of IDs, the share of its values that are missing or new."""
        frame, shares = with_attributes(rows, self.tables), {}
        for column in self.schema.features:
            if table_of(column) in self.encoder.vocabularies and column.name in frame.columns:
                encoded = self.encoder.encode(column, frame[column.name])
                ids = encoded.values if isinstance(encoded, Slices) else encoded
                if column.role != "position" and not column.built:
                    shares[column.name] = float((ids == UNKNOWN).mean()) if len(ids) else 0.0
        return shares

    def _samples(self, rows: Rows, scoring: bool) -> Samples:
        frame = with_attributes(rows, self.tables)
        item_side = self._item_columns if rows.needs_negatives else []
        by_row = self._built_histories(rows)
        for column in self.schema.features:
            if column.role == "position" and scoring:
                top = self.encoder.transforms.scoring_position
                by_row[column.name] = np.full(len(rows), top, np.int32)
            elif not column.built and column not in item_side:
                by_row[column.name] = self._encode(column, frame)
        weights = rows.get("weight")
        labels = np.zeros(len(rows)) if rows.labels is None else rows.labels.to_numpy()
        samples = Samples(
            by_row,
            np.arange(len(rows)),
            labels.astype(np.float32)[:, None],
            np.ones(len(rows), np.float32) if weights is None else _around_one(weights.to_numpy()),
            users=rows.codes("user"),
            groups=None if rows.get("group") is None else rows.requests(),
            times=None if rows.times.has_nulls() else rows.moments().to_numpy(),
        )
        return self._with_catalogue(samples, rows, frame) if rows.needs_negatives else samples

    def _encode(self, column: Column, frame: pl.DataFrame) -> Encoded:
        longest = self.settings.history.length if column.history_of else None
        return self.encoder.encode(column, frame[column.name], longest)

    @property
    def _item_columns(self) -> list[Column]:
        return [self.schema[self.keys["item"]], *self.schema.attributes("item")]

    def _described(self, items: pl.Series) -> pl.DataFrame:
        frame = items.to_frame(self.keys["item"])
        return (
            attach(frame, self.tables["item"], self.keys["item"])
            if "item" in self.tables
            else frame
        )

    @cached_property
    def _encoded_log(self) -> dict[str, NDArray[np.int32]]:
        assert self.log is not None
        items = distinct(self.log.timed["item"])
        described, at = self._described(items), index_of(self.log.timed["item"], items)
        return {
            column.name: self.encoder.vocabularies[table].encode(described[table])[at]
            for column in self.schema.built
            for table in [table_of(column)]
        }

    def _built_histories(self, rows: Rows) -> dict[str, Encoded]:
        if self.log is None or not self.schema.built:
            return {}
        moments = rows.moments()
        starts, stops = self.log.before(rows["user"], moments, self.settings.history)
        times = self.log.timed["time"].to_numpy() if self.schema.name_of("time") else None
        now = moments.fill_null(self.log.latest).to_numpy()
        return {n: Slices(ids, starts, stops, times, now) for n, ids in self._encoded_log.items()}

    def _with_catalogue(self, samples: Samples, rows: Rows, frame: pl.DataFrame) -> Samples:
        """Read the item's columns from a catalogue, for events and their negatives alike."""
        key, log = self.keys["item"], self.log or EventLog.of([rows.events(TRAIN)])
        trained = log.up_to(TRAIN)
        catalogue = distinct(trained.frame["item"], rows["item"])
        own = pl.DataFrame([frame[column.name] for column in self._item_columns])
        described = attach(self._described(catalogue), own.filter(own[key].is_last_distinct()), key)
        items = index_of(rows["item"], catalogue)
        is_new = index_of(catalogue, distinct(trained.frame["item"])) < 0
        pool = Pool.of(items.astype(np.int32), is_new, self.settings.negatives.sampling)

        if trained.has_repeats():
            blocks = _same_moment(rows)
            barred = [(blocks, items)]
        else:
            users = distinct(rows["user"])
            blocks = index_of(rows["user"], users)
            past = index_of(log.frame["user"], users), index_of(log.frame["item"], catalogue)
            known = (past[0] >= 0) & (past[1] >= 0)
            barred = [(blocks, items), (past[0][known], past[1][known])]
        members, chosen = (np.concatenate(each) for each in zip(*barred, strict=True))
        return replace(
            samples,
            catalogue=described,
            by_item={column.name: self._encode(column, described) for column in self._item_columns},
            items=items.astype(np.int32),
            sampler=Sampler.barring(
                pool, blocks, by_group(members, int(members.max()) + 1), chosen
            ),
        )


def with_attributes(rows: Rows, tables: dict[Entity, pl.DataFrame]) -> pl.DataFrame:
    frame = rows.frame
    for table in tables.values():
        frame = attach(frame, table, table.columns[0])
    return frame


def _same_moment(rows: Rows) -> Indices:
    if rows.times.has_nulls():
        return rows.requests()
    return codes(pl.Series(codes(rows["user"]) * len(rows) + codes(rows.moments())))


def _around_one(weights: NDArray[np.float64]) -> NDArray[np.float32]:
    """Only ratios matter, and the size of a step should not depend on the unit."""
    if weights.any():
        weights = weights / weights.max()
        weights = weights / weights.mean()
    return weights.astype(np.float32)

"""Scoring a file or a frame with a model's parts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick.api.running import warn
from reclick.data.encoder import Encoder
from reclick.data.notices import Notices
from reclick.data.pipeline import with_attributes
from reclick.data.samples import Samples
from reclick.data.scoring import refreshed, rows_to_score
from reclick.data.sources import Source
from reclick.model.parts import Parts


@dataclass(frozen=True)
class Scored:
    """Labelled samples with their scores. Events have their fixed negatives."""

    samples: Samples
    scores: NDArray[np.float64]
    unseen: dict[str, float]
    columns: pl.DataFrame
    """The columns that were asked for, by row of the input: `samples.rows` points into them."""
    encoder: Encoder

    def column(self, name: str) -> pl.Series:
        """For each sample. A sampled negative has its own item's attributes, else its event's."""
        samples = self.samples
        if samples.catalogue is not None and name in samples.catalogue.columns:
            return samples.catalogue[name].gather(np.asarray(samples.items))
        return self.columns[name].gather(samples.rows)

    def counts(self, name: str) -> NDArray[np.int64]:
        """For each sample, how often training saw its ID in a column; 0 if it has no row."""
        samples = self.samples
        counts = np.append(0, self.encoder.vocabularies[name].frame["count"].to_numpy())
        at = samples.items if name in samples.by_item else samples.rows
        return counts[np.asarray((samples.by_row | samples.by_item)[name])[at]]


def predict(
    parts: Parts, data: Source, events: Source | None, join: Source | None
) -> tuple[NDArray[np.float64], dict[str, float]]:
    """The scores, and each column's share of new or missing IDs."""
    pipeline = refreshed(parts.pipeline, events, join)
    rows = rows_to_score(pipeline, data, labelled=False, notices=Notices())
    return parts.scores(pipeline.held_out_samples(rows)), pipeline.unseen_shares(rows)


def score_labelled(
    parts: Parts,
    data: Source,
    events: Source | None,
    join: Source | None,
    columns: Sequence[str] = (),
) -> Scored:
    pipeline, notices = refreshed(parts.pipeline, events, join), Notices()
    rows = rows_to_score(pipeline, data, labelled=True, notices=notices)
    warn(notices.warnings + notices.notes, stacklevel=4)
    samples = pipeline.held_out_samples(rows)
    wanted = with_attributes(rows, pipeline.tables).select(columns)
    return Scored(
        samples, parts.scores(samples), pipeline.unseen_shares(rows), wanted, pipeline.encoder
    )

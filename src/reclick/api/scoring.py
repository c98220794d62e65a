"""Scoring a file or a frame with a model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick.api.runs import warn
from reclick.data import (
    Chunk,
    Drift,
    Notices,
    Pipeline,
    Rows,
    Samples,
    Source,
    UnseenCounts,
    blocks_to_score,
    column_of,
    labelled_rows,
    refreshed,
    score_column,
)
from reclick.errors import InputError
from reclick.model.predictor import Predictor


@dataclass(frozen=True)
class Scored:
    """Labelled samples with their scores. Events have their fixed negatives."""

    pipeline: Pipeline
    """With any newer events and tables."""
    rows: Rows
    samples: Samples
    outcome_scores: NDArray[np.float64]
    """(samples, outcomes)"""
    unseen: dict[str, float]
    drift: dict[str, float]
    columns: pl.DataFrame
    """The columns that were asked for, by row of the input: `samples.rows` points into them."""

    @property
    def scores(self) -> NDArray[np.float64]:
        return self.outcome_scores[:, 0]

    def column(self, name: str) -> pl.Series:
        """For each sample. A sampled negative has its own item's attributes, else its event's."""
        samples, items = self.samples, self.samples.catalogue
        if items is not None and (found := Chunk.of(items, "the items").find(name)):
            return items[found].gather(np.asarray(samples.items)).alias(name)
        return self.columns[name].gather(samples.rows)


class Predictions(Iterator[pl.DataFrame]):
    """Frames of the carried columns and `score`, which together have one row for each input row.

    Several outcomes also get a column each, such as `score_like`. The input is read as the frames
    are asked for.
    """

    def __init__(
        self,
        predictor: Predictor,
        data: Source,
        events: Source | None,
        join: Source | None,
        carry: Sequence[str] = (),
    ) -> None:
        self.columns = ["score", *map(score_column, predictor.outcomes)]
        """Those that hold scores."""
        for name in (name for name in self.columns if name in carry):
            raise InputError(
                f"A carried column cannot be called {name!r}, as the scores are. Drop it."
            )
        self._predictor, self._notices = predictor, Notices()
        self._pipeline = refreshed(predictor.pipeline, events, join, self._notices)
        self._blocks = blocks_to_score(self._pipeline, data, carry, self._notices)
        self._unseen, self._drift = UnseenCounts(), Drift(predictor.profile)
        self.rows = 0
        """How many have been scored so far."""

    def __next__(self) -> pl.DataFrame:
        block = next(self._blocks, None)
        if block is None:
            warn(self._notices.warnings + self._notices.notes, stacklevel=4)
            warn(self._drift.warnings(""), stacklevel=4)
            raise StopIteration
        rows, carried = block
        self.rows += len(rows)
        samples = self._pipeline.held_out_samples(rows)
        self._unseen.add(self._pipeline.schema, samples.by_row)
        self._drift.add(samples)
        each = self._predictor.outcome_scores(samples).T
        scores = map(pl.Series, self.columns, [each[0], *each])
        return pl.DataFrame([*carried.get_columns(), *scores])

    @property
    def unseen(self) -> dict[str, float]:
        """So far, each column's share of IDs that are new or missing."""
        return self._unseen.shares

    @property
    def drift(self) -> dict[str, float]:
        """So far, each column's distance from its spread in training, from 0 to 1."""
        return self._drift.distances


def predict(
    predictor: Predictor,
    data: Source,
    events: Source | None,
    join: Source | None,
    outcome: str | None = None,
) -> tuple[NDArray[np.float64], dict[str, float]]:
    """The scores, and each column's share of new or missing IDs."""
    column = column_of(outcome, predictor.outcomes)
    if isinstance(data, list | tuple) and not data:
        return np.empty(0), {}
    frames = Predictions(predictor, data, events, join)
    return np.concatenate([frame[column].to_numpy() for frame in frames]), frames.unseen


def score_labelled(
    predictor: Predictor,
    data: Source,
    events: Source | None,
    join: Source | None,
    columns: Sequence[str] = (),
) -> Scored:
    notices = Notices()
    pipeline = refreshed(predictor.pipeline, events, join, notices)
    rows, wanted = labelled_rows(pipeline, data, columns, notices)
    warn(notices.warnings + notices.notes, stacklevel=4)
    samples, unseen = pipeline.held_out_samples(rows), pipeline.unseen_shares(rows)
    drift, scores = Drift(predictor.profile).add(samples), predictor.outcome_scores(samples)
    warn(drift.warnings(""), stacklevel=4)
    return Scored(pipeline, rows, samples, scores, unseen, drift.distances, wanted)

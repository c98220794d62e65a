"""Scoring one request at a time: a few rows, or one user's candidates."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick.arrays.ragged import Slices
from reclick.data import (
    FieldError,
    Record,
    Records,
    RequestEncoder,
    Samples,
    UnseenCounts,
    as_polars,
)
from reclick.errors import InputError
from reclick.model.predictor import Predictor

_TOKENS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Answer:
    scores: NDArray[np.float64]
    unseen: dict[str, tuple[int, int]]
    """For each column of IDs: how many values are missing or new, and out of how many."""


class Scorer:
    """A model that is made ready for requests. A list in one may hold `longest` values."""

    def __init__(self, predictor: Predictor, longest: int | None = None) -> None:
        self._predictor = predictor
        longest = longest or predictor.pipeline.settings.read.max_list_length
        self.encoder = RequestEncoder(predictor.pipeline, longest)
        self.score_kind = predictor.calibration.meaning
        self.needs_events = predictor.pipeline.needs_events

    def predict(self, rows: Records, events: Sequence[Record] | None = None) -> Answer:
        if not rows:
            return Answer(np.empty(0), {})
        return self._answer(self.encoder.rows(rows, _events(events)))

    def rank(
        self, context: Record, candidates: Sequence[Any], events: Sequence[Record] | None = None
    ) -> Answer:
        """A candidate is a record, or else an item's ID."""
        if not len(candidates):
            return Answer(np.empty(0), {})
        rows = Records.of("candidates", self._as_records(candidates))
        one = Records.one("context", context)
        return self._answer(self.encoder.ranking(one, rows, _events(events)))

    def top(self, candidates: Sequence[Any], answer: Answer, k: int | None) -> dict[str, list[Any]]:
        """The `index`, `item` and `score` of the best. Of equal ones, the earlier comes first."""
        best, schema = np.argsort(-answer.scores, kind="stable")[:k].tolist(), self.encoder.schema
        rows = Records.of("", self._as_records([candidates[at] for at in best])).spelled_as(schema)
        name = schema.name_of("item")
        items = [row.get(name) if name else None for row in rows.rows]
        return {"index": best, "item": items, "score": answer.scores[best].tolist()}

    def _as_records(self, candidates: Sequence[Any]) -> list[Record]:
        item = self.encoder.schema.name_of("item")
        for at, each in enumerate(candidates if item is None else ()):
            if not isinstance(each, dict):
                problem = "must be an object, since this model has no column of item IDs."
                raise FieldError(f"candidates[{at}]", problem)
        return [each if isinstance(each, dict) else {item or "": each} for each in candidates]

    def warm_up(self) -> None:
        """Build the indexes and compile the kernels, and refuse weights that give no score."""
        schema = self.encoder.schema
        row = {
            column.name: {"list": [1], "vector": None}.get(column.role, 1)
            for column in self.encoder.columns
            if column.role != "time" and column.name in self.encoder.required
        }
        item = schema.name_of("item")
        context = {name: value for name, value in row.items() if name != item}
        event = row | dict.fromkeys(self.encoder.pipeline.lacking, 1)
        scores = []
        for events in [[], [event]] if schema.reads_events else [None]:
            scores.append(self.predict(Records.of("rows", [row, row]), events).scores)
            scores.append(self.rank(context, [1, "2"] if item else [{}, {}], events).scores)
        if not np.isfinite(scores).all():
            raise InputError("The model gives scores that are no numbers. Train it again.")

    def _answer(self, samples: Samples) -> Answer:
        """Long lists go in smaller batches, which bounds the memory that a request takes."""
        columns = samples.by_row | samples.by_item
        lists = (each for each in columns.values() if isinstance(each, Slices))
        tokens = sum(int((each.stops - each.starts).max()) for each in lists)
        step = max(_TOKENS_AT_ONCE // max(tokens, 1), 1)
        pieces = (slice(start, start + step) for start in range(0, len(samples), step))
        scores = [self._predictor.scores(_piece(samples, piece)) for piece in pieces]
        return Answer(np.concatenate(scores), UnseenCounts().add(self.encoder.schema, columns))


def listed(given: Any, name: str) -> list[Any]:
    """The rows of a frame as records, or else the values of any collection."""
    if isinstance(given, pl.LazyFrame) or hasattr(given, "columns"):
        return as_polars(given).to_dicts()
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise InputError(f"{name} is a {type(given).__name__}. Give a list or a frame.")
    return list(given)


def _piece(samples: Samples, piece: slice) -> Samples:
    items = None if samples.items is None else samples.items[piece]
    return replace(samples, rows=samples.rows[piece], items=items)


def _events(events: Sequence[Record] | None) -> Records | None:
    return None if events is None else Records.of("events", events)

"""Scoring one request at a time: a few rows, one user's candidates, or one user's top k."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick.arrays import Indices
from reclick.arrays.ragged import Slices
from reclick.data import (
    ENTITIES,
    NO_TIME,
    FieldError,
    Fresh,
    Record,
    Records,
    RequestEncoder,
    Samples,
    UnseenCounts,
    as_polars,
    sources,
)
from reclick.errors import InputError
from reclick.explanation.contributions import Explainer
from reclick.model.order import Order
from reclick.model.predictor import Predictor
from reclick.recommendation.recommender import Recommenders, present_of

_TOKENS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Answer:
    scores: NDArray[np.float64]
    unseen: dict[str, tuple[int, int]]
    """For each column of IDs: how many values are missing or new, and out of how many."""
    outcomes: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    """The scores of each of several."""
    samples: Samples | None = None


class Scorer:
    """A model that is made ready for requests. A list in one may hold `longest` values."""

    def __init__(self, predictor: Predictor, longest: int | None = None) -> None:
        self._predictor, self.profile = predictor, predictor.profile
        self._longest = longest or predictor.pipeline.settings.read.max_list_length
        self._origin: tuple[Scorer, Fresh] | None = None
        self.encoder = RequestEncoder(predictor.pipeline, self._longest)
        self.score_kind = predictor.calibration.meaning
        self.outcomes = predictor.outcomes
        self.needs_events = predictor.pipeline.needs_events
        self.can_recommend = len(predictor.pipeline.keys) == len(ENTITIES)

    def with_fresh(self, fresh: Fresh) -> "Scorer":
        """The same model, with the events that a server has been told."""
        scorer = Scorer(replace(self._predictor, pipeline=fresh.pipeline), self._longest)
        scorer.encoder = RequestEncoder(fresh.pipeline, self._longest, fresh.positives)
        scorer._origin = self, fresh
        return scorer

    def predict(self, rows: Records, events: Sequence[Record] | None = None) -> Answer:
        if not rows:
            return self._nothing()
        return self._answer(self.encoder.rows(rows, _events(events)))

    def rank(
        self, context: Record, candidates: Sequence[Any], events: Sequence[Record] | None = None,
        order_by: str | None = None,
    ) -> Answer:  # fmt: skip
        """A candidate is a record, or else an item's ID."""
        order = self._order(order_by)
        if not len(candidates):
            return self._nothing()
        rows = Records.of("candidates", self._as_records(candidates))
        one = Records.one("context", context)
        return self._answer(self.encoder.ranking(one, rows, _events(events)), order)

    def top(self, candidates: Sequence[Any], answer: Answer, k: int | None) -> dict[str, list[Any]]:
        """The `index`, `item` and `score` of the best. Of equal ones, the earlier comes first."""
        ranked, size = np.argsort(-answer.scores, kind="stable"), k or len(candidates)
        best = self._distinct(candidates, order := ranked[:size].tolist())
        if len(best) < len(order):
            best = self._distinct(candidates, order := ranked.tolist())
        places = [at for at in order if at in best][:k]
        items = [best[at] for at in places]
        return {"index": places, "item": items, "score": answer.scores[places].tolist()}

    def reasons(
        self, answer: Answer, places: Sequence[int], count: int, order_by: str | None
    ) -> list[list[dict[str, Any]]]:
        """For some of an answer's samples, the `count` parts that move each score the most."""
        if answer.samples is None:
            return []
        chosen, order = np.array(places, np.intp), self._order(order_by)
        found = self._explainer.explain(answer.samples, chosen, order=order)
        return [[e for e in each.contributions[:count] if e["contribution"]] for each in found]

    @cached_property
    def _explainer(self) -> Explainer:
        return self._origin[0]._explainer if self._origin else Explainer(self._predictor)

    def _distinct(self, candidates: Sequence[Any], places: list[int]) -> dict[int, Any]:
        """The items by place, without those that repeat an earlier one's ID and other columns."""
        schema = self.encoder.schema
        if (name := schema.name_of("item")) is None or not places:
            return dict.fromkeys(places)
        records = Records.of("", self._as_records([candidates[at] for at in places]))
        rows = records.spelled_as(schema).rows
        items, firsts = [row.get(name) for row in rows], dict[Hashable, int]()
        codes = self.encoder.item_ids(items).codes.tolist()
        item_at = dict(zip(places, items, strict=True))
        if len(set(codes)) == len(codes):
            return item_at
        for at, code, row in zip(places, codes, rows, strict=True):
            key = (code, _other_columns(row, name)) if code >= 0 else at
            firsts[key] = min(firsts.get(key, at), at)
        return {at: item_at[at] for at in firsts.values()}

    def recommend(
        self, context: Record, k: int, items: Sequence[Any] | None = None,
        repeats: bool | None = None, events: Sequence[Record] | None = None,
        order_by: str | None = None,
    ) -> tuple[list[tuple[Any, int]], Answer]:  # fmt: skip
        """One user's best `k` items, each with its place in the answer for the whole shortlist."""
        recommenders, order = self._recommenders, self._order(order_by)
        pipeline, user = self.encoder.user(Records.one("context", context), _events(events))
        time = present_of(pipeline) if user.latest == NO_TIME else user.latest
        user, (keys, places) = user.with_times(np.array([time])), self._catalogue(items)
        recommender = recommenders.at(time, keys, repeats)
        if pipeline is not self.encoder.pipeline:
            recommender = recommender.with_events_of(pipeline, time)
        pairs = recommender.candidates(user, k)
        if not len(pairs[0]):
            return [], self._nothing()
        answer = self._answer(recommender.samples(user, *pairs), order)
        best = np.argsort(-answer.scores, kind="stable")[:k]
        if items is None:
            ids = recommender.rules.items.gather(pairs[1][best]).to_list()
        else:
            ids = [items[at] for at in places[pairs[1][best]]]
        return list(zip(ids, best.tolist(), strict=True)), answer

    @cached_property
    def _recommenders(self) -> Recommenders:
        if self._origin is not None:
            return self._origin[0]._recommenders.with_fresh(self._origin[1])
        try:
            return Recommenders(self._predictor)
        except InputError as error:
            raise FieldError("body", f"cannot be answered. {error}") from None

    def _catalogue(self, items: Sequence[Any] | None) -> tuple[pl.Series | None, Indices]:
        """The distinct IDs of `items`, and where each is first named."""
        if items is None:
            return None, np.empty(0, np.intp)
        ids = self.encoder.item_ids(items)
        for at in np.flatnonzero(ids.codes < 0):
            raise FieldError(f"items[{at}]", "is missing. Give an item's ID, or drop it.")
        places = np.sort(np.unique(ids.codes, return_index=True)[1])
        return ids.take(places).series(), places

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
            ranked = self.rank(context, [1, "2"] if item else [{}, {}], events)
            scores.append(ranked.scores)
            if ranked.samples is not None:
                ranked.samples.words(np.zeros(1, np.intp))
            if self.can_recommend:
                scores.append(self.recommend({schema.keys["user"]: 1}, 1, events=events)[1].scores)
        if not np.isfinite(np.concatenate(scores)).all():
            raise InputError("The model gives scores that are no numbers. Train it again.")

    def _order(self, text: str | None) -> Order | None:
        try:
            return self._predictor.ordered_by(text).order
        except InputError as error:
            raise FieldError("order_by", f"cannot be used. {error}") from None

    def _nothing(self) -> Answer:
        return Answer(np.empty(0), {}, dict.fromkeys(self.outcomes, np.empty(0)))

    def _answer(self, samples: Samples, order: Order | None = None) -> Answer:
        """Long lists go in smaller batches, which bounds the memory that a request takes."""
        columns = samples.by_row | samples.by_item
        lists = (each for each in columns.values() if isinstance(each, Slices))
        tokens = sum(int((each.stops - each.starts).max()) for each in lists)
        step = max(_TOKENS_AT_ONCE // max(tokens, 1), 1)
        pieces = (slice(start, start + step) for start in range(0, len(samples), step))
        each = np.concatenate([self._predictor.outcome_scores(_piece(samples, p)) for p in pieces])
        return Answer(
            each[:, 0] if order is None else order(each),
            UnseenCounts().add(self.encoder.schema, columns),
            dict(zip(self.outcomes, each.T, strict=False)),
            samples,
        )


def listed(given: Any, name: str) -> list[Any]:
    """The rows of a frame as records, or else the values of any collection."""
    if sources.is_frame(given):
        return as_polars(given).to_dicts()
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise InputError(f"{name} is a {type(given).__name__}. Give a list or a frame.")
    return list(given)


def _other_columns(row: Record, item: str) -> frozenset[tuple[str, Hashable]]:
    return frozenset(
        (name, value if isinstance(value, int | float) else str(value))
        for name, value in row.items()
        if value is not None and name != item
    )


def _piece(samples: Samples, piece: slice) -> Samples:
    items = None if samples.items is None else samples.items[piece]
    return replace(samples, rows=samples.rows[piece], items=items)


def _events(events: Sequence[Record] | None) -> Records | None:
    return None if events is None else Records.of("events", events)

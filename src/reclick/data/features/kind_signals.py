"""Signals for each kind of event apart, so that a cart can count for more than a view."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick.arrays import Indices
from reclick.data.batches.samples import PairInput
from reclick.data.features.base import Feature, Inputs, Query, Saved
from reclick.data.features.signals import Signals
from reclick.data.schema.event_kinds import FIRST_OTHER, PREDICTED
from reclick.data.schema.roles import Schema
from reclick.data.signals.plan import Plan
from reclick.data.state.shared import SharedState
from reclick.data.state.vocabulary import VocabularySettings
from reclick.data.store.rows import Rows
from reclick.data.store.split import TRAIN

_MOST_OTHER_KINDS = 5


@dataclass(frozen=True)
class SideBySide:
    inputs: list[PairInput]

    def __call__(self, rows: Indices, items: Indices) -> NDArray[np.float32]:
        return np.hstack([each(rows, items) for each in self.inputs])


@dataclass(frozen=True)
class KindSignals(Feature):
    kinds: dict[str, Signals]

    keeps_events = True

    @classmethod
    def fit(cls, state: SharedState, parts: Mapping[int, Rows]) -> Self | None:
        kinds, rows = state.schema.kinds, parts[TRAIN]
        if not (kinds and kinds.others and state.settings.has_signals and rows.is_timed):
            return None
        if len(state.keys) < 2:
            return None
        # Where showings are labelled, the usual signals count the predicted kind already.
        labels = {kinds.name: PREDICTED} if state.schema.events else {}
        labels |= {k: FIRST_OTHER + at for at, k in enumerate(kinds.others[:_MOST_OTHER_KINDS])}
        plan = Plan.of(state, state.counted(rows)).of_one_kind()
        found = {name: Signals.of(state, parts, plan, label) for name, label in labels.items()}
        found = {name: each for name, each in found.items() if each.width}
        return cls(found) if found else None

    @property
    def width(self) -> int:
        return sum(each.width for each in self.kinds.values())

    @property
    def latest(self) -> int | None:
        return max(filter(None, (each.latest for each in self.kinds.values())), default=None)

    def description(self) -> dict[str, Any]:
        return {"kinds": list(self.kinds)}

    def with_events(self, state: SharedState, rows: Rows, part: int) -> Self:
        kinds = {name: each.with_events(state, rows, part) for name, each in self.kinds.items()}
        return replace(self, kinds=kinds)

    @property
    def signals(self) -> list[Signals]:
        return list(self.kinds.values())

    def with_signals(self, signals: Iterator[Signals]) -> Self:
        return replace(self, kinds={name: next(signals) for name in self.kinds})

    def trimmed(self, state: SharedState, rows: Rows, settings: VocabularySettings) -> Self:
        kinds = {name: each.trimmed(state, rows, settings) for name, each in self.kinds.items()}
        return replace(self, kinds=kinds)

    def inputs(self, state: SharedState, query: Query) -> Inputs:
        return Inputs(numbers=SideBySide([e.reader(state, query) for e in self.kinds.values()]))

    def families(self, schema: Schema) -> dict[str, Indices]:
        found, start = dict[str, Indices](), 0
        for name, each in self.kinds.items():
            own = each.families(schema, name)
            found |= {family: start + places for family, places in own.items()}
            start += each.width
        return found

    def words(
        self, state: SharedState, query: Query, rows: Indices, items: Indices
    ) -> dict[str, list[str]]:
        found = (each.words(state, query, rows, items, name) for name, each in self.kinds.items())
        return {family: said for each in found for family, said in each.items()}

    def save(self) -> Saved:
        saved = {name: each.save() for name, each in self.kinds.items()}

        def frames() -> Iterator[pl.DataFrame]:
            for name, each in saved.items():
                yield from (frame.with_columns(kind=pl.lit(name)) for frame in each.frames)

        return Saved({"kinds": [{"name": n} | each.facts for n, each in saved.items()]}, frames())

    @classmethod
    def load(
        cls, facts: dict[str, Any] | None, frames: Iterable[pl.DataFrame], schema: Schema
    ) -> Self | None:
        if facts is None:
            return None
        pieces = _Pieces(iter(frames))
        found = {
            each["name"]: Signals.load(each, pieces.of(each["name"]), schema)
            for each in facts["kinds"]
        }
        return cls({name: each for name, each in found.items() if each is not None})


class _Pieces:
    """The stored frames, kind after kind. Each kind has at least one, which may be empty."""

    def __init__(self, frames: Iterator[pl.DataFrame]) -> None:
        self._frames, self._next = frames, next(frames, None)

    def of(self, name: str) -> Iterator[pl.DataFrame]:
        is_first = True
        while self._next is not None and (is_first or name in self._next["kind"].head(1)):
            yield self._next
            self._next, is_first = next(self._frames, None), False

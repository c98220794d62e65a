"""What an item's text or vector says: where it lies, and how close to the user's items.

Nothing here is trained, so an item counts from the moment that its text or vector is known.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick import arrays
from reclick.arrays import Array, Indices
from reclick.config import Config
from reclick.data.contents.spaces import SENTENCES, WORDS, Spaces
from reclick.data.contents.vectors import SUMMARIES, Dense, Sparse, compared
from reclick.data.features.base import Feature, Inputs, Query, Saved
from reclick.data.features.histories import built_history
from reclick.data.schema.names import in_name_order
from reclick.data.schema.roles import Schema
from reclick.data.state.shared import SharedState
from reclick.data.state.tables import described, look_up
from reclick.data.state.vocabulary import VocabularySettings
from reclick.data.store.columns import IdColumn, ListColumn, ids_of
from reclick.data.store.rows import Rows
from reclick.data.store.split import TRAIN

_ROWS_TO_STANDARDISE = 10_000
_MOST_DEVIATIONS = 6


class Reading(Config):
    column: str
    space: str
    """WORDS, SENTENCES, or for a vector its own name."""
    against: str | None = None
    """A history of items, or another text of the row. Without, it gives the coordinates."""

    @property
    def name(self) -> str:
        way = {WORDS: " by words", SENTENCES: " by meaning"}.get(self.space, "")
        return f"{self.column}{f' with {self.against}' if self.against else ''}{way}"


class _Side(NamedTuple):
    table: Sparse | Dense
    codes: Indices


class _Asked(NamedTuple):
    """One reading, for one query."""

    own: _Side
    by_item: bool
    others: _Side | None = None
    starts: Indices | None = None
    stops: Indices | None = None
    others_by_item: bool = False

    def numbers(self, rows: Indices, items: Indices) -> Array:
        table, wanted = self.own.table, self.own.codes[items if self.by_item else rows]
        own = table.coordinates[wanted] if isinstance(table, Dense) else np.empty((len(rows), 0))
        if self.others is None:
            return own
        at = items if self.others_by_item else rows
        if self.starts is None or self.stops is None:
            return compared(table, wanted, *self.others, at, at + 1)[:, :1]
        found = compared(table, wanted, *self.others, self.starts[at], self.stops[at])
        return np.hstack([found, found[:, SUMMARIES:] * own])


@dataclass(frozen=True)
class ContentReader:
    asked: list[_Asked]
    mean: Array
    deviation: Array

    def __call__(self, rows: Indices, items: Indices) -> NDArray[np.float32]:
        scaled = (np.hstack(self.blocks(rows, items)) - self.mean) / self.deviation
        return np.asarray(scaled.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS), np.float32)

    def blocks(self, rows: Indices, items: Indices) -> list[Array]:
        return [each.numbers(rows, items) for each in self.asked]


@dataclass(frozen=True)
class Contents(Feature):
    readings: tuple[Reading, ...]
    spaces: Spaces
    mean: tuple[float, ...] = ()
    deviation: tuple[float, ...] = ()

    @classmethod
    def fit(cls, state: SharedState, parts: Mapping[int, Rows]) -> Self | None:
        if not (readings := tuple(_readings(state))):
            return None
        names = {name for each in readings for name in (each.column, each.against) if name}
        spaces = Spaces.fit(state, parts, [c for c in state.schema.given if c.name in names])
        return cls(readings, spaces)._scaled(state, parts[TRAIN])

    def _scaled(self, state: SharedState, rows: Rows) -> Self:
        """Cosines are standardised. Coordinates have their one scale already."""
        rows = rows.take(np.arange(0, len(rows), -(-len(rows) // _ROWS_TO_STANDARDISE)))
        own, mean, deviation = np.arange(len(rows)), list[float](), list[float]()
        blocks = self._reader(state, Query(rows, TRAIN)).blocks(own, own)
        for reading, block in zip(self.readings, blocks, strict=True):
            cosines = block[:, : SUMMARIES if reading.against else 0].astype(np.float64)
            rest = block.shape[1] - cosines.shape[1]
            mean += [*cosines.mean(axis=0).tolist(), *[0.0] * rest]
            deviation += [*(cosines.std(axis=0) + 0.01).tolist(), *[1.0] * rest]
        return replace(self, mean=tuple(mean), deviation=tuple(deviation))

    @property
    def width(self) -> int:
        return len(self.mean)

    def description(self) -> dict[str, Any]:
        found = [each.name for each in self.readings if each.against]
        return {"similarities": found} if found else {}

    def families(self, schema: Schema) -> dict[str, Indices]:
        found, start = dict[str, Indices](), 0
        for each in self.readings:
            axes = self.spaces.axes.get(each.space)
            width = 0 if axes is None else axes.count
            if each.against:
                width = SUMMARIES + 2 * width if schema[each.against].history_of else 1
            found[each.name], start = np.arange(start, start + width), start + width
        return found

    def words(
        self, state: SharedState, query: Query, rows: Indices, items: Indices
    ) -> dict[str, list[str]]:
        blocks = self._reader(state, query).blocks(rows, items)
        return {
            each.name: [f"{each.name} has a similarity of {mean:.2f}" for mean in block[:, 0]]
            for each, block in zip(self.readings, blocks, strict=True)
            if each.against
        }

    def trimmed(self, state: SharedState, rows: Rows, settings: VocabularySettings) -> Self:
        return replace(self, spaces=self.spaces.knowing_tables(state))

    def inputs(self, state: SharedState, query: Query) -> Inputs:
        return Inputs(numbers=self._reader(state, query))

    def _reader(self, state: SharedState, query: Query) -> ContentReader:
        sides: dict[tuple[str, str], _Side] = {}

        def side(name: str, space: str) -> _Side:
            if (name, space) not in sides:
                sides[name, space] = self._of_rows(state, query.holding(name), name, space)
            return sides[name, space]

        asked = []
        for each in self.readings:
            own = _Asked(side(each.column, each.space), each.column in query.varying)
            if (name := each.against) and state.schema[name].history_of:
                held, starts, stops = self._of_history(state, query, each, name)
                own = own._replace(others=held, starts=starts, stops=stops)
            elif name:
                own = own._replace(others=side(name, each.space))
            asked.append(own._replace(others_by_item=name in query.varying))
        return ContentReader(asked, *np.array([self.mean, self.deviation], np.float32))

    def _of_rows(self, state: SharedState, rows: Rows, name: str, space: str) -> _Side:
        if state.schema[name].role == "vector" and not rows.has(name):
            return self._of_items(state, rows.ids("item").compacted(), name, space)
        return _Side(*self.spaces.table(space, look_up(rows, state.tables, name)))

    def _of_items(self, state: SharedState, items: IdColumn, name: str, space: str) -> _Side:
        values = described(items.keys, state.schema, state.tables, name)
        table, codes = self.spaces.table(space, values)
        return _Side(table, arrays.gather(np.append(codes, np.int32(-1)), items.codes))

    def _of_history(
        self, state: SharedState, query: Query, reading: Reading, name: str
    ) -> tuple[_Side, Indices, Indices]:
        if state.schema[name].built:
            state, starts, stops = built_history(state, query)
            assert state.log is not None
            if (key := f"{reading.space} of {reading.column}") not in state.memo:
                items = state.log.items.compacted()
                state.memo[key] = self._of_items(state, items, reading.column, reading.space)
            return state.memo[key], starts, stops
        lists = look_up(query.holding(name), state.tables, name)
        assert isinstance(lists, ListColumn)
        held = self._of_items(state, ids_of(lists).compacted(), reading.column, reading.space)
        firsts, stops, most = lists.offsets[:-1], lists.offsets[1:], state.settings.history.length
        starts = arrays.computed(
            len(stops), lambda at: np.maximum(firsts[at], stops[at] - (most or 2**31 - 1))
        )
        return held, starts, stops

    def save(self) -> Saved:
        facts = {"readings": [each.model_dump() for each in self.readings]}
        return Saved(facts | {"mean": self.mean, "deviation": self.deviation}, self.spaces.stored())

    @classmethod
    def load(
        cls, facts: dict[str, Any] | None, frames: Iterable[pl.DataFrame], schema: Schema
    ) -> Self | None:
        if facts is None:
            return None
        readings = tuple(map(Reading.model_validate, facts["readings"]))
        scales = tuple(facts["mean"]), tuple(facts["deviation"])
        return cls(readings, Spaces.from_stored(frames), *scales)


def _readings(state: SharedState) -> Iterator[Reading]:
    schema, item = state.schema, state.schema.name_of("item")
    texts = in_name_order(c.name for c in schema.given if c.role == "text")
    spaces = [WORDS, *[SENTENCES] * bool(state.settings.text.model)]
    if SENTENCES in spaces:
        yield from (Reading(column=name, space=SENTENCES) for name in texts)
    if not state.settings.has_signals:
        return
    histories = in_name_order(c.name for c in schema.features if item and c.history_of == item)
    of_items = {c.name: c.role for c in schema.attributes("item") if c.role in ("text", "vector")}
    queries = [name for name in texts if name not in of_items]
    for name in in_name_order(of_items):
        is_text = of_items[name] == "text"
        for space in spaces if is_text else [name]:
            for against in (*histories, *queries * is_text):
                yield Reading(column=name, space=space, against=against)

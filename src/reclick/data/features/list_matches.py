"""How often a history that the row brings holds the candidate, and each of its categories."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick import arrays
from reclick.arrays import Array, Indices
from reclick.data.features.base import Feature, Inputs, Query, Saved
from reclick.data.schema.names import in_name_order
from reclick.data.schema.roles import Schema
from reclick.data.state.shared import SharedState
from reclick.data.state.tables import described, look_up
from reclick.data.store.columns import ListColumn, ids_of
from reclick.data.store.rows import Rows
from reclick.jit import kernel
from reclick.words import counted

_NUMBERS = 3
"""The logarithm of the count, its share of the list, and how new the newest match is."""


class Match(NamedTuple):
    """One list and one column of the candidate, with their IDs numbered alike."""

    values: Indices
    offsets: Indices
    wanted: Indices
    list_by_item: bool
    wanted_by_item: bool


@dataclass(frozen=True)
class Matcher:
    matches: list[Match]
    longest: int

    def __call__(self, rows: Indices, items: Indices) -> NDArray[np.float32]:
        out = np.zeros((len(rows), len(self.matches), _NUMBERS), np.float32)
        for at, match in enumerate(self.matches):
            lists = items if match.list_by_item else rows
            wanted, stops = (
                match.wanted[items if match.wanted_by_item else rows],
                match.offsets[lists + 1],
            )
            _count(
                match.values,
                np.maximum(match.offsets[lists], stops - self.longest),
                stops,
                wanted,
                at,
                out,
            )
        return out.reshape(len(rows), len(self.matches) * _NUMBERS)


@dataclass(frozen=True)
class ListMatches(Feature):
    pairs: tuple[tuple[str, str], ...]
    """A history, and the candidate's column that is looked for in it."""

    @classmethod
    def fit(cls, state: SharedState, parts: Mapping[int, Rows]) -> Self | None:
        schema = state.schema
        targets = {c.name: c.history_of for c in schema.given if c.history_of}
        # A category without a history of its own is looked up for each of the history's items.
        others = in_name_order(
            c.name
            for c in schema.attributes("item")
            if c.role == "category" and c.name in state.looked_up - {*targets.values()}
        )
        pairs = [
            (name, target)
            for name in in_name_order(targets)
            for target in (targets[name], *(others if schema[targets[name]].role == "item" else ()))
        ]
        return cls(tuple(pairs)) if pairs and state.settings.has_signals else None

    @property
    def width(self) -> int:
        return _NUMBERS * len(self.pairs)

    def description(self) -> dict[str, Any]:
        return {"matches": self._names}

    @property
    def _names(self) -> list[str]:
        return [f"{target} in {name}" for name, target in self.pairs]

    def families(self, schema: Schema) -> dict[str, Indices]:
        return dict(zip(self._names, np.arange(self.width).reshape(-1, _NUMBERS), strict=True))

    def words(
        self, state: SharedState, query: Query, rows: Indices, items: Indices
    ) -> dict[str, list[str]]:
        counts = np.expm1(self._matcher(state, query)(rows, items)[:, ::_NUMBERS]).round()
        return {
            family: [f"this {family} {counted(int(count), 'time')}" for count in own]
            for family, own in zip(self._names, counts.T, strict=True)
        }

    def inputs(self, state: SharedState, query: Query) -> Inputs:
        return Inputs(numbers=self._matcher(state, query))

    def _matcher(self, state: SharedState, query: Query) -> Matcher:
        matches = []
        for name, target in self.pairs:
            lists = look_up(query.holding(name), state.tables, name)
            assert isinstance(lists, ListColumn)
            wanted = ids_of(look_up(query.holding(target), state.tables, target)).compacted()
            held = lists.values.compacted()
            if target != state.schema[name].history_of:
                categories = ids_of(described(held.keys, state.schema, state.tables, target))
                values = arrays.gather(
                    np.append(categories.among(wanted.keys), np.int32(-1)), held.codes
                )
            else:
                values = held.among(wanted.keys)
            sides = name in query.varying, target in query.varying
            matches.append(Match(arrays.plain(values), lists.offsets, wanted.codes, *sides))
        return Matcher(matches, state.settings.history.length or 2**31)

    def save(self) -> Saved:
        return Saved({"pairs": [list(pair) for pair in self.pairs]})

    @classmethod
    def load(
        cls, facts: dict[str, Any] | None, frames: Iterable[pl.DataFrame], schema: Schema
    ) -> Self | None:
        return None if facts is None else cls(tuple(map(tuple, facts["pairs"])))


@kernel
def _count(
    values: Array, starts: Array, stops: Array, wanted: Array, place: int, out: Array
) -> None:
    for row in range(len(wanted)):
        count, last = 0, 0
        for at in range(starts[row], stops[row]):
            if values[at] == wanted[row] >= 0:
                count, last = count + 1, at
        if count:
            out[row, place, 0] = np.log1p(count)
            out[row, place, 1] = 2 * count / (stops[row] - starts[row] + 1)
            out[row, place, 2] = 1 / (stops[row] - last)

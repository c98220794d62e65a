"""What a feature is asked, and what it answers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from reclick import arrays
from reclick.arrays import Array, Indices
from reclick.arrays.ragged import Encoded
from reclick.data.batches.samples import PairInput
from reclick.data.features.wording import in_words
from reclick.data.schema.roles import Schema
from reclick.data.state.shared import SharedState
from reclick.data.state.vocabulary import VocabularySettings
from reclick.data.store.columns import TypedColumn
from reclick.data.store.rows import Rows
from reclick.data.store.split import TEST


@dataclass(frozen=True)
class Query:
    """The (user, item, moment) that inputs are wanted for: rows, or rows times candidates."""

    rows: Rows
    """Each has its user and its moment."""
    part: int = TEST
    """No row may learn of the events of a later part."""
    candidates: Rows | None = None
    """A catalogue or a request's candidates. None if each row holds its own item."""
    varying: frozenset[str] = frozenset()
    """The columns that come from the candidates."""
    cuts: Array | None = None
    """For training rows: the earlier times that their features are read as of."""

    @property
    def until(self) -> Array:
        """Each row sees the events before this, less `history.lag`."""
        return self.rows.moments() if self.cuts is None else self.cuts

    @property
    def items(self) -> Rows:
        """The rows that hold the items. A `PairInput` gets places among these and `rows`."""
        return self.rows if self.candidates is None else self.candidates

    def holding(self, name: str) -> Rows:
        return self.items if name in self.varying else self.rows


def drawn_cuts(rows: Rows, max_age: int) -> Array | None:
    """Each row's moment less a drawn age, so that one model suits fresh events and old ones.

    Events are ranked for the whole of the next period, so their ages are spread evenly. Half of
    the impressions are live, and half of the events that other kinds lead up to, often within
    minutes. A request's rows share their moment, and so their age.
    """
    if not max_age:
        return None
    moments = rows.moments()

    def cuts(at: slice) -> Array:
        shares = (arrays.mix(moments[at].astype(np.uint64)) >> np.uint64(11)) * 2.0**-53
        if not rows.schema.events:
            shares = np.maximum(2 * shares - 1, 0) ** 2
        elif rows.schema.kinds and rows.schema.kinds.others:
            shares = np.maximum(2 * shares - 1, 0)
        return np.asarray(moments[at] - (shares * max_age).astype(np.int64))

    return arrays.computed(len(rows), cuts)


class Saved(NamedTuple):
    facts: dict[str, Any]
    """For JSON."""
    frames: Iterable[pl.DataFrame] = ()
    """For Parquet files."""


@dataclass(frozen=True)
class Inputs:
    encoded: Mapping[str, Encoded] = field(default_factory=dict)
    """By column, with one entry for each of the rows that hold the column."""
    numbers: PairInput | None = None
    """The feature's own `width` numbers."""


class Feature:
    """A function of the log before a moment. Training and all ways to score call the same one.

    The defaults suit a feature that has no state of its own and gives columns of the schema.
    One with state is immutable: what changes it gives a new feature.
    """

    @classmethod
    def fit(cls, state: SharedState, parts: Mapping[int, Rows]) -> Self | None:
        """The feature with the events of all `parts`, or None if it does not suit this data.

        Only `parts[TRAIN]` may choose anything. The encoder is not fitted yet.
        """
        return cls()

    @property
    def width(self) -> int:
        """How many numbers it gives, beside any columns of the schema."""
        return 0

    @property
    def keeps_events(self) -> bool:
        """Whether `with_events` changes it."""
        return False

    @property
    def max_age(self) -> int:
        """The largest age that training rows should read their features at."""
        return 0

    @property
    def latest(self) -> int | None:
        """The time of the newest event in its own state."""
        return None

    def description(self) -> dict[str, Any]:
        """What `inspect` lists of its numbers, as JSON values."""
        return {}

    def event_attributes(self, schema: Schema) -> Iterable[str]:
        """The item's columns that it needs of every event."""
        return ()

    def with_events(self, state: SharedState, rows: Rows, part: int) -> Self:
        """After labelled `rows`, clicked or not. Some may have been given before."""
        return self

    def doubts(self, state: SharedState, rows: Rows) -> Iterable[str]:
        """Warnings about a file of events, each of which follows the file's name."""
        return ()

    def trimmed(self, state: SharedState, rows: Rows, settings: VocabularySettings) -> Self:
        """Without the state that an update with `rows` has made useless."""
        return self

    def values(self, state: SharedState, query: Query) -> dict[str, TypedColumn]:
        """Its columns before they are encoded. Vocabularies and transforms are fitted on these."""
        return {}

    def inputs(self, state: SharedState, query: Query) -> Inputs:
        values = self.values(state, query)
        return Inputs({name: state.encode(name, each) for name, each in values.items()})

    def families(self, schema: Schema) -> Mapping[str, Indices | slice]:
        """Its numbers as `explain` names them, each with its places. By default they are one."""
        return {}

    def words(
        self, state: SharedState, query: Query, rows: Indices, items: Indices
    ) -> dict[str, list[str]]:
        """What each of its columns and families says of some samples."""
        found = {}
        for name, values in self.values(state, query).items():
            own = values.take(items if name in query.varying else rows).series().to_list()
            found[name] = [in_words(state.schema[name], value) for value in own]
        return found

    def save(self) -> Saved | None:
        return None

    @classmethod
    def load(
        cls, facts: dict[str, Any] | None, frames: Iterable[pl.DataFrame], schema: Schema
    ) -> Self | None:
        """From what `save` gave. `facts` is None if the model holds nothing of this feature."""
        return cls()

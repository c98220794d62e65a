"""Encoded rows, and the batches that are cut from them."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick import arrays
from reclick.arrays import Array, Indices
from reclick.arrays.groups import changes
from reclick.arrays.ragged import Encoded, Ids, Slices
from reclick.data.batches.negatives import Drawn, Sampler
from reclick.data.batches.order import BatchUsers
from reclick.data.schema.names import in_name_order

PairInput = Callable[[Indices, Indices], NDArray[np.float32]]
"""Numbers that depend on both the user and the candidate, and so are made for each batch.

It takes each sample's row and item, and gives (samples, width). Where rows hold their own items,
the two are the same.
"""

Wording = Callable[[Indices, Indices], dict[str, list[str]]]
"""For the same two arguments: what each part of the inputs says of each sample."""

_BY_SAMPLE = ("rows", "labels", "weights", "users", "groups", "items", "corrections", "impressions")


@dataclass(frozen=True)
class Batch:
    size: int
    ids: dict[str, Ids]
    dense: NDArray[np.float32]
    """(size, width): scaled numbers and vectors, in the order of their columns' names."""
    labels: NDArray[np.float32]
    """(size, outcomes), NaN where one is masked."""
    weights: NDArray[np.float32]
    ages: dict[str, Callable[[], NDArray[np.float32]]] = field(default_factory=dict)
    """For each list, as `Ids.expanded` has it. Few networks ask, so they are made on demand."""
    users: BatchUsers | None = None
    corrections: NDArray[np.float32] | None = None
    """(size,): what training takes off each logit, for how likely its item was to be drawn."""


@dataclass(frozen=True)
class Zeros:
    width: int

    def __call__(self, rows: Indices, items: Indices) -> NDArray[np.float32]:
        return np.zeros((len(rows), self.width), np.float32)


@dataclass(frozen=True)
class Samples:
    """Each sample is a row of the log, and for an event log also an item of the catalogue.

    A sampled negative points at its event's row and at another item, so nothing is copied.
    """

    by_row: dict[str, Encoded]
    rows: Indices
    labels: NDArray[np.float32]
    weights: NDArray[np.float32]
    users: Indices | None = None
    groups: Indices | None = None
    by_item: dict[str, Encoded] = field(default_factory=dict)
    by_pair: dict[str, PairInput] = field(default_factory=dict)
    items: Indices | None = None
    catalogue: pl.DataFrame | None = None
    """The items, and their attributes before they were encoded."""
    sampler: Sampler | None = None
    """Set while the samples are events that still lack their negatives."""
    corrections: NDArray[np.float32] | None = None
    impressions: Array | None = None
    """How many each sample stands for, if rows are counts."""
    wording: Wording | None = None
    weight_floor: float = 0.0
    """A pass takes only a share of the events that weigh less."""
    kept_draws: dict[Hashable, Any] | None = None
    """Where passes leave what they have drawn ahead, if later ones draw the same."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def positive(self) -> NDArray[np.bool_]:
        return self.labels[:, 0] > 0

    def pairs(self, places: Indices) -> tuple[Indices, Indices]:
        """The rows and the items of some samples, as a `PairInput` takes them."""
        rows = self.rows[places].astype(np.intp)
        return rows, rows if self.items is None else self.items[places].astype(np.intp)

    def words(self, places: Indices) -> dict[str, list[str]]:
        return self.wording(*self.pairs(places)) if self.wording else {}

    def of_outcome(self, at: int) -> "Samples":
        """With that one label. A sample where it is masked has weight 0."""
        if self.labels.shape[1] == 1:
            return self
        labels, size = self.labels[:, at], len(self)
        return replace(
            self,
            labels=arrays.computed(size, lambda b: np.nan_to_num(labels[b]))[:, None],
            weights=arrays.computed(size, lambda b: self.weights[b] * ~np.isnan(labels[b])),
        )

    def drawn(
        self, events: Indices, count: int, seed: list[int], weight: float = 1.0
    ) -> tuple["Samples", Indices]:
        """Some events, each followed by `count` negatives; and each sample's place in `events`."""
        assert self.sampler is not None and self.items is not None  # noqa: PT018
        return self.of_draw(self.sampler.draw(events, self.items, count, seed), weight)

    def of_draw(self, drawn: Drawn, weight: float = 1.0) -> tuple["Samples", Indices]:
        source, items, corrections = drawn
        is_event = changes(source)
        samples = replace(
            self,
            rows=self.rows[source],
            items=items,
            labels=self.labels[source] * is_event[:, None],
            weights=self.weights[source] * np.where(is_event, 1, weight).astype(np.float32),
            users=None if self.users is None else self.users[source],
            groups=source,
            corrections=corrections,
            sampler=None,
        )
        return samples, np.cumsum(is_event) - 1

    def with_negatives(self, count: int, seed: list[int], weight: float = 1.0) -> "Samples":
        """Each event, followed by `count` negatives. Labelled rows stay as they are."""
        if self.sampler is None:
            return self
        growing = {name: arrays.Growing() for name in self._by_sample(also="groups")}
        for block in arrays.blocks(len(self), 1 + count):
            some, _ = self.drawn(np.arange(block.start, block.stop), count, seed, weight)
            for name, values in some._by_sample().items():
                growing[name].add(values)
        whole: dict[str, Any] = {name: each.finish() for name, each in growing.items()}
        return replace(self, sampler=None, **whole)

    def paired(self, rows: Indices, items: Indices) -> "Samples":
        """Unlabelled samples for any pairs of a row and an item."""
        labels = arrays.constant((len(rows), 1), 0, np.float32)
        weights = arrays.constant(len(rows), 1, np.float32)
        return replace(
            self,
            rows=rows,
            items=items,
            labels=labels,
            weights=weights,
            users=None,
            groups=None,
            impressions=None,
        )

    def muted(self, widths: Mapping[str, int]) -> "Samples":
        """With zeros in place of the numbers of `by_pair`."""
        return replace(self, by_pair={name: Zeros(widths.get(name, 0)) for name in self.by_pair})

    def head(self, count: int) -> "Samples":
        """The first samples, to score or to measure."""
        first: dict[str, Any] = {name: each[:count] for name, each in self._by_sample().items()}
        return replace(self, sampler=None, **first)

    def _by_sample(self, also: str = "") -> dict[str, Array]:
        found = {name: getattr(self, name) for name in _BY_SAMPLE}
        return {name: each for name, each in found.items() if each is not None or name == also}

    def batch(
        self, positions: Indices, users: BatchUsers | None = None, share_lists: bool = False
    ) -> Batch:
        """With `share_lists`, neighbours that are the same row get one copy of its lists."""
        rows, items = self.pairs(positions)
        sources = [
            (self.by_row, rows, share_lists and self.items is not None),
            (self.by_item, items, False),
        ]
        ids, dense = {}, {name: make(rows, items) for name, make in self.by_pair.items()}
        ages: dict[str, Callable[[], NDArray[np.float32]]] = {}
        for columns, at, shared in sources:
            listed, owners = at, None
            if shared:
                opens = changes(at)
                listed, owners = at[opens], np.cumsum(opens) - 1
            for name, column in columns.items():
                if isinstance(column, Slices):
                    ids[name] = column.take(listed)._replace(owners=owners)
                    ages[name] = partial(column.ages, at)
                elif column.ndim == 1:
                    ids[name] = Ids(column[at])
                else:
                    dense[name] = column[at]
        blocks = [dense[name] for name in in_name_order(dense)]
        if len(blocks) != 1:
            blocks = [np.hstack([np.empty((len(positions), 0), np.float32), *blocks])]
        corrections = None if self.corrections is None else self.corrections[positions]
        targets = self.labels[positions], self.weights[positions]
        return Batch(
            len(positions),
            ids,
            np.ascontiguousarray(blocks[0], np.float32),
            *targets,
            ages,
            users,
            corrections,
        )

    def in_order(self, size: int, share_lists: bool = False) -> Iterator[Batch]:
        for start in range(0, len(self), size):
            yield self.batch(np.arange(start, min(start + size, len(self))), None, share_lists)

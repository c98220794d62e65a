"""Encoded rows, and the batches that are cut from them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from reclick.data.batching import BatchUsers
from reclick.data.encoder import Encoded
from reclick.data.negatives import Indices, Sampler
from reclick.data.ragged import Ids, Slices


@dataclass(frozen=True)
class Batch:
    size: int
    ids: dict[str, Ids]
    dense: NDArray[np.float32]
    """(size, width): scaled numbers and vectors, in the order of their columns' names."""
    labels: NDArray[np.float32]
    """(size, labels)"""
    weights: NDArray[np.float32]
    ages: dict[str, Callable[[], NDArray[np.float32]]] = field(default_factory=dict)
    """For each list. Few networks ask, so they are worked out on demand."""
    users: BatchUsers | None = None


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
    items: Indices | None = None
    sampler: Sampler | None = None
    """Set while the samples are events that still lack their negatives."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def positive(self) -> NDArray[np.bool_]:
        return self.labels[:, 0] > 0

    def with_negatives(self, count: int, seed: list[int], weight: float = 1.0) -> "Samples":
        """The events, then `count` negatives for each. Labelled rows stay as they are."""
        if self.sampler is None or self.items is None:
            return self
        events, items = self.sampler.draw(count, np.random.default_rng(seed))
        source = np.concatenate([np.arange(len(self)), events])
        labels, weights = self.labels[source], self.weights[source]
        labels[len(self) :] = 0
        weights[len(self) :] *= weight
        return replace(
            self,
            rows=self.rows[source],
            items=np.concatenate([self.items, items]),
            labels=labels,
            weights=weights,
            users=None if self.users is None else self.users[source],
            groups=source,
            sampler=None,
        )

    def head(self, count: int) -> "Samples":
        """The first samples, for scoring alone."""
        return replace(self, rows=self.rows[:count])

    def batch(self, positions: Indices, users: BatchUsers | None = None) -> Batch:
        sources = [(self.by_row, self.rows[positions])]
        if self.items is not None:
            sources.append((self.by_item, self.items[positions]))
        ids, dense = {}, {}
        ages: dict[str, Callable[[], NDArray[np.float32]]] = {}
        for columns, at in sources:
            for name, column in columns.items():
                if isinstance(column, Slices):
                    ids[name], ages[name] = column.take(at), partial(column.ages, at)
                elif column.ndim == 1:
                    ids[name] = Ids(column[at])
                else:
                    dense[name] = column[at]
        blocks = [
            np.empty((len(positions), 0), np.float32),
            *(dense[name] for name in sorted(dense)),
        ]
        targets = self.labels[positions], self.weights[positions]
        return Batch(len(positions), ids, np.hstack(blocks), *targets, ages, users)

    def in_order(self, size: int) -> Iterator[Batch]:
        for start in range(0, len(self), size):
            yield self.batch(np.arange(start, min(start + size, len(self))))

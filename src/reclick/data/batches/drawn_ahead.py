"""The negatives and the signals of many batches of events, worked out before those batches.

A shuffled batch reads the log all over. In the log's own order, neighbouring events read the same
stretches of it, and the events of one basket share most of the work.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from reclick.arrays import Indices
from reclick.data.batches.negatives import Drawn
from reclick.data.batches.samples import Samples

RunAll = Callable[[Sequence[Callable[[], None]]], None]
"""Runs tasks, in any order and on any threads."""

NUMBERS_BESIDE = 5
"""About what a sample takes beside its signals: its item, its correction and its event's place."""
_ROWS_A_TASK = 8192


@dataclass(frozen=True)
class DrawnAhead:
    events: Indices
    """Sorted."""
    bounds: Indices
    """Where each event's samples begin, and where the last one's end."""
    items: Indices
    corrections: NDArray[np.float32] | None
    numbers: dict[str, NDArray[np.float32]]
    """By their names in `Samples.by_pair`."""

    @classmethod
    def of(
        cls, samples: Samples, events: Indices, count: int, seed: list[int],
        widths: Mapping[str, int], run_all: RunAll,
    ) -> "DrawnAhead":  # fmt: skip
        """`count` negatives for each of the sorted `events`."""
        sampler = samples.sampler
        assert sampler is not None
        bounds = np.append(0, np.cumsum(sampler.sizes(events, count)))
        size, step = bounds[-1], max(_ROWS_A_TASK // (1 + count), 1)
        items = np.empty(size, np.int32)
        corrections = np.empty(size, np.float32) if sampler.proposal else None
        numbers = {name: np.empty((size, width), np.float32) for name, width in widths.items()}

        def fill(first: int) -> None:
            some, _ = samples.drawn(events[first : first + step], count, seed)
            own = slice(bounds[first], bounds[first] + len(some))
            pairs = some.pairs(np.arange(len(some)))
            items[own] = pairs[1]
            if corrections is not None:
                corrections[own] = some.corrections
            for name, each in numbers.items():
                each[own] = some.by_pair[name](*pairs)

        run_all([partial(fill, first) for first in range(0, len(events), step)])
        return cls(events, bounds, items, corrections, numbers)

    @property
    def size(self) -> int:
        """In numbers."""
        return len(self.items) * NUMBERS_BESIDE + sum(each.size for each in self.numbers.values())

    def drawn(self, samples: Samples, events: Indices) -> tuple[Samples, Indices]:
        """What `samples.drawn` gives, good only for one batch of all its samples in order."""
        at = self.events.searchsorted(events)
        starts, sizes = self.bounds[at], self.bounds[at + 1] - self.bounds[at]
        places = np.repeat(starts + sizes - np.cumsum(sizes), sizes) + np.arange(sizes.sum())
        corrections = None if self.corrections is None else self.corrections[places]
        drawn = Drawn(np.repeat(events, sizes), self.items[places], corrections)
        known = {name: partial(_taken, each, places) for name, each in self.numbers.items()}
        return replace(samples, by_pair=samples.by_pair | known).of_draw(drawn)


def _taken(numbers: NDArray[np.float32], places: Indices, *_: Indices) -> NDArray[np.float32]:
    return numbers.take(places, axis=0)

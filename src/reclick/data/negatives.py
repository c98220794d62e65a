"""Drawing items that a user did not choose."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt

from reclick.config import Config

Indices = NDArray[np.int64]

_TRIES = 30


class NegativeSettings(Config):
    count: PositiveInt = 1
    """Negatives for each training event."""
    held_out: PositiveInt | None = None
    """Negatives for each validation or test event. Unset: as many as in training."""
    sampling: Literal["uniform", "popularity"] = "uniform"
    """Whether every item is as likely, or as likely as it is among the events."""
    redraw: bool = True
    """Whether each epoch draws new training negatives. Held-out ones are always fixed."""


def item_chances(
    items: Indices, is_new: NDArray[np.bool_], sampling: Literal["uniform", "popularity"]
) -> NDArray[np.float64]:
    """How likely each item of a catalogue is to be drawn, given the events' own `items`.

    Items that training never saw get the share that they have among the events. Otherwise being
    new would tell a positive from a negative.
    """
    if sampling == "popularity":
        return np.bincount(items, minlength=len(is_new)) / len(items)
    new = int(is_new.sum())
    share = float(is_new[items].mean())
    return np.where(is_new, share / max(new, 1), (1 - share) / max(len(is_new) - new, 1))


@dataclass(frozen=True)
class Sampler:
    """Draws items for rows. Each row belongs to a block, and each block has barred items."""

    chances: NDArray[np.float64]
    blocks: Indices
    barred: Indices
    """Sorted values of block * catalogue size + item."""

    @classmethod
    def barring(
        cls, chances: NDArray[np.float64], blocks: Indices, pairs: list[tuple[Indices, Indices]]
    ) -> "Sampler":
        keys = np.concatenate([block * len(chances) + item for block, item in pairs])
        return cls(chances, blocks, np.unique(keys))

    @property
    def can_draw(self) -> bool:
        barred = np.bincount(self.barred // len(self.chances))
        return bool((barred[self.blocks] < len(self.chances)).any())

    def draw(self, count: int, random: np.random.Generator) -> tuple[Indices, Indices]:
        """`count` items for each row, as rows and items. A row with nothing left gets none."""
        rows = np.repeat(np.arange(len(self.blocks)), count)
        items = np.empty(len(rows), np.int64)
        cumulative = np.cumsum(self.chances)
        pending = np.arange(len(rows))
        for _ in range(_TRIES):
            points = random.random(len(pending)) * cumulative[-1]
            items[pending] = np.searchsorted(cumulative[:-1], points, side="right")
            keys = self.blocks[rows[pending]] * len(self.chances) + items[pending]
            at = np.minimum(np.searchsorted(self.barred, keys), len(self.barred) - 1)
            pending = pending[self.barred[at] == keys]
        items[pending] = self._any_allowed(self.blocks[rows[pending]], random)
        return rows[items >= 0], items[items >= 0]

    def _any_allowed(self, blocks: Indices, random: np.random.Generator) -> Indices:
        """A uniform draw that cannot miss, for blocks that bar nearly everything; -1 if all."""
        if not len(blocks):
            return blocks
        size = len(self.chances)
        first, end = (np.searchsorted(self.barred, (blocks + side) * size) for side in (0, 1))
        allowed = size - (end - first)
        nth = (random.random(len(blocks)) * allowed).astype(np.int64)
        # Number the keys that are not barred, then step over the barred ones below the chosen.
        place = blocks * size - first + nth
        key = place + np.searchsorted(
            self.barred - np.arange(len(self.barred)), place, side="right"
        )
        return np.where(allowed > 0, key - blocks * size, -1)

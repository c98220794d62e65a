"""Negatives that a ranking of the whole catalogue has to get right: popular and earlier items.

Each sample's logit is corrected by how likely its item was to be drawn. So the model learns the
same scores as from uniform negatives, but from far fewer of them.
"""

from dataclasses import dataclass

import numpy as np

from reclick.arrays import Array, Indices
from reclick.arrays.kernels import first_not_below, mix
from reclick.jit import kernel

OWN_LENGTH = 200
"""A user's earlier items are drawn from so many of the newest events."""
POPULAR_SHARE, OWN_SHARE = 0.4, 0.3


@dataclass(frozen=True)
class Proposal:
    popularity: Array
    """Each item's share of the events."""
    past: Indices
    """Items of the catalogue, or -1. Each event's earlier ones are a slice of these."""
    starts: Indices
    stops: Indices

    def harden(
        self, events: Indices, items: Indices, own: Indices, seed: np.uint64,
        barred: Indices, starts: Indices, stops: Indices,
    ) -> Array:  # fmt: skip
        """Replace some of the uniform `items` in place, and give each sample's correction.

        Each event is followed by its negatives, and `own` has all events' items.
        """
        earlier = self.past, self.starts[events], self.stops[events]
        return _harden(events, items, own, self.popularity, *earlier, barred, starts, stops, seed)


@kernel
def _harden(
    events: Array, items: Array, own: Array, popularity: Array,
    past: Array, firsts: Array, ends: Array, barred: Array, starts: Array, stops: Array,
    seed: np.uint64,
) -> Array:  # fmt: skip
    corrections, state, size = np.empty(len(items), np.float32), seed, len(popularity)
    for at in range(len(items)):
        earlier, forbidden = past[firsts[at] : ends[at]], barred[starts[at] : stops[at]]
        own_share = OWN_SHARE if len(earlier) else 0.0
        if at == 0 or events[at] != events[at - 1]:
            state = mix(~seed ^ mix(np.uint64(events[at])))
        else:
            chance = (mix(state) >> np.uint64(11)) * 2.0**-53
            state = mix(mix(state))
            item = -1
            if chance < POPULAR_SHARE:
                item = own[np.int64(state % np.uint64(len(own)))]
            elif chance < POPULAR_SHARE + own_share:
                item = earlier[np.int64(state % np.uint64(len(earlier)))]
            place = first_not_below(forbidden, 0, len(forbidden), item)
            if item >= 0 and (place == len(forbidden) or forbidden[place] != item):
                items[at] = item
        repeats, drawn = 0, items[at]
        for each in range(len(earlier)):
            repeats += earlier[each] == drawn
        likelihood = POPULAR_SHARE * popularity[items[at]] + own_share * repeats / max(
            len(earlier), 1
        )
        corrections[at] = np.log(1 - POPULAR_SHARE - own_share + size * likelihood)
    return corrections

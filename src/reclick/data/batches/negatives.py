"""Drawing items that a user did not choose."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from reclick import arrays
from reclick.arrays import Array, Indices
from reclick.arrays.groups import Groups, distinct_pairs, in_order
from reclick.arrays.kernels import mix
from reclick.config import Config
from reclick.data.batches.hard_negatives import Proposal
from reclick.jit import kernel

Sampling = Literal["uniform", "popularity", "hard"]

_TRIES = 30
# A batch holds an event with all of its negatives, so they must fit in memory together.
_Count = Annotated[int, Field(gt=0, le=1_000_000)]


class NegativeSettings(Config):
    count: _Count = 1
    """Negatives for each training event."""
    held_out: _Count | None = None
    """Negatives for each validation or test event. Unset: as many as in training."""
    sampling: Sampling = "uniform"
    """Every item as likely; as likely as among the events; or `hard`, for ranking the catalogue."""
    redraw: bool = True
    """Whether each epoch draws new training negatives. Held-out ones are always fixed."""


@dataclass(frozen=True)
class Pool:
    """Items of a catalogue, each as often as it is to be drawn."""

    size: int
    """Of the catalogue."""
    items: Indices
    new: int = 0
    """How many of the last `items` training never saw."""
    new_share: float = 0.0
    unseen: Indices | None = None
    """For each event, how many of the last `items` stand for events that it does not see."""
    unseen_share: float = 0.0

    @classmethod
    def of(cls, items: Indices, is_new: NDArray[np.bool_], sampling: Sampling) -> "Pool":
        """Items that training never saw get the share that they have among the events' `items`.

        Otherwise being new would tell a positive from a negative.
        """
        if sampling == "popularity":
            return cls(len(is_new), items)
        new = arrays.tally(items, len(is_new))[:-1][is_new].sum() if is_new.any() else 0
        old_first = np.argsort(is_new, kind="stable").astype(np.int32)
        return cls(len(is_new), old_first, int(is_new.sum()), float(new / max(len(items), 1)))

    def of_later_events(self, times: Array, limits: Array) -> "Pool":
        """By popularity among the events that an event does not see, as it does not see itself.

        The item of an earlier event would have that event in its signals, and so give itself away.
        """
        order, count = in_order(times), len(times)
        times = arrays.gather(times, order)
        unseen = arrays.computed(
            count, lambda at: (count - times.searchsorted(limits[at])).astype(np.int32)
        )
        return Pool(self.size, arrays.gather(self.items, order), count, 1.0, unseen, 1.0)

    def by_debut(self, items: Indices, debuts: Array, limits: Array) -> "Pool":
        """New items that have had no event yet get the share that they have among the events too.

        Signals would otherwise tell a positive, which is often its item's first event, from a
        negative. `debuts` has each item's first time, and each event sees those before its limit.
        """
        if not self.new:
            return self
        old, new = np.split(self.items, [-self.new])
        new = new[np.argsort(debuts[new], kind="stable")]
        times = debuts[new]
        unseen = arrays.computed(
            len(items), lambda at: (self.new - times.searchsorted(limits[at])).astype(np.int32)
        )
        firsts = sum((debuts[items[at]] >= limits[at]).sum() for at in arrays.blocks(len(items)))
        pool = np.concatenate([old, new])
        return replace(self, items=pool, unseen=unseen, unseen_share=float(firsts / len(items)))


class Drawn(NamedTuple):
    """Each event, followed by its negatives."""

    events: Indices
    items: Indices
    corrections: Array | None = None
    """What training takes off each logit, where items are not all as likely to be drawn."""


@dataclass(frozen=True)
class Sampler:
    """Draws items for events. Each event belongs to a block, and each block has barred items."""

    pool: Pool
    blocks: Indices
    offsets: Indices
    barred: Indices
    """For each block, sorted."""
    drawable: NDArray[np.bool_]
    """For each event, whether any item is left."""
    proposal: Proposal | None = None

    @classmethod
    def barring(cls, pool: Pool, blocks: Indices, members: Groups, items: Indices) -> "Sampler":
        """Each block bars the `items` of its `members`."""
        offsets, barred, full = arrays.Growing(), arrays.Growing(), []
        offsets.add(np.zeros(1, np.int32))
        for groups, rows in arrays.spans(members.offsets):
            pairs = distinct_pairs(
                arrays.owners(members.offsets, groups), items[members.order[rows]]
            )
            sizes = np.bincount(pairs >> 32, minlength=groups.stop - groups.start)
            offsets.add((np.cumsum(sizes) + barred.rows).astype(np.int32))
            barred.add(pairs.astype(np.int32))
            full.append(np.flatnonzero(sizes == pool.size) + groups.start)
        drawable = arrays.constant(len(blocks), True, bool)
        if len(stuck := np.concatenate(full)):
            drawable = arrays.computed(len(blocks), lambda at: ~np.isin(blocks[at], stuck))
        return cls(pool, blocks, offsets.finish(), barred.finish(), drawable)

    def sizes(self, events: Indices, count: int) -> NDArray[np.int64]:
        """How many samples `draw` gives for each event, itself among them."""
        return 1 + count * self.drawable[events].astype(np.int64)

    def draw(self, events: Indices, own: Indices, count: int, seed: list[int]) -> Drawn:
        """`count` items for each event, or none if nothing is left. `own` has all events' items.

        An event's negatives follow from the seed and its number, whatever else is drawn with it.
        """
        pool, blocks = self.pool, self.blocks[events]
        state = np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]
        bounds = self.offsets[blocks], self.offsets[blocks + 1]
        unseen = np.zeros(len(events), np.int32) if pool.unseen is None else pool.unseen[events]
        source = pool.items, pool.new, pool.new_share, unseen, pool.unseen_share, pool.size
        events = events.astype(np.int32)
        drawn, items = _draw(events, own[events], count, state, *source, self.barred, *bounds)
        if self.proposal is None:
            return Drawn(drawn, items)
        blocks = self.blocks[drawn]
        barred = self.barred, self.offsets[blocks], self.offsets[blocks + 1]
        return Drawn(drawn, items, self.proposal.harden(drawn, items, own, state, *barred))


@kernel
def _draw(
    events: Array, own: Array, count: int, seed: np.uint64,
    pool: Array, new: int, new_share: float, unseen: Array, unseen_share: float, size: int,
    barred: Array, starts: Array, stops: Array,
) -> tuple[Array, Array]:  # fmt: skip
    sources = np.empty(len(events) * (1 + count), np.int32)
    items, done = np.empty(len(sources), np.int32), 0
    for at in range(len(events)):
        sources[done], items[done] = events[at], own[at]
        done += 1
        first, end = np.int64(starts[at]), np.int64(stops[at])
        state = mix(seed ^ mix(np.uint64(events[at])))
        for _ in range(count if end - first < size else 0):
            for _ in range(_TRIES):
                state = mix(state)
                chance = (state >> np.uint64(11)) * 2.0**-53
                state = mix(state)
                is_new, skipped, choices = chance < new_share, 0, len(pool) - new
                if chance < unseen_share:
                    choices = unseen[at]
                elif is_new:
                    skipped, choices = unseen[at], new - unseen[at]
                if not choices:
                    continue
                place = skipped + np.int64(state % np.uint64(choices))
                item = np.int64(pool[len(pool) - 1 - place if is_new else place])
                low, high = first, end
                while low < high:
                    middle = (low + high) // 2
                    low, high = (middle + 1, high) if barred[middle] < item else (low, middle)
                if low == end or barred[low] != item:
                    break
            else:
                # Nearly all is barred: take the nth of the rest, stepping over the barred ones.
                state = mix(state)
                item = np.int64(state % np.uint64(size - (end - first)))
                for each in range(first, end):
                    item += barred[each] <= item
            sources[done], items[done] = events[at], item
            done += 1
    return sources[:done], items[:done]

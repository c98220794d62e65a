"""The batches of one pass."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice, repeat, starmap
from typing import cast

import numpy as np
from numpy.typing import NDArray

from reclick import arrays
from reclick.data.batches.drawn_ahead import NUMBERS_BESIDE, DrawnAhead, RunAll
from reclick.data.batches.order import MOST_ROWS_OF_A_USER, BatchRows, ByRows, ByUsers, end_to_end
from reclick.data.batches.samples import Batch, Samples
from reclick.data.batches.thinning import thinned

FEWEST_ROWS_TO_WORK_AHEAD = 1 << 20
_NUMBERS_DRAWN_AHEAD, _MOST_NUMBERS_KEPT = 1 << 25, 1 << 27

Bounds = NDArray[np.int64]
"""Where each batch of a run begins among its rows, and where the last ends."""


def _in_turn(tasks: Sequence[Callable[[], None]]) -> None:
    for task in tasks:
        task()


class Feed:
    """The same seeds give the same batches, from any step on, so a run can resume anywhere.

    An event's negatives follow it in its batch.
    """

    def __init__(
        self,
        samples: Samples,
        *,
        negatives: int,
        batch_size: int | Callable[[int], int],
        by_users: bool,
        negatives_seed: list[int],
        order_seed: list[int],
        share_lists: bool = False,
        by_requests: bool = False,
        widths: Mapping[str, int] | None = None,
        run_all: RunAll = _in_turn,
    ) -> None:
        """With `share_lists`, an event's lists are packed once for it and its negatives.

        With `by_requests`, requests take the place of the users that batches hold whole.
        A `batch_size` may be a function of the rows in the pass.
        The inputs of `by_pair` whose `widths` are given are made for many batches at once.
        """
        whole = (samples.groups if by_requests else samples.users) if by_users else None
        sampler, taken = samples.sampler, None
        if sampler and samples.weight_floor and whole is None:
            samples, taken = thinned(samples, [*order_seed, 0])
        self._samples, self._share_lists = samples, share_lists
        self._negatives, self._seed = negatives, negatives_seed
        self._widths, self._run_all = (widths or {}) if sampler else {}, run_all
        self.rows = count = len(samples if taken is None else taken)
        if sampler:
            drawable = arrays.gather(sampler.drawable, slice(None) if taken is None else taken)
            self.rows += negatives * int(drawable.sum())
        each = 1 + negatives if sampler else 1
        batch_size = batch_size(count * each) if callable(batch_size) else batch_size
        self._cuts: ByRows | ByUsers
        if whole is not None:
            self._cuts = ByUsers(
                whole,
                sampler.drawable if sampler else samples.positive,
                max(batch_size // each, 1),
                np.random.default_rng(order_seed),
                max(MOST_ROWS_OF_A_USER // each, 1),
                brings_negatives=sampler is not None,
            )
        else:
            steps = min(-(-self.rows // batch_size), count)
            self._cuts = ByRows(count, steps, order_seed, taken)
        self.steps = len(self._cuts)

    def batches(self, first: int = 0) -> Iterator[Batch]:
        made = starmap(self._batch, self._cuts_from(first, 1))
        return made if self.rows < FEWEST_ROWS_TO_WORK_AHEAD else _one_ahead(made)

    def runs(self, first: int, steps: int) -> Iterator[Callable[[], tuple[Batch, Bounds]]]:
        """So many batches at a time, end to end. Each call makes a run, on whichever thread."""
        cuts = self._cuts_from(first, steps)
        while some := list(islice(cuts, steps)):
            yield partial(self._run, [cut for cut, _ in some], some[0][1])

    def _cuts_from(self, first: int, steps: int) -> Iterator[tuple[BatchRows, DrawnAhead | None]]:
        """Each run of so many `steps` has one `DrawnAhead`."""
        cuts = self._cuts.starting_at(first)
        if not self._widths:
            yield from ((cut, None) for cut in cuts)
            return
        width = sum(self._widths.values()) + NUMBERS_BESIDE
        stretches = -(-self.rows * width // _NUMBERS_DRAWN_AHEAD)
        while some := list(islice(cuts, -(-self.steps // (stretches * steps)) * steps)):
            yield from zip(some, repeat(self._drawn_ahead(some)))

    def _drawn_ahead(self, cuts: list[BatchRows]) -> DrawnAhead:
        """The first that fit are kept, since every trial of a search begins with those."""
        events = np.sort(np.concatenate([cut.positions for cut in cuts]))
        kept, key = self._samples.kept_draws, (self._negatives, *self._seed, events.tobytes())
        if kept is not None and key in kept:
            return cast(DrawnAhead, kept[key])
        how = self._negatives, self._seed, self._widths, self._run_all
        ahead = DrawnAhead.of(self._samples, events, *how)
        if kept is not None and sum(e.size for e in (*kept.values(), ahead)) <= _MOST_NUMBERS_KEPT:
            kept[key] = ahead
        return ahead

    def _run(self, cuts: list[BatchRows], ahead: DrawnAhead | None) -> tuple[Batch, Bounds]:
        whole, bounds = end_to_end(cuts), np.cumsum([0, *(len(cut.positions) for cut in cuts)])
        if (sampler := self._samples.sampler) is not None:
            sizes = sampler.sizes(whole.positions, self._negatives)
            bounds = np.append(0, np.cumsum(sizes))[bounds]
        return self._batch(whole, ahead), bounds

    def _batch(self, cut: BatchRows, ahead: DrawnAhead | None) -> Batch:
        samples, (positions, users) = self._samples, cut
        if samples.sampler is not None:
            if ahead is None:
                samples, event = samples.drawn(positions, self._negatives, self._seed)
            else:
                samples, event = ahead.drawn(samples, positions)
            positions = np.arange(len(samples))
            users = users and users._replace(codes=users.codes[event])
        return samples.batch(positions, users, self._share_lists)


def _one_ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    with ThreadPoolExecutor(1, "reclick-feed") as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch

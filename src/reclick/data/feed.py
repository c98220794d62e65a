"""The batches of one pass."""

from collections.abc import Iterator

import numpy as np

from reclick.data import batching
from reclick.data.samples import Batch, Samples


class Feed:
    """The same seeds give the same batches, from any step on, so a run can resume anywhere."""

    def __init__(
        self,
        samples: Samples,
        *,
        negatives: int,
        batch_size: int,
        by_users: bool,
        negatives_seed: list[int],
        order_seed: list[int],
    ) -> None:
        self._samples = drawn = samples.with_negatives(negatives, negatives_seed)
        random = np.random.default_rng(order_seed)
        if by_users and drawn.users is not None:
            self._cuts = batching.by_users(drawn.users, drawn.positive, batch_size, random)
        else:
            self._cuts = batching.by_rows(len(drawn), batch_size, random)
        self.rows, self.steps = len(drawn), len(self._cuts)

    def batches(self, first: int = 0) -> Iterator[Batch]:
        return (self._samples.batch(*cut) for cut in self._cuts[first:])

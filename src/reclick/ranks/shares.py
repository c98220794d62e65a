"""A rank's share of each batch.

All ranks cut a pass into the same batches as one process would. So each row is trained once, all
take equally many steps, and a run can resume with any number of ranks.
"""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from reclick.data import Batch, BatchRows, BatchUsers, Feed, Samples
from reclick.ranks.base import Ranks


@dataclass(frozen=True, kw_only=True)
class Share(Batch):
    whole: int
    """The rows of all ranks together."""
    share: float
    """What this rank's mean loss counts for. With 0, its rows are there only to keep it in step."""


class SharedFeed(Feed):
    def __init__(self, samples: Samples, ranks: Ranks, *, negatives: int, **rest: Any) -> None:
        super().__init__(samples, negatives=negatives, **rest)
        self._ranks, self._sampler, self._drawn = ranks, samples.sampler, negatives

    def _batch(self, cut: BatchRows, ahead: Any) -> Share:
        positions, users = cut
        rows = np.ones(len(positions), np.int64)
        if self._sampler is not None:
            rows = self._sampler.sizes(positions, self._drawn)
        # A rank gets whole users, where the batch is of such: those whose middle is in its part.
        groups = np.arange(len(rows)) if users is None else users.codes
        sizes, whole = np.bincount(groups, rows), int(rows.sum())
        owners = (np.cumsum(sizes) - sizes / 2) * self._ranks.count // whole
        own = np.flatnonzero(owners[groups] == self._ranks.rank)
        share = int(rows[own].sum()) / whole
        own = own if share else np.zeros(1, np.intp)
        if users is not None:
            codes = users.codes[own]
            weights = users.weights[codes[0] : codes[-1] + 1] / np.float32(share or 1)
            users = BatchUsers(codes - codes[0], weights)
        batch = super()._batch(BatchRows(positions[own], users), ahead)
        made = {each.name: getattr(batch, each.name) for each in fields(batch)}
        return Share(**made, whole=whole, share=share)


def to_score(samples: Samples, ranks: Ranks) -> Samples:
    """This rank's stretch of `samples`. The last sample repeats until all are equally long."""
    size = -(-len(samples) // ranks.count)
    own = np.arange(ranks.rank * size, (ranks.rank + 1) * size).clip(max=len(samples) - 1)
    return replace(
        samples,
        rows=samples.rows[own],
        labels=samples.labels[own],
        weights=samples.weights[own],
        items=None if samples.items is None else samples.items[own],
        users=None,
        groups=None,
    )

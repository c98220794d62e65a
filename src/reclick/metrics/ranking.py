"""Metrics within lists: the rows of one user, or of one request."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class RankedLists:
    """Rows sorted by list and falling score, cut into blocks of tied scores.

    Each metric gives one value for each list that has both classes, and is the exact expectation
    over all the ways to break ties. Row weights count in `auc` alone.
    """

    def __init__(
        self, labels: NDArray[Any], scores: NDArray[Any], lists: NDArray[Any], weights: Floats
    ) -> None:
        order = np.lexsort((-scores, lists))
        lists, scores = lists[order], scores[order]
        self._labels = labels[order].astype(np.float64)
        self._weights = weights[order]

        opens_list = np.ones(len(order), dtype=bool)
        opens_list[1:] = lists[1:] != lists[:-1]
        opens_block = opens_list.copy()
        opens_block[1:] |= scores[1:] != scores[:-1]
        self._list, self._list_starts = np.cumsum(opens_list) - 1, np.flatnonzero(opens_list)
        self._block, self._block_starts = np.cumsum(opens_block) - 1, np.flatnonzero(opens_block)

        self._rank = np.arange(len(order)) - self._list_starts[self._list] + 1
        self._sizes = np.bincount(self._list)
        self._positives = np.bincount(self._list, self._labels)
        self._mixed = (self._positives > 0) & (self._positives < self._sizes)

    @property
    def sizes(self) -> NDArray[np.intp]:
        """The number of rows in each list that has both classes."""
        return self._sizes[self._mixed]

    @property
    def skipped(self) -> int:
        """The number of lists with one class."""
        return int((~self._mixed).sum())

    def auc(self) -> Floats:
        positive = self._weights * self._labels
        negative = self._weights - positive
        tied = np.bincount(self._block, positive)[self._block]
        wins = negative * (self._above_block(positive) + tied / 2)
        return self._total(wins) / (self._total(positive) * self._total(negative))

    def reciprocal_rank(self) -> Floats:
        return self._total(self._chance_of_first_positive / self._rank)

    def hit(self, k: int) -> Floats:
        return np.minimum(self._total(self._chance_of_first_positive * (self._rank <= k)), 1.0)

    def precision(self, k: int) -> Floats:
        return self._total(self._chance_of_positive * (self._rank <= k)) / k

    def ndcg(self, k: int) -> Floats:
        discount = (self._rank <= k) / np.log2(self._rank + 1)
        ideal = self._total(discount * (self._rank <= self._positives[self._list]))
        return self._total(discount * self._chance_of_positive) / ideal

    def _total(self, values: NDArray[Any]) -> Floats:
        return np.bincount(self._list, values)[self._mixed].astype(np.float64)

    def _above_block(self, values: Floats) -> Floats:
        """For each row, the sum of `values` over the rows of its list with a higher score."""
        before = np.cumsum(values) - values
        block_start, list_start = self._block_starts[self._block], self._list_starts[self._list]
        return np.asarray(before[block_start] - before[list_start])

    @cached_property
    def _chance_of_positive(self) -> Floats:
        share = np.bincount(self._block, self._labels) / np.bincount(self._block)
        return np.asarray(share[self._block])

    @cached_property
    def _chance_of_first_positive(self) -> Floats:
        """In a block of n rows with p positives, place j comes first in C(n-j, p-1) / C(n, p)."""
        n = np.bincount(self._block)[self._block]
        p = np.bincount(self._block, self._labels).astype(np.int64)[self._block]
        j = np.arange(len(n)) - self._block_starts[self._block] + 1
        possible = (p > 0) & (j <= n - p + 1) & (self._above_block(self._labels) == 0)
        log_factorial = np.concatenate([[0.0], np.cumsum(np.log(np.arange(1, n.max() + 1)))])

        def log_choose(a: NDArray[Any], b: NDArray[Any]) -> Any:
            return log_factorial[a] - log_factorial[b] - log_factorial[a - b]

        n, p, j = n[possible], p[possible], j[possible]
        chance = np.zeros(len(possible))
        chance[possible] = np.exp(log_choose(n - j, p - 1) - log_choose(n, p))
        return chance

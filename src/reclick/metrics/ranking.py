"""Metrics within lists: the rows of one user, or of one request."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from reclick.metrics.pieces import runs

Floats = NDArray[np.float64]


class RankedLists:
    """Rows sorted by list and falling score, cut into blocks of tied scores.

    Each metric gives one value for each list that has both classes, and is the exact expectation
    over all the ways to break ties. Row weights count in `auc` alone.
    """

    def __init__(
        self, labels: NDArray[np.bool_], scores: Floats, lists: NDArray[Any], weights: Floats
    ) -> None:
        # One sort of packed integers is several times as fast as `np.lexsort`.
        by_score = np.argsort(-scores)
        packed = np.sort(lists[by_score].astype(np.int64) << 32 | np.arange(len(lists)))
        order, lists = by_score[packed & 0xFFFFFFFF], packed >> 32
        starts, sizes = runs(lists)
        positives = np.add.reduceat(labels[order], starts, dtype=np.intp)
        mixed = (positives > 0) & (positives < sizes)

        self.skipped = int(np.count_nonzero(~mixed))
        """The number of lists with one class."""
        self.sizes, self.rows = sizes[mixed], np.minimum.reduceat(order, starts)[mixed]
        """For each list with both classes: its number of rows, and the first of them."""
        self._positives = positives[mixed]

        order = order[np.repeat(mixed, sizes)]
        self._labels, self._weights = labels[order], weights[order]
        self._starts = np.cumsum(self.sizes) - self.sizes
        lists = np.repeat(np.arange(len(self.sizes)), self.sizes)
        firsts, lengths = runs(lists, scores[order])
        hits = _sums(np.cumsum(np.append(0, self._labels)), firsts, lengths)
        # A block without a positive adds nothing to any metric.
        self._first, self._length, self._hits = (e[hits > 0] for e in (firsts, lengths, hits))
        self._list = lists[self._first]
        self._above = self._first - self._starts[self._list]

    def auc(self) -> Floats:
        positive, negative = (
            np.cumsum(np.append(0, self._weights * each)) for each in (self._labels, ~self._labels)
        )
        end, list_end = self._first + self._length, (self._starts + self.sizes)[self._list]
        beaten = negative[list_end] - (negative[end] + negative[self._first]) / 2
        wins = self._total(_sums(positive, self._first, self._length) * beaten)
        pairs = np.prod([_sums(e, self._starts, self.sizes) for e in (positive, negative)], axis=0)
        shares: Floats = np.divide(wins, pairs, out=np.full(len(wins), 0.5), where=pairs > 0)
        return shares.clip(0, 1)

    def first_positive(self, k: int) -> tuple[Floats, Floats]:
        """The reciprocal of its rank, and whether that is within `k`.

        In a block of n rows with p positives, place j comes first in C(n-j, p-1) / C(n, p).
        """
        top, _ = runs(self._list)
        n, p = self._length[top], self._hits[top]
        places = n - p + 1
        of = np.repeat(np.arange(len(top)), places)
        n, p, j = n[of], p[of], np.arange(len(of)) - (np.cumsum(places) - places)[of] + 1
        log_factorial = np.append(0, np.cumsum(np.log(np.arange(1, n.max(initial=0) + 1))))

        def log_choose(a: NDArray[Any], b: NDArray[Any]) -> Any:
            return log_factorial[a] - log_factorial[b] - log_factorial[a - b]

        chance, rank = np.exp(log_choose(n - j, p - 1) - log_choose(n, p)), self._above[top][of] + j
        terms = chance / rank, chance * (rank <= k)
        reciprocal, hit = (np.bincount(of, each).astype(np.float64) for each in terms)
        return reciprocal, np.minimum(hit, 1)

    def precision(self, k: int) -> Floats:
        return self._gain(np.arange(k + 1) / k)

    def ndcg(self, k: int) -> Floats:
        discounts = np.append(0, np.cumsum(1 / np.log2(np.arange(k) + 2)))
        return np.asarray(self._gain(discounts) / discounts.take(self._positives, mode="clip"))

    def _gain(self, worth: Floats) -> Floats:
        """`worth[r]` is what positives in all of the first r ranks would gain."""
        above, through = (worth.take(self._above + e, mode="clip") for e in (0, self._length))
        return self._total(self._hits / self._length * (through - above))

    def _total(self, of_blocks: NDArray[Any]) -> Floats:
        return np.bincount(self._list, of_blocks).astype(np.float64)


def _sums(running: NDArray[Any], starts: NDArray[Any], lengths: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(running[starts + lengths] - running[starts])

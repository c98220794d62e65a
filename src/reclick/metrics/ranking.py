"""Metrics within lists: the rows of one user, or of one request."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from reclick.metrics.pieces import runs

Floats = NDArray[np.float64]

_PLACES_OF_COUNTS = 1000


class RankedLists:
    """Rows sorted by list and falling score, cut into blocks of tied scores.

    Each metric gives one value for each list that has both classes, and is the exact expectation
    over all the ways to break ties. Row weights count in `auc` alone. With `counts`, each row
    stands for so many equal ones.
    """

    def __init__(
        self, labels: NDArray[np.bool_], scores: Floats, lists: NDArray[Any], weights: Floats,
        counts: NDArray[np.int64] | None = None,
    ) -> None:  # fmt: skip
        # One sort of packed integers is several times as fast as `np.lexsort`.
        by_score = np.argsort(-scores)
        packed = np.sort(lists[by_score].astype(np.int64) << 32 | np.arange(len(lists)))
        order, lists = by_score[packed & 0xFFFFFFFF], packed >> 32
        starts, sizes = runs(lists)
        positives = np.add.reduceat(labels[order], starts, dtype=np.intp)
        mixed = (positives > 0) & (positives < sizes)

        self.skipped = int(np.count_nonzero(~mixed))
        """The number of lists with one class."""
        self._rows_a_list, self.rows = sizes[mixed], np.minimum.reduceat(order, starts)[mixed]
        """For each list with both classes, the first of its rows."""

        order = order[np.repeat(mixed, sizes)]
        self._labels, self._weights = labels[order], weights[order]
        self._starts = np.cumsum(self._rows_a_list) - self._rows_a_list
        lists = np.repeat(np.arange(len(self.rows)), self._rows_a_list)
        firsts, lengths = runs(lists, scores[order])
        each = np.ones(len(order), np.int64) if counts is None else counts[order]
        ranks, found = (np.cumsum(np.append(0, e)) for e in (each, each * self._labels))
        self.sizes, self._positives = (
            _sums(running, self._starts, self._rows_a_list) for running in (ranks, found)
        )
        hits = _sums(found, firsts, lengths)
        # A block without a positive adds nothing to any metric.
        self._first, self._rows, self._hits = (e[hits > 0] for e in (firsts, lengths, hits))
        self._list, self._length = lists[self._first], _sums(ranks, self._first, self._rows)
        self._above = ranks[self._first] - ranks[self._starts[self._list]]

    def auc(self) -> Floats:
        positive, negative = (
            np.cumsum(np.append(0, self._weights * each)) for each in (self._labels, ~self._labels)
        )
        end, list_end = self._first + self._rows, (self._starts + self._rows_a_list)[self._list]
        beaten = negative[list_end] - (negative[end] + negative[self._first]) / 2
        wins = self._total(_sums(positive, self._first, self._rows) * beaten)
        pairs = np.prod(
            [_sums(e, self._starts, self._rows_a_list) for e in (positive, negative)], axis=0
        )
        shares: Floats = np.divide(wins, pairs, out=np.full(len(wins), 0.5), where=pairs > 0)
        return shares.clip(0, 1)

    def first_positive(self, k: int) -> tuple[Floats, Floats]:
        """The reciprocal of its rank, and whether that is within `k`.

        In a block of n rows with p positives, place j comes first in C(n-j, p-1) / C(n, p).
        """
        top, _ = runs(self._list)
        n, p = self._length[top], self._hits[top]
        # A block of counts may stand for millions of rows, and its far places add under 0.001.
        places = np.minimum(n - p + 1, np.maximum(self._rows[top], _PLACES_OF_COUNTS))
        of, starts = np.repeat(np.arange(len(top)), places), np.cumsum(places) - places
        n, p, j = n[of], p[of], np.arange(len(of)) - starts[of] + 1
        # The places before j hold negatives, and then j holds a positive.
        missed = np.cumsum(np.log(np.where(j > 1, (n - p - j + 2) / (n - j + 2), 1)))
        chance = np.exp(missed - missed[starts][of]) * p / (n - j + 1)
        rank = self._above[top][of] + j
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

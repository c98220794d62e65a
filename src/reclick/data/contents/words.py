"""Texts as TF-IDF vectors, in which a rare word counts for more than a common one."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from reclick.arrays import Array
from reclick.data.contents.vectors import SLOTS, Sparse
from reclick.data.store.fingerprint import id_hashes
from reclick.data.store.words import as_words


@dataclass(frozen=True)
class WordWeights:
    rarities: Array
    """For each slot. A word that training did not have is among the rarest."""

    @classmethod
    def of(cls, texts: pl.Series) -> Self:
        counts = np.bincount(_slots(texts)[1], minlength=SLOTS)
        return cls(np.log((len(texts) + 2) / (counts + 1)).astype(np.float32))

    def table(self, texts: pl.Series) -> Sparse:
        offsets, slots = _slots(texts)
        weights, owners = (
            self.rarities[slots],
            np.repeat(np.r_[: len(offsets) - 1], np.diff(offsets)),
        )
        lengths = np.sqrt(np.bincount(owners, weights**2, len(offsets)))
        return Sparse(offsets, slots, (weights / lengths[owners]).astype(np.float32))


def _slots(texts: pl.Series) -> tuple[Array, Array]:
    words = as_words(texts)
    slots = (id_hashes(words.values.keys) % np.uint64(SLOTS)).astype(np.uint16)
    return np.array(words.offsets, np.int64), slots[words.values.codes]

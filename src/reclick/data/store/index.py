"""Finding IDs among distinct keys, at a cost that does not grow with the keys once indexed."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reclick.arrays import Array
from reclick.jit import kernel

FEW_IDS = 8192
"""Finding so many costs about as much as the calls that it takes."""
_SEARCHES_AT_ONCE = 64


class KeyIndex:
    """Whole numbers are compared as they are, and text by a 64-bit hash, as in training."""

    def __init__(self, keys: pl.Series) -> None:
        self._is_text = keys.dtype == pl.String
        places = np.arange(len(keys), dtype=np.int32)
        if keys.has_nulls():
            keys, places = keys.drop_nulls(), places[keys.is_not_null().to_numpy()]
        order = np.argsort(marks := self._marks(keys))
        self._sorted, self._places = marks[order], places[order]
        self._last: tuple[pl.Series | None, NDArray[np.int64]] = None, np.empty(0, np.int64)

    def _marks(self, ids: pl.Series) -> Array:
        return (ids.hash() if self._is_text else ids).to_numpy().astype(np.int64)

    def find(self, ids: pl.Series) -> NDArray[np.int64]:
        """Where each ID stands among the keys, or -1. `ids` must not be changed in place later."""
        if len(ids) > FEW_IDS:
            return self._find(ids)
        # A request asks for its items once for each attribute, and all ask for the same categories.
        asked, found = self._last
        if ids is not asked:
            self._last = ids, (found := self._find(ids))
        return found.copy()

    def _find(self, ids: pl.Series) -> NDArray[np.int64]:
        found = np.full(len(ids), -1)
        if self._is_text:
            ids = ids.cast(pl.String)
        elif ids.dtype != pl.Int64:
            whole = ids.cast(pl.Int64, strict=False)
            is_plain = whole.cast(pl.String) == ids.cast(pl.String)
            ids = whole if is_plain.all() else whole.set(~is_plain.fill_null(True), None)
        if ids.has_nulls():
            found[ids.is_not_null().to_numpy()] = self._find(ids.drop_nulls())
        elif len(self._sorted):
            _look_up(self._sorted, self._places, self._marks(ids), found)
        return found


@kernel
def _look_up(keys: Array, places: Array, wanted: Array, found: Array) -> None:
    """Several binary searches take each step in turn, so that their cache misses overlap."""
    for first in range(0, len(wanted), _SEARCHES_AT_ONCE):
        end, size = min(first + _SEARCHES_AT_ONCE, len(wanted)), len(keys)
        for at in range(first, end):
            found[at] = 0
        while size > 1:
            half = size >> 1
            for at in range(first, end):
                found[at] += half * (keys[np.uint64(found[at] + half - 1)] < wanted[at])
            size -= half
        for at in range(first, end):
            found[at] = places[found[at]] if keys[found[at]] == wanted[at] else -1

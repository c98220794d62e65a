"""Embedding tables as they are stored in an export."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from reclick.embeddings.tables import Table
from reclick.errors import InputError
from reclick.serving.export.manifest import Precision

_WIDEST_WITHOUT_INT8 = 4
"""Up to this width a row of int8 with its scale is no smaller than one of float16."""


class StoredTable(NamedTuple):
    values: NDArray[Any]
    scales: NDArray[np.float32] | None = None
    """(rows, 1): for int8, what each row is multiplied by."""

    def rows(self, at: NDArray[Any]) -> NDArray[np.float32]:
        values: NDArray[np.float32] = self.values[at].astype(np.float32)
        return values if self.scales is None else values * self.scales[at]


Banks = dict[int, dict[str, StoredTable]]
"""The tables of each bank that scores."""


def stored(table: Table, precision: Precision) -> StoredTable:
    weights = table.weights.cpu().numpy()
    if precision == "float32":
        return StoredTable(weights)
    if precision == "int8" and weights.shape[1] > _WIDEST_WITHOUT_INT8:
        values, scales = np.empty(weights.shape, np.int8), np.empty((len(weights), 1), np.float32)
        for block in table.blocks():
            largest = np.abs(weights[block]).max(axis=1, keepdims=True)
            scales[block] = np.maximum(largest / 127, np.finfo(np.float32).tiny)
            values[block] = np.rint(weights[block] / scales[block])
        return StoredTable(values, scales)
    if max(weights.max(), -weights.min()) > np.finfo(np.float16).max:
        raise InputError(
            f"The table of {table.vocabulary!r} has values that are too large for float16. "
            "Export with --tables float32."
        )
    return StoredTable(weights.astype(np.float16))

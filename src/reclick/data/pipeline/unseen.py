"""How many of the IDs that a model reads are missing, or were not seen in training."""

from collections.abc import Mapping

import numpy as np

from reclick import arrays
from reclick.arrays.ragged import Encoded, Slices
from reclick.data.schema.roles import Schema
from reclick.data.state.encoder import UNKNOWN


class UnseenCounts(dict[str, tuple[int, int]]):
    """For each column: how many of its values are unseen, and out of how many."""

    def add(self, schema: Schema, encoded: Mapping[str, Encoded]) -> "UnseenCounts":
        for name in id_columns(schema):
            column = encoded[name]
            rows = len(column.starts if isinstance(column, Slices) else column)
            for at in arrays.blocks(rows):
                places = np.arange(at.start, at.stop)
                ids = column.take(places).values if isinstance(column, Slices) else column[at]
                unseen, total = self.get(name, (0, 0))
                self[name] = unseen + int(np.count_nonzero(ids == UNKNOWN)), total + len(ids)
        return self

    @property
    def shares(self) -> dict[str, float]:
        return {name: unseen / max(total, 1) for name, (unseen, total) in self.items()}


def id_columns(schema: Schema) -> list[str]:
    """Those whose IDs come from the scored rows."""
    roles = ("user", "item", "category", "list")
    return [column.name for column in schema.features if column.role in roles and not column.built]

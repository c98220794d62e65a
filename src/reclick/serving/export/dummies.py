"""Made-up samples that reach all of a model, to trace it and to check its export."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from reclick.arrays.ragged import Encoded, Slices
from reclick.data import UNKNOWN, Samples, table_of
from reclick.model.predictor import Predictor

_IDS_A_TABLE = 64
_USUAL_LONGEST, _LONGEST = 100, 300
_MINUTE = 60_000_000
_OLDEST_MINUTES = 1e6


class Dummies:
    def __init__(self, predictor: Predictor) -> None:
        self._pipeline, self._random = predictor.pipeline, np.random.default_rng(0)
        self.longest = min(predictor.pipeline.settings.history.length or _USUAL_LONGEST, _LONGEST)
        self.ids = {
            name: np.append([UNKNOWN, size - 1], self._random.integers(size, size=_IDS_A_TABLE))
            for name, size in predictor.pipeline.encoder.sizes.items()
        }
        """The rows of each table that are drawn from."""
        features, network = predictor.pipeline.schema.features, predictor.networks[0]
        self.lists = {column.name: column.name for column in features if column.has_many_ids}
        """For each list, the one whose lengths it takes. A history's lists are equally long."""
        by_token = [lookup for lookup in network.lookups.values() if lookup.pooling is None]
        for fields in [h.fields for h in network.layout.histories] + [t.fields for t in by_token]:
            joined = {self.lists[field.name] for field in fields if field.name in self.lists}
            self.lists |= {name: min(joined) for name, to in self.lists.items() if to in joined}

    def samples(self, rows: int, longest: int) -> Samples:
        """Each list has `longest` IDs in one row, none in another, and any number in the rest."""
        lengths = {}
        for name in dict.fromkeys(self.lists.values()):
            drawn = self._random.integers(longest + 1, size=rows)
            lengths[name] = self._random.permutation(np.append([longest, 0], drawn)[:rows])
        columns: dict[str, Encoded] = {}
        for column in self._pipeline.schema.features:
            name, table = column.name, table_of(column)
            if scaler := self._pipeline.encoder.transforms.scalers.get(name):
                columns[name] = self._random.standard_normal((rows, scaler.width), np.float32)
            elif name in self.lists:
                columns[name] = self._lists(table, lengths[self.lists[name]])
            else:
                columns[name] = self._draw(table, rows)
        for name, width in self._pipeline.own_widths.items():
            columns[name] = self._random.standard_normal((rows, width), np.float32)
        labels, weights = np.zeros((rows, 1), np.float32), np.ones(rows, np.float32)
        return Samples(columns, np.arange(rows), labels, weights)

    def _draw(self, table: str, count: int) -> NDArray[np.int32]:
        """The first IDs come far more often, so that histories have repeated IDs."""
        ids = self.ids[table]
        return np.asarray(ids[(len(ids) * self._random.random(count) ** 2).astype(int)], np.int32)

    def _lists(self, table: str, lengths: NDArray[Any]) -> Slices:
        stops, count = np.cumsum(lengths), int(lengths.sum())
        times = -_MINUTE * (_OLDEST_MINUTES ** self._random.random(count) - 1).astype(np.int64)
        return Slices(self._draw(table, count), stops - lengths, stops, times, np.zeros_like(stops))

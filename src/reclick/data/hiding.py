"""Training each table's unknown row, by now and then hiding an ID from the network."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from reclick.data.encoder import UNKNOWN
from reclick.data.pipeline import Pipeline
from reclick.data.samples import Batch

# An ID seen n times is hidden with chance _RARITY / (_RARITY + n), or at the floor if that is more.
# New IDs resemble rare ones, so those teach the unknown row the most.
_RARITY = 0.25


@dataclass(frozen=True)
class Hider:
    chances: dict[str, NDArray[np.float32]]
    """For each column, the chance that each row of its table is hidden."""

    @classmethod
    def of(cls, pipeline: Pipeline, floor: float) -> "Hider":
        encoder, chances = pipeline.encoder, {}
        for column in pipeline.schema.features:
            # A history shares its table, whose unknown row the candidates train.
            if not floor or column.history_of or column.name in encoder.transforms.scalers:
                continue
            chance = np.full(encoder.sizes[column.name], floor, np.float32)
            if vocabulary := encoder.vocabularies.get(column.name):
                counts = vocabulary.frame["count"].to_numpy()
                chance[1:] = np.maximum(floor, _RARITY / (_RARITY + counts))
            chances[column.name] = chance
        return cls(chances)

    def hide(self, batch: Batch, random: np.random.Generator) -> Batch:
        ids = dict(batch.ids)
        for name, chance in sorted(self.chances.items()):
            values = ids[name].values
            hidden = random.random(len(values), np.float32) < chance[values]
            ids[name] = ids[name]._replace(values=np.where(hidden, np.int32(UNKNOWN), values))
        return replace(batch, ids=ids)

"""ID dropout: now and then an ID is replaced by the unknown row, which trains that row."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from reclick import arrays
from reclick.arrays.kernels import Array, mix
from reclick.data.batches.samples import Batch
from reclick.data.pipeline.pipeline import Pipeline
from reclick.data.schema.names import in_name_order
from reclick.data.state.encoder import UNKNOWN
from reclick.jit import kernel

# An ID seen n times is dropped with chance _RARITY / (_RARITY + n), or at the floor if higher.
# New IDs resemble rare ones, so those teach the unknown row the most.
_RARITY = 0.25
_BLOCK = 1024


@dataclass(frozen=True)
class IdDropout:
    chances: dict[str, NDArray[np.float32]]
    """For each column, the chance that each row of its table is dropped."""
    most: float

    @classmethod
    def of(cls, pipeline: Pipeline, floor: float) -> "IdDropout":
        encoder, chances = pipeline.encoder, {}
        for column in pipeline.schema.features:
            # A history shares its table, whose unknown row the candidates train.
            if not floor or column.history_of or column.name in encoder.transforms.scalers:
                continue
            chance = np.full(encoder.sizes[column.name], floor, np.float32)
            if vocabulary := encoder.vocabularies.get(column.name):
                counts = vocabulary.frame["count"].to_numpy().astype(np.float32)
                chance[1:] = np.maximum(floor, _RARITY / (_RARITY + counts))
            chances[column.name] = chance
        chances = {name: chances[name] for name in in_name_order(chances)}
        return cls(chances, max((float(each.max()) for each in chances.values()), default=0.0))

    def hide(self, batch: Batch, seeds: NDArray[np.uint64], bounds: NDArray[np.int64]) -> Batch:
        """`batch` has the rows of several steps, each with its seed and between two `bounds`."""
        ids = dict(batch.ids)
        for at, (name, chance) in enumerate(self.chances.items()):
            values, offsets, owners = ids[name]
            ends = bounds
            if offsets is not None:
                lists = bounds[:-1] if owners is None else owners[bounds[:-1]]
                ends = np.append(offsets[lists], len(values))
            own = arrays.mix(seeds + np.uint64(at))
            ids[name] = ids[name]._replace(values=_dropped(values, chance, self.most, own, ends))
        return replace(batch, ids=ids)


@kernel
def _dropped(values: Array, chance: Array, most: float, seeds: Array, ends: Array) -> Array:
    """Reading an ID's chance is a cache miss, so only draws below the highest chance read one."""
    result, draws, places = values.copy(), np.empty(_BLOCK), np.empty(_BLOCK + 1, np.uint32)
    for step in range(len(seeds)):
        for first in range(ends[step], ends[step + 1], _BLOCK):
            size, count = min(_BLOCK, ends[step + 1] - first), np.uint64(0)
            seed = seeds[step] + np.uint64(first - ends[step])
            # In a loop of their own, the draws fill vector registers.
            for at in range(size):
                draws[at] = np.int64(mix(seed + np.uint64(at)) >> np.uint64(11)) * 2.0**-53
            for at in range(size):
                places[count] = at
                count += np.uint64(draws[at] < most)
            for nth in range(count):
                place = np.uint64(first + places[nth])
                is_dropped = draws[places[nth]] < chance[values[place]]
                result[place] = UNKNOWN if is_dropped else values[place]
    return result

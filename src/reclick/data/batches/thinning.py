"""Sparing a pass most of the events that count for little."""

from dataclasses import replace

import numpy as np

from reclick import arrays
from reclick.arrays import Indices
from reclick.data.batches.samples import Samples


def thinned(samples: Samples, seed: list[int]) -> tuple[Samples, Indices]:
    """The places of the events that one pass takes, and the samples with their weights in it.

    An event below the floor is taken with a chance of its weight over the floor, and then has the
    floor's weight. So the loss is the same on average.
    """
    floor, random = samples.weight_floor, np.random.default_rng(seed)
    reached, taken, total = random.random(), arrays.Growing(), 0.0
    for block in arrays.blocks(len(samples)):
        weights = samples.weights[block].astype(np.float64)
        # Taking one wherever the running sum passes a whole number spreads them over the log.
        sums = np.cumsum(np.append(reached, np.minimum(weights / floor, 1)))
        places, reached = np.flatnonzero(np.diff(np.floor(sums))), sums[-1] % 1
        taken.add((places + block.start).astype(np.int32))
        total += weights[places].clip(floor).sum()
    scale = np.float32(taken.rows / total)
    raised = arrays.computed(len(samples), lambda at: samples.weights[at].clip(floor) * scale)
    return replace(samples, weights=raised), taken.finish()

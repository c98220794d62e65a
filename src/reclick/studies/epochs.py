"""A recipe's validation metric by epoch, and which of its rises and falls are more than noise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reclick.metrics import Metric
from reclick.metrics.bootstrap import RESAMPLES, Floats
from reclick.metrics.differences import Difference, difference
from reclick.studies.recipes import Recipe
from reclick.training.results import objective

# The spread over seeds is itself a rough estimate, so its noise gets heavy tails.
_DEGREES_OF_FREEDOM = 4


@dataclass(frozen=True)
class Curve:
    """Epochs count from 0 here."""

    recipe: Recipe
    metric: Metric

    @cached_property
    def by_seed(self) -> Floats:
        runs = self.recipe.runs
        return np.array([[p["valid"][self.metric] for p in run["passes"]] for run in runs])

    @property
    def values(self) -> list[float]:
        return [float(value) for value in self.by_seed.mean(axis=0)]

    @property
    def best(self) -> int:
        return int(np.argmax([objective(self.metric, value) for value in self.values]))

    def moves(self, epoch: int) -> Floats | None:
        moves = [run["epoch_resamples"][epoch] for run in self.recipe.runs]
        return None if None in moves else np.mean(moves, axis=0)


@dataclass(frozen=True)
class EpochGaps:
    """Compares epochs. Most recipes have one seed, so the seeds' variance comes from `direct`."""

    direct: Curve

    def gap(self, ours: Curve, epoch: int, theirs: Curve, their_epoch: int) -> Difference:
        moves, their_moves, paired = ours.moves(epoch), theirs.moves(their_epoch), None
        if moves is not None and their_moves is not None and len(self.direct.by_seed) > 1:
            variance = self._variance(ours, epoch) + self._variance(theirs, their_epoch)
            chance = np.random.default_rng(0).standard_t(_DEGREES_OF_FREEDOM, RESAMPLES)
            paired = moves - their_moves + chance * variance**0.5
        return difference(ours.metric, ours.values[epoch], theirs.values[their_epoch], paired)

    def fall(self, curve: Curve) -> Difference:
        """Its last epoch, less its value at the best epoch of direct training."""
        last = len(curve.values) - 1
        return self.gap(curve, last, curve, min(self.direct.best, last - 1))

    def gain(self, curve: Curve) -> Difference:
        """Its best epoch, less the best of direct training."""
        return self.gap(curve, curve.best, self.direct, self.direct.best)

    def _variance(self, curve: Curve, epoch: int) -> float:
        return float(self.direct.by_seed[:, epoch].var(ddof=1)) / len(curve.by_seed)

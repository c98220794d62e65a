"""Which passes' weights a run holds on to: the best so far, and those that it will go back to."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from reclick.model.parts import Parts, Snapshot
from reclick.training.schedules import Pass

Merit = Callable[[NDArray[np.float32]], float]


@dataclass
class Keeper:
    """Passes go by their numbers. 0 is the untrained model."""

    members: list[int] = field(default_factory=list)
    """The passes that the run would return now."""
    snapshots: dict[int, Snapshot] = field(default_factory=dict)
    scores: dict[int, NDArray[np.float32]] = field(default_factory=dict)
    """The raw validation scores of an ensemble's members."""

    def set_up(self, parts: Parts, plan: Pass, last: int) -> None:
        """Give `parts`, which hold pass `last`, the weights that `plan` starts from."""
        wanted = {*self.members, *plan.keeping}
        if last in wanted:
            self.snapshots[last] = parts.snapshot()
        if plan.after not in (None, last):
            parts.restore(self.snapshots[plan.after])
        if plan.bank_start == "pretrained":
            parts.restore_banks(self.snapshots[1])
        self.snapshots = {n: each for n, each in self.snapshots.items() if n in wanted}

    def admit(self, number: int, scores: NDArray[np.float64], size: int, merit: Merit) -> None:
        """Add a pass to an ensemble of `size`, then drop the member that it misses least.

        So a pass that errs in its own way can beat a better one that is much like another.
        """
        self.scores[number] = scores.astype(np.float32)
        if len(self.scores) > size:
            total = np.sum([self.scores[n] for n in sorted(self.scores)], axis=0)
            spare = max(sorted(self.scores), key=lambda n: merit((total - self.scores[n]) / size))
            del self.scores[spare]
        self.members = sorted(self.scores)

    def hand_over(self, parts: Parts, last: int) -> None:
        """Make `parts`, which hold pass `last`, the model of the members."""
        if self.members != [last]:
            parts.assemble([self.snapshots.get(n) or parts.snapshot() for n in self.members])
        self.snapshots = {}

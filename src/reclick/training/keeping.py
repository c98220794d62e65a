"""Which passes' weights a run holds on to: the best so far, and those that it will go back to."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from reclick.model.parts import Parts, Snapshot
from reclick.training.measuring import Scores
from reclick.training.schedules import Pass


@dataclass
class Keeper:
    """Passes go by their numbers. 0 is the untrained model."""

    members: list[int] = field(default_factory=list)
    """The passes whose weights the run would return now."""
    snapshots: dict[int, Snapshot] = field(default_factory=dict)
    scores: dict[int, Scores] = field(default_factory=dict)
    """Their raw validation scores."""

    def set_up(self, parts: Parts, plan: Pass, last: int, keep_untrained: bool) -> None:
        """Give `parts`, which hold pass `last`, the weights that `plan` starts from."""
        wanted = {*self.members, *plan.keeping, *([0] if keep_untrained else [])}
        if last in wanted:
            self.snapshots[last] = parts.snapshot()
        if plan.after not in (None, last):
            parts.restore(self.snapshots[plan.after])
        if plan.bank_start == "pretrained":
            parts.restore_banks(self.snapshots[1])
        self.snapshots = {n: each for n, each in self.snapshots.items() if n in wanted}

    def best_together(self, size: int, merit: Callable[[Scores], float]) -> list[int]:
        """Of `size` + 1 passes, all but the one that their average misses least.

        So a pass that errs in its own way can beat a better one that is much like another.
        """
        numbers = sorted(self.scores)
        if len(numbers) > size:
            total = np.sum([self.scores[number] for number in numbers], axis=0)
            numbers.remove(max(numbers, key=lambda n: merit((total - self.scores[n]) / size)))
        return numbers

    def choose(self, members: list[int], with_weights: bool) -> None:
        self.members = members if with_weights else []
        self.scores = {n: each for n, each in self.scores.items() if n in members}

    def hand_over(self, parts: Parts, members: list[int], last: int) -> None:
        """Make `parts`, which hold pass `last`, the model of `members`."""
        if members != [last]:
            parts.assemble([parts.snapshot() if n == last else self.snapshots[n] for n in members])
        self.snapshots = {}

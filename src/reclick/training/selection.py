"""Which passes a run would return now, and the weights that it holds on to for that."""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from typing import Literal

import numpy as np

from reclick.model.state import Snapshot, TrainingState
from reclick.training.measured import Measured, Scores
from reclick.training.results import Results
from reclick.training.schedules.passes import Pass
from reclick.training.settings import TrainingSettings

Keep = Literal["best", "last", "banks"]
"""What a run returns: its best passes, its last passes, or the banks that it trained last."""


@dataclass
class Selection:
    """Passes go by their numbers. 0 is the untrained model."""

    members: list[int] = field(default_factory=list)
    """The passes whose weights the run would return now."""
    snapshots: dict[int, Snapshot] = field(default_factory=dict)
    scores: dict[int, Scores] = field(default_factory=dict)
    """The raw validation scores of the members."""

    def set_up(self, state: TrainingState, plan: Pass, last: int, keep_untrained: bool) -> None:
        """Give `state`, which holds pass `last`, the weights that `plan` starts from."""
        wanted = {*self.members, *plan.keeping, *([0] if keep_untrained else [])}
        if last in wanted:
            self.snapshots[last] = state.snapshot()
        if plan.after not in (None, last):
            state.restore(self.snapshots[plan.after])
        if plan.bank_start == "pretrained":
            state.restore_banks(self.snapshots[1])
        self.snapshots = {n: each for n, each in self.snapshots.items() if n in wanted}

    def consider(
        self, results: Results, valid: Measured | None, keep: Keep, settings: TrainingSettings
    ) -> list[int]:
        """The members, now that the last of `results` has run and may be one of them."""
        number, size = results.last.number, settings.ensemble
        if valid is not None:
            self.scores[number] = valid.raw
        if keep != "best" or valid is None:
            return [*self.members, number][-1 if keep == "banks" else -size :]
        if size > 1:
            return self.best_together(size, lambda raw: valid.objective_of(raw, results.metric))
        return [number] if self._is_beaten(results) else self.members

    def _is_beaten(self, results: Results) -> bool:
        """Whether the last pass is better than the one that is kept."""
        kept = results.passes[self.members[0] - 1] if self.members else None
        if kept is None or results.objective(kept) == -inf:
            return True
        gain = results.objective(results.last) - results.objective(kept)
        # A search runs so many passes that some beat the first by chance.
        return gain > (results.last.noise if kept.number == 1 else 0)

    def noise_of(self, valid: Measured | None, plan: Pass, settings: TrainingSettings) -> float:
        """That of a new pass against the kept one, or 0 unless a search is to stop by itself."""
        if valid is None or plan.trial is None or settings.epochs is not None or not self.scores:
            return 0.0
        return valid.noise_against(self.scores[min(self.scores)], settings.metric)

    def best_together(self, size: int, objective: Callable[[Scores], float]) -> list[int]:
        """Of `size` + 1 passes, drop the one without which the average is best.

        A pass that makes its own errors can thus beat a better one that is much like another.
        """
        numbers = sorted(self.scores)
        if len(numbers) > size:
            total = np.sum([self.scores[number] for number in numbers], axis=0)
            numbers.remove(max(numbers, key=lambda n: objective((total - self.scores[n]) / size)))
        return numbers

    def choose(self, members: list[int], with_weights: bool) -> None:
        self.members = members if with_weights else []
        self.scores = {n: each for n, each in self.scores.items() if n in members}

    def mean_scores(self, members: list[int]) -> Scores | None:
        """The raw validation scores of the ensemble of `members`, if those of each are held."""
        if self.scores.keys() != set(members):
            return None
        return np.asarray(np.mean([self.scores[number] for number in members], axis=0))

    def assemble(self, state: TrainingState, members: list[int], last: int) -> None:
        """Make `state`, which holds pass `last`, the model of `members`."""
        if members != [last]:
            state.assemble([state.snapshot() if n == last else self.snapshots[n] for n in members])
        self.snapshots = {}

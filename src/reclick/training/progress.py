"""What the loop tells whoever is watching."""

from collections.abc import Callable, Mapping
from typing import Any

from reclick.data import Samples
from reclick.evaluation.periods import PeriodResult
from reclick.model.state import TrainingState
from reclick.training.measured import Measured
from reclick.training.results import PassResult

Callback = Callable[[dict[str, Any]], object]


class Progress:
    """Watches a run. This one does nothing."""

    def stage_started(self, state: TrainingState, samples: Mapping[int, Samples]) -> None:
        """Gives the state that the next pass changes, and the period's samples by part.

        A pass of a search may be trained on another thread, and then changes it only at its end.
        """

    def resumed(self, passes: int, steps: int) -> None:
        """The run goes on from a checkpoint after so many passes, and steps of the next."""

    def period_scored(self, result: PeriodResult) -> None:
        """Called before a period is trained on, with how the model did on it."""

    def pass_started(self, number: int, planned: int | None, rows: int) -> None:
        """`planned` is the number of passes if that is fixed, and `rows` those still to train."""

    def rows_trained(self, rows: int) -> None:
        """Called after each batch."""

    def pass_finished(self, result: PassResult, is_best: bool) -> None:
        """Called once the pass has been validated."""

    def held_out_scored(self, measured: Mapping[str, Measured]) -> None:
        """Called at the end, with those of `valid` and `test` that the run has."""

    def catch_up_started(self, rows: int, samples: int) -> None:
        """A bank's pass over the `rows` that were held out starts, with `samples` to train."""


class CatchUpProgress(Progress):
    """Tells a watcher the pace of a catch-up, whose passes are not among the run's own."""

    def __init__(self, watcher: Progress, rows: int) -> None:
        self._watcher, self._rows = watcher, rows

    def pass_started(self, number: int, planned: int | None, rows: int) -> None:
        self._watcher.catch_up_started(self._rows, rows)

    def rows_trained(self, rows: int) -> None:
        self._watcher.rows_trained(rows)


class Reporter(Progress):
    """Hands each pass's result to the user's function, if there is one."""

    def __init__(self, callback: Callback | None) -> None:
        self._callback = callback

    def pass_finished(self, result: PassResult, is_best: bool) -> None:
        if self._callback:
            self._callback(result.model_dump())

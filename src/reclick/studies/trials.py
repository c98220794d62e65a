"""The trials of a search: Optuna proposes them, and prunes those that lag."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import optuna
from optuna.trial import Trial, TrialState

from reclick.metrics import Metric
from reclick.settings import Settings, flat
from reclick.studies.grid import Cell, Layer, applicable
from reclick.studies.runs import AbandonedError, Probe, Result, Runs
from reclick.studies.space import Space, suggested
from reclick.training.results import PassResult, objective

_RANDOM_TRIALS, _TRIALS_BEFORE_PRUNING, _PASSES_BEFORE_PRUNING = 8, 3, 3


class _Pruner(Probe):
    """Ends a trial that lags behind the median, or that is under way when time runs out."""

    def __init__(self, trial: Trial, metric: Metric, deadline: float, purpose: str) -> None:
        self._trial, self._metric, self._deadline, self.purpose = trial, metric, deadline, purpose
        self._passes: list[dict[str, Any]] = []
        self._began = time.monotonic()

    def rows_trained(self, rows: int) -> None:
        if time.monotonic() > self._deadline:
            raise self._abandoned("out of time", is_final=False)

    def pass_finished(self, result: PassResult, is_best: bool) -> None:
        self._passes.append(result.model_dump())
        self.report(self._passes[-1])

    def pass_started(self, number: int, planned: int | None, rows: int) -> None:
        if self._passes and not self._passes[-1]["warm_up"] and self._trial.should_prune():
            raise self._abandoned("pruned", is_final=True)

    def report(self, result: Mapping[str, Any]) -> None:
        self._trial.report(objective(self._metric, result["valid"][self._metric]), result["number"])

    def catch_up(self, passes: list[dict[str, Any]]) -> None:
        """Report the passes of a trial that an earlier call ran."""
        for result in passes[len(self._passes) :]:
            self.report(result)

    def _abandoned(self, remark: str, is_final: bool) -> AbandonedError:
        valids = [result["valid"] for result in self._passes]
        best = max(
            valids, key=lambda valid: objective(self._metric, valid[self._metric]), default=None
        )
        result = {"passes": self._passes, "valid": best, "remark": remark}
        return AbandonedError(result | {"seconds": time.monotonic() - self._began}, is_final)


def run_trials(
    runs: Runs, space: Space, fixed: Layer, chosen: Settings, most: int, deadline: float
) -> Iterator[tuple[Cell, Result]]:
    """The sampler is seeded, so resuming asks for the same trials again and finds them done."""
    search = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS, seed=chosen.seed % 2**32
        ),
        pruner=optuna.pruners.MedianPruner(_TRIALS_BEFORE_PRUNING, _PASSES_BEFORE_PRUNING),
    )
    for number in range(1, most + 1):
        trial = search.ask()
        own = suggested(trial, space)
        settings = applicable(flat(fixed, own))
        cell = Cell(f"trial {number}", settings, tuple(key for key in own if key in settings))
        # Whether it is pruned depends on the trials before it, and so on the space.
        pruner = _Pruner(trial, chosen.metric, deadline, purpose=f"tuning {space}")
        result = runs.run(cell, pruner)
        yield cell, result
        pruner.catch_up(result["passes"])
        if result.get("remark") == "out of time":
            return
        if "resamples" in result:
            search.tell(trial, objective(chosen.metric, result["valid"][chosen.metric]))
        else:
            search.tell(trial, state=TrialState.FAIL if result["error"] else TrialState.PRUNED)


@contextmanager
def quiet_optuna() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)

"""Schedules that look at the validation rows: when to cut the rates, and when to stop."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from reclick.training.results import Results
from reclick.training.schedules.passes import Pass
from reclick.training.settings import TrainingSettings


def until_done(
    passes: Iterable[Pass], results: Results, settings: TrainingSettings, planned: int | None
) -> Iterator[Pass]:
    """`planned` of `passes`, or else as many as keep improving. Each failure cuts the rates."""
    rate = 1.0
    for done, plan in enumerate(passes, start=1):
        yield replace(plan, rate=rate)
        waited = len(results) - results.best().number
        if waited and not results.last.warm_up:
            rate *= settings.rate_cut
        if planned is not None:
            if done >= planned:
                return
        elif results.counted and (waited >= settings.patience or _is_spent(results, settings)):
            # The extra passes use MEDA, since more of the same would only overfit.
            for extra in ensemble_extras(results, settings):
                yield Pass(plan.epoch + extra, bank_start="fresh", period=plan.period)
            return


def _is_spent(results: Results, settings: TrainingSettings) -> bool:
    return len(results.counted) >= settings.max_epochs or is_out_of_time(results, settings)


def is_out_of_time(results: Results, settings: TrainingSettings) -> bool:
    """Whether one more pass of the usual length would end after the budget."""
    if settings.max_minutes is None or not results.passes:
        return False
    return results.last.elapsed / 60 * (1 + 1 / len(results)) > settings.max_minutes


def ensemble_extras(results: Results, settings: TrainingSettings) -> Iterator[int]:
    """Count extra passes while an ensemble lacks good members, up to one less than its size."""
    for extra in range(1, settings.ensemble):
        may_stop = len(results.counted) >= settings.ensemble and is_out_of_time(results, settings)
        if may_stop or _good_passes(results) >= settings.ensemble:
            return
        yield extra


def _good_passes(results: Results) -> int:
    """How many passes are fit for an ensemble: no worse than the first, or nearly the best."""
    values = [results.objective(each) for each in results.counted]
    best = max(values)
    return sum(value >= min(values[0], best - 0.01 * abs(best)) for value in values)

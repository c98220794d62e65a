"""Schedules that look at the validation rows: when to cut the rates, and when to stop."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from reclick.metrics import Metric, is_better
from reclick.training.progress import PassResult
from reclick.training.schedules import Pass
from reclick.training.settings import TrainingSettings

_HIGHER = (1.0, 0.0)


@dataclass
class Results:
    """The passes that have run. A schedule reads them between the passes that it gives.

    It reads nothing else, so a resumed run that replays them gets the same passes.
    """

    metric: Metric
    passes: list[PassResult] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.passes)

    @property
    def last(self) -> PassResult:
        return self.passes[-1]

    @property
    def counted(self) -> list[PassResult]:
        return [result for result in self.passes if not result.warm_up]

    @property
    def minutes(self) -> float:
        return self.last.elapsed / 60 if self.passes else 0.0

    def merit(self, result: PassResult) -> float:
        """The pass's metric, with a sign that makes higher better."""
        value = None if result.valid is None else result.valid[self.metric]
        return merit(self.metric, None if result.warm_up else value)

    def best(self, among: Sequence[PassResult] | None = None) -> PassResult:
        """The earliest of equals, or the last if none was measured."""
        among = self.passes if among is None else among
        best = max(among, key=self.merit)
        return best if self.merit(best) > -float("inf") else among[-1]

    def good(self) -> int:
        """How many passes are fit for an ensemble: no worse than the first, or nearly the best."""
        counted = self.counted
        first, best = self.merit(counted[0]), self.merit(self.best())
        return sum(self.merit(each) >= min(first, best - 0.01 * abs(best)) for each in counted)


def merit(metric: Metric, value: float | None) -> float:
    if value is None:
        return -float("inf")
    if metric == "calibration":
        return -abs(value - 1)
    return value if is_better(metric, *_HIGHER) else -value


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
        elif results.counted and (waited >= settings.patience or is_spent(results, settings)):
            # Passes of MEDA, since more of the same would only overfit.
            for extra in ensemble_extras(results, settings):
                yield Pass(plan.epoch + extra, bank_start="fresh", period=plan.period)
            return


def is_spent(results: Results, settings: TrainingSettings) -> bool:
    return len(results.counted) >= settings.max_epochs or is_out_of_time(results, settings)


def is_out_of_time(results: Results, settings: TrainingSettings) -> bool:
    """Whether one more pass of the usual length would end after the budget."""
    if settings.max_minutes is None or not results.passes:
        return False
    return results.minutes * (1 + 1 / len(results)) > settings.max_minutes


def ensemble_extras(results: Results, settings: TrainingSettings) -> Iterator[int]:
    """Counts the passes to add while an ensemble lacks good ones: fewer than its size."""
    for extra in range(1, settings.ensemble):
        may_stop = len(results.counted) >= settings.ensemble and is_out_of_time(results, settings)
        if may_stop or results.good() >= settings.ensemble:
            return
        yield extra

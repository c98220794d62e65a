"""The results of the passes that have run, and which of them is best."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf

from reclick.config import Config
from reclick.evaluation.outcomes import deciding
from reclick.metrics import Metric, Metrics, is_better


class PassResult(Config):
    """A stored model leaves out the times, so they have defaults."""

    number: int
    epoch: int
    period: int
    trial: str | None = None
    """Under `auto`, the name of the trial that the pass belongs to."""
    after: int = 0
    """The pass whose weights it started from, or 0."""
    rate: float = 1.0
    """What rate cuts had left of the learning rates."""
    bank: int
    """From 1, as `select` numbers them."""
    fresh: bool
    """Whether the pass began with newly drawn embeddings."""
    warm_up: bool
    rows: int
    seconds: float = 0.0
    """With the reset, negative sampling and batch assembly; without validation."""
    rows_per_second: float = 0.0
    elapsed: float = 0.0
    """The seconds from the start of the first pass to the end of this one's validation."""
    train_loss: float
    valid: Metrics | None
    noise: float = 0.0
    """In an open search: the standard error of its metric's difference from the kept pass's."""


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
    def title(self) -> str:
        """What `value` gives."""
        is_mean = any(self.metric in (each.valid or {}).get("mean", ()) for each in self.passes)
        return f"mean {self.metric}" if is_mean else self.metric

    def value(self, result: PassResult) -> float:
        """The validation metric of a pass that has one."""
        value = deciding(result.valid or {}, self.metric)
        assert value is not None
        return value

    def objective(self, result: PassResult) -> float:
        is_unmeasured = result.valid is None or result.warm_up
        return objective(
            self.metric, None if is_unmeasured else deciding(result.valid or {}, self.metric)
        )

    def best(self, among: Sequence[PassResult] | None = None) -> PassResult:
        """The earliest of equals, or the last if none was measured."""
        among = self.passes if among is None else among
        best = max(among, key=self.objective)
        return best if self.objective(best) > -inf else among[-1]

    def ancestry(self, number: int) -> list[int]:
        """That pass, the pass whose weights it started from, and so on back to untrained ones."""
        numbers = []
        while number:
            numbers.append(number)
            number = self.passes[number - 1].after
        return numbers


def objective(metric: Metric, value: float | None) -> float:
    """A metric's value, turned so that higher is better. An undefined one is the worst."""
    if value is None:
        return -inf
    if metric == "calibration":
        return -abs(value - 1)
    return value if is_better(metric, 1.0, 0.0) else -value

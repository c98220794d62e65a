"""How a model does on each new period, and whether that has dropped sharply."""

import math
import statistics
from collections.abc import Iterator, Sequence

from reclick.config import Config
from reclick.metrics import Metrics

PERIODS_COMPARED = 7
_SHARP_DROP = 0.03
_CALIBRATION_FACTOR = 1.5


class PeriodResult(Config):
    """How a model did on a period before it was trained on it."""

    period: int
    name: str
    positives: int
    metrics: Metrics
    seconds: float | None = None
    """How long it lasted, if its rows have times."""
    drifted: tuple[str, ...] = ()
    """A warning for each column that has."""


def drop_warnings(periods: Sequence[PeriodResult], earlier: Sequence[Metrics]) -> list[str]:
    return [
        f"{warning} If its data is at fault, `reclick rollback` undoes an update."
        for at, period in enumerate(periods)
        for warning in (
            *period.drifted,
            *_drops(period, [*earlier, *(each.metrics for each in periods[:at])]),
        )
    ]


def _drops(period: PeriodResult, earlier: Sequence[Metrics]) -> Iterator[str]:
    """Compare a period with the median of the last few. Each limit is widened by its noise."""
    metrics = period.metrics
    rarer_class = max(min(period.positives, metrics["rows"] - period.positives), 1)

    def usual(name: str) -> float | None:
        values = [each[name] for each in earlier if each[name] is not None][-PERIODS_COMPARED:]
        return statistics.median(values) if values and metrics[name] is not None else None

    name = "auc" if metrics["gini"] is None else "gini"
    before = usual(name)
    if before is not None and before - metrics[name] > _SHARP_DROP + 1 / math.sqrt(3 * rarer_class):
        yield (
            f"{name} dropped sharply on {period.name}: "
            f"{metrics[name]:.3f} after about {before:.3f}."
        )
    before, limit = usual("calibration"), _CALIBRATION_FACTOR + 3 / math.sqrt(rarer_class)
    if before and not 1 / limit < metrics["calibration"] / before < limit:
        yield (
            f"Calibration shifted on {period.name}: "
            f"{metrics['calibration']:.2f} after about {before:.2f}."
        )

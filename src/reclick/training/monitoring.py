"""How a model does on each new period, and whether that has dropped sharply."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from reclick.metrics import Metrics

_PERIODS_COMPARED = 7
_SHARP_DROP = 0.03
_CALIBRATION_FACTOR = 1.5


def drop_warnings(record: Mapping[str, Any], earlier: Sequence[Metrics]) -> list[str]:
    """Compare a period with the median of the last few. Each limit is widened by its noise."""
    metrics, warnings = record["metrics"], []
    rarer_class = max(min(record["positives"], metrics["rows"] - record["positives"]), 1)

    def usual(name: str) -> float | None:
        values = [each[name] for each in earlier if each[name] is not None][-_PERIODS_COMPARED:]
        return statistics.median(values) if values and metrics[name] is not None else None

    name = "auc" if metrics["gini"] is None else "gini"
    before = usual(name)
    if before is not None and before - metrics[name] > _SHARP_DROP + 1 / math.sqrt(3 * rarer_class):
        warnings.append(
            f"{name} dropped sharply on {record['name']}: "
            f"{metrics[name]:.3f} after about {before:.3f}."
        )
    before, limit = usual("calibration"), _CALIBRATION_FACTOR + 3 / math.sqrt(rarer_class)
    if before and not 1 / limit < metrics["calibration"] / before < limit:
        warnings.append(
            f"Calibration shifted on {record['name']}: "
            f"{metrics['calibration']:.2f} after about {before:.2f}."
        )
    return [
        f"{warning} If its data is at fault, `reclick rollback` undoes an update."
        for warning in warnings
    ]

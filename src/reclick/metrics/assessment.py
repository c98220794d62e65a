"""A model's metrics with their intervals, and beside another model's on the same rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from reclick.metrics.bootstrap import Floats, Interval, deviations, interval
from reclick.metrics.differences import difference
from reclick.metrics.summary import METRICS, Metrics
from reclick.metrics.truth import Truth


def assess(truth: Truth, scores: Floats, rival: Floats | None = None) -> Metrics:
    """The metrics and their `intervals`; with a rival's scores, also `against` and `difference`."""
    ours, moves = truth.measure(scores), deviations(truth, scores)
    ours["intervals"] = _intervals(ours, moves)
    if rival is None:
        return ours
    theirs, their_moves = truth.measure(rival), deviations(truth, rival)
    paired = {name: moves[name] - their_moves[name] for name in moves.keys() & their_moves.keys()}
    return ours | {
        "against": theirs | {"intervals": _intervals(theirs, their_moves)},
        "difference": {
            name: difference(name, ours[name], theirs[name], paired.get(name))
            for name in METRICS
            if ours[name] is not None and theirs[name] is not None
        },
    }


def assess_slice(
    truth: Truth, scores: Floats, rival: Floats | None, rows: NDArray[np.intp], with_lists: bool
) -> dict[str, Any]:
    """As `assess`, but shorter: what is undefined in the slice is left out."""
    part = truth.take(rows, with_lists)
    found = assess(part, scores[rows], None if rival is None else rival[rows])
    weights = part.weights if part.weights.any() else None
    return {
        "rows": len(rows),
        "mean_label": float(np.average(part.labels, weights=weights)),
        **{name: found[name] for name in METRICS if found[name] is not None},
        **{key: found[key] for key in ("intervals", "difference") if key in found},
    }


def _intervals(metrics: Metrics, moves: dict[str, Floats]) -> dict[str, Interval]:
    defined = [name for name in METRICS if metrics[name] is not None]
    return {name: interval(metrics[name], moves.get(name), name) for name in defined}

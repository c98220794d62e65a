"""A model's metrics with their intervals, and beside another model's on the same rows."""

from typing import Any

from reclick import arrays
from reclick.arrays import Indices
from reclick.metrics.bootstrap import Floats, deviations_of, interval
from reclick.metrics.differences import difference
from reclick.metrics.summary import METRICS, Metrics, metrics_of
from reclick.metrics.sums import Sums
from reclick.metrics.truth import Truth


def assess(truth: Truth, scores: Floats, rival: Floats | None = None) -> Metrics:
    """The metrics and their `intervals`; with a rival's scores, also `against` and `difference`."""
    return _assessed(Sums(truth, scores, by_bundle=True), rival, _is_a_ranking(truth, rival))


def _is_a_ranking(truth: Truth, scores: Floats | None) -> bool:
    return scores is not None and not truth.real and not 0 <= scores.min() <= scores.max() <= 1


def _assessed(sums: Sums, rival: Floats | None, rival_only_ranks: bool) -> Metrics:
    ours, moves = _with_intervals(sums)
    if rival is None:
        return ours
    theirs, their_moves = _with_intervals(Sums(sums.truth, rival, by_bundle=True))
    for name in ("logloss", "calibration") if rival_only_ranks else ():
        theirs[name], theirs["undefined"][name] = None, "the scores are not probabilities"
        theirs["intervals"].pop(name, None)
    paired = {name: moves[name] - their_moves[name] for name in moves.keys() & their_moves.keys()}
    return ours | {
        "against": theirs,
        "difference": {
            name: difference(name, ours[name], theirs[name], paired.get(name))
            for name in METRICS
            if ours[name] is not None and theirs[name] is not None
        },
    }


def assess_slice(
    truth: Truth, scores: Floats, rival: Floats | None, rows: Indices, with_lists: bool
) -> dict[str, Any]:
    """As `assess`, but shorter: what is undefined in the slice is left out."""
    sums = Sums(truth.take(rows, with_lists), arrays.gather(scores, rows), by_bundle=True)
    theirs = None if rival is None else arrays.gather(rival, rows)
    found = _assessed(sums, theirs, _is_a_ranking(truth, rival))
    label, weight = sums.totals["label"], sums.totals["weight"]
    return {
        "rows": sums.truth.rows,
        "mean_label": label / weight if weight else float(sums.truth.labels.mean()),
        **{name: found[name] for name in METRICS if found[name] is not None},
        **{key: found[key] for key in ("intervals", "difference") if key in found},
    }


def _with_intervals(sums: Sums) -> tuple[Metrics, dict[str, Floats]]:
    metrics, moves = metrics_of(sums), deviations_of(sums)
    defined = [name for name in METRICS if metrics[name] is not None]
    metrics["intervals"] = {n: interval(metrics[n], moves.get(n), n) for n in defined}
    return metrics, moves

"""The paired difference between two models, and whether it is more than noise."""

from typing import Any, Literal, cast

from reclick.metrics.bootstrap import Floats, interval
from reclick.metrics.summary import Metric, is_better

Difference = dict[str, Any]
"""Its `value`, its `interval`, and its `verdict`."""

Verdict = Literal["better", "worse", "within noise", "unknown"]


def difference(metric: str, ours: float, theirs: float, moves: Floats | None) -> Difference:
    """Ours less theirs. `moves` has our bootstrap deviations less theirs."""
    ends = interval(ours - theirs, moves)
    verdict: Verdict = "unknown" if ends is None else "within noise"
    if ends is not None and (ends[0] > 0 or ends[1] < 0):
        # Calibration is best at 1, so the two ends can disagree though neither is 0.
        gains = {is_better(cast(Metric, metric), theirs + end, theirs) for end in ends}
        verdict = verdict if len(gains) > 1 else "better" if gains.pop() else "worse"
    return {"value": ours - theirs, "interval": ends, "verdict": verdict}

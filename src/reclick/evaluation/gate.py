"""The checks that an update must pass: of each new period, and of the new model.

A period is judged against the range of the recent ones. So once a real change has been forced
through, the periods that are like it pass.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from reclick.evaluation.periods import PERIODS_COMPARED, PeriodResult
from reclick.metrics.assessment import assess
from reclick.metrics.bootstrap import Floats
from reclick.metrics.truth import Truth

FEWEST_ROWS = 200
_FEWEST_OF_A_CLASS = 20
_RATE_FACTOR = 2.0
_SIZE_FACTOR = 8.0
_FEWEST_FOR_SIZE = 3
_SIGNAL_KEPT = 0.4
_LEAST_SIGNAL = 0.05
_OUTGROWN = 4
_AUC_LOST = 0.01
_LOSS_GAINED = 0.05
"""A share of the log loss."""


@dataclass(frozen=True)
class Figures:
    """Of one outcome in one period."""

    rows: int
    """Without sampled negatives."""
    positives: int
    auc: float | None
    seconds: float | None = None

    @property
    def rate(self) -> float:
        return self.positives / max(self.rows, 1)

    @property
    def auc_noise(self) -> float:
        """Two standard errors, for scores that know nothing."""
        rarer = min(self.positives, self.rows - self.positives or self.positives)
        return 1 / math.sqrt(3 * max(rarer, 1))


def figures_of(period: PeriodResult) -> dict[str, Figures]:
    """By outcome. One label has no name."""
    metrics = period.metrics
    each = metrics.get("outcomes") or {"": metrics | {"positives": period.positives}}
    rows = "positives" if metrics.get("sampled_negatives") else "rows"
    return {
        name: Figures(own[rows], own["positives"], own["auc"], period.seconds)
        for name, own in each.items()
    }


def can_judge(period: PeriodResult) -> bool:
    is_of_events = period.metrics.get("sampled_negatives")
    return bool((period.positives if is_of_events else period.metrics["rows"]) >= FEWEST_ROWS)


def period_failures(period: PeriodResult, earlier: Sequence[PeriodResult]) -> Iterator[str]:
    recent = [each for each in earlier if can_judge(each)][-PERIODS_COMPARED:]
    problems = {}
    for outcome, own in figures_of(period).items() if recent else ():
        usual, of = [figures_of(each)[outcome] for each in recent], f" of {outcome}" * bool(outcome)
        if not period.metrics.get("sampled_negatives"):
            problems[f"click rate{of}"] = _rate(own, usual)
        # A model of far fewer rows than the period has cannot be expected to know much of it.
        is_outgrown = own.rows > _OUTGROWN * recent[0].metrics.get("first_rows", math.inf)
        problems[f"signal{of}"] = _signal(own, usual[is_outgrown:])
        # The first training's held-out rows are no period, and their number says nothing.
        problems.setdefault("size", _size(own, usual[not recent[0].period :]))
    return (f"{name}: {period.name} {problem}" for name, problem in problems.items() if problem)


def _rate(own: Figures, usual: Sequence[Figures]) -> str | None:
    """The rate is judged as odds, so that a period of nothing but clicks fails too."""
    rates = [each.rate for each in usual]
    low, high = min(rates), max(rates)
    for count, least in ((own.positives, low), (own.rows - own.positives, 1 - high)):
        expected = own.rows * least / (least + _RATE_FACTOR * (1 - least))
        if count < expected - 3 * math.sqrt(expected):
            usually = _range(f"{low:.2%}", f"{high:.2%}")
            return f"has {own.rate:.2%} positives in {own.rows:,} rows, against {usually} before"
    return None


def _signal(own: Figures, usual: Sequence[Figures]) -> str | None:
    known = [(each.auc, each.auc_noise) for each in usual if each.auc is not None]
    if own.auc is None or not known or own.positives < _FEWEST_OF_A_CLASS:
        return None
    least = min(auc for auc, _ in known)
    is_clear = least - 0.5 > max(_LEAST_SIGNAL, min(noise for _, noise in known))
    is_lost = own.auc - 0.5 < _SIGNAL_KEPT * (least - 0.5) and own.auc + own.auc_noise < least
    usually = _range(f"{least:.3f}", f"{max(known)[0]:.3f}")
    problem = f"gives the present model an AUC of {own.auc:.3f}, against {usually} before"
    return problem if is_clear and is_lost else None


def _size(own: Figures, usual: Sequence[Figures]) -> str | None:
    """A period may be longer or shorter than the others, if its rows come as fast."""

    def is_far(value: float, others: Sequence[float]) -> bool:
        return not min(others) / _SIZE_FACTOR <= value <= max(others) * _SIZE_FACTOR

    sizes = [each.rows for each in usual]
    if len(usual) < _FEWEST_FOR_SIZE or not is_far(own.rows, sizes):
        return None
    paces = [each.rows / each.seconds for each in usual if each.seconds]
    if paces and own.seconds and not is_far(own.rows / own.seconds, paces):
        return None
    return f"has {own.rows:,} rows, against {_range(f'{min(sizes):,}', f'{max(sizes):,}')} before"


def model_failures(outcome: str, truth: Truth, new: Floats, present: Floats) -> Iterator[str]:
    """The whole 95% interval of the paired difference must lie beyond what is tolerated."""
    found = assess(truth, new, present)
    for metric in ("auc", "logloss"):
        low, high = found["difference"].get(metric, {}).get("interval") or (0, 0)
        ours, theirs = found[metric], found["against"][metric]
        if high < -_AUC_LOST if metric == "auc" else low > _LOSS_GAINED * (theirs or 0):
            yield (
                f"new model: its {metric}{f' of {outcome}' * bool(outcome)} is {ours:.4f}, against "
                f"the present one's {theirs:.4f}, on {truth.rows:,} rows that neither trained on "
                f"(95% interval of the difference: {low:+.4f} to {high:+.4f})"
            )


def _range(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"

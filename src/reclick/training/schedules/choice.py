"""What `auto` chose, and why, from the passes that it ran."""

from typing import Any

from reclick.config import Config
from reclick.evaluation.outcomes import deciding
from reclick.metrics import Metrics
from reclick.training.results import PassResult, objective
from reclick.training.schedules.auto import METHODS, Search


class TrialResult(Config):
    name: str
    passes: int
    best_pass: int
    valid: float


class Choice(Config):
    trial: str
    reason: str
    settings: dict[str, Any]
    """The settings that repeat the winning trial."""
    trials: list[TrialResult]
    """The best first."""


def explain(search: Search, kept: PassResult, members: list[int], valid: Metrics) -> Choice:
    """`valid` has the metrics of the `members` together."""
    results, trial = search.results, search.trial_of(kept)
    by_trial: dict[str | None, list[PassResult]] = {}
    for result in results.passes:
        if result.valid is not None:
            by_trial.setdefault(result.trial, []).append(result)
    bests = sorted(map(results.best, by_trial.values()), key=results.objective, reverse=True)
    trials = [
        TrialResult(
            name=search.trial_of(best).name,
            passes=len(by_trial[best.trial]),
            best_pass=best.number,
            valid=results.value(best),
        )
        for best in bests
    ]
    if len(members) > 1:
        reason = _of_ensemble(search, len(members), deciding(valid, results.metric) or 0.0)
    else:
        reason = _of_pass(search, kept, bests)
    tried = {each.method for each in map(search.trial_of, results.passes[1:]) if not each.without}
    if "direct" not in tried and (untried := METHODS.keys() - tried - {"direct"}):
        reason += f" Not tried in this budget: {', '.join(sorted(METHODS[m] for m in untried))}."
    settings = {f"embeddings.{name}": each for name, each in trial.overrides.items()}
    settings |= {"schedule": "meda" if trial.method == "meda" else "direct", "rate_cut": kept.rate}
    settings |= {f"loss.{name}": value for name, value in trial.loss.items()}
    settings |= {"signals": False} if trial.without == "signals" else {}
    return Choice(trial=trial.name, reason=reason, settings=settings, trials=trials)


def _of_pass(search: Search, kept: PassResult, bests: list[PassResult]) -> str:
    results = search.results
    first, value, metric = results.passes[0], results.value(kept), results.title
    if kept is first:
        by = "" if results.best() is first else " by more than noise"
        return f"Chose one epoch: no later pass beat its valid {metric} of {value:.4f}{by}."
    reason = (
        f"Chose {search.trial_of(kept).title}, epoch {len(results.ancestry(kept.number))}"
        f"{', after a rate cut' * (kept.rate < 1)}: "
        f"valid {metric} {value:.4f}, {value - results.value(first):+.4f} against one epoch."
    )
    for rival in [best for best in bests if best is not kept and best is not first][:1]:
        reason += f" Next came {search.trial_of(rival).title}, with {results.value(rival):.4f}."
    return reason


def _of_ensemble(search: Search, size: int, value: float) -> str:
    results = search.results
    metric, best = results.title, results.best()
    reason = (
        f"Averaged {size} passes: valid {metric} {value:.4f}, "
        f"{value - results.value(results.passes[0]):+.4f} against one epoch and "
        f"{value - results.value(best):+.4f} against the best pass, "
        f"of {search.trial_of(best).title}."
    )
    if objective(results.metric, value) < results.objective(best):
        reason += " The ensemble does not pay here: try it smaller, or with more passes."
    return reason

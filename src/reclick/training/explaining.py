"""What `auto` chose, and why, from the passes that it ran."""

from typing import Any

from reclick.data import VALID
from reclick.training.progress import PassResult
from reclick.training.run import Outcome
from reclick.training.stopping import Results, merit

_CURES = {
    "meda": "MEDA",
    "direct": "direct training",
    "lazy_l2": "lazy L2",
    "staleness": "staleness decay",
}


def choice(outcome: Outcome, results: Results) -> dict[str, Any] | None:
    """`trials` has each trial's best pass, the best first. `settings` are the winning cure's."""
    kept = outcome.kept
    trial = outcome.plans[kept.number - 1].trial
    if trial is None or kept.valid is None:
        return None
    by_trial: dict[str | None, list[PassResult]] = {}
    for result in results.passes:
        if result.valid is not None:
            by_trial.setdefault(result.trial, []).append(result)
    bests = sorted(map(results.best, by_trial.values()), key=results.merit, reverse=True)
    trials = [
        {
            "name": best.trial,
            "passes": len(by_trial[best.trial]),
            "best_pass": best.number,
            "valid": _value(best, results),
        }
        for best in bests
    ]
    is_ensemble = len(outcome.members) > 1
    reason = _of_ensemble(outcome, results) if is_ensemble else _of_pass(kept, bests, results)
    tried = {_cure(result) for result in results.passes[1:]}
    if "direct" not in tried and (untried := _CURES.keys() - tried - {"direct"}):
        reason += (
            f" Not tried in this budget: {', '.join(sorted(map(_CURES.__getitem__, untried)))}."
        )
    settings = {f"embeddings.{name}": each for name, each in trial.remedies.items()}
    settings |= {"schedule": "meda" if _cure(kept) == "meda" else "direct", "rate_cut": kept.rate}
    return {"trial": trial.name, "reason": reason, "settings": settings, "trials": trials}


def _of_pass(kept: PassResult, bests: list[PassResult], results: Results) -> str:
    first, value, metric = results.passes[0], _value(kept, results), results.metric
    if kept is first:
        by = "" if results.best() is first else " by more than noise"
        return f"Chose one epoch: no later pass beat its valid {metric} of {value:.4f}{by}."
    epochs, result = 1, kept
    while result.after:
        epochs, result = epochs + 1, results.passes[result.after - 1]
    reason = (
        f"Chose {_in_words(kept)}, epoch {epochs}{', after a rate cut' * (kept.rate < 1)}: "
        f"valid {metric} {value:.4f}, {value - _value(first, results):+.4f} against one epoch."
    )
    for rival in [best for best in bests if best is not kept and best is not first][:1]:
        reason += f" Next came {_in_words(rival)}, with {_value(rival, results):.4f}."
    return reason


def _of_ensemble(outcome: Outcome, results: Results) -> str:
    metric, best = results.metric, results.best()
    value = outcome.held_out[VALID].metrics[metric]
    reason = (
        f"Averaged {len(outcome.members)} passes: valid {metric} {value:.4f}, "
        f"{value - _value(results.passes[0], results):+.4f} against one epoch and "
        f"{value - _value(best, results):+.4f} against the best pass, of {_in_words(best)}."
    )
    if merit(metric, value) < results.merit(best):
        reason += " The ensemble does not pay here: try it smaller, or with more passes."
    return reason


def _value(result: PassResult, results: Results) -> float:
    return float((result.valid or {})[results.metric])


def _cure(result: PassResult) -> str:
    return str(result.trial).partition(" ")[0]


def _in_words(result: PassResult) -> str:
    return _CURES[_cure(result)] + str(result.trial).removeprefix(_cure(result))

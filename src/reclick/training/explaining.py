"""What `auto` chose, and why, from the passes that it ran."""

from typing import Any

from reclick.training.run import Outcome
from reclick.training.stopping import Results

_CURES = {
    "meda": "MEDA (fresh embeddings each epoch)",
    "direct": "direct training",
    "lazy_l2": "lazy L2",
    "staleness": "staleness decay",
}


def choice(outcome: Outcome, results: Results) -> dict[str, Any] | None:
    """`trials` has each trial's best pass, the best first. `settings` would repeat the winner."""
    kept, metric = outcome.kept, results.metric
    trial = outcome.plans[kept.number - 1].trial
    if trial is None or kept.valid is None:
        return None
    measured = [each for each in results.counted if each.valid is not None]
    by_trial = {
        name: [r for r in measured if r.trial == name] for name in {r.trial: 0 for r in measured}
    }
    bests = sorted(map(results.best, by_trial.values()), key=results.merit, reverse=True)
    trials: list[dict[str, Any]] = [
        {
            "name": best.trial,
            "passes": len(by_trial[best.trial]),
            "best_pass": best.number,
            "valid": (best.valid or {})[metric],
        }
        for best in bests
    ]
    value, first = kept.valid[metric], (measured[0].valid or {})[metric]
    if kept.number == measured[0].number:
        reason = f"Chose one epoch: no later pass beat its valid {metric} of {value:.4f}."
    else:
        cut = ", after a rate cut" if kept.rate < 1 else ""
        reason = (
            f"Chose {_in_words(trial.name)}, epoch {kept.epoch}{cut}: "
            f"valid {metric} {value:.4f}, {value - first:+.4f} against one epoch."
        )
        if rivals := [each for each in trials if each["name"] != trial.name]:
            reason += f" Next came {_in_words(rivals[0]['name'])}, with {rivals[0]['valid']:.4f}."
    settings = {f"embeddings.{name}": each for name, each in trial.remedies.items()}
    settings["schedule"] = "meda" if trial.name.startswith("meda") else "direct"
    return {"trial": trial.name, "reason": reason, "settings": settings, "trials": trials}


def _in_words(name: str) -> str:
    cure, _, rest = name.partition(" ")
    return f"{_CURES[cure]} {rest}".strip()

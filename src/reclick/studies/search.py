"""A search for better settings with Optuna, on validation rows alone."""

import time
from collections.abc import Mapping
from typing import Any, Unpack

from reclick import extras
from reclick.api.training import Options
from reclick.data import Source
from reclick.display.figures import with_interval
from reclick.display.studies import StudyDisplay
from reclick.errors import InputError, TrainingError
from reclick.settings import StrPath, flat, layers, resolve
from reclick.studies import folder
from reclick.studies.grid import Cell, applicable
from reclick.studies.recipes import ranked, recipes
from reclick.studies.runs import Probe, Result, open_runs
from reclick.studies.space import own_space, usual_space

UNTUNED = "untuned"
_UNTUNED_SHARE = 1 / 2


def tune(
    data: Source,
    *,
    out: StrPath | None = None,
    minutes: float = 10,
    trials: int = 50,
    search: Mapping[str, Any] | None = None,
    valid: Source | None = None,
    test: Source | None = None,
    join: Source | None = None,
    settings: Mapping[str, Any] | None = None,
    config: StrPath | None = None,
    progress: bool | StudyDisplay | None = None,
    **options: Unpack[Options],
) -> dict[str, Any]:
    """Train without tuning, then try other settings until `minutes` or `trials` run out.

    The result's `settings` are the best, for `train`; `out` gets them as best.toml. `search` has,
    for any setting, a tuple (low, high) or a list of choices, in place of the usual ones. The
    other arguments are those of `train`, and what they fix is not searched. No test row is scored.
    """
    extras.require("tune")
    from reclick.studies.trials import quiet_optuna, run_trials

    if not (minutes > 0 and trials > 0):
        raise InputError("There is no budget to search with. Give --minutes and --trials above 0.")
    deadline, fixed = time.monotonic() + 60 * minutes, flat(*layers(config, settings, options))
    # A refit changes no validation score, so it only goes into the result.
    refit = {"refit": True} if resolve({"refit": fixed.pop("refit", False)}).refit else {}
    space = own_space(search, fixed) if search else None
    start = applicable(fixed) if space else fixed
    with open_runs([data, valid, test, join], out, progress, score_test=False) as runs:
        chosen = runs.introduce(start)
        space = space or usual_space(chosen, fixed, runs.description["parts"]["train"]["rows"])
        title = f"Tuning for up to {minutes:g} min and {trials} trials"
        runs.display.announce(
            title, chosen.metric, [f"trial {trials}"], None, [f"Searching {', '.join(space)}."]
        )
        cells = {UNTUNED: Cell(UNTUNED, start)}
        budget = {"max_minutes": minutes * _UNTUNED_SHARE}
        results = [runs.run(Cell(UNTUNED, budget | start), Probe())]
        with quiet_optuna():
            for cell, result in run_trials(runs, space, fixed, chosen, trials, deadline):
                cells[cell.name] = cell
                results.append(result)
        if not (found := recipes(results)):
            raise TrainingError(f"No run came to its end. Without tuning: {results[0]['error']}")
        best, untuned = ranked(found.values(), chosen.metric)[0], found.get(UNTUNED)
        gain = (
            best.less(untuned, "valid", chosen.metric) if untuned and best is not untuned else None
        )
        values = flat(best.runs[0]["settings"])
        study = {
            "study": "tune",
            "verdict": _verdict(best.runs[0], gain, results, trials, chosen.metric),
            "metric": chosen.metric,
            "best": best.name,
            "settings": {
                key: values[key]
                for key in cells[best.name].settings
                if values.get(key) is not None and key != "device"
            }
            | refit,
            "gain": gain,
            "space": {
                k: {"range" if isinstance(v, tuple) else "choices": [*v]} for k, v in space.items()
            },
            "unit": best.runs[0]["resamples"]["valid"]["unit"],
            "notes": ["The untuned run had at most half of the time, or else one pass."],
        }
        runs.folder.write(folder.CONFIG, _as_toml(study["settings"]))
        return runs.publish(study, results)


def _verdict(
    best: Result, gain: Mapping[str, Any] | None, results: list[Result], most: int, metric: str
) -> list[str]:
    score = f"validation {metric} {best['valid'][metric]:.4f}"
    if gain is None:
        is_untuned = best["name"] == UNTUNED
        verdict = [
            f"No trial beat the untuned {score}." if is_untuned else f"The best has {score}."
        ]
    else:
        found = "better settings" if gain["verdict"] == "better" else "no gain beyond noise"
        verdict = [
            f"Tuning found {found}.",
            f"The best, {best['name']}, has {score}: {with_interval(gain)} against no tuning.",
            "These rows also chose it, which flatters it. Training gives a fair test score.",
        ]
    ends = ["failed" if r["error"] else r.get("remark", "finished") for r in results[1:]]
    counts = [f"{ends.count(e)} {e}" for e in ("finished", "pruned", "failed") if e in ends]
    verdict.append(f"Trials: {', '.join(counts) or 'none finished'}.")
    if "out of time" in ends:
        verdict[-1] += f" Time ran out before all {most}. Run the same command again to go on."
    return verdict


def _as_toml(settings: Mapping[str, Any]) -> str:
    import tomli_w

    nested: dict[str, Any] = {}
    for key, value in settings.items():
        *sections, name = key.split(".", 2)
        holder = nested
        for section in sections:
            holder = holder.setdefault(section, {})
        holder[name] = value
    return f"# The best that reclick tune found. Pass it with --config.\n{tomli_w.dumps(nested)}"

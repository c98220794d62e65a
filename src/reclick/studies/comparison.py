"""A grid of settings on one data set, ranked on validation rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

from reclick.api.training import Options
from reclick.data import DataSettings, Source
from reclick.display.figures import listed, with_interval
from reclick.display.studies import StudyDisplay
from reclick.errors import InputError, TrainingError, suggest
from reclick.settings import Settings, StrPath, flat, layers, resolve
from reclick.studies.grid import Cell, Layer, plan
from reclick.studies.recipes import Recipe, ranked, recipes
from reclick.studies.runs import Result, Runs, open_runs
from reclick.words import counted


def compare(
    data: Source,
    *,
    out: StrPath | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    cells: Mapping[str, Layer] | Sequence[Layer] | None = None,
    baseline: str | None = None,
    valid: Source | None = None,
    test: Source | None = None,
    join: Source | None = None,
    settings: Mapping[str, Any] | None = None,
    config: StrPath | None = None,
    progress: bool | StudyDisplay | None = None,
    **options: Unpack[Options],
) -> dict[str, Any]:
    """Train each of `cells` with each combination of `grid`, and rank them on validation rows.

    `grid` has a list of values for any setting, `seed` among them. `cells` has whole sets of
    settings, named or not. The other arguments are those of `train`, and all cells share them.
    Differences are taken against the recipe named `baseline`, or else the best. With a folder
    `out`, a run that has finished is never repeated.
    """
    planned, notes = plan(flat(*layers(config, settings, options)), grid or {}, cells or [])
    planned = _by_one_metric(planned, notes)
    names = list(dict.fromkeys(cell.name for cell in planned))
    if len(planned) < 2:
        raise InputError(
            "There is nothing to compare. Give a setting several values, as in "
            "--model dnn,din or --set learning_rate=0.001,0.003."
        )
    if baseline is not None:
        baseline = _recipe_named(baseline, names)
    with open_runs([data, valid, test, join], out, progress) as runs:
        chosen = _introduced(runs, planned)
        title = f"Comparing {counted(len(names), 'recipe')} in {len(planned)} runs"
        runs.display.announce(title, chosen.metric, names, len(planned), notes)
        results = runs.run_all(planned)
        found = recipes(results)
        if not found:
            raise TrainingError(f"Every run failed. The first: {results[0]['error']}")
        order = ranked(found.values(), chosen.metric)
        reference = found.get(baseline or "", order[0])
        study = {
            "study": "compare",
            "verdict": _verdict(order, reference, results, chosen.metric),
            "metric": chosen.metric,
            "baseline": reference.name,
            "ranking": [recipe.entry(chosen.metric, reference) for recipe in order],
            "unit": order[0].runs[0]["resamples"]["valid"]["unit"],
            "notes": notes,
        }
        return runs.publish(study, results)


def _by_one_metric(cells: list[Cell], notes: list[str]) -> list[Cell]:
    """Losses differ in their default metric, and cells that are ranked together must not."""
    metrics = {resolve(cell.settings).metric for cell in cells}
    if len(metrics) == 1 or any("metric" in cell.settings for cell in cells):
        return cells
    shared = next((name for name in ("user_auc", "auc") if name in metrics), "gini")
    notes.append(f"Every run picks its pass by {shared}, unless you give another --metric.")
    return [replace(cell, settings=cell.settings | {"metric": shared}) for cell in cells]


def _introduced(runs: Runs, cells: list[Cell]) -> Settings:
    """Show the data as the first cell that can read it does, or raise the first cell's error."""
    errors: dict[tuple[str, str], InputError] = {}
    for cell in cells:
        chosen = resolve(cell.settings)
        reading = DataSettings.part_of(chosen).model_dump_json(), chosen.loss.name
        if reading not in errors:
            try:
                return runs.introduce(cell.settings)
            except InputError as error:
                errors[reading] = error
    raise next(iter(errors.values()))


def _recipe_named(name: str, names: list[str]) -> str:
    by_letters = {each.replace(" ", ""): each for each in names}
    if (found := by_letters.get(name.replace(" ", ""))) is None:
        raise InputError(f"No recipe is called {name!r}. {suggest(name, names)}")
    return found


def _verdict(
    order: list[Recipe], baseline: Recipe, results: list[Result], metric: str
) -> list[str]:
    """The best was chosen on validation rows, so its lead is measured on test rows."""
    best, others = order[0], order[1:]
    part = "test" if best.runs[0]["test"] else "valid"
    rows = "test rows" if part == "test" else "validation rows"
    values = [f"{p} {value:.4f}" for p in ("valid", "test") if (value := best.mean(p, metric))]
    verdict = [f"“{best.name}” ranks first by {metric}: {', '.join(values)}."]
    leads = {other.name: best.less(other, part, metric) for other in others}
    sentences = {
        "better": f"On the {rows} it beats {{}} by more than noise.",
        "within noise": f"On the {rows} it cannot be told apart from {{}}.",
        "worse": f"On the {rows} it falls behind {{}}, so the ranking is in doubt.",
        "unknown": "There is no interval against {}: the rows differ, or are too few.",
    }
    for kind, sentence in sentences.items():
        if names := [name for name, lead in leads.items() if lead and lead["verdict"] == kind]:
            verdict.append(sentence.format(listed([f"“{name}”" for name in names])))
    if lead := leads.get(baseline.name):
        verdict.append(f"Against the baseline “{baseline.name}”, that is {with_interval(lead)}.")
    if all(len(recipe.runs) == 1 for recipe in order):
        verdict.append(
            "With one seed, intervals leave out the chance in training. --seed 0,1,2 takes it in."
        )
    if failed := sum(bool(result["error"]) for result in results):
        verdict.append(f"{failed} of {len(results)} runs failed. Running again retries them alone.")
    return verdict

from typing import Annotated, Any

from cyclopts import Parameter

from reclick.cli.options import Data, Device, Json, ModelFolder, Plugins, ScoringFlags

Against = Annotated[
    str | None,
    Parameter(
        help="Another model; a column or a file of another system's scores, one for each row; or "
        "for events, a file of its lists: user, item, and rank or score."
    ),
]
By = Annotated[
    list[str] | None,
    Parameter(help="A column to slice by, or frequency:COLUMN for its IDs' counts. Repeatable."),
]


def evaluate(
    model: ModelFolder,
    data: Data,
    /,
    *,
    against: Against = None,
    by: By = None,
    device: Device = "cpu",
    plugin: Plugins = None,
    json: Json = False,
    scoring: ScoringFlags = ScoringFlags(),
) -> dict[str, Any]:
    """Measure a model on labelled rows or on events, with intervals and slices."""
    from reclick import api
    from reclick.display.evaluation import show_evaluation
    from reclick.display.tables import show_baseline_warnings
    from reclick.display.text import console, say

    loaded = api.load(model, device=device)
    metrics = loaded.evaluate(data, against=against, by=by or (), **scoring.keywords())
    screen, settings = console(stderr=json), loaded.summary["settings"]
    if json:
        show_baseline_warnings(screen, metrics, settings["metric"])
        return metrics
    title = f"{settings['network']['name']} with {loaded.summary['loss']}"
    rows = "events and sampled negatives" if metrics.get("sampled_negatives") else "rows"
    say(screen, f"{title}, on {metrics['rows']:,} {rows}", "bold")
    show_evaluation(screen, metrics, settings["metric"], str(model), str(against))
    if loaded.score_kind == "ranking":
        say(screen, loaded.score_note)
    show_baseline_warnings(screen, metrics, settings["metric"])
    return metrics

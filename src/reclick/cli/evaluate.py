from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from reclick.cli.options import (
    Data,
    Device,
    Events,
    Json,
    ModelFolder,
    NewerTables,
    Plugins,
    ReadingFlags,
    keywords,
    print_json,
)
from reclick.cli.plugins import load_plugins

Against = Annotated[Path | None, Parameter(help="Another model, to compare on the very same rows.")]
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
    events: Events = None,
    join: NewerTables = None,
    device: Device = "cpu",
    plugin: Plugins = None,
    json: Json = False,
    reading: ReadingFlags | None = None,
) -> None:
    """Measure a model on labelled rows or on events, with intervals and slices."""
    from reclick import api
    from reclick.display.evaluation import show_evaluation
    from reclick.display.text import console, say

    load_plugins(plugin)
    loaded = api.load(model, device=device)
    metrics = loaded.evaluate(
        data, against=against, by=by or (), events=events, join=join, **keywords(reading)
    )
    if json:
        print_json(metrics)
        return
    screen, settings = console(stderr=False), loaded.summary["settings"]
    title = f"{settings['network']['name']} with {loaded.summary['loss']}"
    say(screen, f"{title}, on {metrics['rows']:,} rows", "bold")
    show_evaluation(screen, metrics, settings["metric"], str(model), str(against))
    if loaded.score_kind == "ranking":
        say(screen, loaded.score_note)

from reclick.cli.options import (
    Data,
    Device,
    Events,
    Json,
    ModelFolder,
    NewerTables,
    Plugins,
    print_json,
)
from reclick.cli.plugins import load_plugins


def evaluate(
    model: ModelFolder,
    data: Data,
    /,
    *,
    events: Events = None,
    join: NewerTables = None,
    device: Device = "cpu",
    plugin: Plugins = None,
    json: Json = False,
) -> None:
    """Measure a model on labelled rows, or on events."""
    from reclick import api
    from reclick.display.tables import show_metrics
    from reclick.display.text import console, say

    load_plugins(plugin)
    loaded = api.load(model, device=device)
    metrics = loaded.evaluate(data, events=events, join=join)
    if json:
        print_json(metrics)
    else:
        screen, network = console(stderr=False), loaded.summary["settings"]["network"]["name"]
        say(screen, f"{network} with {loaded.summary['loss']}", "bold")
        show_metrics(screen, {f"{metrics['rows']:,} rows": metrics})
        if loaded.score_kind == "ranking":
            say(screen, loaded.score_note)

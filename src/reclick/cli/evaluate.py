from reclick.cli.options import Data, Device, Events, Json, ModelFolder, NewerTables, print_json


def evaluate(
    model: ModelFolder,
    data: Data,
    /,
    *,
    events: Events = None,
    join: NewerTables = None,
    device: Device = "cpu",
    json: Json = False,
) -> None:
    """Measure a model on labelled rows, or on events."""
    from reclick import api
    from reclick.display.tables import show_metrics
    from reclick.display.text import console

    metrics = api.load(model, device=device).evaluate(data, events=events, join=join)
    if json:
        print_json(metrics)
    else:
        show_metrics(console(stderr=False), {f"{metrics['rows']:,} rows": metrics})

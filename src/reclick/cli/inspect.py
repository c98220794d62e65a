from reclick.cli.options import (
    Data,
    DataFlags,
    Json,
    Plugins,
    SettingFlags,
    TrainingFlags,
    keywords,
    print_json,
)
from reclick.cli.plugins import load_plugins


def inspect(
    data: Data,
    /,
    *,
    plugin: Plugins = None,
    json: Json = False,
    columns: DataFlags | None = None,
    training: TrainingFlags | None = None,
    settings: SettingFlags | None = None,
) -> None:
    """Show what would be trained on, and why."""
    from reclick import api
    from reclick.display.tables import show_data
    from reclick.display.text import console, say

    load_plugins(plugin)
    description = api.inspect(data, **keywords(columns, training, settings))
    screen = console(stderr=json)
    if json:
        print_json(description)
    else:
        show_data(screen, description)
        say(screen)
        say(
            screen,
            "To change a role, pass --label, --user, --item, --time, --weight or --ignore,",
            "dim",
        )
        say(
            screen,
            "or --set columns.KIND=NAME, with category, number, list or vector as KIND.",
            "dim",
        )
    for warning in description["warnings"]:
        say(console(stderr=True), f"Warning: {warning}", "yellow")

from typing import Any

from reclick.cli.options import Data, Json, Plugins, RunFlags

_HOW_TO_CHANGE = (
    "To change a role, pass --label, --user, --item, --time, --weight or --ignore,",
    "or --set columns.KIND=NAME, with category, number, list or vector as KIND.",
)


def inspect(
    data: Data,
    /,
    *,
    plugin: Plugins = None,
    json: Json = False,
    flags: RunFlags = RunFlags(),
) -> dict[str, Any]:
    """Show what would be trained on, and why."""
    from reclick import api
    from reclick.display.tables import show_data
    from reclick.display.text import console, say

    description = api.inspect(data, **flags.keywords())
    screen = console(stderr=json)
    if not json:
        show_data(screen, description)
        say(screen)
        for line in _HOW_TO_CHANGE:
            say(screen, line, "dim")
    for warning in description["warnings"]:
        say(console(stderr=True), f"Warning: {warning}", "yellow")
    return description

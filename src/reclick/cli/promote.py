from typing import Annotated, Any

from cyclopts import Parameter

from reclick.cli.options import Json, ModelFolder

Version = Annotated[str | None, Parameter(help="By default, the newest that is staged.")]


def promote(
    model: ModelFolder, version: Version = None, /, *, json: Json = False
) -> dict[str, Any]:
    """Make a staged version the current one. Servers then switch to it."""
    from reclick import api
    from reclick.display.text import console, say

    name = api.promote(model, version)
    say(console(stderr=json), f"{model} is now at version {name}.")
    return {"version": name}

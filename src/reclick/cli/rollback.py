from typing import Annotated, Any

from cyclopts import Parameter

from reclick.cli.options import Json, ModelFolder

To = Annotated[str | None, Parameter(help="Any version that `reclick versions` lists.")]


def rollback(model: ModelFolder, /, *, to: To = None, json: Json = False) -> dict[str, Any]:
    """Go back to an earlier version: by default, the one before the current one."""
    from reclick import api
    from reclick.display.text import console, say

    version = api.rollback(model, to)
    say(
        console(stderr=json),
        f"{model} is back at version {version}, and has forgotten what came after.",
    )
    return {"version": version}

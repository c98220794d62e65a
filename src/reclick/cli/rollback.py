from typing import Any

from reclick.cli.options import Json, ModelFolder


def rollback(model: ModelFolder, /, *, json: Json = False) -> dict[str, Any]:
    """Go back to the version before the current one."""
    from reclick import api
    from reclick.display.text import console, say

    version = api.rollback(model)
    say(
        console(stderr=json),
        f"{model} is back at version {version}, and has forgotten what came after.",
    )
    return {"version": version}

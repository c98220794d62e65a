from reclick.cli.options import Json, ModelFolder, print_json


def rollback(model: ModelFolder, /, *, json: Json = False) -> None:
    """Go back to the version before the current one."""
    from reclick import api
    from reclick.display.text import console, say

    version = api.rollback(model)
    say(
        console(stderr=json),
        f"{model} is back at version {version}, and has forgotten what came after.",
    )
    if json:
        print_json({"version": version})

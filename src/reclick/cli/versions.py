from typing import Any

from reclick.cli.options import Json, ModelFolder


def versions(model: ModelFolder, /, *, json: Json = False) -> dict[str, Any]:
    """List a model's versions, with their metrics."""
    from reclick import api
    from reclick.display.text import console
    from reclick.display.versions import show_versions

    found = api.versions(model)
    if not json:
        show_versions(console(stderr=False), found)
    return {"versions": found}

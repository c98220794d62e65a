"""What compare, diagnose and tune share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any


def run_study(
    study: Callable[..., dict[str, Any]], data: list[str], out: Path, json: bool, **arguments: Any
) -> dict[str, Any]:
    """Show the runs as they end, and then the findings."""
    from reclick.display.findings import show_study
    from reclick.display.studies import StudyDisplay
    from reclick.display.text import console

    screen = console(stderr=json)
    result = study(data, out=out, progress=StudyDisplay(screen), **arguments)
    show_study(screen, result, out)
    return result

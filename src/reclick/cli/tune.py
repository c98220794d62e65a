import re
from typing import Annotated, Any

from cyclopts import Parameter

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
from reclick.cli.study_options import StudyFolder, parsed
from reclick.errors import InputError

Search = Annotated[
    list[str] | None,
    Parameter(help="Search this in place of the usual: key=LOW..HIGH or key=A,B,C. Repeatable."),
]


def tune(
    data: Data,
    /,
    *,
    out: StudyFolder,
    minutes: Annotated[float, Parameter(help="The time budget; 10 by default.")] = 10,
    trials: Annotated[int, Parameter(help="The most trials in all; 50 by default.")] = 50,
    search: Search = None,
    plugin: Plugins = None,
    json: Json = False,
    columns: DataFlags | None = None,
    training: TrainingFlags | None = None,
    settings: SettingFlags | None = None,
) -> None:
    """Search for better settings, and write them to a file for --config.

    What a flag, --set or --config fixes is not searched.
    """
    from reclick import studies
    from reclick.display.findings import show_study
    from reclick.display.studies import StudyDisplay
    from reclick.display.text import console

    load_plugins(plugin)
    screen = console(stderr=json)
    study = studies.tune(
        data,
        out=out,
        minutes=minutes,
        trials=trials,
        search=dict(map(_dimension, search)) if search else None,
        progress=StudyDisplay(screen),
        **keywords(columns, training, settings),
    )
    show_study(screen, study, out)
    if json:
        print_json(study)


def _dimension(assignment: str) -> tuple[str, Any]:
    from reclick.studies.grid import alternatives

    key, _, text = (part.strip() for part in assignment.partition("="))
    if ".." not in text and len(values := alternatives(key, text)) > 1:
        return key, [parsed(key, value) for value in values]
    try:
        low, high = (int(e) if re.fullmatch(r"\d+", e) else float(e) for e in text.split(".."))
    except ValueError:
        raise InputError(
            f"--search {assignment} gives no range and no choices. "
            f"Write it as {key}=LOW..HIGH or {key}=A,B,C."
        ) from None
    return key, (low, high)

from dataclasses import dataclass, fields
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


# Numbers become text here, so that they can be lists.
@dataclass(kw_only=True)
class _DataLists(DataFlags):
    history: str | None = None  # type: ignore[assignment]


@dataclass(kw_only=True)
class _TrainingLists(TrainingFlags):
    epochs: str | None = None  # type: ignore[assignment]
    banks: str | None = None  # type: ignore[assignment]
    ensemble: str | None = None  # type: ignore[assignment]
    batch_size: str | None = None  # type: ignore[assignment]
    dim: str | None = None  # type: ignore[assignment]
    seed: str | None = None  # type: ignore[assignment]


def compare(
    data: Data,
    /,
    *,
    out: StudyFolder,
    baseline: Annotated[
        str | None, Parameter(help="The recipe to take differences against; by default the best.")
    ] = None,
    plugin: Plugins = None,
    json: Json = False,
    columns: _DataLists | None = None,
    training: _TrainingLists | None = None,
    settings: SettingFlags | None = None,
) -> None:
    """Train a grid of settings, and rank them.

    Give a training flag, --history or --set several values, with commas between:
    --model dnn,din --seed 0,1,2 --set 'network.hidden=[64],[200,80]'
    """
    from reclick import studies
    from reclick.display.findings import show_study
    from reclick.display.studies import StudyDisplay
    from reclick.display.text import console

    load_plugins(plugin)
    screen, shared = console(stderr=json), keywords(columns, training, settings)
    grid = _take_grid(shared, (settings and settings.set) or [])
    study = studies.compare(
        data, out=out, grid=grid, baseline=baseline, progress=StudyDisplay(screen), **shared
    )
    show_study(screen, study, out)
    if json:
        print_json(study)


def _take_grid(shared: dict[str, Any], assignments: list[str]) -> dict[str, list[Any]]:
    """The flags that have several values, which leave `shared`."""
    from reclick.studies.grid import alternatives

    grid = {}
    for flag in [*(field.name for field in fields(TrainingFlags)), "history"]:
        if isinstance(text := shared.get(flag), str) and "," in text:
            grid[flag] = alternatives(flag, shared.pop(flag))
    for assignment in assignments:
        key, _, text = (part.strip() for part in assignment.partition("="))
        if len(values := alternatives(key, text)) > 1:
            grid[key] = [parsed(key, value) for value in values]
            shared["settings"].pop(key, None)
    return grid

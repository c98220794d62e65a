from dataclasses import dataclass, fields
from typing import Annotated, Any

from cyclopts import Parameter

from reclick.cli.options import (
    Data,
    DataFlags,
    Json,
    Plugins,
    RunFlags,
    StudyFolder,
    TrainingFlags,
    assignment,
)
from reclick.cli.study import run_study


# Numbers become text here, so that they can be lists.
@dataclass(kw_only=True, frozen=True)
class _DataLists(DataFlags):
    history: str | None = None  # type: ignore[assignment]


@dataclass(kw_only=True, frozen=True)
class _TrainingLists(TrainingFlags):
    epochs: str | None = None  # type: ignore[assignment]
    banks: str | None = None  # type: ignore[assignment]
    ensemble: str | None = None  # type: ignore[assignment]
    batch_size: str | None = None  # type: ignore[assignment]
    dim: str | None = None  # type: ignore[assignment]
    seed: str | None = None  # type: ignore[assignment]


@dataclass(kw_only=True, frozen=True)
class _GridFlags(RunFlags):
    columns: _DataLists = _DataLists()
    training: _TrainingLists = _TrainingLists()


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
    flags: _GridFlags = _GridFlags(),
) -> dict[str, Any]:
    """Train a grid of settings, and rank them.

    Give a training flag, --history or --set several values, with commas between:
    --model dnn,din --seed 0,1,2 --set 'network.hidden=[64],[200,80]'
    """
    from reclick import studies

    shared = flags.keywords()
    grid = _take_grid(shared, flags.settings.set or [])
    return run_study(studies.compare, data, out, json, grid=grid, baseline=baseline, **shared)


def _take_grid(shared: dict[str, Any], assignments: list[str]) -> dict[str, list[Any]]:
    """The flags that have several values, which leave `shared`."""
    from reclick.studies.grid import alternatives

    grid = {}
    for flag in [*(field.name for field in fields(TrainingFlags)), "history"]:
        if isinstance(text := shared.get(flag), str) and "," in text:
            grid[flag] = alternatives(flag, shared.pop(flag))
    for each in assignments:
        key, _, text = (part.strip() for part in each.partition("="))
        if len(values := alternatives(key, text)) > 1:
            grid[key] = [assignment(f"{key}={value}")[1] for value in values]
            shared["settings"].pop(key, None)
    return grid

"""From data to a new model."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack

from reclick.api.dataset import DataSet
from reclick.api.model import Model
from reclick.api.runs import checkpoint_folder
from reclick.data import Source
from reclick.display.run import RunDisplay
from reclick.inspection import describe
from reclick.settings import StrPath, layers
from reclick.training.progress import Callback, Reporter


class Options(TypedDict, total=False):
    """The settings that have a keyword, as they have a flag. None leaves one at its default."""

    format: str | None
    label: str | None
    user: str | None
    item: str | None
    time: str | None
    weight: str | None
    ignore: str | Sequence[str] | None
    history: int | None
    model: str | None
    loss: str | None
    schedule: str | None
    epochs: int | None
    banks: int | None
    ensemble: int | None
    batch_size: int | None
    dim: int | None
    seed: int | None
    device: str | None
    metric: str | None
    keep: str | None
    preset: str | None


def inspect(
    data: Source,
    *,
    valid: Source | None = None,
    test: Source | None = None,
    join: Source | None = None,
    settings: Mapping[str, Any] | None = None,
    config: StrPath | None = None,
    **options: Unpack[Options],
) -> dict[str, Any]:
    """What `train` would train on with the same arguments, and why."""
    prepared, _ = DataSet(data, valid, test, join).prepare(layers(config, settings, options))
    return describe(prepared)


def train(
    data: Source,
    *,
    valid: Source | None = None,
    test: Source | None = None,
    join: Source | None = None,
    settings: Mapping[str, Any] | None = None,
    config: StrPath | None = None,
    checkpoints: StrPath | None = None,
    resume: bool = False,
    progress: bool | RunDisplay | None = None,
    callback: Callback | None = None,
    **options: Unpack[Options],
) -> Model:
    """Train a model on a path, a glob, a Polars, pandas or Arrow frame, or a list of those.

    `settings` takes any setting by its full name, as `--set` does. It overrides the TOML file
    `config`, and keywords override both. `progress` is on by default in a terminal or a notebook.
    With a folder for `checkpoints`, best the one that the model will be saved to, a run that was
    stopped can `resume`. `callback` gets each pass's entry of `summary["passes"]` as it ends.
    """
    with checkpoint_folder(checkpoints, resume) as place, RunDisplay.of(progress) as display:
        given, watchers = layers(config, settings, options), [Reporter(callback)]
        return DataSet(data, valid, test, join).train(given, display, watchers, place, resume)

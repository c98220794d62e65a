"""From data to a new model."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack

from reclick.api.model import Model
from reclick.api.running import StrPath, checkpoint_folder, layers, run_job, warn
from reclick.data.pipeline import DataSettings
from reclick.data.prepare import Prepared, prepare
from reclick.data.sources import Source
from reclick.display.run import RunDisplay, display_for
from reclick.inspection import describe
from reclick.losses import LOSSES
from reclick.model.devices import resolve_device
from reclick.model.settings import ModelSettings
from reclick.settings import Settings, flatten, resolve
from reclick.training.defaults import IDS_ALONE, defaults_for
from reclick.training.jobs import first_training


class Options(TypedDict, total=False):
    """The settings that have a keyword, as they have a flag. None leaves one at its default."""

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
    return describe(_prepare(layers(config, settings, options), data, valid, test, join)[0])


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
    **options: Unpack[Options],
) -> Model:
    """Train a model on a path, a glob, a Polars, pandas or Arrow frame, or a list of those.

    `settings` takes any setting by its full name, as `--set` does. It overrides the TOML file
    `config`, and keywords override both. `progress` is on by default in a terminal or a notebook.
    With a folder for `checkpoints`, best the one that the model will be saved to, a run that was
    stopped can `resume`.
    """
    with checkpoint_folder(checkpoints, resume) as place, display_for(progress) as display:
        prepared, chosen = _prepare(layers(config, settings, options), data, valid, test, join)
        job = first_training(prepared, ModelSettings.part_of(chosen), chosen)
        description = describe(prepared)
        display.prepared(description, chosen, job.run.parts.loss.title)
        warn(description["warnings"])
        summary = run_job(job, chosen, display, place, resume)
    summary |= {"data": description, "settings": chosen.model_dump(mode="json")}
    return Model(job.run.parts, summary, checkpoints=place)


def _prepare(
    layers: list[Mapping[str, Any]],
    data: Source,
    valid: Source | None,
    test: Source | None,
    join: Source | None,
) -> tuple[Prepared, Settings]:
    """Settings are resolved twice: a mistake shows before the data is read, and defaults after."""
    stated = resolve(*layers)
    resolve_device(stated.device)
    real = LOSSES.named(stated.loss.name).meaning == "value"
    prepared = prepare(
        data, DataSettings.part_of(stated), valid=valid, test=test, join=join, real_labels=real
    )
    named = any(key == "network.name" for layer in layers for key, _ in flatten(layer))
    defaults = defaults_for(prepared, stated.network.name if named else None)
    resolved = resolve(*layers, defaults=defaults)
    if resolved.schedule != stated.schedule:
        prepared.notices.note(IDS_ALONE)
    return prepared, resolved

"""The Python API. The command line is a skin over it."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from reclick.data.notices import Notices
from reclick.data.pipeline import DataSettings
from reclick.data.prepare import Prepared, prepare
from reclick.data.scoring import refreshed, rows_to_score
from reclick.data.sources import Source
from reclick.data.split import TEST, VALID
from reclick.display.run import RunDisplay, display_for
from reclick.errors import ReclickWarning
from reclick.inspection import describe
from reclick.losses import LOSSES
from reclick.metrics import Metrics
from reclick.model import folder, format
from reclick.model.devices import resolve_device
from reclick.model.parts import Parts
from reclick.model.settings import ModelSettings
from reclick.settings import Settings, read_config, resolve
from reclick.training.defaults import defaults_for
from reclick.training.fit import start

StrPath = str | os.PathLike[str]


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
    batch_size: int | None
    dim: int | None
    seed: int | None
    device: str | None
    metric: str | None
    keep: str | None
    preset: str | None


class Model:
    """A trained model. `train` and `load` make one."""

    def __init__(self, parts: Parts, summary: dict[str, Any]) -> None:
        self._parts = parts
        self.summary = summary
        """How training went: `passes`, `kept_pass`, `valid`, `test`, `data` and `settings`."""

    @property
    def score_kind(self) -> Literal["probability", "ranking", "value"]:
        """What `predict` gives. A `ranking` orders items, but is no click probability."""
        return self._parts.calibration.meaning

    @property
    def score_note(self) -> str:
        """How the scores were calibrated, or why they are only a ranking; else empty."""
        return self._parts.calibration.note

    def __repr__(self) -> str:
        settings = self._parts.settings
        return f"<reclick.Model: {settings.network.name}, trained with {self._parts.loss.title}>"

    @overload
    def predict(
        self, data: Source, *, events: Source | None = None, join: Source | None = None,
        return_unseen: Literal[False] = False,
    ) -> NDArray[np.float64]: ...  # fmt: skip

    @overload
    def predict(
        self, data: Source, *, events: Source | None = None, join: Source | None = None,
        return_unseen: Literal[True],
    ) -> tuple[NDArray[np.float64], dict[str, float]]: ...  # fmt: skip

    def predict(
        self,
        data: Source,
        *,
        events: Source | None = None,
        join: Source | None = None,
        return_unseen: bool = False,
    ) -> NDArray[np.float64] | tuple[NDArray[np.float64], dict[str, float]]:
        """One score for each row of `data`, in order.

        `events` adds to the stored histories and `join` to the stored tables, for this call alone.
        With `return_unseen`, also gives each column's share of IDs that are new or missing.
        """
        pipeline = refreshed(self._parts.pipeline, events, join)
        rows = rows_to_score(pipeline, data, labelled=False, notices=Notices())
        scores = self._parts.scores(pipeline.held_out_samples(rows))
        return (scores, pipeline.unseen_shares(rows)) if return_unseen else scores

    def evaluate(
        self, data: Source, *, events: Source | None = None, join: Source | None = None
    ) -> Metrics:
        """The metrics on labelled rows, or on events with fixed sampled negatives.

        An undefined metric is None, with its reason under `undefined`. `unseen` has each column's
        share of IDs that are new or missing. `events` and `join` are as for `predict`.
        """
        pipeline, notices = refreshed(self._parts.pipeline, events, join), Notices()
        rows = rows_to_score(pipeline, data, labelled=True, notices=notices)
        _warn(notices.warnings + notices.notes)
        samples = pipeline.held_out_samples(rows)
        metrics = self._parts.measure(samples, self._parts.scores(samples))
        return metrics | {"unseen": pipeline.unseen_shares(rows)}

    def save(self, path: StrPath) -> None:
        """Write the model folder. A model that is there stays whole until the new one is."""
        folder.publish(
            Path(path).expanduser(), partial(format.write_version, self._parts, self.summary)
        )


def load(path: StrPath, *, device: str = "cpu") -> Model:
    """Open a model folder."""
    version = folder.current_version(Path(path).expanduser())
    return Model(*format.read_version(version, resolve_device(device)))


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
    return describe(_prepare(_layers(config, settings, options), data, valid, test, join)[0])


def train(
    data: Source,
    *,
    valid: Source | None = None,
    test: Source | None = None,
    join: Source | None = None,
    settings: Mapping[str, Any] | None = None,
    config: StrPath | None = None,
    progress: bool | RunDisplay | None = None,
    **options: Unpack[Options],
) -> Model:
    """Train a model on a path, a glob, a Polars, pandas or Arrow frame, or a list of those.

    `settings` takes any setting by its full name, as `--set` does. It overrides the TOML file
    `config`, and keywords override both. `progress` is on by default in a terminal or a notebook.
    """
    with display_for(progress) as display:
        prepared, resolved = _prepare(_layers(config, settings, options), data, valid, test, join)
        run = start(prepared, ModelSettings.part_of(resolved), resolved)
        description = describe(prepared)
        display.prepared(description, resolved, run.parts.loss.title)
        _warn(description["warnings"])
        fitted = run.fit(display)

    def with_unseen(metrics: Metrics | None, part: int) -> Metrics | None:
        return metrics and metrics | {
            "unseen": prepared.pipeline.unseen_shares(prepared.rows[part])
        }

    summary = {
        "passes": [asdict(result) for result in fitted.passes],
        "kept_pass": fitted.kept.number,
        "valid": with_unseen(fitted.kept.valid, VALID),
        "test": with_unseen(fitted.test, TEST),
        "score_kind": fitted.parts.calibration.meaning,
        "score_note": fitted.parts.calibration.note,
        "loss": fitted.parts.loss.title,
        "data": description,
        "settings": resolved.model_dump(mode="json"),
    }
    return Model(fitted.parts, summary)


def _layers(
    config: StrPath | None, settings: Mapping[str, Any] | None, options: Mapping[str, Any]
) -> list[Mapping[str, Any]]:
    given = {name: value for name, value in options.items() if value is not None}
    return [{} if config is None else read_config(config), settings or {}, given]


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
    defaults, reason = defaults_for(prepared.pipeline)
    resolved = resolve(*layers, defaults=defaults)
    if resolved.schedule != stated.schedule:
        prepared.notices.note(reason)
    return prepared, resolved


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, ReclickWarning, stacklevel=3)

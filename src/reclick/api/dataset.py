"""Data that is prepared once, and then trained on as often as a study needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from reclick.api.model import Model
from reclick.api.runs import warn
from reclick.data import TEST, TRAIN, DataSettings, Notices, Prepared, Source, prepare_with_cache
from reclick.display.run import RunDisplay
from reclick.inspection import describe
from reclick.losses import LOSSES
from reclick.model.devices import resolve_device
from reclick.model.settings import ModelSettings
from reclick.model.starts import start_width
from reclick.ranks import current
from reclick.settings import Settings, flat, resolve
from reclick.training.plans.checks import check_torchrun
from reclick.training.plans.defaults import defaults_for
from reclick.training.plans.first import plan_training
from reclick.training.progress import Progress

Layers = Sequence[Mapping[str, Any]]


@dataclass
class DataSet:
    data: Source
    valid: Source | None = None
    test: Source | None = None
    join: Source | None = None
    _last: tuple[object, Prepared] | None = field(default=None, init=False, repr=False)
    _with_defaults: Prepared | None = field(default=None, init=False, repr=False)
    """`_last`, with the negatives that the data's own defaults ask for."""
    _description: dict[str, Any] | None = field(default=None, init=False, repr=False)

    def prepare(self, layers: Layers) -> tuple[Prepared, Settings]:
        """Settings are resolved before reading, to show mistakes, and after, for the defaults."""
        stated = resolve(*layers)
        check_torchrun(stated.by_name())
        resolve_device(stated.device)
        settings = DataSettings.part_of(stated)
        meaning = LOSSES.named(stated.loss.name).meaning
        real = meaning == "value"
        if self._last is None or self._last[0] != (settings, real):
            self._last = self._with_defaults = self._description = None
            parts = {"valid": self.valid, "test": self.test, "join": self.join}
            read = partial(prepare_with_cache, self.data, settings, real_labels=real, **parts)
            self._last = (settings, real), current().first_and_then_others(read)
        prepared = self._last[1]
        pairs = meaning == "ranking" and hasattr(stated.loss, "within")
        given, tables = flat(*layers), stated.embeddings
        defaults = defaults_for(prepared, stated, given, pairs)
        stated_width = tables.dim if "embeddings.dim" in given else None
        if width := start_width(prepared.pipeline, tables.start, stated_width):
            layers = [*layers, {"embeddings.dim": width}]
        chosen = resolve(*layers, defaults=defaults)
        if chosen.negatives != stated.negatives:
            prepared = self._sampled_as(prepared, DataSettings.part_of(chosen))
        # A run adds notices of its own, which the next run must not inherit.
        notices = Notices([*prepared.notices.notes], [*prepared.notices.warnings])
        return replace(prepared, notices=notices), chosen

    def _sampled_as(self, prepared: Prepared, settings: DataSettings) -> Prepared:
        if self._with_defaults is None or self._with_defaults.pipeline.settings != settings:
            pipeline = replace(prepared.pipeline, settings=settings)
            samples = pipeline.samples_by_part(prepared.rows, prepared.samples[TRAIN])
            self._with_defaults = replace(prepared, pipeline=pipeline, samples=samples)
        return self._with_defaults

    def train(
        self,
        layers: Layers,
        display: RunDisplay | None = None,
        watchers: Sequence[Progress] = (),
        checkpoints: Path | None = None,
        resume: bool = False,
        score_test: bool = True,
        is_study: bool = False,
    ) -> Model:
        """The caller holds the lock of `checkpoints`. A study's models do not catch up."""
        prepared, chosen = self.prepare(layers)
        self._description = self._description or describe(prepared)
        description, display = dict(self._description), display or RunDisplay(None)
        if not score_test:
            rows, samples = (
                {part: each for part, each in parts.items() if part != TEST}
                for parts in (prepared.rows, prepared.samples)
            )
            prepared = replace(prepared, rows=rows, samples=samples)  # type: ignore[arg-type]
        run = plan_training(prepared, ModelSettings.part_of(chosen), chosen)
        run.catch_up, run.explains = None if is_study else run.catch_up, not is_study
        for key, found in vars(prepared.notices).items():
            description[key] = list(dict.fromkeys([*found, *description[key]]))
        display.prepared(description, chosen, run.state.loss.title)
        warn(description["warnings"], stacklevel=4)
        summary = run.train(chosen.by_name(), [display, *watchers], checkpoints, resume)
        warn(summary.drops, stacklevel=4)
        given = {"data": description, "settings": chosen.model_dump(mode="json")}
        return Model(run.state, summary.model_dump() | given, checkpoints=checkpoints)

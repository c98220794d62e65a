"""From a model and its next period to the model after that period."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from reclick.api import journals
from reclick.api.runs import warn
from reclick.data import Cursor, Notices, Pipeline, Source, UpdateData, load_update
from reclick.display.run import RunDisplay
from reclick.errors import HeldBackError, InputError
from reclick.model.devices import resolve_device
from reclick.model.settings import ModelSettings
from reclick.model.state import TrainingState
from reclick.model.storage import Scratch
from reclick.ranks import current
from reclick.settings import READING, StrPath, for_reading, resolve_update
from reclick.training.checkpoints import clear_checkpoints
from reclick.training.plans.checks import check_torchrun
from reclick.training.plans.update import plan_update
from reclick.training.progress import Callback, Reporter
from reclick.training.summary import OF_THE_FIRST_RUN


@dataclass(frozen=True)
class Period:
    """Where its rows come from, as `Model.update` takes them."""

    data: Source | None
    journal: StrPath | None
    settle: float | str | None
    since: date | str | float | None
    valid: Source | None
    test: Source | None
    join: Source | None
    events: Source | None

    def __post_init__(self) -> None:
        if (self.data is None) == (self.journal is None):
            raise InputError("An update needs the next period's data or a --journal, but not both.")
        if self.journal is None and (self.settle, self.since) != (None, None):
            raise InputError("--settle and --since are for a --journal. Drop them.")

    def load(self, pipeline: Pipeline, cursor: Cursor) -> tuple[UpdateData, Cursor]:
        notices = Notices()
        beside = {"valid": self.valid, "test": self.test, "join": self.join, "events": self.events}
        if self.data is not None:
            return load_update(pipeline, self.data, notices=notices, **beside), cursor
        assert self.journal is not None
        found = journals.next_period(
            self.journal, pipeline, cursor, self.settle, self.since, notices
        )
        return load_update(found.pipeline, found.rows, notices=notices, **beside), found.cursor


@dataclass(frozen=True)
class Update:
    """`present` stays as it is, whatever happens."""

    present: TrainingState
    summary: dict[str, Any]
    given: Mapping[str, Any]
    """The user's settings, by their full names."""
    force: bool

    def on(
        self, period: Period, checkpoints: Path | None, resume: bool, display: RunDisplay,
        callback: Callback | None,
    ) -> tuple[TrainingState, dict[str, Any]]:  # fmt: skip
        present, given, own = self.present, self.given, self.present.pipeline
        chosen = resolve_update(self.summary["settings"], {"device": str(present.device)}, given)
        reading = for_reading(own, {key: given[key] for key in given if key.startswith(READING)})
        check_torchrun(chosen.by_name(), is_update=True)
        loaded, cursor = period.load(reading, present.lineage.cursor)
        present.banks.scratch = Scratch(checkpoints)
        state = present.branch(resolve_device(chosen.device))
        state.settings = ModelSettings.part_of(chosen)
        run = plan_update(state, loaded, chosen, chosen.vocabulary, given, self.force, self.summary)
        display.updating(loaded.notices.notes, chosen, state.loss.title)
        warn(loaded.notices.warnings, stacklevel=4)
        # A journal has grown since any checkpoint.
        resume, watchers = resume and period.journal is None, [display, Reporter(callback)]
        try:
            found = run.train(
                chosen.by_name(), watchers, checkpoints, resume, self.summary["valid"]
            )
        except HeldBackError:
            # Nothing of it is worth resuming.
            if checkpoints is not None:
                current().by_first(partial(clear_checkpoints, checkpoints))
            raise
        warn(found.drops, stacklevel=4)
        state.settings = present.settings
        state.lineage = state.lineage.model_copy(update={"cursor": cursor})
        state.pipeline = replace(state.pipeline, schema=own.schema, settings=own.settings)
        return state, self.summary | found.model_dump(exclude=OF_THE_FIRST_RUN)

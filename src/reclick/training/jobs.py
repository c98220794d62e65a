"""A run with what it adds to a model's lineage, and setting one up for an update."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from reclick import arrays
from reclick.data import (
    TEST,
    TRAIN,
    VALID,
    Notices,
    Pipeline,
    Rows,
    UpdateData,
    VocabularySettings,
    cut_periods,
    fingerprint,
    ledger_entries,
    row_hashes,
    split,
    without_the_past,
)
from reclick.errors import AlreadyTrainedError, InputError, suggest
from reclick.model.parts import Lineage, Parts, Trial
from reclick.training.checkpoints import BASE_MODEL
from reclick.training.checks import check_update, latest_time
from reclick.training.run import Outcome, Run
from reclick.training.schedules import incremental_passes
from reclick.training.settings import TrainingSettings
from reclick.training.stages import period_stages
from reclick.training.stopping import Results

_DECAYS = {"lazy_l2", "staleness"}


@dataclass(frozen=True)
class Job:
    run: Run
    rows: dict[int, Rows]
    ledger: dict[str, str]
    """The fingerprints of what this job trains on."""
    held_out: Rows | None
    latest: int | None
    before: Pipeline
    """The pipeline that the job starts from."""
    vocabulary: VocabularySettings
    is_update: bool

    def finish(self) -> Outcome:
        parts = self.run.parts
        outcome = self.run.finish()
        trials = [outcome.plans[number - 1].trial for number in outcome.members]
        parts.held_out = self.held_out
        parts.lineage = Lineage(
            ledger=parts.lineage.ledger | self.ledger,
            periods=(*parts.lineage.periods, *outcome.periods),
            trials=parts.lineage.trials or tuple(filter(None, trials)),
            epochs=max(result.epoch for result in outcome.passes),
            latest=max(
                (t for t in (parts.lineage.latest, self.latest) if t is not None), default=None
            ),
        )
        if self.is_update:
            parts.pipeline = without_the_past(parts.pipeline, self.rows[TRAIN], self.vocabulary)
        return outcome

    @cached_property
    def inputs(self) -> dict[str, Any]:
        """Fingerprints of all that the result depends on, but for the settings."""
        names = {TRAIN: "training data", VALID: "validation data", TEST: "test data"}
        found = {names[part]: rows.fingerprint for part, rows in self.rows.items()}
        for entity, table in self.before.tables.items():
            found[f"{entity} table"] = fingerprint([row_hashes(table)])
        if self.is_update:
            weights = self.run.parts.dense_tensors().values()
            flat = np.concatenate([tensor.cpu().double().numpy().ravel() for tensor in weights])
            found[BASE_MODEL] = fingerprint([flat.view(np.uint64)])
            if log := self.before.log:
                found["event log"] = fingerprint(map(row_hashes, log.stored(arrays.BLOCK)))
        return found


def update(
    parts: Parts,
    arrival: UpdateData,
    settings: TrainingSettings,
    vocabulary: VocabularySettings,
    given: Collection[str],
    force: bool,
) -> Job:
    """`parts` are trained in place, so give a branch. `given` names the user's settings."""
    rows, pipeline = arrival.rows[TRAIN], arrival.pipeline
    ledger = ledger_entries(rows, settings.periods)
    known = [key for key in ledger if key in parts.lineage.ledger]
    if known and not force:
        name, earlier = ledger[known[0]], parts.lineage.ledger[known[0]]
        what = name if name == earlier else f"{name} (as {earlier})"
        raise AlreadyTrainedError(
            f"The model has already been trained on {what}, and seeing it twice would overfit. "
            "Nothing was changed. Leave it out, or pass --force.",
            wholly=len(known) == len(ledger),
        )
    check_tables_named(parts)
    check_update(parts, rows, arrival.notices, force)
    periods, first = cut_periods(rows, settings.periods), pipeline.encoder.period + 1
    numbers = range(first, first + len(periods))
    passes = incremental_passes(settings.select, len(parts.shelf), numbers, parts.lineage.epochs)
    if len(parts.networks) > 1 and settings.select != "all":
        raise InputError("Every bank of an ensemble scores, so an update trains all. Drop select.")
    if parts.lineage.trials:
        trials = [_overruled(trial, given) for trial in parts.lineage.trials]
        passes = [[replace(plan, trial=trials[plan.bank]) for plan in each] for each in passes]
    held_out = {part: each for part, each in arrival.rows.items() if part != TRAIN}

    # Sampled negatives say nothing of the click rate that labelled rows once gave.
    by_sampled = parts.calibration.meaning == "ranking"
    recalibrate = (
        parts.calibration.refit and held_out.get(VALID, rows).needs_negatives == by_sampled
    )
    if parts.calibration.refit and not recalibrate:
        arrival.notices.note(
            "The calibration stays as it was. To refit it, give --valid like the first."
        )
    newest = None
    if recalibrate and VALID not in held_out and pipeline.settings.carry:
        wanted = pipeline.settings.split.model_copy(update={"test": 0, "method": "auto"})
        chosen = split(periods[-1].rows, wanted, Notices())[0] == VALID
        newest = chosen if chosen.any() else None
    stages = period_stages(pipeline, periods, passes, held_out, vocabulary, parts.held_out, newest)
    count = sum(map(len, passes))
    run = Run(parts, settings, stages, Results(settings.metric), count, "banks", recalibrate)
    left_over = None if newest is None else periods[-1].rows.filter(newest)
    if parts.held_out is not None:
        arrival.notices.note(
            f"{len(parts.held_out):,} rows that were held out last time are trained on now."
        )
    if left_over is not None:
        arrival.notices.note(
            f"{len(left_over):,} rows are held out for calibration, until the next update."
        )
    return Job(
        run,
        arrival.rows,
        ledger,
        left_over,
        latest_time(rows),
        pipeline,
        vocabulary,
        is_update=True,
    )


def check_tables_named(parts: Parts) -> None:
    embeddings, tables = parts.settings.embeddings, parts.pipeline.encoder.sizes
    for setting, names in (("strengths", embeddings.strengths), ("muted", embeddings.muted)):
        for name in (name for name in names if name not in tables):
            raise InputError(
                f"embeddings.{setting} names {name!r}, which is no column with a table of its own. "
                + suggest(name, tables)
            )


def _overruled(trial: Trial, given: Collection[str]) -> Trial:
    """What the user gives for this update takes the place of what `auto` chose."""
    names = {key.split(".")[1] for key in given if key.startswith("embeddings.")}
    if names & _DECAYS:
        names |= _DECAYS
    remedies = {name: each for name, each in trial.remedies.items() if name not in names}
    return Trial(name=trial.name, remedies=remedies)

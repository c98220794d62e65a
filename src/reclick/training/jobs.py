"""Setting up a run: a first training, or an update."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from reclick.data import arrays
from reclick.data.arrivals import Arrival
from reclick.data.coded_rows import CodedRows
from reclick.data.fingerprint import fingerprint, row_hashes
from reclick.data.growth import without_the_past
from reclick.data.notices import Notices
from reclick.data.periods import cut_periods, ledger_entries
from reclick.data.pipeline import Pipeline
from reclick.data.prepare import Prepared
from reclick.data.split import TEST, TRAIN, VALID, split
from reclick.data.vocabulary import VocabularySettings
from reclick.errors import AlreadyTrainedError, InputError
from reclick.model.devices import resolve_device
from reclick.model.parts import Lineage, Parts
from reclick.model.settings import ModelSettings
from reclick.training.calibrating import plan_calibration
from reclick.training.checkpoints import BASE_MODEL
from reclick.training.checks import check_run, check_update, check_warm_up, latest_time
from reclick.training.run import Outcome, Run
from reclick.training.schedules import incremental_passes, pretrains, repeated_passes
from reclick.training.settings import TrainingSettings
from reclick.training.stages import Stage, period_stages
from reclick.training.stopping import Results, until_done


@dataclass(frozen=True)
class Job:
    run: Run
    rows: dict[int, CodedRows]
    ledger: dict[str, str]
    """The fingerprints of what this job trains on."""
    held_out: CodedRows | None
    latest: int | None
    before: Pipeline
    """The pipeline that the job starts from."""
    vocabulary: VocabularySettings
    is_update: bool

    def finish(self) -> Outcome:
        parts = self.run.parts
        outcome = self.run.finish()
        parts.held_out = self.held_out
        parts.lineage = Lineage(
            ledger=parts.lineage.ledger | self.ledger,
            periods=(*parts.lineage.periods, *outcome.periods),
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


def first_training(prepared: Prepared, model: ModelSettings, settings: TrainingSettings) -> Job:
    """Also checks that the run can work, and adds to the notices what the user should know."""
    pipeline, train = prepared.pipeline, prepared.samples[TRAIN]
    parts = Parts.blank(pipeline, model, resolve_device(settings.device), settings.bank_count)
    parts.calibration = plan_calibration(prepared, parts.loss.meaning, settings.calibration)
    check_run(parts, prepared, settings)
    parts.loss.fit(_in_float64(train.labels[:, 0]), _in_float64(train.weights))
    parts.add_network(settings.seed)

    results, refit = Results(settings.metric), parts.calibration.refit
    if settings.schedule == "meda-incremental":
        periods = cut_periods(prepared.rows[TRAIN], settings.periods)
        numbers = range(1, len(periods) + 1)
        passes = incremental_passes(settings.select, len(parts.shelf), numbers, 0)
        stages = period_stages(
            _untrained(pipeline), periods, passes, _held_out(prepared), pipeline.settings.vocabulary
        )
        check_warm_up(parts, count := sum(map(len, passes)))
        run = Run(parts, settings, stages, results, count, "banks", refit)
    else:
        planned = settings.epochs
        if planned is None and VALID not in prepared.samples:
            warm_up = sum(
                1 for _ in itertools.takewhile(parts.loss.is_warming_up, itertools.count(1))
            )
            planned = warm_up + settings.ensemble
        repeated = _repeated_stages(prepared, settings, results, planned)
        total = planned and planned + pretrains(settings.schedule)
        run = Run(parts, settings, repeated, results, total, settings.keep, refit)
    ledger = ledger_entries(prepared.whole, settings.periods)
    if prepared.split_off is not None and not pipeline.settings.carry:
        prepared.notices.note(
            f"With carry=false the {len(prepared.split_off):,} held-out rows are not saved, "
            "so no update will train on them."
        )
    latest, vocabulary = latest_time(prepared.whole), pipeline.settings.vocabulary
    return Job(
        run,
        prepared.rows,
        ledger,
        prepared.split_off,
        latest,
        pipeline,
        vocabulary,
        is_update=False,
    )


def update(
    parts: Parts,
    arrival: Arrival,
    settings: TrainingSettings,
    vocabulary: VocabularySettings,
    force: bool,
) -> Job:
    """`parts` are trained in place, so give a branch."""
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
    check_update(parts, rows, arrival.notices, force)
    periods, first = cut_periods(rows, settings.periods), pipeline.encoder.period + 1
    numbers = range(first, first + len(periods))
    passes = incremental_passes(settings.select, len(parts.shelf), numbers, parts.lineage.epochs)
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


def _repeated_stages(
    prepared: Prepared, settings: TrainingSettings, results: Results, planned: int | None
) -> list[Stage]:
    pipeline, passes = prepared.pipeline, repeated_passes(settings.schedule)
    if not pretrains(settings.schedule):
        return [
            Stage(
                pipeline, until_done(passes, results, settings, planned), lambda: prepared.samples
            )
        ]
    periods = cut_periods(prepared.rows[TRAIN], settings.periods)
    first, *rest = periods if len(periods) > 1 else cut_periods(prepared.rows[TRAIN], 2)
    if not rest:
        raise InputError(f"{settings.schedule} needs two periods. Give rows of differing times.")
    return [
        Stage(
            pipeline, plans, partial(pipeline.samples_by_part, {TRAIN: rows} | _held_out(prepared))
        )
        for rows, plans in (
            (first.rows, [next(passes)]),
            (
                CodedRows.concat([p.rows for p in rest]),
                until_done(passes, results, settings, planned),
            ),
        )
    ]


def _in_float64(values: arrays.Array) -> arrays.Array:
    if arrays.is_constant(values):
        return arrays.constant(len(values), values[0], np.float64)
    return arrays.computed(len(values), lambda at: values[at].astype(np.float64))


def _held_out(prepared: Prepared) -> dict[int, CodedRows]:
    return {part: rows for part, rows in prepared.rows.items() if part != TRAIN}


def _untrained(pipeline: Pipeline) -> Pipeline:
    """With no ID and no training event yet: each period brings its own."""
    log = pipeline.log and pipeline.log.filter(pipeline.log.parts != TRAIN)
    return replace(pipeline, encoder=pipeline.encoder.emptied(), log=log)

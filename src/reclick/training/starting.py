"""Setting up the first training of a model."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from reclick import arrays
from reclick.data import (
    TEST,
    TRAIN,
    VALID,
    Pipeline,
    Prepared,
    Rows,
    cut_periods,
    ledger_entries,
    with_period,
)
from reclick.errors import InputError
from reclick.model.devices import resolve_device
from reclick.model.parts import Parts
from reclick.model.settings import ModelSettings
from reclick.training.calibrating import plan_calibration
from reclick.training.checks import check_run, check_warm_up, latest_time
from reclick.training.jobs import Job, check_tables_named
from reclick.training.run import Run
from reclick.training.schedules import Pass, incremental_passes, pretrains, repeated_passes
from reclick.training.search import Search, thin_columns
from reclick.training.settings import TrainingSettings
from reclick.training.stages import Stage, period_stages
from reclick.training.stopping import Results, until_done


def first_training(prepared: Prepared, model: ModelSettings, settings: TrainingSettings) -> Job:
    """Also checks that the run can work, and adds to the notices what the user should know."""
    pipeline, train = prepared.pipeline, prepared.samples[TRAIN]
    parts = Parts.blank(pipeline, model, resolve_device(settings.device), settings.bank_count)
    parts.calibration = plan_calibration(prepared, parts.loss.meaning, settings.calibration)
    check_run(parts, prepared, settings)
    check_tables_named(parts)
    parts.loss.fit(_in_float64(train.labels[:, 0]), _in_float64(train.weights))
    parts.add_network(settings.seed)

    run = _incremental_run if settings.schedule == "meda-incremental" else _repeated_run
    ledger, held_out = ledger_entries(prepared.whole, settings.periods), prepared.split_off
    if settings.refit and VALID in prepared.rows:
        ledger |= ledger_entries(prepared.rows[VALID], 1)
        has_test_rows = held_out is not None and len(held_out) > len(prepared.rows[VALID])
        held_out = prepared.rows[TEST] if has_test_rows else None
    if held_out is not None and not pipeline.settings.carry:
        prepared.notices.note(
            f"With carry=false the {len(held_out):,} held-out rows are not saved, "
            "so no update will train on them."
        )
    return Job(
        run(parts, prepared, settings),
        prepared.rows,
        ledger,
        held_out,
        latest_time(prepared.whole),
        pipeline,
        pipeline.settings.vocabulary,
        is_update=False,
    )


def _incremental_run(parts: Parts, prepared: Prepared, settings: TrainingSettings) -> Run:
    periods, pipeline = cut_periods(prepared.rows[TRAIN], settings.periods), prepared.pipeline
    passes = incremental_passes(settings.select, len(parts.shelf), range(1, len(periods) + 1), 0)
    check_warm_up(parts, count := sum(map(len, passes)))
    stages = period_stages(
        _untrained(pipeline), periods, passes, _held_out(prepared), pipeline.settings.vocabulary
    )
    results = Results(settings.metric)
    return Run(parts, settings, stages, results, count, "banks", parts.calibration.refit)


def _repeated_run(parts: Parts, prepared: Prepared, settings: TrainingSettings) -> Run:
    results, planned = Results(settings.metric), settings.epochs
    can_validate = VALID in prepared.samples
    if planned is None and not can_validate:
        warm_up = len(list(itertools.takewhile(parts.loss.is_warming_up, itertools.count(1))))
        planned = warm_up + settings.ensemble
    if settings.schedule == "auto" and can_validate:
        thin = thin_columns(prepared.pipeline)
        passes = Search(results, settings, parts.settings.embeddings, thin).passes()
    else:
        planned = planned and planned + pretrains(settings.schedule)
        passes = until_done(repeated_passes(settings.schedule), results, settings, planned)
    stages = _stages(prepared, settings, passes)
    run = Run(parts, settings, stages, results, planned, settings.keep, parts.calibration.refit)
    if settings.refit and can_validate:
        run.planned, run.refit = None, partial(_with_validation_rows, prepared)
    return run


def _stages(prepared: Prepared, settings: TrainingSettings, passes: Iterator[Pass]) -> list[Stage]:
    pipeline, train = prepared.pipeline, prepared.rows[TRAIN]
    if not pretrains(settings.schedule):
        return [Stage(pipeline, passes, lambda: prepared.samples)]
    periods = cut_periods(train, settings.periods)
    first, *rest = (period.rows for period in (periods if periods[1:] else cut_periods(train, 2)))
    if not rest:
        raise InputError(f"{settings.schedule} needs two periods. Give rows of differing times.")
    held_out = _held_out(prepared)
    return [
        Stage(pipeline, plans, partial(pipeline.samples_by_part, {TRAIN: rows} | held_out))
        for rows, plans in ((first, itertools.islice(passes, 1)), (Rows.concat(rest), passes))
    ]


def _in_float64(values: arrays.Array) -> arrays.Array:
    if arrays.is_constant(values):
        return arrays.constant(len(values), values[0], np.float64)
    return arrays.computed(len(values), lambda at: values[at].astype(np.float64))


def _with_validation_rows(prepared: Prepared, passes: list[Pass]) -> Stage:
    train, valid = prepared.rows[TRAIN], prepared.rows[VALID]
    rows = Rows.concat([train, valid.filter(valid.positive) if train.needs_negatives else valid])
    start = prepared.pipeline
    pipeline = with_period(_untrained(start), rows, start.settings.vocabulary)
    parts = {TRAIN: rows} | {part: each for part, each in prepared.rows.items() if part == TEST}
    return Stage(pipeline, passes, partial(pipeline.samples_by_part, parts))


def _held_out(prepared: Prepared) -> dict[int, Rows]:
    return {part: rows for part, rows in prepared.rows.items() if part != TRAIN}


def _untrained(pipeline: Pipeline) -> Pipeline:
    """With no ID and no training event yet: each period brings its own."""
    log = pipeline.log and pipeline.log.filter(pipeline.log.parts != TRAIN)
    return replace(pipeline, encoder=pipeline.encoder.emptied(), log=log)
